/* Cycles among a plan's groups. Each is given as a strongly connected component of
 * the graph in which the multi-exit groups are contracted. The single-exit ones need not be: a
 * path that enters one can leave only by its root, which it reaches anyway. */
#ifndef FP_FUSION_SELECT_CYCLES_H
#define FP_FUSION_SELECT_CYCLES_H

#include "fusion/select/index.h"

/* Start from (fp_cycles){.index = index}. The arrays, by node, are valid if `count` is not 0. */
typedef struct {
    fp_offer_index *index;
    uint32_t count;
    uint32_t *of_node; /* its cycle, or FP_NONE */
    uint32_t *heads;   /* the root of its multi-exit group, or itself */
} fp_cycles;

fp_status fp_find_cycles(fp_cycles *cycles, const uint32_t *picks);

/* Dissolves enough of the cycles' groups to leave no cycle. Spoils `heads`. */
fp_status fp_break_cycles(fp_cycles *cycles, uint32_t *picks);

/* The multi-exit group rooted at the node, or NULL. */
static inline const fp_offer *fp_multi_exit_pick(const fp_offer_index *index, const uint32_t *picks,
                                                 uint32_t node)
{
    const fp_offer *offer = picks[node] == FP_NONE ? NULL : &index->offers[picks[node]];

    return offer && !offer->single_exit ? offer : NULL;
}

#endif
