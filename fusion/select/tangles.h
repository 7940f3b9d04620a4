/* Cycles among a plan's groups. A tangle is a strongly connected component, with several vertices,
 * of the graph in which the multi-exit groups are contracted. The single-exit ones need not be: a
 * path that enters one can leave only by its root, which it reaches anyway. */
#ifndef FP_FUSION_SELECT_TANGLES_H
#define FP_FUSION_SELECT_TANGLES_H

#include "fusion/select/market.h"

/* Start from (fp_tangles){.market = market}. The arrays, by node, are valid if `count` is not 0. */
typedef struct {
    fp_market *market;
    uint32_t count;
    uint32_t *of_node; /* its tangle, or FP_NONE */
    uint32_t *heads;   /* the root of its multi-exit group, or itself */
} fp_tangles;

fp_status fp_find_tangles(fp_tangles *tangles, const uint32_t *picks);

/* Dissolves enough of the tangles' groups to leave no cycle. Spoils `heads`. */
fp_status fp_untangle(fp_tangles *tangles, uint32_t *picks);

/* The multi-exit group rooted at the node, or NULL. */
static inline const fp_offer *fp_multi_exit_pick(const fp_market *market, const uint32_t *picks,
                                                 uint32_t node)
{
    const fp_offer *offer = picks[node] == FP_NONE ? NULL : &market->offers[picks[node]];

    return offer && !offer->single_exit ? offer : NULL;
}

#endif
