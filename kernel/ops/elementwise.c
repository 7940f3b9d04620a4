/* Arithmetic, comparisons and casts. */
#include <float.h>
#include <math.h>

#include "kernel/builder.h"

enum { MAX_EXPONENT = 8 };

static const struct {
    fp_op op;
    fp_primitive primitive;
    bool swapped;
} plain[] = {
    {FP_OP_NEG, FP_DO_NEG},         {FP_OP_ABS, FP_DO_ABS},
    {FP_OP_SQRT, FP_DO_SQRT},       {FP_OP_FLOOR, FP_DO_FLOOR},
    {FP_OP_ROUND, FP_DO_ROUND},     {FP_OP_NOT, FP_DO_NOT},
    {FP_OP_BITWISE_NOT, FP_DO_NOT}, {FP_OP_EXP, FP_DO_EXP},
    {FP_OP_LOG, FP_DO_LOG},         {FP_OP_TANH, FP_DO_TANH},
    {FP_OP_SIGMOID, FP_DO_SIGMOID}, {FP_OP_ERF, FP_DO_ERF},
    {FP_OP_ADD, FP_DO_ADD},         {FP_OP_SUB, FP_DO_SUB},
    {FP_OP_MUL, FP_DO_MUL},         {FP_OP_DIV, FP_DO_DIV},
    {FP_OP_AND, FP_DO_AND},         {FP_OP_BITWISE_AND, FP_DO_AND},
    {FP_OP_OR, FP_DO_OR},           {FP_OP_BITWISE_OR, FP_DO_OR},
    {FP_OP_XOR, FP_DO_NE},          {FP_OP_EQUAL, FP_DO_EQ},
    {FP_OP_NE, FP_DO_NE},           {FP_OP_LT, FP_DO_LT},
    {FP_OP_LE, FP_DO_LE},           {FP_OP_GT, FP_DO_LT, true},
    {FP_OP_GE, FP_DO_LE, true},     {FP_OP_MULTIPLY_ADD, FP_DO_MUL_ADD},
};

static const fp_array *spell_plain(fp_speller *s)
{
    for (size_t i = 0; i < FP_COUNT_OF(plain); i++) {
        if (plain[i].op != s->node->op)
            continue;

        int count = fp_primitives[plain[i].primitive].operand_count;
        const fp_array *first = fp_stretched(s, plain[i].swapped);
        const fp_array *second = count > 1 ? fp_stretched(s, !plain[i].swapped) : NULL;

        return fp_map(s->b, plain[i].primitive, first, second,
                      count > 2 ? fp_stretched(s, 2) : NULL);
    }
    return NULL;
}

static fp_expr is_one(fp_exprs *x, fp_expr size)
{
    return fp_sub(x, fp_min(x, size, FP_ONE), fp_min(x, FP_ONE, fp_floordiv(x, size, FP_SMALL(2))));
}

/* 1 if only the operand for true runs along the result's last axis that is not 1; else 0. The
 * search for that axis ends where the other two operands do. */
static fp_expr runs_alone(const fp_speller *s)
{
    fp_exprs *x = s->b->x;
    fp_expr alone = FP_NOUGHT;
    int searched = s->shape.rank > 0;

    for (uint32_t slot = 0; slot <= 2; slot += 2)
        if (fp_operand_tensor(s, slot)->type->rank > searched)
            searched = fp_operand_tensor(s, slot)->type->rank;
    for (int back = searched; back > 0; back--) {
        fp_expr size = s->shape.dims[s->shape.rank - back], here = FP_ONE;

        for (uint32_t slot = 0; slot <= 2; slot += 2) {
            const fp_type *type = fp_operand_tensor(s, slot)->type;
            fp_expr own = back > type->rank ? FP_ONE : fp_dim(type, -back);

            here = fp_mul(x, here, own == size ? FP_NOUGHT : is_one(x, own));
        }
        alone = fp_add(x, here, fp_mul(x, is_one(x, size), fp_sub(x, alone, here)));
    }
    return alone;
}

/* Adding 0 turns -0 into 0, and adding -0 changes nothing. */
static const fp_array *unsigned_zero_if(fp_arrays *b, const fp_array *x, fp_expr condition)
{
    if (condition == FP_NOUGHT || condition == FP_ONE)
        return condition == FP_ONE ? fp_shifted(b, x, 0) : x;
    return FP_MAP2(b, ADD, x,
                   FP_CHOOSE(b, FP_MAP2(b, EQ, fp_whole(b, condition), fp_whole(b, FP_ONE)),
                             fp_real(b, 0), fp_real(b, -0.0)));
}

