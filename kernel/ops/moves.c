/* Ops that only say where each element comes from. */
#include "kernel/builder.h"

/* The operands of a Slice. */
enum { STARTS = 1, ENDS, AXES, STEPS };

static int axis_of(const fp_op_builder *b, int rank)
{
    /* The params of each of these ops start with it. */
    return fp_resolve_axis(*(const int64_t *)b->node->params, rank);
}

/* Entry `index` of a list of axes that may be omitted; -1 when it is not known. */
static int listed_axis(const fp_op_builder *b, uint32_t slot, uint32_t index, int rank)
{
    int64_t axis = index;

    if (fp_operand_tensor(b, slot) && !fp_as_int(b->k->x, fp_size_at(b, slot, index), &axis))
        return -1;
    return fp_resolve_axis(axis, rank);
}

/* Inference made the count, and trusted the model in doing so. */
static void require_inside(fp_kernel *k, fp_axis_source source, fp_expr count, fp_expr size)
{
    fp_exprs *x = k->x;
    fp_expr last = fp_add(x, source.first, fp_mul(x, source.step, fp_sub(x, count, FP_ONE)));
    bool ascends = fp_proves_le(x, FP_NOUGHT, source.step);
    fp_expr excesses[] = {fp_scale(x, -1, ascends ? source.first : last),
                          fp_sub(x, fp_add(x, ascends ? last : source.first, FP_ONE), size)};

    for (size_t i = 0; i < FP_COUNT_OF(excesses); i++)
        if (!fp_proves_le(x, excesses[i], FP_NOUGHT))
            fp_require_zero(k, fp_mul(x, count, fp_max(x, FP_NOUGHT, excesses[i])));
}

static fp_expr first_of_slice(fp_exprs *x, fp_expr start, fp_expr size, int64_t step)
{
    int64_t number;

    /* Numbers this far out mean "from the very end", and sums with them could overflow. */
    if (fp_as_int(x, start, &number) && (number <= -INT32_MAX || number >= INT32_MAX))
        start = number < 0 ? FP_NOUGHT : size;
    if (fp_proves_lt(x, start, FP_NOUGHT))
        return fp_max(x, FP_NOUGHT, fp_add(x, size, start));
    if (!fp_proves_le(x, FP_NOUGHT, start))
        return FP_UNKNOWN;
    return step > 0 ? start : fp_min(x, start, fp_sub(x, size, FP_ONE));
}

static const fp_array *slice(fp_op_builder *b, const fp_array *x)
{
    const fp_tensor *starts = fp_operand_tensor(b, STARTS);
    fp_axis_source sources[FP_MAX_RANK];

    if (!starts || !starts->values)
        return NULL;
    fp_same_axes(sources);
    for (uint32_t i = 0; i < starts->values->count; i++) {
        int axis = listed_axis(b, AXES, i, x->shape.rank);
        fp_expr given = fp_operand_tensor(b, STEPS) ? fp_size_at(b, STEPS, i) : FP_ONE;
        int64_t step;

        if (axis < 0 || !fp_as_int(b->k->x, given, &step) || step > INT32_MAX || step < -INT32_MAX)
            return NULL;
        sources[axis].step = given;
        sources[axis].first =
            first_of_slice(b->k->x, fp_size_at(b, STARTS, i), x->shape.dims[axis], step);
    }
    for (int axis = 0; axis < x->shape.rank; axis++)
        require_inside(b->k, sources[axis], b->shape.dims[axis], x->shape.dims[axis]);
    return fp_view(b->k, x, &b->shape, sources);
}

static const fp_array *split(fp_op_builder *b, const fp_array *x)
{
    int axis = axis_of(b, x->shape.rank);
    fp_axis_source sources[FP_MAX_RANK];
    const fp_array *first = NULL;

    fp_same_axes(sources);
    for (uint32_t slot = 0; axis >= 0 && slot < b->node->output_count; slot++) {
        const fp_tensor *result = fp_output(b->graph, b->node, slot);

        if (!result)
            return NULL;

        fp_extents shape = x->shape;

        shape.dims[axis] = fp_dim(result->type, axis);

        const fp_array *part = fp_view(b->k, x, &shape, sources);

        if (slot == 0)
            first = part;
        else
            fp_define_result(b, slot, part);
        sources[axis].first = fp_add(b->k->x, sources[axis].first, shape.dims[axis]);
    }
    if (first)
        fp_require_zero(b->k, fp_sub(b->k->x, sources[axis].first, x->shape.dims[axis]));
    return first;
}

