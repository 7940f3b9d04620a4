/* Conv and ConvTranspose with what they absorb; and ONNX Runtime's FusedConv. */
#include <math.h>

#include "backends/onnxruntime/forms/finder.h"
#include "backends/onnxruntime/forms/fold.h"

static fp_refusal check_epilogue(const fp_form_finder *f, const fp_window_params *params)
{
    fp_op activation = params->activation;

    if (fp_proposed(f, FP_CONV_RESIDUAL) != FP_NONE)
        return FP_REFUSE(
            UNSUPPORTED, fp_proposed(f, FP_CONV_RESIDUAL),
            f->microsoft
                ? "is a residual, which is left for the runtime to fuse with its convolution"
                : "is a residual, which no standard convolution adds");
    if (activation == FP_OP_OPAQUE)
        return FP_ACCEPT;
    FP_REQUIRE(fp_check_microsoft(f));
    for (size_t i = 0; i < params->activation_params.count; i++)
        if (!isfinite(params->activation_params.items[i]))
            return FP_REFUSE(CLIP_BOUNDS, f->form->result,
                             "lacks a bound, and FusedConv needs both");
    if (f->node->op == FP_OP_CONV &&
        (activation == FP_OP_RELU || activation == FP_OP_LEAKY_RELU || activation == FP_OP_TANH ||
         activation == FP_OP_SIGMOID || activation == FP_OP_HARD_SIGMOID ||
         activation == FP_OP_CLAMP))
        return FP_ACCEPT;
    return FP_REFUSE(UNSUPPORTED, f->form->result, "has an activation that FusedConv lacks");
}

/* ConvTranspose fails on an empty axis, which an absorbed Pad would have filled. */
static fp_refusal check_padded_axes(const fp_form_finder *f)
{
    const fp_node *pad = fp_member_of_kind(f, FP_OP_PAD);
    const fp_type *input = fp_seen_operand(f, 0);

    for (int axis = 0; pad && axis < input->rank; axis++)
        if (input->dims[axis] != fp_dim(fp_output(f->graph, pad, 0)->type, axis) &&
            !fp_proves_le(f->x, FP_ONE, input->dims[axis]))
            return FP_REFUSE(UNPROVEN_DIM, fp_proposed(f, 0),
                             "may be empty without its padding, and the operator then fails");
    return FP_ACCEPT;
}

fp_refusal fp_form_convolution(fp_form_finder *f)
{
    fp_window_params params = *(const fp_window_params *)f->node->params;
    const fp_type *result = fp_seen_result(f);
    const fp_type *channels = fp_shaped(f, 1, (fp_expr[]){fp_dim(result, 1)});
    bool folds = f->node->operand_count > FP_CONV_SCALE;

    FP_REQUIRE(check_epilogue(f, &params));
    if (f->node->op == FP_OP_CONV_TRANSPOSE)
        FP_REQUIRE(check_padded_axes(f));
    if (folds)
        FP_REQUIRE(fp_check_foldable(f->query->canonical, f->node));
    params.folded = false;
    params.epsilon = 0;
    fp_add_step(f, f->node->op, &params, result);
    fp_give_tensor(f, FP_CONV_INPUT, fp_proposed(f, FP_CONV_INPUT), NULL);
    fp_give_tensor(f, FP_CONV_WEIGHTS, fp_proposed(f, FP_CONV_WEIGHTS), NULL);
    if (fp_folds_weights(f->node))
        fp_give(f, FP_CONV_WEIGHTS,
                (fp_form_operand){FP_FOLDED_WEIGHTS, FP_NONE, fp_seen_operand(f, FP_CONV_WEIGHTS)});
    if (folds && fp_folds_bias(f->node))
        fp_give(f, FP_CONV_BIAS, (fp_form_operand){FP_FOLDED_BIAS, FP_NONE, channels});
    return folds ? FP_ACCEPT
                 : fp_give_in_full(f, FP_CONV_BIAS, fp_proposed(f, FP_CONV_BIAS), channels);
}
