#include "passes/rewrite/write_form.h"

#include "backends/onnxruntime/forms/fold.h"

typedef struct {
    fp_rewriter *r;
    const fp_form *form;
    fp_scope *scope;
    fp_folding folding;
    uint32_t results[FP_MAX_FORM_STEPS];
} writer;

/* ---- Views ----------------------------------------------------------------------------------- */

static fp_status compute_shape(writer *w, const fp_type *type, uint32_t *id)
{
    fp_rewriter *r = w->r;
    fp_type sizes = fp_tensor_type(FP_DTYPE_I64, 1, (fp_expr[]){FP_SMALL(type->rank)});
    fp_type proven = *type;

    for (int i = 0; i < type->rank; i++) {
        int axis;
        uint32_t operand = fp_operand_with_size(r->canonical, w->form, type->dims[i], &axis);

        FP_TRY(fp_need(r, r->current, operand, &operand));
        if (operand != FP_NONE)
            FP_TRY(fp_read_size(r, operand, axis, &proven.dims[i]));
    }
    return fp_emit_sizes(r, &sizes, proven.dims, (uint32_t)type->rank, id);
}

/* Defines `result`, a tensor of the current graph, as a view of `viewed`. */
static fp_status reshape(writer *w, uint32_t viewed, uint32_t result)
{
    fp_rewriter *r = w->r;
    const fp_type *type = r->current->graph->tensors.items[result].type;
    int64_t shape[FP_MAX_RANK];
    uint32_t operands[] = {viewed, FP_NONE};
    fp_reshape_params params = {.allowzero = !fp_constant_shape(r->x, type, shape)};
    fp_node_spec spec = {FP_OP_RESHAPE, .params = &params, .operands = {operands, 2},
                         .outputs = {&result, 1}};

    FP_TRY(params.allowzero ? compute_shape(w, type, &operands[1])
                            : fp_emit_ints(r, (fp_ints){shape, (size_t)type->rank}, &operands[1]));
    return fp_add_node(r->model, r->current->graph, &spec, r->error);
}

/* ---- Operands, in the current graph ---------------------------------------------------------- */

static fp_status add_weight(fp_rewriter *r, const char *hint, const fp_type *type,
                            fp_payload payload, uint32_t *id)
{
    FP_TRY(fp_add_fresh(r, hint, FP_ROLE_WEIGHT, type, id));
    return fp_set_payload(r->model, &r->current->graph->tensors.items[*id], payload);
}

static fp_status add_filled(fp_rewriter *r, const fp_form_operand *operand, uint32_t *id)
{
    fp_dtype dtype = operand->type->dtype;
    uint64_t count = 0, width = fp_dtype_bits(dtype) / 8;

    if (dtype == FP_DTYPE_I64)
        return fp_emit_ints(r, (fp_ints){&(int64_t){(int64_t)operand->value}, 1}, id);
    fp_as_count(r->x, fp_elements(r->x, operand->type), &count);

    void *bytes = fp_arena_alloc(&r->model->arena, count, width);

    FP_TRY_ALLOC(bytes);
    for (uint64_t i = 0; i < count; i++)
        fp_dtype_store_real(dtype, bytes, i, operand->value);
    return add_weight(r, "filled", operand->type, (fp_payload){bytes, count * width}, id);
}

/* Layers that lack a scale alike share one weight of ones. */
static fp_status share_filled(fp_rewriter *r, const fp_form_operand *operand, uint32_t *id)
{
    uint64_t key[] = {(uintptr_t)operand->type, fp_dtype_encode(FP_DTYPE_F64, operand->value)};
    uint32_t fill = fp_pool_intern(r->scratch, &r->current->fills, key, sizeof key);

    if (fill == FP_NONE)
        return FP_ERR_NOMEM;
    if (fill == r->current->fill_ids.count) {
        FP_TRY(add_filled(r, operand, id));
        FP_TRY(FP_PUSH(r->scratch, &r->current->fill_ids, *id));
    }
    *id = r->current->fill_ids.items[fill];
    return FP_OK;
}

static fp_status add_view(writer *w, const fp_form_operand *operand, uint32_t *id)
{
    uint32_t viewed;

    FP_TRY(fp_need(w->r, w->r->current, operand->index, &viewed));
    FP_TRY(fp_add_fresh(w->r, "view", FP_ROLE_RESULT, operand->type, id));
    return reshape(w, viewed, *id);
}

