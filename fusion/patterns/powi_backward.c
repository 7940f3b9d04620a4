/* The gradient of a whole power: g n x^(n - 1). */
#include <math.h>

#include "fusion/guard.h"

enum { RESULT = FP_ROOT, SLOPE, SCALED, WEIGHTED, POWER, X, EXPONENT, FACTOR, GRADIENT };

static const fp_rule rules[] = {
    FP_RULE(RESULT, MUL, SLOPE, GRADIENT),
    FP_RULE(RESULT, MUL, POWER, SCALED),
    FP_RULE(RESULT, MUL, WEIGHTED, FACTOR),
    FP_RULE(SLOPE, MUL, POWER, FACTOR),
    FP_RULE(SCALED, MUL, GRADIENT, FACTOR),
    FP_RULE(WEIGHTED, MUL, POWER, GRADIENT),
    FP_RULE(POWER, POW, X, EXPONENT),
    FP_RULE(POWER, POWI, X),
    FP_RULE(POWER, SQR, X),
};

static bool read_exponent(fp_match *m, double *exponent)
{
    const fp_node *power = m->nodes[POWER];

    if (power->op == FP_OP_POW)
        return fp_read_constant(m, m->values[EXPONENT], exponent).reason == FP_ACCEPTED;
    *exponent = power->op == FP_OP_SQR ? 2 : (double)((const fp_powi_params *)power->params)->exp;
    return true;
}

static fp_refusal guard(fp_match *m)
{
    double exponent, factor;

    /* Any other product of a power is just a product. */
    if (!read_exponent(m, &exponent) ||
        fp_read_constant(m, m->values[FACTOR], &factor).reason != FP_ACCEPTED ||
        factor != exponent + 1 || factor != trunc(factor) || factor == 0 ||
        fabs(factor) > INT32_MAX)
        return FP_IGNORE;
    FP_REQUIRE(fp_check_maps_floats(m, m->values[X]));
    FP_REQUIRE(fp_check_same_shape(m, m->values[GRADIENT], fp_role_type(m, X)));
    FP_SKETCH(m, POWI_BACKWARD, m->values[X], m->values[GRADIENT])->params.powi_params.exp =
        (int64_t)factor;
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_powi_backward = {"powi_backward", FP_RULES(rules), .guard = guard};
