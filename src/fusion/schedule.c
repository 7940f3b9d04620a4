#include "fusion/schedule.h"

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
} scheduler;

/* The next unit that this one reads and that has not run, or FP_NONE. */
static uint32_t next_needed(const scheduler *s, pending *top)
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

fp_status fp_schedule_groups(fp_arena *scratch, const fp_dag *dag, const uint32_t *group_of,
                             uint32_t *order)
{
    uint32_t count = dag->node_count;
    scheduler s = {dag, fp_new_ids(scratch, count), .started = FP_NEW(scratch, bool, count)};
    FP_VEC(pending) stack = {0};

    FP_TRY_ALLOC(s.unit_of);
    FP_TRY_ALLOC(s.started);
    for (uint32_t n = 0; n < count; n++)
        s.unit_of[n] = group_of[n] == FP_NONE ? n : group_of[n];
    FP_TRY(fp_lists_by_key(scratch, (fp_ids){s.unit_of, count}, count, &s.members));
    for (uint32_t n = 0; n < count; n++) {
        uint32_t next = s.unit_of[n] == n && !s.started[n] ? n : FP_NONE;

        while (next != FP_NONE || stack.count > 0) {
            if (next != FP_NONE) {
                s.started[next] = true;
                FP_TRY(FP_PUSH(scratch, &stack, ((pending){next, 0, 0})));
            }
            next = next_needed(&s, &stack.items[stack.count - 1]);
            if (next != FP_NONE)
                continue;

            fp_ids members = fp_list(s.members, stack.items[--stack.count].unit);

            for (uint32_t m = 0; m < members.count; m++)
                *order++ = members.items[m];
        }
    }
    return FP_OK;
}
