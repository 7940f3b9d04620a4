/* Exporters guard an operator by an If on a shape: squeeze this axis if its size is 1. The branch
 * that is not taken is then invalid, and the model loads only because the runtime cannot work the
 * shape out. After folding it may, so the branch that is taken stands in for that one.
 *
 * The recursion is bounded by FP_MAX_NESTING. */
#include "formats/onnx/write/writer.h"

/* Stand-ins within stand-ins double at each level. All may take this, and so many times the file.
 */
enum { FREE_BYTES = 16 << 20, COPIES = 8 };

static fp_status search_graph(onnx_writer *w, const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        /* A function's branch may be taken at another of its calls. */
        for (uint32_t i = 0; node->op != FP_OP_CALL && i < fp_body_count(node); i++) {
            const fp_graph *body = node->extra->bodies[i];

            if (!body->cannot_run) {
                FP_TRY(search_graph(w, body));
                continue;
            }
            fp_pool_intern(w->arena, &w->dead_branches, &body->source.bytes, sizeof(void *));
            FP_TRY(FP_PUSH(w->arena, &w->stand_ins,
                           fp_wire_over(node->extra->bodies[!i]->source, &w->fault)));
        }
    }
    return fp_arena_status(w->arena);
}

fp_status fp_onnx_find_dead_branches(onnx_writer *w)
{
    return search_graph(w, w->loaded->graph);
}

fp_status fp_onnx_choose_subgraph(onnx_writer *w, fp_wire *subgraph)
{
    uint32_t dead = fp_pool_find(&w->dead_branches, &subgraph->at, sizeof subgraph->at);

    if (dead == FP_NONE)
        return FP_OK;
    *subgraph = w->stand_ins.items[dead];
    return fp_onnx_count_stand_in(w, fp_wire_rest(*subgraph).size);
}

fp_status fp_onnx_count_stand_in(onnx_writer *w, size_t size)
{
    w->stand_in_bytes += size;
    if (w->stand_in_bytes <= FREE_BYTES + COPIES * (uint64_t)w->loaded->source.size)
        return FP_OK;
    return fp_fail(w->error, FP_ERR_LIMIT,
                   "branches that cannot run are nested too deeply to be replaced; export the "
                   "model without them");
}
