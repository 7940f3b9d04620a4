/* Rules for views, and for reading sizes. */
#include "ir/shape/values.h"

void fp_shape_identity(fp_site *s)
{
    fp_yield_operand(s, 0, 0);
    fp_follow_view(s);
}

static void yield_view(fp_site *s, const fp_type *type)
{
    fp_yield(s, 0, type);
    fp_follow_view(s);
}

/* The elements of the input that the axes in `copied` do not account for. */
static fp_expr elements_besides(fp_site *s, const fp_type *type, fp_axes copied)
{
    fp_expr product = type->rank == FP_RANK_UNKNOWN ? FP_UNKNOWN : FP_ONE;

    for (int i = 0; i < type->rank; i++)
        if (!(copied >> i & 1))
            product = fp_mul(s->x, product, type->dims[i]);
    return product;
}

typedef struct {
    fp_type result;
    fp_axes copied;   /* from the input, by a 0 */
    fp_axes wildcard; /* the -1 */
    fp_axes doubtful; /* might be the -1 */
} reshape_target;

static bool is_zero_with(fp_site *s, fp_expr size, fp_expr other)
{
    fp_subst if_zero = {0};

    return fp_is_known(fp_exact_div(s->x, other, size)) ||
           (fp_subst_equate(s->x, &if_zero, size, FP_NOUGHT) &&
            fp_substitute(s->x, &if_zero, other) == FP_NOUGHT);
}

/* A symbolic size is expected to mean itself. Where it is 0, the operator copies the input's size
 * instead: [0, 3, 0] reshaped to [0, 0, 3] has the shape [0, 3, 3]. */
static void allow_for_copies(fp_site *s, const fp_type *input, reshape_target *target)
{
    fp_type *result = &target->result;
    const fp_type asked = *result;

    for (int i = 0; i < asked.rank; i++) {
        fp_expr size = asked.dims[i], copy = fp_dim(input, i);

        if ((target->copied | target->wildcard) >> i & 1 || size == copy || !fp_is_known(size) ||
            (input->rank != FP_RANK_UNKNOWN && i >= input->rank) || fp_at_least(s, size, FP_ONE) ||
            fp_may_assume(s) || is_zero_with(s, size, copy))
            continue;
        if (!fp_counts_empty_shapes(s) && is_zero_with(s, size, fp_elements(s->x, input)))
            continue;
        result->dims[i] = fp_add(s->x, size, fp_mul(s->x, fp_less(s, size, FP_ONE), copy));
    }
}

static reshape_target read_target(fp_site *s, const fp_type *input, int rank)
{
    bool allow_zero = ((const fp_reshape_params *)s->node->params)->allowzero;
    reshape_target target = {.result = fp_tensor_type(input->dtype, rank, NULL)};

    for (int i = 0; i < rank; i++) {
        fp_expr size = fp_in_value(s, 1, i);
        int64_t constant;

        if (size == FP_NOUGHT && !allow_zero) {
            target.copied |= 1U << i;
            fp_axis(s, i, input->rank);
            size = fp_dim(input, i);
        } else if (fp_as_int(s->x, size, &constant)) {
            target.wildcard |= (fp_axes)(constant == -1) << i;
        } else if (!fp_at_least(s, size, FP_NOUGHT)) {
            target.doubtful |= 1U << i;
        }
        target.result.dims[i] = size;
    }
    if (!allow_zero)
        allow_for_copies(s, input, &target);
    /* Beside a -1 nothing else is negative; and unless 0 copies, an unknown entry is a size. */
    for (int i = 0; target.wildcard && allow_zero && i < rank; i++)
        if (target.doubtful >> i & 1)
            target.result.dims[i] = fp_in_size(s, 1, i, i);
    return target;
}

static bool is_one_axis(fp_axes axes)
{
    return axes && !(axes & (axes - 1));
}

static fp_expr product_without_zeros(fp_site *s, const fp_type *type, fp_axes left_out)
{
    fp_type filled = *type;

    for (int i = 0; i < filled.rank; i++)
        filled.dims[i] = fp_max(s->x, filled.dims[i], FP_ONE);
    return elements_besides(s, &filled, left_out);
}

/* Beside a 0, ONNX has no size for a -1. Its runtime leaves the zeros out of both counts. */
static fp_expr beside_possible_zero(fp_site *s, const reshape_target *target, fp_axes open)
{
    const fp_type *input = fp_in(s, 0);
    fp_expr rest = elements_besides(s, &target->result, open);
    fp_expr usual = fp_exact_div(s->x, fp_elements(s->x, input), rest);
    fp_expr if_empty = fp_exact_div(s->x, product_without_zeros(s, input, 0),
                                    product_without_zeros(s, &target->result, open));

    if (open != target->wildcard || !fp_is_known(usual) || !fp_is_known(if_empty))
        return FP_UNKNOWN;
    return fp_choose(s->x, fp_less(s, FP_NOUGHT, rest), usual, if_empty);
}

/* Works out one size from the number of elements. */
static void solve_axis(fp_site *s, reshape_target *target, fp_axes open)
{
    fp_type *result = &target->result;
    fp_expr total = elements_besides(s, fp_in(s, 0), target->copied);

    for (int i = 0; fp_is_known(total) && i < result->rank; i++)
        if (!(open >> i & 1) && result->dims[i] == FP_UNKNOWN)
            result->dims[i] = fp_open_size(s, i);

    fp_expr others = elements_besides(s, result, open);

    if (others == FP_NOUGHT && open == target->wildcard)
        fp_misfit(s, "a size is -1, and another 0");
    if (others == FP_NOUGHT ||
        (!fp_at_least(s, others, FP_ONE) && !fp_may_assume(s) && fp_counts_empty_shapes(s))) {
        result->dims[__builtin_ctz(open)] = beside_possible_zero(s, target, open);
        return;
    }

    fp_expr rest = elements_besides(s, result, target->copied | open);
    fp_expr size = fp_floordiv(s->x, total, rest);

    result->dims[__builtin_ctz(open)] = size;
    fp_agree(s, total, fp_mul(s->x, size, rest), "numbers of elements");
}

