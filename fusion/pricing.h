/* Prices of canonical nodes, and of sets of them run as one kernel. */
#ifndef FP_FUSION_PRICING_H
#define FP_FUSION_PRICING_H

#include "cost/pricer.h"
#include "fusion/flow.h"
#include "fusion/memo.h"
#include "fusion/proposal.h"

/* What nodes of the same op, params and types share. */
typedef struct {
    fp_price price;
    const char *why_uncounted;
    bool counted;
    bool is_open;    /* see fp_is_open; its own price is nothing */
    uint32_t dtypes; /* bit i: it computes in fp_dtype i */
    uint64_t row;    /* the length of the rows that it reduces, or 0 */
} fp_signature;

_Static_assert(FP_DTYPE_COUNT <= 32, "a signature has one bit for each dtype");

typedef struct {
    fp_arena *arena;
    fp_exprs *x;
    const fp_graph *graph;
    const fp_target *target;
    fp_pricer *pricer;
    fp_memo memo;
    bool keys_must_last; /* beyond this run, for the cache */
    FP_VEC(fp_signature) signatures;
    FP_VEC(fp_memo_key) digests; /* by signature, if the keys must last */
    uint32_t *signature_of;      /* by node */
    FP_VEC(uint64_t) words;      /* the key being built */
} fp_pricing;

/* Prices every node of the model's graph. All fields of `pricing` but keys_must_last start as zero.
 */
fp_status fp_price_nodes(fp_pricing *pricing, fp_model *model, const fp_pricer_options *options,
                         fp_error *error);

static inline const fp_signature *fp_signature_of(const fp_pricing *pricing, uint32_t node)
{
    return &pricing->signatures.items[pricing->signature_of[node]];
}

/* Of a counted node. It is large and seldom needed, so it is not kept. */
fp_workload fp_member_workload(const fp_pricing *pricing, uint32_t node);

/* A view, or a movement that the target makes for free. */
static inline bool fp_is_free(const fp_pricing *pricing, uint32_t node)
{
    const fp_signature *signature = fp_signature_of(pricing, node);

    return signature->counted && signature->price.time_ps == 0 && !signature->is_open;
}

/* What a set of nodes is priced as. */
typedef struct {
    const fp_kernel_spec *spec;  /* NULL: the proposal's nodes run as unfused ones do */
    const fp_proposal *proposal; /* NULL for a generic group */
    uint64_t operations;         /* see fp_workload */
} fp_priced_as;

/* The nodes of flow->boundary, all counted, as one kernel. A price that overflows is infeasible. */
fp_status fp_price_group(fp_pricing *pricing, const fp_flow *flow, fp_priced_as as,
                         fp_memo_record *record);

/* The same without the memo. */
fp_memo_record fp_price_afresh(const fp_pricing *pricing, const fp_boundary *boundary,
                               fp_priced_as as, fp_launches *launches);

#endif
