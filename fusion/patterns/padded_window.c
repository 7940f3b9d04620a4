/* A convolution or a max pooling that pads as it reads, instead of reading a padded copy (L19). */
#include "fusion/patterns/padded_window.h"

#include <math.h>

enum { WINDOW = FP_ROOT, PADDED };
enum { PADS_SLOT = 1, FILL_SLOT, AXES_SLOT };

static fp_refusal read_list(const fp_match *m, uint32_t tensor, int64_t *items, int *count)
{
    if (fp_tensor_at(m, tensor)->role == FP_ROLE_OVERRIDABLE)
        return FP_REFUSE(OVERRIDABLE, tensor, "is also a graph input, so the padding may change");
    *count = fp_known_ints(m->x, fp_tensor_at(m, tensor), items, 2 * FP_MAX_RANK);
    return *count < 0 ? FP_REFUSE(PAD, tensor, "is not a constant") : FP_ACCEPT;
}

/* Adds the Pad's amounts to `amounts`, listed as a window lists them: for the spatial axes, all
 * beginnings and then all ends. */
static fp_refusal read_amounts(const fp_match *m, const fp_node *pad, int rank, int64_t *amounts)
{
    int64_t pads[2 * FP_MAX_RANK], axes[2 * FP_MAX_RANK];
    int count, axis_count = rank;
    bool lists_axes = fp_operand(pad, AXES_SLOT) != FP_NONE;

    FP_REQUIRE(read_list(m, pad->inputs[PADS_SLOT], pads, &count));
    if (lists_axes)
        FP_REQUIRE(read_list(m, pad->inputs[AXES_SLOT], axes, &axis_count));
    if (axis_count == 0 || count != 2 * axis_count)
        return FP_IGNORE;
    for (int i = 0; i < count; i++) {
        int axis = fp_resolve_axis(lists_axes ? axes[i % axis_count] : i % axis_count, rank);

        if (pads[i] < 0 || pads[i] > INT32_MAX)
            return FP_REFUSE(PAD, pad->outputs[0], "is cropped, or padded by more than 2^31");
        if (pads[i] > 0 && axis < 2)
            return FP_REFUSE(PAD, pad->outputs[0], "is padded along the batch or the channels");
        if (pads[i] > 0)
            amounts[i / axis_count * (rank - 2) + axis - 2] += pads[i];
    }
    return FP_ACCEPT;
}

static fp_refusal check_fill(fp_match *m, const fp_node *pad, bool pools)
{
    uint32_t given = fp_operand(pad, FILL_SLOT);
    double fill = 0;

    if (((const fp_pad_params *)pad->params)->mode != FP_PAD_CONSTANT)
        return FP_REFUSE(PAD, pad->outputs[0], "is padded with its own elements, not a constant");
    if (given != FP_NONE) {
        fp_refusal refusal = fp_read_constant(m, given, &fill);

        if (refusal.reason == FP_UNRELATED)
            return FP_REFUSE(PAD, given, "is a padding value that is not a constant");
        FP_REQUIRE(refusal);
    }
    if (pools && fill != -INFINITY)
        return FP_REFUSE(PAD, pad->outputs[0], "is not padded with -Inf, so the padding may win");
    if (!pools && fill != 0)
        return FP_REFUSE(PAD, pad->outputs[0], "is not padded with 0, as a convolution pads");
    return FP_ACCEPT;
}

/* A transposed convolution's own pads crop its result, so its weights would meet no zeros. */
static fp_refusal check_finite(const fp_match *m, uint32_t weights)
{
    const fp_tensor *tensor = fp_tensor_at(m, weights);
    uint64_t count;
    double value;
    bool is_finite = fp_as_count(m->x, fp_elements(m->x, tensor->type), &count);

    for (uint64_t i = 0; is_finite && i < count; i++)
        is_finite = fp_known_element(m->x, tensor, i, &value) && isfinite(value);
    return is_finite ? FP_ACCEPT
                     : FP_REFUSE(NUMERICS, weights,
                                 "may hold NaN or Inf, which would no longer meet the padding");
}

fp_refusal fp_absorb_pad(fp_match *m, fp_sketch *sketch, const fp_node *pad)
{
    fp_window_params *params = &sketch->params.window_params;
    int rank = fp_tensor_at(m, pad->inputs[0])->type->rank, spatial = rank - 2;
    int64_t amounts[2 * FP_MAX_RANK] = {0};

    FP_REQUIRE(fp_check_known_shape(m, pad->inputs[0]));
    if (params->auto_pad != FP_PAD_EXPLICIT || params->output_shape.count > 0)
        return FP_REFUSE(PAD, pad->outputs[0], "is read by a node that works out its own padding");
    FP_REQUIRE(check_fill(m, pad, sketch->op == FP_OP_MAX_POOL));
    FP_REQUIRE(read_amounts(m, pad, rank, amounts));
    for (int i = 0; i < 2 * spatial; i++) {
        /* A transposed convolution's pads crop its result, which each padded position lengthens. */
        int64_t effect =
            sketch->op == FP_OP_CONV_TRANSPOSE ? -fp_int_at(params->strides, i % spatial, 1) : 1;

        if (__builtin_mul_overflow(effect, amounts[i], &effect) ||
            __builtin_add_overflow(fp_int_at(params->pads, i, 0), effect, &m->ints[i]) ||
            m->ints[i] < 0)
            return FP_REFUSE(PAD, pad->outputs[0], "would leave its reader with negative pads");
    }
    if (sketch->op == FP_OP_CONV_TRANSPOSE)
        FP_REQUIRE(check_finite(m, sketch->operands[FP_CONV_WEIGHTS]));
    params->pads = (fp_ints){m->ints, spatial > 0 ? 2 * (size_t)spatial : 0};
    fp_set_operand(sketch, 0, pad->inputs[0]);
    return FP_ACCEPT;
}

static const fp_rule rules[] = {
    FP_RULE(WINDOW, MAX_POOL, PADDED),
    FP_RULE(PADDED, PAD, FP_ANY),
};

static fp_refusal guard_pool(fp_match *m)
{
    const fp_node *pool = m->nodes[WINDOW];
    fp_sketch *sketch = fp_sketch_from(m, WINDOW);
    const fp_window_params *params = &sketch->params.window_params;
    size_t spatial = params->kernel_shape.count;

    if (fp_output(m->graph, pool, 1) && m->flow->tensors[pool->outputs[1]].uses > 0)
        return FP_REFUSE(PAD, pool->outputs[1], "holds indices, which count the padding");
    if (params->ceil_mode)
        return FP_REFUSE(PAD, pool->outputs[0], "rounds its size up, by where the padding starts");
    FP_REQUIRE(fp_absorb_pad(m, sketch, m->nodes[PADDED]));
    if (params->pads.count != 2 * spatial)
        return FP_IGNORE;
    /* Runtimes disagree on a window that holds nothing but padding. */
    for (size_t axis = 0; axis < spatial; axis++) {
        int64_t before = params->pads.items[axis], after = params->pads.items[spatial + axis];

        if (before >= params->kernel_shape.items[axis] || after >= params->kernel_shape.items[axis])
            return FP_REFUSE(PAD, m->values[PADDED], "is padded by a whole kernel or more");
        if ((before > 0 || after > 0) && fp_int_at(params->dilations, (int)axis, 1) != 1)
            return FP_REFUSE(PAD, m->values[PADDED], "may be missed whole by a dilated window");
    }
    return FP_ACCEPT;
}

const fp_pattern fp_pattern_pad_pool = {"pad_pool", FP_RULES(rules), .guard = guard_pool};
