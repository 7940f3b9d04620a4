/* Restates a kernel's arrays to suit a core's caches. */
#include "backends/cpu/schedule.h"

static const fp_array *columns_of(fp_kernel *k, const fp_array *matrix, int64_t first,
                                  int64_t count)
{
    fp_axis_source sources[FP_MAX_RANK];

    fp_same_axes(sources);
    sources[1].first = fp_int(k->x, first);
    return fp_view(k, matrix, &(fp_extents){2, {matrix->shape.dims[0], fp_int(k->x, count)}},
                   sources);
}

/* A stack of matmuls, one for each strip of the first columns, side by side. */
static const fp_array *multiply_strips(fp_kernel *k, const fp_array *left, const fp_array *right,
                                       fp_extents shape, int64_t count, int64_t width)
{
    fp_extents parted = {3, {right->shape.dims[0], fp_int(k->x, count), fp_int(k->x, width)}};
    fp_extents stack = {shape.rank + 1, {parted.dims[1]}}, strips;
    int last = shape.rank, perm[FP_MAX_RANK];

    for (int axis = 0; axis < shape.rank; axis++) {
        stack.dims[axis + 1] = axis + 1 == last ? parted.dims[2] : shape.dims[axis];
        perm[axis] = axis + 1 == last ? 0 : axis + 1;
    }
    perm[last] = last;
    strips = stack;
    strips.dims[last - 1] = parted.dims[0];
    right = fp_view(k, fp_reshape(k, columns_of(k, right, 0, count * width), &parted), &strips,
                    (fp_axis_source[]){{last - 1, FP_NOUGHT, FP_ONE},
                                       {0, FP_NOUGHT, FP_ONE},
                                       {last, FP_NOUGHT, FP_ONE}});
    shape.dims[shape.rank - 1] = fp_int(k->x, count * width);
    return fp_reshape(k, fp_permute(k, fp_matmul(k, left, right, &stack), perm), &shape);
}

/* A matmul copies its right operand to scratch, so a large one is taken a strip at a time. */
static const fp_array *in_strips(fp_kernel *k, const fp_array *matmul, void *unused)
{
    /* Both suit every vector length. */
    enum { WIDE_STRIP = 96, STRIP = 64 };
    const fp_array *left = matmul->parts[0], *right = matmul->parts[1];
    fp_extents shape = matmul->shape;
    int64_t width;

    (void)unused;
    if (matmul->kind != FP_ARRAY_MATMUL)
        return matmul;
    if (right->kind == FP_ARRAY_BROADCAST && right->shape.rank > 2)
        right = right->parts[0];
    if (right->shape.rank != 2 || shape.rank == FP_MAX_RANK ||
        !fp_as_int(k->x, right->shape.dims[1], &width) || width < 2 * STRIP)
        return matmul;

    int64_t strip = width % WIDE_STRIP == 0 ? WIDE_STRIP : STRIP, rest = width % strip;
    const fp_array *most = multiply_strips(k, left, right, shape, width / strip, strip);

    if (rest == 0)
        return most;
    shape.dims[shape.rank - 1] = fp_int(k->x, rest);
    return fp_concat(k, most, fp_matmul(k, left, columns_of(k, right, width - rest, rest), &shape),
                     shape.rank - 1);
}

typedef FP_VEC(bool) flags;

/* Whether a primitive as slow as a division leads to it. */
static bool is_costly(fp_kernel *k, const fp_array *array, flags *costly)
{
    while (costly->count <= array->id && !k->obstacle) {
        const fp_array *next = k->arrays.items[costly->count];
        bool is_slow = next->kind == FP_ARRAY_MAP &&
                       fp_vector_cost(next->primitive) >= fp_vector_cost(FP_DO_DIV);

        for (int i = 0; i < 3 && next->parts[i] && next->kind != FP_ARRAY_STORED; i++)
            is_slow |= costly->items[next->parts[i]->id] && next->parts[i]->shape.rank > 0;
        fp_has_room(k, FP_PUSH(k->arena, costly, is_slow));
    }
    return !k->obstacle && costly->items[array->id];
}

/* What is about to be repeated, such as a batch norm's scale, is better worked out once. A value
 * of a row needs no such help, and nor does a single number. */
static const fp_array *stored_if_costly(fp_kernel *k, const fp_array *array, void *costly)
{
    if (array->kind != FP_ARRAY_BROADCAST || array->has_rows || array->dtype != FP_DTYPE_F32)
        return array;

    const fp_array *part = array->parts[0];
    fp_expr count = fp_extents_product(k->x, &part->shape, ~0U);

    if (count == FP_ONE || count == fp_extents_product(k->x, &array->shape, ~0U) ||
        !is_costly(k, part, costly))
        return array;
    part = fp_add_array(k, (fp_array){FP_ARRAY_STORED, part->dtype, part->shape, {part}});
    return fp_view(k, part, &array->shape, array->sources);
}

bool fp_cut_strips(fp_kernel *kernel)
{
    uint32_t count = kernel->arrays.count;

    fp_rewrite_arrays(kernel, in_strips, NULL);
    return kernel->arrays.count > count;
}

void fp_store_costly_arrays(fp_kernel *kernel)
{
    fp_rewrite_arrays(kernel, stored_if_costly, &(flags){0});
}
