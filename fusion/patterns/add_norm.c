/* A residual and the norm of the sum, with an optional bias. The sum is written only if it is
 * needed outside (L1). */
#include "fusion/guard.h"

enum { LAYER = FP_ROOT, RMS, SUM, BIASED, UNBIASED, X, RESIDUAL, BIAS };

static const fp_rule rules[] = {
    FP_RULE(LAYER, LAYER_NORM, SUM),     FP_RULE(RMS, RMS_NORM, SUM),
    FP_RULE(SUM, ADD, X, RESIDUAL),      FP_RULE(SUM, ADD, BIASED, RESIDUAL),
    FP_RULE(SUM, ADD, UNBIASED, BIAS),   FP_RULE(BIASED, ADD, X, BIAS),
    FP_RULE(UNBIASED, ADD, X, RESIDUAL),
};

static bool is_bias(const fp_match *m, int role)
{
    const fp_type *sum = fp_role_type(m, SUM);

    return sum->rank > 0 && !fp_same_shape(fp_role_type(m, role), sum) &&
           fp_check_lies_along(m, m->values[role], sum, 1U << (sum->rank - 1)).reason ==
               FP_ACCEPTED;
}

static fp_refusal check_addends(const fp_match *m)
{
    const fp_type *sum = fp_role_type(m, SUM);

    FP_REQUIRE(fp_check_known_shape(m, m->values[SUM]));
    if (is_bias(m, X) || is_bias(m, RESIDUAL) || (fp_has(m, BIAS) && !is_bias(m, BIAS)))
        return FP_IGNORE;
    FP_REQUIRE(fp_check_same_shape(m, m->values[X], sum));
    return fp_check_same_shape(m, m->values[RESIDUAL], sum);
}

static fp_refusal guard(fp_match *m)
{
    const fp_node *norm = m->nodes[fp_has(m, LAYER) ? LAYER : RMS];
    uint32_t x = m->values[X], residual = m->values[RESIDUAL], bias = m->values[BIAS];
    uint32_t scale = fp_operand(norm, 1), shift = fp_operand(norm, 2);

    FP_REQUIRE(check_addends(m));

    fp_sketch *sketch = fp_has(m, LAYER)
                            ? FP_SKETCH(m, ADD_LAYER_NORM, x, residual, scale, shift, bias)
                            : FP_SKETCH(m, ADD_RMS_NORM, x, residual, scale, bias);

    if (fp_output(m->graph, norm, 0)->type->dtype != fp_role_type(m, SUM)->dtype)
        return FP_REFUSE(CAST, norm->outputs[0], "has another dtype than the sum");
    sketch->params.norm_params = *(const fp_norm_params *)norm->params;
    fp_keep(m, m->values[SUM]);
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_add_layer_norm = {"add_layer_norm", FP_RULES(rules), LAYER, guard};

const fp_pattern fp_pattern_add_rms_norm = {"add_rms_norm", FP_RULES(rules), RMS, guard};
