#include "ir/graph.h"

#include "ir/topology.h"

const char *fp_node_title(const fp_graph *graph, uint32_t node)
{
    const fp_node *n = &graph->nodes.items[node];

    if (*n->name)
        return n->name;
    for (uint32_t i = 0; i < n->output_count; i++) {
        const fp_tensor *output = fp_output(graph, n, i);

        if (output && *output->name)
            return output->name;
    }
    return n->label;
}

static bool is_listed_in_order(const fp_graph *graph)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < fp_predecessor_count(node); i++) {
            uint32_t before = fp_predecessor(graph, node, i);

            if (before != FP_NONE && before >= n)
                return false;
        }
    }
    return true;
}

static fp_status list_edges(fp_arena *scratch, const fp_graph *graph, fp_edge_vec *edges)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < fp_predecessor_count(node); i++) {
            fp_edge edge = {fp_predecessor(graph, node, i), n};

            /* The verifier reports an ordering edge from a node that does not exist. */
            if (edge.from < graph->nodes.count)
                FP_TRY(FP_PUSH(scratch, edges, edge));
        }
    }
    return FP_OK;
}

static fp_status report_cycle(const fp_graph *graph, fp_digraph digraph, uint32_t *component,
                              fp_error *error)
{
    uint32_t count;

    FP_TRY(fp_components(digraph, FP_STRONGLY_CONNECTED, component, &count));
    for (size_t i = 0; i < digraph.edge_count; i++) {
        const fp_edge *edge = &digraph.edges[i];

        if (component[edge->from] != component[edge->to])
            continue;
        return fp_fail(error, FP_ERR_INVALID_GRAPH,
                       "the graph has a cycle: node '%s' (#%u) depends on its own result through "
                       "'%s'; break the cycle, or export the model again",
                       fp_node_title(graph, edge->to), edge->to, fp_node_title(graph, edge->from));
    }
    return fp_fail(error, FP_ERR_INTERNAL, "igraph found a cycle, and then no edge on one");
}

static fp_status sort_nodes(fp_arena *scratch, const fp_graph *graph, uint32_t *order,
                            fp_error *error)
{
    fp_edge_vec edges = {0};

    FP_TRY(list_edges(scratch, graph, &edges));

    fp_digraph digraph = {graph->nodes.count, edges.items, edges.count};
    fp_status status = fp_topological_order(digraph, order);

    return status == FP_ERR_INVALID_GRAPH ? report_cycle(graph, digraph, order, error) : status;
}

fp_status fp_graph_sort(fp_arena *arena, fp_graph *graph, fp_error *error)
{
    uint32_t *order = fp_new_ids(arena, graph->nodes.count);

    FP_TRY_ALLOC(order);
    if (is_listed_in_order(graph)) {
        for (uint32_t n = 0; n < graph->nodes.count; n++)
            order[n] = n;
    } else {
        fp_arena scratch = fp_arena_make(&arena->allocator);
        fp_status status = sort_nodes(&scratch, graph, order, error);

        fp_arena_free(&scratch);
        FP_TRY(status);
    }
    graph->order = order;
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        /* A body that has its order may be shared with another model. */
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            if (!node->extra->bodies[i]->order)
                FP_TRY(fp_graph_sort(arena, node->extra->bodies[i], error));
    }
    return FP_OK;
}
