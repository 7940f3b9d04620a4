#include "fusion/select/index.h"

#include <string.h>

void fp_clear_marks(fp_offer_index *index)
{
    if (++index->mark == 0) {
        memset(index->marks, 0, index->dag.node_count * sizeof *index->marks);
        index->mark = 1;
    }
}

void fp_mark_plan(fp_offer_index *index, const uint32_t *picks)
{
    fp_clear_marks(index);
    for (uint32_t node = 0; node < index->dag.node_count; node++)
        if (picks[node] != FP_NONE)
            fp_mark_members(index, &index->offers[picks[node]]);
}

uint64_t fp_plan_saving(const fp_offer_index *index, const uint32_t *picks)
{
    uint64_t saving = 0;

    for (uint32_t node = 0; node < index->dag.node_count; node++)
        if (picks[node] != FP_NONE)
            saving += index->offers[picks[node]].saving;
    return saving;
}

/* FP_NONE when `other` has all of the offer's members. */
static uint32_t lowest_member_outside(fp_offer_index *index, const fp_offer *offer,
                                      const fp_offer *other)
{
    uint32_t lowest = FP_NONE;

    fp_clear_marks(index);
    fp_mark_members(index, other);
    for (uint32_t i = 0; i < offer->member_count; i++)
        if (offer->members[i] < lowest && !fp_is_marked(index, offer->members[i]))
            lowest = offer->members[i];
    return lowest;
}

static bool wins_tie(fp_offer_index *index, const fp_offer *a, const fp_offer *b)
{
    if (a->precedence != b->precedence)
        return a->precedence < b->precedence;
    if (a->member_count != b->member_count)
        return a->member_count > b->member_count;
    return lowest_member_outside(index, a, b) < lowest_member_outside(index, b, a);
}

/* Merges ids[0, half) with ids[half, count). */
static void merge(fp_offer_index *index, uint32_t *ids, size_t half, size_t count, uint32_t *spare)
{
    const fp_offer *offers = index->offers;

    memcpy(spare, ids, half * sizeof *ids);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        bool overtakes =
            right < count && wins_tie(index, &offers[ids[right]], &offers[spare[left]]);

        ids[out] = overtakes ? ids[right++] : spare[left++];
    }
}

/* Sorts each root's run of `ids`. Stable. */
static fp_status sort_by_root(fp_offer_index *index, uint32_t *ids)
{
    fp_id_vec spare = {0};

    for (uint32_t root = 0; root < index->dag.node_count; root++) {
        uint32_t *run = ids + index->rooted.first[root];
        size_t count = fp_list(index->rooted, root).count;

        FP_TRY(FP_RESERVE(index->arena, &spare, count));
        for (size_t half = 1; half < count; half *= 2)
            for (size_t at = 0; at + half < count; at += 2 * half)
                merge(index, run + at, half, count - at < 2 * half ? count - at : 2 * half,
                      spare.items);
    }
    return FP_OK;
}

fp_status fp_index_offers(fp_offer_index *index, fp_arena *arena, const fp_packing_problem *problem)
{
    size_t node_count = problem->dag.node_count;
    uint32_t *first = FP_NEW(arena, uint32_t, node_count + 1);
    uint32_t *ids = FP_NEW(arena, uint32_t, problem->offer_count);

    *index = (fp_offer_index){
        .arena = arena,
        .dag = problem->dag,
        .offers = problem->offers,
        .offer_count = problem->offer_count,
        .rooted = {first, ids},
        .marks = FP_NEW(arena, uint32_t, node_count),
        .mark = 1,
    };
    FP_TRY_ALLOC(first && ids && index->marks);
    for (uint32_t id = 0; id < problem->offer_count; id++)
        first[problem->offers[id].members[0]]++;
    for (size_t node = 0; node < node_count; node++)
        first[node + 1] += first[node];
    for (uint32_t id = problem->offer_count; id-- > 0;)
        ids[--first[problem->offers[id].members[0]]] = id;
    return sort_by_root(index, ids);
}
