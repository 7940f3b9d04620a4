/* Elementwise operations on followed elements.
 *
 * Known floats are computed as a runtime would, rounding after each step. A symbolic size that is
 * cast to f32 or f64 is expected to fit the mantissa; it stays a ratio for as long as no step
 * rounds, and one last step may round if only the floor or ceiling of its result is taken. */
#include <math.h>

#include "ir/shape/values.h"

static const fp_element unknown;

static bool holds_sizes(fp_dtype dtype)
{
    return dtype == FP_DTYPE_F32 || dtype == FP_DTYPE_F64;
}

static fp_element real_in(fp_dtype dtype, double value)
{
    bool modelled = fp_dtype_is_float(dtype) && fp_dtype_bits(dtype) >= 16;

    return modelled ? fp_real_element(fp_dtype_round(dtype, value)) : unknown;
}

/* Unknown if the value might wrap. Symbolic sizes are taken to fit 32 bits. */
static fp_element integer_in(fp_site *s, fp_dtype dtype, fp_expr value)
{
    unsigned bits = fp_dtype_bits(dtype);
    bool is_signed = fp_dtype_class_of(dtype) == FP_CLASS_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - bits + is_signed);
    fp_expr lowest = is_signed ? fp_int(s->x, -(int64_t)highest - 1) : FP_NOUGHT;
    fp_expr top = fp_count(s->x, highest);
    bool fits = bits >= 32 ? !fp_proves_lt(s->x, top, value) && !fp_proves_lt(s->x, value, lowest)
                           : fp_at_least(s, top, value) && fp_at_least(s, value, lowest);

    if (!fits || (!is_signed && !fp_at_least(s, value, FP_NOUGHT)))
        return unknown;
    return fp_whole_element(value);
}

static fp_element ratio_in(fp_site *s, fp_dtype dtype, fp_ratio ratio)
{
    int64_t above, below;

    if (fp_as_int(s->x, ratio.above, &above) && fp_as_int(s->x, ratio.below, &below) && below != 0)
        return fp_fits_double(s->x, ratio.above) ? real_in(dtype, (double)above / (double)below)
                                                 : unknown;
    if (!holds_sizes(dtype) || !fp_is_known(ratio.above) || !fp_may_assume(s))
        return unknown;

    fp_expr whole = fp_exact_div(s->x, ratio.above, ratio.below);
    /* A product with a rounded factor is only close to whole, and a divisor might be zero. */
    bool exact = fp_as_int(s->x, ratio.below, &below) && below > 0 && (below & (below - 1)) == 0;

    return exact && fp_is_known(whole) ? fp_whole_element(whole) : (fp_element){.ratio = ratio};
}

/* The ratio, if no rounding has gone into it. */
static fp_ratio unrounded(fp_site *s, fp_element element)
{
    fp_ratio ratio = fp_exact_ratio(s->x, element);
    uint64_t below;

    return fp_as_count(s->x, ratio.below, &below) && (below & (below - 1)) == 0 ? ratio
                                                                                : (fp_ratio){0};
}

static fp_expr negated(fp_site *s, fp_expr value)
{
    return fp_scale(s->x, -1, value);
}

/* Towards zero, as in C. */
static fp_expr truncated_quotient(fp_site *s, fp_expr a, fp_expr b)
{
    if (!fp_at_least(s, b, FP_NOUGHT)) {
        if (!fp_at_least(s, FP_NOUGHT, b))
            return FP_UNKNOWN;
        a = negated(s, a);
        b = negated(s, b);
    }

    fp_expr exact = fp_exact_div(s->x, a, b);

    if (fp_is_known(exact))
        return exact;
    if (fp_at_least(s, a, FP_NOUGHT))
        return fp_floordiv(s->x, a, b);
    return fp_sub(s->x, fp_floordiv(s->x, fp_positive_part(s, a), b),
                  fp_floordiv(s->x, fp_positive_part(s, negated(s, a)), b));
}

static fp_expr differs(fp_site *s, fp_expr a, fp_expr b)
{
    return fp_add(s->x, fp_less(s, a, b), fp_less(s, b, a));
}

static fp_expr whole_power(fp_site *s, fp_expr base, fp_expr exponent)
{
    fp_expr power = FP_ONE;
    uint64_t count;

    if (!fp_as_count(s->x, exponent, &count) || count >= 64)
        return FP_UNKNOWN;
    while (count-- > 0)
        power = fp_mul(s->x, power, base);
    return power;
}

