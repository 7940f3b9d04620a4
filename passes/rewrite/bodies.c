/* The bodies of If, Loop and the like. Each is written as the main graph is, and reads the values
 * around it by name. The recursion is bounded by FP_MAX_NESTING. */
#include <string.h>

#include "passes/rewrite/rewriter.h"

/* Has the current graph's node supply `value` as its tensor `id`. */
static fp_status link_capture(fp_rewriter *r, uint32_t value, uint32_t id)
{
    fp_scope *scope = r->current;
    fp_tensor *tensor = &scope->graph->tensors.items[id];

    tensor->declared = NULL;
    tensor->payload = NULL;
    FP_TRY(FP_PUSH(&r->model->arena, &scope->graph->captures,
                   ((fp_capture){id, scope->supplied->count})));
    return FP_PUSH(r->scratch, scope->supplied, value);
}

fp_status fp_capture_original(fp_rewriter *r, uint32_t original, uint32_t *id)
{
    fp_scope *scope = r->current;
    uint32_t value;

    r->current = scope->outer;

    fp_status status = fp_need_by_name(r, r->current, fp_captured(r->source, original), &value);

    r->current = scope;
    FP_TRY(status);
    FP_TRY(fp_declare(r, scope, original, FP_ROLE_CAPTURE, id));
    return link_capture(r, value, *id);
}

/* Whether a body gives that name to a value of its own. */
static bool hides(const fp_rewriter *r, const fp_scope *scope, const char *name)
{
    const fp_graph_scope *flat = fp_scope_at(r->source, scope->id);

    for (uint32_t t = 0; t < flat->body->tensors.count; t++)
        if (flat->body->tensors.items[t].role != FP_ROLE_CAPTURE &&
            strcmp(r->source->tensors.items[flat->tensor_ids[t]].name, name) == 0)
            return true;
    return false;
}

/* In the current graph, and under a name that `reader` can see. */
static fp_status lend(fp_rewriter *r, const fp_scope *reader, uint32_t original, uint32_t *id)
{
    FP_TRY(fp_need(r, r->current, original, id));

    const fp_tensor *tensor = &r->current->graph->tensors.items[*id];

    return hides(r, reader, tensor->name)
               ? fp_emit(r, FP_OP_IDENTITY, NULL, (fp_ids){id, 1}, *tensor->type, id)
               : FP_OK;
}

fp_status fp_borrow_input(fp_rewriter *r, uint32_t original, uint32_t *id)
{
    fp_scope *scope = r->current;
    uint32_t known = fp_pool_intern(r->scratch, &scope->borrowed, &original, sizeof original);
    uint32_t value;

    FP_TRY(fp_arena_status(r->scratch));
    if (known < scope->borrowed_ids.count) {
        *id = scope->borrowed_ids.items[known];
        return FP_OK;
    }
    r->current = scope->outer;

    fp_status status = lend(r, scope, original, &value);

    r->current = scope;
    FP_TRY(status);
    FP_TRY(fp_add_tensor(r->model, scope->graph, "", FP_ROLE_CAPTURE, NULL, id));

    fp_tensor *tensor = &scope->graph->tensors.items[*id];

    tensor->name = scope->outer->graph->tensors.items[value].name;
    tensor->type = r->source->tensors.items[original].type;
    tensor->proven = r->source->tensors.items[original].proven;
    FP_TRY(link_capture(r, value, *id));
    return FP_PUSH(r->scratch, &scope->borrowed_ids, *id);
}

static fp_status rewrite_body(fp_rewriter *r, uint32_t id, fp_id_vec *inputs, fp_graph **body)
{
    const fp_graph_scope *flat = fp_scope_at(r->source, id);
    fp_scope *outer = r->current;
    fp_scope scope = {FP_NEW(&r->model->arena, fp_graph, 1),
                      outer->made,
                      outer->aliases,
                      .id = id,
                      .outer = outer,
                      inputs};

    FP_TRY_ALLOC(scope.graph);
    *body = scope.graph;
    scope.graph->trips = flat->body->trips;
    scope.graph->may_not_run = flat->body->may_not_run;
    scope.graph->is_rewritten = true;
    scope.graph->renamed = flat->names ? flat->names : flat->body->renamed;
    r->current = &scope;

    fp_status status = fp_write_scope(r);

    r->current = outer;
    return status;
}

fp_status fp_rewrite_bodies(fp_rewriter *r, fp_scope *scope, const fp_node *node, fp_id_vec *inputs,
                            fp_graph *bodies[2])
{
    uint32_t end = fp_is_wholly_open(r->source, node) ? node->operand_count : node->input_count,
             value;

    /* A body that is copied finds what it captures in the same slots. */
    for (uint32_t slot = node->operand_count; slot < end; slot++) {
        FP_TRY(fp_need_by_name(r, scope, node->inputs[slot], &value));
        FP_TRY(FP_PUSH(r->scratch, inputs, value));
    }
    for (uint32_t i = 0; i < fp_body_count(node); i++) {
        bodies[i] = node->extra->bodies[i];
        if (fp_body_is(r->source, node, i, FP_SCOPE_OPEN))
            FP_TRY(rewrite_body(r, node->extra->scopes[i], inputs, &bodies[i]));
    }
    return FP_OK;
}