static fp_status make_operand(writer *w, const fp_form_operand *operand, uint32_t *id)
{
    fp_rewriter *r = w->r;

    switch (operand->source) {
    case FP_OMITTED:
        *id = FP_NONE;
        return FP_OK;
    case FP_FROM_STEP:
        *id = w->results[operand->index];
        return FP_OK;
    case FP_FROM_TENSOR:
        if (!fp_needs_view(r->canonical->tensors.items[operand->index].type, operand->type))
            return fp_need(r, w->scope, operand->index, id);
        FP_TRY(add_view(w, operand, id));
        break;
    case FP_FILLED:
        /* A body's arguments need distinct names. */
        FP_TRY(w->scope == r->current ? share_filled(r, operand, id) : add_filled(r, operand, id));
        break;
    case FP_FOLDED_WEIGHTS:
        FP_TRY(add_weight(r, "weights", operand->type, w->folding.weights, id));
        break;
    case FP_FOLDED_BIAS:
        FP_TRY(add_weight(r, "bias", operand->type, w->folding.bias, id));
        break;
    }
    return w->scope == r->current ? FP_OK : fp_pass_to_body(r, *id, id);
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static fp_status write_step(writer *w, uint32_t index, const char *name, fp_ids after)
{
    fp_rewriter *r = w->r;
    const fp_form *form = w->form;
    const fp_form_step *step = &form->steps[index];
    bool is_last = index + 1 == form->step_count;
    bool is_result =
        is_last && !fp_needs_view(step->result, r->canonical->tensors.items[form->result].type);
    uint32_t operands[FP_MAX_FORM_OPERANDS], outputs[] = {FP_NONE, FP_NONE, FP_NONE, FP_NONE};
    fp_node_spec spec = {step->op,
                         is_last ? name : NULL,
                         step->label,
                         step->params,
                         .operands = {operands, step->operand_count},
                         .outputs = {outputs, form->sum == FP_NONE ? 1 : FP_SUM_SLOT + 1},
                         .after = after};

    for (uint32_t slot = 0; slot < step->operand_count; slot++)
        FP_TRY(make_operand(w, &step->operands[slot], &operands[slot]));
    FP_TRY(is_result
               ? fp_declare(r, w->scope, form->result, FP_ROLE_RESULT, outputs)
               : fp_add_fresh(r, fp_ops[step->op].name, FP_ROLE_RESULT, step->result, outputs));
    if (form->sum != FP_NONE)
        FP_TRY(fp_declare(r, w->scope, form->sum, FP_ROLE_RESULT, &outputs[FP_SUM_SLOT]));
    FP_TRY(fp_add_node(r->model, w->scope->graph, &spec, r->error));
    w->results[index] = outputs[0];
    if (is_result || !is_last)
        return FP_OK;
    FP_TRY(fp_declare(r, r->current, form->result, FP_ROLE_RESULT, outputs));
    return reshape(w, w->results[index], outputs[0]);
}

static bool folds(const fp_form_step *step)
{
    for (uint32_t slot = 0; slot < step->operand_count; slot++)
        if (step->operands[slot].source == FP_FOLDED_WEIGHTS ||
            step->operands[slot].source == FP_FOLDED_BIAS)
            return true;
    return false;
}

fp_status fp_write_form(fp_rewriter *r, const fp_candidate *fusion, const fp_form *form,
                        fp_ids after, bool *written)
{
    writer w = {r, form, form->starts_function ? &r->body : r->current, {0}};
    uint32_t root = fusion->members[0];

    if (folds(form->steps))
        FP_TRY(fp_fold(&r->plan->canonical, &fusion->proposal->nodes->node, r->model, r->scratch,
                       &w.folding));
    *written = !w.folding.obstacle;
    if (!*written)
        fp_model_warn(r->model, "the %s that ends at '%s' keeps its weights as they are: %s",
                      fusion->kind, fp_node_title(r->canonical, root), w.folding.obstacle);
    for (uint32_t s = 0; *written && s < form->step_count; s++)
        FP_TRY(write_step(
            &w, s, form->starts_function ? NULL : r->canonical->nodes.items[root].name, after));
    return FP_OK;
}