/* ONNX Runtime fills each side with zeros where it is not picked, and merges the two by testing one
 * of them for 0. So that side loses the sign of its zeros. */
static const fp_array *spell_where(fp_speller *s, const fp_array *test)
{
    const fp_array *then = fp_array_at(s, 1), *otherwise = fp_array_at(s, 2);
    fp_arrays *b = s->b;

    if (s->group->is_onnx && then->lanes == FP_LANES_REAL && !b->obstacle) {
        fp_expr alone = runs_alone(s);

        then = unsigned_zero_if(b, then, fp_sub(b->x, FP_ONE, alone));
        otherwise = unsigned_zero_if(b, otherwise, alone);
    }
    return FP_CHOOSE(b, test, fp_stretch(b, then, &s->shape), fp_stretch(b, otherwise, &s->shape));
}

static const fp_array *across_operands(fp_speller *s, fp_primitive on_reals, fp_primitive otherwise)
{
    const fp_array *result = fp_stretched(s, 0);

    for (uint32_t slot = 1; slot < s->node->operand_count; slot++)
        result = fp_map(s->b, result->lanes == FP_LANES_REAL ? on_reals : otherwise, result,
                        fp_stretched(s, slot), NULL);
    return result;
}

static const fp_array *power(fp_arrays *b, const fp_array *x, double exponent)
{
    const fp_array *result = x;

    if (exponent == -1)
        return fp_inverse(b, x);
    if (exponent == 0.5) /* Unlike a root, a power makes +0 of -0 and Inf of -Inf. */
        return FP_CHOOSE(b, FP_MAP2(b, EQ, x, fp_real(b, -INFINITY)), fp_real(b, INFINITY),
                         fp_shifted(b, FP_MAP1(b, SQRT, x), 0));
    if (!(exponent >= 1 && exponent <= MAX_EXPONENT) || exponent != floor(exponent))
        return FP_MAP2(b, POW, x, fp_real(b, exponent));
    if (x->lanes != FP_LANES_REAL) /* The runtime takes integers through floats. */
        return fp_no_array(b, "kernels raise only f32 to a power");
    for (int factors = 1; factors < exponent; factors++)
        result = FP_MAP2(b, MUL, result, x);
    return result;
}

static const fp_array *spell_power(fp_speller *s)
{
    const fp_tensor *given = fp_operand_tensor(s, 1);
    double exponent;

    if (given && given->stage == FP_STAGE_CONSTANT && fp_known_real(s->b->x, given, &exponent))
        return power(s->b, fp_stretched(s, 0), exponent);

    const fp_array *base = fp_stretched(s, 0);

    return FP_MAP2(s->b, POW, base, fp_stretched(s, 1));
}

static const fp_array *spell_cast(fp_speller *s, const fp_array *x)
{
    fp_lanes to;

    if (!fp_lanes_of(fp_output(s->group->graph, s->node, 0)->type->dtype, &to) || to == x->lanes)
        return x;
    if (to == FP_LANES_TRUTH)
        return FP_MAP2(s->b, NE, x, fp_constant(s->b, x->lanes, 0));
    return fp_map(s->b, to == FP_LANES_REAL ? FP_DO_TO_REAL : FP_DO_TO_WHOLE, x, NULL, NULL);
}

static const fp_array *spell_clamp(fp_speller *s, const fp_array *x)
{
    for (uint32_t slot = 1; slot <= 2; slot++) {
        fp_primitive bound = slot == 1 ? FP_DO_AT_LEAST : FP_DO_AT_MOST;

        if (fp_operand_tensor(s, slot))
            x = fp_map(s->b, bound, x, fp_stretched(s, slot), NULL);
        else if (s->group->is_onnx && x->lanes == FP_LANES_REAL) /* Its default is finite. */
            x = fp_map(s->b, bound, x, fp_real(s->b, slot == 1 ? -FLT_MAX : FLT_MAX), NULL);
    }
    return x;
}

