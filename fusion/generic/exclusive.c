#include "fusion/generic/exclusive.h"

static bool is_exclusive(const fp_candidate *candidate)
{
    return candidate->priced && candidate->spec->exclusive;
}

static void claim_members(const fp_planner *planner, uint32_t id, uint32_t *owner_of)
{
    const fp_candidate *candidates = planner->candidates.items;

    for (uint32_t m = 0; m < candidates[id].member_count; m++) {
        uint32_t *owner = &owner_of[candidates[id].members[m]];

        if (*owner == FP_NONE || candidates[*owner].member_count < candidates[id].member_count)
            *owner = id;
    }
}

fp_status fp_find_exclusive_owners(fp_planner *planner, uint32_t **owner_of)
{
    *owner_of = NULL;
    for (uint32_t i = 0; i < planner->candidates.count; i++) {
        const fp_candidate *named = &planner->candidates.items[i];

        if (!is_exclusive(named))
            continue;
        if (!*owner_of)
            *owner_of = fp_new_ids(planner->arena, planner->graph->nodes.count);
        FP_TRY_ALLOC(*owner_of);
        if (named->refusal.reason == FP_ACCEPTED)
            claim_members(planner, i, *owner_of);
    }
    return FP_OK;
}

static bool has_the_same_kernels(const fp_planner *planner, const fp_candidate *named,
                                 uint32_t kernels)
{
    uint32_t shared = 0;

    for (uint32_t m = 0; m < named->member_count; m++) {
        if (fp_is_free(&planner->pricing, named->members[m]))
            continue;
        if (!fp_is_member(&planner->flow, named->members[m]))
            return false;
        shared++;
    }
    return shared == kernels;
}

bool fp_is_left_to_named(const fp_planner *planner, const uint32_t *owner_of, fp_ids members,
                         uint32_t kernels)
{
    if (!owner_of)
        return false;

    uint32_t root = members.items[0];

    for (uint32_t i = planner->first_named[root]; i < planner->first_named[root + 1]; i++) {
        const fp_candidate *named = &planner->candidates.items[i];

        if (is_exclusive(named) && named->refusal.reason == FP_REJECT_NO_GAIN &&
            has_the_same_kernels(planner, named, kernels))
            return true;
    }
    for (uint32_t m = 0; m < members.count; m++)
        if (!fp_is_free(&planner->pricing, members.items[m]) &&
            owner_of[members.items[m]] != owner_of[root])
            return false;
    return owner_of[root] != FP_NONE;
}
