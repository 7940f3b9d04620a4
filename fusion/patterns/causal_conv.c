/* A depthwise convolution over time that sees no later position, with its bias and SiLU. */
#include "fusion/patterns/padded_window.h"

enum { ACTIVATED = FP_ROOT, BIASED, CUT, CONV, INPUT, SOURCE, BIAS };
enum { STARTS_SLOT = 1, STEPS_SLOT = 4 };
enum { CHANNELS = 1, TIME, RANK };

static const fp_rule rules[] = {
    FP_RULE(ACTIVATED, SILU, BIASED),
    FP_ALIAS(ACTIVATED, BIASED),
    FP_RULE(BIASED, ADD, CUT, BIAS),
    FP_ALIAS(BIASED, CUT),
    /* PyTorch pads both ends, so Mamba cuts off the positions past the last. */
    FP_RULE(CUT, SLICE, CONV),
    FP_ALIAS(CUT, CONV),
    FP_RULE(CONV, CONV, INPUT),
    FP_RULE(INPUT, PAD, SOURCE),
    FP_ALIAS(INPUT, SOURCE),
};

static bool is_plain_depthwise(const fp_match *m, const fp_node *conv)
{
    const fp_window_params *params = conv->params;
    const fp_type *weights = fp_tensor_at(m, conv->inputs[FP_CONV_WEIGHTS])->type;

    return weights->rank == RANK && weights->dims[0] == fp_int(m->x, params->group) &&
           weights->dims[1] == FP_ONE && fp_int_at(params->strides, 0, 1) == 1 &&
           fp_int_at(params->dilations, 0, 1) == 1 && params->auto_pad == FP_PAD_EXPLICIT &&
           params->activation == FP_OP_OPAQUE && conv->operand_count <= FP_CONV_BIAS + 1;
}

static bool is_all(const fp_match *m, uint32_t tensor, double expected)
{
    double value;

    return fp_known_splat(m->x, fp_tensor_at(m, tensor), &value) && value == expected;
}

static bool keeps_a_prefix(const fp_match *m, const fp_node *slice)
{
    uint32_t steps = fp_operand(slice, STEPS_SLOT);

    return is_all(m, slice->inputs[STARTS_SLOT], 0) && (steps == FP_NONE || is_all(m, steps, 1));
}

/* Either the kernel supplies K - 1 zeros before the first position, or the input holds them. */
static fp_refusal read_history(const fp_match *m, const fp_sketch *conv, bool *padded)
{
    int64_t before = fp_int_at(conv->params.window_params.pads, 0, 0);
    fp_type expected = *fp_tensor_at(m, conv->operands[FP_CONV_INPUT])->type;
    fp_expr taps = fp_dim(fp_tensor_at(m, conv->operands[FP_CONV_WEIGHTS])->type, TIME);
    fp_expr history = fp_sub(m->x, taps, FP_ONE);

    *padded = before == 0;
    /* Any unpadded convolution would do, so only the SiLU tells that it is meant as this one. */
    if (*padded ? !m->nodes[ACTIVATED] : fp_int(m->x, before) != history)
        return FP_IGNORE;
    if (*padded)
        expected.dims[TIME] = fp_sub(m->x, expected.dims[TIME], history);
    if (!m->nodes[CUT])
        return fp_same_shape(fp_role_type(m, CUT), &expected) ? FP_ACCEPT : FP_IGNORE;
    if (!keeps_a_prefix(m, m->nodes[CUT]) || !fp_same_shape(fp_role_type(m, CUT), &expected))
        return FP_REFUSE(PAD, m->values[CUT], "does not keep exactly the input's own positions");
    return FP_ACCEPT;
}

static fp_refusal add_bias(fp_match *m, fp_sketch *sketch)
{
    if (sketch->operand_count > FP_CONV_BIAS && sketch->operands[FP_CONV_BIAS] != FP_NONE)
        return FP_IGNORE;
    /* A residual, or a bias on the wrong axis, is for the `conv` kernel to take or to refuse. */
    if (fp_check_lies_along(m, m->values[BIAS], fp_role_type(m, CUT), 1U << CHANNELS).reason !=
        FP_ACCEPTED)
        return FP_IGNORE;
    fp_set_vector_operand(m, sketch, FP_CONV_BIAS, m->values[BIAS]);
    return FP_ACCEPT;
}

static fp_refusal guard(fp_match *m)
{
    const fp_node *silu = m->nodes[ACTIVATED];
    fp_causal_conv_params params = {.use_silu = silu != NULL};

    if (!is_plain_depthwise(m, m->nodes[CONV]) ||
        (silu && ((const fp_alpha_params *)silu->params)->alpha != 1))
        return FP_IGNORE;

    fp_sketch *sketch = fp_sketch_from(m, CONV);

    if (m->nodes[INPUT] && fp_absorb_pad(m, sketch, m->nodes[INPUT]).reason != FP_ACCEPTED)
        return FP_IGNORE;
    FP_REQUIRE(read_history(m, sketch, &params.padded));
    if (fp_has(m, BIAS))
        FP_REQUIRE(add_bias(m, sketch));
    sketch->op = FP_OP_CAUSAL_CONV1D;
    sketch->params.causal_conv_params = params;
    sketch->result_type = NULL;
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_causal_conv1d = {"causal_conv1d", FP_RULES(rules), .guard = guard};
