/* Gathers stores into nests, and gives each its outer loops. */
#include <string.h>

#include "backends/cpu/convolutions.h"
#include "backends/cpu/schedule/scheduler.h"

/* Threads share a long elementwise loop in runs of this many. */
enum { RUN_LENGTH = 4096 };

void fp_block_on(fp_scheduler *s, uint32_t variable, uint32_t block)
{
    fp_loops *outer = &s->nest.outer;

    for (uint32_t at = 0; at + 1 < outer->count; at++) {
        fp_loop loop = outer->items[at];

        if (loop.variable == variable) {
            outer->items[at] = outer->items[at + 1];
            outer->items[at + 1] = loop;
        }
    }
    s->nest.block = block;
}

fp_expr fp_schedule_block_rows(fp_scheduler *s, fp_stores stores, const fp_loops *row)
{
    fp_add_to_nest(s, (fp_statement){FP_OPEN_ROWS});

    fp_expr work = fp_schedule_phase(s, stores, row);

    fp_add_to_nest(s, (fp_statement){FP_CLOSE});
    return fp_scale(s->x, s->nest.block, work);
}

/* An outer variable along which lie the neighbours of an access that jumps along `along`. */
static uint32_t find_tiled(const fp_scheduler *s, fp_variables along)
{
    for (uint32_t i = 0; i < s->accesses.count; i++) {
        const fp_affine *at = s->accesses.items[i].at;

        for (uint32_t j = 0; j < at->count; j++)
            for (uint32_t o = 0; (along >> at->strides[j].variable & 1) && o < s->nest.outer.count;
                 o++)
                if (!fp_proves_lt(s->x, s->nest.outer.items[o].extent, FP_SMALL(4)) &&
                    fp_suits_tile(s, s->accesses.items[i], at->strides[j].variable,
                                  s->nest.outer.items[o].variable))
                    return s->nest.outer.items[o].variable;
    }
    return FP_NONE;
}

static void schedule_tiles(fp_scheduler *s, fp_stores stores, const fp_loops *row)
{
    fp_block_on(s, s->tiled, FP_TILE_ROWS);
    s->nest.work = fp_schedule_block_rows(s, stores, row);
    fp_add_statements(s, &s->before, s->nest.body);
    fp_add_statements(s, &s->before, s->after);
    s->nest.body = s->before;
}

static void schedule_rows(fp_scheduler *s, fp_stores stores)
{
    fp_variables inner = 0;

    for (uint32_t id = 0; id < s->kernel->variables.count; id++)
        if (s->kernel->variables.items[id].role == FP_VARIABLE_INNER)
            inner |= fp_only_variable(id);
    fp_merge_loops(s, &s->nest.outer);
    s->tiled = find_tiled(s, inner);
    if (s->tiled != FP_NONE)
        schedule_tiles(s, stores, NULL);
    else
        s->nest.work = fp_schedule_phase(s, stores, NULL);
}

/* With no rows of its own, every loop but the vector loop is an outer one. */
static void schedule_elements(fp_scheduler *s, fp_stores stores)
{
    fp_loops *outer = &s->nest.outer;

    *outer = stores.items[0].inner;
    fp_merge_loops(s, outer);
    fp_choose_vector_loop(s, outer);

    fp_loops row = {1, {outer->items[--outer->count]}};

    s->tiled = find_tiled(s, fp_only_variable(row.items[0].variable));
    if (s->tiled != FP_NONE) {
        schedule_tiles(s, stores, &row);
        return;
    }
    s->nest.work = fp_schedule_phase(s, stores, &row);
    if (fp_proves_le(s->x, row.items[0].extent, FP_SMALL(2 * RUN_LENGTH)))
        return;
    fp_prefetch_updated(s, row.items[0].variable);
    outer->count++;
    s->nest.block = RUN_LENGTH;
    s->nest.is_clipped = true;
    s->nest.work = fp_mul(s->x, fp_exact_div(s->x, s->nest.work, row.items[0].extent),
                          fp_min(s->x, row.items[0].extent, FP_SMALL(RUN_LENGTH)));
}

