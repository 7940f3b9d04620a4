/* A convolution, plain or transposed, that pads as it reads, and applies a bias, a batch norm, a
 * residual and an activation before it writes. Each step builds on the fusion of the one before. */
#include <stdio.h>
#include <string.h>

#include "fusion/patterns/padded_window.h"

enum { PADDING = FP_ROOT, SUM, SCALED, NORMED, ACTIVATED, CONV, PADDED, OTHER };

static const fp_rule rules[] = {
    FP_RULE(PADDING, CONV, PADDED),
    FP_RULE(PADDING, CONV_TRANSPOSE, PADDED),
    FP_RULE(PADDED, PAD, FP_ANY),
    FP_RULE(SUM, ADD, CONV, OTHER),
    /* Models converted from Caffe add their residuals with Sum. */
    FP_RULE(SUM, SUM, CONV, OTHER),
    FP_RULE(SUM, SUM, OTHER, CONV),
    FP_RULE(SCALED, MUL, CONV, OTHER),
    FP_RULE(NORMED, BATCH_NORM, CONV),
    FP_ACTIVATION(ACTIVATED, CONV),
    FP_RULE(CONV, CONV, FP_ANY),
    FP_RULE(CONV, CONV_TRANSPOSE, FP_ANY),
};

static const fp_axes channel_axis = 1U << 1;

static uint32_t operand_of(const fp_sketch *sketch, uint32_t slot)
{
    return slot < sketch->operand_count ? sketch->operands[slot] : FP_NONE;
}

static bool holds(const fp_sketch *sketch, uint32_t slot)
{
    return operand_of(sketch, slot) != FP_NONE;
}

static bool is_activated(const fp_sketch *sketch)
{
    return sketch->params.window_params.activation != FP_OP_OPAQUE;
}

/* Steps that work channel by channel come before the residual and the activation, and a shift or a
 * statistic of the batch norm ends them. */
static bool takes_channel_step(const fp_sketch *sketch)
{
    return !is_activated(sketch) && !holds(sketch, FP_CONV_RESIDUAL) &&
           sketch->operand_count <= FP_CONV_SHIFT;
}

/* ---- The kind: a word for each step that the convolution did not have already ---------------- */

static const fp_node *real_convolution(const fp_match *m)
{
    const fp_node *node = m->graph->nodes.items + m->members[0];

    for (uint32_t i = 1; i < m->counts.members && node->op != m->sketches->op; i++)
        node = m->graph->nodes.items + m->members[i];
    return node;
}

static const char *word_for(const fp_sketch *sketch, const fp_node *real, uint32_t slot,
                            const char *word)
{
    return operand_of(sketch, slot) == fp_operand(real, slot) ? "" : word;
}

static void name_kind(fp_match *m, const fp_sketch *sketch)
{
    const fp_node *real = real_convolution(m);
    const fp_window_params *params = &sketch->params.window_params;
    bool activates = params->activation != ((const fp_window_params *)real->params)->activation;
    bool shifts_only = holds(sketch, FP_CONV_SHIFT) && !holds(sketch, FP_CONV_SCALE);
    const char *residual = word_for(sketch, real, FP_CONV_RESIDUAL, "_residual");
    char kind[96];
    int length = snprintf(
        kind, sizeof kind, "conv%s%s%s%s%s%s%s", word_for(sketch, real, FP_CONV_INPUT, "_pad"),
        word_for(sketch, real, shifts_only ? FP_CONV_SHIFT : FP_CONV_BIAS, "_bias"),
        word_for(sketch, real, FP_CONV_SCALE, "_bn"), params->residual_last ? "" : residual,
        activates ? "_" : "", activates ? fp_ops[params->activation].name : "",
        params->residual_last ? residual : "");

    m->kind = length > 0 ? fp_intern_string(m->model, kind, strlen(kind)) : NULL;
}

/* ---- Folding (L5, L6) ------------------------------------------------------------------------ */

/* Folds the batch norm into the weights if all that it needs is constant. */
static fp_refusal fold_if_constant(fp_match *m, fp_sketch *sketch)
{
    bool *folded = &sketch->params.window_params.folded;
    uint32_t overridable = FP_NONE;

    for (uint32_t slot = sketch->operand_count; slot-- > FP_CONV_WEIGHTS;) {
        const fp_tensor *tensor =
            holds(sketch, slot) ? fp_tensor_at(m, sketch->operands[slot]) : NULL;

        if (tensor && tensor->role == FP_ROLE_OVERRIDABLE)
            overridable = sketch->operands[slot];
        else if (tensor && tensor->stage != FP_STAGE_CONSTANT)
            return *folded ? FP_IGNORE : FP_ACCEPT;
    }
    if (overridable != FP_NONE)
        return FP_REFUSE(OVERRIDABLE, overridable,
                         "is also a graph input, so it cannot be folded into the weights");

    /* One tensor is still read: it stands for the new bias. */
    uint32_t bias = operand_of(sketch, holds(sketch, FP_CONV_BIAS) ? FP_CONV_BIAS : FP_CONV_SHIFT);

    for (uint32_t slot = FP_CONV_SCALE; slot < sketch->operand_count; slot++)
        if (holds(sketch, slot) && sketch->operands[slot] != bias)
            fp_absorb(m, sketch->operands[slot]);
    *folded = true;
    return FP_ACCEPT;
}

/* ---- The steps ------------------------------------------------------------------------------- */

/* Gives the kernel OTHER, which must vary by channel alone (L8), as a vector. */
static fp_refusal set_channel_operand(fp_match *m, fp_sketch *sketch, uint32_t slot)
{
    fp_set_vector_operand(m, sketch, slot, m->values[OTHER]);
    return fp_check_lies_along(m, m->values[OTHER], fp_role_type(m, CONV), channel_axis);
}

