/* A price for each node, such that every offer's members cost at least its saving. No plan can then
 * save more than the sum of the prices, and with single-exit offers alone one saves just that. */
#ifndef FP_FUSION_SELECT_PRICES_H
#define FP_FUSION_SELECT_PRICES_H

#include "fusion/select/index.h"

typedef struct {
    uint64_t *of_node;
    uint32_t *best; /* the offer rooted at the node that gains most, if any gains */
} fp_prices;

/* What is left of the saving after paying for the members other than the root; 0 if nothing is. */
static inline uint64_t fp_gain(const fp_prices *prices, const fp_offer *offer)
{
    uint64_t gain = offer->saving;

    for (uint32_t i = 1; i < offer->member_count; i++)
        if (__builtin_sub_overflow(gain, prices->of_node[offer->members[i]], &gain))
            return 0;
    return gain;
}

typedef enum { FP_ANY_OFFER, FP_FITTING_OFFER, FP_FITTING_SINGLE_EXIT_OFFER } fp_offer_filter;

static inline bool fp_admits(const fp_offer_index *index, fp_offer_filter filter,
                             const fp_offer *offer)
{
    return filter == FP_ANY_OFFER ||
           ((filter == FP_FITTING_OFFER || offer->single_exit) && fp_fits(index, offer));
}

/* The largest gain among the root's offers that pass the filter; `best` gets the first to have it.
 */
uint64_t fp_best_gain(const fp_offer_index *index, const fp_prices *prices, uint32_t root,
                      fp_offer_filter filter, uint32_t *best);

/* Prices each node at its best gain, in order. `total` gets the sum. */
fp_status fp_set_prices(const fp_offer_index *index, fp_offer_filter filter, fp_prices *prices,
                        uint64_t *total);

/* Gives each unmarked node its best offer, from the last node down, but leaves alone the nodes that
 * are `exempt`, which may be NULL. The offers met must be single-exit. */
void fp_read_out(fp_offer_index *index, const fp_prices *prices, const bool *exempt,
                 uint32_t *picks);

/* Keeps the plan's multi-exit groups and packs the other nodes with single-exit ones, optimally.
 * That never closes a cycle. */
fp_status fp_complete_plan(fp_offer_index *index, uint32_t *picks);

#endif
