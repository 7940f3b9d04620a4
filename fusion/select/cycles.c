#include "fusion/select/cycles.h"

#include <string.h>

#include "ir/topology.h"

/* The stretches of the node order in which a cycle could lie, as a graph for igraph. */
typedef struct {
    fp_arena arena;
    fp_id_vec nodes; /* by vertex */
    fp_edge_vec edges;
} suspects;

static fp_status add_stretch(const fp_cycles *cycles, suspects *graph, uint32_t low, uint32_t high)
{
    const uint32_t *heads = cycles->heads;
    uint32_t base = graph->nodes.count;

    for (uint32_t node = low; node <= high; node++) {
        fp_ids producers = fp_list(cycles->index->dag.producers, node);

        FP_TRY(FP_PUSH(&graph->arena, &graph->nodes, node));
        for (uint32_t i = producers.count; i-- > 0 && producers.items[i] >= low;) {
            fp_edge edge = {base + heads[producers.items[i]] - low, base + heads[node] - low};

            if (edge.from != edge.to)
                FP_TRY(FP_PUSH(&graph->arena, &graph->edges, edge));
        }
    }
    return FP_OK;
}

/* A group spans the nodes from its lowest member to its root. Edges lead upwards and groups are
 * convex, so a cycle stays within a run of two or more spans that overlap. */
static fp_status find_suspects(fp_cycles *cycles, const uint32_t *picks, suspects *graph)
{
    const fp_offer_index *index = cycles->index;
    uint32_t low = FP_NONE, high = 0, group_count = 0;

    for (uint32_t node = 0; node < index->dag.node_count; node++)
        cycles->heads[node] = node;
    for (uint32_t node = index->dag.node_count; node-- > 0;) {
        const fp_offer *group = fp_multi_exit_pick(index, picks, node);

        if (group && group_count++ == 0)
            high = node;
        for (uint32_t i = 0; group && i < group->member_count; i++) {
            cycles->heads[group->members[i]] = node;
            low = group->members[i] < low ? group->members[i] : low;
        }
        if (node != low)
            continue;
        if (group_count > 1)
            FP_TRY(add_stretch(cycles, graph, low, high));
        group_count = 0;
    }
    return FP_OK;
}

static fp_status label_cycles(fp_cycles *cycles, suspects *graph)
{
    const uint32_t *nodes = graph->nodes.items;
    uint32_t count = graph->nodes.count, component_count;

    if (count == 0)
        return FP_OK;

    uint32_t *components = FP_NEW(&graph->arena, uint32_t, count);
    uint32_t *sizes = FP_NEW(&graph->arena, uint32_t, count);
    uint32_t *labels = FP_NEW(&graph->arena, uint32_t, count);

    if (!cycles->of_node)
        cycles->of_node = fp_new_ids(cycles->index->arena, cycles->index->dag.node_count);
    FP_TRY_ALLOC(components && sizes && labels && cycles->of_node);
    FP_TRY(fp_components((fp_digraph){count, graph->edges.items, graph->edges.count},
                         FP_STRONGLY_CONNECTED, components, &component_count));
    for (uint32_t v = 0; v < count; v++)
        sizes[components[v]]++;
    for (uint32_t c = 0; c < component_count; c++)
        labels[c] = sizes[c] > 1 ? cycles->count++ : FP_NONE;
    memset(cycles->of_node, 0xFF, cycles->index->dag.node_count * sizeof *cycles->of_node);
    for (uint32_t v = 0; v < count; v++)
        cycles->of_node[nodes[v]] = labels[components[v + cycles->heads[nodes[v]] - nodes[v]]];
    return FP_OK;
}

fp_status fp_find_cycles(fp_cycles *cycles, const uint32_t *picks)
{
    fp_offer_index *index = cycles->index;

    if (!cycles->heads)
        cycles->heads = fp_new_ids(index->arena, index->dag.node_count);
    FP_TRY_ALLOC(cycles->heads);
    cycles->count = 0;

    suspects graph = {.arena = fp_arena_make(&index->arena->allocator)};
    fp_status status = find_suspects(cycles, picks, &graph);

    if (status == FP_OK)
        status = label_cycles(cycles, &graph);
    fp_arena_free(&graph.arena);
    return status;
}
