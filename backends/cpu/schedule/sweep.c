/* The statements for one row. */
#include <string.h>

#include "backends/cpu/schedule/scheduler.h"

enum {
    ACCESS_COST = 4,
    /* A later sweep reads a value back from scratch if making it again takes more steps. */
    MOST_REPEATED = 2,
};

typedef struct {
    fp_scheduler *s;
    const fp_loops *row; /* as arranged */
    fp_variables along;  /* the variables of the row, also those that were merged away */
    fp_loop vector;      /* its variable is FP_NONE when the row has no loop */
    int64_t cost;
} sweep;

void fp_add_statement(fp_scheduler *s, fp_statements *to, fp_statement statement)
{
    fp_has_room(s->kernel, FP_PUSH(s->kernel->arena, to, statement));
}

void fp_add_statements(fp_scheduler *s, fp_statements *to, fp_statements more)
{
    for (uint32_t i = 0; i < more.count; i++)
        fp_add_statement(s, to, more.items[i]);
}

void fp_add_to_nest(fp_scheduler *s, fp_statement statement)
{
    fp_add_statement(s, &s->nest.body, statement);
}

static const fp_loop_value *value_at(const sweep *w, uint32_t id)
{
    return &w->s->kernel->values.items[id];
}

/* Scratch for `rows` rows like this sweep's. Several rows are those of the block. */
static fp_access add_scratch_rows(const sweep *w, uint32_t rows)
{
    fp_scheduler *s = w->s;
    fp_affine *at = FP_NEW(s->kernel->arena, fp_affine, 1);
    fp_expr length = FP_ONE;

    if (!fp_has_room(s->kernel, fp_arena_status(s->kernel->arena)))
        return (fp_access){0};
    at->first = FP_NOUGHT;
    for (uint32_t i = w->row->count; i-- > 0;) {
        fp_affine_step(s->x, at, w->row->items[i].variable, length);
        length = fp_mul(s->x, length, w->row->items[i].extent);
    }
    length = fp_pitch_of(s->x, length);
    if (rows > 1)
        fp_affine_step(s->x, at, FP_ROW_IN_BLOCK, length);
    return (fp_access){at, fp_add_scratch(s->kernel, FP_SMALL(rows), length, w->row->count == 1)};
}

/* Where the sweep should make this access: in a transposed copy, if that spares it the jumps. */
static fp_access reroute(sweep *w, fp_access access, bool is_store)
{
    fp_scheduler *s = w->s;
    fp_expr jump = fp_step_of(access.at, w->vector.variable);

    w->cost += ACCESS_COST;
    if (w->row->count != 1 || !fp_suits_tile(s, access, w->vector.variable, s->tiled)) {
        /* Pairs still beat the runtime, which slices them apart element by element. */
        s->schedule->is_slow |=
            jump != FP_SMALL(2) && !fp_is_contiguous(s, access.at, w->vector.variable);
        return access;
    }

    fp_access tile = add_scratch_rows(w, FP_TILE_ROWS);
    fp_expr length = w->vector.extent, pitch = fp_pitch_of(s->x, length);

    if (is_store)
        fp_add_statement(s, &s->after,
                         (fp_statement){FP_TRANSPOSE, .access = access, .source = tile,
                                        .matrix = {FP_UNKNOWN, length, pitch, jump}});
    else
        fp_add_statement(s, &s->before,
                         (fp_statement){FP_TRANSPOSE, .access = tile, .source = access,
                                        .matrix = {length, FP_UNKNOWN, jump, pitch}});
    return tile;
}

static fp_access source_of_load(sweep *w, uint32_t id)
{
    fp_value_state *state = &w->s->states[id];

    if (state->staged_in == w->s->nest_number && state->staged_along == w->vector.variable &&
        w->row->count == 1 && state->row && state->row->items[0].extent == w->vector.extent)
        return state->staged;
    state->staged = reroute(w, value_at(w, id)->access, false);
    state->staged_in = w->row->count == 1 ? w->s->nest_number : 0;
    state->staged_along = w->vector.variable;
    return state->staged;
}

