/* What the user can do about a refusal, where the plan knows better than reasons.def. */
#include "fusion/generated.h"

static const char *kernel_of(const fp_candidate *candidate)
{
    return candidate->proposal ? candidate->proposal->kernel : candidate->kind;
}

/* A refusal that names a tensor says that no kernel can make it. */
static bool lacks_a_kernel(const fp_candidate *candidate)
{
    return candidate->refusal.reason == FP_REJECT_UNSUPPORTED &&
           candidate->refusal.tensor == FP_NONE;
}

/* A legal match that the target's own operator does not fit, where a generated kernel would. */
static bool lacks_an_operator(const fp_candidate *candidate)
{
    fp_reason reason = candidate->refusal.reason;

    return candidate->proposal && !candidate->priced && reason != FP_REJECT_CYCLE &&
           reason != FP_REJECT_ESCAPES && reason != FP_REJECT_UNKNOWN &&
           reason != FP_REJECT_DTYPE && reason != FP_REJECT_RUNTIME;
}

static bool overlaps_a_pin(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    for (uint32_t m = 0; m < candidate->member_count; m++) {
        uint32_t rival = plan->chosen_of[candidate->members[m]];

        if (rival != FP_NONE && plan->candidates[rival].pinned)
            return true;
    }
    return false;
}

static bool has_unbuildable_node(const fp_planner *planner, const fp_candidate *candidate)
{
    for (uint32_t m = 0; m < candidate->member_count; m++)
        if (planner->generator->obstacles[candidate->members[m]])
            return true;
    return false;
}

const char *fp_candidate_advice(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    fp_reason reason = candidate->refusal.reason;
    const char *kernel = kernel_of(candidate);

    if (candidate->priced && reason != FP_REJECT_BANNED && overlaps_a_pin(plan, candidate))
        return "Leave out the --pin that holds its nodes, and pin these instead.";
    if (reason == FP_REJECT_GENERATOR && has_unbuildable_node(plan->planner, candidate))
        return "Nothing, unless the model can do without that op or dtype. The node keeps the "
               "runtime's own kernel.";
    if (!plan->backend && fp_target_generated(plan->target, kernel) &&
        (lacks_a_kernel(candidate) || lacks_an_operator(candidate)))
        return "Add --kernels LIB.so, with which this target can generate kernels of this kind.";
    if (lacks_a_kernel(candidate) && !fp_target_spec(plan->target, kernel))
        return "Nothing on this target. If your runtime has such a kernel, list it in a target of "
               "your own.";
    return fp_reason_advice(reason);
}
