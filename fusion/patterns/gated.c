/* Activations that multiply by a gate: SiLU and hard swish by their own, SwiGLU by another's. */
#include <math.h>

#include "fusion/guard.h"

enum {
    SILU = FP_ROOT,
    SIGMOID,
    ARGUMENT,
    ALPHA,
    DENOMINATOR,
    DECAY,
    NEGATED,
    ONE,

    HARD_SWISH,
    HARD_GATE,
    HARD_SIGMOID,
    SIXFOLD,
    RAMP,
    RAISED,
    LOW,
    HIGH,
    THREE,
    SIX,
    SIXTH,

    SWIGLU,
    ACTIVATED,
    UP,

    X,
    GATE_INPUT,
};

static const fp_rule rules[] = {
    FP_RULE(SILU, MUL, SIGMOID, X),
    FP_RULE(SILU, DIV, X, DENOMINATOR),
    FP_RULE(SIGMOID, SIGMOID, ARGUMENT),
    FP_ALIAS(ARGUMENT, GATE_INPUT),
    FP_RULE(ARGUMENT, MUL, GATE_INPUT, ALPHA),
    FP_RULE(DENOMINATOR, ADD, DECAY, ONE),
    FP_RULE(DECAY, EXP, NEGATED),
    FP_RULE(NEGATED, NEG, GATE_INPUT),
    FP_EXACTLY(ONE, 1),

    FP_RULE(HARD_SWISH, MUL, HARD_GATE, X),
    FP_RULE(HARD_SWISH, DIV, SIXFOLD, SIX),
    FP_RULE(HARD_SWISH, MUL, SIXFOLD, SIXTH),
    FP_ALIAS(HARD_GATE, HARD_SIGMOID),
    FP_RULE(HARD_GATE, DIV, RAMP, SIX),
    FP_RULE(HARD_GATE, MUL, RAMP, SIXTH),
    FP_RULE(HARD_SIGMOID, HARD_SIGMOID, GATE_INPUT),
    FP_RULE(SIXFOLD, MUL, RAMP, X),
    FP_RULE(RAMP, CLAMP, RAISED, LOW, HIGH),
    FP_RULE(RAISED, ADD, GATE_INPUT, THREE),
    FP_EXACTLY(LOW, 0),
    FP_EXACTLY(HIGH, 6),
    FP_EXACTLY(THREE, 3),
    FP_EXACTLY(SIX, 6),
    FP_ROUGHLY(SIXTH, 1.0 / 6),

    FP_RULE(SWIGLU, MUL, ACTIVATED, UP),
    FP_RULE(ACTIVATED, SILU, X),
};

/* Squeeze-and-excitation and gated linear units are not even near misses. */
static bool is_other_gating(const fp_match *m)
{
    uint32_t x = m->values[X];

    return !fp_same_shape(fp_role_type(m, GATE_INPUT), fp_role_type(m, X)) ||
           fp_made_by(m, x, FP_OP_TANH) || fp_made_by(m, x, FP_OP_SLICE) ||
           fp_made_by(m, x, FP_OP_SPLIT);
}

static fp_refusal check_gates_itself(const fp_match *m)
{
    if (m->values[GATE_INPUT] == m->values[X])
        return fp_check_maps_floats(m, m->values[X]);
    if (fp_has(m, ALPHA) || is_other_gating(m))
        return FP_IGNORE;
    return FP_REFUSE(OPERAND, m->values[GATE_INPUT], "makes the gate, but is not what it gates");
}

static fp_refusal guard_silu(fp_match *m)
{
    double alpha = 1;

    if (fp_has(m, ALPHA) && m->values[GATE_INPUT] == m->values[X])
        FP_REQUIRE(fp_read_constant(m, m->values[ALPHA], &alpha));
    FP_REQUIRE(check_gates_itself(m));
    fp_sketch_node(m, alpha == 1 ? FP_OP_SILU : FP_OP_QUICK_GELU, &m->values[X], 1)
        ->params.alpha_params.alpha = alpha;
    return FP_ACCEPT;
}

static fp_refusal guard_hard_swish(fp_match *m)
{
    FP_REQUIRE(check_gates_itself(m));
    if (fp_has(m, HARD_SIGMOID)) {
        const fp_hard_sigmoid_params *gate = m->nodes[HARD_SIGMOID]->params;

        if (!(fabs(gate->alpha * 6 - 1) <= 1e-5) || gate->beta != 0.5)
            return FP_REFUSE(CONSTANT, m->values[HARD_SIGMOID],
                             "does not have the alpha of 1/6 and the beta of 0.5");
    }
    FP_SKETCH(m, HARD_SWISH, m->values[X]);
    return FP_ACCEPT;
}

static fp_refusal guard_swiglu(fp_match *m)
{
    const fp_type *gate = fp_role_type(m, X);
    uint32_t up = m->values[UP];

    if (((const fp_alpha_params *)m->nodes[ACTIVATED]->params)->alpha != 1)
        return FP_IGNORE;
    FP_REQUIRE(fp_check_maps_floats(m, m->values[X]));
    FP_REQUIRE(fp_check_lies_along(m, up, gate, fp_axes_from(0, gate->rank)));
    /* Something smaller is a scale. */
    if (!fp_same_shape(fp_role_type(m, UP), gate))
        return FP_IGNORE;
    FP_SKETCH(m, SWIGLU, m->values[X], up);
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_silu = {"silu", FP_RULES(rules), SILU, guard_silu};

const fp_pattern fp_pattern_hard_swish = {"hard_swish", FP_RULES(rules), HARD_SWISH,
                                          guard_hard_swish};

const fp_pattern fp_pattern_swiglu = {"swiglu", FP_RULES(rules), SWIGLU, guard_swiglu};
