/* Arithmetic, comparisons and casts. */
#include <math.h>

#include "kernel/builder.h"

enum { MAX_EXPONENT = 8 };

static const struct {
    fp_op op;
    fp_primitive primitive;
    bool swapped;
} plain[] = {
    {FP_OP_NEG, FP_DO_NEG},
    {FP_OP_ABS, FP_DO_ABS},
    {FP_OP_SQRT, FP_DO_SQRT},
    {FP_OP_FLOOR, FP_DO_FLOOR},
    {FP_OP_ROUND, FP_DO_ROUND},
    {FP_OP_NOT, FP_DO_NOT},
    {FP_OP_BITWISE_NOT, FP_DO_NOT},
    {FP_OP_EXP, FP_DO_EXP},
    {FP_OP_LOG, FP_DO_LOG},
    {FP_OP_TANH, FP_DO_TANH},
    {FP_OP_SIGMOID, FP_DO_SIGMOID},
    {FP_OP_ERF, FP_DO_ERF},
    {FP_OP_ADD, FP_DO_ADD},
    {FP_OP_SUB, FP_DO_SUB},
    {FP_OP_MUL, FP_DO_MUL},
    {FP_OP_AND, FP_DO_AND},
    {FP_OP_BITWISE_AND, FP_DO_AND},
    {FP_OP_OR, FP_DO_OR},
    {FP_OP_BITWISE_OR, FP_DO_OR},
    {FP_OP_XOR, FP_DO_NE},
    {FP_OP_EQUAL, FP_DO_EQ},
    {FP_OP_NE, FP_DO_NE},
    {FP_OP_LT, FP_DO_LT},
    {FP_OP_LE, FP_DO_LE},
    {FP_OP_GT, FP_DO_LT, true},
    {FP_OP_GE, FP_DO_LE, true},
    {FP_OP_MULTIPLY_ADD, FP_DO_MUL_ADD},
    {FP_OP_WHERE, FP_DO_WHERE},
    {FP_OP_SIN, FP_DO_SIN},
    {FP_OP_COS, FP_DO_COS},
};

static const fp_array *build_plain(fp_op_builder *b)
{
    for (size_t i = 0; i < FP_COUNT_OF(plain); i++) {
        if (plain[i].op != b->node->op)
            continue;

        int count = fp_primitives[plain[i].primitive].operand_count;
        const fp_array *first = fp_expanded(b, plain[i].swapped);
        const fp_array *second = count > 1 ? fp_expanded(b, !plain[i].swapped) : NULL;

        return fp_map(b->k, plain[i].primitive, first, second,
                      count > 2 ? fp_expanded(b, 2) : NULL);
    }
    return NULL;
}

static const fp_array *across_operands(fp_op_builder *b, fp_primitive on_floats,
                                       fp_primitive otherwise)
{
    const fp_array *result = fp_expanded(b, 0);

    for (uint32_t slot = 1; slot < b->node->operand_count; slot++)
        result = fp_map(b->k, result->dtype == FP_DTYPE_F32 ? on_floats : otherwise, result,
                        fp_expanded(b, slot), NULL);
    return result;
}

static const fp_array *power(fp_kernel *k, const fp_array *x, double exponent)
{
    const fp_array *result = x;

    if (exponent == -1)
        return fp_inverse(k, x);
    if (exponent == 0.5) /* Unlike a root, a power makes +0 of -0 and Inf of -Inf. */
        return FP_WHERE(k, FP_MAP2(k, EQ, x, fp_f32(k, -INFINITY)), fp_f32(k, INFINITY),
                        fp_shifted(k, FP_MAP1(k, SQRT, x), 0));
    if (!(exponent >= 1 && exponent <= MAX_EXPONENT) || exponent != floor(exponent))
        return FP_MAP2(k, POW, x, fp_f32(k, exponent));
    if (x->dtype != FP_DTYPE_F32) /* The runtime takes integers through floats. */
        return fp_no_array(k, "kernels raise only f32 to a power");
    for (int factors = 1; factors < exponent; factors++)
        result = FP_MAP2(k, MUL, result, x);
    return result;
}

static const fp_array *build_power(fp_op_builder *b)
{
    const fp_tensor *given = fp_operand_tensor(b, 1);
    double exponent;

    if (given && given->stage == FP_STAGE_CONSTANT && fp_known_real(b->k->x, given, &exponent))
        return power(b->k, fp_expanded(b, 0), exponent);

    const fp_array *base = fp_expanded(b, 0);

    return FP_MAP2(b->k, POW, base, fp_expanded(b, 1));
}

/* Of integers. With `fmod` it has the dividend's sign, and otherwise the divisor's. */
static const fp_array *build_remainder(fp_op_builder *b, const fp_array *x)
{
    fp_kernel *k = b->k;
    const fp_array *divisor = fp_expanded(b, 1);
    const fp_array *rest =
        FP_MAP2(k, SUB, x, FP_MAP2(k, MUL, FP_MAP2(k, QUOTIENT, x, divisor), divisor));

    if (((const fp_rem_params *)b->node->params)->fmod)
        return rest;

    const fp_array *zero = fp_constant(k, x->dtype, 0),
                   *is_negative = FP_MAP2(k, LT, divisor, zero);
    const fp_array *is_below = FP_MAP2(k, LT, rest, zero), *is_above = FP_MAP2(k, LT, zero, rest);
    const fp_array *has_other_sign = FP_WHERE(k, is_negative, is_above, is_below);

    return FP_WHERE(k, has_other_sign, FP_MAP2(k, ADD, rest, divisor), rest);
}

