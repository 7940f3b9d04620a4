/* How much memory a graph holds. */
#ifndef FP_COST_MEMORY_H
#define FP_COST_MEMORY_H

#include "cost/pricer.h"

typedef struct {
    /* Every node, in a topological order; NULL for the graph's own. A group holds its inputs and
     * outputs from its first member to its last, so keep its members together. */
    const uint32_t *order;
    /* By node: its group, below the number of nodes, or FP_NONE. NULL when nothing is fused. */
    const uint32_t *group_of;
    /* By node: the last group that computes it again, so that its result never exists; or FP_NONE.
     * May be NULL. */
    const uint32_t *last_copy_of;
    const uint64_t *workspaces; /* by node: the bytes held only while it runs. May be NULL. */
} fp_run_order;

/* The most bytes alive at once: inputs from the start, outputs to the end, and any other value from
 * its producer to its last reader. Weights and what follows from them or from sizes are left out.
 * A view, or a result made in place, shares its operand's memory, and a value that stays inside a
 * group never exists. `peak` is FP_UNKNOWN while a size that matters is no number, and FP_OVERFLOW
 * past 64 bits. */
fp_status fp_peak_bytes(fp_pricer *pricer, const fp_graph *graph, fp_run_order run, fp_expr *peak);

#endif