static const fp_array *spell_is_inf(fp_speller *s, const fp_array *x)
{
    const fp_is_inf_params *params = s->node->params;
    fp_arrays *b = s->b;

    /* Nothing equals NaN. */
    return FP_MAP2(b, OR, FP_MAP2(b, EQ, x, fp_real(b, params->detect_positive ? INFINITY : NAN)),
                   FP_MAP2(b, EQ, x, fp_real(b, params->detect_negative ? -INFINITY : NAN)));
}

static const fp_array *spell_batch_norm(fp_speller *s, const fp_array *x)
{
    const fp_batch_norm_params *params = s->node->params;
    const fp_array *given[4];
    fp_arrays *b = s->b;

    if (params->training_mode || !params->spatial || x->shape.rank < 2)
        return NULL;
    for (uint32_t i = 0; i < FP_COUNT_OF(given); i++)
        given[i] = fp_along_axis(s, fp_array_at(s, i + 1), 1, x->shape.rank);

    const fp_array *spread = fp_shifted(b, given[3], params->epsilon);
    const fp_array *scale = FP_MAP2(b, MUL, fp_inverse(b, FP_MAP1(b, SQRT, spread)), given[0]);
    const fp_array *shift = FP_MAP2(b, SUB, given[1], FP_MAP2(b, MUL, given[2], scale));

    return FP_MAP2(b, ADD, FP_MAP2(b, MUL, x, scale), shift);
}

static const fp_array *spell_composed(fp_speller *s, const fp_array *x)
{
    const void *p = s->node->params;
    fp_arrays *b = s->b;

    switch (s->node->op) {
    case FP_OP_SQR:
        return FP_MAP2(b, MUL, x, x);
    case FP_OP_RECIP:
        return fp_inverse(b, x);
    case FP_OP_RSQRT:
        return fp_inverse(b, FP_MAP1(b, SQRT, x));
    case FP_OP_CEIL:
        return FP_MAP1(b, NEG, FP_MAP1(b, FLOOR, FP_MAP1(b, NEG, x)));
    case FP_OP_SIGN:
        return FP_CHOOSE(
            b, FP_MAP2(b, LT, x, fp_real(b, 0)), fp_real(b, -1),
            FP_CHOOSE(b, FP_MAP2(b, LT, fp_real(b, 0), x), fp_real(b, 1), FP_MAP1(b, ABS, x)));
    case FP_OP_IS_NAN:
        return FP_MAP2(b, NE, x, x);
    case FP_OP_IS_INF:
        return spell_is_inf(s, x);
    case FP_OP_POW:
        return spell_power(s);
    case FP_OP_POWI:
        return power(b, x, (double)((const fp_powi_params *)p)->exp);
    case FP_OP_MAXIMUM:
        return across_operands(s, FP_DO_MAXIMUM, FP_DO_AT_LEAST);
    case FP_OP_MINIMUM:
        return across_operands(s, FP_DO_MINIMUM, FP_DO_AT_MOST);
    case FP_OP_SUM:
        return across_operands(s, FP_DO_ADD, FP_DO_ADD);
    case FP_OP_MEAN:
        return FP_MAP2(b, DIV, across_operands(s, FP_DO_ADD, FP_DO_ADD),
                       fp_real(b, s->node->operand_count));
    case FP_OP_WHERE:
        return spell_where(s, x);
    case FP_OP_MASKED_FILL:
        return FP_CHOOSE(b, fp_stretched(s, 1),
                         fp_constant(b, x->lanes, ((const fp_fill_params *)p)->value), x);
    case FP_OP_CAST:
    case FP_OP_CAST_LIKE:
        return spell_cast(s, x);
    case FP_OP_AFFINE:
        return FP_MAP2(b, ADD, FP_MAP2(b, MUL, x, fp_real(b, ((const fp_affine_params *)p)->mul)),
                       fp_real(b, ((const fp_affine_params *)p)->add));
    case FP_OP_CLAMP:
        return spell_clamp(s, x);
    case FP_OP_BATCH_NORM:
        return spell_batch_norm(s, x);
    default:
        return NULL;
    }
}

const fp_array *fp_spell_elementwise(fp_speller *s)
{
    if (!fp_op_is(s->node->op, FP_TRAIT_MAP))
        return NULL;

    const fp_array *result = spell_plain(s);

    if (!result)
        result = spell_composed(s, fp_stretched(s, 0));
    if (result && fp_output(s->group->graph, s->node, 0)->type->dtype == FP_DTYPE_I32)
        return FP_MAP1(s->b, WRAP, result);
    return result;
}
