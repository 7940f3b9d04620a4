/* Could exactly these nodes be one kernel? Asked of the sets that a user names. */
#include "fusion/generic/grow.h"

/* Whether the candidate is the set whose boundary is the flow's, give or take its own views. */
static bool covers_set(const fp_planner *planner, const fp_candidate *candidate, uint32_t size)
{
    uint32_t shared = 0;

    for (uint32_t m = 0; m < candidate->member_count; m++) {
        if (fp_is_member(&planner->flow, candidate->members[m]))
            shared++;
        else if (!fp_is_free(&planner->pricing, candidate->members[m]))
            return false;
    }
    return shared == size;
}

static bool is_runnable(const fp_candidate *candidate)
{
    return candidate->priced && candidate->refusal.reason != FP_REJECT_BANNED;
}

static fp_status assess_generic(fp_planner *planner, fp_ids members, fp_candidate *candidate)
{
    *candidate = (fp_candidate){FP_GENERIC_KIND, NULL, members.items, members.count};
    for (uint32_t m = 1; m < members.count; m++) {
        if (fp_host_of(planner->graph, members.items[m]) !=
            fp_host_of(planner->graph, members.items[0])) {
            candidate->refusal = FP_REFUSE(
                SCOPE, fp_result_of(planner, members.items[m]),
                "is computed in another graph, and no kernel reaches into a branch or a loop");
            return FP_OK;
        }
    }
    FP_TRY(fp_check_convex(&planner->flow, FP_NONE, &candidate->refusal));
    for (uint32_t m = 0; m < members.count && candidate->refusal.reason == FP_ACCEPTED; m++)
        candidate->refusal = fp_check_fusable(planner, members.items[m]);
    if (candidate->refusal.reason != FP_ACCEPTED)
        return FP_OK;
    FP_TRY(fp_grow(planner->grower, &(fp_growth){members, FP_NONE, .only_these = true}));
    candidate->refusal = planner->grower->refusal;
    if (candidate->refusal.reason != FP_ACCEPTED)
        return FP_OK;
    return fp_assess(planner, planner->generic, 0, candidate);
}

fp_status fp_assess_set(fp_planner *planner, fp_ids members, fp_candidate *candidate)
{
    uint32_t root = members.items[0];

    FP_TRY(fp_find_boundary(&planner->flow, members));
    FP_TRY(assess_generic(planner, members, candidate));
    for (uint32_t i = planner->first_named[root + 1]; i-- > planner->first_named[root];) {
        const fp_candidate *named = &planner->candidates.items[i];
        bool better = is_runnable(named) && named->fused.time_ps <= candidate->fused.time_ps;

        /* When neither can run, the pattern's reason is the more telling. */
        if (covers_set(planner, named, members.count) && (better || !is_runnable(candidate)))
            *candidate = *named;
    }
    return FP_OK;
}
