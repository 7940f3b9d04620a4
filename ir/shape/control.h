/* What inference knows of how often a body runs. Ask after fp_infer. */
#ifndef FP_IR_SHAPE_CONTROL_H
#define FP_IR_SHAPE_CONTROL_H

#include "ir/model.h"

/* The index of the body that an If runs: 0 for then, 1 for else, -1 when that is not known. `sizes`
 * may be NULL. */
int fp_known_branch(fp_exprs *x, fp_subst *sizes, const fp_graph *graph, const fp_node *node);

/* How many times a Loop, Scan or SequenceMap runs its body. A count that depends on data is the
 * symbol that fp_infer made for it, with the model's facts substituted. */
fp_expr fp_trip_count(fp_model *model, const fp_node *node);

#endif
