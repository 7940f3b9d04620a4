/* Builds packing problems without ops or costs, and checks plans without the code under test. */
#ifndef FP_TESTS_OFFERS_H
#define FP_TESTS_OFFERS_H

#include "support.h"

#include "fusion/packing.h"
#include "ir/topology.h"

#define IDS(...) ((fp_ids){(uint32_t[]){__VA_ARGS__}, FP_COUNT_OF(((uint32_t[]){__VA_ARGS__}))})
#define NO_IDS ((fp_ids){NULL, 0})

typedef struct {
    uint32_t size;  /* of its result: what a consumer saves by not reading it */
    bool is_opaque; /* kept out of generic groups */
    bool is_output;
} sketch_node;

typedef struct {
    fp_arena arena;
    FP_VEC(sketch_node) nodes;
    fp_edge_vec edges;
    fp_dag dag; /* after finish_graph */
    FP_VEC(fp_offer) offers;
    uint32_t *stamps, stamp;
} sketch;

sketch new_sketch(void);
/* Producers that are FP_NONE or repeated are left out. */
uint32_t add_node(sketch *s, sketch_node node, fp_ids producers);
void finish_graph(sketch *s);

/* The members come in any order. False, with nothing added, unless they are convex. */
bool add_offer(sketch *s, uint64_t saving, fp_ids members);
/* Adds a named offer that saves what a generic group would, and some more for its kernel. */
void add_priced_offer(sketch *s, fp_ids members);
/* Adds what the planner would: each root's nested groups, those with one inner value needed
 * outside, and the maximal groups. */
void add_generic_offers(sketch *s);

/* Whether contracting the offers leaves a DAG. They must be disjoint. */
bool is_acyclic(const sketch *s, fp_ids chosen);
fp_packing_problem problem_of(const sketch *s, fp_pack_method method, uint32_t budget);
/* Packs, and asserts that the plan is disjoint, acyclic, in order, and saves what it says. */
fp_packing checked_pack(sketch *s, fp_pack_method method, uint32_t budget);

#endif
