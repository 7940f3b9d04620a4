/* Rules for reductions, norms and losses. */
#include "ir/shape/values.h"

static fp_type reduced(const fp_type *type, fp_dtype dtype, fp_axes axes, bool keep_dims)
{
    fp_type result = {.dtype = dtype};

    for (int i = 0; i < type->rank; i++)
        if (keep_dims || !(axes >> i & 1))
            fp_append_dim(&result, axes >> i & 1 ? FP_ONE : type->dims[i]);
    return result;
}

static fp_op step_of(fp_op reduction)
{
    switch (reduction) {
    case FP_OP_REDUCE_SUM:
        return FP_OP_ADD;
    case FP_OP_REDUCE_PROD:
        return FP_OP_MUL;
    case FP_OP_REDUCE_MAX:
        return FP_OP_MAXIMUM;
    case FP_OP_REDUCE_MIN:
        return FP_OP_MINIMUM;
    default:
        return FP_OP_OPAQUE;
    }
}

/* The index in the result that an element of the operand goes to. */
static int64_t reduced_index(const fp_cursor *shape, fp_axes axes, int64_t index)
{
    int64_t result = 0, stride = 1;

    for (int i = shape->rank - 1; i >= 0; i--) {
        if (!(axes >> i & 1)) {
            result += index % shape->dims[i] * stride;
            stride *= shape->dims[i];
        }
        index /= shape->dims[i];
    }
    return result;
}

static fp_element reduced_element(fp_site *s, const fp_cursor *position, const void *axes)
{
    const fp_tensor *input = fp_input(s->graph, s->node, 0);
    fp_op step = step_of(s->node->op);
    bool is_arithmetic = step == FP_OP_ADD || step == FP_OP_MUL, started = is_arithmetic;
    fp_element total = fp_whole_element(started ? FP_SMALL(step == FP_OP_MUL) : FP_UNKNOWN);
    fp_cursor shape;

    if (!fp_small_shape(input->type, &shape))
        return (fp_element){0};
    /* Three floats or more round by the order in which a runtime takes them. */
    if (is_arithmetic && fp_dtype_is_float(input->type->dtype) && shape.count > 2 * position->count)
        return (fp_element){0};
    /* Only -0 changes nothing that it is added to. */
    if (started && fp_dtype_is_float(input->type->dtype))
        total = fp_real_element(step == FP_OP_MUL ? 1 : shape.count > 0 ? -0.0 : 0.0);
    for (int64_t i = 0; i < shape.count; i++) {
        if (reduced_index(&shape, *(const fp_axes *)axes, i) != position->index)
            continue;

        fp_element next = fp_element_of(input, i);

        total = started ? fp_combine(s, step, input->type->dtype, total, next) : next;
        started = true;
        /* ONNX Runtime adds and multiplies integers as doubles. */
        if (is_arithmetic &&
            !(fp_fits_double(s->x, next.ratio.above) && fp_fits_double(s->x, total.ratio.above)))
            return (fp_element){0};
    }
    return total;
}

/* What can be said without knowing which axes go. */
static void yield_vague_reduction(fp_site *s, const fp_type *input, bool keep_dims)
{
    int count = fp_in_count(s, 1);
    fp_type result = fp_like(input, input->dtype);

    if (!keep_dims)
        result = fp_tensor_type(input->dtype, count < 0 ? -1 : input->rank - count, NULL);
    for (int i = 0; i < result.rank; i++)
        result.dims[i] = result.dims[i] == FP_ONE ? FP_ONE : FP_UNKNOWN;
    fp_yield(s, 0, &result);
}

void fp_shape_reduce(fp_site *s)
{
    const fp_reduce_params *params = s->node->params;
    const fp_type *input = fp_first_operand(s, 0);
    bool no_axes = fp_in_count(s, 1) == 0;
    int64_t listed[FP_MAX_RANK];
    fp_axes axes = 0;

    if (!input) {
        if (no_axes && !params->keepdims && !params->noop_with_empty_axes)
            fp_yield(s, 0, &(fp_type){.dtype = fp_in(s, 0)->dtype});
        return;
    }
    if (no_axes) {
        axes = params->noop_with_empty_axes ? 0 : fp_axes_from(0, input->rank);
    } else if (!fp_reduced_axes(s->x, s->graph, s->node, &axes)) {
        int count = fp_known_ints(s->x, fp_input(s->graph, s->node, 1), listed, FP_MAX_RANK);

        for (int i = 0; i < count; i++)
            fp_axis(s, listed[i], input->rank);
        yield_vague_reduction(s, input, params->keepdims);
        return;
    }

    fp_type result = reduced(input, input->dtype, axes, params->keepdims);

    fp_yield(s, 0, &result);
    if (s->node->op == FP_OP_REDUCE_VARIANCE)
        fp_yield(s, 1, &result);
    if (step_of(s->node->op) != FP_OP_OPAQUE)
        fp_follow(s, 0, reduced_element, &axes);
}