static const fp_array *concat(fp_op_builder *b, const fp_array *x)
{
    int axis = axis_of(b, x->shape.rank);

    for (uint32_t slot = 1; axis >= 0 && slot < b->node->operand_count; slot++)
        x = fp_concat(b->k, x, fp_array_at(b, slot), axis);
    return axis < 0 ? NULL : x;
}

static const fp_array *pad(fp_op_builder *b, const fp_array *x)
{
    const fp_tensor *pads = fp_operand_tensor(b, 1);
    const fp_array *fill = fp_optional_array(b, 2);

    if (((const fp_pad_params *)b->node->params)->mode != FP_PAD_CONSTANT || !pads || !pads->values)
        return NULL;
    fill = fill ? fp_reshape(b->k, fill, &(fp_extents){0}) : fp_constant(b->k, x->dtype, 0);
    for (uint32_t i = 0, half = pads->values->count / 2; i < 2 * half; i++) {
        int axis = listed_axis(b, 3, i < half ? i : i - half, x->shape.rank);
        fp_extents margin = x->shape;
        fp_expr width = fp_size_at(b, 1, i);

        if (axis < 0 || !fp_proves_le(b->k->x, FP_NOUGHT, width))
            return NULL;
        if (width == FP_NOUGHT)
            continue;
        margin.dims[axis] = width;

        const fp_array *filled = fp_expand(b->k, fill, &margin);

        x = i < half ? fp_concat(b->k, filled, x, axis) : fp_concat(b->k, x, filled, axis);
    }
    return x;
}

/* Each axis gets one before it, to count the copies. */
static const fp_array *tile(fp_op_builder *b, const fp_array *x)
{
    fp_axis_source sources[FP_MAX_RANK];
    fp_extents copies = {2 * x->shape.rank};

    if (copies.rank > FP_MAX_RANK)
        return NULL;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        copies.dims[2 * axis] = fp_size_at(b, 1, (uint32_t)axis);
        copies.dims[2 * axis + 1] = x->shape.dims[axis];
        sources[axis] = (fp_axis_source){2 * axis + 1, FP_NOUGHT, FP_ONE};
    }
    return fp_view(b->k, x, &copies, sources);
}

static const fp_array *triangle(fp_op_builder *b, const fp_array *x)
{
    fp_expr diagonal = fp_operand_tensor(b, 1) ? fp_size_at(b, 1, 0) : FP_NOUGHT;
    int rank = x->shape.rank;
    fp_kernel *k = b->k;

    if (rank < 2)
        return NULL;

    const fp_array *edge = fp_iota(k, &x->shape, (fp_axis_source){rank - 2, diagonal, FP_ONE});
    const fp_array *column = fp_iota(k, &x->shape, (fp_axis_source){rank - 1, FP_NOUGHT, FP_ONE});
    const fp_array *stays =
        b->node->op == FP_OP_TRIU ? FP_MAP2(k, LE, edge, column) : FP_MAP2(k, LE, column, edge);

    return FP_WHERE(k, stays, x, fp_constant(k, x->dtype, 0));
}

static const fp_array *index_select(fp_op_builder *b, const fp_array *x)
{
    const fp_array *indices = fp_array_at(b, 1);
    int axis = axis_of(b, x->shape.rank), added = indices->shape.rank - 1;
    fp_axis_source sources[FP_MAX_RANK];

    if (axis < 0 || b->shape.rank != x->shape.rank + added)
        return NULL;
    for (int i = 0; i <= added; i++)
        sources[i] = (fp_axis_source){axis + i, FP_NOUGHT, FP_ONE};
    indices = fp_view(b->k, indices, &b->shape, sources);
    for (int i = 0; i < x->shape.rank; i++)
        sources[i] = (fp_axis_source){i < axis ? i : i + added, FP_NOUGHT, FP_ONE};
    return fp_gather(b->k, x, sources, axis, indices);
}