static bool was_made_along_row(const sweep *w, uint32_t id)
{
    const fp_value_state *state = &w->s->states[id];

    return state->phase == w->s->phase && (value_at(w, id)->uses & w->along) &&
           value_at(w, id)->form == FP_VALUE_MAP && value_at(w, id)->dtype == FP_DTYPE_F32 &&
           memcmp(state->row, w->row, sizeof *w->row) == 0;
}

/* Counts no further than it has to. */
static int cost_to_repeat(const sweep *w, uint32_t id, int allowed)
{
    const fp_loop_value *value = value_at(w, id);
    int cost = value->form == FP_VALUE_MAP ? fp_vector_cost(value->how) : 0;

    if (!(value->uses & w->along))
        return 0;
    if (value->form != FP_VALUE_MAP || w->s->states[id].scope == w->s->sweep ||
        (was_made_along_row(w, id) && w->s->nest.body.items[w->s->states[id].statement].access.at))
        return 1;
    for (int i = 0; i < 3 && value->operands[i] != FP_NONE && cost <= allowed; i++)
        cost += cost_to_repeat(w, value->operands[i], allowed - cost);
    return cost;
}

/* Has the earlier sweep keep the value, and reads it back. */
static bool reload(sweep *w, uint32_t id)
{
    fp_scheduler *s = w->s;

    if (!was_made_along_row(w, id))
        return false;

    fp_statement *made = &s->nest.body.items[s->states[id].statement];

    if (!made->access.at && cost_to_repeat(w, id, MOST_REPEATED) > MOST_REPEATED)
        made->access = add_scratch_rows(w, 1);
    if (!made->access.at)
        return false;
    fp_add_to_nest(w->s, (fp_statement){FP_LOAD, id, .access = made->access});
    w->cost++;
    return true;
}

static void define(sweep *w, uint32_t id)
{
    fp_scheduler *s = w->s;
    const fp_loop_value *value = value_at(w, id);
    fp_value_state *state = &s->states[id];
    uint32_t scope = value->uses & w->along ? s->sweep : s->phase;
    uint32_t inputs[3 + FP_MAX_LOOPS];

    if (state->scope == scope || s->kernel->obstacle)
        return;
    if (!reload(w, id)) {
        for (uint32_t i = 0, count = fp_inputs_of(s->kernel, id, inputs); i < count; i++)
            define(w, inputs[i]);
        if (value->form == FP_VALUE_INDEX && w->vector.variable != FP_NONE &&
            (value->uses & fp_only_variable(w->vector.variable)))
            fp_obstruct(s->kernel, "it gathers single elements");
        if (value->form == FP_VALUE_LOAD)
            fp_add_to_nest(w->s, (fp_statement){FP_LOAD, id, .access = source_of_load(w, id)});
        else
            fp_add_to_nest(w->s, (fp_statement){FP_DEFINE, id});
        w->cost += value->form == FP_VALUE_MAP ? fp_vector_cost(value->how) : 0;
        state->phase = s->phase;
        state->statement = s->nest.body.count - 1;
        state->row = w->row;
    }
    state->scope = scope;
}

static const fp_loops *row_of(const fp_scheduler *s, fp_target_of_sweep target)
{
    return target.store ? &target.store->inner : s->kernel->values.items[target.value].row;
}

static void mark_reductions(const sweep *w, const fp_sweep_targets *targets, fp_statement_kind kind)
{
    for (uint32_t i = 0; i < targets->count; i++) {
        if (targets->items[i].store)
            continue;
        fp_add_to_nest(w->s, (fp_statement){kind, targets->items[i].value});
        w->s->states[targets->items[i].value].scope = w->s->phase;
    }
}

