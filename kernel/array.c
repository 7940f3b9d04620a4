#include <string.h>

#include "kernel/kernel.h"

/* Lowering recurses through the parts. */
enum { MAX_DEPTH = 200 };

const fp_primitive_info fp_primitives[FP_PRIMITIVE_COUNT] = {
#define FP_PRIMITIVE(id, ...) [FP_DO_##id] = {__VA_ARGS__},
#include "kernel/primitives.def"
#undef FP_PRIMITIVE
};

const char *const fp_reduction_names[] = {"sum",     "product", "maximum",
                                          "minimum", "peak",    "squares"};

static const fp_array stand_in = {FP_ARRAY_CONSTANT, FP_DTYPE_F32};

const fp_array *fp_no_array(fp_kernel *k, const char *obstacle)
{
    fp_obstruct(k, obstacle);
    return &stand_in;
}

void fp_require_zero(fp_kernel *k, fp_expr condition)
{
    if (condition == FP_NOUGHT ||
        fp_find_id((fp_ids){k->conditions.items, k->conditions.count}, condition) != FP_NONE)
        return;
    if (!fp_is_known(condition) || FP_PUSH(k->arena, &k->conditions, condition) != FP_OK)
        fp_no_array(k, "its sizes are too involved to check");
}

const fp_array *fp_add_array(fp_kernel *k, fp_array array)
{
    if (k->obstacle)
        return &stand_in;
    for (int axis = 0; axis < array.shape.rank; axis++) {
        fp_expr size = array.shape.dims[axis];

        if (!fp_is_known(size) || size == FP_NOUGHT)
            return fp_no_array(k, "a size in it is unknown, or always 0");
        /* Splitting an empty axis into 1 and the rest would read an element that is not there. */
        if (array.kind != FP_ARRAY_MAP && !fp_proves_le(k->x, FP_NOUGHT, size))
            fp_require_zero(k, fp_min(k->x, size, FP_NOUGHT));
    }
    array.id = k->arrays.count;
    array.node = k->node;
    array.depth = 0;
    array.has_rows = array.kind == FP_ARRAY_REDUCE || array.kind == FP_ARRAY_MATMUL;
    for (size_t i = 0; i < FP_COUNT_OF(array.parts) && array.parts[i]; i++) {
        if (array.parts[i]->depth >= array.depth)
            array.depth = array.parts[i]->depth + 1;
        array.has_rows |= array.parts[i]->has_rows;
    }
    if (array.depth > MAX_DEPTH)
        return fp_no_array(k, "it is too long a chain for one kernel");

    const fp_array *kept = fp_arena_copy(k->arena, &array, 1, sizeof array);

    return fp_has_room(k, kept ? FP_PUSH(k->arena, &k->arrays, kept) : FP_ERR_NOMEM) ? kept
                                                                                     : &stand_in;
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

bool fp_same_extents(const fp_extents *p, const fp_extents *q)
{
    return p->rank == q->rank && memcmp(p->dims, q->dims, (size_t)p->rank * sizeof *p->dims) == 0;
}

static const fp_axis_source *keep_sources(fp_kernel *k, const fp_axis_source *sources, int count)
{
    const fp_axis_source *kept = fp_arena_copy(k->arena, sources, (size_t)count, sizeof *sources);

    for (int i = 0; i < count; i++)
        if (!kept || !fp_is_known(sources[i].first) || !fp_is_known(sources[i].step))
            fp_no_array(k, "a position in it is not known ahead");
    return kept;
}

const fp_array *fp_operand_array(fp_kernel *k, uint32_t tensor, const fp_type *type)
{
    fp_array array = {FP_ARRAY_OPERAND, type->dtype, fp_extents_of(type), .tensor = tensor};
    fp_axis_source strides[FP_MAX_RANK] = {0};

    if (type->container != FP_TENSOR || type->optional)
        return fp_no_array(k, "kernels take plain tensors only");
    for (int axis = 0; type->has_strides && axis < type->rank; axis++)
        strides[axis] = (fp_axis_source){axis, FP_NOUGHT, type->strides[axis]};
    if (type->has_strides)
        array.sources = keep_sources(k, strides, type->rank);
    return fp_add_array(k, array);
}

const fp_array *fp_f32(fp_kernel *k, double number)
{
    return fp_add_array(k, (fp_array){FP_ARRAY_CONSTANT, FP_DTYPE_F32,
                                      .number = fp_dtype_round(FP_DTYPE_F32, number)});
}

const fp_array *fp_iota(fp_kernel *k, const fp_extents *shape, fp_axis_source along)
{
    return fp_add_array(
        k, (fp_array){FP_ARRAY_IOTA, FP_DTYPE_I64, *shape, .sources = keep_sources(k, &along, 1)});
}

const fp_array *fp_i64(fp_kernel *k, fp_expr size)
{
    return fp_iota(k, &(fp_extents){0}, (fp_axis_source){-1, size, FP_NOUGHT});
}

static int breadth(const fp_extents *shape)
{
    int long_axes = 0;

    for (int axis = 0; axis < shape->rank; axis++)
        long_axes += shape->dims[axis] != FP_ONE;
    return long_axes * (FP_MAX_RANK + 1) + shape->rank;
}

const fp_array *fp_map(fp_kernel *k, fp_primitive primitive, const fp_array *first,
                       const fp_array *second, const fp_array *third)
{
    uint32_t dtypes = fp_primitives[primitive].dtypes;
    fp_dtype dtype = (third ? third : second ? second : first)->dtype;
    fp_array array = {FP_ARRAY_MAP, dtypes & FP_COMPARES ? FP_DTYPE_BOOL : dtype,
                      .parts = {first, second, third}, .primitive = primitive};
    bool fits = fp_is_among(dtype, dtypes);

    for (int i = 0; i < 3 && array.parts[i]; i++) {
        fits &=
            array.parts[i]->dtype == (primitive == FP_DO_WHERE && i == 0 ? FP_DTYPE_BOOL : dtype);
        if (breadth(&array.parts[i]->shape) > breadth(&array.shape))
            array.shape = array.parts[i]->shape;
    }
    if (!fits)
        return fp_no_array(k, "kernels lack one of its ops in that dtype");
    for (int i = 0; i < 3 && array.parts[i]; i++)
        if (array.parts[i]->shape.rank > 0)
            array.parts[i] = fp_expand(k, array.parts[i], &array.shape);
    return fp_add_array(k, array);
}

const fp_array *fp_cast(fp_kernel *k, const fp_array *array, fp_dtype dtype)
{
    fp_array cast = {FP_ARRAY_MAP, dtype, array->shape, {array}, .primitive = FP_DO_CAST};

    if (array->dtype == dtype)
        return array;
    if (dtype == FP_DTYPE_BOOL ||
        (fp_dtype_is_float(array->dtype) && fp_is_among(dtype, FP_INTEGERS)))
        return fp_no_array(k, "kernels lack one of its ops in that dtype");
    return fp_add_array(k, cast);
}

void fp_same_axes(fp_axis_source sources[FP_MAX_RANK])
{
    for (int axis = 0; axis < FP_MAX_RANK; axis++)
        sources[axis] = (fp_axis_source){axis, FP_NOUGHT, FP_ONE};
}

const fp_array *fp_view(fp_kernel *k, const fp_array *array, const fp_extents *shape,
                        const fp_axis_source *sources)
{
    return fp_add_array(k, (fp_array){FP_ARRAY_VIEW,
                                      array->dtype,
                                      *shape,
                                      {array},
                                      keep_sources(k, sources, array->shape.rank)});
}

const fp_array *fp_gather(fp_kernel *k, const fp_array *array, const fp_axis_source *sources,
                          int axis, const fp_array *positions)
{
    if (!fp_is_among(positions->dtype, FP_INTEGERS))
        return fp_no_array(k, "its indices are not integers");
    return fp_add_array(k, (fp_array){FP_ARRAY_GATHER,
                                      array->dtype,
                                      positions->shape,
                                      {array, positions},
                                      keep_sources(k, sources, array->shape.rank),
                                      .axis = axis});
}

const fp_array *fp_expand(fp_kernel *k, const fp_array *array, const fp_extents *shape)
{
    fp_exprs *x = k->x;
    fp_axis_source sources[FP_MAX_RANK] = {0};
    int skipped = shape->rank - array->shape.rank;

    if (fp_same_extents(&array->shape, shape))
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
            return fp_no_array(k, "it broadcasts an axis that may be empty");
        fp_require_zero(k, fp_mul(x, beyond_one, fp_sub(x, size, wanted)));
    }
    return fp_add_array(k, (fp_array){FP_ARRAY_BROADCAST,
                                      array->dtype,
                                      *shape,
                                      {array},
                                      keep_sources(k, sources, array->shape.rank)});
}

