/* The gradients of softmax and log-softmax, from the forward result and the result's gradient. */
#include "fusion/patterns/statistic.h"

enum {
    OF_SOFTMAX = FP_ROOT,
    EXCESS,
    SHARE,
    WEIGHTED,
    WEIGHTED_SUM,

    OF_LOG_SOFTMAX = WEIGHTED_SUM + FP_STATISTIC_ROLES,
    LOG_SHARE,
    CHANCES,
    SUM,

    Y = SUM + FP_STATISTIC_ROLES,
    GRADIENT,
};

static const fp_rule rules[] = {
    /* y (g - sum(g y)), or multiplied out */
    FP_RULE(OF_SOFTMAX, MUL, EXCESS, Y),
    FP_RULE(OF_SOFTMAX, SUB, WEIGHTED, SHARE),
    FP_RULE(EXCESS, SUB, GRADIENT, WEIGHTED_SUM),
    FP_RULE(SHARE, MUL, WEIGHTED_SUM, Y),
    FP_STATISTIC(WEIGHTED_SUM, REDUCE_SUM, WEIGHTED),
    FP_RULE(WEIGHTED, MUL, GRADIENT, Y),

    /* g - exp(y) sum(g) */
    FP_RULE(OF_LOG_SOFTMAX, SUB, GRADIENT, LOG_SHARE),
    FP_RULE(LOG_SHARE, MUL, CHANCES, SUM),
    FP_RULE(CHANCES, EXP, Y),
    FP_STATISTIC(SUM, REDUCE_SUM, GRADIENT),
};

static fp_refusal guard(fp_match *m)
{
    bool of_log = fp_has(m, OF_LOG_SOFTMAX);
    int sum = of_log ? SUM : WEIGHTED_SUM;
    fp_rows rows = {fp_role_type(m, Y)};
    fp_sketch *sketch = of_log
                            ? FP_SKETCH(m, LOG_SOFTMAX_BACKWARD, m->values[Y], m->values[GRADIENT])
                            : FP_SKETCH(m, SOFTMAX_BACKWARD, m->values[Y], m->values[GRADIENT]);

    FP_REQUIRE(fp_check_maps_floats(m, m->values[Y]));
    FP_REQUIRE(fp_check_same_shape(m, m->values[GRADIENT], rows.whole));
    FP_REQUIRE(fp_check_statistic(m, sum, &rows));
    return fp_read_softmax_axis(&rows, m->values[sum], &sketch->params.softmax_params);
}

const fp_pattern fp_pattern_softmax_backward = {"softmax_backward", FP_RULES(rules), OF_SOFTMAX,
                                                guard};

const fp_pattern fp_pattern_log_softmax_backward = {"log_softmax_backward", FP_RULES(rules),
                                                    OF_LOG_SOFTMAX, guard};
