/* Chooses the fusions of a canonical graph. */
#ifndef FP_FUSION_PLANNER_H
#define FP_FUSION_PLANNER_H

#include "cost/pricer.h"
#include "fusion/plan.h"
#include "fusion/proposal.h"

typedef struct {
    const char *const *items;
    uint32_t count;
} fp_words;

typedef struct {
    const fp_custom_kind *items;
    uint32_t count;
} fp_custom_kinds;

typedef struct {
    const fp_canonical *canonical;
    const fp_target *target;
    const fp_candidate *candidate;
    fp_ids results; /* the tensors that it makes and something else needs */
    fp_ids operands;
    void *context;
} fp_form_query;

/* Refuses a candidate that cannot be written, or gives the nodes that would be, to price it by. */
typedef fp_status fp_form_check(const fp_form_query *query, fp_refusal *refusal,
                                const fp_proposal **written);

typedef struct {
    const fp_target *target;
    const fp_bindings *bindings; /* or NULL */
    const fp_subst *sizes;       /* over the model's expressions; binds every symbol. Or NULL. */
    fp_selection strategy;
    fp_words pins;               /* each lists nodes, with commas between */
    fp_words bans;               /* each is a kind or a node */
    const char *cache_directory; /* or NULL */
    fp_custom_kinds kinds;
    uint32_t budget; /* 0 for the default */
    bool no_memo;
    const fp_backend *backend; /* generates the target's kernels; NULL to offer none of those */
    fp_form_check *check_form; /* NULL when any candidate can be written */
    void *form_context;
    bool recomputes;
} fp_plan_settings;

/* By node of a flat graph: whether its body is to be left as it is, for a ban or for a kernel that
 * takes the node whole. In the model's arena; NULL if no node's is. */
fp_status fp_find_bodies_to_close(fp_model *flat, const fp_plan_settings *settings,
                                  const bool **closes);

/* The planner's passes, in their order. The plan starts with its canonical graph alone, whose model
 * holds all its memory, and ends with everything but the price of the constraints. The first makes
 * the planner. */
typedef fp_status fp_planner_pass(fp_planner **planner, fp_fusion_plan *plan,
                                  const fp_plan_settings *settings, fp_error *error);

/* Prices each node. */
fp_planner_pass fp_annotate_nodes;
/* Finds the candidates, and prices them. */
fp_planner_pass fp_enumerate_candidates;
fp_planner_pass fp_select_fusions;

#endif
