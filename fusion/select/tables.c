#include "fusion/select/tables.h"

enum { WORD_COUNT = FP_SLOT_COUNT / 64, MAX_STATES = 1 << 15, ROOM_PER_RESOURCE = 4 };

struct fp_table {
    fp_table *next;
    uint32_t state_count;
    uint8_t scope_count, size_class;
    fp_state states[]; /* then the scope: a resource for each slot, FP_NONE if no state holds it */
};

static uint32_t *scope_of(fp_table *table)
{
    return (uint32_t *)(table->states + table->state_count);
}

static void add_slot(fp_slots *slots, uint32_t slot)
{
    slots->words[slot / 64] |= UINT64_C(1) << slot % 64;
}

static bool has_slot(const fp_slots *slots, uint32_t slot)
{
    return slots->words[slot / 64] >> slot % 64 & 1;
}

fp_tables fp_tables_make(fp_recycler *blocks, const fp_offer_index *index)
{
    return (fp_tables){blocks->arena, blocks, .trails = {blocks->arena, index, .free = FP_NONE}};
}

fp_status fp_tables_reset(fp_tables *tables, fp_ids sequence, uint32_t first_flag)
{
    FP_TRY(FP_RESERVE(tables->arena, &tables->resources, sequence.count));
    for (uint32_t rank = 0; rank < sequence.count; rank++)
        tables->resources.items[sequence.items[rank]] = (fp_resource){.rank = rank};
    tables->first_flag = first_flag;
    tables->room = 4 * (size_t)MAX_STATES + (size_t)sequence.count * ROOM_PER_RESOURCE;
    return FP_OK;
}

/* The resource's slot in the elimination under way, given on first use. */
static inline fp_status find_slot(fp_tables *tables, uint32_t resource, uint32_t *slot)
{
    *slot = tables->resources.items[resource].slot;
    if (*slot < tables->scope_count && tables->scope[*slot] == resource)
        return FP_OK;
    if (tables->scope_count == FP_SLOT_COUNT)
        return FP_ERR_LIMIT;
    *slot = tables->resources.items[resource].slot = tables->scope_count++;
    tables->scope[*slot] = resource;
    if (resource >= tables->first_flag)
        add_slot(&tables->flags, *slot);
    return FP_OK;
}

fp_status fp_tables_add_option(fp_tables *tables, uint64_t saving, uint32_t offer)
{
    return FP_PUSH(tables->arena, &tables->options, ((fp_state){.saving = saving, .trail = offer}));
}

fp_status fp_tables_hold(fp_tables *tables, fp_ids resources)
{
    fp_slots *held = &tables->options.items[tables->options.count - 1].held;

    for (uint32_t i = 0, slot; i < resources.count; i++) {
        FP_TRY(find_slot(tables, resources.items[i], &slot));
        add_slot(held, slot);
    }
    return FP_OK;
}

static void drop_states(fp_tables *tables, fp_state_vec *states)
{
    for (uint32_t i = 0; i < states->count; i++)
        fp_trail_drop(&tables->trails, states->items[i].trail);
    states->count = 0;
}

static void swap_states(fp_state_vec *a, fp_state_vec *b)
{
    fp_state_vec old = *a;

    *a = *b;
    *b = old;
}

/* Makes `joined` and its hash table ready for `pair_count` more steps. */
static fp_status prepare_join(fp_tables *tables, uint64_t pair_count)
{
    uint32_t most = pair_count < MAX_STATES ? (uint32_t)pair_count : MAX_STATES;
    uint32_t bucket_count = 4;

    if (pair_count > tables->steps_left)
        return FP_ERR_LIMIT;
    tables->steps_left -= pair_count;
    while (bucket_count < 2 * most)
        bucket_count *= 2;
    tables->joined.count = tables->buckets.count = 0;
    FP_TRY(FP_RESERVE(tables->arena, &tables->joined, most));
    return FP_EXTEND(tables->arena, &tables->buckets, bucket_count);
}

