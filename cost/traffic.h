/* The bytes that a kernel moves: each operand once, though tiling may read it again. */
#ifndef FP_COST_TRAFFIC_H
#define FP_COST_TRAFFIC_H

#include "cost/estimate.h"

/* None of a literal or of an operand that only describes the work; of one that the kernel gathers
 * from or slices, the part read; of any other, its own size. */
fp_expr fp_operand_traffic(fp_exprs *x, const fp_node_view *n, uint32_t slot);

/* Every operand read once, and every result written once. */
fp_expr fp_traffic(fp_exprs *x, const fp_node_view *n);

#endif
