/* Candidates whose kernels a back end generates. */
#ifndef FP_FUSION_GENERATED_H
#define FP_FUSION_GENERATED_H

#include "fusion/state.h"

typedef struct {
    const char *obstacle;
    fp_kernel_work work;
    bool is_inherent; /* one node is at fault, in whatever group */
} fp_verdict;

struct fp_generator {
    fp_claim *claims;            /* by node, or NULL */
    const char **obstacles;      /* by node: why no kernel can hold it */
    const fp_graph *proven;      /* the planner's graph with its proven tensors, if it has any */
    fp_pool digests;             /* of the groups that the back end has seen... */
    FP_VEC(fp_verdict) verdicts; /* ...and what it said */
};

/* Asks the back end about each node. It comes before the grower, which asks fp_may_generate. */
fp_status fp_start_generator(fp_planner *planner);

/* Why no generated group can hold this node. */
fp_refusal fp_may_generate(const fp_planner *planner, uint32_t node);

/* Whether the flow's boundary has a kernel, and what that does. */
fp_status fp_ask_backend(fp_planner *planner, const fp_flow *flow, fp_refusal *refusal,
                         fp_kernel_work *work);
/* For an fp_fused_group whose context is the back end. 0 if the group has no kernel. */
uint64_t fp_count_operations(const fp_fused_group *group, fp_exprs *x, fp_subst *sizes);
/* Prices a group anew by its schedule, if the back end has described that and no profile has
 * measured it. */
void fp_price_schedule(const fp_planner *planner, const fp_kernel_spec *spec, fp_ids members,
                       const fp_kernel_work *work, fp_price *price);

/* Offers the named candidates again, and single nodes, where the target can generate their kind. */
fp_status fp_offer_generated(fp_planner *planner);
fp_status fp_offer_conv_chains(fp_planner *planner);
fp_status fp_offer_thin_matmuls(fp_planner *planner);

#endif
