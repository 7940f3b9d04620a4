/* The symbols that matter to the user, and what each came to. */
#include <inttypes.h>

#include "passes/sizes/binder.h"

static void mark_type(const fp_exprs *x, const fp_type *type, bool *used)
{
    for (int i = 0; type && i < type->rank; i++)
        fp_mark_symbols(x, type->dims[i], used);
    if (type && type->container == FP_SEQUENCE)
        fp_mark_symbols(x, type->length, used);
}

static void mark_graph(const fp_exprs *x, const fp_graph *graph, bool *used)
{
    const fp_type *previous = NULL;

    fp_mark_symbols(x, graph->trips, used);
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const fp_tensor *tensor = &graph->tensors.items[t];

        if (tensor->type != previous)
            mark_type(x, tensor->type, used);
        previous = tensor->type;
    }
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < fp_body_count(node); i++)
            mark_graph(x, node->extra->bodies[i], used);
    }
}

bool *fp_symbols_in_use(const fp_binder *b)
{
    const fp_exprs *x = b->model->exprs;
    const fp_graph *graph = b->model->graph;
    bool *used = FP_NEW(&b->model->arena, bool, fp_symbol_count(x));

    if (!used || fp_symbol_count(x) == 0)
        return used;
    mark_graph(x, graph, used);
    for (uint32_t i = 0; i < graph->inputs.count; i++)
        mark_type(x, graph->tensors.items[graph->inputs.items[i]].declared, used);
    for (uint32_t i = 0; i < b->equations.count; i++)
        fp_mark_symbols(x, b->equations.items[i].size, used);
    return used;
}

static fp_status list_symbol(const fp_binder *b, uint32_t index, bool assumed)
{
    fp_exprs *x = b->model->exprs;
    const fp_symbol_info *symbol = fp_symbol_at(x, index);
    fp_expr size = fp_substitute(x, &b->sizes->subst, symbol->expr);
    fp_bound_dim dim = {.name = symbol->name, .assumed = assumed};
    int64_t negative;

    if (size == symbol->expr)
        return FP_PUSH(&b->model->arena, &b->sizes->open, index);
    if (fp_as_count(x, size, &dim.value))
        return FP_PUSH(&b->model->arena, &b->sizes->dims, dim);
    if (fp_as_int(x, size, &negative))
        return fp_fail(b->error, FP_ERR_ARGUMENT,
                       "with the sizes given%s, '%s' would be %" PRId64 "; %s",
                       assumed ? " and assumed" : "", symbol->name, negative,
                       assumed ? "bind it too" : "change one of them");
    return FP_OK;
}

fp_status fp_list_sizes(const fp_binder *b, const bool *assumed)
{
    const bool *used = fp_symbols_in_use(b);

    FP_TRY_ALLOC(used);
    for (uint32_t i = 0; i < fp_symbol_count(b->model->exprs); i++)
        if (used[i])
            FP_TRY(list_symbol(b, i, assumed && assumed[i]));
    return fp_arena_status(&b->model->arena);
}
