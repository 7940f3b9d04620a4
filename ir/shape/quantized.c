/* Rules for operators on quantised and packed data. In the QLinear ones, each tensor is followed by
 * its scale and its zero point. */
#include "ir/shape/rule.h"

enum { SECOND_TENSOR = 3, RESULT_ZERO_POINT = 7 };

void fp_shape_qlinear_matmul(fp_site *s)
{
    fp_yield_product(s, SECOND_TENSOR, fp_in(s, RESULT_ZERO_POINT)->dtype);
}

void fp_shape_qlinear_gemm(fp_site *s)
{
    enum { ZERO_POINT = RESULT_ZERO_POINT + 1 };

    fp_yield_product(s, SECOND_TENSOR,
                     fp_given(s, ZERO_POINT) ? fp_in(s, ZERO_POINT)->dtype : FP_DTYPE_F32);
}

/* a, b, then a scale, whose dtype the result has. */
void fp_shape_scaled_matmul(fp_site *s)
{
    fp_yield_product(s, 1, fp_in(s, 2)->dtype);
}

void fp_shape_qlinear_conv(fp_site *s)
{
    fp_type result = fp_convolved(s, fp_in(s, SECOND_TENSOR), fp_in(s, RESULT_ZERO_POINT)->dtype);

    fp_yield(s, 0, &result);
}

void fp_shape_qlinear_binary(fp_site *s)
{
    fp_type result = fp_like(fp_in(s, 0), fp_in(s, 0)->dtype);

    fp_broadcast_into(s, &result, fp_in(s, SECOND_TENSOR));
    fp_yield(s, 0, &result);
}

/* The result's scale and zero point come first. */
void fp_shape_qlinear_concat(fp_site *s)
{
    fp_type result = fp_like(fp_in(s, 2), fp_in(s, 1)->dtype);
    int axis = fp_axis(s, ((const fp_axis_params *)s->node->params)->axis, result.rank);
    fp_concatenation whole = {result, axis};

    for (uint32_t i = 2; axis >= 0 && i < s->node->operand_count; i += 3)
        fp_concat_into(s, &whole, fp_in(s, i));
    fp_yield(s, 0, &whole.type);
}

void fp_shape_quantized_gather(fp_site *s)
{
    enum { DATA, INDICES, SCALES };
    const fp_quantized_gather_params *params = s->node->params;
    fp_type result = fp_like(fp_in(s, DATA), fp_in(s, SCALES)->dtype);
    const fp_type *indices = fp_in(s, INDICES);
    int axis = fp_axis(s, params->gather_axis, result.rank);

    fp_yield_dtype(s, 0, result.dtype);
    if (axis < 0 || indices->rank == FP_RANK_UNKNOWN || params->bits < 1)
        return;
    /* Bytes hold several elements each, along the last axis. */
    if (fp_in(s, DATA)->dtype == FP_DTYPE_U8)
        result.dims[result.rank - 1] = fp_scale(s->x, 8 / params->bits, fp_dim(&result, -1));
    fp_remove_dim(&result, axis);
    for (int i = 0; i < indices->rank; i++)
        fp_insert_dim(&result, axis + i, indices->dims[i]);
    fp_yield(s, 0, &result);
}

void fp_shape_bit_cast(fp_site *s)
{
    fp_type result = fp_like(fp_in(s, 0), ((const fp_cast_params *)s->node->params)->to);

    fp_yield(s, 0, &result);
}

/* The bits that hold one group of codes; 0 when the params are not valid. */
static int64_t group_bits(const fp_pack_params *params)
{
    int64_t combinations = 1, bits = 0;

    if (params->radix < 2)
        return params->bits;
    for (int64_t i = 0; i < params->group_size; i++)
        if (__builtin_mul_overflow(combinations, params->radix, &combinations))
            return 0;
    while ((combinations - 1) >> bits)
        bits++;
    return bits;
}

void fp_shape_pack(fp_site *s)
{
    const fp_pack_params *params = s->node->params;
    fp_type result = fp_like(fp_in(s, 0), fp_dtype_or(params->output_type, FP_DTYPE_U8));
    int axis = fp_axis(s, params->axis, result.rank);
    int64_t bits = group_bits(params);

    if (bits < 1 || params->group_size < 1) {
        fp_misfit(s, "it needs a number of bits, or a radix and a group size");
    } else if (axis >= 0) {
        fp_expr groups = fp_ceildiv(s->x, result.dims[axis], fp_int(s->x, params->group_size));

        result.dims[axis] =
            fp_ceildiv(s->x, fp_scale(s->x, bits, groups), FP_SMALL(fp_dtype_bits(result.dtype)));
    }
    fp_yield(s, 0, &result);
}

void fp_shape_unpack(fp_site *s)
{
    fp_type result = fp_like(fp_in(s, 0), FP_DTYPE_U8);
    int axis = fp_axis(s, ((const fp_pack_params *)s->node->params)->axis, result.rank);

    if (axis >= 0)
        result.dims[axis] = fp_in_size(s, 1, 0, axis);
    fp_yield(s, 0, &result);
}

void fp_shape_dequantize_packed(fp_site *s)
{
    const fp_dequantize_packed_params *params = s->node->params;
    fp_type result = {.dtype = fp_dtype_or(params->output_dtype, FP_DTYPE_F32)};

    for (size_t i = 0; i < params->shape.count; i++)
        fp_append_dim(&result, fp_int(s->x, params->shape.items[i]));
    fp_yield(s, 0, &result);
}
