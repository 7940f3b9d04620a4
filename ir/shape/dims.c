/* Editing types, and comparing sizes. */
#include "ir/shape/walk.h"

void fp_insert_dim(fp_type *type, int axis, fp_expr size)
{
    if (type->rank == FP_MAX_RANK) {
        type->rank = FP_RANK_UNKNOWN;
        type->has_too_many_axes = true;
    }
    if (type->rank == FP_RANK_UNKNOWN)
        return;
    for (int i = type->rank++; i > axis; i--)
        type->dims[i] = type->dims[i - 1];
    type->dims[axis] = size;
}

void fp_append_dim(fp_type *type, fp_expr size)
{
    fp_insert_dim(type, type->rank, size);
}

void fp_remove_dim(fp_type *type, int axis)
{
    if (axis < 0 || axis >= type->rank)
        return;
    type->rank--;
    for (int i = axis; i < type->rank; i++)
        type->dims[i] = type->dims[i + 1];
}

static bool is_empty_sequence(const fp_type *type)
{
    return type->container == FP_SEQUENCE && type->length == FP_NOUGHT;
}

fp_type fp_join(const fp_type *a, const fp_type *b)
{
    if (a == b)
        return *a;
    if (a->container != b->container)
        return fp_unknown_type;

    /* An empty sequence says nothing against the shape of the other's items. */
    const fp_type *first = is_empty_sequence(a) ? b : a, *second = is_empty_sequence(b) ? first : b;
    int rank = first->rank == second->rank ? first->rank : FP_RANK_UNKNOWN;
    fp_type common = fp_tensor_type(fp_dtype_or(first->dtype, second->dtype), rank, NULL);

    for (int i = 0; i < rank; i++)
        common.dims[i] = first->dims[i] == second->dims[i] ? first->dims[i] : FP_UNKNOWN;
    common.container = a->container;
    common.optional = a->optional || b->optional;
    common.length = a->length == b->length ? a->length : FP_UNKNOWN;
    return common;
}

/* A convolution's output has a size such as height - 2. Algebra cannot tell that it is not
 * negative; that a tensor has it can. So each graph keeps the lowest value of `height`, or whatever
 * else is left of a size without its constant term. */
typedef struct {
    const fp_graph *graph;
    uintptr_t varying;
} bound_key;

static bool is_noted(const fp_site *s, fp_expr e)
{
    const fp_walk *walk = s->walk;
    fp_expr constant = fp_constant_term(s->x, e), varying = fp_sub(s->x, e, constant);

    for (const fp_site *scope = s; scope; scope = scope->owner) {
        bound_key key = {scope->graph, varying};
        uint32_t id = fp_pool_find(&walk->bounded, &key, sizeof key);

        if (id < walk->lowest.count &&
            fp_proves_le(s->x, FP_NOUGHT, fp_add(s->x, walk->lowest.items[id], constant)))
            return true;
    }
    return false;
}

void fp_note_size(fp_site *s, fp_expr e)
{
    fp_walk *walk = s->walk;
    int64_t value;

    if (!fp_is_known(e) || fp_as_int(s->x, e, &value) || fp_at_least(s, e, FP_NOUGHT))
        return;

    fp_expr constant = fp_constant_term(s->x, e);
    bound_key key = {s->graph, fp_sub(s->x, e, constant)};
    uint32_t id = fp_pool_intern(&walk->scratch, &walk->bounded, &key, sizeof key);

    if (id != FP_NONE && FP_EXTEND(&walk->scratch, &walk->lowest, (size_t)id + 1) == FP_OK)
        walk->lowest.items[id] = fp_scale(s->x, -1, constant);
}

bool fp_at_least(const fp_site *s, fp_expr a, fp_expr b)
{
    return fp_proves_le(s->x, b, a) ||
           (s->walk->lowest.count > 0 && is_noted(s, fp_sub(s->x, a, b)));
}

fp_expr fp_finish_size(fp_site *s, fp_expr size)
{
    fp_walk *walk = s->walk;

    if (!fp_is_known(size) || size & FP_SMALL_TAG ||
        FP_EXTEND(&walk->scratch, &walk->finished, (size_t)size + 1) != FP_OK)
        return size;

    fp_finished_size *finished = &walk->finished.items[size];

    if (!finished->graph)
        finished->simplified = fp_simplify(s->x, size);
    if (finished->graph != s->graph)
        fp_note_size(s, finished->simplified);
    finished->graph = s->graph;
    return finished->simplified;
}

fp_expr fp_positive_part(const fp_site *s, fp_expr e)
{
    fp_walk *walk = s->walk;

    if (fp_at_least(s, e, FP_NOUGHT))
        return e;
    if (!s->owner && FP_PUSH(&walk->scratch, &walk->doubted, e) != FP_OK)
        return FP_UNKNOWN;
    return fp_max(s->x, e, FP_NOUGHT);
}

bool fp_doubt_was_lifted(const fp_site *s)
{
    for (uint32_t i = 0; s->walk->lowest.count > 0 && i < s->walk->doubted.count; i++)
        if (is_noted(s, s->walk->doubted.items[i]))
            return true;
    return false;
}

fp_expr fp_less(const fp_site *s, fp_expr a, fp_expr b)
{
    if (fp_at_least(s, a, b))
        return FP_NOUGHT;
    if (fp_at_least(s, b, fp_add(s->x, a, FP_ONE)))
        return FP_ONE;
    return fp_min(s->x, FP_ONE, fp_positive_part(s, fp_sub(s->x, b, a)));
}

fp_expr fp_choose(fp_exprs *x, fp_expr condition, fp_expr a, fp_expr b)
{
    if (condition == FP_ONE || a == b)
        return a;
    if (condition == FP_NOUGHT)
        return b;
    return fp_add(x, b, fp_mul(x, condition, fp_sub(x, a, b)));
}