/* Keeps the state unless one that holds the same saves as much. */
static fp_status keep_best(fp_tables *tables, const fp_state *state)
{
    uint32_t mask = tables->buckets.count - 1;
    uint64_t hash = 0;

    for (int w = 0; w < WORD_COUNT; w++)
        hash = (hash ^ state->held.words[w] ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    for (uint32_t at = (uint32_t)(hash >> 40);; at++) {
        uint32_t *id_plus_one = &tables->buckets.items[at & mask];

        if (!*id_plus_one) {
            if (tables->joined.count == MAX_STATES)
                return FP_ERR_LIMIT;
            tables->joined.items[tables->joined.count++] = *state;
            *id_plus_one = tables->joined.count;
            return FP_OK;
        }

        fp_state *rival = &tables->joined.items[*id_plus_one - 1];

        if (memcmp(&rival->held, &state->held, sizeof state->held) == 0) {
            if (state->saving > rival->saving)
                *rival = *state;
            return FP_OK;
        }
    }
}

/* False if they conflict. */
static bool combine(const fp_state *a, const fp_state *b, const fp_slots *shared, fp_state *both)
{
    for (int w = 0; w < WORD_COUNT; w++) {
        if (a->held.words[w] & b->held.words[w] & ~shared->words[w])
            return false;
        both->held.words[w] = a->held.words[w] | b->held.words[w];
    }
    both->saving = a->saving + b->saving;
    both->trail = a->trail;
    both->other_trail = b->trail;
    return true;
}

static bool dominates(const fp_state *a, const fp_state *b)
{
    for (int w = 0; w < WORD_COUNT; w++)
        if (a->held.words[w] & ~b->held.words[w])
            return false;
    return a->saving >= b->saving;
}

/* Makes `joined` the work, less the states that hold more than an earlier one and save no more.
 * Only the first few are tried: they take the fewest options, and are the likeliest to dominate. */
static fp_status adopt_joined(fp_tables *tables)
{
    enum { DOMINATORS = 4 };
    fp_state *states = tables->joined.items;
    uint32_t kept = 0;

    for (uint32_t i = 0; i < tables->joined.count; i++) {
        fp_state state = states[i];
        bool dominated = false;

        for (uint32_t j = 0; j < kept && j < DOMINATORS && !dominated; j++)
            dominated = dominates(&states[j], &state);
        if (dominated)
            continue;
        FP_TRY(fp_trail_join(&tables->trails, state.trail, state.other_trail, &state.trail));
        states[kept++] = state;
    }
    tables->joined.count = kept;
    drop_states(tables, &tables->work);
    drop_states(tables, &tables->options);
    swap_states(&tables->work, &tables->joined);
    return FP_OK;
}

static fp_status join(fp_tables *tables, bool is_last)
{
    const fp_state_vec *work = &tables->work, *options = &tables->options;
    fp_slots shared = tables->flags;
    uint64_t pair_count = 0;

    shared.words[0] &= ~(uint64_t)is_last;

    /* Most pairs conflict over slot 0. A state that holds it skips the options that end the list.
     */
    uint32_t reach[2] = {options->count, options->count};

    while (!has_slot(&shared, 0) && reach[1] && has_slot(&options->items[reach[1] - 1].held, 0))
        reach[1]--;
    for (uint32_t i = 0; i < work->count; i++)
        pair_count += reach[has_slot(&work->items[i].held, 0)];
    FP_TRY(prepare_join(tables, pair_count));
    for (uint32_t i = 0; i < work->count; i++)
        for (uint32_t j = 0, end = reach[has_slot(&work->items[i].held, 0)]; j < end; j++) {
            fp_state both;

            if (!combine(&work->items[i], &options->items[j], &shared, &both))
                continue;
            both.held.words[0] &= ~(uint64_t)is_last;
            FP_TRY(keep_best(tables, &both));
        }
    return adopt_joined(tables);
}

fp_status fp_tables_choose(fp_tables *tables)
{
    return join(tables, false);
}

static fp_slots renumber(const fp_slots *held, const uint32_t *new_slots)
{
    fp_slots result = {0};

    for (int w = 0; w < WORD_COUNT; w++)
        for (uint64_t bits = held->words[w]; bits; bits &= bits - 1)
            add_slot(&result, new_slots[64 * w + __builtin_ctzll(bits)]);
    return result;
}

/* Turns a waiting table into the options, with those that hold slot 0 last. */
static fp_status load(fp_tables *tables, fp_table *table)
{
    uint32_t new_slots[FP_SLOT_COUNT] = {0}, pivot = 0;
    fp_state_vec *options = &tables->options;

    for (uint32_t slot = 0; slot < table->scope_count; slot++) {
        if (scope_of(table)[slot] != FP_NONE)
            FP_TRY(find_slot(tables, scope_of(table)[slot], &new_slots[slot]));
        if (scope_of(table)[slot] == tables->scope[0])
            pivot = slot;
    }
    FP_TRY(FP_RESERVE(tables->arena, options, table->state_count));
    for (int holds = 0; holds < 2; holds++)
        for (uint32_t i = 0; i < table->state_count; i++)
            if (has_slot(&table->states[i].held, pivot) == holds) {
                options->items[options->count] = table->states[i];
                options->items[options->count++].held = renumber(&table->states[i].held, new_slots);
            }
    tables->room += table->state_count;
    fp_return_block(tables->blocks, table, table->size_class);
    return FP_OK;
}

fp_status fp_tables_open(fp_tables *tables, uint32_t resource)
{
    fp_table *table = tables->resources.items[resource].waiting;
    uint32_t slot;

    tables->scope_count = 0;
    tables->flags = (fp_slots){0};
    FP_TRY(find_slot(tables, resource, &slot));
    if (!table)
        return FP_PUSH(tables->arena, &tables->work, (fp_state){.trail = FP_NONE});
    for (fp_table *next; table; table = next) {
        next = table->next;
        FP_TRY(load(tables, table));
        if (tables->work.count)
            FP_TRY(join(tables, false));
        else
            swap_states(&tables->work, &tables->options);
    }
    return FP_OK;
}

/* Moves the work into a table that waits for `resource`. */
static fp_status store(fp_tables *tables, fp_resource *resource)
{
    fp_state_vec *work = &tables->work;
    size_t states_size = work->count * sizeof *work->items;
    size_t scope_size = tables->scope_count * sizeof *tables->scope;
    uint8_t size_class = fp_size_class(sizeof(fp_table) + states_size + scope_size);

    if (work->count > tables->room)
        return FP_ERR_LIMIT;

    fp_table *table = fp_take_block(tables->blocks, size_class);

    FP_TRY_ALLOC(table);
    *table = (fp_table){resource->waiting, work->count, (uint8_t)tables->scope_count, size_class};
    memcpy(table->states, work->items, states_size);
    memcpy(scope_of(table), tables->scope, scope_size);
    resource->waiting = table;
    tables->room -= work->count;
    work->count = 0;
    return FP_OK;
}

/* Strikes from the scope what no state holds, and returns the next resource of the rest. */
static fp_resource *trim_scope(fp_tables *tables)
{
    fp_resource *earliest = NULL;
    fp_slots held = {0};

    for (uint32_t i = 0; i < tables->work.count; i++)
        for (int w = 0; w < WORD_COUNT; w++)
            held.words[w] |= tables->work.items[i].held.words[w];
    for (uint32_t slot = 0; slot < tables->scope_count; slot++) {
        fp_resource *resource = &tables->resources.items[tables->scope[slot]];

        if (!has_slot(&held, slot))
            tables->scope[slot] = FP_NONE;
        else if (!earliest || resource->rank < earliest->rank)
            earliest = resource;
    }
    return earliest;
}

fp_status fp_tables_close(fp_tables *tables, uint32_t *picks)
{
    FP_TRY(join(tables, true));

    fp_resource *next = trim_scope(tables);

    if (next)
        return store(tables, next);
    FP_TRY(fp_trail_pick(&tables->trails, tables->work.items[0].trail, picks));
    drop_states(tables, &tables->work);
    return FP_OK;
}
