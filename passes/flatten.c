/* The recursion is bounded by FP_MAX_NESTING. */
#include "passes/flatten.h"

#include <string.h>

enum { MAX_NAME_PART = 200, MAX_IDENTITIES = 16 };

typedef struct {
    const fp_model *model;
    fp_flatten_options options;
    fp_arena *arena, *scratch;
    fp_graph *graph;
    fp_nesting *nesting;
    fp_pool names; /* empty until a function needs new ones */
} flattener;

static bool has_scopes(fp_flatten_options options, const fp_node *node)
{
    return fp_body_count(node) > 0 && fp_op_is(node->op, FP_TRAIT_BODY) &&
           (options.inlines_fusions || !fp_is_fused_call(node));
}

/* ---- Names ----------------------------------------------------------------------------------- */

static fp_status collect_names(flattener *f, const fp_graph *graph)
{
    for (uint32_t t = 0; t < graph->tensors.count; t++)
        fp_pool_intern(f->scratch, &f->names, graph->tensors.items[t].name,
                       strlen(graph->tensors.items[t].name));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        fp_pool_intern(f->scratch, &f->names, node->name, strlen(node->name));
        for (uint32_t i = 0; node->op != FP_OP_CALL && i < fp_body_count(node); i++)
            FP_TRY(collect_names(f, node->extra->bodies[i]));
    }
    return fp_arena_status(f->scratch);
}

/* The end of a long name, from the start of a character. */
static const char *shortened(const char *name)
{
    size_t length = strlen(name);

    for (name += length > MAX_NAME_PART ? length - MAX_NAME_PART : 0; (*name & 0xC0) == 0x80;)
        name++;
    return name;
}

/* Each call has a copy of its function's names, which become "call/name". */
static fp_status qualify(flattener *f, const char *call, uint32_t id, const char **name)
{
    if (!call || !**name)
        return FP_OK;
    if (f->names.blobs.count == 0)
        FP_TRY(collect_names(f, f->model->graph));
    for (*name = fp_arena_format(f->arena, "%s/%s", shortened(call), shortened(*name)); *name;
         *name = fp_arena_format(f->arena, "%s_%u", *name, id)) {
        uint32_t count = f->names.blobs.count;

        if (fp_pool_intern(f->scratch, &f->names, *name, strlen(*name)) >= count)
            return fp_arena_status(f->scratch);
    }
    return FP_ERR_NOMEM;
}

/* ---- Tensors --------------------------------------------------------------------------------- */

/* Maps the body's inputs and outputs to the call's. False where that would take an Identity, as
 * when it returns an input. */
static bool bind_edges(const fp_node *call, const fp_graph *body, uint32_t *ids)
{
    if (body->captures.count > 0 || body->inputs.count != call->operand_count ||
        body->outputs.count != call->output_count)
        return false;
    for (uint32_t slot = 0; slot < call->output_count; slot++) {
        uint32_t inner = body->outputs.items[slot];

        if (ids[inner] != FP_NONE || body->tensors.items[inner].role != FP_ROLE_RESULT)
            return false;
        ids[inner] = call->outputs[slot];
    }
    for (uint32_t slot = 0; slot < call->operand_count; slot++)
        ids[body->inputs.items[slot]] = call->inputs[slot];
    return true;
}

/* A Constant node's payload is on its literal. */
static const fp_payload *payload_of(const fp_graph *graph, const fp_tensor *tensor)
{
    for (int step = 0; step < MAX_IDENTITIES && tensor->producer != FP_NONE; step++) {
        const fp_node *node = &graph->nodes.items[tensor->producer];

        if (node->op != FP_OP_CONSTANT && node->op != FP_OP_IDENTITY)
            break;
        tensor = fp_input(graph, node, 0);
    }
    return tensor->payload;
}

