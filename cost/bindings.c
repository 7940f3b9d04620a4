#include "cost/bindings.h"

#include <string.h>

#include "cost/families/family.h"

/* An entry whose function is NULL is unset. */
typedef struct {
    const char *name;
    fp_binding any_dtype[FP_OP_COUNT];
    fp_binding *by_dtype[FP_OP_COUNT]; /* NULL until the kind has such an entry */
} backend_entries;

struct fp_bindings {
    fp_arena *arena;
    FP_VEC(backend_entries *) backends;
};

fp_bindings *fp_bindings_create(fp_arena *arena)
{
    fp_bindings *table = FP_NEW(arena, fp_bindings, 1);

    if (table)
        table->arena = arena;
    return table;
}

static backend_entries *find_backend(const fp_bindings *table, const char *name)
{
    for (uint32_t i = 0; i < table->backends.count; i++)
        if (strcmp(table->backends.items[i]->name, name) == 0)
            return table->backends.items[i];
    return NULL;
}

static backend_entries *find_or_add_backend(fp_bindings *table, const char *name)
{
    backend_entries *backend = find_backend(table, name);

    if (backend)
        return backend;
    backend = FP_NEW(table->arena, backend_entries, 1);
    if (!backend)
        return NULL;
    backend->name = fp_arena_string(table->arena, name, strlen(name));
    if (!backend->name || FP_PUSH(table->arena, &table->backends, backend) != FP_OK)
        return NULL;
    return backend;
}

fp_status fp_bindings_register(fp_bindings *table, fp_binding_key key, fp_cost_function *function,
                               void *context)
{
    backend_entries *backend = find_or_add_backend(table, key.backend);

    FP_TRY_ALLOC(backend);
    if (key.dtype == FP_ANY_DTYPE) {
        backend->any_dtype[key.op] = (fp_binding){function, context};
        return FP_OK;
    }
    if (!backend->by_dtype[key.op])
        backend->by_dtype[key.op] = FP_NEW(table->arena, fp_binding, FP_DTYPE_COUNT);
    FP_TRY_ALLOC(backend->by_dtype[key.op]);
    backend->by_dtype[key.op][key.dtype] = (fp_binding){function, context};
    return FP_OK;
}

static fp_formula family_default(fp_exprs *x, const fp_node_view *view, const fp_target *target,
                                 void *context)
{
    (void)target;
    (void)context;
    return fp_default_formula(x, view);
}

fp_status fp_bindings_fill_unset(fp_bindings *table, const char *backend)
{
    backend_entries *entries = find_or_add_backend(table, backend);

    FP_TRY_ALLOC(entries);
    for (int op = 0; op < FP_OP_COUNT; op++)
        if (!entries->any_dtype[op].function)
            entries->any_dtype[op] = (fp_binding){family_default, .is_default = true};
    return FP_OK;
}

const fp_binding *fp_bindings_find(const fp_bindings *table, fp_binding_key key)
{
    const backend_entries *backend = find_backend(table, key.backend);

    if (!backend)
        return NULL;

    const fp_binding *by_dtype = backend->by_dtype[key.op];

    if (by_dtype && key.dtype != FP_ANY_DTYPE && by_dtype[key.dtype].function)
        return &by_dtype[key.dtype];
    return backend->any_dtype[key.op].function ? &backend->any_dtype[key.op] : NULL;
}
