/* Clusters: the connected sets of fusable nodes that no other kernel separates. They have any
 * number of exits, and are convex, each alone and all together. */
#ifndef FP_FUSION_GENERIC_CLUSTERS_H
#define FP_FUSION_GENERIC_CLUSTERS_H

#include "fusion/generic/grow.h"

/* Links each cluster's nodes downwards: `next[n]` is the next lower one, or FP_NONE. Marks the
 * highest with FP_MARK_CLUSTER. */
fp_status fp_find_clusters(fp_grower *grower, uint32_t **next);

#endif
