/* Drops dead nodes, and numbers the rest in an order that depends on the data flow alone. */
#include "passes/canonical/draft.h"

typedef struct {
    uint32_t node;
    uint32_t next; /* the predecessor to visit */
} visit;

typedef struct {
    const fp_graph *graph;
    fp_arena *scratch;
    FP_VEC(visit) stack;
    fp_id_vec entered, finished;
    uint32_t *height; /* by node: the longest path to a sink; FP_NONE while unvisited */
} walk;

static fp_status enter(walk *w, uint32_t node)
{
    if (node == FP_NONE || w->height[node] != FP_NONE)
        return FP_OK;
    w->height[node] = 0;
    FP_TRY(FP_PUSH(w->scratch, &w->entered, node));
    return FP_PUSH(w->scratch, &w->stack, ((visit){node, 0}));
}

static fp_status visit_from(walk *w, uint32_t sink)
{
    FP_TRY(enter(w, sink));
    while (w->stack.count > 0) {
        visit *top = &w->stack.items[w->stack.count - 1];
        const fp_node *node = &w->graph->nodes.items[top->node];

        if (top->next < fp_predecessor_count(node)) {
            FP_TRY(enter(w, fp_predecessor(w->graph, node, top->next++)));
        } else {
            FP_TRY(FP_PUSH(w->scratch, &w->finished, top->node));
            w->stack.count--;
        }
    }
    return FP_OK;
}

/* Returns the greatest height. */
static uint32_t measure_heights(walk *w)
{
    uint32_t greatest = 0;

    for (uint32_t i = w->finished.count; i-- > 0;) {
        const fp_node *node = &w->graph->nodes.items[w->finished.items[i]];
        uint32_t height = w->height[w->finished.items[i]];

        if (height > greatest)
            greatest = height;
        for (uint32_t p = 0; p < fp_predecessor_count(node); p++) {
            uint32_t before = fp_predecessor(w->graph, node, p);

            if (before != FP_NONE && w->height[before] <= height)
                w->height[before] = height + 1;
        }
    }
    return greatest;
}

/* Numbers the nodes that were visited since the last call, from `*count` on. */
static fp_status number_visited(walk *w, uint32_t *number, uint32_t *count)
{
    uint32_t top = measure_heights(w), visited = w->entered.count;
    uint32_t *level = w->finished.items;
    fp_lists by_level;

    for (uint32_t i = 0; i < visited; i++)
        level[i] = top - w->height[w->entered.items[i]];
    FP_TRY(fp_lists_by_key(w->scratch, (fp_ids){level, visited}, top + 1, &by_level));
    for (uint32_t i = 0; i < visited; i++)
        number[w->entered.items[by_level.items[i]]] = (*count)++;
    w->entered.count = w->finished.count = 0;
    return FP_OK;
}

/* Its outputs join the graph's. */
static fp_status visit_body(fp_draft *draft, walk *w, const fp_graph_scope *scope)
{
    for (uint32_t i = 0; i < scope->outputs.count; i++) {
        uint32_t output = fp_draft_resolve(draft, scope->outputs.items[i]);

        FP_TRY(FP_PUSH(&draft->model->arena, &draft->graph->outputs, output));
        FP_TRY(visit_from(w, draft->graph->tensors.items[output].producer));
    }
    return FP_OK;
}

/* Sets number[node] for each live node, and where each scope's numbers start. */
static fp_status number_live_nodes(fp_draft *draft, uint32_t *number, uint32_t *first_in)
{
    const fp_graph *graph = draft->graph;
    walk w = {graph, draft->scratch, .height = fp_new_ids(draft->scratch, graph->nodes.count)};

    FP_TRY_ALLOC(w.height);
    for (uint32_t i = 0; i < graph->outputs.count; i++)
        FP_TRY(visit_from(&w, graph->tensors.items[graph->outputs.items[i]].producer));
    for (uint32_t n = 0; n < graph->nodes.count && draft->mutates; n++)
        if (graph->nodes.items[n].in_place || fp_runs_after(&graph->nodes.items[n]).count > 0)
            FP_TRY(visit_from(&w, n));
    FP_TRY(number_visited(&w, number, &first_in[1]));
    for (uint32_t s = 1; s < fp_scope_count(graph); s++) {
        const fp_graph_scope *scope = fp_scope_at(graph, s);

        first_in[s + 1] = first_in[s];
        if (scope->state != FP_SCOPE_OPEN || number[scope->owner] == FP_NONE)
            continue;
        FP_TRY(visit_body(draft, &w, scope));
        FP_TRY(number_visited(&w, number, &first_in[s + 1]));
    }
    return FP_OK;
}