static fp_expr combine_wholes(fp_site *s, fp_op op, fp_expr a, fp_expr b)
{
    fp_exprs *x = s->x;

    switch (op) {
    case FP_OP_ADD:
    case FP_OP_SUM:
        return fp_add(x, a, b);
    case FP_OP_SUB:
        return fp_sub(x, a, b);
    case FP_OP_MUL:
        return fp_mul(x, a, b);
    case FP_OP_DIV:
        return truncated_quotient(s, a, b);
    case FP_OP_REM:
        if (((const fp_rem_params *)s->node->params)->fmod)
            return fp_sub(x, a, fp_mul(x, b, truncated_quotient(s, a, b)));
        return fp_mod(x, a, b);
    case FP_OP_POW:
        return whole_power(s, a, b);
    case FP_OP_MAXIMUM:
        return fp_at_least(s, a, b) ? a : fp_at_least(s, b, a) ? b : fp_max(x, a, b);
    case FP_OP_MINIMUM:
        return fp_at_least(s, a, b) ? b : fp_at_least(s, b, a) ? a : fp_min(x, a, b);
    default:
        return FP_UNKNOWN;
    }
}

static fp_element combine_integers(fp_site *s, fp_op op, fp_dtype dtype, fp_expr a, fp_expr b)
{
    fp_expr value = combine_wholes(s, op, a, b);

    /* Runtimes raise integers to a power as doubles. */
    if (op == FP_OP_POW && !fp_fits_double(s->x, value))
        return unknown;
    if (op != FP_OP_SUB && fp_at_least(s, b, FP_NOUGHT) &&
        (fp_at_least(s, a, FP_NOUGHT) ||
         (op == FP_OP_REM && !((const fp_rem_params *)s->node->params)->fmod)))
        fp_note_size(s, value);
    return integer_in(s, dtype, value);
}

static fp_element combine_reals(fp_op op, fp_dtype dtype, double a, double b)
{
    switch (op) {
    case FP_OP_ADD:
    case FP_OP_SUM:
        return real_in(dtype, a + b);
    case FP_OP_SUB:
        return real_in(dtype, a - b);
    case FP_OP_MUL:
        return real_in(dtype, a * b);
    case FP_OP_DIV:
        return real_in(dtype, a / b);
    case FP_OP_POW:
        return real_in(dtype, pow(a, b));
    case FP_OP_MAXIMUM:
    case FP_OP_MINIMUM:
        /* Runtimes differ on NaN, and on which of two zeros they keep. */
        if (isunordered(a, b) || (a == b && !signbit(a) != !signbit(b)))
            return unknown;
        return real_in(dtype, (a < b) == (op == FP_OP_MAXIMUM) ? b : a);
    default:
        return unknown;
    }
}

static fp_ratio factor_of(fp_site *s, fp_dtype dtype, fp_element element)
{
    fp_ratio ratio = unrounded(s, element);

    if (ratio.above == FP_UNKNOWN && element.is_real && dtype == FP_DTYPE_F32)
        return fp_scale_ratio(s->x, element.real);
    return ratio;
}

static fp_element combine_ratios(fp_site *s, fp_op op, fp_dtype dtype, fp_element a, fp_element b)
{
    fp_exprs *x = s->x;
    fp_ratio p = op == FP_OP_MUL ? factor_of(s, dtype, a) : unrounded(s, a);
    fp_ratio q = op == FP_OP_MUL ? factor_of(s, dtype, b) : unrounded(s, b);
    fp_expr left = fp_mul(x, p.above, q.below), right = fp_mul(x, q.above, p.below);
    fp_expr below = fp_mul(x, p.below, q.below);

    switch (op) {
    case FP_OP_MUL:
        return ratio_in(s, dtype, (fp_ratio){fp_mul(x, p.above, q.above), below});
    case FP_OP_DIV:
        return fp_at_least(s, right, FP_NOUGHT) ? ratio_in(s, dtype, (fp_ratio){left, right})
                                                : unknown;
    case FP_OP_ADD:
    case FP_OP_SUB:
    case FP_OP_MAXIMUM:
    case FP_OP_MINIMUM:
        return ratio_in(s, dtype, (fp_ratio){combine_wholes(s, op, left, right), below});
    default:
        return unknown;
    }
}

