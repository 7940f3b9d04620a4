/* Several libraries of operators in one file, which loads as the first and serves the models of
 * all. A model and its library cannot be replaced at once, so a bundle serves both the old model
 * and the new while that changes.
 *
 * One library is a bundle. So is a library, a bundle, the library's size in 64 bits, and a
 * signature. runtime/loader.h loads the inner bundle. */
#ifndef FP_BACKENDS_ONNXRUNTIME_BUNDLE_H
#define FP_BACKENDS_ONNXRUNTIME_BUNDLE_H

#include "base/outlet.h"
#include "ir/model.h"

typedef FP_VEC(fp_blob) fp_bundle;

/* What the file at `path` must hold `during` and `after` the saving of `model`, whose new kernels
 * are in `library`. The second is part of the first. It has more than `library` if the model was
 * fused before, and still calls kernels that are in the file. */
fp_status fp_plan_bundles(fp_arena *arena, const char *path, const fp_model *model, fp_blob library,
                          fp_bundle *during, fp_bundle *after, fp_error *error);

void fp_write_bundle(fp_outlet *out, const fp_bundle *bundle);

#endif
