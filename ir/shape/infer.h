#ifndef FP_IR_SHAPE_INFER_H
#define FP_IR_SHAPE_INFER_H

#include "ir/model.h"

/* Sets the type, values and stage of every result of a sorted, verified model, in its bodies too.
 *
 * Inputs start from their declared types. Equalities that the graph proves go to model->facts, and
 * every type ends up with the facts substituted; within a body, with that body's own too. Running
 * it again, after adding facts (bound sizes) or declaring inputs more precisely, starts afresh from
 * those.
 *
 * A node whose operands cannot fit gets a warning and outputs of unknown shape.
 *
 * If any of that took something for granted, the model is inferred once more without, for
 * fp_proven; unless a framework vouches for it. */
fp_status fp_infer(fp_model *model, fp_error *error);
/* For a model that is not planned: it leaves fp_proven out of date. */
fp_status fp_infer_expected(fp_model *model, fp_error *error);

/* Sets the stage of the results of a node that is added, with their types, after inference. */
void fp_infer_stages(fp_model *model, fp_graph *graph, uint32_t node);

#endif
