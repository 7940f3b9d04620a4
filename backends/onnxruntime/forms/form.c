/* Picks the finder for a candidate, and checks what holds for every form. */
#include "backends/onnxruntime/forms/finder.h"

enum { ALLOWZERO_OPSET = 14, MAX_MOVES_AFTER_DEQUANTIZE = 4 };

/* ---- Views ----------------------------------------------------------------------------------- */

bool fp_needs_view(const fp_type *from, const fp_type *to)
{
    return from != to && !fp_same_shape(from, to);
}

bool fp_constant_shape(const fp_exprs *x, const fp_type *type, int64_t shape[FP_MAX_RANK])
{
    int symbolic = 0;

    for (int axis = 0; axis < type->rank; axis++) {
        if (!fp_as_int(x, type->dims[axis], &shape[axis])) {
            shape[axis] = -1;
            symbolic++;
        } else if (shape[axis] <= 0) {
            return false;
        }
    }
    return symbolic <= 1;
}

uint32_t fp_operand_with_size(const fp_graph *graph, const fp_form *form, fp_expr size, int *axis)
{
    for (uint32_t s = 0; s < form->step_count; s++) {
        for (uint32_t slot = 0; slot < form->steps[s].operand_count; slot++) {
            const fp_form_operand *operand = &form->steps[s].operands[slot];

            if (operand->source != FP_FROM_TENSOR)
                continue;

            const fp_type *type = graph->tensors.items[operand->index].type;

            for (*axis = 0; *axis < type->rank; ++*axis)
                if (fp_proves_equal(type->dims[*axis], size))
                    return operand->index;
        }
    }
    return FP_NONE;
}

/* That `tensor` can be reshaped to or from `seen`, at every size. */
static fp_refusal check_view(const fp_form_finder *f, uint32_t tensor, const fp_type *seen,
                             const fp_type *wanted)
{
    const fp_type *own = fp_own_type(f, tensor);
    int64_t shape[FP_MAX_RANK], number;
    int axis;

    if (!fp_needs_view(own, seen))
        return FP_ACCEPT;
    if (fp_target_writes(f->query->target, FP_WRITES_FUNCTION) &&
        f->graph->tensors.items[tensor].stage != FP_STAGE_CONSTANT)
        return FP_REFUSE(RANK, tensor, "would need a reshape, where a function is one node");
    if (!fp_has_shape(wanted) || !fp_proves_equal(fp_elements(f->x, own), fp_elements(f->x, seen)))
        return FP_REFUSE(UNPROVEN_DIM, tensor, "needs a reshape, and a size is not known");
    if (fp_constant_shape(f->x, wanted, shape))
        return FP_ACCEPT;
    if (f->model->opset < ALLOWZERO_OPSET)
        return FP_REFUSE(OPSET, tensor,
                         "needs a reshape that is safe for a size of 0, which takes opset 14; the "
                         "model's is older");
    for (int i = 0; i < wanted->rank; i++)
        if (!fp_as_int(f->x, wanted->dims[i], &number) &&
            fp_operand_with_size(f->graph, f->form, wanted->dims[i], &axis) == FP_NONE)
            return FP_REFUSE(UNPROVEN_DIM, tensor, "needs a reshape to a size that no operand has");
    return FP_ACCEPT;
}

/* ---- Every form ------------------------------------------------------------------------------ */

static bool is_dequantised(const fp_graph *graph, uint32_t tensor)
{
    for (int moves = 0; moves <= MAX_MOVES_AFTER_DEQUANTIZE; moves++) {
        uint32_t producer = graph->tensors.items[tensor].producer;

        if (producer == FP_NONE)
            return false;

        const fp_node *node = &graph->nodes.items[producer];

        if (node->op != FP_OP_RESHAPE && node->op != FP_OP_TRANSPOSE)
            return node->op == FP_OP_DEQUANTIZE;
        tensor = node->inputs[0];
    }
    return false;
}

/* The node of this op that makes an operand of `reader`, or NULL. */
static const fp_node *made_by(const fp_graph *graph, const fp_node *reader, fp_op op)
{
    for (uint32_t slot = 0; reader && slot < reader->operand_count; slot++) {
        const fp_tensor *operand = fp_input(graph, reader, slot);

        if (operand && operand->producer != FP_NONE &&
            graph->nodes.items[operand->producer].op == op)
            return &graph->nodes.items[operand->producer];
    }
    return NULL;
}

/* The runtime adds an integer product's bias for nothing, as it scales the result. */
static fp_refusal check_integer_bias(const fp_form_finder *f)
{
    const fp_graph *graph = f->graph;
    const fp_candidate *candidate = f->query->candidate;

    for (uint32_t m = 0; f->microsoft && m < candidate->member_count; m++) {
        const fp_node *node = &graph->nodes.items[candidate->members[m]];
        const fp_node *cast = made_by(graph, made_by(graph, node, FP_OP_MUL), FP_OP_CAST);

        if (node->op == FP_OP_ADD && made_by(graph, cast, FP_OP_MATMUL_INTEGER) &&
            fp_input(graph, node, 0)->stage != fp_input(graph, node, 1)->stage)
            return FP_REFUSE(RUNTIME, node->outputs[0],
                             "comes from a node that the runtime works into a quantised kernel");
    }
    return FP_ACCEPT;
}

