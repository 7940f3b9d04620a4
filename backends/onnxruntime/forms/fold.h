/* Works a convolution's batch norm into a copy of its weights and its bias (L5, L6, L18).
 * `conv` is a proposed node with operands past FP_CONV_RESIDUAL. */
#ifndef FP_BACKENDS_ONNXRUNTIME_FORMS_FOLD_H
#define FP_BACKENDS_ONNXRUNTIME_FORMS_FOLD_H

#include "fusion/refusal.h"
#include "ir/canonical.h"

bool fp_folds_weights(const fp_node *conv);
bool fp_folds_bias(const fp_node *conv);

/* That every number it needs is stored in the model. Reads none of them. */
fp_refusal fp_check_foldable(const fp_canonical *canonical, const fp_node *conv);

typedef struct {
    const char *obstacle;     /* NULL, or why the weights must stay as they are */
    fp_payload weights, bias; /* in the arena of `model` */
} fp_folding;

fp_status fp_fold(const fp_canonical *canonical, const fp_node *conv, fp_model *model,
                  fp_arena *scratch, fp_folding *folding);

#endif