static bool is_elementwise(const fp_kernel *k, const fp_store *store)
{
    return store->outer.count == 0 && store->inner.count > 0 &&
           k->values.items[store->value].level == 0;
}

static void schedule_nest(fp_scheduler *s, fp_stores stores)
{
    fp_id_vec matmuls = {0};

    s->nest = (fp_nest){stores.items[0].outer};
    s->nest_number = ++s->clock;
    s->tiled = FP_NONE;
    s->before = s->after = (fp_statements){0};
    fp_find_matmuls(s, stores, &matmuls);
    if (!fp_search_stores(s, stores))
        return;
    if (matmuls.count > 0)
        fp_schedule_matmuls(s, stores, FP_IDS(matmuls));
    else if (is_elementwise(s->kernel, stores.items))
        schedule_elements(s, stores);
    else
        schedule_rows(s, stores);
    if (!fp_is_known(s->nest.work))
        fp_obstruct(s->kernel, "its sizes are too involved");
    fp_has_room(s->kernel, FP_PUSH(s->kernel->arena, &s->schedule->nests, s->nest));
}

static bool share_nest(const fp_kernel *k, const fp_store *p, const fp_store *q)
{
    return k->values.items[p->value].wave == k->values.items[q->value].wave &&
           is_elementwise(k, p) == is_elementwise(k, q) &&
           (is_elementwise(k, p) ? memcmp(&p->inner, &q->inner, sizeof p->inner)
                                 : memcmp(&p->outer, &q->outer, sizeof p->outer)) == 0;
}

/* Adds the calls of the runtime in the waves from `first` to `end`. */
static void add_calls(fp_scheduler *s, uint32_t first, uint32_t end)
{
    for (uint32_t wave = first; wave < end; wave++) {
        for (uint32_t i = 0; i < s->schedule->streamed.count; i++) {
            const fp_streamed_matmul *m = &s->schedule->streamed.items[i];
            fp_nest nest = {m->stack, .matmul = m};

            nest.work = fp_mul(s->x, m->rows, fp_mul(s->x, m->depth, m->width));
            if (m->wave == wave)
                fp_has_room(s->kernel, FP_PUSH(s->kernel->arena, &s->schedule->nests, nest));
        }
        for (uint32_t i = 0; i < s->schedule->convolutions.count; i++) {
            fp_nest nest = {.work = FP_NOUGHT, .convolution = &s->schedule->convolutions.items[i]};

            if (nest.convolution->wave == wave)
                fp_has_room(s->kernel, FP_PUSH(s->kernel->arena, &s->schedule->nests, nest));
        }
    }
}

void fp_schedule_nests(fp_kernel *kernel)
{
    fp_scheduler s = {kernel, kernel->schedule, kernel->x,
                      FP_NEW(kernel->arena, fp_value_state, kernel->values.count)};
    fp_stores waiting = kernel->stores;
    uint32_t wave = 0;

    (void)FP_VEC_DETACH(kernel->arena, &waiting);
    while (fp_has_room(kernel, fp_arena_status(kernel->arena)) && waiting.count > 0 &&
           !kernel->obstacle) {
        fp_store first = waiting.items[0];
        fp_stores stores = {0};
        uint32_t left = 0;

        for (uint32_t i = 1; i < waiting.count; i++)
            if (kernel->values.items[waiting.items[i].value].wave <
                kernel->values.items[first.value].wave)
                first = waiting.items[i];
        for (uint32_t i = 0; i < waiting.count; i++) {
            if (!share_nest(kernel, &first, &waiting.items[i]))
                waiting.items[left++] = waiting.items[i];
            else if (!fp_has_room(kernel, FP_PUSH(kernel->arena, &stores, waiting.items[i])))
                return;
        }
        waiting.count = left;
        add_calls(&s, wave, kernel->values.items[first.value].wave);
        wave = kernel->values.items[first.value].wave;
        if (stores.count > 0)
            schedule_nest(&s, stores);
    }
    add_calls(&s, wave, kernel->buffers.count); /* Each wave fills a buffer. */
}
