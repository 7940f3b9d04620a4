#include "passes/recognise.h"

#include <string.h>

#include "fusion/recognise.h"
#include "passes/canonicalise.h"

/* The model's graph with its fused calls inlined. Its tensors keep their ids. */
typedef struct {
    const fp_graph *source;
    fp_arena *arena;
    fp_graph *graph;
    fp_id_vec call_of; /* by node: the source's call that it came from, or FP_NONE */
    fp_id_vec ids;     /* by tensor of the current body */
} inlining;

static bool is_fused_call(const fp_node *node)
{
    return node->op == FP_OP_CALL && fp_body_count(node) == 1 &&
           fp_is_fused_domain(((const fp_call_params *)node->params)->domain);
}

/* Maps the body's inputs and outputs to the call's. False for a body that no rewrite would write,
 * such as one that returns an input. */
static bool bind_edges(const fp_node *call, const fp_graph *body, uint32_t *ids)
{
    if (body->captures.count > 0 || body->inputs.count != call->operand_count ||
        body->outputs.count != call->output_count)
        return false;
    for (uint32_t i = 0; i < call->operand_count + call->output_count; i++) {
        bool is_input = i < call->operand_count;
        uint32_t slot = is_input ? i : i - call->operand_count;
        uint32_t inner = (is_input ? body->inputs : body->outputs).items[slot];
        uint32_t outer = (is_input ? call->inputs : call->outputs)[slot];

        if (outer == FP_NONE || ids[inner] != FP_NONE ||
            (!is_input && body->tensors.items[inner].role != FP_ROLE_RESULT))
            return false;
        ids[inner] = outer;
    }
    return true;
}

/* Ordering edges name nodes by their old ids, and change no price. */
static fp_status add_node(inlining *in, fp_node node, uint32_t call)
{
    if (fp_runs_after(&node).count > 0) {
        fp_node_extra *extra = fp_arena_copy(in->arena, node.extra, 1, sizeof *extra);

        FP_TRY_ALLOC(extra);
        extra->after = (fp_ids){0};
        node.extra = extra;
    }
    for (uint32_t i = 0; i < node.output_count; i++)
        if (node.outputs[i] != FP_NONE)
            in->graph->tensors.items[node.outputs[i]].producer = in->graph->nodes.count;
    node.scope = call + 1;
    FP_TRY(FP_PUSH(in->arena, &in->call_of, call));
    return FP_PUSH(in->arena, &in->graph->nodes, node);
}

static const uint32_t *renumbered(inlining *in, const uint32_t *edges, uint32_t count)
{
    uint32_t *copy = FP_NEW(in->arena, uint32_t, count);

    for (uint32_t i = 0; copy && i < count; i++)
        copy[i] = edges[i] == FP_NONE ? FP_NONE : in->ids.items[edges[i]];
    return copy;
}

static fp_status inline_call(inlining *in, uint32_t call)
{
    const fp_node *node = &in->source->nodes.items[call];
    const fp_graph *body = node->extra->bodies[0];

    FP_TRY(FP_RESERVE(in->arena, &in->ids, (size_t)body->tensors.count + 1));
    memset(in->ids.items, 0xFF, body->tensors.count * sizeof *in->ids.items);
    if (!bind_edges(node, body, in->ids.items))
        return add_node(in, *node, FP_NONE);
    for (uint32_t t = 0; t < body->tensors.count; t++) {
        if (in->ids.items[t] != FP_NONE)
            continue;
        in->ids.items[t] = in->graph->tensors.count;
        FP_TRY(FP_PUSH(in->arena, &in->graph->tensors, body->tensors.items[t]));
    }
    for (uint32_t n = 0; n < body->nodes.count; n++) {
        fp_node inner = body->nodes.items[body->order[n]];

        inner.inputs = renumbered(in, inner.inputs, inner.input_count);
        inner.outputs = renumbered(in, inner.outputs, inner.output_count);
        FP_TRY_ALLOC(inner.inputs && inner.outputs);
        FP_TRY(add_node(in, inner, call));
    }
    return FP_OK;
}

