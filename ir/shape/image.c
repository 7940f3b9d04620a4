/* Rules for sampling, cropping and assembling images. */
#include <string.h>

#include "ir/shape/rule.h"

void fp_shape_col2im(fp_site *s)
{
    enum { IMAGE_SHAPE = 1, BLOCK_SHAPE };
    const fp_type *columns = fp_in(s, 0);
    fp_type result = fp_in_shape(s, IMAGE_SHAPE, columns->dtype);
    fp_expr block = result.rank == FP_RANK_UNKNOWN ? FP_UNKNOWN : FP_ONE;

    fp_in_rank(s, 0, 3, 3);
    for (int i = 0; i < result.rank; i++)
        block = fp_mul(s->x, block, fp_in_value(s, BLOCK_SHAPE, i));
    fp_insert_dim(&result, 0, fp_floordiv(s->x, fp_dim(columns, 1), block));
    fp_insert_dim(&result, 0, fp_dim(columns, 0));
    fp_yield(s, 0, &result);
}

/* From an image's shape [N, C, ...] to a point for each of its pixels. */
void fp_shape_affine_grid(fp_site *s)
{
    int count = fp_in_count(s, 1);
    fp_type result = {.dtype = fp_in(s, 0)->dtype};

    fp_yield_dtype(s, 0, result.dtype);
    if (count != 4 && count != 5)
        return;
    for (int i = 0; i < count; i++)
        if (i != 1)
            fp_append_dim(&result, fp_in_size(s, 1, i, result.rank));
    fp_append_dim(&result, FP_SMALL(count - 2));
    fp_yield(s, 0, &result);
}

void fp_shape_grid_sample(fp_site *s)
{
    const fp_type *image = fp_in(s, 0), *grid = fp_in(s, 1);
    int rank = grid->rank == FP_RANK_UNKNOWN ? image->rank : grid->rank;
    fp_type result = fp_tensor_type(image->dtype, rank, NULL);

    fp_in_rank(s, 0, 3, FP_MAX_RANK);
    fp_in_rank(s, 1, 3, FP_MAX_RANK);
    result.dims[0] = fp_agree(s, fp_dim(image, 0), fp_dim(grid, 0), "batch sizes");
    result.dims[1] = fp_dim(image, 1);
    for (int i = 2; i < rank; i++)
        result.dims[i] = fp_dim(grid, i - 1);
    fp_yield(s, 0, &result);
}

void fp_shape_roi_pool(fp_site *s)
{
    const fp_roi_pool_params *params = s->node->params;
    const int64_t listed[] = {params->output_height, params->output_width};
    const int64_t *sizes = params->pooled_shape.count == 2 ? params->pooled_shape.items : listed;
    const fp_type *image = fp_in(s, 0);

    fp_in_rank(s, 0, 4, 4);
    fp_yield_dims(s, 0, image->dtype, fp_dim(fp_in(s, 1), 0), fp_dim(image, 1),
                  fp_int(s->x, sizes[0]), fp_int(s->x, sizes[1]));
}

void fp_shape_center_crop_pad(fp_site *s)
{
    fp_ints given = ((const fp_center_crop_pad_params *)s->node->params)->axes;
    const fp_type *input = fp_first_operand(s, 0);
    int axes[FP_MAX_RANK];

    if (!input)
        return;

    fp_type result = fp_like(input, input->dtype);
    int count = given.count ? fp_axis_list(s, given, input->rank, axes) : input->rank;

    for (int i = 0; i < count; i++) {
        int axis = given.count ? axes[i] : i;

        result.dims[axis] = fp_in_size(s, 1, i, axis);
    }
    fp_yield(s, 0, &result);
}

void fp_shape_image_decoder(fp_site *s)
{
    const char *format = ((const fp_image_decoder_params *)s->node->params)->pixel_format;
    bool is_grey = fp_same_word(format, strlen(format), "grayscale");

    fp_yield_dims(s, 0, FP_DTYPE_U8, fp_open_size(s, 0), fp_open_size(s, 1),
                  FP_SMALL(is_grey ? 1 : 3));
}

/* A batch, a class and a box for each box that is kept. */
void fp_shape_non_max_suppression(fp_site *s)
{
    fp_yield_dims(s, 0, FP_DTYPE_I64, fp_data_size(s, 0, 0), FP_SMALL(3));
}
