/* Reading operands, yielding results and recording what a node requires. */
#include "ir/shape/rule.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "ir/shape/values.h"
#include "ir/shape/walk.h"

enum { MESSAGE_SIZE = 512 };

void fp_add_finding(fp_site *s, fp_finding_list *list, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;

    if (list->count++ >= FP_SHOWN_FINDINGS)
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    list->first[list->count - 1] = fp_arena_format(&s->walk->scratch, "%s", message);
}

void fp_misfit(fp_site *s, const char *format, ...)
{
    char reason[MESSAGE_SIZE];
    va_list arguments;

    if (s->misfit)
        return;
    s->misfit = true;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fp_add_finding(s, &s->walk->findings.misfits,
                   "%s '%.120s' cannot run, so its shapes are unknown: %s", s->node->label,
                   fp_node_title(s->graph, (uint32_t)(s->node - s->graph->nodes.items)), reason);
}

bool fp_in_rank(fp_site *s, uint32_t slot, int min_rank, int max_rank)
{
    const fp_type *type = fp_in(s, slot);

    if (type->container != FP_TENSOR) {
        fp_misfit(s, "operand %u is not a tensor", slot);
        return false;
    }
    if (type->rank == FP_RANK_UNKNOWN)
        return false;
    if (type->rank < min_rank)
        fp_misfit(s, "operand %u has rank %d, and needs at least %d", slot, type->rank, min_rank);
    if (type->rank > max_rank)
        fp_misfit(s, "operand %u has rank %d, and may have at most %d", slot, type->rank, max_rank);
    return type->rank >= min_rank && type->rank <= max_rank;
}

const fp_type *fp_first_operand(fp_site *s, int min_rank)
{
    fp_yield_dtype(s, 0, fp_in(s, 0)->dtype);
    return fp_in_rank(s, 0, min_rank, FP_MAX_RANK) ? fp_in(s, 0) : NULL;
}

int fp_in_count(const fp_site *s, uint32_t slot)
{
    int64_t count;

    if (!fp_given(s, slot))
        return 0;
    if (!fp_as_int(s->x, fp_elements(s->x, fp_in(s, slot)), &count) || count < 0)
        return -1;
    return count <= INT32_MAX ? (int)count : -1;
}

fp_expr fp_in_value(const fp_site *s, uint32_t slot, int index)
{
    const fp_tensor *tensor = fp_input(s->graph, s->node, slot);
    double stored;

    if (fp_values_of(tensor))
        return fp_whole_value(s->x, fp_element_of(tensor, index));
    /* A list too long to follow, such as the sizes of a Split into many parts. */
    if (fp_known_element(s->x, tensor, (uint64_t)index, &stored))
        return fp_whole_value(s->x, fp_real_element(stored));
    return FP_UNKNOWN;
}

fp_type fp_in_shape(fp_site *s, uint32_t slot, fp_dtype dtype)
{
    fp_type type = fp_tensor_type(dtype, fp_given(s, slot) ? fp_in_count(s, slot) : -1, NULL);

    for (int i = 0; i < type.rank; i++)
        type.dims[i] = fp_in_size(s, slot, i, i - type.rank);
    return type;
}

int fp_axis(fp_site *s, int64_t axis, int rank)
{
    int position = fp_resolve_axis(axis, rank);

    if (position < 0 && rank != FP_RANK_UNKNOWN)
        fp_misfit(s, "there is no axis %" PRId64 " at rank %d", axis, rank);
    return position;
}

int fp_axis_list(fp_site *s, fp_ints given, int rank, int axes[FP_MAX_RANK])
{
    fp_axes seen = 0;

    if (rank > FP_MAX_RANK)
        return -1;
    for (size_t i = 0; i < given.count; i++) {
        int axis = fp_axis(s, given.items[i], rank);

        if (axis < 0)
            return -1;
        if (seen >> axis & 1) {
            fp_misfit(s, "axis %d is listed twice", axis);
            return -1;
        }
        seen |= 1U << axis;
        axes[i] = axis;
    }
    return (int)given.count;
}

int fp_in_axes(fp_site *s, uint32_t slot, int rank, int axes[FP_MAX_RANK])
{
    int64_t given[FP_MAX_RANK];
    int count = fp_known_ints(s->x, fp_input(s->graph, s->node, slot), given, FP_MAX_RANK);

    if (fp_in_count(s, slot) == 0)
        return 0;
    return count < 0 ? -1 : fp_axis_list(s, (fp_ints){given, (size_t)count}, rank, axes);
}

int fp_in_axes_or_first(fp_site *s, uint32_t slot, int count, int rank, int axes[FP_MAX_RANK])
{
    if (fp_given(s, slot))
        return fp_in_axes(s, slot, rank, axes);
    for (int i = 0; i < count; i++) {
        if (fp_axis(s, i, rank) < 0)
            return -1;
        axes[i] = i;
    }
    return count;
}

/* Records a = b, if the node is certain to run. */
static void learn(fp_site *s, fp_expr a, fp_expr b)
{
    if (s->conditional)
        fp_pool_intern(&s->walk->scratch, &s->walk->have_facts, &s->conditional, sizeof(void *));
    else if (!s->misfit && s->walk->may_learn && fp_subst_equate(s->x, &s->model->facts, a, b))
        s->walk->learned = true;
}