static fp_status inline_calls(inlining *in)
{
    const fp_graph *source = in->source;

    *in->graph = (fp_graph){.tensors = source->tensors, source->inputs, source->outputs};
    FP_TRY(FP_VEC_DETACH(in->arena, &in->graph->tensors));
    FP_TRY(FP_RESERVE(in->arena, &in->call_of, source->nodes.count));
    for (uint32_t i = 0; i < source->nodes.count; i++) {
        const fp_node *node = &source->nodes.items[source->order[i]];

        FP_TRY(is_fused_call(node) ? inline_call(in, source->order[i])
                                   : add_node(in, *node, FP_NONE));
    }

    uint32_t *order = FP_NEW(in->arena, uint32_t, in->graph->nodes.count);

    FP_TRY_ALLOC(order);
    for (uint32_t n = 0; n < in->graph->nodes.count; n++)
        order[n] = n;
    in->graph->order = order;
    return FP_OK;
}

/* The rewrite may repeat a view that only leads to another view, and such a copy says nothing of
 * where the view belongs. So this marks, by tensor, those that lead anywhere else. */
static bool *mark_real_uses(const inlining *in)
{
    const fp_graph *graph = in->graph;
    bool *is_used = FP_NEW(in->arena, bool, graph->tensors.count);

    for (uint32_t n = 0; is_used && n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != FP_NONE && (i > 0 || !fp_op_is(node->op, FP_TRAIT_VIEW)))
                is_used[node->inputs[i]] = true;
    }
    for (uint32_t i = 0; is_used && i < graph->outputs.count; i++)
        is_used[graph->outputs.items[i]] = true;
    return is_used;
}

static uint32_t owning_call(const inlining *in, const fp_canonical *canonical, const bool *is_used,
                            uint32_t node)
{
    fp_ids originals = fp_list(canonical->originals, node);

    for (uint32_t i = 0; i < originals.count; i++) {
        const fp_node *original = &in->graph->nodes.items[originals.items[i]];

        if (!fp_op_is(original->op, FP_TRAIT_VIEW) || is_used[original->outputs[0]])
            return in->call_of.items[originals.items[i]];
    }
    return in->call_of.items[canonical->survivor[node]];
}

/* Gives `nodes`, a copy of the source's, their kernels. */
static fp_status attach_kernels(const inlining *in, const fp_canonical *canonical, fp_node *nodes)
{
    fp_arena *arena = &canonical->model->arena;
    fp_id_vec *members = FP_NEW(arena, fp_id_vec, in->source->nodes.count);
    const bool *is_used = mark_real_uses(in);
    uint32_t *call_of = FP_NEW(arena, uint32_t, canonical->model->graph->nodes.count);
    fp_planner *planner;

    FP_TRY_ALLOC(members && is_used && call_of);
    for (uint32_t n = 0; n < canonical->model->graph->nodes.count; n++) {
        call_of[n] = owning_call(in, canonical, is_used, n);
        if (call_of[n] != FP_NONE)
            FP_TRY(FP_PUSH(arena, &members[call_of[n]], n));
    }
    FP_TRY(fp_start_recognising(canonical, call_of, &planner));
    for (uint32_t n = 0; n < in->source->nodes.count; n++) {
        if (members[n].count == 0)
            continue;

        fp_node_extra *extra = fp_arena_copy(arena, nodes[n].extra, 1, sizeof *extra);

        FP_TRY_ALLOC(extra);
        nodes[n].extra = extra;
        FP_TRY(fp_recognise(planner, FP_IDS(members[n]), nodes[n].params, &extra->fusion));
    }
    return fp_arena_status(arena);
}

/* Each fork keeps its parent alive, so the caller holds the last one alone. */
static fp_status descend(fp_model **model, fp_model *fork)
{
    FP_TRY_ALLOC(fork);
    fp_model_release(*model);
    *model = fork;
    return FP_OK;
}

fp_status fp_recognise_calls(fp_model **model)
{
    const fp_model *given = *model;
    fp_graph graph = *given->graph;
    fp_canonical canonical;
    uint32_t n = 0;

    while (n < graph.nodes.count && !is_fused_call(&graph.nodes.items[n]))
        n++;
    if (n == graph.nodes.count)
        return FP_OK;
    FP_TRY(descend(model, fp_model_fork(*model)));

    inlining in = {given->graph, &(*model)->arena, (*model)->graph};

    FP_TRY(inline_calls(&in));
    FP_TRY(fp_canonicalise(*model, &canonical));
    FP_TRY(descend(model, canonical.model));
    FP_TRY(FP_VEC_DETACH(&(*model)->arena, &graph.nodes));
    FP_TRY(attach_kernels(&in, &canonical, graph.nodes.items));
    FP_TRY(descend(model, fp_model_fork(*model)));
    *(*model)->graph = graph;
    (*model)->is_built = given->is_built;
    (*model)->node_ids = given->node_ids;
    return FP_OK;
}