static const fp_array *gather(fp_op_builder *b, const fp_array *x)
{
    const fp_array *indices = fp_array_at(b, 1);
    int axis = axis_of(b, x->shape.rank);
    fp_axis_source sources[FP_MAX_RANK];

    if (axis < 0 || indices->shape.rank != x->shape.rank)
        return NULL;
    fp_same_axes(sources);
    for (int i = 0; i < x->shape.rank; i++)
        if (i != axis)
            require_inside(b->k, sources[i], indices->shape.dims[i], x->shape.dims[i]);
    return fp_gather(b->k, x, sources, axis, indices);
}

/* With several indices, equal ones would race. */
static const fp_array *index_copy(fp_op_builder *b)
{
    const fp_tensor *base = fp_operand_tensor(b, 0);
    const fp_type *type = fp_stored_type(base);
    const fp_array *index = fp_array_at(b, 1), *source = fp_array_at(b, 2);
    int axis = axis_of(b, b->shape.rank);
    fp_extents written = b->shape;
    fp_kernel *k = b->k;

    if (axis < 0 || !base->is_changed || type->has_strides ||
        fp_stored_type(fp_output(b->graph, b->node, 0))->has_strides)
        return fp_no_array(k, "kernels write only into a dense input that they may change");
    written.dims[axis] = FP_ONE;
    if (!fp_is_among(index->dtype, FP_INTEGERS) ||
        fp_extents_product(k->x, &index->shape, ~0U) != FP_ONE ||
        fp_operand_tensor(b, 2)->type->dtype != type->dtype)
        return fp_no_array(k, "kernels write into an input at one index only");

    fp_array scatter = {FP_ARRAY_SCATTER, type->dtype, b->shape, .axis = axis};

    scatter.parts[0] = fp_operand_array(k, b->node->inputs[0], type);
    scatter.parts[1] = fp_cast(k, fp_reshape(k, source, &written), type->dtype);
    scatter.parts[2] = fp_reshape(k, index, &(fp_extents){0});
    return fp_add_array(k, scatter);
}

static const fp_array *build_source(fp_op_builder *b)
{
    const fp_array *fill = b->node->op == FP_OP_FULL ? fp_optional_array(b, 1) : NULL;

    if (b->node->op == FP_OP_FULL)
        return fp_expand(b->k, fill ? fp_reshape(b->k, fill, &(fp_extents){0}) : fp_f32(b->k, 0),
                         &b->shape);

    fp_axis_source steps = {0, fp_size_at(b, 0, 0), fp_size_at(b, 2, 0)};
    fp_dtype dtype = fp_output(b->graph, b->node, 0)->type->dtype;

    return fp_dtype_is_float(dtype) ? NULL : fp_cast(b->k, fp_iota(b->k, &b->shape, steps), dtype);
}

const fp_array *fp_build_move(fp_op_builder *b)
{
    fp_op op = b->node->op;
    int perm[FP_MAX_RANK];

    if (op == FP_OP_FULL || op == FP_OP_RANGE)
        return build_source(b);
    if (op == FP_OP_INDEX_COPY)
        return index_copy(b);
    if (!fp_op_is(op, FP_TRAIT_MOVE | FP_TRAIT_VIEW))
        return NULL;

    const fp_array *x = fp_array_at(b, 0);

    if (b->k->obstacle || fp_op_is(op, FP_TRAIT_VIEW) || op == FP_OP_COPY)
        return x;
    switch (op) {
    case FP_OP_TRANSPOSE:
        return fp_permutation(b->graph, b->node, perm) ? fp_permute(b->k, x, perm) : NULL;
    case FP_OP_EXPAND:
        return fp_expanded(b, 0);
    case FP_OP_SLICE:
        return slice(b, x);
    case FP_OP_SPLIT:
        return split(b, x);
    case FP_OP_CONCAT:
        return concat(b, x);
    case FP_OP_PAD:
        return pad(b, x);
    case FP_OP_TILE:
        return tile(b, x);
    case FP_OP_TRIU:
    case FP_OP_TRIL:
        return triangle(b, x);
    case FP_OP_INDEX_SELECT:
        return index_select(b, x);
    case FP_OP_GATHER:
        return gather(b, x);
    default:
        return NULL;
    }
}
