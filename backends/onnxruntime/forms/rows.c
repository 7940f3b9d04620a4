/* Softmax, the norms, ONNX Runtime's norms with a residual, and the cross-entropy loss. */
#include <math.h>

#include "backends/onnxruntime/forms/finder.h"

enum { LOSS_OPSET = 12, ONE_AXIS_OPSET = 13, LAYER_NORM_OPSET = 17, RMS_NORM_OPSET = 23 };

static fp_refusal check_infinities(const fp_form_finder *f)
{
    const fp_node *total = fp_member_of_kind(f, FP_OP_REDUCE_LOG_SUM_EXP);

    if (!total)
        return FP_ACCEPT;
    return FP_REFUSE(NUMERICS, total->outputs[0],
                     "leaves -Inf in a row that holds +Inf, where the operator makes NaN");
}

/* Before opset 13 it runs over every axis from its own on, and from then over one (L13). */
fp_refusal fp_form_softmax(fp_form_finder *f)
{
    fp_softmax_params params = *(const fp_softmax_params *)f->node->params;
    const fp_type *rows = fp_seen_operand(f, 0);
    int axis = fp_resolve_axis(params.axis, rows->rank);
    bool flattens = f->model->opset < ONE_AXIS_OPSET;

    FP_REQUIRE(check_infinities(f));
    /* In f64, the runtime's LogSoftmax does not make NaN of all of a row that holds Inf. */
    FP_REQUIRE(
        fp_check_precision(f, f->node->op == FP_OP_SOFTMAX ? FP_IEEE_FLOATS : FP_F32_OR_F16));
    if (flattens && !params.flatten && axis != rows->rank - 1)
        return FP_REFUSE(OPSET, f->form->result, "runs over an inner axis, which needs opset 13");
    if (params.flatten && !flattens) {
        fp_type joined = *rows;

        joined.dims[axis] = fp_dims_product(f->x, rows, axis, rows->rank);
        rows = fp_shaped(f, axis + 1, joined.dims);
    }
    params = (fp_softmax_params){axis, flattens};
    fp_add_step(f, f->node->op, &params, rows);
    fp_give_tensor(f, 0, fp_proposed(f, 0), rows);
    return FP_ACCEPT;
}

/* The operators take their statistics in f32, with an f32 epsilon, and fail on an empty row. */
static fp_refusal read_norm(fp_form_finder *f, fp_norm_params *params, const fp_type **row)
{
    const fp_type *x = fp_seen_operand(f, 0);

    *params = *(const fp_norm_params *)f->node->params;

    int axis = fp_resolve_axis(params->axis, x->rank);
    fp_dtype precision = params->stash_type == FP_DTYPE_UNKNOWN ? x->dtype : params->stash_type;

    FP_REQUIRE(fp_check_precision(f, FP_F32_OR_F16));
    if (precision != FP_DTYPE_F32 || x->dtype != fp_seen_result(f)->dtype)
        return FP_REFUSE(CAST, f->form->result, "is not computed in f32, as the operator's is");
    if (!(params->epsilon >= 0) || !isfinite(params->epsilon))
        return FP_REFUSE(CONSTANT, f->form->result, "has an epsilon that is negative or infinite");
    if (axis < 0 || !fp_proves_le(f->x, FP_ONE, fp_dims_product(f->x, x, axis, x->rank)))
        return FP_REFUSE(UNPROVEN_DIM, fp_proposed(f, 0), "has rows that may be empty");
    params->stash_type = FP_DTYPE_F32;
    *row = fp_shaped(f, x->rank - axis, x->dims + axis);
    return FP_ACCEPT;
}

/* A real norm may have come with operands that also vary from row to row. */
static fp_refusal give_row(fp_form_finder *f, uint32_t slot, const fp_type *row)
{
    uint32_t tensor = fp_proposed(f, slot);
    const fp_type *type = tensor == FP_NONE ? row : fp_own_type(f, tensor);

    if (type->rank > row->rank && fp_dims_product(f->x, type, 0, type->rank - row->rank) != FP_ONE)
        return FP_REFUSE(BROADCAST, tensor, "varies from row to row");
    return fp_give_in_full(f, slot, tensor, row);
}

