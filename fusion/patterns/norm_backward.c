/* The gradient of a norm's input. With n the normalised rows and g the scaled gradient, it is
 *
 *     (g - mean(g) - n mean(g n)) / deviation
 *
 * and an RMS norm's lacks mean(g). The fused op finds the statistics again from x, so a gradient
 * that reads those of the forward pass has no sketch, and is priced as the group of its members. */
#include "fusion/patterns/norm.h"

enum {
    RESULT = FP_ROOT,
    BRACKET = FP_NORM_ROLES,
    LESS_MEAN,
    LESS_PROJECTION,
    CORRECTION,
    PROJECTION,
    ALIGNED, /* g n */
    NORMED,
    SCALED,
    GRADIENT,
    SCALE,
    SAVED_NORMED,
    SAVED_INVERSE,
    SAVED_MEAN,

    /* Autograd sums, and divides by the row's length elsewhere. */
    LENGTH,
    SHRUNK_NORMED,
    SHRUNK_INVERSE,
    LONG_BRACKET,
    LONG_LESS_MEAN,
    LONG_SCALED,
    LONG_PROJECTION,
    SCALED_SUM,
    ALIGNED_SUM = SCALED_SUM + FP_STATISTIC_ROLES,

    SCALED_MEAN = ALIGNED_SUM + FP_STATISTIC_ROLES,
    ALIGNED_MEAN = SCALED_MEAN + FP_MEAN_ROLES,
};

_Static_assert(ALIGNED_MEAN + FP_MEAN_ROLES <= FP_MAX_ROLES, "too many roles");

/* clang-format off */
#define SHARED_RULES                                                                               \
    FP_RULE(RESULT, MUL, BRACKET, INVERSE),                                                        \
    FP_RULE(RESULT, DIV, BRACKET, DEVIATION),                                                      \
    FP_RULE(PROJECTION, MUL, ALIGNED_MEAN, NORMED),                                                \
    FP_RULE(PROJECTION, MUL, ALIGNED_SUM, SHRUNK_NORMED),                                          \
    FP_RULE(SHRUNK_NORMED, DIV, NORMED, LENGTH),                                                   \
    FP_MEAN(ALIGNED_MEAN, ALIGNED),                                                                \
    FP_STATISTIC(ALIGNED_SUM, REDUCE_SUM, ALIGNED),                                                \
    FP_RULE(ALIGNED, MUL, SCALED, NORMED),                                                         \
    FP_RULE(SCALED, MUL, GRADIENT, SCALE),                                                         \
    FP_ALIAS(SCALED, GRADIENT),                                                                    \
    FP_RULE(NORMED, MUL, CENTRED, INVERSE),                                                        \
    FP_RULE(NORMED, DIV, CENTRED, DEVIATION),                                                      \
    FP_ALIAS(NORMED, SAVED_NORMED),                                                                \
    FP_ALIAS(SQUARED, CENTRED),                                                                    \
    FP_ALIAS(INVERSE, SAVED_INVERSE),                                                              \
    FP_DEVIATION_RULES
/* clang-format on */

static const fp_rule rms_rules[] = {
    SHARED_RULES,
    FP_RULE(BRACKET, SUB, SCALED, PROJECTION),
    FP_ALIAS(CENTRED, X),
};

static const fp_rule layer_rules[] = {
    FP_RULE(RESULT, MUL, LONG_BRACKET, SHRUNK_INVERSE),
    SHARED_RULES,
    FP_RULE(BRACKET, SUB, LESS_MEAN, PROJECTION),
    FP_RULE(BRACKET, SUB, LESS_PROJECTION, SCALED_MEAN),
    FP_RULE(BRACKET, SUB, SCALED, CORRECTION),
    FP_RULE(LESS_MEAN, SUB, SCALED, SCALED_MEAN),
    FP_RULE(LESS_PROJECTION, SUB, SCALED, PROJECTION),
    FP_RULE(CORRECTION, ADD, SCALED_MEAN, PROJECTION),
    FP_MEAN(SCALED_MEAN, SCALED),
    FP_RULE(LONG_BRACKET, SUB, LONG_LESS_MEAN, LONG_PROJECTION),
    FP_RULE(LONG_LESS_MEAN, SUB, LONG_SCALED, SCALED_SUM),
    FP_RULE(LONG_SCALED, MUL, SCALED, LENGTH),
    FP_RULE(LONG_PROJECTION, MUL, ALIGNED_SUM, NORMED),
    FP_STATISTIC(SCALED_SUM, REDUCE_SUM, SCALED),
    FP_RULE(SHRUNK_INVERSE, DIV, INVERSE, LENGTH),
    FP_RULE(CENTRED, SUB, X, MEAN),
    FP_ALIAS(MEAN, SAVED_MEAN),
    FP_MEAN(MEAN, X),
};

static fp_refusal check_gradient(fp_match *m, fp_rows *rows)
{
    static const int statistics[] = {ALIGNED_MEAN, ALIGNED_SUM, SCALED_MEAN, SCALED_SUM};

    FP_REQUIRE(fp_check_maps_floats(m, m->values[GRADIENT]));
    if (!fp_same_shape(rows->whole, fp_role_type(m, RESULT)))
        return FP_IGNORE;
    for (size_t i = 0; i < FP_COUNT_OF(statistics); i++)
        FP_REQUIRE(fp_check_statistic(m, statistics[i], rows));
    if (fp_trailing_axis(rows) < 0)
        return FP_REFUSE(AXES, m->values[ALIGNED], "is reduced over axes that are not the last");
    if (fp_has(m, SCALE) &&
        fp_check_lies_along(m, m->values[SCALE], rows->whole, rows->axes).reason != FP_ACCEPTED)
        return FP_IGNORE;
    return fp_has(m, LENGTH) ? fp_check_row_length(m, m->values[LENGTH], rows, false) : FP_ACCEPT;
}

static fp_refusal sketch_gradient(fp_match *m, fp_op op)
{
    uint32_t operands[] = {m->values[X], m->values[GRADIENT], m->values[SCALE]};
    fp_rows rows = {fp_role_type(m, GRADIENT)};

    FP_REQUIRE(check_gradient(m, &rows));
    if (fp_has(m, SAVED_NORMED) || fp_has(m, SAVED_INVERSE) || fp_has(m, SAVED_MEAN))
        return FP_ACCEPT;
    FP_REQUIRE(fp_check_same_shape(m, m->values[X], rows.whole));
    return fp_read_norm(
        m, &rows, &fp_sketch_node(m, op, operands, FP_COUNT_OF(operands))->params.norm_params);
}

static fp_refusal guard_layer_norm(fp_match *m)
{
    return sketch_gradient(m, FP_OP_LAYER_NORM_BACKWARD);
}

static fp_refusal guard_rms_norm(fp_match *m)
{
    return sketch_gradient(m, FP_OP_RMS_NORM_BACKWARD);
}

const fp_pattern fp_pattern_layer_norm_backward = {"layer_norm_backward", FP_RULES(layer_rules),
                                                   .guard = guard_layer_norm};

const fp_pattern fp_pattern_rms_norm_backward = {"rms_norm_backward", FP_RULES(rms_rules),
                                                 .guard = guard_rms_norm};
