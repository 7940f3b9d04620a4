/* Makes a new graph from a graph and its plan, with one node for each fusion.
 *
 * The result computes the same at every size. Its inputs and outputs keep their names and order,
 * and so do those of its bodies. The calls that the plan inlined are gone. Nodes that it copies say
 * which (fp_node.origin), so that a writer can keep their bytes. */
#ifndef FP_PASSES_REWRITE_H
#define FP_PASSES_REWRITE_H

#include "fusion/plan.h"
#include "kernel/backend.h"

/* The new model is sorted and has its types. It keeps the plan's source alive; the caller releases
 * it. */
fp_status fp_rewrite(const fp_fusion_plan *plan, fp_library *library, fp_model **rewritten,
                     fp_error *error);

#endif