/* On 0 and 1. One operand may settle the result though the other is unknown. */
static fp_expr combine_truths(fp_site *s, fp_op op, fp_expr a, fp_expr b)
{
    switch (op) {
    case FP_OP_AND:
    case FP_OP_MINIMUM:
        return a == FP_NOUGHT || b == FP_NOUGHT ? FP_NOUGHT : fp_min(s->x, a, b);
    case FP_OP_OR:
    case FP_OP_MAXIMUM:
        return a == FP_ONE || b == FP_ONE ? FP_ONE : fp_max(s->x, a, b);
    case FP_OP_XOR:
        return differs(s, a, b);
    default:
        return FP_UNKNOWN;
    }
}

fp_element fp_combine(fp_site *s, fp_op op, fp_dtype dtype, fp_element a, fp_element b)
{
    if (fp_dtype_is_integral(dtype)) {
        fp_expr left = fp_whole_value(s->x, a), right = fp_whole_value(s->x, b);

        if (dtype == FP_DTYPE_BOOL)
            return fp_whole_element(combine_truths(s, op, left, right));
        return combine_integers(s, op, dtype, left, right);
    }
    if (a.is_real && b.is_real)
        return combine_reals(op, dtype, a.real, b.real);
    return combine_ratios(s, op, dtype, a, b);
}

static fp_expr is_less(fp_site *s, fp_element a, fp_element b)
{
    if (a.is_real && b.is_real)
        return isunordered(a.real, b.real) ? FP_UNKNOWN : FP_SMALL(a.real < b.real);

    fp_ratio p = unrounded(s, a), q = unrounded(s, b);

    return fp_less(s, fp_mul(s->x, p.above, q.below), fp_mul(s->x, q.above, p.below));
}

static fp_element compare(fp_site *s, fp_op op, fp_element a, fp_element b)
{
    bool when_less = op == FP_OP_LT || op == FP_OP_GE || op == FP_OP_NE || op == FP_OP_EQUAL;
    bool when_greater = op != FP_OP_LT && op != FP_OP_GE;
    bool inverted = op == FP_OP_GE || op == FP_OP_LE || op == FP_OP_EQUAL;
    fp_expr holds = fp_add(s->x, when_less ? is_less(s, a, b) : FP_NOUGHT,
                           when_greater ? is_less(s, b, a) : FP_NOUGHT);

    return fp_whole_element(inverted ? fp_sub(s->x, FP_ONE, holds) : holds);
}

static fp_element zero_like(fp_element element)
{
    return element.is_real ? fp_real_element(0) : fp_whole_element(FP_NOUGHT);
}

static fp_element cast(fp_site *s, fp_dtype to, fp_element a)
{
    if (to == FP_DTYPE_BOOL)
        return compare(s, FP_OP_NE, a, zero_like(a));
    if (!fp_dtype_is_integral(to))
        return a.is_real ? real_in(to, a.real) : ratio_in(s, to, a.ratio);
    if (a.is_real)
        return integer_in(s, to, fp_whole_value(s->x, fp_real_element(trunc(a.real))));
    return integer_in(s, to, truncated_quotient(s, a.ratio.above, a.ratio.below));
}

static fp_element map_real(fp_op op, fp_dtype dtype, double a)
{
    switch (op) {
    case FP_OP_NEG:
        return real_in(dtype, -a);
    case FP_OP_ABS:
        return real_in(dtype, fabs(a));
    case FP_OP_SQRT:
        return real_in(dtype, sqrt(a));
    case FP_OP_RSQRT:
        return real_in(dtype, 1 / sqrt(a));
    case FP_OP_RECIP:
        return real_in(dtype, 1 / a);
    case FP_OP_FLOOR:
        return real_in(dtype, floor(a));
    case FP_OP_CEIL:
        return real_in(dtype, ceil(a));
    case FP_OP_ROUND:
        return real_in(dtype, nearbyint(a));
    default:
        return unknown;
    }
}

