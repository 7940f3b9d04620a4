/* A norm, real or spelled out, that takes in one more step: a Cast on both sides, then a scale,
 * then a shift. That is the kernel's own order: it rounds before it scales (L15). */
#include "fusion/guard.h"

enum { EXTENDED = FP_ROOT, NORM, WIDE_NORM, WIDENED, NARROW, SCALE, SHIFT };

enum { SCALE_SLOT = 1, SHIFT_SLOT = 2 };

static const fp_rule layer_rules[] = {
    FP_RULE(EXTENDED, CAST, WIDE_NORM),      FP_RULE(EXTENDED, MUL, NORM, SCALE),
    FP_RULE(EXTENDED, ADD, NORM, SHIFT),     FP_RULE(NORM, LAYER_NORM, FP_ANY),
    FP_RULE(WIDE_NORM, LAYER_NORM, WIDENED), FP_RULE(WIDENED, CAST, NARROW),
};

static const fp_rule rms_rules[] = {
    FP_RULE(EXTENDED, CAST, WIDE_NORM), FP_RULE(EXTENDED, MUL, NORM, SCALE),
    FP_RULE(NORM, RMS_NORM, FP_ANY),    FP_RULE(WIDE_NORM, RMS_NORM, WIDENED),
    FP_RULE(WIDENED, CAST, NARROW),
};

/* ONNX's norms need a scale, so exporters give ones to a norm that has none. */
static bool drop_unit_scale(fp_match *m, fp_sketch *sketch, const fp_node *norm)
{
    const fp_tensor *scale = fp_input(m->graph, norm, SCALE_SLOT);
    double value;

    if (!scale)
        return true;
    if (!fp_is_splat(m, norm->inputs[SCALE_SLOT], &value) || value != 1 ||
        scale->type->dtype != fp_input(m->graph, norm, 0)->type->dtype)
        return false;
    fp_absorb(m, norm->inputs[SCALE_SLOT]);
    sketch->operand_count = 1;
    return true;
}

static fp_refusal add_casts(fp_match *m)
{
    const fp_node *norm = m->nodes[WIDE_NORM];
    fp_dtype narrow = fp_role_type(m, NARROW)->dtype, wide = fp_role_type(m, WIDENED)->dtype;
    fp_sketch *sketch = fp_sketch_from(m, WIDE_NORM);
    fp_norm_params *params = &sketch->params.norm_params;

    if (fp_role_type(m, EXTENDED)->dtype != narrow || !fp_dtype_is_float(narrow) ||
        fp_dtype_bits(narrow) < 16 || fp_dtype_bits(wide) <= fp_dtype_bits(narrow))
        return FP_REFUSE(CAST, m->values[WIDENED],
                         "is not a wider float that the result is then rounded back from");
    if (fp_operand(norm, SHIFT_SLOT) != FP_NONE || !drop_unit_scale(m, sketch, norm))
        return FP_REFUSE(CAST, m->values[EXTENDED],
                         "is rounded after the scale, and the kernel rounds before it");
    /* A runtime may take the statistics in its input's dtype, whatever narrower one is named. */
    if (params->stash_type == FP_DTYPE_UNKNOWN ||
        fp_dtype_bits(params->stash_type) < fp_dtype_bits(wide))
        params->stash_type = wide;
    fp_set_operand(sketch, 0, m->values[NARROW]);
    sketch->result_type = NULL;
    return FP_ACCEPT;
}

/* A gate, a residual or a modulation is data that was never meant to be part of the norm. */
static bool is_activation_data(const fp_match *m, uint32_t tensor, const fp_type *whole)
{
    const fp_tensor *operand = fp_tensor_at(m, tensor);

    return operand->producer != FP_NONE ||
           (operand->role == FP_ROLE_INPUT && fp_same_shape(operand->type, whole));
}

static fp_refusal add_operand(fp_match *m, uint32_t slot, uint32_t tensor)
{
    const fp_node *norm = m->nodes[NORM];
    const fp_type *whole = fp_role_type(m, NORM);
    fp_sketch *sketch = fp_sketch_from(m, NORM);
    fp_axes axes;

    if (fp_operand(norm, SHIFT_SLOT) != FP_NONE ||
        (slot == SCALE_SLOT && !drop_unit_scale(m, sketch, norm)))
        return FP_IGNORE;
    FP_REQUIRE(fp_read_axes(m, norm, &axes));

    fp_refusal refusal = fp_check_lies_along(m, tensor, whole, axes);

    if (refusal.reason != FP_ACCEPTED)
        return is_activation_data(m, tensor, whole) ? FP_IGNORE : refusal;
    if (fp_tensor_at(m, tensor)->type->dtype != whole->dtype)
        return FP_REFUSE(CAST, tensor, "has another dtype than the norm");
    fp_set_operand(sketch, slot, tensor);
    return FP_ACCEPT;
}

static fp_refusal guard(fp_match *m)
{
    if (fp_has(m, WIDE_NORM))
        return add_casts(m);
    return fp_has(m, SCALE) ? add_operand(m, SCALE_SLOT, m->values[SCALE])
                            : add_operand(m, SHIFT_SLOT, m->values[SHIFT]);
}

const fp_pattern fp_pattern_extended_layer_norm = {"layer_norm", FP_RULES(layer_rules),
                                                   .guard = guard};

const fp_pattern fp_pattern_extended_rms_norm = {"rms_norm", FP_RULES(rms_rules), .guard = guard};
