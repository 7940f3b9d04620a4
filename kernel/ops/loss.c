/* Cross-entropy and negative log likelihood (L24). */
#include "kernel/builder.h"

enum { CLASS_AXIS = 1 };

const fp_array *fp_spell_loss(fp_speller *s)
{
    if (s->node->op != FP_OP_NLL_LOSS && s->node->op != FP_OP_SOFTMAX_CROSS_ENTROPY)
        return NULL;

    const fp_loss_params *params = s->node->params;
    const fp_array *scores = fp_array_at(s, 0), *labels = fp_array_at(s, 1);
    const fp_array *class_weights = fp_optional_array(s, 2), *counts = NULL;
    fp_axis_source sources[FP_MAX_RANK];
    fp_extents rows = scores->shape;
    fp_arrays *b = s->b;

    if (rows.rank <= CLASS_AXIS)
        return NULL;
    if (s->node->op == FP_OP_SOFTMAX_CROSS_ENTROPY) {
        scores = fp_log_softmax(b, scores, 1U << CLASS_AXIS);
        fp_spell_result(s, 1, scores);
    }
    rows.dims[CLASS_AXIS] = FP_ONE;
    labels = fp_reshape(b, labels, &rows);
    if (params->ignore_index != FP_UNSET) {
        counts = FP_MAP2(b, NE, labels, fp_whole(b, fp_int(b->x, params->ignore_index)));
        labels = FP_CHOOSE(b, counts, labels, fp_whole(b, FP_NOUGHT));
    }
    fp_same_axes(sources);

    const fp_array *losses = FP_MAP1(b, NEG, fp_pick(b, scores, sources, CLASS_AXIS, labels));
    const fp_array *weights = fp_stretch(b, fp_real(b, 1), &rows);

    if (class_weights) {
        weights = fp_pick(b, fp_along_axis(s, class_weights, 0, 1), sources, 0, labels);
        losses = FP_MAP2(b, MUL, losses, weights);
    }
    if (counts) {
        losses = FP_CHOOSE(b, counts, losses, fp_real(b, 0));
        weights = FP_CHOOSE(b, counts, weights, fp_real(b, 0));
    }
    if (params->reduction == FP_LOSS_NONE)
        return losses;
    losses = fp_fold_axes(b, FP_FOLD_SUM, losses, ~0U);
    if (params->reduction == FP_LOSS_SUM)
        return losses;
    weights = fp_fold_axes(b, FP_FOLD_SUM, weights, ~0U);
    /* The runtime takes a plain mean here, and its mean of nothing is 0. */
    if (s->group->is_onnx && !counts && !class_weights)
        weights = FP_MAP2(b, AT_LEAST, weights, fp_real(b, 1));
    return FP_MAP2(b, DIV, losses, weights);
}