static void report_difference(fp_site *s, fp_expr a, fp_expr b, const char *what)
{
    fp_text sizes = {.arena = &s->walk->scratch};

    if (!s->misfit && s->walk->findings.misfits.count < FP_SHOWN_FINDINGS) {
        fp_spend_on_printing(s->x, a);
        fp_spend_on_printing(s->x, b);
        fp_expr_print(s->x, a, FP_SPELL_PYTHON, &sizes);
        fp_text_add(&sizes, " and ");
        fp_expr_print(s->x, b, FP_SPELL_PYTHON, &sizes);
    }
    fp_misfit(s, "the %s are %s", what, fp_text_string(&sizes));
}

fp_expr fp_agree(fp_site *s, fp_expr a, fp_expr b, const char *what)
{
    if (a == b || !fp_is_known(b))
        return a;
    if (!fp_is_known(a))
        return b;
    a = fp_substitute(s->x, &s->model->facts, a);
    b = fp_substitute(s->x, &s->model->facts, b);
    if (fp_proves_lt(s->x, a, b) || fp_proves_lt(s->x, b, a)) {
        report_difference(s, a, b, what);
        return FP_UNKNOWN;
    }
    learn(s, a, b);
    /* Not every equation can be solved. A constant is then the best name for the size; failing
     * that the older expression, since the newer was most likely made from it. */
    if ((a | b) & FP_SMALL_TAG)
        return a & FP_SMALL_TAG ? a : b;
    return a < b ? a : b;
}

bool fp_may_assume(const fp_site *s)
{
    s->walk->has_assumed = true;
    return !s->walk->is_proving;
}

bool fp_counts_empty_shapes(const fp_site *s)
{
    return s->walk->returns_sizes;
}

/* Then `size` is never the one to be stretched. */
static bool is_one_with(fp_site *s, fp_expr size, fp_expr other)
{
    fp_subst if_one = {0};

    return fp_subst_equate(s->x, &if_one, size, FP_ONE) &&
           fp_substitute(s->x, &if_one, other) == FP_ONE;
}

fp_expr fp_broadcast_sizes(fp_site *s, fp_expr a, fp_expr b)
{
    int64_t constant;

    if (a == b || a == FP_ONE || b == FP_ONE)
        return fp_broadcast(s->x, a, b);
    if (fp_as_int(s->x, a, &constant) && fp_as_int(s->x, b, &constant))
        return fp_agree(s, a, b, "sizes to broadcast");
    /* Sizes that can only be 1 together have nothing to broadcast, so they are equal: the usual
     * case is a position table cut to min(sequence, 512), and the sequence. */
    if (fp_proves_equal(fp_min(s->x, a, FP_SMALL(2)), fp_min(s->x, b, FP_SMALL(2))))
        return fp_agree(s, a, b, "sizes to broadcast");
    if (s->walk->is_proving && (is_one_with(s, a, b) || is_one_with(s, b, a)))
        return is_one_with(s, a, b) ? a : b;
    return fp_broadcast(s->x, a, b);
}

void fp_broadcast_into(fp_site *s, fp_type *type, const fp_type *other)
{
    if (other->rank == FP_RANK_UNKNOWN)
        type->rank = FP_RANK_UNKNOWN;
    if (type->rank == FP_RANK_UNKNOWN)
        return;
    while (type->rank < other->rank)
        fp_insert_dim(type, 0, FP_ONE);
    for (int i = 0; i < other->rank; i++) {
        fp_expr *size = &type->dims[type->rank - other->rank + i];

        *size = fp_broadcast_sizes(s, *size, other->dims[i]);
    }
}

const fp_type *fp_settle(const fp_site *s, const fp_type *type)
{
    if (s->model->facts.equations == 0)
        return fp_intern_type(s->model, type);
    return fp_substitute_type(s->model, &s->model->facts, type);
}

void fp_yield(fp_site *s, uint32_t slot, const fp_type *type)
{
    fp_tensor *result = fp_result(s, slot);
    int64_t size;

    if (!result)
        return;

    fp_type finished = *type;

    if (type->has_too_many_axes)
        fp_add_finding(s, &s->walk->findings.high_ranks, FP_TOO_MANY_AXES, 120, result->name,
                       FP_MAX_RANK);
    /* An empty sequence's items have no sizes to learn from. */
    for (int i = 0; type->container == FP_TENSOR && i < type->rank; i++)
        finished.dims[i] = fp_finish_size(s, fp_substitute(s->x, &s->model->facts, type->dims[i]));
    result->type = fp_settle(s, &finished);
    for (int i = 0; i < result->type->rank; i++)
        if (fp_as_int(s->x, result->type->dims[i], &size) && size < 0)
            fp_misfit(s, "axis %d of its result would have size %" PRId64, i, size);
}

void fp_yield_dtype(fp_site *s, uint32_t slot, fp_dtype dtype)
{
    fp_tensor *result = fp_result(s, slot);

    if (dtype >= FP_DTYPE_COUNT || !result)
        return;
    if (!s->walk->shapeless[dtype])
        s->walk->shapeless[dtype] =
            fp_intern_type(s->model, &(fp_type){.dtype = dtype, .rank = FP_RANK_UNKNOWN});
    result->type = s->walk->shapeless[dtype];
}

void fp_yield_too_many_axes(fp_site *s)
{
    fp_type type = fp_tensor_type(fp_in(s, 0)->dtype, FP_MAX_RANK + 1, NULL);

    fp_yield(s, 0, &type);
}

void fp_yield_operand(fp_site *s, uint32_t slot, uint32_t operand)
{
    const fp_type *type = fp_in(s, operand);
    fp_tensor *result = fp_result(s, slot);

    if (type->has_strides) {
        fp_type dense = fp_like(type, type->dtype);

        fp_yield(s, slot, &dense);
    } else if (result) {
        result->type = type;
    }
}
