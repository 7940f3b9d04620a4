/* Division. A floor division that remains has a reduced numerator, so equal ones share an atom. */
#include "ir/expr/polynomial.h"

static fp_wide gcd(fp_wide a, fp_wide b)
{
    while (b != 0) {
        fp_wide remainder = a % b;

        a = b;
        b = remainder;
    }
    return a < 0 ? -a : a;
}

/* By degree, then by atoms: an order that multiplication keeps, as long division needs. */
static bool leads(fp_ids a, fp_ids b)
{
    if (a.count != b.count)
        return a.count > b.count;
    for (uint32_t i = 0; i < a.count; i++)
        if (a.items[i] != b.items[i])
            return a.items[i] < b.items[i];
    return false;
}

static fp_term leading_term(const fp_exprs *x, fp_expr e)
{
    fp_term storage;
    fp_terms terms = fp_terms_of(x, e, &storage);
    fp_term best = terms.items[0];

    for (uint32_t i = 1; i < terms.count; i++)
        if (leads(fp_factors(x, terms.items[i].monomial), fp_factors(x, best.monomial)))
            best = terms.items[i];
    return best;
}

static fp_expr divide_terms(fp_exprs *x, fp_term a, fp_term b)
{
    fp_ids above = fp_factors(x, a.monomial), below = fp_factors(x, b.monomial);
    uint32_t left[FP_MAX_DEGREE];
    uint32_t count = 0, cancelled = 0;

    for (uint32_t i = 0; i < above.count; i++) {
        if (cancelled < below.count && above.items[i] == below.items[cancelled])
            cancelled++;
        else
            left[count++] = above.items[i];
    }
    if (cancelled < below.count || a.coefficient % b.coefficient != 0)
        return FP_UNKNOWN;
    return fp_term_expr(x, a.coefficient / b.coefficient, (fp_ids){left, count});
}

fp_expr fp_exact_div(fp_exprs *x, fp_expr a, fp_expr b)
{
    fp_expr quotient = FP_NOUGHT;

    if (!fp_is_known(a) || !fp_is_known(b))
        return fp_not_known(a, b);
    if (b == FP_NOUGHT)
        return FP_UNKNOWN;

    fp_term divisor = leading_term(x, b);

    for (int step = 0; a != FP_NOUGHT; step++) {
        fp_expr part = divide_terms(x, leading_term(x, a), divisor);

        quotient = fp_add(x, quotient, part);
        a = fp_sub(x, a, fp_mul(x, part, b));
        if (!fp_is_known(a) || step == FP_MAX_TERMS)
            return FP_UNKNOWN;
    }
    return quotient;
}

static fp_expr divide_by_constant(fp_exprs *x, fp_expr a, fp_wide divisor);

/* Whether the symbols' coefficients are nearer to the divisor than to 0. */
static bool leans_high(fp_terms terms, fp_wide divisor)
{
    fp_wide lean = 0;

    for (uint32_t i = 0; i < terms.count; i++)
        if (terms.items[i].monomial != FP_UNIT_MONOMIAL)
            lean += 2 * terms.items[i].coefficient - divisor;
    return lean > 0;
}

/* `a` is known, and each of its coefficients is in [0, divisor). */
static fp_expr divide_remainder(fp_exprs *x, fp_expr a, fp_wide divisor)
{
    fp_interval range = fp_summary_of(x, a).range;
    fp_term storage;
    fp_terms terms = fp_terms_of(x, a, &storage);
    fp_wide common = divisor;

    if (range.low >= 0 && range.high < divisor)
        return FP_NOUGHT;
    /* a // d = -((d - 1 - a) // d), so that rounding n up and down both come to n's own floor. */
    if (leans_high(terms, divisor))
        return fp_scale(
            x, -1, divide_by_constant(x, fp_sub(x, fp_wide_constant(x, divisor - 1), a), divisor));
    for (uint32_t i = 0; i < terms.count; i++) {
        uint32_t id = fp_sole_atom(x, &terms.items[i]);
        fp_wide inner;

        if (terms.items[i].monomial != FP_UNIT_MONOMIAL)
            common = gcd(common, terms.items[i].coefficient);
        if (id == FP_NONE || terms.items[i].coefficient != 1)
            continue;

        /* (p // k + rest) // d = (p + k * rest) // (k * d): a stack of strides stays one atom. */
        fp_atom atom = fp_atom_at(x, id);

        if (atom.kind == FP_ATOM_FLOORDIV && fp_as_wide(x, atom.b, &inner) && inner <= INT32_MAX &&
            divisor <= INT32_MAX) {
            fp_expr rest = fp_sub(x, a, fp_atom_expr(x, atom));

            return divide_by_constant(x, fp_add(x, atom.a, fp_mul(x, atom.b, rest)),
                                      inner * divisor);
        }
    }
    if (common > 1)
        return divide_by_constant(x, divide_by_constant(x, a, common), divisor / common);
    return fp_atom_expr(x, (fp_atom){FP_ATOM_FLOORDIV, a, fp_wide_constant(x, divisor)});
}

