#ifndef FP_FUSION_SCHEDULE_H
#define FP_FUSION_SCHEDULE_H

#include "fusion/packing.h"

/* Fills `order` with every node, topologically, with the members of each group together.
 * `group_of` gives each node's group as the id of its highest member, or FP_NONE. A group runs at
 * that member's turn, or earlier if something needs it. The groups must not form a cycle. */
fp_status fp_schedule_groups(fp_arena *scratch, const fp_dag *dag, const uint32_t *group_of,
                             uint32_t *order);

#endif
