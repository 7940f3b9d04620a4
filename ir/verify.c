#include "ir/verify.h"

typedef struct {
    const fp_graph *graph;
    const fp_node *owner; /* of a body; else NULL */
    bool *done;           /* by node */
    int nesting;
    fp_arena *scratch;
    fp_error *error;
} verifier;

static fp_status verify_graph(verifier v);

static fp_status fault(const verifier *v, uint32_t node, const char *what)
{
    return fp_fail(v->error, FP_ERR_INVALID_GRAPH, "node '%s' (#%u) %s",
                   fp_node_title(v->graph, node), node, what);
}

static bool is_defined(const fp_tensor *tensor)
{
    return tensor->role != FP_ROLE_RESULT || tensor->producer != FP_NONE;
}

static fp_status verify_outputs(const verifier *v, uint32_t id)
{
    const fp_node *node = &v->graph->nodes.items[id];

    for (uint32_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == FP_NONE)
            continue;
        if (node->outputs[i] >= v->graph->tensors.count)
            return fp_fail(v->error, FP_ERR_INVALID_GRAPH, "node #%u writes no tensor of its graph",
                           id);
        if (v->graph->tensors.items[node->outputs[i]].producer != id)
            return fault(v, id, "writes a value that has another definition");
    }
    return FP_OK;
}

static fp_status verify_inputs(const verifier *v, uint32_t id)
{
    const fp_graph *graph = v->graph;
    const fp_node *node = &graph->nodes.items[id];
    const fp_op_info *info = &fp_ops[node->op];

    if (node->operand_count < info->min_operands || node->operand_count > info->max_operands)
        return fault(v, id, "has a wrong number of operands");
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (node->inputs[i] == FP_NONE) {
            if (i < info->min_operands || i >= node->operand_count)
                return fault(v, id, "omits an operand that it needs");
        } else if (node->inputs[i] >= graph->tensors.count) {
            return fault(v, id, "reads no tensor of its graph");
        } else if (!is_defined(&graph->tensors.items[node->inputs[i]])) {
            return fp_fail(v->error, FP_ERR_INVALID_GRAPH,
                           "node '%s' (#%u) reads '%s', which nothing defines; add it as an "
                           "input, or export the model again",
                           fp_node_title(graph, id), id,
                           graph->tensors.items[node->inputs[i]].name);
        }
    }
    for (uint32_t i = 0; i < fp_predecessor_count(node); i++) {
        uint32_t before = fp_predecessor(graph, node, i);

        if (before != FP_NONE && (before >= graph->nodes.count || !v->done[before]))
            return fault(v, id, "is ordered before a node that it depends on");
    }
    return FP_OK;
}

static fp_status verify_bodies(const verifier *v, uint32_t id)
{
    const fp_node *node = &v->graph->nodes.items[id];
    uint32_t expected = node->op == FP_OP_IF ? 2 : fp_op_is(node->op, FP_TRAIT_BODY);

    if (node->op != FP_OP_OPAQUE && fp_body_count(node) != expected)
        return fault(v, id, "has a wrong number of bodies");
    for (uint32_t i = 0; i < fp_body_count(node); i++) {
        verifier inner = *v;

        if (v->nesting == FP_MAX_NESTING)
            return fp_fail(v->error, FP_ERR_LIMIT, "subgraphs nest more than %d deep",
                           FP_MAX_NESTING);
        inner.graph = node->extra->bodies[i];
        inner.owner = node;
        inner.nesting++;
        FP_TRY(verify_graph(inner));
    }
    return FP_OK;
}

static fp_status verify_boundary(const verifier *v)
{
    const fp_graph *graph = v->graph;

    for (uint32_t i = 0; i < graph->captures.count; i++) {
        fp_capture capture = graph->captures.items[i];

        if (!v->owner || capture.slot >= v->owner->input_count ||
            capture.tensor >= graph->tensors.count)
            return fp_fail(v->error, FP_ERR_INVALID_GRAPH,
                           "a body captures a value that its node does not supply");
    }
    for (uint32_t i = 0; i < graph->outputs.count; i++) {
        uint32_t id = graph->outputs.items[i];
        bool exists = id < graph->tensors.count;

        if (!exists || !is_defined(&graph->tensors.items[id]))
            return fp_fail(v->error, FP_ERR_INVALID_GRAPH,
                           "nothing defines the output '%s'; remove it, or export the model again",
                           exists ? graph->tensors.items[id].name : "");
    }
    return FP_OK;
}

static fp_status verify_graph(verifier v)
{
    const fp_graph *graph = v.graph;

    v.done = FP_NEW(v.scratch, bool, graph->nodes.count);
    FP_TRY_ALLOC(v.done);
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        uint32_t id = graph->order ? graph->order[i] : FP_NONE;

        if (id >= graph->nodes.count || v.done[id])
            return fp_fail(v.error, FP_ERR_INVALID_GRAPH, "the graph is not sorted");
        FP_TRY(verify_outputs(&v, id));
        FP_TRY(verify_inputs(&v, id));
        FP_TRY(verify_bodies(&v, id));
        v.done[id] = true;
    }
    return verify_boundary(&v);
}

fp_status fp_verify(const fp_model *model, fp_error *error)
{
    fp_arena scratch = fp_arena_make(&model->arena.allocator);
    fp_status status =
        verify_graph((verifier){.graph = model->graph, .scratch = &scratch, .error = error});

    fp_arena_free(&scratch);
    return status;
}
