/* Shows kernels to a framework's functions, in numbers and strings. */
#include "api/registry.h"

#include <string.h>

#include "base/names.h"
#include "cost/bindings.h"
#include "cost/families/family.h"
#include "formats/text/fragment.h"
#include "fusion/custom/kind.h"
#include "fusion/guard.h"

/* One registered kind's functions on the target's backend. */
typedef struct {
    const char *name;
    fp_guard_callback *guard;
    void *guard_context;
    fp_registered_cost costs[FP_ANY_DTYPE + 1];
} kind_functions;

/* ---- Describing a kernel --------------------------------------------------------------------- */

typedef struct {
    fp_exprs *x;
    fp_arena *arena;
    bool concrete; /* no size so far was missing */
} describer;

static const int64_t *describe_sizes(describer *d, const fp_expr *sizes, int count)
{
    int64_t *numbers = FP_NEW(d->arena, int64_t, (size_t)count);

    for (int i = 0; numbers && i < count; i++) {
        if (!fp_as_int(d->x, sizes[i], &numbers[i]) || numbers[i] < 0) {
            numbers[i] = FP_SIZE_VARIES;
            d->concrete = false;
        }
    }
    return numbers;
}

static fp_tensor_info describe_type(describer *d, const fp_type *type)
{
    if (!type)
        return (fp_tensor_info){0};
    if (type->rank == FP_RANK_UNKNOWN || type->container != FP_TENSOR) {
        d->concrete = false;
        return (fp_tensor_info){fp_dtype_name(type->dtype), FP_SIZE_VARIES};
    }
    return (fp_tensor_info){
        .dtype = fp_dtype_name(type->dtype),
        .rank = type->rank,
        .dims = describe_sizes(d, type->dims, type->rank),
        .strides = type->has_strides ? describe_sizes(d, type->strides, type->rank) : NULL,
    };
}

static const fp_tensor_info *describe_views(describer *d, const fp_operand_view *views,
                                            uint32_t count)
{
    fp_tensor_info *infos = FP_NEW(d->arena, fp_tensor_info, count);

    for (uint32_t i = 0; infos && i < count; i++)
        infos[i] = describe_type(d, views[i].type);
    return infos;
}

static const fp_tensor_info *describe_tensors(describer *d, const fp_match *m, fp_ids tensors)
{
    fp_tensor_info *infos = FP_NEW(d->arena, fp_tensor_info, tensors.count);

    for (uint32_t i = 0; infos && i < tensors.count; i++) {
        const fp_tensor *tensor = fp_tensor_at(m, tensors.items[i]);
        double number;

        infos[i] = describe_type(d, fp_stored_type(tensor));
        if (tensor->stage == FP_STAGE_CONSTANT && fp_known_splat(d->x, tensor, &number))
            infos[i].constant = fp_arena_copy(d->arena, &number, 1, sizeof number);
    }
    return infos;
}

/* The framework's text may not outlast its call. */
static const char *keep_reason(fp_arena *arena, const char *reason)
{
    const char *kept = fp_arena_string(arena, reason, strlen(reason));

    return kept ? kept : "";
}

/* ---- Calling --------------------------------------------------------------------------------- */

static fp_estimate numbers_of(const fp_exprs *x, fp_formula formula)
{
    fp_estimate estimate = {.overhead_ns = formula.overhead_ns};
    bool counted = formula.status == FP_COUNTED && fp_as_count(x, formula.flops, &estimate.flops) &&
                   fp_as_count(x, formula.bytes_moved, &estimate.bytes);

    return counted ? estimate : (fp_estimate){0};
}

static fp_formula call_cost(const fp_registered_cost *cost, fp_exprs *x, const fp_node_view *view,
                            fp_formula built_in)
{
    describer d = {x, fp_exprs_arena(x), true};
    fp_text params = {.arena = d.arena};

    if (view->params)
        fp_write_params_text(view->op, view->params, &params);

    fp_estimate estimate = numbers_of(x, built_in);
    fp_kernel_info kernel = {
        .size = sizeof kernel,
        .kind = cost->kind,
        .params = fp_text_string(&params),
        .operands = describe_views(&d, view->inputs, view->input_count),
        .operand_count = view->input_count,
        .results = describe_views(&d, view->outputs, view->output_count),
        .result_count = view->output_count,
    };

    if (d.arena->failed || !d.concrete)
        return fp_uncounted("its cost function needs a number for every size");

    const char *objection = cost->function(cost->context, &kernel, &estimate);

    if (objection)
        return fp_infeasible(keep_reason(d.arena, objection));
    if (estimate.overhead_ns > UINT32_MAX)
        return fp_infeasible("its cost function gives an overhead of more than four seconds");
    return (fp_formula){fp_count(x, estimate.flops), fp_count(x, estimate.bytes),
                        (uint32_t)estimate.overhead_ns};
}

