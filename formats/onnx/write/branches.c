/* Exporters guard an operator by an If on a shape: squeeze this axis if its size is 1. The branch
 * that is not taken is then invalid, and the model loads only because the runtime cannot work the
 * shape out. After folding it may, so the branch that is taken stands in for that one.
 *
 * The recursion is bounded by FP_MAX_NESTING. */
#include "formats/onnx/write/writer.h"

/* Stand-ins within stand-ins double at each level. All may take this, and so many times the file.
 */
enum { FREE_BYTES = 16 << 20, COPIES = 8 };

static fp_wire body_of(fp_wire node, fp_op op, uint32_t index)
{
    fp_wire_field body = {.inner = {node.end, node.end, node.fault}};

    for (fp_wire_field attribute; fp_wire_seek(&node, ONNX_NODE_ATTRIBUTE, &attribute);)
        if (fp_blob_is(fp_wire_string(attribute.inner, ONNX_ATTRIBUTE_NAME),
                       fp_onnx_body_name(op, (int)index)))
            fp_wire_find(attribute.inner, ONNX_ATTRIBUTE_GRAPH, &body);
    return body.inner;
}

static fp_status search_graph(onnx_writer *w, const fp_graph *graph, fp_wire message)
{
    fp_wire_field field;

    for (const fp_node *node = graph->nodes.items; fp_onnx_next_node(w, &message, &field); node++) {
        /* A function's branch may be taken at another of its calls. */
        for (uint32_t i = 0; node->op != FP_OP_CALL && i < fp_body_count(node); i++) {
            fp_wire body = body_of(field.inner, node->op, i);

            if (!node->extra->bodies[i]->cannot_run) {
                FP_TRY(search_graph(w, node->extra->bodies[i], body));
                continue;
            }
            fp_pool_intern(w->arena, &w->dead_branches, &body.at, sizeof body.at);
            FP_TRY(FP_PUSH(w->arena, &w->stand_ins, body_of(field.inner, node->op, !i)));
        }
    }
    return fp_arena_status(w->arena);
}

fp_status fp_onnx_find_dead_branches(onnx_writer *w, fp_wire message)
{
    return search_graph(w, w->loaded->graph, message);
}

fp_status fp_onnx_choose_subgraph(onnx_writer *w, fp_wire *subgraph)
{
    uint32_t dead = fp_pool_find(&w->dead_branches, &subgraph->at, sizeof subgraph->at);

    if (dead == FP_NONE)
        return FP_OK;
    *subgraph = w->stand_ins.items[dead];
    w->stand_in_bytes += fp_wire_rest(*subgraph).size;
    if (w->stand_in_bytes <= FREE_BYTES + COPIES * (uint64_t)w->loaded->source.size)
        return FP_OK;
    return fp_fail(w->error, FP_ERR_LIMIT,
                   "branches that cannot run are nested too deeply to be replaced; export the "
                   "model without them");
}
