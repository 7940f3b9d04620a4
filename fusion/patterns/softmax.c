/* Softmax and log-softmax, spelled out. */
#include <math.h>

#include "fusion/patterns/statistic.h"

enum {
    SOFTMAX = FP_ROOT,
    LOG_SOFTMAX,
    INVERSE,
    ONE,
    LOG_SUM,
    WHOLE_LOG_SUM, /* with the maximum added back */
    LOG_SUM_EXP,
    SUM = LOG_SUM_EXP + FP_STATISTIC_ROLES,
    POWERS = SUM + FP_STATISTIC_ROLES,
    SHIFTED,
    PEAK,
    X = PEAK + FP_STATISTIC_ROLES,
};

static const fp_rule rules[] = {
    FP_RULE(SOFTMAX, DIV, POWERS, SUM),
    FP_RULE(SOFTMAX, MUL, POWERS, INVERSE),
    FP_RULE(INVERSE, RECIP, SUM),
    FP_RULE(INVERSE, DIV, ONE, SUM),
    FP_EXACTLY(ONE, 1),
    FP_RULE(LOG_SOFTMAX, SUB, SHIFTED, LOG_SUM),
    FP_RULE(LOG_SOFTMAX, SUB, X, WHOLE_LOG_SUM),
    FP_RULE(LOG_SOFTMAX, SUB, X, LOG_SUM_EXP),
    FP_RULE(WHOLE_LOG_SUM, ADD, LOG_SUM, PEAK),
    FP_RULE(LOG_SUM, LOG, SUM),
    FP_STATISTIC(LOG_SUM_EXP, REDUCE_LOG_SUM_EXP, X),
    FP_STATISTIC(SUM, REDUCE_SUM, POWERS),
    FP_RULE(POWERS, EXP, SHIFTED),
    FP_RULE(SHIFTED, SUB, X, PEAK),
    FP_ALIAS(SHIFTED, X),
    FP_STATISTIC(PEAK, REDUCE_MAX, X),
};

static bool is_within_one(const fp_match *m, uint32_t tensor)
{
    return fp_made_by(m, tensor, FP_OP_TANH) || fp_made_by(m, tensor, FP_OP_SIGMOID);
}

/* Whether Exp can neither overflow nor vanish, as after a soft cap. */
static bool is_bounded(const fp_match *m, uint32_t tensor)
{
    static const double largest_cap = 50;
    const fp_node *scaled = fp_made_by(m, tensor, FP_OP_MUL);
    double cap;

    if (fp_tensor_at(m, tensor)->type->dtype == FP_DTYPE_F16)
        return false;
    for (uint32_t slot = 0; scaled && slot < 2; slot++)
        if (is_within_one(m, scaled->inputs[slot]) &&
            fp_known_real(m->x, fp_input(m->graph, scaled, slot ^ 1), &cap))
            return fabs(cap) <= largest_cap;
    return is_within_one(m, tensor);
}

static fp_refusal guard(fp_match *m)
{
    uint32_t x = m->values[X];
    int total = fp_has(m, SUM) ? SUM : LOG_SUM_EXP;
    fp_rows rows = {fp_role_type(m, X)};

    FP_REQUIRE(fp_check_maps_floats(m, x));
    FP_REQUIRE(fp_check_statistic(m, PEAK, &rows));
    FP_REQUIRE(fp_check_statistic(m, total, &rows));
    if (fp_has(m, SHIFTED) && !m->nodes[SHIFTED]) {
        if (fp_has(m, WHOLE_LOG_SUM))
            return FP_IGNORE;
        if (!is_bounded(m, x))
            return FP_REFUSE(NUMERICS, m->values[POWERS],
                             "may overflow, and the kernel subtracts each row's maximum first");
    }

    fp_op op = fp_has(m, SOFTMAX) ? FP_OP_SOFTMAX : FP_OP_LOG_SOFTMAX;

    return fp_read_softmax_axis(&rows, m->values[total],
                                &fp_sketch_node(m, op, &x, 1)->params.softmax_params);
}

const fp_pattern fp_pattern_softmax = {"softmax", FP_RULES(rules), SOFTMAX, guard};

const fp_pattern fp_pattern_log_softmax = {"log_softmax", FP_RULES(rules), LOG_SOFTMAX, guard};
