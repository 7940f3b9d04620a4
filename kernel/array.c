#include "kernel/array.h"

#include <string.h>

/* Lowering recurses through the parts. */
enum { MAX_DEPTH = 200 };
/* The cost of a division. */
enum { SLOW = 6 };

static const fp_array stand_in = {.kind = FP_ARRAY_NUMBER};

const fp_array *fp_no_array(fp_arrays *b, const char *obstacle)
{
    if (!b->obstacle)
        b->obstacle = obstacle;
    return &stand_in;
}

void fp_require_zero(fp_arrays *b, fp_expr condition)
{
    if (condition == FP_NOUGHT ||
        fp_find_id((fp_ids){b->conditions.items, b->conditions.count}, condition) != FP_NONE)
        return;
    if (!fp_is_known(condition) || FP_PUSH(b->arena, &b->conditions, condition) != FP_OK)
        fp_no_array(b, "its sizes are too involved to check");
}

static const fp_array *keep(fp_arrays *b, fp_array array)
{
    if (b->obstacle)
        return &stand_in;
    for (int axis = 0; axis < array.shape.rank; axis++) {
        fp_expr size = array.shape.dims[axis];

        if (!fp_is_known(size) || size == FP_NOUGHT)
            return fp_no_array(b, "a size in it is unknown, or always 0");
        /* Splitting an empty axis into 1 and the rest would read an element that is not there. */
        if (array.kind != FP_ARRAY_MAP && !fp_proves_le(b->x, FP_NOUGHT, size))
            fp_require_zero(b, fp_min(b->x, size, FP_NOUGHT));
    }
    array.is_costly = array.kind == FP_ARRAY_MAP && fp_primitives[array.primitive].cost >= SLOW;
    array.has_rows = array.kind == FP_ARRAY_FOLD || array.kind == FP_ARRAY_PRODUCT;
    for (size_t i = 0; i < FP_COUNT_OF(array.parts) && array.parts[i]; i++) {
        if (array.parts[i]->depth >= array.depth)
            array.depth = array.parts[i]->depth + 1;
        array.is_costly |= array.parts[i]->is_costly && array.kind != FP_ARRAY_AHEAD &&
                           array.parts[i]->shape.rank > 0;
        array.has_rows |= array.parts[i]->has_rows;
    }
    if (array.depth > MAX_DEPTH)
        return fp_no_array(b, "it is too long a chain for one kernel");

    const fp_array *kept = fp_arena_copy(b->arena, &array, 1, sizeof array);

    return kept ? kept : fp_no_array(b, "out of memory");
}

fp_extents fp_extents_of(const fp_type *type)
{
    fp_extents shape = {type->rank < 0 ? 1 : type->rank};

    for (int axis = 0; axis < type->rank; axis++)
        shape.dims[axis] = type->dims[axis];
    return shape;
}

fp_expr fp_extents_product(fp_exprs *x, const fp_extents *shape, fp_axes axes)
{
    fp_expr product = FP_ONE;

    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1)
            product = fp_mul(x, product, shape->dims[axis]);
    return product;
}

static bool is_same_shape(const fp_extents *p, const fp_extents *q)
{
    return p->rank == q->rank && memcmp(p->dims, q->dims, (size_t)p->rank * sizeof *p->dims) == 0;
}

static const fp_axis_source *keep_sources(fp_arrays *b, const fp_axis_source *sources, int count)
{
    const fp_axis_source *kept = fp_arena_copy(b->arena, sources, (size_t)count, sizeof *sources);

    for (int i = 0; i < count; i++)
        if (!kept || !fp_is_known(sources[i].first) || !fp_is_known(sources[i].step))
            fp_no_array(b, "a position in it is not known ahead");
    return kept;
}

const fp_array *fp_operand_array(fp_arrays *b, uint32_t tensor, const fp_type *type)
{
    fp_array array = {FP_ARRAY_OPERAND, .shape = fp_extents_of(type), .tensor = tensor};
    fp_axis_source strides[FP_MAX_RANK];

    if (!fp_lanes_of(type->dtype, &array.lanes) || type->container != FP_TENSOR || type->optional)
        return fp_no_array(b, "kernels take tensors of f32, i64, i32 and bool");
    for (int axis = 0; type->has_strides && axis < type->rank; axis++)
        strides[axis] = (fp_axis_source){axis, FP_NOUGHT, type->strides[axis]};
    if (type->has_strides)
        array.sources = keep_sources(b, strides, type->rank);
    return keep(b, array);
}

