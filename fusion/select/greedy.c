#include "fusion/select/methods.h"

#include "fusion/select/cycles.h"
#include "fusion/select/prices.h"

enum { DIGIT_BITS = 8, DIGIT_COUNT = 1 << DIGIT_BITS };

typedef struct {
    uint64_t key; /* the lowest goes first */
    uint32_t offer;
} contender;

static void sort_by_digit(const contender *from, contender *to, uint32_t count, unsigned shift)
{
    uint32_t starts[DIGIT_COUNT + 1] = {0};

    for (uint32_t i = 0; i < count; i++)
        starts[(from[i].key >> shift) % DIGIT_COUNT + 1]++;
    for (uint32_t digit = 0; digit < DIGIT_COUNT; digit++)
        starts[digit + 1] += starts[digit];
    for (uint32_t i = 0; i < count; i++)
        to[starts[(from[i].key >> shift) % DIGIT_COUNT]++] = from[i];
}

/* Best first, and ties in the index's order. A radix sort keeps the time linear. */
static fp_status rank_offers(fp_offer_index *index, fp_pack_method method, uint32_t *ranked)
{
    uint32_t count = index->offer_count;
    contender *sorted = FP_NEW(index->arena, contender, count);
    contender *spare = FP_NEW(index->arena, contender, count);
    uint64_t varying = 0;

    FP_TRY_ALLOC(sorted && spare);
    for (uint32_t i = 0; i < count; i++) {
        const fp_offer *offer = &index->offers[index->rooted.items[i]];
        uint64_t merit = method == FP_PACK_LARGEST ? offer->member_count : offer->saving;

        sorted[i] = (contender){~merit, index->rooted.items[i]};
        varying |= sorted[i].key ^ sorted[0].key;
    }
    for (unsigned shift = 0; varying; shift += DIGIT_BITS, varying >>= DIGIT_BITS) {
        contender *unsorted = sorted;

        sorted = spare;
        spare = unsorted;
        sort_by_digit(unsorted, sorted, count, shift);
    }
    for (uint32_t i = 0; i < count; i++)
        ranked[i] = sorted[i].offer;
    fp_arena_release(index->arena, sorted, count * sizeof *sorted);
    fp_arena_release(index->arena, spare, count * sizeof *spare);
    return FP_OK;
}

static void fill(fp_offer_index *index, const uint32_t *ranked, fp_offer_filter filter,
                 uint32_t *picks)
{
    fp_mark_plan(index, picks);
    for (uint32_t i = 0; i < index->offer_count; i++) {
        const fp_offer *offer = &index->offers[ranked[i]];

        if (fp_admits(index, filter, offer)) {
            picks[offer->members[0]] = ranked[i];
            fp_mark_members(index, offer);
        }
    }
}

fp_status fp_pack_greedily(fp_offer_index *index, fp_pack_method method, uint32_t *picks)
{
    fp_cycles cycles = {.index = index};
    uint32_t *ranked = fp_new_ids(index->arena, index->offer_count);

    FP_TRY_ALLOC(ranked);
    FP_TRY(rank_offers(index, method, ranked));
    fill(index, ranked, FP_FITTING_OFFER, picks);
    FP_TRY(fp_find_cycles(&cycles, picks));
    if (cycles.count) {
        FP_TRY(fp_break_cycles(&cycles, picks));
        fill(index, ranked, FP_FITTING_SINGLE_EXIT_OFFER, picks);
    }
    return FP_OK;
}
