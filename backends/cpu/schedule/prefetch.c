/* A row is read in its first sweep and written in its last, so memory would stand idle in between.
 * Each sweep therefore fetches ahead for the others. */
#include "backends/cpu/schedule/scheduler.h"

enum { MAX_SWEEPS = 8 };

typedef struct {
    uint32_t open, close; /* statements */
    uint32_t streams;     /* of memory that it already keeps busy */
    fp_statements fetches;
} sweep;

static bool is_stream(const fp_scheduler *s, const fp_statement *statement, uint32_t along,
                      uint32_t row_variable)
{
    const fp_affine *at = statement->access.at;

    return (statement->kind == FP_LOAD || statement->kind == FP_STORE) &&
           s->kernel->buffers.items[statement->access.buffer].tensor != FP_NONE &&
           fp_step_of(at, along) == FP_ONE && fp_step_of(at, row_variable) != FP_NOUGHT &&
           !fp_is_gathered(s->kernel, at);
}

/* The sweep along the same loop that has the most time to spare, other than `own`; or NULL. */
static sweep *find_idlest(const fp_scheduler *s, sweep *sweeps, uint32_t count, const sweep *own)
{
    const fp_statement *body = s->nest.body.items;
    sweep *idlest = NULL;

    for (sweep *other = sweeps; other < sweeps + count; other++)
        if (other != own && body[other->open].loop.variable == body[own->open].loop.variable &&
            (!idlest || body[other->open].cost * (1 + 2 * idlest->streams) >
                            body[idlest->open].cost * (1 + 2 * other->streams)))
            idlest = other;
    return idlest;
}

static void fetch_for(fp_scheduler *s, sweep *sweeps, uint32_t count, const sweep *own,
                      fp_access access, uint32_t row_variable)
{
    sweep *helper = find_idlest(s, sweeps, count, own);
    fp_affine *at = fp_arena_copy(s->kernel->arena, access.at, 1, sizeof *at);

    if (!helper || !at)
        return;
    if (helper > own)
        at->first = fp_add(s->x, at->first, fp_step_of(at, row_variable));
    helper->streams++;
    fp_add_statement(s, &helper->fetches,
                     (fp_statement){FP_PREFETCH, .access = {at, access.buffer}});
}

/* Lists the sweeps that are a single loop. */
static uint32_t find_sweeps(const fp_scheduler *s, uint32_t first, uint32_t row_variable,
                            sweep *sweeps)
{
    const fp_statements *body = &s->nest.body;
    uint32_t count = 0;

    for (uint32_t i = first; i < body->count && count < MAX_SWEEPS; i++) {
        if (body->items[i].kind != FP_OPEN_VECTORS ||
            (i > 0 && body->items[i - 1].kind == FP_OPEN_LOOP))
            continue;

        sweep found = {i};

        for (; body->items[i].kind != FP_CLOSE; i++)
            found.streams +=
                is_stream(s, &body->items[i], body->items[found.open].loop.variable, row_variable);
        found.close = i;
        sweeps[count++] = found;
    }
    return count;
}

void fp_add_prefetches(fp_scheduler *s, uint32_t first)
{
    const fp_statements old = s->nest.body;
    sweep sweeps[MAX_SWEEPS];

    if (s->nest.outer.count == 0 || s->kernel->obstacle)
        return;

    uint32_t row_variable =
        s->nest.outer.items[s->nest.outer.count - 1 - s->nest.after_block].variable;
    uint32_t count = find_sweeps(s, first, row_variable, sweeps), next = 0;

    for (const sweep *own = sweeps; own < sweeps + count; own++)
        for (uint32_t i = own->open; i < own->close; i++)
            if (is_stream(s, &old.items[i], old.items[own->open].loop.variable, row_variable))
                fetch_for(s, sweeps, count, own, old.items[i].access, row_variable);
    s->nest.body = (fp_statements){0};
    for (uint32_t i = 0; i < old.count; i++) {
        fp_add_statement(s, &s->nest.body, old.items[i]);
        if (next < count && i == sweeps[next].open)
            fp_add_statements(s, &s->nest.body, sweeps[next++].fetches);
    }
}

/* A tensor that is updated in place has waited since the last call, so it comes from memory. An
 * optimiser's arithmetic is too long for the core to issue the next lines' loads by itself. */
void fp_prefetch_updated(fp_scheduler *s, uint32_t along)
{
    enum { AHEAD = 96 }; /* elements; from twice as far, it is a loss */
    const fp_statements old = s->nest.body;
    bool updates = false;

    for (uint32_t i = 0; i < old.count; i++)
        updates |=
            old.items[i].kind == FP_LOAD && fp_may_overlap(s->kernel, old.items[i].access.buffer);
    if (!updates || s->kernel->obstacle)
        return;
    s->nest.body = (fp_statements){0};
    for (uint32_t i = 0; i < old.count; i++) {
        fp_access access = old.items[i].access;

        fp_add_to_nest(s, old.items[i]);
        if (old.items[i].kind != FP_LOAD || !is_stream(s, &old.items[i], along, along))
            continue;

        fp_affine *at = fp_arena_copy(s->kernel->arena, access.at, 1, sizeof *at);

        if (!fp_has_room(s->kernel, fp_arena_status(s->kernel->arena)))
            return;
        at->first = fp_add(s->x, at->first, FP_SMALL(AHEAD));
        fp_add_to_nest(s, (fp_statement){FP_PREFETCH, .access = {at, access.buffer}});
    }
}