static const fp_array *build_cast(fp_op_builder *b, const fp_array *x)
{
    fp_dtype to = fp_output(b->graph, b->node, 0)->type->dtype;

    if (to == FP_DTYPE_BOOL && x->dtype != to)
        return FP_MAP2(b->k, NE, x, fp_constant(b->k, x->dtype, 0));
    return fp_cast(b->k, x, fp_working_dtype(b->k, to));
}

static const fp_array *build_clamp(fp_op_builder *b, const fp_array *x)
{
    if (fp_operand_tensor(b, 1))
        x = FP_MAP2(b->k, AT_LEAST, x, fp_expanded(b, 1));
    return fp_operand_tensor(b, 2) ? FP_MAP2(b->k, AT_MOST, x, fp_expanded(b, 2)) : x;
}

static const fp_array *build_is_inf(fp_op_builder *b, const fp_array *x)
{
    const fp_is_inf_params *params = b->node->params;
    fp_kernel *k = b->k;

    /* Nothing equals NaN. */
    return FP_MAP2(k, OR, FP_MAP2(k, EQ, x, fp_f32(k, params->detect_positive ? INFINITY : NAN)),
                   FP_MAP2(k, EQ, x, fp_f32(k, params->detect_negative ? -INFINITY : NAN)));
}

static const fp_array *build_batch_norm(fp_op_builder *b, const fp_array *x)
{
    const fp_batch_norm_params *params = b->node->params;
    const fp_array *given[4];
    fp_kernel *k = b->k;

    if (params->training_mode || !params->spatial || x->shape.rank < 2)
        return NULL;
    for (uint32_t i = 0; i < FP_COUNT_OF(given); i++)
        given[i] = fp_along_axis(b, fp_array_at(b, i + 1), 1, x->shape.rank);

    const fp_array *spread = fp_shifted(k, given[3], params->epsilon);
    const fp_array *scale = FP_MAP2(k, MUL, fp_inverse(k, FP_MAP1(k, SQRT, spread)), given[0]);
    const fp_array *shift = FP_MAP2(k, SUB, given[1], FP_MAP2(k, MUL, given[2], scale));

    return FP_MAP2(k, ADD, FP_MAP2(k, MUL, x, scale), shift);
}

static const fp_array *build_composed(fp_op_builder *b, const fp_array *x)
{
    const void *p = b->node->params;
    fp_kernel *k = b->k;

    switch (b->node->op) {
    case FP_OP_DIV:
        return fp_map(k, fp_is_among(x->dtype, FP_INTEGERS) ? FP_DO_QUOTIENT : FP_DO_DIV, x,
                      fp_expanded(b, 1), NULL);
    case FP_OP_REM:
        return build_remainder(b, x);
    case FP_OP_SQR:
        return FP_MAP2(k, MUL, x, x);
    case FP_OP_RECIP:
        return fp_inverse(k, x);
    case FP_OP_RSQRT:
        return fp_inverse(k, FP_MAP1(k, SQRT, x));
    case FP_OP_CEIL:
        return FP_MAP1(k, NEG, FP_MAP1(k, FLOOR, FP_MAP1(k, NEG, x)));
    case FP_OP_SIGN:
        return FP_WHERE(
            k, FP_MAP2(k, LT, x, fp_f32(k, 0)), fp_f32(k, -1),
            FP_WHERE(k, FP_MAP2(k, LT, fp_f32(k, 0), x), fp_f32(k, 1), FP_MAP1(k, ABS, x)));
    case FP_OP_IS_NAN:
        return FP_MAP2(k, NE, x, x);
    case FP_OP_IS_INF:
        return build_is_inf(b, x);
    case FP_OP_POW:
        return build_power(b);
    case FP_OP_POWI:
        return power(k, x, (double)((const fp_powi_params *)p)->exp);
    case FP_OP_MAXIMUM:
        return across_operands(b, FP_DO_MAXIMUM, FP_DO_AT_LEAST);
    case FP_OP_MINIMUM:
        return across_operands(b, FP_DO_MINIMUM, FP_DO_AT_MOST);
    case FP_OP_SUM:
        return across_operands(b, FP_DO_ADD, FP_DO_ADD);
    case FP_OP_MEAN:
        return FP_MAP2(k, DIV, across_operands(b, FP_DO_ADD, FP_DO_ADD),
                       fp_f32(k, b->node->operand_count));
    case FP_OP_MASKED_FILL:
        return FP_WHERE(k, fp_expanded(b, 1),
                        fp_constant(k, x->dtype, ((const fp_fill_params *)p)->value), x);
    case FP_OP_CAST:
    case FP_OP_CAST_LIKE:
        return build_cast(b, x);
    case FP_OP_AFFINE:
        return FP_MAP2(k, ADD, FP_MAP2(k, MUL, x, fp_f32(k, ((const fp_affine_params *)p)->mul)),
                       fp_f32(k, ((const fp_affine_params *)p)->add));
    case FP_OP_CLAMP:
        return build_clamp(b, x);
    case FP_OP_BATCH_NORM:
        return build_batch_norm(b, x);
    default:
        return NULL;
    }
}

const fp_array *fp_build_elementwise(fp_op_builder *b)
{
    if (!fp_op_is(b->node->op, FP_TRAIT_MAP))
        return NULL;

    const fp_array *result = build_plain(b);

    return result ? result : build_composed(b, fp_expanded(b, 0));
}