void fp_shape_global_pool(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 2);

    if (input) {
        fp_type result = reduced(input, input->dtype, fp_axes_from(2, input->rank), true);

        fp_yield(s, 0, &result);
    }
}

void fp_shape_reduce_to(fp_site *s)
{
    fp_type result = fp_in_shape(s, 1, fp_in(s, 0)->dtype);

    fp_yield(s, 0, &result);
}

void fp_shape_arg(fp_site *s)
{
    const fp_arg_params *params = s->node->params;
    const fp_type *input = fp_in(s, 0);
    fp_dtype dtype = fp_dtype_or(params->dtype, FP_DTYPE_I64);
    int axis = fp_axis(s, params->axis, input->rank);

    fp_yield_dtype(s, 0, dtype);
    if (axis >= 0) {
        fp_type result = reduced(input, dtype, 1U << axis, params->keepdims);

        fp_yield(s, 0, &result);
    }
}

/* The mean and the inverse deviation, as outputs 1 and 2. */
static void yield_statistics(fp_site *s, const fp_type *normalised)
{
    const fp_norm_params *params = s->node->params;
    fp_dtype dtype = fp_dtype_or(params->stash_type, FP_DTYPE_F32);
    int axis = fp_axis(s, params->axis, normalised->rank);

    if (s->node->output_count < 2)
        return;

    fp_type row = axis < 0 ? fp_tensor_type(dtype, FP_RANK_UNKNOWN, NULL)
                           : reduced(normalised, dtype, fp_axes_from(axis, normalised->rank), true);

    fp_yield(s, 1, &row);
    fp_yield(s, 2, &row);
}

void fp_shape_norm(fp_site *s)
{
    const fp_type *input = fp_in(s, 0);
    /* An RMS norm's result has the dtype of its scale. */
    fp_dtype scale = s->node->op == FP_OP_RMS_NORM ? fp_in(s, 1)->dtype : FP_DTYPE_UNKNOWN;
    fp_type result = fp_like(input, fp_dtype_or(scale, input->dtype));

    fp_yield(s, 0, &result);
    yield_statistics(s, input);
}

void fp_shape_add_norm(fp_site *s)
{
    fp_type sum = fp_like(fp_in(s, 0), fp_in(s, 0)->dtype);

    /* ONNX Runtime's operators never stretch their first operand. */
    if (!s->model->is_onnx)
        fp_broadcast_into(s, &sum, fp_in(s, 1));
    fp_yield(s, 0, &sum);
    yield_statistics(s, &sum);
    fp_yield(s, 3, &sum);
}

void fp_shape_batch_norm(fp_site *s)
{
    enum { MEAN = 3 };

    if (fp_in(s, MEAN)->rank == 1 && fp_in(s, 0)->rank >= 2 &&
        ((const fp_batch_norm_params *)s->node->params)->spatial)
        fp_agree(s, fp_dim(fp_in(s, 0), 1), fp_dim(fp_in(s, MEAN), 0), "channel counts");
    fp_yield_operand(s, 0, 0);
    for (uint32_t i = 1; i < s->node->output_count; i++)
        fp_yield_operand(s, i, MEAN);
}

void fp_shape_loss(fp_site *s)
{
    const fp_type *scores = fp_in(s, 0), *labels = fp_in(s, 1);
    fp_type each = fp_like(labels, scores->dtype);

    /* ONNX Runtime also runs with fewer labels than rows. */
    if (fp_in_rank(s, 0, 2, FP_MAX_RANK) && fp_may_assume(s)) {
        each = fp_like(scores, scores->dtype);
        fp_remove_dim(&each, 1);
        if (fp_in_rank(s, 1, each.rank, each.rank))
            for (int i = 0; i < each.rank; i++)
                each.dims[i] = fp_agree(s, each.dims[i], labels->dims[i], "numbers of samples");
    }
    if (((const fp_loss_params *)s->node->params)->reduction != FP_LOSS_NONE)
        each.rank = 0;
    fp_yield(s, 0, &each);
    fp_yield_operand(s, 1, 0);
}