void fp_shape_reshape(fp_site *s)
{
    const fp_type *input = fp_in(s, 0);
    int rank = fp_given(s, 1) ? fp_in_count(s, 1) : -1;

    fp_yield_dtype(s, 0, input->dtype);
    if (rank > FP_MAX_RANK)
        fp_yield_too_many_axes(s);
    if (rank < 0 || rank > FP_MAX_RANK)
        return;

    reshape_target target = read_target(s, input, rank);
    fp_expr before = fp_elements(s->x, input), after = fp_elements(s->x, &target.result);

    if (is_one_axis(target.wildcard)) {
        solve_axis(s, &target, target.wildcard);
    } else if (target.wildcard) {
        fp_misfit(s, "more than one size is -1");
    } else if (!target.doubtful || (fp_proves_equal(before, after) && fp_may_assume(s))) {
        fp_agree(s, before, after, "numbers of elements");
    } else if (is_one_axis(target.doubtful)) {
        solve_axis(s, &target, target.doubtful);
    } else {
        for (int i = 0; i < rank; i++)
            if (target.doubtful >> i & 1)
                target.result.dims[i] = FP_UNKNOWN;
    }
    yield_view(s, &target.result);
}

void fp_shape_flatten(fp_site *s)
{
    const fp_type *input = fp_in(s, 0);
    int64_t given = ((const fp_flatten_params *)s->node->params)->axis;
    int axis = given == input->rank ? input->rank : fp_axis(s, given, input->rank);

    fp_yield_dims(s, 0, input->dtype, given == 0 ? FP_ONE : fp_dims_product(s->x, input, 0, axis),
                  fp_dims_product(s->x, input, axis, input->rank));
    fp_follow_view(s);
}

/* Without axes every 1 goes, so each size must be known to be 1 or not to be. */
static void squeeze_all(fp_site *s, const fp_type *input)
{
    fp_type result = {.dtype = input->dtype};

    for (int i = 0; i < input->rank; i++) {
        fp_expr size = input->dims[i];

        if (size == FP_ONE)
            continue;
        if (size != FP_NOUGHT && !fp_proves_lt(s->x, FP_ONE, size))
            return;
        fp_append_dim(&result, size);
    }
    yield_view(s, &result);
}

void fp_shape_squeeze(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 0);
    int listed = fp_in_count(s, 1), axes[FP_MAX_RANK];

    if (!input || listed < 0)
        return;
    if (listed == 0) {
        squeeze_all(s, input);
        return;
    }

    int count = fp_in_axes(s, 1, input->rank, axes);
    fp_type result = fp_tensor_type(input->dtype, input->rank - listed, NULL);
    fp_axes gone = 0;

    for (int i = 0; i < count; i++) {
        fp_agree(s, input->dims[axes[i]], FP_ONE, "squeezed size and the one it needs");
        gone |= 1U << axes[i];
    }
    for (int i = 0, kept = 0; count > 0 && i < input->rank; i++)
        if (!(gone >> i & 1))
            result.dims[kept++] = input->dims[i];
    yield_view(s, &result);
}

void fp_shape_unsqueeze(fp_site *s)
{
    const fp_type *input = fp_first_operand(s, 0);
    int listed = fp_in_count(s, 1), axes[FP_MAX_RANK];

    if (!input || listed < 0)
        return;
    if (listed > FP_MAX_RANK - input->rank) {
        fp_yield_too_many_axes(s);
        return;
    }

    fp_type result = fp_tensor_type(input->dtype, input->rank + listed, NULL);
    int count = fp_in_axes(s, 1, result.rank, axes);

    for (int i = 0; i < count; i++)
        result.dims[axes[i]] = FP_ONE;
    for (int i = 0, taken = 0; count == listed && i < result.rank; i++)
        if (result.dims[i] != FP_ONE)
            result.dims[i] = input->dims[taken++];
    yield_view(s, &result);
}

static fp_element listed_size(fp_site *s, const fp_cursor *position, const void *sizes)
{
    fp_expr size = ((const fp_expr *)sizes)[position->index];

    fp_note_size(s, size);
    return fp_whole_element(size);
}

static int clamp_to_rank(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)axis + rank;
    return axis > rank ? rank : (int)axis;
}

void fp_shape_shape(fp_site *s)
{
    const fp_shape_params *params = s->node->params;
    const fp_type *input = fp_in(s, 0);

    if (input->rank == FP_RANK_UNKNOWN) {
        fp_yield_dims(s, 0, FP_DTYPE_I64, FP_UNKNOWN);
        return;
    }

    int start = clamp_to_rank(params->start, input->rank);
    int end = params->end == FP_UNSET ? input->rank : clamp_to_rank(params->end, input->rank);

    fp_yield_dims(s, 0, FP_DTYPE_I64, FP_SMALL(end > start ? end - start : 0));
    fp_yield_elements(s, 0, listed_size, input->dims + start);
}

static void yield_count(fp_site *s, fp_expr count)
{
    fp_yield(s, 0, &(fp_type){.dtype = FP_DTYPE_I64});
    fp_yield_elements(s, 0, listed_size, &count);
}

void fp_shape_size(fp_site *s)
{
    yield_count(s, fp_elements(s->x, fp_in(s, 0)));
}

void fp_shape_sequence_length(fp_site *s)
{
    yield_count(s, fp_in(s, 0)->length);
}
