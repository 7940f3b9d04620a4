/* Gelu, Swish, HardSwish and Clip; and ONNX Runtime's Gelu, FastGelu, QuickGelu and BiasGelu. */
#include <float.h>
#include <string.h>

#include "backends/onnxruntime/forms/finder.h"

enum {
    CLIP_INPUTS_OPSET = 11,
    CLIP_F64_OPSET = 12,
    HARD_SWISH_OPSET = 14,
    GELU_OPSET = 20,
    SWISH_OPSET = 24,
};

static fp_refusal choose_activation(const fp_form_finder *f, fp_op *op)
{
    if (*op == FP_OP_HARD_SWISH) {
        FP_REQUIRE(fp_check_opset(f, HARD_SWISH_OPSET));
        return fp_check_precision(f, FP_F32_OR_F16);
    }
    if (*op == FP_OP_GELU || *op == FP_OP_GELU_TANH) {
        FP_REQUIRE(fp_check_either(f, GELU_OPSET, FP_F32_OR_F16));
        if (*op == FP_OP_GELU_TANH && f->model->opset < GELU_OPSET && fp_seen_result(f)->rank == 0)
            return FP_REFUSE(RANK, f->form->result, "is a scalar, which FastGelu does not take");
        return FP_ACCEPT;
    }
    if (!fp_member_of_kind(f, FP_OP_SIGMOID))
        return FP_REFUSE(NUMERICS, f->form->result,
                         "divides by 1 + Exp(-x), and the runtime's sigmoid is 0 from -18 down");
    /* The runtime has no kernel for Swish. It spells it out again, and only at that one opset. */
    *op = f->microsoft ? FP_OP_QUICK_GELU : FP_OP_SILU;
    if (f->microsoft)
        return fp_check_microsoft(f);
    if (f->model->opset > SWISH_OPSET)
        return FP_REFUSE(OPSET, f->form->result,
                         "would be a Swish, which ONNX Runtime cannot run after opset 24");
    return fp_check_either(f, SWISH_OPSET, FP_F32_OR_F16);
}

fp_refusal fp_form_activation(fp_form_finder *f)
{
    fp_op op = f->node->op;

    FP_REQUIRE(choose_activation(f, &op));
    fp_add_step(f, op, f->node->params, fp_seen_result(f));
    fp_give_tensor(f, 0, fp_proposed(f, 0), NULL);
    return FP_ACCEPT;
}

fp_refusal fp_form_clip(fp_form_finder *f)
{
    fp_bounds_params bounds = *(const fp_bounds_params *)f->node->params;
    /* An omitted bound is the largest finite number, which is not the same as Inf. */
    bool has_max = fp_input(f->graph, fp_member_of_kind(f, FP_OP_CLAMP), 2) != NULL;
    bool are_inputs = f->model->opset >= CLIP_INPUTS_OPSET;

    FP_REQUIRE(
        fp_check_precision(f, f->model->opset >= CLIP_F64_OPSET ? FP_IEEE_FLOATS : FP_F32_OR_F16));
    bounds.max = has_max ? bounds.max : FLT_MAX;
    fp_add_step(f, are_inputs ? FP_OP_CLAMP : FP_OP_RELU_CLIP, are_inputs ? NULL : &bounds,
                fp_seen_result(f));
    fp_give_tensor(f, 0, fp_proposed(f, 0), NULL);
    if (!are_inputs)
        return FP_ACCEPT;
    FP_REQUIRE(fp_give_filled(f, 1, fp_shaped(f, 0, NULL), bounds.min));
    return has_max ? fp_give_filled(f, 2, fp_shaped(f, 0, NULL), bounds.max) : FP_ACCEPT;
}

/* This kind proposes no node: its first member adds the bias, and the rest are the activation. */
fp_refusal fp_form_bias_gelu(fp_form_finder *f)
{
    const char *kind = f->query->candidate->kind;
    bool is_tanh = strcmp(kind, "bias_gelu_tanh") == 0;

    if (!is_tanh && strcmp(kind, "bias_gelu") != 0)
        return FP_IGNORE;
    FP_REQUIRE(fp_check_microsoft(f));

    const fp_node *add = fp_member_of_kind(f, FP_OP_ADD);
    const fp_type *sum = fp_output(f->graph, add, 0)->type;
    uint32_t x_slot = !fp_same_shape(fp_input(f->graph, add, 0)->type, sum);
    uint32_t bias = add->inputs[!x_slot];
    fp_expr columns = fp_dim(sum, -1);

    if (!fp_proves_le(f->x, FP_ONE, columns) ||
        !fp_proves_equal(fp_dim(fp_own_type(f, bias), -1), columns))
        return FP_REFUSE(BROADCAST, bias,
                         "does not lie along the last axis, as the operator's does");
    fp_add_step(f, is_tanh ? FP_OP_GELU_TANH : FP_OP_BIAS_GELU, NULL, sum);
    /* The standard Gelu has the same kind, but no bias. */
    f->form->steps->label = is_tanh ? "FastGelu" : NULL;
    fp_give_tensor(f, 0, add->inputs[x_slot], NULL);
    return fp_give_in_full(f, 1, bias, fp_shaped(f, 1, &columns));
}
