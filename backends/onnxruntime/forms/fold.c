#include "backends/onnxruntime/forms/fold.h"

#include <math.h>
#include <string.h>

#include "fusion/proposal.h"
#include "ir/operand.h"

enum { MAX_VIEWS_OF_A_CONSTANT = 16 };

static bool holds(const fp_node *conv, uint32_t slot)
{
    return fp_operand(conv, slot) != FP_NONE;
}

bool fp_folds_weights(const fp_node *conv)
{
    return holds(conv, FP_CONV_SCALE);
}

bool fp_folds_bias(const fp_node *conv)
{
    return holds(conv, FP_CONV_BIAS) || holds(conv, FP_CONV_SHIFT) || holds(conv, FP_CONV_MEAN);
}

static bool is_folded_in(const fp_node *conv, uint32_t slot)
{
    return holds(conv, slot) && slot != FP_CONV_RESIDUAL &&
           (slot != FP_CONV_WEIGHTS || fp_folds_weights(conv));
}

/* ---- Finding the numbers --------------------------------------------------------------------- */

/* 0 when it is not a number. */
static uint64_t count_of(fp_exprs *x, fp_expr size)
{
    uint64_t count;

    return fp_as_count(x, size, &count) ? count : 0;
}

static bool is_readable(const fp_model *model, const fp_tensor *tensor)
{
    const fp_payload *payload = tensor->payload;

    return (tensor->values && tensor->values->reals) ||
           (payload &&
            payload->size == count_of(model->exprs, fp_type_bytes(model->exprs, tensor->type)) &&
            (payload->bytes || (payload->location && model->read_external)));
}

/* The tensor that holds a constant's elements, behind any views; or NULL. */
static const fp_tensor *stored_tensor(const fp_canonical *canonical, uint32_t id)
{
    const fp_graph *source = canonical->source;

    for (int views = 0; views <= MAX_VIEWS_OF_A_CONSTANT; views++) {
        const fp_tensor *tensor = &source->tensors.items[id];

        if (tensor->stage != FP_STAGE_CONSTANT || !fp_dtype_is_float(tensor->type->dtype) ||
            fp_dtype_bits(tensor->type->dtype) < 16)
            return NULL;
        if (is_readable(canonical->model, tensor))
            return tensor;
        if (tensor->producer == FP_NONE)
            return NULL;

        const fp_node *node = &source->nodes.items[tensor->producer];

        if (node->op != FP_OP_CONSTANT && !fp_op_is(node->op, FP_TRAIT_VIEW))
            return NULL;
        id = node->inputs[0];
    }
    return NULL;
}

/* The weights as [groups, outer, channels in a group, inner]. */
typedef struct {
    uint64_t groups, outer, channels, inner;
} weight_layout;

static weight_layout layout_of(fp_exprs *x, const fp_graph *graph, const fp_node *conv)
{
    const fp_type *type = fp_input(graph, conv, FP_CONV_WEIGHTS)->type;
    int64_t groups = ((const fp_window_params *)conv->params)->group;
    uint64_t first = count_of(x, fp_dim(type, 0));

    if (type->rank < 2 || groups < 1 || first % (uint64_t)groups != 0)
        return (weight_layout){0};
    if (conv->op == FP_OP_CONV)
        return (weight_layout){1, 1, first, count_of(x, fp_dims_product(x, type, 1, type->rank))};
    return (weight_layout){(uint64_t)groups, first / (uint64_t)groups, count_of(x, type->dims[1]),
                           count_of(x, fp_dims_product(x, type, 2, type->rank))};
}

fp_refusal fp_check_foldable(const fp_canonical *canonical, const fp_node *conv)
{
    const fp_graph *graph = canonical->model->graph;
    fp_exprs *x = canonical->model->exprs;
    weight_layout layout = layout_of(x, graph, conv);
    uint64_t channels = layout.groups * layout.channels;
    uint64_t weights = count_of(x, fp_elements(x, fp_input(graph, conv, FP_CONV_WEIGHTS)->type));

    if (weights == 0 || channels == 0)
        return FP_REFUSE(LAYOUT, conv->inputs[FP_CONV_WEIGHTS], "is empty, or of unknown size");
    for (uint32_t slot = FP_CONV_WEIGHTS; slot < conv->operand_count; slot++) {
        if (!is_folded_in(conv, slot))
            continue;

        const fp_tensor *stored = stored_tensor(canonical, conv->inputs[slot]);
        uint64_t count = stored ? count_of(x, fp_elements(x, stored->type)) : 0;

        if (slot == FP_CONV_WEIGHTS ? count != weights : count != 1 && count != channels)
            return FP_REFUSE(CONSTANT, conv->inputs[slot],
                             "is not stored in the model as plain numbers, so it cannot be folded");
    }
    return FP_ACCEPT;
}

/* ---- Folding --------------------------------------------------------------------------------- */

typedef struct {
    const fp_canonical *canonical;
    const fp_node *conv;
    fp_model *model;
    fp_folding *folding;
} folder;

/* A copy of an operand's elements, packed. */
typedef struct {
    fp_dtype dtype;
    uint64_t count, size;
    uint8_t *bytes;
} numbers;

