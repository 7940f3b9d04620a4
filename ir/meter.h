/* Bounds the work on sizes in one call of the library.
 *
 * Each expression is limited, but a small file can ask for many that are just inside the limits. So
 * arithmetic and inference spend steps (fp_spend), and nodes earn them. Running out looks to the
 * passes like running out of memory, and only here gets its own name. */
#ifndef FP_IR_METER_H
#define FP_IR_METER_H

#include "ir/model.h"

/* A step is about the work of adding one term to a polynomial. */
enum { FP_FREE_STEPS = 1 << 27, FP_STEPS_PER_NODE = 256 };

/* A new model has a meter running. A fork shares its parent's, or starts one if that has none. */
void fp_start_meter(fp_model *model);

/* Takes the meter off the model and the ancestors that share it, as it must before the caller gets
 * them. Returns `status`, or FP_ERR_LIMIT if the steps ran out. `model` may be NULL. */
fp_status fp_stop_meter(fp_model *model, fp_status status, fp_error *error);

#endif
