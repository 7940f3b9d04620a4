/* A good plan and a bound, in linear time, for a component that is too hard to solve exactly. */
#ifndef FP_FUSION_SELECT_AUCTION_H
#define FP_FUSION_SELECT_AUCTION_H

#include "fusion/select/core.h"

/* Arrays by node. Start from (fp_auction){.core = core}. */
typedef struct {
    fp_core *core;
    uint64_t *floors; /* the price may not fall below this */
    uint64_t *bids;   /* the most that a root has offered on top of the price */
    uint32_t *trial;  /* a plan */
} fp_auction;

/* Fills the component's `picks` and changes its prices. No plan saves over `gap` more. */
fp_status fp_auction_run(fp_auction *auction, fp_ids component, uint32_t *picks, uint64_t *gap);

#endif