const fp_array *fp_reshape(fp_kernel *k, const fp_array *array, const fp_extents *shape)
{
    if (array->kind == FP_ARRAY_RESHAPE)
        array = array->parts[0];
    if (fp_same_extents(&array->shape, shape))
        return array;
    if (!fp_proves_equal(fp_extents_product(k->x, &array->shape, ~0U),
                         fp_extents_product(k->x, shape, ~0U)))
        return fp_no_array(k, "a reshape in it cannot be followed at every size");
    if (array->kind == FP_ARRAY_OPERAND && !array->sources)
        return fp_add_array(k,
                            (fp_array){array->kind, array->dtype, *shape, .tensor = array->tensor});
    return fp_add_array(k, (fp_array){FP_ARRAY_RESHAPE, array->dtype, *shape, {array}});
}

const fp_array *fp_permute(fp_kernel *k, const fp_array *array, const int *perm)
{
    fp_axis_source sources[FP_MAX_RANK] = {0};
    fp_extents shape = {array->shape.rank};

    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = array->shape.dims[perm[axis]];
        sources[perm[axis]] = (fp_axis_source){axis, FP_NOUGHT, FP_ONE};
    }
    return fp_view(k, array, &shape, sources);
}

const fp_array *fp_concat(fp_kernel *k, const fp_array *first, const fp_array *second, int axis)
{
    fp_extents shape = first->shape;

    shape.dims[axis] = second->shape.dims[axis];
    if (!fp_same_extents(&shape, &second->shape) || first->dtype != second->dtype)
        return fp_no_array(k, "the parts that it joins are not proven to fit");
    shape.dims[axis] = fp_add(k->x, first->shape.dims[axis], shape.dims[axis]);
    return fp_add_array(
        k, (fp_array){FP_ARRAY_CONCAT, first->dtype, shape, {first, second}, .axis = axis});
}

