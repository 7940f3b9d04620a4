/* Recomputes sizes that were read from a tensor which no longer exists.
 *
 * Add, Sub, Mul, Div and Abs can do it all, and take integers at every opset. The recursion follows
 * one expression, whose depth is limited. */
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
    int rank = fp_proven(&r->current->graph->tensors.items[tensor])->type->rank;
    uint32_t shape, index;

    FP_TRY(
        fp_emit(r, FP_OP_SHAPE, NULL, (fp_ids){&tensor, 1}, vector_type((uint32_t)rank), &shape));
    FP_TRY(fp_emit_ints(r, (fp_ints){&axis, 1}, &index));
    return binary(r, FP_OP_INDEX_SELECT, shape, index, id);
}

static bool is_plain_tensor(const fp_type *type)
{
    return type->container == FP_TENSOR && !type->optional;
}

/* FP_NONE when it has no axis of that size. */
static uint32_t axis_with(const fp_tensor *tensor, fp_expr size)
{
    const fp_type *type = fp_proven(tensor)->type;

    return is_plain_tensor(type) && type->rank != FP_RANK_UNKNOWN
               ? fp_find_id((fp_ids){type->dims, (uint32_t)type->rank}, size)
               : FP_NONE;
}

/* From what a body captures, or else from the model's inputs. Leaves `id` as FP_NONE when none has
 * that size. */
static fp_status read_from_input(fp_rewriter *r, fp_expr size, uint32_t *id)
{
    const fp_graph *graph = r->current->graph;
    uint32_t input, axis;

    for (uint32_t i = 0; i < graph->captures.count; i++) {
        input = graph->captures.items[i].tensor;
        axis = axis_with(&graph->tensors.items[input], size);
        if (axis != FP_NONE)
            return read_axis(r, input, axis, id);
    }
    for (uint32_t i = 0; i < r->source->inputs.count; i++) {
        axis = axis_with(&r->source->tensors.items[r->source->inputs.items[i]], size);
        if (axis != FP_NONE) {
            FP_TRY(fp_need(r, r->current, r->source->inputs.items[i], &input));
            return read_axis(r, input, axis, id);
        }
    }
    return FP_OK;
}

static fp_status note_holders(fp_rewriter *r)
{
    const fp_graph *graph = r->current->graph;

    for (; r->current->noted < graph->nodes.count; r->current->noted++) {
        const fp_node *node = &graph->nodes.items[r->current->noted];

        for (uint32_t slot = 0; slot < node->output_count; slot++) {
            const fp_tensor *result = fp_output(graph, node, slot);
            const fp_type *type = result ? fp_proven(result)->type : &fp_unknown_type;

            for (int axis = 0; result && is_plain_tensor(type) && axis < type->rank; axis++)
                if (type->dims[axis] != fp_dim(result->type, axis) &&
                    fp_pool_intern(r->scratch, &r->current->held, &type->dims[axis],
                                   sizeof(fp_expr)) == r->current->holders.count)
                    FP_TRY(FP_PUSH(r->scratch, &r->current->holders, node->outputs[slot]));
        }
    }
    return fp_arena_status(r->scratch);
}

/* What several inputs' sizes broadcast to takes many nodes to compute, and two to read. */
static fp_status read_from_result(fp_rewriter *r, fp_expr size, uint32_t *id)
{
    FP_TRY(note_holders(r));

    uint32_t held = fp_pool_find(&r->current->held, &size, sizeof size);

    if (held == FP_NONE)
        return FP_OK;

    uint32_t holder = r->current->holders.items[held];

    return read_axis(r, holder, axis_with(&r->current->graph->tensors.items[holder], size), id);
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

static fp_status broadcast(fp_rewriter *r, uint32_t a, uint32_t b, uint32_t *id)
{
    uint32_t one, is_one;

    FP_TRY(compute(r, FP_ONE, &one));
    FP_TRY(fp_emit(r, FP_OP_EQUAL, NULL, (fp_ids){(uint32_t[]){a, one}, 2},
                   fp_tensor_type(FP_DTYPE_BOOL, 1, (fp_expr[]){FP_ONE}), &is_one));
    return fp_emit(r, FP_OP_WHERE, NULL, (fp_ids){(uint32_t[]){is_one, b, a}, 3}, vector_type(1),
                   id);
}

/* Restates a step in what the graph can do: Div truncates, and an old opset has no Where. */
static fp_expr_step plain_step(const fp_rewriter *r, fp_expr_step step)
{
    enum { WHERE_OPSET = 9 };
    fp_exprs *x = r->x;

    if (step.op == FP_STEP_BROADCAST && r->model->opset < WHERE_OPSET)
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
    if (*id == FP_NONE)
        FP_TRY(read_from_result(r, e, id));
    if (*id != FP_NONE)
        return FP_OK;

    fp_expr_step step = plain_step(r, fp_last_step(r->x, e));

    FP_TRY(fp_arena_status(&r->model->arena));
    if (!fp_is_known(step.a) || !fp_is_known(step.b))
        return cannot_compute(r, e);
    FP_TRY(compute(r, step.a, &a));
    FP_TRY(compute(r, step.b, &b));
    if (step.op == FP_STEP_BROADCAST)
        return broadcast(r, a, b, id);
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
    fp_pool_intern(r->scratch, &r->current->sizes, &e, sizeof e);
    FP_TRY(fp_arena_status(r->scratch));
    return FP_PUSH(r->scratch, &r->current->size_ids, id);
}

static fp_status compute(fp_rewriter *r, fp_expr e, uint32_t *id)
{
    uint32_t known = fp_pool_find(&r->current->sizes, &e, sizeof e);

    if (known != FP_NONE) {
        *id = r->current->size_ids.items[known];
        return FP_OK;
    }
    FP_TRY(compute_anew(r, e, id));
    return keep_size(r, e, *id);
}

fp_status fp_read_size(fp_rewriter *r, uint32_t id, int axis, fp_expr *size)
{
    int64_t number;

    *size = fp_proven(&r->current->graph->tensors.items[id])->type->dims[axis];
    if (fp_as_int(r->x, *size, &number) ||
        fp_pool_find(&r->current->sizes, size, sizeof *size) != FP_NONE)
        return FP_OK;
    FP_TRY(read_axis(r, id, axis, &id));
    return keep_size(r, *size, id);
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
