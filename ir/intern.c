/* One address for each distinct type and each distinct set of params. They are hashed as bytes, so
 * each is first rebuilt field by field over zeroes. */
#include "ir/model.h"

#include <string.h>

static const void *intern(fp_model *model, fp_pool *pool, const void *bytes, size_t size)
{
    uint32_t id = fp_pool_intern(&model->arena, pool, bytes, size);

    return id == FP_NONE ? NULL : pool->blobs.items[id].bytes;
}

const char *fp_intern_string(fp_model *model, const char *bytes, size_t length)
{
    return intern(model, &model->interned, bytes, length);
}

static const fp_type *look_up_type(fp_model *model, const fp_type *type)
{
    size_t dims_size = type->rank > 0 ? (size_t)type->rank * sizeof(fp_expr) : 0;
    uint64_t length;
    fp_type clean;

    memset(&clean, 0, sizeof clean);
    clean.dtype = type->dtype;
    clean.rank = type->rank;
    clean.has_strides = type->has_strides;
    clean.container = type->container;
    clean.optional = type->optional;
    memcpy(clean.dims, type->dims, dims_size);
    if (type->has_strides)
        memcpy(clean.strides, type->strides, dims_size);
    if (type->container == FP_SEQUENCE) {
        clean.length = type->length;
        if (type->items && fp_as_count(model->exprs, type->length, &length))
            clean.items = intern(model, &model->interned, type->items, length * sizeof(fp_type *));
    }

    const fp_type *interned = intern(model, &model->types, &clean, sizeof clean);

    return interned ? interned : &fp_unknown_type;
}

static bool is_same_dense_type(const fp_type *a, const fp_type *b)
{
    bool same = a->dtype == b->dtype && a->rank == b->rank;

    for (int i = 0; same && i < a->rank; i++)
        same = a->dims[i] == b->dims[i];
    return same;
}

const fp_type *fp_intern_type(fp_model *model, const fp_type *type)
{
    if (type->container != FP_TENSOR || type->has_strides || type->optional)
        return look_up_type(model, type);

    uint32_t hash = type->dtype;

    for (int i = 0; i < type->rank; i++)
        hash = (hash + type->dims[i]) * 0x9E3779B1U;

    const fp_type **recent = &model->recent_types[(hash >> 24) % FP_RECENT_TYPES];

    if (!*recent || !is_same_dense_type(*recent, type))
        *recent = look_up_type(model, type);
    return *recent;
}

const fp_type *fp_substitute_type(fp_model *model, fp_subst *subst, const fp_type *type)
{
    fp_exprs *x = model->exprs;
    fp_type result = *type;
    uint64_t length = 0;

    for (int i = 0; i < type->rank; i++) {
        result.dims[i] = fp_substitute(x, subst, type->dims[i]);
        result.strides[i] = fp_substitute(x, subst, type->strides[i]);
    }
    result.length = fp_substitute(x, subst, type->length);
    if (!type->items || !fp_as_count(x, type->length, &length))
        return fp_intern_type(model, &result);

    const fp_type **items = FP_NEW(&model->arena, const fp_type *, length);

    if (!items)
        return &fp_unknown_type;
    for (uint64_t i = 0; i < length; i++)
        items[i] = fp_substitute_type(model, subst, type->items[i]);
    result.items = items;

    const fp_type *interned = fp_intern_type(model, &result);

    fp_arena_release(&model->arena, (void *)items, length * sizeof *items);
    return interned;
}

static void intern_field(fp_model *model, const fp_field *field, const void *from, void *to)
{
    size_t size = sizeof(unsigned);

    switch (field->type) {
    case FP_FIELD_INTS: {
        fp_ints list = FP_FIELD_OF(const fp_ints, field, from);

        list.items = intern(model, &model->interned, list.items, list.count * sizeof(int64_t));
        FP_FIELD_OF(fp_ints, field, to) = list;
        return;
    }
    case FP_FIELD_REALS: {
        fp_reals list = FP_FIELD_OF(const fp_reals, field, from);

        list.items = intern(model, &model->interned, list.items, list.count * sizeof(double));
        FP_FIELD_OF(fp_reals, field, to) = list;
        return;
    }
    case FP_FIELD_STRING: {
        const char *text = FP_FIELD_OF(const char *const, field, from);

        FP_FIELD_OF(const char *, field, to) =
            fp_intern_string(model, text, text ? strlen(text) : 0);
        return;
    }
    case FP_FIELD_INT:
    case FP_FIELD_REAL:
        size = sizeof(int64_t);
        break;
    case FP_FIELD_FLAG:
        size = sizeof(bool);
        break;
    case FP_FIELD_DTYPE:
    case FP_FIELD_OP:
    case FP_FIELD_ENUM:
        break;
    }
    memcpy((char *)to + field->offset, (const char *)from + field->offset, size);
}

const void *fp_intern_params(fp_model *model, fp_op op, const void *params)
{
    const fp_schema *schema = fp_ops[op].schema;
    fp_any_params defaults, clean;

    if (schema->size == 0)
        return NULL;
    if (!params) {
        defaults = fp_default_params(op);
        params = &defaults;
    }
    memset(&clean, 0, schema->size);
    for (size_t i = 0; i < schema->field_count; i++)
        intern_field(model, &schema->fields[i], params, &clean);
    return model->arena.failed ? NULL : intern(model, &model->interned, &clean, schema->size);
}