static fp_status link_captures(flattener *f, const fp_graph_scope *scope)
{
    const fp_node *owner = &f->graph->nodes.items[scope->owner];

    while (scope->body->captures.count > 0 && f->nesting->captured.count < f->graph->tensors.count)
        FP_TRY(FP_PUSH(f->arena, &f->nesting->captured, FP_NONE));
    for (uint32_t i = 0; i < scope->body->captures.count; i++) {
        fp_capture capture = scope->body->captures.items[i];
        uint32_t id = scope->tensor_ids[capture.tensor];
        const fp_tensor *outer = &f->graph->tensors.items[owner->inputs[capture.slot]];
        fp_tensor *inner = &f->graph->tensors.items[id];

        f->nesting->captured.items[id] = owner->inputs[capture.slot];
        inner->name = outer->name;
        inner->payload = payload_of(f->graph, outer);
        inner->role = outer->role == FP_ROLE_WEIGHT || outer->role == FP_ROLE_OVERRIDABLE
                          ? outer->role
                      : inner->stage == FP_STAGE_DATA ? FP_ROLE_INPUT
                                                      : FP_ROLE_FOLDED;
    }
    return FP_OK;
}

static const uint32_t *renumbered(flattener *f, const uint32_t *ids, const uint32_t *edges,
                                  uint32_t count)
{
    uint32_t *copy = FP_NEW(f->arena, uint32_t, count);

    for (uint32_t i = 0; copy && i < count; i++)
        copy[i] = edges[i] == FP_NONE ? FP_NONE : ids[edges[i]];
    return copy;
}

/* Adds those that `ids` does not have yet. */
static fp_status add_tensors(flattener *f, fp_graph_scope *scope, uint32_t *ids, const char *call)
{
    const fp_graph *body = scope->body;

    for (uint32_t t = 0; t < body->tensors.count; t++) {
        fp_tensor tensor = body->tensors.items[t];

        if (ids[t] != FP_NONE)
            continue;
        ids[t] = f->graph->tensors.count;
        tensor.scope = scope->host;
        tensor.producer = FP_NONE;
        if (tensor.role != FP_ROLE_CAPTURE)
            FP_TRY(qualify(f, call, ids[t], &tensor.name));
        FP_TRY(FP_PUSH(f->arena, &f->graph->tensors, tensor));
    }
    scope->tensor_ids = ids;
    if (scope->state == FP_SCOPE_INLINED)
        return FP_OK;
    scope->outputs =
        (fp_ids){renumbered(f, ids, body->outputs.items, body->outputs.count), body->outputs.count};
    FP_TRY(link_captures(f, scope));
    if (call && scope->state == FP_SCOPE_OPEN) {
        const char **names = FP_NEW(f->arena, const char *, body->tensors.count);

        for (uint32_t t = 0; names && t < body->tensors.count; t++)
            names[t] = f->graph->tensors.items[ids[t]].name;
        scope->names = names;
    }
    return fp_arena_status(f->arena);
}

/* ---- Nodes ----------------------------------------------------------------------------------- */

static fp_status add_nodes(flattener *f, const fp_graph_scope *scope, const char *call)
{
    for (uint32_t n = 0; n < scope->body->nodes.count; n++) {
        fp_node node = scope->body->nodes.items[n];

        node.scope = f->nesting->scopes.count;
        node.inputs = renumbered(f, scope->tensor_ids, node.inputs, node.input_count);
        node.outputs = renumbered(f, scope->tensor_ids, node.outputs, node.output_count);
        FP_TRY_ALLOC(node.inputs && node.outputs);
        FP_TRY(qualify(f, call, f->graph->nodes.count, &node.name));
        for (uint32_t i = 0; i < node.output_count; i++)
            if (node.outputs[i] != FP_NONE)
                f->graph->tensors.items[node.outputs[i]].producer = f->graph->nodes.count;
        FP_TRY(FP_PUSH(f->arena, &f->graph->nodes, node));
    }
    return FP_OK;
}

static bool declares_its_numbers(const fp_exprs *x, const fp_tensor *tensor)
{
    const fp_type *declared = tensor->declared;
    int64_t number;

    if (!declared || declared->rank == FP_RANK_UNKNOWN || declared->rank != tensor->type->rank)
        return false;
    for (int axis = 0; axis < declared->rank; axis++)
        if (fp_as_int(x, tensor->type->dims[axis], &number) &&
            declared->dims[axis] != tensor->type->dims[axis])
            return false;
    return true;
}

