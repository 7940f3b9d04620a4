#include <string.h>

#include "ir/shape/infer.h"
#include "passes/rewrite/rewriter.h"

static const char fresh_prefix[] = "fuseplan_";

static fp_status note_name(fp_rewriter *r, const char *name)
{
    if (strncmp(name, fresh_prefix, strlen(fresh_prefix)) == 0)
        fp_pool_intern(r->scratch, &r->names, name, strlen(name));
    return fp_arena_status(r->scratch);
}

fp_status fp_collect_names(fp_rewriter *r, const fp_graph *graph)
{
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        FP_TRY(note_name(r, graph->tensors.items[t].name));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        FP_TRY(note_name(r, node->name));
        for (uint32_t i = 0; i < fp_body_count(node) && !fp_inner_scope(graph, node, i); i++)
            FP_TRY(fp_collect_names(r, node->extra->bodies[i]));
    }
    return FP_OK;
}

const char *fp_fresh_name(fp_rewriter *r, const char *hint)
{
    for (;;) {
        const char *name =
            fp_arena_format(&r->model->arena, "%s%s_%u", fresh_prefix, hint, r->fresh_count++);

        if (!name || fp_pool_find(&r->names, name, strlen(name)) == FP_NONE)
            return name;
    }
}

fp_status fp_add_fresh(fp_rewriter *r, const char *hint, fp_role role, const fp_type *type,
                       uint32_t *id)
{
    fp_graph *graph = r->current->graph;
    const char *name = fp_fresh_name(r, hint);

    FP_TRY_ALLOC(name);
    FP_TRY(fp_add_tensor(r->model, graph, name, role, role == FP_ROLE_RESULT ? NULL : type, id));
    graph->tensors.items[*id].type = fp_intern_type(r->model, type);
    return FP_OK;
}

fp_status fp_emit(fp_rewriter *r, fp_op op, const void *params, fp_ids operands, fp_type type,
                  uint32_t *id)
{
    uint32_t result;

    FP_TRY(fp_add_fresh(r, fp_ops[op].name, FP_ROLE_RESULT, &type, &result));

    fp_node_spec spec = {op, .params = params, .operands = operands, .outputs = {&result, 1}};

    FP_TRY(fp_add_node(r->model, r->current->graph, &spec, r->error));
    fp_infer_stages(r->model, r->current->graph, r->current->graph->nodes.count - 1);
    *id = result;
    return FP_OK;
}

fp_status fp_emit_ints(fp_rewriter *r, fp_ints values, uint32_t *id)
{
    FP_TRY(fp_add_int_literal(r->model, r->current->graph, values, false, id));

    fp_tensor *weight = &r->current->graph->tensors.items[*id];

    weight->role = FP_ROLE_WEIGHT;
    weight->name = fp_fresh_name(r, "ints");
    return weight->name ? FP_OK : FP_ERR_NOMEM;
}
