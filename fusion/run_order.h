#ifndef FP_FUSION_RUN_ORDER_H
#define FP_FUSION_RUN_ORDER_H

#include "cost/memory.h"
#include "fusion/plan.h"

/* Orders every canonical node, with the members of each of these candidates together and ascending.
 * It is the user's order where possible: a group runs at its root's turn, or earlier if something
 * needs it. A group goes by the id of its root. The candidates must be disjoint and make no cycle.
 */
fp_status fp_order_fusions(const fp_planner *planner, fp_ids fusions, fp_arena *arena,
                           fp_run_order *run);

#endif