static void write_sweep(sweep *w, const fp_sweep_targets *targets)
{
    fp_scheduler *s = w->s;

    for (uint32_t i = 0; i < s->found.count; i++)
        if (!(value_at(w, s->found.items[i])->uses & w->along))
            define(w, s->found.items[i]);
    w->cost = 0;
    mark_reductions(w, targets, FP_START_REDUCTION);
    for (uint32_t i = 0; i < w->row->count; i++)
        fp_add_to_nest(w->s, (fp_statement){i + 1 < w->row->count ? FP_OPEN_LOOP : FP_OPEN_VECTORS,
                                            .loop = w->row->items[i]});

    uint32_t inside = s->nest.body.count;

    for (uint32_t i = 0; i < targets->count; i++) {
        fp_target_of_sweep target = targets->items[i];

        define(w, fp_operand_of(s, target));
        if (target.store)
            fp_add_to_nest(w->s, (fp_statement){FP_STORE, target.value,
                                                .access = reroute(w, target.store->access, true)});
        else
            fp_add_to_nest(w->s, (fp_statement){FP_FEED_REDUCTION, target.value});
        w->cost += !target.store && value_at(w, target.value)->how == FP_REDUCE_SQUARES;
    }
    if (w->row->count > 0 && !s->kernel->obstacle)
        s->nest.body.items[inside - 1].cost = (uint32_t)w->cost + 1;
    for (uint32_t i = 0; i < w->row->count; i++)
        fp_add_to_nest(w->s, (fp_statement){FP_CLOSE});
    mark_reductions(w, targets, FP_FINISH_REDUCTION);
}

/* Returns its work. */
static fp_expr schedule_sweep(fp_scheduler *s, const fp_sweep_targets *targets,
                              const fp_loops *given)
{
    fp_loops *row = fp_arena_copy(s->kernel->arena, given ? given : row_of(s, targets->items[0]), 1,
                                  sizeof *row);
    sweep w = {s, row, .vector = {FP_NONE}};
    fp_expr steps = FP_ONE;

    fp_search(s, targets, false);
    if (!fp_has_room(s->kernel, fp_arena_status(s->kernel->arena)))
        return FP_NOUGHT;
    for (uint32_t i = 0; i < row->count; i++) {
        w.along |= fp_only_variable(row->items[i].variable);
        steps = fp_mul(s->x, steps, row->items[i].extent);
    }
    fp_merge_loops(s, row);
    fp_choose_vector_loop(s, row);
    if (row->count > 0) {
        w.vector = row->items[row->count - 1];
        s->schedule->is_slow |= fp_proves_lt(s->x, w.vector.extent, FP_SMALL(4));
    }
    s->sweep = ++s->clock;
    write_sweep(&w, targets);
    return fp_scale(s->x, w.cost + 1, steps);
}

static uint32_t level_of(const fp_scheduler *s, fp_target_of_sweep target)
{
    return s->kernel->values.items[fp_operand_of(s, target)].level;
}

/* Moves the targets of the next sweep, one of the lowest level, from `waiting` to `ready`. */
static void take_ready(fp_scheduler *s, fp_sweep_targets *waiting, fp_sweep_targets *ready)
{
    fp_target_of_sweep first = waiting->items[0];
    uint32_t left = 0;

    for (uint32_t i = 1; i < waiting->count; i++)
        if (level_of(s, waiting->items[i]) < level_of(s, first))
            first = waiting->items[i];
    ready->count = 0;
    for (uint32_t i = 0; i < waiting->count; i++) {
        fp_target_of_sweep target = waiting->items[i];

        if (level_of(s, target) == level_of(s, first) &&
            memcmp(row_of(s, target), row_of(s, first), sizeof(fp_loops)) == 0)
            fp_has_room(s->kernel, FP_PUSH(s->kernel->arena, ready, target));
        else
            waiting->items[left++] = target;
    }
    waiting->count = left;
}

fp_expr fp_schedule_phase(fp_scheduler *s, fp_stores stores, const fp_loops *row)
{
    fp_kernel *k = s->kernel;
    fp_sweep_targets waiting = {0}, ready = {0};
    fp_expr work = FP_NOUGHT;
    uint32_t first = s->nest.body.count;

    s->phase = ++s->clock;
    if (fp_targets_of(s, stores, &waiting))
        fp_search(s, &waiting, true);
    for (uint32_t i = 0; i < s->found.count; i++) {
        fp_target_of_sweep reduction = {NULL, s->found.items[i]};

        if (k->values.items[reduction.value].form == FP_VALUE_REDUCE)
            fp_has_room(k, FP_PUSH(k->arena, &waiting, reduction));
    }
    while (waiting.count > 0 && !k->obstacle) {
        take_ready(s, &waiting, &ready);
        if (ready.count > 0 && !k->obstacle)
            work = fp_add(s->x, work, schedule_sweep(s, &ready, row));
    }
    if (!s->is_once)
        fp_add_prefetches(s, first);
    return work;
}
