#include "fusion/select/cuts.h"

/* A search for a cycle through one group that needs the fewest bridges: it follows edges as far as
 * they go before it crosses any group that it has met. Visited nodes are marked. */
typedef struct {
    fp_arena arena;
    fp_offer_index *index;
    const fp_cycles *cycles;
    const uint32_t *picks;
    uint32_t *origins; /* by node: the exit from which edges alone led to it */
    uint32_t *entries; /* by root: where the search first met the group */
    fp_id_vec queue, met;
} search;

/* Queues the members of a group as exits. */
static fp_status cross(search *s, uint32_t root)
{
    const fp_offer *group = &s->index->offers[s->picks[root]];
    uint32_t start = s->queue.count;

    for (uint32_t i = 0; i < group->member_count; i++) {
        uint32_t member = group->members[i];

        if (fp_is_marked(s->index, member))
            continue;
        fp_mark(s->index, member);
        s->origins[member] = member;
        FP_TRY(FP_PUSH(&s->arena, &s->queue, member));
    }
    if (s->queue.count > start)
        fp_sort_ids(s->queue.items + start, s->queue.count - start);
    return FP_OK;
}

/* Follows the node's edges. One that returns to the group at `home` gives that its entry. */
static fp_status visit(search *s, uint32_t node, uint32_t home)
{
    const fp_cycles *cycles = s->cycles;
    fp_ids consumers = fp_list(s->index->dag.consumers, node);

    for (uint32_t i = 0; i < consumers.count; i++) {
        uint32_t next = consumers.items[i], head = cycles->heads[next];

        if (head == home && cycles->heads[node] != home) {
            s->entries[home] = next;
            s->origins[next] = s->origins[node];
            break;
        }
        if (cycles->of_node[next] != cycles->of_node[home] || fp_is_marked(s->index, next))
            continue;
        fp_mark(s->index, next);
        s->origins[next] = s->origins[node];
        FP_TRY(FP_PUSH(&s->arena, &s->queue, next));
        if (fp_multi_exit_pick(s->index, s->picks, head) && s->entries[head] == FP_NONE) {
            s->entries[head] = next;
            FP_TRY(FP_PUSH(&s->arena, &s->met, head));
        }
    }
    return FP_OK;
}

static fp_status find_cycle(search *s, uint32_t home)
{
    s->met.count = 0;
    FP_TRY(FP_PUSH(&s->arena, &s->met, home));
    for (uint32_t crossed = 0; crossed < s->met.count && s->entries[home] == FP_NONE; crossed++) {
        s->queue.count = 0;
        FP_TRY(cross(s, s->met.items[crossed]));
        for (uint32_t i = 0; i < s->queue.count && s->entries[home] == FP_NONE; i++)
            FP_TRY(visit(s, s->queue.items[i], home));
    }
    return FP_OK;
}

/* Walks the cycle backwards from where it returned. */
static fp_status add_cut(fp_cuts *cuts, const search *s, uint32_t home)
{
    uint32_t begin = cuts->bridges.count, group = home;

    do {
        uint32_t exit = s->origins[s->entries[group]];

        group = s->cycles->heads[exit];

        fp_bridge bridge = {.entry = s->entries[group], .exit = exit, .cut_begin = begin};

        if (bridge.entry == bridge.exit)
            continue;
        bridge.next = cuts->first_entering[bridge.entry];
        cuts->first_entering[bridge.entry] = cuts->bridges.count;
        FP_TRY(FP_PUSH(s->index->arena, &cuts->bridges, bridge));
    } while (group != home);
    for (uint32_t id = begin; id < cuts->bridges.count; id++)
        cuts->bridges.items[id].cut_end = cuts->bridges.count;
    return FP_OK;
}

static fp_status cut_each(fp_cuts *cuts, search *s)
{
    fp_offer_index *index = s->index;
    bool *is_cut = FP_NEW(&s->arena, bool, s->cycles->count);

    s->origins = fp_new_ids(&s->arena, index->dag.node_count);
    s->entries = fp_new_ids(&s->arena, index->dag.node_count);
    if (!cuts->first_entering)
        cuts->first_entering = fp_new_ids(index->arena, index->dag.node_count);
    FP_TRY_ALLOC(is_cut && s->origins && s->entries && cuts->first_entering);
    fp_clear_marks(index);
    /* The highest node of a cycle is the root of a group. */
    for (uint32_t node = index->dag.node_count; node-- > 0;) {
        uint32_t cycle = s->cycles->of_node[node];

        if (cycle == FP_NONE || is_cut[cycle])
            continue;
        is_cut[cycle] = true;
        FP_TRY(find_cycle(s, node));
        FP_TRY(add_cut(cuts, s, node));
    }
    return FP_OK;
}

fp_status fp_cut_cycles(fp_cuts *cuts, const fp_cycles *cycles, const uint32_t *picks)
{
    search s = {fp_arena_make(&cycles->index->arena->allocator), cycles->index, cycles, picks};
    fp_status status = cut_each(cuts, &s);

    fp_arena_free(&s.arena);
    return status;
}