static bool is_square(const fp_array *array)
{
    return array->kind == FP_ARRAY_MAP && array->primitive == FP_DO_MUL &&
           array->dtype == FP_DTYPE_F32 && array->parts[0] == array->parts[1];
}

const fp_array *fp_reduce(fp_kernel *k, fp_reduction reduction, const fp_array *array, fp_axes axes)
{
    fp_extents shape = array->shape;

    if (array->dtype != FP_DTYPE_F32 &&
        (array->dtype != FP_DTYPE_F64 || reduction != FP_REDUCE_SUM))
        return fp_no_array(k, "kernels reduce f32 only");
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes >> axis & 1)
            shape.dims[axis] = FP_ONE;
    if (fp_same_extents(&shape, &array->shape))
        return array;
    if (reduction == FP_REDUCE_SUM && is_square(array)) {
        reduction = FP_REDUCE_SQUARES;
        array = array->parts[0];
    }
    return fp_add_array(
        k,
        (fp_array){
            FP_ARRAY_REDUCE, array->dtype, shape, {array}, .reduction = reduction, .axes = axes});
}

const fp_array *fp_matmul(fp_kernel *k, const fp_array *left, const fp_array *right,
                          const fp_extents *shape)
{
    if (left->shape.rank < 2 || right->shape.rank < 2 || shape->rank < 2 ||
        left->dtype != right->dtype ||
        (left->dtype != FP_DTYPE_F32 && left->kind != FP_ARRAY_QUANTISED))
        return fp_no_array(k, "kernels multiply matrices of f32 only");

    fp_extents of_left = *shape, of_right = *shape;
    fp_expr depth = left->shape.dims[left->shape.rank - 1];

    /* Expanding alone would let a depth of 1 through. */
    fp_require_zero(k, fp_sub(k->x, depth, right->shape.dims[right->shape.rank - 2]));
    of_left.dims[shape->rank - 1] = of_right.dims[shape->rank - 2] = depth;
    return fp_add_array(k,
                        (fp_array){FP_ARRAY_MATMUL,
                                   left->dtype,
                                   *shape,
                                   {fp_expand(k, left, &of_left), fp_expand(k, right, &of_right)}});
}
