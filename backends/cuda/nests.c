/* Groups stores into nests, and a nest's work into sweeps. */
#include <string.h>

#include "backends/cuda/schedule.h"

static bool same_loops(const fp_loops *p, const fp_loops *q)
{
    return memcmp(p, q, sizeof *p) == 0;
}

static fp_space space_over(const fp_loops *loops)
{
    fp_space space = {*loops, *loops};

    for (uint32_t i = 0; i < loops->count; i++)
        space.variables |= fp_only_variable(loops->items[i].variable);
    return space;
}

const fp_access *fp_nest_access(const fp_kernel *kernel, const fp_cuda_nest *nest, uint32_t i)
{
    const fp_access *access =
        i < nest->values.count
            ? &kernel->values.items[nest->values.items[i]].access
            : &kernel->stores.items[nest->stores.items[i - nest->values.count]].access;

    return access->at ? access : NULL;
}

bool fp_varies_along_row(const fp_cuda_nest *nest, const fp_loop_value *value)
{
    return (value->uses & ~nest->rows.variables) != 0;
}

static void mark_indices(const fp_kernel *k, const fp_affine *at, bool *marks)
{
    for (uint32_t i = 0; at && i < at->count; i++) {
        const fp_variable *variable = &k->variables.items[at->strides[i].variable];

        if (variable->role == FP_VARIABLE_GATHERED)
            marks[variable->place] = true;
    }
}

static void mark_sources(const fp_kernel *k, const fp_loop_value *value, bool *marks)
{
    for (int i = 0; i < 3 && value->operands[i] != FP_NONE; i++)
        marks[value->operands[i]] = true;
    mark_indices(k, value->access.at, marks);
}

static void mark_needs(const fp_kernel *k, fp_ids stores, bool *marks)
{
    memset(marks, 0, k->values.count);
    for (uint32_t i = 0; i < stores.count; i++) {
        marks[k->stores.items[stores.items[i]].value] = true;
        mark_indices(k, k->stores.items[stores.items[i]].access.at, marks);
    }
    for (uint32_t id = k->values.count; id-- > 0;)
        if (marks[id])
            mark_sources(k, &k->values.items[id], marks);
}

static void list_values(fp_kernel *k, fp_cuda_nest *nest, bool *marks)
{
    mark_needs(k, FP_IDS(nest->stores), marks);
    nest->values.count = 0;
    for (uint32_t id = 0; id < k->values.count; id++)
        if (marks[id])
            (void)FP_PUSH(k->arena, &nest->values, id);
}

static bool has_reductions(const fp_kernel *k, const fp_cuda_nest *nest)
{
    return k->values.items[k->stores.items[nest->stores.items[0]].value].level > 0;
}

/* 1 if a matrix is contiguous along the row, -1 if it is across the rows, and else 0. */
static int grain_of(const fp_kernel *k, const fp_affine *at)
{
    int grain = 0;
    bool has_role[FP_VARIABLE_GATHERED + 1] = {false};

    for (uint32_t i = 0; at && i < at->count; i++) {
        fp_variable_role role = k->variables.items[at->strides[i].variable].role;

        has_role[role] = true;
        if (at->strides[i].step == FP_ONE)
            grain += (role == FP_VARIABLE_INNER) - (role == FP_VARIABLE_OUTER);
    }
    return has_role[FP_VARIABLE_INNER] && has_role[FP_VARIABLE_OUTER] ? grain : 0;
}

/* The sums along a square's rows take the same loops as those down its columns, but they need
 * another schedule. `needs` marks the store's values. */
static bool lies_across(const fp_kernel *k, const fp_store *store, const bool *needs,
                        const fp_cuda_nest *nest)
{
    int own = grain_of(k, store->access.at), theirs = 0;

    for (uint32_t id = 0; id < k->values.count; id++)
        own += needs[id] ? grain_of(k, k->values.items[id].access.at) : 0;
    for (uint32_t i = 0; i < nest->values.count; i++) {
        const fp_loop_value *value = &k->values.items[nest->values.items[i]];

        if (value->row && needs[nest->values.items[i]])
            return false;
        theirs += grain_of(k, value->access.at);
    }
    return own * theirs < 0;
}