/* After no trip, ONNX Runtime gives what a Loop collects the shape that it can infer for the body's
 * output, and a rewrite changes how much that is. */
static bool shows_inference(const fp_model *model, const fp_node *loop)
{
    const fp_graph *body = loop->extra->bodies[0];
    uint32_t first = loop->operand_count > 2 ? loop->operand_count - 1 : 1;

    for (uint32_t i = first; body->may_not_run && i < body->outputs.count; i++)
        if (!declares_its_numbers(model->exprs, &body->tensors.items[body->outputs.items[i]]))
            return true;
    return false;
}

/* Whether an ONNX file needs the node's bodies as they are. ONNX Runtime cannot load a SequenceMap
 * that calls a function. */
static bool must_be_copied(const fp_model *model, const fp_node *node)
{
    for (uint32_t i = 0; i < fp_body_count(node); i++)
        if (node->extra->bodies[i]->stays_whole)
            return true;
    return model->is_onnx && (node->op == FP_OP_SEQUENCE_MAP ||
                              (node->op == FP_OP_LOOP && shows_inference(model, node)));
}

/* A copied subgraph keeps its names, so it cannot leave its function. */
static bool holds_a_copy(const fp_model *model, const fp_node *node)
{
    for (uint32_t i = 0; i < fp_body_count(node); i++) {
        const fp_graph *body = node->extra->bodies[i];

        for (uint32_t n = 0; n < body->nodes.count; n++) {
            const fp_node *inner = &body->nodes.items[n];

            if (inner->op != FP_OP_CALL &&
                (must_be_copied(model, inner) || holds_a_copy(model, inner)))
                return true;
        }
    }
    return false;
}

static bool stays_closed(const flattener *f, uint32_t id)
{
    const fp_node *node = &f->graph->nodes.items[id];
    const fp_graph_scope *around = fp_scope_at(f->graph, node->scope);
    bool is_asked = f->options.closes && f->options.closes[id];

    if (around->state == FP_SCOPE_CLOSED || around->is_fusion)
        return true;
    if (fp_is_fused_call(node))
        return false;
    if (must_be_copied(f->model, node))
        return true;
    if (node->op == FP_OP_CALL)
        return is_asked || node->is_placed || holds_a_copy(f->model, node);
    return is_asked && around->state != FP_SCOPE_INLINED && !around->names;
}

static fp_status add_bodies(flattener *f, uint32_t scope, const char *call);

static fp_status add_scope(flattener *f, uint32_t owner, const fp_graph *body, const char *call)
{
    fp_node *node = &f->graph->nodes.items[owner];
    uint32_t id = f->nesting->scopes.count,
             *ids = fp_new_ids(node->op == FP_OP_CALL ? f->scratch : f->arena, body->tensors.count);
    fp_graph_scope scope = {body,  FP_SCOPE_OPEN, fp_is_fused_call(node),
                            owner, .host = id,    f->graph->nodes.count};

    FP_TRY_ALLOC(ids);
    if (node->op == FP_OP_CALL && !f->options.inlines_fusions)
        call = fp_node_title(f->graph, owner);
    if (stays_closed(f, owner) || body->cannot_run) {
        scope.state = FP_SCOPE_CLOSED;
    } else if (node->op == FP_OP_CALL && !bind_edges(node, body, ids)) {
        scope.state = FP_SCOPE_CLOSED;
        memset(ids, 0xFF, body->tensors.count * sizeof *ids);
    } else if (node->op == FP_OP_CALL) {
        scope.state = FP_SCOPE_INLINED;
        scope.host = fp_host_of(f->graph, owner);
        node->name = fp_node_title(f->graph, owner);
        node->operand_count = node->input_count = node->output_count = 0;
    }
    f->graph->has_misfit |= scope.state == FP_SCOPE_OPEN && body->has_misfit;
    FP_TRY(add_tensors(f, &scope, ids, call));
    FP_TRY(add_nodes(f, &scope, call));
    if (f->graph->nodes.items[owner].op == FP_OP_CALL)
        scope.tensor_ids = NULL;
    FP_TRY(FP_PUSH(f->arena, &f->nesting->scopes, scope));
    return add_bodies(f, id, call);
}