static fp_status copy_numbers(const folder *f, uint32_t slot, fp_arena *arena, numbers *copy)
{
    const fp_tensor *stored = stored_tensor(f->canonical, f->conv->inputs[slot]);
    size_t width = fp_dtype_bits(stored->type->dtype) / 8;

    copy->dtype = stored->type->dtype;
    copy->count = count_of(f->model->exprs, fp_elements(f->model->exprs, stored->type));
    copy->bytes = fp_arena_alloc(arena, copy->count, width);
    FP_TRY_ALLOC(copy->bytes);
    copy->size = copy->count * width;
    if (stored->values && stored->values->reals)
        for (uint64_t i = 0; i < copy->count; i++)
            fp_dtype_store_real(copy->dtype, copy->bytes, i, stored->values->reals[i]);
    else if (stored->payload->bytes)
        memcpy(copy->bytes, stored->payload->bytes, copy->size);
    else if (f->model->read_external(f->model->name, stored->payload, copy->bytes,
                                     &(fp_error){0}) != FP_OK)
        f->folding->obstacle = "their file cannot be read from the model's folder";
    return FP_OK;
}

static double for_channel(const numbers *operand, uint64_t channel, double when_omitted)
{
    double value = when_omitted;

    if (operand->bytes)
        fp_dtype_load_real(operand->dtype, operand->bytes, channel % operand->count, &value);
    return value;
}

/* Each returns the sum of the magnitudes before scaling, and sets the sum after it. */
static double scale_singles(uint8_t *bytes, uint64_t count, double factor, double *after)
{
    double before = 0, scaled = 0;

    for (uint64_t i = 0; i < count; i++) {
        float value;

        memcpy(&value, bytes + i * sizeof value, sizeof value);
        before += fabsf(value);
        value = (float)(value * factor);
        scaled += fabsf(value);
        memcpy(bytes + i * sizeof value, &value, sizeof value);
    }
    *after = scaled;
    return before;
}

static double scale_run(const numbers *weights, uint64_t first, uint64_t count, double factor,
                        double *after)
{
    double before = 0, value;

    if (weights->dtype == FP_DTYPE_F32 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        return scale_singles(weights->bytes + first * sizeof(float), count, factor, after);
    *after = 0;
    for (uint64_t i = first; i < first + count; i++) {
        fp_dtype_load_real(weights->dtype, weights->bytes, i, &value);
        before += fabs(value);
        value = fp_dtype_round(weights->dtype, value * factor);
        *after += fabs(value);
        fp_dtype_store_real(weights->dtype, weights->bytes, i, value);
    }
    return before;
}

/* Weights that underflow lose their precision, which a large input would bring to light. A dead
 * channel's do no harm, so the test is on all of them together. */
static bool scale_weights(const numbers *weights, weight_layout layout, const double *factors)
{
    static const double most_lost = 1e-2;
    double wanted = 0, lost = 0, after;

    for (uint64_t run = 0; run * layout.inner < weights->count; run++) {
        uint64_t group = run / layout.channels / layout.outer;
        double factor = factors[group * layout.channels + run % layout.channels];
        double exact =
            fabs(factor) * scale_run(weights, run * layout.inner, layout.inner, factor, &after);

        wanted += exact;
        lost += fabs(after - exact);
    }
    return isfinite(lost) && lost <= most_lost * wanted;
}

fp_status fp_fold(const fp_canonical *canonical, const fp_node *conv, fp_model *model,
                  fp_arena *scratch, fp_folding *folding)
{
    const folder f = {canonical, conv, model, folding};
    const fp_graph *graph = canonical->model->graph;
    weight_layout layout = layout_of(model->exprs, graph, conv);
    uint64_t channels = layout.groups * layout.channels;
    fp_dtype dtype = fp_output(graph, conv, 0)->type->dtype;
    double epsilon = ((const fp_window_params *)conv->params)->epsilon;
    double *factors = FP_NEW(scratch, double, channels);
    uint8_t *bias = fp_arena_alloc(&model->arena, channels, fp_dtype_bits(dtype) / 8);
    numbers of[FP_CONV_OPERANDS] = {0};
    bool is_faithful = true;

    FP_TRY_ALLOC(factors && bias);
    folding->obstacle = NULL;
    for (uint32_t slot = FP_CONV_WEIGHTS; slot < conv->operand_count; slot++)
        if (is_folded_in(conv, slot))
            FP_TRY(copy_numbers(&f, slot, slot == FP_CONV_WEIGHTS ? &model->arena : scratch,
                                &of[slot]));
    if (folding->obstacle)
        return FP_OK;
    folding->weights = (fp_payload){of[FP_CONV_WEIGHTS].bytes, of[FP_CONV_WEIGHTS].size};
    folding->bias = (fp_payload){bias, channels * fp_dtype_bits(dtype) / 8};
    for (uint64_t c = 0; c < channels; c++) {
        factors[c] = for_channel(&of[FP_CONV_SCALE], c, 1);
        if (holds(conv, FP_CONV_VARIANCE))
            factors[c] /= sqrt(for_channel(&of[FP_CONV_VARIANCE], c, 1) + epsilon);

        double centred =
            for_channel(&of[FP_CONV_BIAS], c, 0) - for_channel(&of[FP_CONV_MEAN], c, 0);
        double value =
            fp_dtype_round(dtype, centred * factors[c] + for_channel(&of[FP_CONV_SHIFT], c, 0));

        is_faithful &= isfinite(value);
        fp_dtype_store_real(dtype, bias, c, value);
    }
    if (!is_faithful ||
        (fp_folds_weights(conv) && !scale_weights(&of[FP_CONV_WEIGHTS], layout, factors)))
        folding->obstacle = "folded, they would overflow or underflow";
    return FP_OK;
}