/* A store with no rows and no reduction joins only those that take the same steps. */
static bool belongs_to(const fp_kernel *k, const fp_store *store, const fp_cuda_nest *nest)
{
    const fp_store *first = &k->stores.items[nest->stores.items[0]];

    if (k->values.items[store->value].wave != nest->outline.wave ||
        !same_loops(&store->outer, &first->outer))
        return false;
    if (store->outer.count > 0 || k->values.items[store->value].level > 0)
        return true;
    for (uint32_t i = 0; i < nest->values.count; i++) {
        const fp_loops *row = k->values.items[nest->values.items[i]].row;

        if (row && same_loops(row, &store->inner))
            return true;
    }
    return has_reductions(k, nest) ? store->inner.count == 0
                                   : same_loops(&store->inner, &first->inner);
}

static void place_store(fp_kernel *k, uint32_t id, bool *marks)
{
    fp_cuda_schedule *schedule = k->schedule;
    const fp_store *store = &k->stores.items[id];
    uint32_t n = 0;

    mark_needs(k, (fp_ids){&id, 1}, marks);
    while (n < schedule->nests.count && (!belongs_to(k, store, &schedule->nests.items[n]) ||
                                         lies_across(k, store, marks, &schedule->nests.items[n])))
        n++;

    fp_cuda_nest added = {
        space_over(&store->outer),
        .outline = {.wave = k->values.items[store->value].wave, .partner = FP_NONE}};

    if (n == FP_CUDA_MAX_NESTS)
        fp_obstruct(k, "it falls into too many pieces");
    if (k->obstacle ||
        (n == schedule->nests.count && !fp_has_room(k, FP_PUSH(k->arena, &schedule->nests, added))))
        return;
    if (fp_has_room(k, FP_PUSH(k->arena, &schedule->nests.items[n].stores, id)))
        list_values(k, &schedule->nests.items[n], marks);
}

/* NULL when out of memory. Stages must come in order. */
static fp_row_sweep *sweep_over(fp_kernel *k, fp_cuda_nest *nest, const fp_loops *loops,
                                uint32_t stage)
{
    uint32_t space = 0;

    while (space < nest->spaces.count && !same_loops(&nest->spaces.items[space].lowered, loops))
        space++;
    for (uint32_t i = 0; i < nest->sweeps.count; i++)
        if (nest->sweeps.items[i].space == space && nest->sweeps.items[i].stage == stage)
            return &nest->sweeps.items[i];
    if (space == nest->spaces.count)
        (void)FP_PUSH(k->arena, &nest->spaces, space_over(loops));
    (void)FP_PUSH(k->arena, &nest->sweeps, ((fp_row_sweep){space, stage}));
    return fp_has_room(k, fp_arena_status(k->arena)) ? &nest->sweeps.items[nest->sweeps.count - 1]
                                                     : NULL;
}

static void add_sweeps(fp_kernel *k, fp_cuda_nest *nest, uint32_t stage)
{
    bool is_map = nest->rows.lowered.count == 0 && nest->stage_count == 1;
    fp_row_sweep *sweep;

    for (uint32_t i = 0; i < nest->values.count; i++) {
        const fp_loop_value *value = &k->values.items[nest->values.items[i]];

        if (value->row && value->level == stage + 1 &&
            (sweep = sweep_over(k, nest, value->row, stage)))
            (void)FP_PUSH(k->arena, &sweep->reductions, nest->values.items[i]);
    }
    for (uint32_t i = 0; i < nest->stores.count; i++) {
        const fp_store *store = &k->stores.items[nest->stores.items[i]];

        if ((is_map || store->inner.count > 0) && k->values.items[store->value].level == stage &&
            (sweep = sweep_over(k, nest, &store->inner, stage)))
            (void)FP_PUSH(k->arena, &sweep->stores, nest->stores.items[i]);
    }
}