static bool other_is_per_channel(const fp_match *m)
{
    return fp_check_lies_along(m, m->values[OTHER], fp_role_type(m, CONV), channel_axis).reason ==
           FP_ACCEPTED;
}

static fp_refusal add_bias(fp_match *m, fp_sketch *sketch)
{
    if (!takes_channel_step(sketch))
        return FP_IGNORE;
    if (!holds(sketch, FP_CONV_BIAS) && !holds(sketch, FP_CONV_SCALE))
        return set_channel_operand(m, sketch, FP_CONV_BIAS);
    FP_REQUIRE(set_channel_operand(m, sketch, FP_CONV_SHIFT));
    return fold_if_constant(m, sketch);
}

static fp_refusal add_addend(fp_match *m, fp_sketch *sketch)
{
    const fp_type *result = fp_role_type(m, CONV), *addend = fp_role_type(m, OTHER);

    if (m->nodes[SUM]->operand_count != 2 || holds(sketch, FP_CONV_RESIDUAL))
        return FP_IGNORE;
    /* After a global pooling, a residual too varies by channel alone. */
    if (addend->rank < result->rank ||
        (other_is_per_channel(m) && (takes_channel_step(sketch) || !fp_same_shape(addend, result))))
        return add_bias(m, sketch);
    fp_set_operand(sketch, FP_CONV_RESIDUAL, m->values[OTHER]);
    sketch->params.window_params.residual_last = is_activated(sketch);
    return fp_check_same_shape(m, m->values[OTHER], result);
}

static fp_refusal add_scale(fp_match *m, fp_sketch *sketch)
{
    /* A factor that is computed is most often a gate on this very result. */
    bool is_gate = fp_tensor_at(m, m->values[OTHER])->stage == FP_STAGE_DATA &&
                   (m->flow->tensors[m->values[CONV]].uses > 1 || !other_is_per_channel(m));

    if (is_gate || !takes_channel_step(sketch) || holds(sketch, FP_CONV_SCALE))
        return FP_IGNORE;
    FP_REQUIRE(set_channel_operand(m, sketch, FP_CONV_SCALE));
    return fold_if_constant(m, sketch);
}

static fp_refusal add_batch_norm(fp_match *m, fp_sketch *sketch)
{
    const fp_node *norm = m->nodes[NORMED];
    const fp_batch_norm_params *params = norm->params;
    fp_type vector = fp_tensor_type(FP_DTYPE_UNKNOWN, 1, &fp_role_type(m, CONV)->dims[1]);

    if (!takes_channel_step(sketch) || holds(sketch, FP_CONV_SCALE))
        return FP_IGNORE;
    for (uint32_t slot = FP_CONV_SCALE; slot < FP_CONV_OPERANDS; slot++)
        fp_set_operand(sketch, slot, norm->inputs[1 + slot - FP_CONV_SCALE]);
    sketch->params.window_params.epsilon = params->epsilon;
    if (params->training_mode)
        return FP_REFUSE(TRAINING, norm->outputs[0], "is normalised by its own batch's statistics");
    for (uint32_t slot = 1; slot < norm->output_count; slot++)
        if (norm->outputs[slot] != FP_NONE)
            return FP_REFUSE(TRAINING, norm->outputs[slot], "is a statistic of the batch");
    if (!params->spatial)
        return FP_REFUSE(LAYOUT, norm->inputs[1], "scales each position, not each channel");
    for (uint32_t slot = 1; slot < norm->operand_count; slot++)
        FP_REQUIRE(fp_check_same_shape(m, norm->inputs[slot], &vector));
    return fold_if_constant(m, sketch);
}

static fp_refusal add_activation(fp_match *m, fp_sketch *sketch)
{
    fp_window_params *params = &sketch->params.window_params;

    if (is_activated(sketch))
        return FP_IGNORE;
    return fp_read_activation(m, ACTIVATED, &params->activation, &params->activation_params);
}

static fp_refusal add_step(fp_match *m, fp_sketch *sketch)
{
    if (fp_has(m, PADDING))
        return fp_absorb_pad(m, sketch, m->nodes[PADDED]);
    FP_REQUIRE(fp_check_known_shape(m, m->values[CONV]));
    if (fp_has(m, SUM))
        return add_addend(m, sketch);
    if (fp_has(m, SCALED))
        return add_scale(m, sketch);
    return fp_has(m, NORMED) ? add_batch_norm(m, sketch) : add_activation(m, sketch);
}

static fp_refusal guard(fp_match *m)
{
    fp_sketch *sketch = fp_sketch_from(m, fp_has(m, PADDING) ? PADDING : CONV);
    fp_refusal refusal = add_step(m, sketch);

    if (fp_has(m, PADDING) && refusal.reason != FP_ACCEPTED)
        m->kind = "conv_pad";
    else if (refusal.reason != FP_UNRELATED)
        name_kind(m, sketch);
    return refusal;
}

const fp_pattern fp_pattern_conv_pad = {"conv", FP_RULES(rules), PADDING, guard};
const fp_pattern fp_pattern_conv_add = {"conv", FP_RULES(rules), SUM, guard};
const fp_pattern fp_pattern_conv_scale = {"conv", FP_RULES(rules), SCALED, guard};
const fp_pattern fp_pattern_conv_batch_norm = {"conv", FP_RULES(rules), NORMED, guard};
const fp_pattern fp_pattern_conv_activation = {"conv", FP_RULES(rules), ACTIVATED, guard};
