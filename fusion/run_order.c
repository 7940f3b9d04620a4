#include "fusion/run_order.h"

#include "fusion/state.h"

/* A group, or a node that is in none, and how far its producers have been looked at. */
typedef struct {
    uint32_t unit;
    uint32_t member, producer;
} pending;

typedef struct {
    const fp_dag *dag;
    uint32_t *unit_of;
    fp_lists members;
    bool *started;
    FP_VEC(pending) stack;
    uint32_t *next_in_order;
} orderer;

/* The next unit that this one reads and that has not run, or FP_NONE. */
static uint32_t next_needed(const orderer *s, pending *top)
{
    fp_ids members = fp_list(s->members, top->unit);

    for (; top->member < members.count; top->member++, top->producer = 0) {
        fp_ids producers = fp_list(s->dag->producers, members.items[top->member]);

        for (; top->producer < producers.count; top->producer++)
            if (!s->started[s->unit_of[producers.items[top->producer]]])
                return s->unit_of[producers.items[top->producer]];
    }
    return FP_NONE;
}

static fp_status run_unit(orderer *s, fp_arena *arena, uint32_t next)
{
    while (next != FP_NONE || s->stack.count > 0) {
        if (next != FP_NONE) {
            s->started[next] = true;
            FP_TRY(FP_PUSH(arena, &s->stack, ((pending){next, 0, 0})));
        }
        next = next_needed(s, &s->stack.items[s->stack.count - 1]);
        if (next != FP_NONE)
            continue;

        fp_ids members = fp_list(s->members, s->stack.items[--s->stack.count].unit);

        for (uint32_t m = 0; m < members.count; m++)
            *s->next_in_order++ = members.items[m];
    }
    return FP_OK;
}

fp_status fp_order_fusions(const fp_planner *planner, fp_ids fusions, fp_arena *arena,
                           fp_run_order *run)
{
    const fp_canonical *canonical = &planner->canonical;
    uint32_t count = planner->graph->nodes.count;
    uint32_t *group_of = fp_new_ids(arena, count);
    uint64_t *workspaces = planner->backend ? FP_NEW(arena, uint64_t, count) : NULL;
    orderer s = {&planner->flow.dag, fp_new_ids(arena, count),
                 .started = FP_NEW(arena, bool, count), .next_in_order = fp_new_ids(arena, count)};

    FP_TRY(fp_arena_status(arena));
    *run = (fp_run_order){s.next_in_order, group_of, .workspaces = workspaces};
    for (uint32_t i = 0; i < fusions.count; i++) {
        const fp_candidate *fusion = &planner->candidates.items[fusions.items[i]];

        for (uint32_t m = 0; m < fusion->member_count; m++)
            group_of[fusion->members[m]] = fusion->members[0];
        if (workspaces)
            workspaces[fusion->members[0]] = fusion->workspace;
    }
    for (uint32_t n = 0; n < count; n++)
        s.unit_of[n] = group_of[n] == FP_NONE ? n : group_of[n];
    FP_TRY(fp_lists_by_key(arena, (fp_ids){s.unit_of, count}, count, &s.members));
    for (uint32_t i = 0; i < canonical->source->nodes.count; i++) {
        uint32_t original = canonical->source->order[i], n = canonical->node_of[original];

        if (n != FP_NONE && canonical->survivor[n] == original && s.unit_of[n] == n &&
            !s.started[n])
            FP_TRY(run_unit(&s, arena, n));
    }
    return FP_OK;
}