const fp_array *fp_real(fp_arrays *b, double number)
{
    return keep(b, (fp_array){FP_ARRAY_NUMBER, .number = fp_dtype_round(FP_DTYPE_F32, number)});
}

const fp_array *fp_positions(fp_arrays *b, const fp_extents *shape, fp_axis_source along)
{
    return keep(b, (fp_array){FP_ARRAY_POSITION, FP_LANES_WHOLE, *shape,
                              .sources = keep_sources(b, &along, 1)});
}

const fp_array *fp_whole(fp_arrays *b, fp_expr size)
{
    return fp_positions(b, &(fp_extents){0}, (fp_axis_source){-1, size, FP_NOUGHT});
}

static int breadth(const fp_extents *shape)
{
    int long_axes = 0;

    for (int axis = 0; axis < shape->rank; axis++)
        long_axes += shape->dims[axis] != FP_ONE;
    return long_axes * (FP_MAX_RANK + 1) + shape->rank;
}

const fp_array *fp_map(fp_arrays *b, fp_primitive primitive, const fp_array *first,
                       const fp_array *second, const fp_array *third)
{
    const fp_primitive_info *info = &fp_primitives[primitive];
    const fp_array *last = third ? third : second ? second : first;
    fp_array array = {FP_ARRAY_MAP, info->result == FP_LANES_SAME ? last->lanes : info->result,
                      .parts = {first, second, third}, .primitive = primitive};
    bool fits = info->spellings[last->lanes] != NULL;

    for (int i = 0; i < 3 && array.parts[i]; i++) {
        fits &= array.parts[i]->lanes ==
                (primitive == FP_DO_CHOOSE && i == 0 ? FP_LANES_TRUTH : last->lanes);
        if (breadth(&array.parts[i]->shape) > breadth(&array.shape))
            array.shape = array.parts[i]->shape;
    }
    if (!fits)
        return fp_no_array(b, "kernels lack one of its ops in that dtype");
    for (int i = 0; i < 3 && array.parts[i]; i++)
        if (array.parts[i]->shape.rank > 0)
            array.parts[i] = fp_stretch(b, array.parts[i], &array.shape);
    return keep(b, array);
}

void fp_same_axes(fp_axis_source sources[FP_MAX_RANK])
{
    for (int axis = 0; axis < FP_MAX_RANK; axis++)
        sources[axis] = (fp_axis_source){axis, FP_NOUGHT, FP_ONE};
}

const fp_array *fp_view(fp_arrays *b, const fp_array *array, const fp_extents *shape,
                        const fp_axis_source *sources)
{
    return keep(b, (fp_array){FP_ARRAY_VIEW,
                              array->lanes,
                              *shape,
                              {array},
                              keep_sources(b, sources, array->shape.rank)});
}

const fp_array *fp_pick(fp_arrays *b, const fp_array *array, const fp_axis_source *sources,
                        int axis, const fp_array *positions)
{
    if (positions->lanes != FP_LANES_WHOLE)
        return fp_no_array(b, "its indices are not integers");
    return keep(b, (fp_array){FP_ARRAY_VIEW,
                              array->lanes,
                              positions->shape,
                              {array, positions},
                              keep_sources(b, sources, array->shape.rank),
                              .axis = axis});
}

/* What is about to be repeated, such as a batch norm's scale, is better worked out once. A value
 * of a row needs no such help, and nor does a single number. */
static const fp_array *ahead_if_costly(fp_arrays *b, const fp_array *array, const fp_extents *shape)
{
    fp_expr count = fp_extents_product(b->x, &array->shape, ~0U);

    if (!array->is_costly || array->has_rows || array->lanes != FP_LANES_REAL || count == FP_ONE ||
        count == fp_extents_product(b->x, shape, ~0U))
        return array;
    return keep(b, (fp_array){FP_ARRAY_AHEAD, FP_LANES_REAL, array->shape, {array}});
}

const fp_array *fp_stretch(fp_arrays *b, const fp_array *array, const fp_extents *shape)
{
    fp_exprs *x = b->x;
    fp_axis_source sources[FP_MAX_RANK];
    int skipped = shape->rank - array->shape.rank;

    if (is_same_shape(&array->shape, shape))
        return array;
    for (int axis = 0; axis < array->shape.rank; axis++) {
        fp_expr size = array->shape.dims[axis], beyond_one = fp_sub(x, size, FP_ONE);
        fp_expr wanted = axis + skipped < 0 ? FP_ONE : shape->dims[axis + skipped];

        sources[axis] = (fp_axis_source){axis + skipped, FP_NOUGHT, FP_ONE};
        if (size == FP_ONE || wanted == FP_ONE)
            sources[axis].axis = -1;
        else if (size != wanted) /* Whether this size is 1 shows only at run time (L11). */
            sources[axis].step = fp_min(x, FP_ONE, fp_max(x, FP_NOUGHT, beyond_one));
        /* Only a loop along the axis keeps a kernel from reading it when it is empty. */
        if (sources[axis].step == FP_NOUGHT)
            return fp_no_array(b, "it broadcasts an axis that may be empty");
        fp_require_zero(b, fp_mul(x, beyond_one, fp_sub(x, size, wanted)));
    }
    return fp_view(b, ahead_if_costly(b, array, shape), shape, sources);
}