static fp_expr divide_by_constant(fp_exprs *x, fp_expr a, fp_wide divisor)
{
    if (!fp_is_known(a) || divisor == 1)
        return a;

    fp_term storage;
    fp_terms terms = fp_terms_of(x, a, &storage);
    fp_expr divisor_expr = fp_wide_constant(x, divisor);
    fp_expr whole = FP_NOUGHT;

    for (uint32_t i = 0; i < terms.count; i++) {
        fp_wide part = fp_wide_floordiv(terms.items[i].coefficient, divisor);

        whole = fp_add(x, whole, fp_term_expr(x, part, fp_factors(x, terms.items[i].monomial)));
    }

    fp_expr remainder = fp_sub(x, a, fp_mul(x, whole, divisor_expr));

    if (!fp_is_known(remainder))
        return remainder;
    return fp_add(x, whole, divide_remainder(x, remainder, divisor));
}

/* Divides both by what all their terms share. It is not zero, or the division would fail. */
static void cancel_common_factors(fp_exprs *x, fp_expr *a, fp_expr *b)
{
    fp_ids factors = fp_factors(x, leading_term(x, *b).monomial);
    fp_expr sides[] = {*a, *b};
    fp_wide content = 0;

    for (size_t side = 0; side < FP_COUNT_OF(sides); side++) {
        fp_term storage;
        fp_terms terms = fp_terms_of(x, sides[side], &storage);

        for (uint32_t i = 0; i < terms.count; i++)
            content = gcd(content, terms.items[i].coefficient);
    }
    for (uint32_t i = 0; i <= factors.count; i++) {
        fp_expr factor = i < factors.count ? fp_term_expr(x, 1, (fp_ids){&factors.items[i], 1})
                                           : fp_wide_constant(x, content);
        fp_expr above = fp_exact_div(x, *a, factor), below = fp_exact_div(x, *b, factor);

        if (fp_is_known(above) && fp_is_known(below)) {
            *a = above;
            *b = below;
        }
    }
}

fp_expr fp_floordiv(fp_exprs *x, fp_expr a, fp_expr b)
{
    fp_wide dividend, divisor;

    if (!fp_is_known(a) || !fp_is_known(b))
        return fp_not_known(a, b);
    if (!fp_as_wide(x, b, &divisor)) {
        fp_expr exact = fp_exact_div(x, a, b);

        if (fp_is_known(exact))
            return exact;
        cancel_common_factors(x, &a, &b);
        if (!fp_as_wide(x, b, &divisor))
            return fp_atom_expr(x, (fp_atom){FP_ATOM_FLOORDIV, a, b});
    }
    if (divisor == 0)
        return FP_UNKNOWN;
    if (fp_as_wide(x, a, &dividend))
        return fp_wide_constant(x, fp_wide_floordiv(dividend, divisor));
    if (divisor < 0)
        return divide_by_constant(x, fp_scale(x, -1, a), -divisor);
    return divide_by_constant(x, a, divisor);
}

fp_expr fp_ceildiv(fp_exprs *x, fp_expr a, fp_expr b)
{
    if (fp_is_known(b) && fp_summary_of(x, b).range.low >= 0) {
        fp_expr exact = fp_is_small(b) ? FP_UNKNOWN : fp_exact_div(x, a, b);

        return fp_is_known(exact) ? exact : fp_floordiv(x, fp_add(x, a, fp_sub(x, b, FP_ONE)), b);
    }
    return fp_scale(x, -1, fp_floordiv(x, fp_scale(x, -1, a), b));
}

fp_expr fp_mod(fp_exprs *x, fp_expr a, fp_expr b)
{
    return fp_sub(x, a, fp_mul(x, b, fp_floordiv(x, a, b)));
}