static fp_status renumber_ordering_edges(fp_arena *arena, fp_node *node, const uint32_t *number)
{
    fp_ids after = fp_runs_after(node);

    if (after.count == 0)
        return FP_OK;

    fp_node_extra *extra = fp_arena_copy(arena, node->extra, 1, sizeof *extra);
    uint32_t *renumbered = fp_new_ids(arena, after.count);

    FP_TRY(fp_arena_status(arena));
    for (uint32_t i = 0; i < after.count; i++)
        renumbered[i] = number[after.items[i]];
    extra->after.items = renumbered;
    node->extra = extra;
    return FP_OK;
}

static fp_status move_nodes(fp_draft *draft, const uint32_t *number, uint32_t count)
{
    fp_arena *arena = &draft->model->arena;
    fp_graph *graph = draft->graph;
    fp_node *nodes = fp_arena_grow(arena, NULL, 0, count * sizeof *nodes);
    uint32_t *order = fp_new_ids(arena, count);

    FP_TRY(fp_arena_status(arena));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t i = 0; i < node->output_count; i++) {
            if (node->outputs[i] == FP_NONE)
                continue;

            fp_tensor *output = &graph->tensors.items[node->outputs[i]];

            /* Only an ordering edge keeps a folded node. */
            if (number[n] != FP_NONE)
                output->role = FP_ROLE_RESULT;
            output->producer = number[n];
        }
        if (number[n] == FP_NONE)
            continue;
        order[number[n]] = number[n];
        nodes[number[n]] = *node;
        FP_TRY(renumber_ordering_edges(arena, &nodes[number[n]], number));
    }
    graph->nodes.items = nodes;
    graph->nodes.count = graph->nodes.capacity = count;
    graph->order = order;
    return FP_OK;
}

/* Gives each node that did not survive to the one that does its work. */
static fp_status settle_heirs(fp_draft *draft, uint32_t *node_of)
{
    fp_id_vec path = {0};

    for (uint32_t n = 0; n < draft->source->nodes.count; n++) {
        uint32_t last = n;

        /* Each link is followed once, then cut. */
        for (path.count = 0; node_of[last] == FP_NONE && draft->heir[last] != FP_NONE;) {
            uint32_t next = draft->heir[last];

            FP_TRY(FP_PUSH(draft->scratch, &path, last));
            draft->heir[last] = FP_NONE;
            last = next;
        }
        for (uint32_t i = 0; i < path.count; i++) {
            node_of[path.items[i]] = node_of[last];
            if (draft->fate[last] == FP_FATE_NO_OP)
                draft->fate[path.items[i]] = FP_FATE_NO_OP;
        }
    }
    for (uint32_t n = 0; n < draft->source->nodes.count; n++) {
        if (node_of[n] != FP_NONE)
            draft->fate[n] = FP_FATE_KEPT;
        else if (draft->fate[n] == FP_FATE_KEPT)
            draft->fate[n] = FP_FATE_DEAD;
    }
    return FP_OK;
}

fp_status fp_order_nodes(fp_draft *draft, fp_canonical *canonical)
{
    fp_arena *arena = &draft->model->arena;
    uint32_t source_count = draft->source->nodes.count;
    uint32_t *node_of = fp_new_ids(arena, source_count);
    uint32_t *first_in = FP_NEW(arena, uint32_t, (size_t)fp_scope_count(draft->source) + 1);

    FP_TRY_ALLOC(node_of && first_in);
    FP_TRY(number_live_nodes(draft, node_of, first_in));

    uint32_t count = first_in[fp_scope_count(draft->source)];

    FP_TRY(move_nodes(draft, node_of, count));

    uint32_t *survivor = fp_new_ids(arena, count);

    FP_TRY_ALLOC(survivor);
    for (uint32_t n = 0; n < source_count; n++)
        if (node_of[n] != FP_NONE)
            survivor[node_of[n]] = n;
    FP_TRY(settle_heirs(draft, node_of));
    canonical->survivor = survivor;
    canonical->same_as = draft->same_as;
    canonical->node_of = node_of;
    canonical->fate = draft->fate;
    canonical->first_in = first_in;
    return fp_lists_by_key(arena, (fp_ids){node_of, source_count}, count, &canonical->originals);
}
