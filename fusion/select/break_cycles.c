/* Runs each cycle as if it were a program. When nothing can run, the lowest node left is held up
 * only by the rest of its group, so that group is dissolved. */
#include "fusion/select/cycles.h"

typedef struct {
    uint32_t best; /* the group that saves most */
    uint64_t surviving;
} cycle_tally;

typedef struct {
    fp_arena arena;
    fp_cycles *cycles;
    fp_offer_index *index; /* the nodes that have run are marked */
    uint32_t *picks;
    uint32_t *waits; /* by head: the edges into it from parts of its cycle that have not run */
    fp_id_vec ready;
    cycle_tally *tallies;
} schedule;

static fp_ids members_of(const schedule *s, const uint32_t *head)
{
    const fp_offer *group = fp_multi_exit_pick(s->index, s->picks, *head);

    return group ? (fp_ids){group->members, group->member_count} : (fp_ids){head, 1};
}

static bool holds_up(const fp_cycles *cycles, uint32_t producer, uint32_t consumer)
{
    return cycles->of_node[producer] == cycles->of_node[consumer] &&
           cycles->heads[producer] != cycles->heads[consumer];
}

static uint32_t count_waits(const schedule *s, uint32_t node)
{
    fp_ids producers = fp_list(s->index->dag.producers, node);
    uint32_t count = 0;

    for (uint32_t i = 0; i < producers.count; i++)
        count += holds_up(s->cycles, producers.items[i], node) &&
                 !fp_is_marked(s->index, producers.items[i]);
    return count;
}

static fp_status run_node(schedule *s, uint32_t node)
{
    fp_ids consumers = fp_list(s->index->dag.consumers, node);

    fp_mark(s->index, node);
    for (uint32_t i = 0; i < consumers.count; i++) {
        uint32_t head = s->cycles->heads[consumers.items[i]];

        if (holds_up(s->cycles, node, consumers.items[i]) && --s->waits[head] == 0)
            FP_TRY(FP_PUSH(&s->arena, &s->ready, head));
    }
    return FP_OK;
}

static fp_status dissolve_and_run(schedule *s, uint32_t root)
{
    fp_ids members = members_of(s, &root);

    s->tallies[s->cycles->of_node[root]].surviving -= s->index->offers[s->picks[root]].saving;
    s->picks[root] = FP_NONE;
    for (uint32_t i = 0; i < members.count; i++)
        s->cycles->heads[members.items[i]] = members.items[i];
    for (uint32_t i = 0; i < members.count; i++)
        if ((s->waits[members.items[i]] = count_waits(s, members.items[i])) == 0)
            FP_TRY(FP_PUSH(&s->arena, &s->ready, members.items[i]));
    while (s->ready.count) {
        uint32_t head = s->ready.items[--s->ready.count];

        members = members_of(s, &head);
        for (uint32_t i = 0; i < members.count; i++)
            FP_TRY(run_node(s, members.items[i]));
    }
    return FP_OK;
}

static void take_stock(schedule *s)
{
    for (uint32_t cycle = 0; cycle < s->cycles->count; cycle++)
        s->tallies[cycle].best = FP_NONE;
    for (uint32_t node = 0; node < s->index->dag.node_count; node++) {
        if (s->cycles->of_node[node] == FP_NONE)
            continue;

        cycle_tally *tally = &s->tallies[s->cycles->of_node[node]];
        const fp_offer *group = fp_multi_exit_pick(s->index, s->picks, node);

        s->waits[s->cycles->heads[node]] += count_waits(s, node);
        if (!group)
            continue;
        tally->surviving += group->saving;
        if (tally->best == FP_NONE || group->saving > s->index->offers[tally->best].saving)
            tally->best = s->picks[node];
    }
}

/* One group alone is convex, and so has no cycle either. */
static void prefer_best_alone(schedule *s)
{
    for (uint32_t node = 0; node < s->index->dag.node_count; node++) {
        if (s->cycles->of_node[node] == FP_NONE)
            continue;

        const cycle_tally *tally = &s->tallies[s->cycles->of_node[node]];
        const fp_offer *best = &s->index->offers[tally->best];

        if (best->saving <= tally->surviving)
            continue;
        if (node == best->members[0])
            s->picks[node] = tally->best;
        else if (fp_multi_exit_pick(s->index, s->picks, node))
            s->picks[node] = FP_NONE;
    }
}

static fp_status break_cycles(schedule *s)
{
    s->waits = FP_NEW(&s->arena, uint32_t, s->index->dag.node_count);
    s->tallies = FP_NEW(&s->arena, cycle_tally, s->cycles->count);
    FP_TRY_ALLOC(s->waits && s->tallies);
    fp_clear_marks(s->index);
    take_stock(s);
    for (uint32_t node = 0; node < s->index->dag.node_count; node++)
        if (s->cycles->of_node[node] != FP_NONE && !fp_is_marked(s->index, node))
            FP_TRY(dissolve_and_run(s, s->cycles->heads[node]));
    prefer_best_alone(s);
    return FP_OK;
}

fp_status fp_break_cycles(fp_cycles *cycles, uint32_t *picks)
{
    schedule s = {fp_arena_make(&cycles->index->arena->allocator), cycles, cycles->index};

    s.picks = picks;

    fp_status status = break_cycles(&s);

    fp_arena_free(&s.arena);
    return status;
}