static fp_refusal check_operands(const fp_form_finder *f, const fp_form_step *step)
{
    for (uint32_t slot = 0; slot < step->operand_count; slot++) {
        const fp_form_operand *operand = &step->operands[slot];

        if (operand->source != FP_FROM_TENSOR)
            continue;
        if (f->microsoft && is_dequantised(f->graph, operand->index))
            return FP_REFUSE(RUNTIME, operand->index,
                             "is dequantised, and the runtime has integer kernels for the nodes "
                             "as they are");
        FP_REQUIRE(check_view(f, operand->index, operand->type, operand->type));
    }
    return FP_ACCEPT;
}

static fp_refusal check_results(const fp_form_finder *f)
{
    const fp_form *form = f->form;
    fp_ids results = f->query->results;

    for (uint32_t i = 0; i < results.count; i++)
        if (results.items[i] != form->result && results.items[i] != form->sum)
            return FP_REFUSE(ESCAPES, results.items[i],
                             "is needed outside, and the operator does not write it");
    return check_view(f, form->result, form->steps[form->step_count - 1].result,
                      fp_own_type(f, form->result));
}

static fp_refusal check_placement(const fp_form_finder *f)
{
    const fp_candidate *candidate = f->query->candidate;

    for (uint32_t m = 0; m < candidate->member_count; m++)
        if (f->graph->nodes.items[candidate->members[m]].is_placed)
            return FP_REFUSE(UNSUPPORTED, f->graph->nodes.items[candidate->members[m]].outputs[0],
                             "has a device configuration, which the operator would lose");
    return FP_ACCEPT;
}

static fp_refusal no_operator(void)
{
    return FP_REFUSE(UNSUPPORTED, FP_NONE, "the target writes no operator that does this");
}

static fp_refusal run_finder(fp_form_finder *f)
{
    switch (f->node->op) {
    case FP_OP_GELU:
    case FP_OP_GELU_TANH:
    case FP_OP_SILU:
    case FP_OP_QUICK_GELU:
    case FP_OP_HARD_SWISH:
        return fp_form_activation(f);
    case FP_OP_RELU_CLIP:
        return fp_form_clip(f);
    case FP_OP_SOFTMAX:
    case FP_OP_LOG_SOFTMAX:
        return fp_form_softmax(f);
    case FP_OP_LAYER_NORM:
    case FP_OP_RMS_NORM:
        return fp_form_norm(f);
    case FP_OP_ADD_LAYER_NORM:
    case FP_OP_ADD_RMS_NORM:
        return fp_form_add_norm(f);
    case FP_OP_SOFTMAX_CROSS_ENTROPY:
        return fp_form_loss(f);
    case FP_OP_MATMUL:
    case FP_OP_FUSED_LINEAR:
        /* Scaled after its sum, a product could overflow on the way. */
        return f->query->candidate->proposal->node_count == 1 ? fp_form_product(f) : no_operator();
    case FP_OP_CONV:
    case FP_OP_CONV_TRANSPOSE:
        return fp_form_convolution(f);
    case FP_OP_MAX_POOL:
        return FP_REFUSE(NUMERICS, f->form->result,
                         "would be a MaxPool with pads, which treats NaN and -Inf in another way");
    case FP_OP_FLASH_ATTN:
        return fp_form_attention(f);
    case FP_OP_ROPE:
        return fp_form_rope(f);
    default:
        return no_operator();
    }
}

fp_refusal fp_find_form(const fp_form_query *query, fp_form *form)
{
    fp_model *model = query->canonical->model;
    const fp_proposal *proposal = query->candidate->proposal;
    fp_form_finder f = {query, model, model->exprs, model->graph, .form = form};

    if (!proposal || proposal->custom || !fp_target_writes(query->target, FP_WRITES_STANDARD))
        return no_operator();
    f.microsoft = fp_target_writes(query->target, FP_WRITES_MICROSOFT);
    f.fused = proposal->node_count > 0 ? proposal->nodes : NULL;
    f.node = f.fused ? &f.fused->node : NULL;
    *form = (fp_form){.sum = FP_NONE, .member_count = query->candidate->member_count};
    form->result =
        (f.node ? f.node : &f.graph->nodes.items[*query->candidate->members])->outputs[0];

    fp_refusal refusal = f.node ? run_finder(&f) : fp_form_bias_gelu(&f);

    if (refusal.reason != FP_ACCEPTED)
        return refusal.reason == FP_UNRELATED ? no_operator() : refusal;
    for (uint32_t s = 0; s < form->step_count; s++)
        FP_REQUIRE(check_operands(&f, &form->steps[s]));
    FP_REQUIRE(check_integer_bias(&f));
    FP_REQUIRE(check_results(&f));
    FP_REQUIRE(check_placement(&f));
    return fp_check_proven(&f);
}