static fp_element map_ratio(fp_site *s, fp_op op, fp_dtype dtype, fp_element a)
{
    fp_element zero = fp_whole_element(FP_NOUGHT);
    fp_ratio exact = unrounded(s, a);

    switch (op) {
    case FP_OP_NEG:
        return fp_combine(s, FP_OP_SUB, dtype, zero, a);
    case FP_OP_ABS:
        return fp_combine(s, FP_OP_MAXIMUM, dtype, a, fp_combine(s, FP_OP_SUB, dtype, zero, a));
    case FP_OP_NOT:
        return fp_whole_element(fp_sub(s->x, FP_ONE, exact.above));
    case FP_OP_SIGN:
        return cast(s, dtype,
                    fp_whole_element(fp_sub(s->x, is_less(s, zero, a), is_less(s, a, zero))));
    case FP_OP_FLOOR:
        return cast(s, dtype, fp_whole_element(fp_floordiv(s->x, a.ratio.above, a.ratio.below)));
    case FP_OP_CEIL:
        return cast(s, dtype, fp_whole_element(fp_ceildiv(s->x, a.ratio.above, a.ratio.below)));
    default:
        return unknown;
    }
}

static fp_element where(fp_site *s, fp_element condition, fp_element a, fp_element b)
{
    fp_expr truth = fp_whole_value(s->x, condition);

    /* ONNX Runtime turns a -0 of the first operand into 0. */
    if (truth == FP_ONE)
        return fp_is_negative_zero(a) ? unknown : a;
    if (truth == FP_NOUGHT)
        return b;
    if (!fp_dtype_is_integral(fp_in(s, 1)->dtype))
        return unknown;
    return fp_whole_element(fp_choose(s->x, truth, a.ratio.above, b.ratio.above));
}

/* An omitted bound is a finite number in ONNX and no bound in PyTorch, which tells on an infinity.
 */
static fp_element bounded(fp_site *s, fp_dtype dtype, fp_element a, uint32_t slot,
                          const fp_cursor *position)
{
    bool is_lower = slot == 1;

    if (!fp_given(s, slot))
        return a.is_real && a.real == (is_lower ? -INFINITY : INFINITY) ? unknown : a;
    return fp_combine(s, is_lower ? FP_OP_MAXIMUM : FP_OP_MINIMUM, dtype, a,
                      fp_in_element(s, slot, position));
}

static fp_element mapped_element(fp_site *s, const fp_cursor *position, const void *context)
{
    fp_op op = s->node->op;
    fp_dtype dtype = fp_output(s->graph, s->node, 0)->type->dtype;
    fp_element a = fp_in_element(s, 0, position);

    (void)context;
    switch (op) {
    case FP_OP_CAST:
    case FP_OP_CAST_LIKE:
        return cast(s, dtype, a);
    case FP_OP_EQUAL:
    case FP_OP_NE:
    case FP_OP_LT:
    case FP_OP_LE:
    case FP_OP_GT:
    case FP_OP_GE:
        return compare(s, op, a, fp_in_element(s, 1, position));
    case FP_OP_WHERE:
        return where(s, a, fp_in_element(s, 1, position), fp_in_element(s, 2, position));
    case FP_OP_SQR:
        return fp_combine(s, FP_OP_MUL, dtype, a, a);
    case FP_OP_RELU:
        return fp_combine(s, FP_OP_MAXIMUM, dtype, zero_like(a), a);
    case FP_OP_CLAMP:
        return bounded(s, dtype, bounded(s, dtype, a, 1, position), 2, position);
    default:
        break;
    }
    if (fp_ops[op].max_operands == 1)
        return a.is_real ? map_real(op, dtype, a.real) : map_ratio(s, op, dtype, a);
    if (s->node->operand_count == 1 && fp_ops[op].max_operands != FP_ANY_COUNT)
        return unknown;
    if (op == FP_OP_SUM && s->node->operand_count > 2 && fp_dtype_is_float(dtype))
        return unknown; /* it rounds by the order in which a runtime adds */
    for (uint32_t i = 1; i < s->node->operand_count; i++)
        a = fp_combine(s, op, dtype, a, fp_in_element(s, i, position));
    return a;
}

/* Any unknown float may be NaN, so no other operand can settle the result. */
static bool is_float_of_unknown(const fp_site *s)
{
    const fp_tensor *result = fp_output(s->graph, s->node, 0);

    if (!result || !fp_dtype_is_float(result->type->dtype) || s->node->op == FP_OP_WHERE ||
        s->node->op == FP_OP_CAST_LIKE)
        return false;
    for (uint32_t i = 0; i < s->node->operand_count; i++)
        if (fp_given(s, i) && !fp_values_of(fp_input(s->graph, s->node, i)))
            return true;
    return false;
}

void fp_follow_map(fp_site *s)
{
    if (fp_op_is(s->node->op, FP_TRAIT_MAP) && !is_float_of_unknown(s))
        fp_follow(s, 0, mapped_element, NULL);
}
