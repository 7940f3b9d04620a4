/* What selection has learnt from the cycles of earlier plans.
 *
 * A cycle enters a group at one node and leaves it at another: the group bridges the two. Any plan
 * that has all of a cycle's bridges has the cycle, whichever offers provide them, unless a single
 * offer has them all. A cut forbids that. */
#ifndef FP_FUSION_SELECT_CUTS_H
#define FP_FUSION_SELECT_CUTS_H

#include "fusion/select/cycles.h"

typedef struct {
    uint32_t entry, exit;
    uint32_t cut_begin, cut_end; /* its cut, as a range of bridges */
    uint32_t next;               /* among the bridges with this entry */
} fp_bridge;

/* Zero is no cuts. */
typedef struct {
    FP_VEC(fp_bridge) bridges;
    uint32_t *first_entering; /* by node */
} fp_cuts;

static inline uint32_t fp_first_bridge(const fp_cuts *cuts, uint32_t entry)
{
    return cuts->first_entering ? cuts->first_entering[entry] : FP_NONE;
}

/* Adds a cut for one cycle of each cycle. */
fp_status fp_cut_cycles(fp_cuts *cuts, const fp_cycles *cycles, const uint32_t *picks);

#endif
