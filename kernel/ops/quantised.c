/* Quantised products, and the activations that they take, as ONNX Runtime computes them. */
#include "kernel/builder.h"

static bool has_elements(fp_kernel *k, const fp_array *array, fp_dtype dtype, int64_t count)
{
    return array && array->dtype == dtype &&
           fp_extents_product(k->x, &array->shape, ~0U) == fp_int(k->x, count);
}

static const fp_array *build_nibble_product(fp_op_builder *b)
{
    enum { WEIGHTS = 1, SCALES, ZEROS, GROUPS, BIAS };
    enum { LEAST_BLOCK = 32, MOST_BLOCK = 256, MIDDLE = 8, IN_8_BITS = 4 };
    const fp_qmatmul_params *params = b->node->params;
    int64_t block = params->block_size, depth = params->k, width = params->n;
    fp_kernel *k = b->k;

    if (params->unpacked || params->bits != 4 || block < LEAST_BLOCK || block > MOST_BLOCK ||
        (block & (block - 1)) || depth < 1 || depth > INT32_MAX || width < 1 || width > INT32_MAX ||
        fp_operand_tensor(b, GROUPS))
        return fp_no_array(k, "kernels take quantised weights of 4 bits, in blocks of 32 to 256");

    /* The runtime rounds only for weights that it has packed at load. */
    for (uint32_t slot = WEIGHTS; slot <= BIAS; slot++)
        if (fp_operand_tensor(b, slot) && fp_operand_tensor(b, slot)->stage != FP_STAGE_CONSTANT)
            return fp_no_array(k, "kernels take weights of 4 bits only as constants");

    int64_t blocks = (depth + block - 1) / block;
    const fp_array *codes = fp_stored_array(b, WEIGHTS), *scales = fp_stored_array(b, SCALES);
    const fp_array *zeros = fp_stored_array(b, ZEROS);

    if (!has_elements(k, codes, FP_DTYPE_U8, width * blocks * block / 2) ||
        !has_elements(k, scales, FP_DTYPE_F32, width * blocks) ||
        (zeros && !has_elements(k, zeros, FP_DTYPE_U8, width * ((blocks + 1) / 2))))
        return fp_no_array(k, "kernels take scales of f32, and packed weights and zero points");

    fp_array weights = {FP_ARRAY_QUANTISED,
                        FP_DTYPE_F32,
                        {2, {fp_int(k->x, depth), fp_int(k->x, width)}},
                        {codes, zeros ? zeros : fp_f32(k, MIDDLE), scales},
                        .block = (uint32_t)block,
                        .rounds_left = params->accuracy_level == IN_8_BITS};
    const fp_array *left = fp_array_at(b, 0);
    const fp_array *result = fp_matmul(k, left, fp_add_array(k, weights), &b->shape);

    return fp_operand_tensor(b, BIAS) ? FP_MAP2(k, ADD, result, fp_expanded(b, BIAS)) : result;
}

static const fp_array *less_zeros(fp_kernel *k, const fp_array *codes, const fp_array *zeros)
{
    return fp_add_array(k, (fp_array){FP_ARRAY_QUANTISED,
                                      FP_DTYPE_I32,
                                      codes->shape,
                                      {codes, zeros ? zeros : fp_f32(k, 0)}});
}

static const fp_array *build_integer_product(fp_op_builder *b)
{
    const fp_array *left = fp_stored_array(b, 0), *right = fp_stored_array(b, 1);
    const fp_array *left_zero = fp_stored_array(b, 2), *zeros = fp_stored_array(b, 3);
    fp_kernel *k = b->k;
    int64_t width;

    if (!left || !right || left->dtype != FP_DTYPE_U8 || !fp_is_among(right->dtype, FP_BYTES) ||
        right->shape.rank != 2 || !fp_as_int(k->x, right->shape.dims[1], &width) ||
        (left_zero && !has_elements(k, left_zero, FP_DTYPE_U8, 1)) ||
        (zeros && !has_elements(k, zeros, right->dtype, 1) &&
         !(zeros->shape.rank == 1 && has_elements(k, zeros, right->dtype, width))))
        return fp_no_array(k, "kernels multiply u8 with one zero point by one matrix of bytes");
    left = less_zeros(k, left, left_zero);
    return fp_matmul(k, left, less_zeros(k, right, zeros), &b->shape);
}

static const fp_array *as_byte(fp_kernel *k, const fp_array *x)
{
    return FP_MAP2(k, AT_MOST, FP_MAP2(k, AT_LEAST, x, fp_f32(k, 0)), fp_f32(k, UINT8_MAX));
}

static const fp_array *build_dynamic_quantize(fp_op_builder *b)
{
    fp_kernel *k = b->k;
    const fp_array *x = fp_array_at(b, 0), *zero = fp_f32(k, 0);
    const fp_array *low = FP_MAP2(k, AT_MOST, fp_reduce(k, FP_REDUCE_MINIMUM, x, ~0U), zero);
    const fp_array *high = FP_MAP2(k, AT_LEAST, fp_reduce(k, FP_REDUCE_MAXIMUM, x, ~0U), zero);
    const fp_array *step = FP_MAP2(k, DIV, FP_MAP2(k, SUB, high, low), fp_f32(k, UINT8_MAX));
    const fp_array *scale = FP_WHERE(k, FP_MAP2(k, EQ, low, high), fp_f32(k, 1), step);

    /* A scale of 0, Inf or NaN gives bytes that no definition has. */
    scale = FP_MAP2(k, MUL, scale, FP_MAP1(k, UNLESS_NAN, FP_MAP2(k, DIV, scale, scale)));

    const fp_array *offset =
        FP_MAP1(k, ROUND, as_byte(k, FP_MAP2(k, SUB, zero, FP_MAP2(k, DIV, low, scale))));
    const fp_array *steps = FP_MAP1(k, ROUND, FP_MAP2(k, DIV, x, scale));

    fp_define_result(b, 1, scale);
    fp_define_result(b, 2, fp_cast(k, offset, FP_DTYPE_U8));
    return fp_cast(k, as_byte(k, FP_MAP2(k, ADD, steps, offset)), FP_DTYPE_U8);
}

const fp_array *fp_build_quantised(fp_op_builder *b)
{
    switch (b->node->op) {
    case FP_OP_QMATMUL:
        return build_nibble_product(b);
    case FP_OP_MATMUL_INTEGER:
        return build_integer_product(b);
    case FP_OP_DYNAMIC_QUANTIZE:
        return build_dynamic_quantize(b);
    default:
        return NULL;
    }
}
