/* The pattern of an exclusive kernel runs as that kernel or in pieces, never as a generic group. */
#ifndef FP_FUSION_GENERIC_EXCLUSIVE_H
#define FP_FUSION_GENERIC_EXCLUSIVE_H

#include "fusion/state.h"

/* By node: the largest exclusive candidate that holds it and gains, or FP_NONE. `*owner_of` is NULL
 * when no exclusive candidate was priced at all. */
fp_status fp_find_exclusive_owners(fp_planner *planner, uint32_t **owner_of);

/* Whether a group, whose boundary is planner->flow's, has just the kernels of an exclusive
 * candidate, or lies within one that gains. `kernels` counts its members that are not free. */
bool fp_is_left_to_named(const fp_planner *planner, const uint32_t *owner_of, fp_ids members,
                         uint32_t kernels);

#endif
