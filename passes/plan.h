/* The planning pipeline: flatten, canonicalise, annotate, enumerate, select.
 *
 * Needs a sorted model with inferred shapes, which it does not change. */
#ifndef FP_PASSES_PLAN_H
#define FP_PASSES_PLAN_H

#include "fusion/planner.h"
#include "passes/manager.h"

/* The plan keeps `model` alive, and borrows the settings' target, bindings and kinds. Release it
 * with fp_fusion_plan_free; on failure there is nothing to release.
 *
 * An unknown name in a pin or a ban is FP_ERR_ARGUMENT, and an illegal pin FP_ERR_ILLEGAL_FUSION.
 */
fp_status fp_plan_model(fp_pass_manager *passes, const fp_model *model,
                        const fp_plan_settings *settings, fp_fusion_plan *plan, fp_error *error);

void fp_fusion_plan_free(fp_fusion_plan *plan);

#endif