/* The scale, which every operator needs, and the operands after it. */
static fp_refusal give_rows(fp_form_finder *f, uint32_t scale_slot, const fp_type *row)
{
    if (fp_proposed(f, scale_slot) == FP_NONE)
        FP_REQUIRE(fp_give_filled(f, scale_slot, row, 1));
    for (uint32_t slot = scale_slot; slot < f->node->operand_count; slot++)
        FP_REQUIRE(give_row(f, slot, row));
    return FP_ACCEPT;
}

fp_refusal fp_form_norm(fp_form_finder *f)
{
    fp_norm_params params;
    const fp_type *row;

    if (!f->microsoft)
        FP_REQUIRE(
            fp_check_opset(f, f->node->op == FP_OP_LAYER_NORM ? LAYER_NORM_OPSET : RMS_NORM_OPSET));
    FP_REQUIRE(read_norm(f, &params, &row));
    fp_add_step(f, f->node->op, &params, fp_seen_result(f));
    fp_give_tensor(f, 0, fp_proposed(f, 0), NULL);
    return give_rows(f, 1, row);
}

fp_refusal fp_form_add_norm(fp_form_finder *f)
{
    const fp_type *result = fp_seen_result(f), *row;
    fp_ids results = f->query->results;
    fp_norm_params params;

    FP_REQUIRE(fp_check_microsoft(f));
    FP_REQUIRE(read_norm(f, &params, &row));
    if (row->rank != 1)
        return FP_REFUSE(AXES, f->form->result, "is normalised over more than its last axis");
    if (result->rank != 2 && result->rank != 3)
        return FP_REFUSE(RANK, f->form->result, "does not have the 2 or 3 axes of the operator's");
    for (uint32_t i = 0; i < results.count; i++)
        if (results.items[i] != f->form->result)
            f->form->sum = results.items[i];
    params.axis = -1;
    fp_add_step(f, f->node->op, &params, result);
    fp_give_tensor(f, 0, fp_proposed(f, 0), NULL);
    fp_give_tensor(f, 1, fp_proposed(f, 1), NULL);
    return give_rows(f, 2, row);
}

/* It takes the place of a NegativeLogLikelihoodLoss, with the logits in the shape that that read.
 */
fp_refusal fp_form_loss(fp_form_finder *f)
{
    const fp_loss_params *params = f->node->params;
    const fp_node *pick = fp_member_of_kind(f, FP_OP_NLL_LOSS);

    FP_REQUIRE(fp_check_opset(f, LOSS_OPSET));
    FP_REQUIRE(check_infinities(f));
    FP_REQUIRE(fp_check_precision(f, FP_F32_OR_F16));
    if (params->wrap_labels || !pick)
        return FP_REFUSE(LOSS, fp_proposed(f, 1),
                         "may hold a negative label, which a gather counts from the end and the "
                         "operator does not take");
    /* The operator's definition has a reshape that fails on an empty batch. */
    if (!fp_proves_le(f->x, FP_ONE, fp_elements(f->x, fp_own_type(f, fp_proposed(f, 0)))))
        return FP_REFUSE(UNPROVEN_DIM, fp_proposed(f, 0),
                         "may be empty, and the operator then fails");
    fp_add_step(f, FP_OP_SOFTMAX_CROSS_ENTROPY, params,
                params->reduction == FP_LOSS_NONE ? fp_output(f->graph, pick, 0)->type
                                                  : fp_shaped(f, 0, NULL));
    fp_give_tensor(f, 0, fp_proposed(f, 0), fp_input(f->graph, pick, 0)->type);
    fp_give_tensor(f, 1, fp_proposed(f, 1), NULL);
    fp_give_tensor(f, 2, fp_proposed(f, 2), NULL);
    return FP_ACCEPT;
}
