/* A product of a few rows takes as long as reading its weights does. As sums, it can share a kernel
 * with the norm before it and the elementwise ops after. Larger ones need tensor cores, and are
 * left to the vendor's library. */
#include "backends/cuda/schedule.h"

/* Each row is a sum of its own, so that one thread works all of them from one load of a weight. */
static const fp_array *as_sums(fp_kernel *k, const fp_array *product, int64_t rows)
{
    const fp_array *left = product->parts[0], *right = product->parts[1], *all = NULL;
    int depth = product->shape.rank - 2;
    fp_axis_source sources[FP_MAX_RANK];

    fp_cuda_schedule_of(k)->recipe.starts_early = true;
    fp_same_axes(sources);
    sources[depth + 1].axis = depth;
    for (int64_t row = 0; row < rows; row++) {
        sources[depth] = (fp_axis_source){-1, fp_int(k->x, row), FP_NOUGHT};

        const fp_array *terms = FP_MAP2(k, MUL, fp_view(k, left, &right->shape, sources), right);
        const fp_array *sums = fp_reduce(k, FP_REDUCE_SUM, terms, 1U << depth);

        all = all ? fp_concat(k, all, sums, depth) : sums;
    }
    return all;
}

static const fp_array *restate(fp_kernel *k, const fp_array *array, void *unused)
{
    int64_t rows;

    (void)unused;
    if (array->kind != FP_ARRAY_MATMUL)
        return array;
    /* A sum starts from 0, which turns -0 into it. */
    if (array->parts[0]->shape.dims[array->shape.rank - 1] == FP_ONE)
        return FP_MAP2(k, ADD,
                       FP_MAP2(k, MUL, fp_expand(k, array->parts[0], &array->shape),
                               fp_expand(k, array->parts[1], &array->shape)),
                       fp_f32(k, 0));
    if (fp_as_int(k->x, array->shape.dims[array->shape.rank - 2], &rows) &&
        rows <= FP_CUDA_THIN_ROWS)
        return as_sums(k, array, rows);
    k->node = array->node;
    return fp_no_array(k, "kernels for a GPU multiply a fixed number of rows, up to 16");
}

void fp_restate_products(fp_kernel *kernel)
{
    fp_rewrite_arrays(kernel, restate, NULL);
}
