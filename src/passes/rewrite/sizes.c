/* Recomputes sizes that were read from a tensor which no longer exists.
 *
 * Only Add, Sub, Mul, Div and Abs are used, since those take integers at every opset. The recursion
 * follows one expression, whose depth is limited. */
#include "passes/rewrite/rewriter.h"

static fp_type vector_type(uint32_t length)
{
    return fp_tensor_type(FP_DTYPE_I64, 1, (fp_expr[]){FP_SMALL(length)});
}

static fp_status binary(fp_rewriter *r, fp_op op, uint32_t a, uint32_t b, uint32_t *id)
{
    return fp_emit(r, op, NULL, (fp_ids){(uint32_t[]){a, b}, 2}, vector_type(1), id);
}

static fp_status cannot_compute(fp_rewriter *r, fp_expr e)
{
    fp_text text = {.arena = r->scratch};

    fp_expr_print(r->x, e, FP_SPELL_PYTHON, &text);
    return fp_fail(r->error, FP_ERR_UNSUPPORTED,
                   "cannot recompute the size %.200s from the shapes of the inputs; --ban the node "
                   "whose shape it is read from",
                   fp_text_string(&text));
}

static fp_status read_axis(fp_rewriter *r, uint32_t tensor, int64_t axis, uint32_t *id)
{
    int rank = r->main.graph->tensors.items[tensor].type->rank;
    uint32_t shape, index;

    FP_TRY(
        fp_emit(r, FP_OP_SHAPE, NULL, (fp_ids){&tensor, 1}, vector_type((uint32_t)rank), &shape));
    FP_TRY(fp_emit_ints(r, (fp_ints){&axis, 1}, &index));
    return binary(r, FP_OP_INDEX_SELECT, shape, index, id);
}

/* Leaves `id` as FP_NONE when no input has that size. */
static fp_status read_from_input(fp_rewriter *r, fp_expr size, uint32_t *id)
{
    const fp_graph *graph = r->main.graph;

    for (uint32_t i = 0; i < graph->inputs.count; i++) {
        const fp_type *type = graph->tensors.items[graph->inputs.items[i]].type;

        for (int64_t axis = 0; type->container == FP_TENSOR && !type->optional && axis < type->rank;
             axis++)
            if (type->dims[axis] == size)
                return read_axis(r, graph->inputs.items[i], axis, id);
    }
    return FP_OK;
}

static fp_status compute(fp_rewriter *r, fp_expr e, uint32_t *id);

/* (a + b +- |a - b|) / 2 */
static fp_status extreme(fp_rewriter *r, bool greater, uint32_t a, uint32_t b, uint32_t *id)
{
    uint32_t sum, distance, two;

    FP_TRY(binary(r, FP_OP_ADD, a, b, &sum));
    FP_TRY(binary(r, FP_OP_SUB, a, b, &distance));
    FP_TRY(fp_emit(r, FP_OP_ABS, NULL, (fp_ids){&distance, 1}, vector_type(1), &distance));
    FP_TRY(binary(r, greater ? FP_OP_ADD : FP_OP_SUB, sum, distance, &sum));
    FP_TRY(compute(r, FP_SMALL(2), &two));
    return binary(r, FP_OP_DIV, sum, two, id);
}

/* Restates a step in what the graph can do: Div truncates, and there is no broadcast. */
static fp_expr_step plain_step(fp_exprs *x, fp_expr_step step)
{
    if (step.op == FP_STEP_BROADCAST)
        return (fp_expr_step){FP_STEP_MUL, fp_max(x, step.a, step.b),
                              fp_min(x, FP_ONE, fp_mul(x, step.a, step.b))};
    if (step.op != FP_STEP_FLOORDIV)
        return step;

    fp_expr is_negative = fp_min(x, FP_ONE, fp_max(x, FP_NOUGHT, fp_scale(x, -1, step.a)));

    step.a = fp_sub(x, step.a, fp_mul(x, is_negative, fp_sub(x, step.b, FP_ONE)));
    if (!fp_proves_le(x, FP_NOUGHT, step.b))
        step.b = FP_UNKNOWN;
    return step;
}

