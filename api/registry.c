#include "api/registry.h"

#include <string.h>

#include "api/call.h"
#include "cost/bindings.h"
#include "formats/load.h"
#include "fusion/custom/kind.h"

fp_status fp_registry_create(const fp_allocator *allocator, fp_registry **registry, fp_error *error)
{
    fp_arena arena = fp_arena_make(allocator);

    FP_NEED(registry, error);
    *registry = FP_NEW(&arena, fp_registry, 1);
    if (!*registry)
        return fp_finish(FP_ERR_NOMEM, error);
    (*registry)->arena = arena;
    return FP_OK;
}

void fp_registry_free(fp_registry *registry)
{
    if (!registry)
        return;
    for (uint32_t i = 0; i < registry->kinds.count; i++)
        fp_model_release(registry->kinds.items[i].pattern);
    fp_arena_free(&registry->arena);
}

/* The name as the registry or the op table spells it; NULL when neither has it. */
static const char *find_kind(const fp_registry *registry, const char *word)
{
    fp_op op;

    for (uint32_t i = 0; i < registry->kinds.count; i++)
        if (fp_same_word(word, strlen(word), registry->kinds.items[i].name))
            return registry->kinds.items[i].name;
    return fp_op_parse(word, strlen(word), &op) ? fp_ops[op].name : NULL;
}

static fp_status check_new_name(const fp_registry *registry, const char *name, fp_error *error)
{
    if (*name < 'a' || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "a kind's name has a-z, 0-9 and _, and starts with a letter; '%s' does not",
                       name);
    if (fp_is_kind(name) || find_kind(registry, name))
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "'%s' is already an op or a fused kind; put a prefix of your own on it",
                       name);
    return FP_OK;
}

/* Compiles it once here, so that a bad pattern fails now and not in every plan. */
static fp_status read_pattern(fp_model *pattern, const char *name, const char *text,
                              fp_error *error)
{
    fp_custom_kind compiled;

    pattern->name = fp_arena_string(&pattern->arena, name, strlen(name));
    FP_TRY_ALLOC(pattern->name);
    FP_TRY(fp_load_text(pattern, (fp_blob){text, strlen(text)}, error));
    return fp_blame(pattern, fp_compile_kind(pattern, name, pattern, &compiled, error), error);
}

fp_status fp_registry_add_kind(fp_registry *registry, const char *name, const char *pattern,
                               fp_guard_callback *guard, void *context, fp_error *error)
{
    FP_NEED(registry, error);
    FP_NEED(name, error);
    FP_NEED(pattern, error);
    FP_TRY(check_new_name(registry, name, error));

    fp_model *model = fp_model_create(&registry->arena.allocator);
    fp_status status = model ? read_pattern(model, name, pattern, error) : FP_ERR_NOMEM;

    status = fp_stop_meter(model, status, error);
    if (status == FP_OK)
        status = FP_PUSH(&registry->arena, &registry->kinds,
                         ((fp_registered_kind){model->name, model, guard, context}));
    if (status != FP_OK)
        fp_model_release(model);
    return fp_finish(status, error);
}

static fp_status fail_unknown_kind(const fp_registry *registry, const char *kind, fp_error *error)
{
    fp_suggestion suggestion = fp_suggest_for(kind, strlen(kind));

    if (fp_is_kind(kind))
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "'%s' is priced by the ops that it is made of; bind those, such as "
                       "fused_linear for matmul_bias",
                       kind);
    for (uint32_t i = 0; i < registry->kinds.count; i++)
        fp_suggest(&suggestion, registry->kinds.items[i].name);
    for (int op = 0; op < FP_OP_COUNT; op++)
        fp_suggest(&suggestion, fp_ops[op].name);
    return fp_fail(error, FP_ERR_ARGUMENT, "'%s' is no op, and no kind of this registry%s", kind,
                   fp_did_you_mean(&suggestion, "; `fuseplan formulas` lists the ops"));
}

fp_status fp_registry_bind_cost(fp_registry *registry, const char *kind, const char *backend,
                                const char *dtype, fp_cost_callback *function, void *context,
                                fp_error *error)
{
    FP_NEED(registry, error);
    FP_NEED(kind, error);
    FP_NEED(function, error);

    fp_registered_cost cost = {find_kind(registry, kind), NULL, FP_ANY_DTYPE, function, context};

    if (!cost.kind)
        return fail_unknown_kind(registry, kind, error);
    if (dtype && !fp_dtype_parse(dtype, strlen(dtype), &cost.dtype))
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "unknown dtype '%s'; write one such as f32, or pass NULL for all", dtype);
    if (backend)
        cost.backend = fp_arena_string(&registry->arena, backend, strlen(backend));
    if (backend && !cost.backend)
        return fp_finish(FP_ERR_NOMEM, error);
    return fp_finish(FP_PUSH(&registry->arena, &registry->costs, cost), error);
}
