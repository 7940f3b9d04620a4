/* A result's declared type fills what inference left open, and never overrules it. */
#include "ir/shape/walk.h"

static bool size_is_stale(const fp_site *s, fp_expr hint, fp_expr inferred)
{
    int64_t constant;

    if (hint == inferred || !fp_is_known(hint) || !fp_is_known(inferred))
        return false;
    /* A number for a size that the caller chooses was recorded from one example. */
    if (fp_as_int(s->x, hint, &constant) && fp_as_symbol(s->x, inferred) != FP_NONE &&
        !fp_depends_on_data(s->x, inferred))
        return true;
    return fp_proves_lt(s->x, hint, inferred) || fp_proves_lt(s->x, inferred, hint);
}

static bool is_blank(const fp_type *type)
{
    return type->container == FP_TENSOR && type->dtype == FP_DTYPE_UNKNOWN &&
           type->rank == FP_RANK_UNKNOWN;
}

static bool is_stale(const fp_site *s, const fp_type *hint, const fp_type *inferred)
{
    if (hint->container != inferred->container)
        return true;
    if (fp_dtype_or(hint->dtype, inferred->dtype) != fp_dtype_or(inferred->dtype, hint->dtype))
        return true;
    if (hint->rank == FP_RANK_UNKNOWN || inferred->rank == FP_RANK_UNKNOWN)
        return false;
    if (hint->rank != inferred->rank)
        return true;
    for (int i = 0; i < hint->rank; i++)
        if (size_is_stale(s, hint->dims[i], inferred->dims[i]))
            return true;
    return false;
}

static void report_stale(fp_site *s, const fp_tensor *tensor)
{
    fp_finding_list *stale = &s->walk->findings.stale_hints;
    fp_text types = {.arena = &s->walk->scratch};

    if (stale->count < FP_SHOWN_FINDINGS) {
        fp_type_print(s->x, tensor->declared, FP_SPELL_PYTHON, &types);
        fp_text_add(&types, " but is ");
        fp_type_print(s->x, tensor->type, FP_SPELL_PYTHON, &types);
    }
    fp_add_finding(s, stale, "'%.120s' is annotated as %s; the stale annotation is ignored",
                   tensor->name, fp_text_string(&types));
}

static fp_type filled(const fp_type *inferred, const fp_type *hint)
{
    fp_type type = *inferred;

    type.dtype = fp_dtype_or(type.dtype, hint->dtype);
    if (hint->rank == FP_RANK_UNKNOWN)
        return type;
    /* Layout is the framework's choice, so strides can only be declared. */
    type.has_strides = hint->has_strides;
    for (int i = 0; i < hint->rank; i++) {
        if (type.rank == FP_RANK_UNKNOWN || type.dims[i] == FP_UNKNOWN)
            type.dims[i] = hint->dims[i];
        type.strides[i] = hint->strides[i];
    }
    type.rank = hint->rank;
    return type;
}

/* A runtime refuses a model whose dtypes do not fit, and at most warns of a shape. */
const fp_type *fp_hint_of(fp_site *s, const fp_tensor *tensor)
{
    fp_type hint = *tensor->declared;

    if (s->walk->is_proving) {
        hint.rank = FP_RANK_UNKNOWN;
        hint.length = FP_UNKNOWN;
        hint.items = NULL;
    }
    return fp_settle(s, &hint);
}

void fp_apply_hint(fp_site *s, fp_tensor *tensor)
{
    const fp_type *hint = fp_hint_of(s, tensor), *inferred = tensor->type;

    if (hint == inferred || is_blank(hint))
        return;
    if (is_blank(inferred)) {
        tensor->type = hint;
    } else if (is_stale(s, hint, inferred)) {
        report_stale(s, tensor);
    } else {
        fp_type type = filled(inferred, hint);

        tensor->type = fp_intern_type(s->model, &type);
    }
    if (tensor->type != inferred && !s->model->is_vouched_for)
        s->walk->has_assumed = tensor->is_hinted = !s->walk->is_proving;
}
