#include "backends/onnxruntime/forms/finder.h"

/* A larger constant would cost the model more than the fusion gives. */
enum { MAX_FILLED_ELEMENTS = 1 << 20 };

const fp_type *fp_seen_operand(const fp_form_finder *f, uint32_t slot)
{
    const fp_type *seen = f->fused->types ? f->fused->types[slot] : NULL;

    return seen ? seen : fp_own_type(f, f->node->inputs[slot]);
}

const fp_type *fp_seen_result(const fp_form_finder *f)
{
    const fp_type *seen = f->fused->types ? f->fused->types[f->node->operand_count] : NULL;

    return seen ? seen : fp_own_type(f, f->form->result);
}

const fp_node *fp_member_of_kind(const fp_form_finder *f, fp_op op)
{
    const fp_candidate *candidate = f->query->candidate;
    uint32_t earliest = FP_NONE;

    for (uint32_t m = 0; m < candidate->member_count; m++)
        if (f->graph->nodes.items[candidate->members[m]].op == op &&
            candidate->members[m] < earliest)
            earliest = candidate->members[m];
    return earliest == FP_NONE ? NULL : &f->graph->nodes.items[earliest];
}

const fp_type *fp_shaped(fp_form_finder *f, int rank, const fp_expr *dims)
{
    fp_type type = fp_tensor_type(fp_own_type(f, f->form->result)->dtype, rank, dims);

    return fp_intern_type(f->model, &type);
}

fp_refusal fp_check_precision(const fp_form_finder *f, fp_precisions allowed)
{
    fp_dtype dtype = fp_own_type(f, f->form->result)->dtype;

    if (dtype == FP_DTYPE_F32 || (dtype == FP_DTYPE_F16 && allowed >= FP_F32_OR_F16) ||
        (dtype == FP_DTYPE_F64 && allowed >= FP_IEEE_FLOATS))
        return FP_ACCEPT;
    return FP_REFUSE(DTYPE, f->form->result, "has a dtype that runtimes lack the operator for");
}

fp_refusal fp_check_opset(const fp_form_finder *f, int64_t since)
{
    if (f->model->opset >= since)
        return FP_ACCEPT;
    return FP_REFUSE(OPSET, FP_NONE,
                     "its operator is newer than the model's opset; export at a later one");
}

fp_refusal fp_check_microsoft(const fp_form_finder *f)
{
    if (!f->microsoft)
        return FP_REFUSE(UNSUPPORTED, FP_NONE, "no standard operator does all of this");
    return fp_check_precision(f, FP_ONLY_F32);
}

fp_refusal fp_check_either(const fp_form_finder *f, int64_t since, fp_precisions allowed)
{
    if (f->microsoft && f->model->opset < since)
        return fp_check_microsoft(f);
    FP_REQUIRE(fp_check_opset(f, since));
    return fp_check_precision(f, allowed);
}

void fp_add_step(fp_form_finder *f, fp_op op, const void *params, const fp_type *result)
{
    f->form->steps[f->form->step_count++] =
        (fp_form_step){op, fp_intern_params(f->model, op, params), .result = result};
}

void fp_give(fp_form_finder *f, uint32_t slot, fp_form_operand operand)
{
    fp_form_step *step = &f->form->steps[f->form->step_count - 1];

    step->operands[slot] = operand;
    if (step->operand_count <= slot)
        step->operand_count = slot + 1;
}

void fp_give_tensor(fp_form_finder *f, uint32_t slot, uint32_t tensor, const fp_type *type)
{
    if (tensor != FP_NONE)
        fp_give(f, slot,
                (fp_form_operand){FP_FROM_TENSOR, tensor, type ? type : fp_own_type(f, tensor)});
}

fp_refusal fp_give_filled(fp_form_finder *f, uint32_t slot, const fp_type *type, double value)
{
    uint64_t count;

    for (int axis = 0; axis < type->rank; axis++)
        if (!fp_as_count(f->x, type->dims[axis], &count))
            return FP_REFUSE(UNPROVEN_DIM, f->form->result,
                             "needs a new constant along a size that is not a number");
    if (!fp_as_count(f->x, fp_elements(f->x, type), &count) || count > MAX_FILLED_ELEMENTS)
        return FP_REFUSE(LIMIT, f->form->result, "needs a new constant of over 2^20 elements");
    fp_give(f, slot, (fp_form_operand){FP_FILLED, FP_NONE, type, value});
    return FP_ACCEPT;
}

fp_refusal fp_give_in_full(fp_form_finder *f, uint32_t slot, uint32_t tensor, const fp_type *type)
{
    double value;

    if (tensor == FP_NONE)
        return FP_ACCEPT;

    const fp_type *own = fp_own_type(f, tensor);

    if (own->dtype != type->dtype)
        return FP_REFUSE(CAST, tensor, "has another dtype than the result");
    if (fp_proves_equal(fp_elements(f->x, own), fp_elements(f->x, type))) {
        fp_give_tensor(f, slot, tensor, type);
        return FP_ACCEPT;
    }
    if (fp_known_splat(f->x, &f->graph->tensors.items[tensor], &value))
        return fp_give_filled(f, slot, type, value);
    return FP_REFUSE(BROADCAST, tensor, "is broadcast, and the operator takes it in full");
}
