/* The ways to choose a plan. Each fills `picks`, which starts empty, with no overlap and no cycle.
 */
#ifndef FP_FUSION_SELECT_METHODS_H
#define FP_FUSION_SELECT_METHODS_H

#include "fusion/select/index.h"

/* Also sets the packing's bound, steps and out_of_budget. */
fp_status fp_pack_optimally(fp_offer_index *index, uint32_t budget, uint32_t *picks,
                            fp_packing *packing);

/* Takes each offer that still fits, by FP_PACK_GREEDY's or FP_PACK_LARGEST's order. */
fp_status fp_pack_greedily(fp_offer_index *index, fp_pack_method method, uint32_t *picks);

#endif