static fp_formula cost_of_op(fp_exprs *x, const fp_node_view *view, const fp_target *target,
                             void *cost)
{
    (void)target;
    return call_cost(cost, x, view, fp_default_formula(x, view));
}

static fp_formula cost_of_kind(void *context, fp_exprs *x, const fp_node_view *view,
                               fp_formula as_group)
{
    const kind_functions *kind = context;
    const fp_type *first = fp_view_has(view, 0) ? fp_view_input(view, 0) : fp_view_result(view);
    const fp_registered_cost *cost = &kind->costs[first->dtype];

    cost = cost->function ? cost : &kind->costs[FP_ANY_DTYPE];
    return cost->function ? call_cost(cost, x, view, as_group) : as_group;
}

static const char *guard_of_kind(void *context, const fp_match *m, const fp_custom_match *found)
{
    const kind_functions *kind = context;
    describer d = {m->x, &m->model->arena};
    fp_kernel_info kernel = {
        .size = sizeof kernel,
        .kind = kind->name,
        .params = "",
        .operands = describe_tensors(&d, m, found->operands),
        .operand_count = found->operands.count,
        .results = describe_tensors(&d, m, found->results),
        .result_count = found->results.count,
    };
    const char *objection = d.arena->failed ? "" : kind->guard(kind->guard_context, &kernel);

    return objection ? keep_reason(d.arena, objection) : NULL;
}

/* ---- Adopting -------------------------------------------------------------------------------- */

/* The functions for this backend, in the order in which each replaces those before it: the ones for
 * any backend first. `*at` starts at 0. NULL after the last. */
static const fp_registered_cost *next_cost(const fp_registry *registry, const fp_target *target,
                                           size_t *at)
{
    size_t count = registry ? registry->costs.count : 0;

    while (*at < 2 * count) {
        bool wants_named = *at >= count;
        const fp_registered_cost *cost = &registry->costs.items[wants_named ? *at - count : *at];

        ++*at;
        if (cost->backend ? wants_named && fp_same_name(cost->backend, fp_target_backend(target))
                          : !wants_named)
            return cost;
    }
    return NULL;
}

fp_status fp_adopt_costs(const fp_registry *registry, const fp_target *target, fp_model *home,
                         const fp_bindings **bindings)
{
    const fp_registered_cost *cost;
    fp_bindings *table = NULL;

    for (size_t at = 0; (cost = next_cost(registry, target, &at));) {
        fp_binding_key key = {.backend = fp_target_backend(target), .dtype = cost->dtype};

        if (!fp_op_parse(cost->kind, strlen(cost->kind), &key.op))
            continue;

        fp_registered_cost *copy = fp_arena_copy(&home->arena, cost, 1, sizeof *cost);

        table = table ? table : fp_bindings_create(&home->arena);
        FP_TRY(fp_arena_status(&home->arena));
        FP_TRY(fp_bindings_register(table, key, cost_of_op, copy));
    }
    *bindings = table;
    return table ? fp_bindings_fill_unset(table, fp_target_backend(target)) : FP_OK;
}

static fp_status adopt_kind(const fp_registry *registry, const fp_registered_kind *from,
                            const fp_target *target, fp_model *home, fp_custom_kind *kind)
{
    kind_functions *functions = FP_NEW(&home->arena, kind_functions, 1);
    const fp_registered_cost *cost;

    FP_TRY_ALLOC(functions);
    FP_TRY(fp_compile_kind(home, from->name, from->pattern, kind, NULL));
    functions->name = kind->pattern.name;
    functions->guard = from->guard;
    functions->guard_context = from->context;
    kind->context = functions;
    kind->guard = from->guard ? guard_of_kind : NULL;
    for (size_t at = 0; (cost = next_cost(registry, target, &at));) {
        if (strcmp(cost->kind, from->name) != 0)
            continue;
        functions->costs[cost->dtype] = *cost;
        functions->costs[cost->dtype].kind = functions->name;
        kind->cost = cost_of_kind;
    }
    return FP_OK;
}

fp_status fp_adopt_kinds(const fp_registry *registry, const fp_target *target, fp_model *home,
                         fp_custom_kinds *kinds)
{
    uint32_t count = registry ? registry->kinds.count : 0;
    fp_custom_kind *items = FP_NEW(&home->arena, fp_custom_kind, count);

    FP_TRY_ALLOC(items);
    for (uint32_t i = 0; i < count; i++)
        FP_TRY(adopt_kind(registry, &registry->kinds.items[i], target, home, &items[i]));
    *kinds = (fp_custom_kinds){items, count};
    return FP_OK;
}
