/* Runs each tangle as if it were a program. When nothing can run, the lowest node left is held up
 * only by the rest of its group, so that group is dissolved. */
#include "fusion/select/tangles.h"

typedef struct {
    uint32_t best; /* the group that saves most */
    uint64_t surviving;
} tangle_tally;

typedef struct {
    fp_arena arena;
    fp_tangles *tangles;
    fp_market *market; /* the nodes that have run are marked */
    uint32_t *picks;
    uint32_t *waits; /* by head: the edges into it from parts of its tangle that have not run */
    fp_id_vec ready;
    tangle_tally *tallies;
} schedule;

static fp_ids members_of(const schedule *s, const uint32_t *head)
{
    const fp_offer *group = fp_multi_exit_pick(s->market, s->picks, *head);

    return group ? (fp_ids){group->members, group->member_count} : (fp_ids){head, 1};
}

static bool holds_up(const fp_tangles *tangles, uint32_t producer, uint32_t consumer)
{
    return tangles->of_node[producer] == tangles->of_node[consumer] &&
           tangles->heads[producer] != tangles->heads[consumer];
}

static uint32_t count_waits(const schedule *s, uint32_t node)
{
    fp_ids producers = fp_list(s->market->dag.producers, node);
    uint32_t count = 0;

    for (uint32_t i = 0; i < producers.count; i++)
        count += holds_up(s->tangles, producers.items[i], node) &&
                 !fp_is_marked(s->market, producers.items[i]);
    return count;
}

static fp_status run_node(schedule *s, uint32_t node)
{
    fp_ids consumers = fp_list(s->market->dag.consumers, node);

    fp_mark(s->market, node);
    for (uint32_t i = 0; i < consumers.count; i++) {
        uint32_t head = s->tangles->heads[consumers.items[i]];

        if (holds_up(s->tangles, node, consumers.items[i]) && --s->waits[head] == 0)
            FP_TRY(FP_PUSH(&s->arena, &s->ready, head));
    }
    return FP_OK;
}

static fp_status dissolve_and_run(schedule *s, uint32_t root)
{
    fp_ids members = members_of(s, &root);

    s->tallies[s->tangles->of_node[root]].surviving -= s->market->offers[s->picks[root]].saving;
    s->picks[root] = FP_NONE;
    for (uint32_t i = 0; i < members.count; i++)
        s->tangles->heads[members.items[i]] = members.items[i];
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
    for (uint32_t tangle = 0; tangle < s->tangles->count; tangle++)
        s->tallies[tangle].best = FP_NONE;
    for (uint32_t node = 0; node < s->market->dag.node_count; node++) {
        if (s->tangles->of_node[node] == FP_NONE)
            continue;

        tangle_tally *tally = &s->tallies[s->tangles->of_node[node]];
        const fp_offer *group = fp_multi_exit_pick(s->market, s->picks, node);

        s->waits[s->tangles->heads[node]] += count_waits(s, node);
        if (!group)
            continue;
        tally->surviving += group->saving;
        if (tally->best == FP_NONE || group->saving > s->market->offers[tally->best].saving)
            tally->best = s->picks[node];
    }
}

/* One group alone is convex, and so has no cycle either. */
static void prefer_best_alone(schedule *s)
{
    for (uint32_t node = 0; node < s->market->dag.node_count; node++) {
        if (s->tangles->of_node[node] == FP_NONE)
            continue;

        const tangle_tally *tally = &s->tallies[s->tangles->of_node[node]];
        const fp_offer *best = &s->market->offers[tally->best];

        if (best->saving <= tally->surviving)
            continue;
        if (node == best->members[0])
            s->picks[node] = tally->best;
        else if (fp_multi_exit_pick(s->market, s->picks, node))
            s->picks[node] = FP_NONE;
    }
}

static fp_status untangle(schedule *s)
{
    s->waits = FP_NEW(&s->arena, uint32_t, s->market->dag.node_count);
    s->tallies = FP_NEW(&s->arena, tangle_tally, s->tangles->count);
    FP_TRY_ALLOC(s->waits && s->tallies);
    fp_clear_marks(s->market);
    take_stock(s);
    for (uint32_t node = 0; node < s->market->dag.node_count; node++)
        if (s->tangles->of_node[node] != FP_NONE && !fp_is_marked(s->market, node))
            FP_TRY(dissolve_and_run(s, s->tangles->heads[node]));
    prefer_best_alone(s);
    return FP_OK;
}

fp_status fp_untangle(fp_tangles *tangles, uint32_t *picks)
{
    schedule s = {fp_arena_make(&tangles->market->arena->allocator), tangles, tangles->market};

    s.picks = picks;

    fp_status status = untangle(&s);

    fp_arena_free(&s.arena);
    return status;
}