/* `call` is the title of the nearest call around the scope, or NULL. */
static fp_status add_bodies(flattener *f, uint32_t scope, const char *call)
{
    uint32_t end = f->graph->nodes.count;

    for (uint32_t id = fp_scope_at(f->graph, scope)->first_node; id < end; id++) {
        fp_node *node = &f->graph->nodes.items[id];

        if (!node->extra)
            continue;

        fp_node_extra *extra = fp_arena_copy(f->arena, node->extra, 1, sizeof *extra);
        uint32_t count = has_scopes(f->options, node) ? fp_body_count(node) : 0;

        FP_TRY_ALLOC(extra);
        extra->after = (fp_ids){0};
        node->extra = extra;
        for (uint32_t i = 0; i < count; i++) {
            extra->scopes[i] = f->nesting->scopes.count;
            FP_TRY(add_scope(f, id, extra->bodies[i], call));
        }
    }
    f->nesting->scopes.items[scope].end_node = f->graph->nodes.count;
    return FP_OK;
}

/* Returns the end of what it listed. */
static uint32_t *list_in_order(const fp_graph *graph, const fp_graph_scope *scope, uint32_t *order)
{
    for (uint32_t i = 0; i < scope->body->nodes.count; i++) {
        uint32_t id = scope->first_node + scope->body->order[i];
        const fp_node *node = &graph->nodes.items[id];

        *order++ = id;
        if (fp_body_is(graph, node, 0, FP_SCOPE_INLINED))
            order = list_in_order(graph, fp_inner_scope(graph, node, 0), order);
    }
    return order;
}

static fp_status flatten(flattener *f)
{
    fp_graph_scope main = {f->model->graph, .owner = FP_NONE,
                           .outputs = FP_IDS(f->model->graph->outputs)};

    f->nesting = FP_NEW(f->arena, fp_nesting, 1);
    FP_TRY_ALLOC(f->nesting);
    *f->graph = *f->model->graph;
    f->graph->nesting = f->nesting;
    FP_TRY(FP_VEC_DETACH(f->arena, &f->graph->nodes));
    FP_TRY(FP_VEC_DETACH(f->arena, &f->graph->tensors));
    FP_TRY(FP_PUSH(f->arena, &f->nesting->scopes, main));
    FP_TRY(add_bodies(f, 0, NULL));

    uint32_t *order = fp_new_ids(f->arena, f->graph->nodes.count);

    FP_TRY_ALLOC(order);
    f->graph->order = order;
    for (uint32_t s = 0; s < f->nesting->scopes.count; s++)
        if (fp_scope_at(f->graph, s)->host == s)
            order = list_in_order(f->graph, fp_scope_at(f->graph, s), order);
    return FP_OK;
}

/* Whether the order of its nodes may matter beyond their values. */
static bool mutates(const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (node->in_place || fp_runs_after(node).count > 0)
            return true;
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            if (mutates(node->extra->bodies[i]))
                return true;
    }
    return false;
}

fp_status fp_flatten(const fp_model *model, fp_flatten_options options, fp_model **flat)
{
    const fp_graph *main = model->graph;
    uint32_t n = 0;

    *flat = NULL;
    while (n < main->nodes.count && !has_scopes(options, &main->nodes.items[n]))
        n++;
    if (n == main->nodes.count || (!options.inlines_fusions && mutates(main)))
        return FP_OK;

    fp_model *fork = fp_model_fork(model);

    FP_TRY_ALLOC(fork);

    fp_arena scratch = fp_arena_make(&fork->arena.allocator);
    fp_status status = flatten(&(flattener){model, options, &fork->arena, &scratch, fork->graph});

    fp_arena_free(&scratch);
    if (status == FP_OK)
        *flat = fork;
    else
        fp_model_release(fork);
    return status;
}
