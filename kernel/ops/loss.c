/* Cross-entropy and negative log likelihood (L24). */
#include "kernel/builder.h"

enum { CLASS_AXIS = 1 };

const fp_array *fp_build_loss(fp_op_builder *b)
{
    if (b->node->op != FP_OP_NLL_LOSS && b->node->op != FP_OP_SOFTMAX_CROSS_ENTROPY)
        return NULL;

    const fp_loss_params *params = b->node->params;
    const fp_array *scores = fp_array_at(b, 0), *labels = fp_array_at(b, 1);
    const fp_array *class_weights = fp_optional_array(b, 2), *counts = NULL;
    fp_axis_source sources[FP_MAX_RANK];
    fp_extents rows = scores->shape;
    fp_kernel *k = b->k;

    if (rows.rank <= CLASS_AXIS)
        return NULL;
    if (b->node->op == FP_OP_SOFTMAX_CROSS_ENTROPY) {
        scores = fp_log_softmax(k, scores, 1U << CLASS_AXIS);
        fp_define_result(b, 1, scores);
    }
    rows.dims[CLASS_AXIS] = FP_ONE;
    labels = fp_cast(k, fp_reshape(k, labels, &rows), FP_DTYPE_I64);
    if (params->ignore_index != FP_UNSET) {
        counts = FP_MAP2(k, NE, labels, fp_i64(k, fp_int(k->x, params->ignore_index)));
        labels = FP_WHERE(k, counts, labels, fp_i64(k, FP_NOUGHT));
    }
    fp_same_axes(sources);

    const fp_array *losses = FP_MAP1(k, NEG, fp_gather(k, scores, sources, CLASS_AXIS, labels));
    const fp_array *weights = fp_expand(k, fp_f32(k, 1), &rows);

    if (class_weights) {
        weights = fp_gather(k, fp_along_axis(b, class_weights, 0, 1), sources, 0, labels);
        losses = FP_MAP2(k, MUL, losses, weights);
    }
    if (counts) {
        losses = FP_WHERE(k, counts, losses, fp_f32(k, 0));
        weights = FP_WHERE(k, counts, weights, fp_f32(k, 0));
    }
    if (params->reduction == FP_LOSS_NONE)
        return losses;
    losses = fp_reduce(k, FP_REDUCE_SUM, losses, ~0U);
    if (params->reduction == FP_LOSS_SUM)
        return losses;
    weights = fp_reduce(k, FP_REDUCE_SUM, weights, ~0U);
    if (b->numerics->empty_mean_is_zero && !counts && !class_weights)
        weights = FP_MAP2(k, AT_LEAST, weights, fp_f32(k, 1));
    return FP_MAP2(k, DIV, losses, weights);
}
