/* Editing types, and comparing sizes. */
#include "ir/shape/walk.h"

void fp_insert_dim(fp_type *type, int axis, fp_expr size)
{
    if (type->rank == FP_MAX_RANK)
        type->rank = FP_RANK_UNKNOWN;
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
 * negative; that a tensor has it can. */
typedef struct {
    const fp_graph *graph;
    uintptr_t size;
} noted_size;

static bool is_noted(const fp_site *s, fp_expr e)
{
    for (; s && s->walk->sizes.blobs.count > 0; s = s->owner)
        if (fp_pool_find(&s->walk->sizes, &(noted_size){s->graph, e}, sizeof(noted_size)) !=
            FP_NONE)
            return true;
    return false;
}

void fp_note_size(fp_site *s, fp_expr e)
{
    int64_t constant;

    if (fp_is_known(e) && !fp_as_int(s->x, e, &constant) && !fp_at_least(s, e, FP_NOUGHT))
        fp_pool_intern(&s->walk->scratch, &s->walk->sizes, &(noted_size){s->graph, e},
                       sizeof(noted_size));
}

bool fp_at_least(const fp_site *s, fp_expr a, fp_expr b)
{
    if (fp_proves_le(s->x, b, a))
        return true;
    if (s->walk->sizes.blobs.count == 0)
        return false;
    return (is_noted(s, a) && fp_proves_le(s->x, b, FP_NOUGHT)) || is_noted(s, fp_sub(s->x, a, b));
}

fp_expr fp_positive_part(const fp_site *s, fp_expr e)
{
    return fp_at_least(s, e, FP_NOUGHT) ? e : fp_max(s->x, e, FP_NOUGHT);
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
