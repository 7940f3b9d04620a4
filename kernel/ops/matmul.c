/* Matrix products. */
#include "kernel/builder.h"

static const fp_array *transposed_if(fp_arrays *b, const fp_array *array, bool wanted)
{
    int perm[FP_MAX_RANK], rank = array->shape.rank;

    if (!wanted || rank < 2)
        return array;
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return fp_permute(b, array, perm);
}

static const fp_array *columns_of(fp_arrays *b, const fp_array *matrix, int64_t first,
                                  int64_t count)
{
    fp_axis_source sources[FP_MAX_RANK];

    fp_same_axes(sources);
    sources[1].first = fp_int(b->x, first);
    return fp_view(b, matrix, &(fp_extents){2, {matrix->shape.dims[0], fp_int(b->x, count)}},
                   sources);
}

/* A stack of products, one for each strip of the first columns, side by side. */
static const fp_array *multiply_strips(fp_arrays *b, const fp_array *left, const fp_array *right,
                                       fp_extents shape, int64_t count, int64_t width)
{
    fp_extents parted = {3, {right->shape.dims[0], fp_int(b->x, count), fp_int(b->x, width)}};
    fp_extents stack = {shape.rank + 1, {parted.dims[1]}}, strips;
    int last = shape.rank, perm[FP_MAX_RANK];

    for (int axis = 0; axis < shape.rank; axis++) {
        stack.dims[axis + 1] = axis + 1 == last ? parted.dims[2] : shape.dims[axis];
        perm[axis] = axis + 1 == last ? 0 : axis + 1;
    }
    perm[last] = last;
    strips = stack;
    strips.dims[last - 1] = parted.dims[0];
    right = fp_view(b, fp_reshape(b, columns_of(b, right, 0, count * width), &parted), &strips,
                    (fp_axis_source[]){{last - 1, FP_NOUGHT, FP_ONE},
                                       {0, FP_NOUGHT, FP_ONE},
                                       {last, FP_NOUGHT, FP_ONE}});
    shape.dims[shape.rank - 1] = fp_int(b->x, count * width);
    return fp_reshape(b, fp_permute(b, fp_multiply(b, left, right, &stack), perm), &shape);
}

/* A product copies its right operand to scratch, so a large one is taken a strip at a time. */
static const fp_array *multiply(fp_arrays *b, const fp_array *left, const fp_array *right,
                                fp_extents shape)
{
    /* Both suit every vector length. */
    enum { WIDE_STRIP = 96, STRIP = 64 };
    int64_t width;

    if (right->shape.rank != 2 || shape.rank < 2 || shape.rank == FP_MAX_RANK ||
        !fp_as_int(b->x, right->shape.dims[1], &width) || width < 2 * STRIP)
        return fp_multiply(b, left, right, &shape);

    int64_t strip = width % WIDE_STRIP == 0 ? WIDE_STRIP : STRIP, rest = width % strip;
    const fp_array *most = multiply_strips(b, left, right, shape, width / strip, strip);

    if (rest == 0)
        return most;
    shape.dims[shape.rank - 1] = fp_int(b->x, rest);
    return fp_concatenate(b, most,
                          fp_multiply(b, left, columns_of(b, right, width - rest, rest), &shape),
                          shape.rank - 1);
}

const fp_array *fp_spell_product(fp_speller *s)
{
    const fp_matmul_params *params = s->node->params;
    fp_arrays *b = s->b;

    /* With a beta of 0, runtimes do not read the bias, so its NaN does not spread. */
    if ((s->node->op != FP_OP_MATMUL && s->node->op != FP_OP_FUSED_LINEAR) ||
        params->trans_batch_a || params->trans_batch_b || params->activation != FP_OP_OPAQUE ||
        params->beta == 0)
        return NULL;

    const fp_array *left = transposed_if(b, fp_array_at(s, 0), params->trans_a);
    const fp_array *right = transposed_if(b, fp_array_at(s, 1), params->trans_b);
    const fp_array *result = fp_scaled(b, multiply(b, left, right, s->shape), params->alpha);

    if (fp_operand_tensor(s, 2))
        result = FP_MAP2(b, ADD, result, fp_scaled(b, fp_stretched(s, 2), params->beta));
    return fp_operand_tensor(s, 3) ? FP_MAP2(b, ADD, result, fp_stretched(s, 3)) : result;
}
