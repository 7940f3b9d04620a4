#ifndef FP_FUSION_SCHEDULE_H
#define FP_FUSION_SCHEDULE_H

#include "cost/memory.h"
#include "fusion/plan.h"

/* Orders every canonical node, with the members of each of these candidates together and ascending.
 * It is the user's order where possible: a group runs at its root's turn, or earlier if something
 * needs it. A group goes by the id of its root. The candidates must be disjoint and make no cycle.
 */
fp_status fp_schedule_fusions(const fp_planner *planner, fp_ids fusions, fp_arena *arena,
                              fp_schedule *schedule);

#endif