static fp_status compute_anew(fp_rewriter *r, fp_expr e, uint32_t *id)
{
    int64_t number;
    uint32_t a, b;

    if (fp_as_int(r->x, e, &number))
        return fp_emit_ints(r, (fp_ints){&number, 1}, id);
    *id = FP_NONE;
    FP_TRY(read_from_input(r, e, id));
    if (*id != FP_NONE)
        return FP_OK;

    fp_expr_step step = plain_step(r->x, fp_last_step(r->x, e));

    FP_TRY(fp_arena_status(&r->model->arena));
    if (!fp_is_known(step.a) || !fp_is_known(step.b))
        return cannot_compute(r, e);
    FP_TRY(compute(r, step.a, &a));
    FP_TRY(compute(r, step.b, &b));
    if (step.op == FP_STEP_MIN || step.op == FP_STEP_MAX)
        return extreme(r, step.op == FP_STEP_MAX, a, b, id);
    return binary(r,
                  step.op == FP_STEP_ADD   ? FP_OP_ADD
                  : step.op == FP_STEP_MUL ? FP_OP_MUL
                                           : FP_OP_DIV,
                  a, b, id);
}

static fp_status keep_size(fp_rewriter *r, fp_expr e, uint32_t id)
{
    fp_pool_intern(r->scratch, &r->sizes, &e, sizeof e);
    FP_TRY(fp_arena_status(r->scratch));
    return FP_PUSH(r->scratch, &r->size_ids, id);
}

static fp_status compute(fp_rewriter *r, fp_expr e, uint32_t *id)
{
    uint32_t known = fp_pool_find(&r->sizes, &e, sizeof e);

    if (known != FP_NONE) {
        *id = r->size_ids.items[known];
        return FP_OK;
    }
    FP_TRY(compute_anew(r, e, id));
    return keep_size(r, e, *id);
}

fp_status fp_read_size(fp_rewriter *r, uint32_t id, int axis)
{
    fp_expr size = r->main.graph->tensors.items[id].type->dims[axis];
    int64_t number;

    if (fp_as_int(r->x, size, &number) || fp_pool_find(&r->sizes, &size, sizeof size) != FP_NONE)
        return FP_OK;
    FP_TRY(read_axis(r, id, axis, &id));
    return keep_size(r, size, id);
}

fp_status fp_emit_sizes(fp_rewriter *r, const fp_type *type, const fp_expr *elements,
                        uint32_t count, uint32_t *id)
{
    uint32_t parts[FP_MAX_VALUES] = {0};
    int64_t dims[FP_MAX_RANK];
    fp_type so_far = vector_type(count);

    for (uint32_t i = 0; i < count; i++)
        FP_TRY(compute(r, elements[i], &parts[i]));
    *id = parts[0];
    if (count == 0)
        FP_TRY(fp_emit_ints(r, (fp_ints){0}, id));
    else if (count > 1)
        FP_TRY(fp_emit(r, FP_OP_CONCAT, NULL, (fp_ids){parts, count}, so_far, id));
    if (type->rank != 1) {
        uint32_t operands[] = {*id, FP_NONE};

        for (int axis = 0; axis < type->rank; axis++)
            fp_as_int(r->x, type->dims[axis], &dims[axis]);
        so_far = fp_tensor_type(FP_DTYPE_I64, type->rank, type->dims);
        FP_TRY(fp_emit_ints(r, (fp_ints){dims, (size_t)type->rank}, &operands[1]));
        FP_TRY(fp_emit(r, FP_OP_RESHAPE, NULL, (fp_ids){operands, 2}, so_far, id));
    }
    if (type->dtype == FP_DTYPE_I64)
        return FP_OK;

    fp_any_params params = fp_default_params(FP_OP_CAST);

    params.cast_params.to = type->dtype;
    return fp_emit(r, FP_OP_CAST, &params, (fp_ids){id, 1}, *type, id);
}