static bool is_made_earlier(const fp_cuda_nest *nest, const fp_row_sweep *sweep, uint32_t value)
{
    for (const fp_row_sweep *other = nest->sweeps.items; other < sweep; other++)
        if (other->space == sweep->space && fp_find_id(FP_IDS(other->fresh), value) != FP_NONE)
            return true;
    return false;
}

static void fill_sweep(fp_kernel *k, fp_cuda_nest *nest, fp_row_sweep *sweep, bool *marks)
{
    uint32_t kept = 0;

    memset(marks, 0, k->values.count);
    for (uint32_t i = 0; i < sweep->reductions.count; i++)
        marks[k->values.items[sweep->reductions.items[i]].operands[0]] = true;
    for (uint32_t i = 0; i < sweep->stores.count; i++)
        marks[k->stores.items[sweep->stores.items[i]].value] = true;
    /* First what is fresh, which shows what it takes over; then what leads to that. */
    for (int are_repeated = 0; are_repeated <= 1; are_repeated++) {
        for (uint32_t id = k->values.count; id-- > 0;) {
            if (!marks[id] || !fp_varies_along_row(nest, &k->values.items[id]))
                continue;
            if (is_made_earlier(nest, sweep, id) == are_repeated)
                mark_sources(k, &k->values.items[id], marks);
            else
                kept += !are_repeated;
        }
    }
    for (uint32_t id = 0; id < k->values.count; id++)
        if (marks[id] && fp_varies_along_row(nest, &k->values.items[id]))
            (void)FP_PUSH(k->arena,
                          is_made_earlier(nest, sweep, id) ? &sweep->repeated : &sweep->fresh, id);
    if (kept > nest->outline.kept)
        nest->outline.kept = kept;
}

static void find_sweeps(fp_kernel *k, fp_cuda_nest *nest, bool *marks)
{
    for (uint32_t i = 0; i < nest->values.count; i++)
        if (k->values.items[nest->values.items[i]].level >= nest->stage_count)
            nest->stage_count = k->values.items[nest->values.items[i]].level + 1;
    for (uint32_t stage = 0; stage < nest->stage_count; stage++)
        add_sweeps(k, nest, stage);
    for (uint32_t i = 0; i < nest->sweeps.count; i++)
        fill_sweep(k, nest, &nest->sweeps.items[i], marks);
}

void fp_find_cuda_nests(fp_kernel *kernel)
{
    fp_cuda_schedule *schedule = kernel->schedule;
    bool *marks = FP_NEW(kernel->arena, bool, kernel->values.count);
    uint32_t placed = 0;

    for (uint32_t wave = 0; placed < kernel->stores.count; wave++) {
        for (int reduces = 1; reduces >= 0; reduces--) {
            for (uint32_t id = 0; id < kernel->stores.count; id++) {
                const fp_loop_value *value = &kernel->values.items[kernel->stores.items[id].value];

                if (!fp_has_room(kernel, fp_arena_status(kernel->arena)) || kernel->obstacle)
                    return;
                if (value->wave == wave && (value->level > 0) == reduces) {
                    place_store(kernel, id, marks);
                    placed++;
                }
            }
        }
    }
    for (uint32_t n = 0; n < schedule->nests.count; n++) {
        if (fp_has_room(kernel, fp_arena_status(kernel->arena)) && !kernel->obstacle)
            find_sweeps(kernel, &schedule->nests.items[n], marks);
        if (fp_has_room(kernel, fp_arena_status(kernel->arena)) && !kernel->obstacle)
            fp_arrange_axes(kernel, &schedule->nests.items[n]);
    }
}
