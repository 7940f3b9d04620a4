/* The cost of several nodes run as one kernel, for the planner and for a fused model alike. */
#ifndef FP_COST_FUSION_H
#define FP_COST_FUSION_H

#include "cost/pricer.h"

typedef struct {
    /* Reads outside tensors, and writes what the root does. Other patterns match it as they would
     * a real node. */
    fp_node node;
    /* NULL, or the type that the kernel sees of each operand and then of the result, where it takes
     * a tensor through views; NULL entries are the tensor's own. */
    const fp_type *const *types;
} fp_fused_node;

struct fp_fused_group {
    const char *kind; /* the target's name for it */
    const fp_graph *graph;
    fp_ids members, results;
    fp_ids absorbed; /* constants that became part of the kernel, and move no bytes */
    /* The op that the members amount to, or several that run in turn. None for a plain group. */
    const fp_fused_node *steps;
    uint32_t step_count;
    bool is_exact; /* each step moves the bytes of its own formula, as several always do */
    /* NULL, or what the schedule of a generated kernel does; see fp_workload. */
    uint64_t (*count_operations)(const fp_fused_group *group, fp_exprs *x, fp_subst *sizes);
    /* NULL, or what a member costs alone, for a caller that has priced them all. */
    const fp_price *(*price_of)(const void *context, uint32_t member);
    const void *context;
};

static inline uint32_t fp_launch_count(const fp_fused_group *group)
{
    return group->step_count > 1 ? group->step_count : 1;
}

/* Of one launch. `work` gets all but the counts. */
fp_formula fp_launch_formula(fp_pricer *pricer, const fp_fused_group *group, uint32_t launch,
                             fp_workload *work);

/* How a kernel sees a tensor: as `seen_as`, unless that is NULL. `tensor` may be FP_NONE. */
fp_operand_view fp_operand_seen_as(fp_pricer *pricer, const fp_graph *graph, uint32_t tensor,
                                   const fp_type *seen_as);

#endif
