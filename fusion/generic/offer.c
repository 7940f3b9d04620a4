#include "fusion/generic/offer.h"

#include "fusion/generic/exclusive.h"

enum { MAX_CUTS = 64 };

/* Returns the set of all cuts. Those past the last bit share it. */
static uint64_t number_cuts(fp_offerer *offerer)
{
    const fp_grower *grower = offerer->grower;
    uint64_t *needs = offerer->needs.items;
    uint64_t all = 0;
    uint32_t cuts = 0;

    for (uint32_t m = 0; m < grower->members.count; m++) {
        uint32_t node = grower->members.items[m];
        fp_ids producers = fp_list(grower->planner->flow.dag.producers, node);

        if (m > 0 && (grower->marks[node] & FP_MARK_CUT)) {
            needs[m] |= 1ULL << cuts;
            cuts += cuts < MAX_CUTS - 1;
        }
        all |= needs[m];
        for (uint32_t i = 0; i < producers.count; i++)
            if (fp_grown_position(grower, producers.items[i]) != FP_NONE)
                needs[fp_grown_position(grower, producers.items[i])] |= needs[m];
    }
    return all;
}

static bool is_in(const fp_offerer *offerer, uint32_t position, uint64_t part)
{
    return position != FP_NONE && (offerer->needs.items[position] & ~part) == 0;
}

/* A free view of an outside value is better left outside. Ask about its producer first. */
static bool is_leading_view(const fp_offerer *offerer, uint32_t node, uint64_t part)
{
    fp_ids producers = fp_list(offerer->grower->planner->flow.dag.producers, node);

    if (producers.count != 1)
        return producers.count == 0;

    uint32_t position = fp_grown_position(offerer->grower, producers.items[0]);

    return !is_in(offerer, position, part) || offerer->leading.items[position];
}

/* Lists the part in `members`, highest first, and returns how many of them are not free. */
static uint32_t list_part(fp_offerer *offerer, uint64_t part)
{
    const fp_grower *grower = offerer->grower;
    uint32_t kernels = 0;

    for (uint32_t m = grower->members.count; m-- > 0;) {
        if (!is_in(offerer, m, part))
            continue;

        bool is_free = fp_is_free(&grower->planner->pricing, grower->members.items[m]);

        kernels += !is_free;
        offerer->leading.items[m] =
            is_free && is_leading_view(offerer, grower->members.items[m], part);
    }
    offerer->members.count = 0;
    for (uint32_t m = 0; m < grower->members.count; m++)
        if (is_in(offerer, m, part) && !offerer->leading.items[m])
            offerer->members.items[offerer->members.count++] = grower->members.items[m];
    return kernels;
}

static fp_status is_new(fp_offerer *offerer, bool *fresh)
{
    const fp_id_vec *members = &offerer->members;
    uint64_t hash =
        (uint64_t)members->count << 32 | fp_hash(members->items, members->count * sizeof(uint32_t));

    *fresh = false;
    for (uint32_t i = 0; i < offerer->seen.count; i++)
        if (offerer->seen.items[i] == hash)
            return FP_OK;
    *fresh = true;
    return FP_PUSH(offerer->grower->planner->arena, &offerer->seen, hash);
}

/* `too_large` is set when no part that holds this one can be run either. Only a whole region is
 * then listed, to say so. */
static fp_status offer_part(fp_offerer *offerer, uint64_t part, bool is_region, bool *too_large)
{
    fp_planner *planner = offerer->grower->planner;
    uint32_t kernels = list_part(offerer, part);
    bool fresh;

    *too_large = offerer->spec->max_nodes && kernels > offerer->spec->max_nodes;
    if (kernels < 2 || (*too_large && !is_region))
        return FP_OK;
    FP_TRY(is_new(offerer, &fresh));
    if (!fresh)
        return FP_OK;

    fp_candidate candidate = {FP_GENERIC_KIND, NULL, offerer->members.items,
                              offerer->members.count};

    FP_TRY(fp_assess(planner, offerer->spec, FP_CONVEXITY_STEPS, &candidate));
    if (fp_is_left_to_named(planner, offerer->owner_of, fp_members(&candidate), kernels))
        return FP_OK;
    return fp_shortlist_add(&offerer->shortlist, candidate, is_region);
}

/* Queues the parts that undo one more cut. Undoing them in order reaches each part once. */
static fp_status queue_larger(fp_offerer *offerer, uint64_t part, uint64_t least, uint64_t all)
{
    const fp_grower *grower = offerer->grower;
    uint64_t tried = 0;

    for (uint32_t m = 1; m < grower->members.count; m++) {
        uint64_t missing = offerer->needs.items[m] & ~part;

        if (missing <= (part & ~least) || (missing & (missing - 1)) || (missing & tried) ||
            (part | missing) == all)
            continue;
        if (offerer->room == 0) {
            offerer->capped = true;
            break;
        }
        offerer->room--;
        tried |= missing;
        FP_TRY(FP_PUSH(grower->planner->arena, &offerer->parts, part | missing));
    }
    return FP_OK;
}

fp_status fp_offer_parts(fp_offerer *offerer, const fp_growth *growth)
{
    fp_ids required = growth->required;
    const fp_grower *grower = offerer->grower;
    fp_arena *arena = grower->planner->arena;
    uint64_t least = 0;
    bool too_large;

    offerer->needs.count = offerer->parts.count = 0;
    FP_TRY(FP_EXTEND(arena, &offerer->needs, grower->members.count));
    FP_TRY(FP_RESERVE(arena, &offerer->leading, grower->members.count));
    FP_TRY(FP_RESERVE(arena, &offerer->members, grower->members.count));

    uint64_t all = number_cuts(offerer);

    for (uint32_t i = 0; i < required.count; i++) {
        if (fp_grown_position(grower, required.items[i]) == FP_NONE)
            return FP_OK;
        least |= offerer->needs.items[fp_grown_position(grower, required.items[i])];
    }
    FP_TRY(offer_part(offerer, all, growth->is_region, &too_large));
    if (least != all)
        FP_TRY(FP_PUSH(arena, &offerer->parts, least));
    for (uint32_t next = 0; next < offerer->parts.count; next++) {
        FP_TRY(offer_part(offerer, offerer->parts.items[next], false, &too_large));
        if (!too_large)
            FP_TRY(queue_larger(offerer, offerer->parts.items[next], least, all));
    }
    return FP_OK;
}
