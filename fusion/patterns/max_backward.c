/* The gradient of a maximum, shared equally among the elements that tie for it. The fused op finds
 * the maximum again, so a gradient that reads the forward pass's has no sketch. */
#include "fusion/guard.h"

enum {
    RESULT = FP_ROOT,
    SPREAD_SHARE,
    SHARE,
    MARKED_GRADIENT,
    WEIGHTS,
    SPREAD_TIES,
    TIES,
    MARKS,
    IS_PEAK,
    SPREAD_PEAK,
    PEAK,
    SAVED_PEAK,
    X,
    GRADIENT,
};

static const fp_rule rules[] = {
    FP_RULE(RESULT, MUL, MARKS, SPREAD_SHARE),
    FP_RULE(RESULT, MUL, WEIGHTS, GRADIENT),
    FP_RULE(RESULT, DIV, MARKED_GRADIENT, SPREAD_TIES),
    FP_ALIAS(SPREAD_SHARE, SHARE),
    FP_RULE(SPREAD_SHARE, EXPAND, SHARE),
    FP_RULE(SHARE, DIV, GRADIENT, TIES),
    FP_RULE(WEIGHTS, DIV, MARKS, SPREAD_TIES),
    FP_RULE(MARKED_GRADIENT, MUL, MARKS, GRADIENT),
    FP_ALIAS(SPREAD_TIES, TIES),
    FP_RULE(SPREAD_TIES, EXPAND, TIES),
    FP_RULE(TIES, REDUCE_SUM, MARKS),
    FP_RULE(TIES, REDUCE_SUM_TO, MARKS),
    FP_RULE(MARKS, CAST, IS_PEAK),
    FP_RULE(IS_PEAK, EQUAL, X, SPREAD_PEAK),
    FP_ALIAS(SPREAD_PEAK, PEAK),
    FP_RULE(SPREAD_PEAK, EXPAND, PEAK),
    FP_RULE(PEAK, REDUCE_MAX, X),
    FP_RULE(PEAK, REDUCE_MAX_TO, X),
    FP_ALIAS(PEAK, SAVED_PEAK),
};

/* The gradient's shape is all that tells the kernel which axes are reduced. */
static fp_refusal check_reduced(const fp_match *m, int role)
{
    const fp_node *node = m->nodes[role];

    if (node && fp_op_is(node->op, FP_TRAIT_REDUCE) &&
        !((const fp_reduce_params *)node->params)->keepdims)
        return FP_REFUSE(AXES, m->values[role], "drops the axes that it reduces: keepdims is 0");
    return fp_check_same_shape(m, m->values[role], fp_role_type(m, GRADIENT));
}

static fp_refusal guard(fp_match *m)
{
    if (!fp_same_shape(fp_role_type(m, X), fp_role_type(m, RESULT)))
        return FP_IGNORE;
    FP_REQUIRE(fp_check_maps_floats(m, m->values[X]));
    FP_REQUIRE(check_reduced(m, PEAK));
    FP_REQUIRE(check_reduced(m, TIES));
    FP_REQUIRE(fp_check_same_shape(m, m->values[MARKS], fp_role_type(m, X)));
    if (!fp_has(m, SAVED_PEAK))
        FP_SKETCH(m, REDUCE_MAX_TO_BACKWARD, m->values[X], m->values[GRADIENT]);
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_reduce_max_to_backward = {"reduce_max_to_backward", FP_RULES(rules),
                                                      .guard = guard};
