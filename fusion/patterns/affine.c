/* x * a + b, for two numbers. Both steps stay even when a is 0 or b is 0 (L16). */
#include "fusion/guard.h"

enum { SUM = FP_ROOT, PRODUCT, X, FACTOR, ADDEND };

static const fp_rule rules[] = {
    FP_RULE(SUM, ADD, PRODUCT, ADDEND),
    FP_RULE(PRODUCT, MUL, X, FACTOR),
};

static bool is_stored_number(const fp_match *m, int role)
{
    const fp_tensor *tensor = fp_tensor_at(m, m->values[role]);

    return (tensor->stage == FP_STAGE_CONSTANT || tensor->role == FP_ROLE_OVERRIDABLE) &&
           fp_elements(m->x, tensor->type) == FP_ONE;
}

static fp_refusal guard(fp_match *m)
{
    if (!is_stored_number(m, FACTOR) || !is_stored_number(m, ADDEND))
        return FP_IGNORE;

    fp_affine_params *params = &FP_SKETCH(m, AFFINE, m->values[X])->params.affine_params;

    FP_REQUIRE(fp_read_constant(m, m->values[FACTOR], &params->mul));
    FP_REQUIRE(fp_read_constant(m, m->values[ADDEND], &params->add));
    return fp_check_maps_floats(m, m->values[X]);
}

const fp_pattern fp_pattern_affine = {"affine", FP_RULES(rules), .guard = guard};
