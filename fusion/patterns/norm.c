/* Layer norm and RMS norm, spelled out. A scale or a shift that comes after the division is
 * extended_norm.c's to add. */
#include "fusion/patterns/norm.h"

enum {
    NORM = FP_ROOT,
    SCALED_INVERSE = FP_NORM_ROLES,
    SCALED_CENTRED,
    SCALE,
    STRETCHED,
    OFFSET,
    STRETCHED_MEAN,
    SHIFT,
    UNSCALED,
    OTHER_MEAN,
};

/* clang-format off */
#define DIVISION_RULES                                                                             \
    FP_RULE(NORM, DIV, CENTRED, DEVIATION),                                                        \
    FP_RULE(NORM, MUL, CENTRED, INVERSE),                                                          \
    FP_RULE(NORM, DIV, SCALED_CENTRED, DEVIATION),                                                 \
    FP_RULE(NORM, MUL, SCALED_CENTRED, INVERSE),                                                   \
    FP_RULE(NORM, MUL, CENTRED, SCALED_INVERSE),                                                   \
    FP_RULE(SCALED_CENTRED, MUL, UNSCALED, SCALE),                                                 \
    FP_RULE(SCALED_INVERSE, MUL, INVERSE, SCALE),                                                  \
    FP_DEVIATION_RULES
/* clang-format on */

static const fp_rule rms_rules[] = {DIVISION_RULES, FP_ALIAS(SQUARED, CENTRED),
                                    FP_ALIAS(CENTRED, X)};

static const fp_rule layer_rules[] = {
    /* Keras writes x * k + (shift - mean * k). */
    FP_RULE(NORM, ADD, OFFSET, STRETCHED),
    DIVISION_RULES,
    FP_RULE(STRETCHED, MUL, X, SCALED_INVERSE),
    FP_RULE(OFFSET, SUB, SHIFT, STRETCHED_MEAN),
    FP_RULE(STRETCHED_MEAN, MUL, MEAN, SCALED_INVERSE),
    FP_RULE(CENTRED, SUB, X, MEAN),
    FP_MEAN(MEAN, X),
    FP_ALIAS(SQUARED, CENTRED),
    /* A variance that was one op has its own mean. */
    FP_RULE(SQUARED, SUB, X, OTHER_MEAN),
    FP_MEAN(OTHER_MEAN, X),
};

static fp_refusal read_epsilon(fp_match *m, double *epsilon)
{
    *epsilon = 0;
    if (fp_has(m, LATE_EPSILON))
        return FP_REFUSE(CONSTANT, m->values[LATE_EPSILON],
                         "is added after the square root, and the kernel adds epsilon before it");
    if (!fp_has(m, EPSILON))
        return FP_ACCEPT;

    fp_refusal refusal = fp_read_constant(m, m->values[EPSILON], epsilon);

    if (refusal.reason == FP_UNRELATED)
        return FP_REFUSE(CONSTANT, m->values[EPSILON], "is an epsilon that is not a constant");
    return refusal;
}

fp_refusal fp_read_norm(fp_match *m, fp_rows *rows, fp_norm_params *params)
{
    const fp_node *square = m->nodes[SQUARES];

    if (square->op == FP_OP_POWI && ((const fp_powi_params *)square->params)->exp != 2)
        return FP_REFUSE(CONSTANT, square->outputs[0], "is another power than the square");
    FP_REQUIRE(read_epsilon(m, &params->epsilon));
    FP_REQUIRE(fp_check_maps_floats(m, m->values[X]));
    FP_REQUIRE(fp_check_statistic(m, MEAN, rows));
    FP_REQUIRE(fp_check_statistic(m, VARIANCE, rows));
    if (fp_trailing_axis(rows) < 0)
        return FP_REFUSE(AXES, m->values[VARIANCE], "reduces axes that are not the last ones");
    params->axis = fp_trailing_axis(rows) - rows->whole->rank;
    /* The kernel is no more precise than the nodes, so that it overflows where they do (L15). */
    params->stash_type = rows->whole->dtype;
    return FP_ACCEPT;
}

static fp_refusal sketch_norm(fp_match *m, fp_op op)
{
    uint32_t operands[] = {m->values[X], m->values[SCALE], m->values[SHIFT]};
    fp_sketch *sketch = fp_sketch_node(m, op, operands, FP_COUNT_OF(operands));
    fp_rows rows = {fp_role_type(m, X)};

    if (fp_has(m, UNSCALED) && m->values[UNSCALED] != m->values[CENTRED])
        return FP_IGNORE;
    FP_REQUIRE(fp_read_norm(m, &rows, &sketch->params.norm_params));
    FP_REQUIRE(fp_check_statistic(m, OTHER_MEAN, &rows));
    for (uint32_t slot = 1; slot < sketch->operand_count; slot++)
        FP_REQUIRE(fp_check_lies_along(m, sketch->operands[slot], rows.whole, rows.axes));
    return FP_ACCEPT;
}

static fp_refusal guard_layer_norm(fp_match *m)
{
    return sketch_norm(m, FP_OP_LAYER_NORM);
}

/* The second half of every layer norm is an RMS norm, but nobody would call it that. */
static fp_refusal guard_rms_norm(fp_match *m)
{
    const fp_node *difference = fp_made_by(m, m->values[X], FP_OP_SUB);

    for (uint32_t slot = 0; difference && slot < 2; slot++) {
        const fp_node *mean = fp_made_by(m, difference->inputs[slot], FP_OP_REDUCE_MEAN);

        if (mean && mean->inputs[0] == difference->inputs[slot ^ 1])
            return FP_IGNORE;
    }
    return sketch_norm(m, FP_OP_RMS_NORM);
}

const fp_pattern fp_pattern_layer_norm = {"layer_norm", FP_RULES(layer_rules),
                                          .guard = guard_layer_norm};

const fp_pattern fp_pattern_rms_norm = {"rms_norm", FP_RULES(rms_rules), .guard = guard_rms_norm};
