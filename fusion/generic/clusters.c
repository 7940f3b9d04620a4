#include "fusion/generic/clusters.h"

static bool is_fusable(const fp_grower *grower, uint32_t node)
{
    return (grower->marks[node] & (FP_MARK_FUSABLE | FP_MARK_BAD_DTYPE | FP_MARK_WIDE)) ==
           FP_MARK_FUSABLE;
}

/* The highest node of the cluster so far. */
static uint32_t find_head(uint32_t *heads, uint32_t node)
{
    while (heads[node] != node) {
        heads[node] = heads[heads[node]];
        node = heads[node];
    }
    return node;
}

/* A node's stage is the most kernels that are not fusable on a path to it, itself included. A path
 * that leaves a stage never comes back to it. */
static void join_within_stages(const fp_grower *grower, uint32_t *stages, uint32_t *heads)
{
    const fp_dag *dag = &grower->planner->flow.dag;

    for (uint32_t node = 0; node < dag->node_count; node++) {
        fp_ids producers = fp_list(dag->producers, node);
        uint32_t stage = 0;

        for (uint32_t i = 0; i < producers.count; i++)
            stage = stages[producers.items[i]] > stage ? stages[producers.items[i]] : stage;
        stages[node] = stage + !is_fusable(grower, node);
        heads[node] = node;
        for (uint32_t i = 0; i < producers.count; i++)
            if (stages[producers.items[i]] == stages[node] &&
                is_fusable(grower, producers.items[i]))
                heads[find_head(heads, producers.items[i])] = node;
    }
}

fp_status fp_find_clusters(fp_grower *grower, uint32_t **next)
{
    fp_arena *arena = grower->planner->arena;
    uint32_t count = grower->planner->flow.dag.node_count;
    uint32_t *stages = fp_new_ids(arena, count), *heads = fp_new_ids(arena, count);

    *next = fp_new_ids(arena, count);
    FP_TRY_ALLOC(stages && heads && *next);
    join_within_stages(grower, stages, heads);
    for (uint32_t node = 0; node < count; node++) {
        uint32_t head = find_head(heads, node);

        if (head == node)
            continue;
        (*next)[node] = (*next)[head];
        (*next)[head] = node;
        grower->marks[head] |= FP_MARK_CLUSTER;
    }
    fp_arena_release(arena, stages, count * sizeof *stages);
    fp_arena_release(arena, heads, count * sizeof *heads);
    return FP_OK;
}