const fp_array *fp_reshape(fp_arrays *b, const fp_array *array, const fp_extents *shape)
{
    if (array->kind == FP_ARRAY_RESHAPE)
        array = array->parts[0];
    if (is_same_shape(&array->shape, shape))
        return array;
    if (!fp_proves_equal(fp_extents_product(b->x, &array->shape, ~0U),
                         fp_extents_product(b->x, shape, ~0U)))
        return fp_no_array(b, "a reshape in it cannot be followed at every size");
    if (array->kind == FP_ARRAY_OPERAND && !array->sources)
        return keep(b, (fp_array){array->kind, array->lanes, *shape, .tensor = array->tensor});
    return keep(b, (fp_array){FP_ARRAY_RESHAPE, array->lanes, *shape, {array}});
}

const fp_array *fp_permute(fp_arrays *b, const fp_array *array, const int *perm)
{
    fp_axis_source sources[FP_MAX_RANK];
    fp_extents shape = {array->shape.rank};

    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = array->shape.dims[perm[axis]];
        sources[perm[axis]] = (fp_axis_source){axis, FP_NOUGHT, FP_ONE};
    }
    return fp_view(b, array, &shape, sources);
}

const fp_array *fp_concatenate(fp_arrays *b, const fp_array *first, const fp_array *second,
                               int axis)
{
    fp_extents shape = first->shape;

    shape.dims[axis] = second->shape.dims[axis];
    if (!is_same_shape(&shape, &second->shape) || first->lanes != second->lanes)
        return fp_no_array(b, "the parts that it joins are not proven to fit");
    shape.dims[axis] = fp_add(b->x, first->shape.dims[axis], shape.dims[axis]);
    return keep(b, (fp_array){FP_ARRAY_JOIN, first->lanes, shape, {first, second}, .axis = axis});
}

static bool is_square(const fp_array *array)
{
    return array->kind == FP_ARRAY_MAP && array->primitive == FP_DO_MUL &&
           array->lanes == FP_LANES_REAL && array->parts[0] == array->parts[1];
}

const fp_array *fp_fold_axes(fp_arrays *b, fp_folding_kind folding, const fp_array *array,
                             fp_axes axes)
{
    fp_extents shape = array->shape;

    if (array->lanes != FP_LANES_REAL && (array->lanes != FP_LANES_WIDE || folding != FP_FOLD_SUM))
        return fp_no_array(b, "kernels reduce f32 only");
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.dims[axis] = FP_ONE;
    if (is_same_shape(&shape, &array->shape))
        return array;
    if (folding == FP_FOLD_SUM && is_square(array)) {
        folding = FP_FOLD_SQUARES;
        array = array->parts[0];
    }
    return keep(
        b,
        (fp_array){FP_ARRAY_FOLD, array->lanes, shape, {array}, .folding = folding, .axes = axes});
}

const fp_array *fp_multiply(fp_arrays *b, const fp_array *left, const fp_array *right,
                            const fp_extents *shape)
{
    if (left->shape.rank < 2 || right->shape.rank < 2 || shape->rank < 2 ||
        left->lanes != FP_LANES_REAL || right->lanes != FP_LANES_REAL)
        return fp_no_array(b, "kernels multiply matrices of f32 only");

    fp_extents of_left = *shape, of_right = *shape;
    fp_expr depth = left->shape.dims[left->shape.rank - 1];

    /* Stretching alone would let a depth of 1 through. */
    fp_require_zero(b, fp_sub(b->x, depth, right->shape.dims[right->shape.rank - 2]));
    of_left.dims[shape->rank - 1] = of_right.dims[shape->rank - 2] = depth;
    return keep(b, (fp_array){FP_ARRAY_PRODUCT,
                              FP_LANES_REAL,
                              *shape,
                              {fp_stretch(b, left, &of_left), fp_stretch(b, right, &of_right)}});
}
