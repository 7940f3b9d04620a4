/* Orders loops by how they step through memory. */
#include <limits.h>
#include <string.h>

#include "backends/cpu/schedule/scheduler.h"

static fp_loop take_loop(fp_loops *loops, uint32_t at)
{
    fp_loop taken = loops->items[at];

    memmove(loops->items + at, loops->items + at + 1, (--loops->count - at) * sizeof taken);
    loops->items[loops->count] = (fp_loop){0};
    return taken;
}

static bool continues(const fp_scheduler *s, fp_loop outer, fp_loop inner)
{
    for (uint32_t i = 0; i < s->accesses.count; i++) {
        const fp_affine *at = s->accesses.items[i].at;

        if (fp_step_of(at, outer.variable) !=
            fp_mul(s->x, fp_step_of(at, inner.variable), inner.extent))
            return false;
    }
    return fp_is_known(fp_mul(s->x, outer.extent, inner.extent));
}

/* The inner variable runs on, and the outer one stays 0. */
void fp_merge_loops(const fp_scheduler *s, fp_loops *loops)
{
    for (uint32_t at = loops->count; at-- > 1;) {
        if (!continues(s, loops->items[at - 1], loops->items[at]))
            continue;

        fp_expr extent = take_loop(loops, at - 1).extent;

        loops->items[at - 1].extent = fp_mul(s->x, extent, loops->items[at - 1].extent);
    }
}

bool fp_is_contiguous(const fp_scheduler *s, const fp_affine *at, uint32_t variable)
{
    fp_expr step = fp_step_of(at, variable);

    return fp_proves_le(s->x, FP_NOUGHT, step) && fp_proves_le(s->x, step, FP_ONE);
}

bool fp_suits_tile(const fp_scheduler *s, fp_access access, uint32_t variable, uint32_t tiled)
{
    const fp_kernel *k = s->kernel;

    return access.buffer != FP_NONE && k->buffers.items[access.buffer].dtype == FP_DTYPE_F32 &&
           tiled != FP_NONE && fp_step_of(access.at, tiled) == FP_ONE &&
           !fp_is_contiguous(s, access.at, variable) && !fp_is_gathered(k, access.at);
}

static int merit_of(const fp_scheduler *s, fp_loop loop)
{
    enum { LOAD = 2, STORE = 3, TOO_SHORT = 1 << 10, GATHERS = 1 << 20 };
    int merit = fp_proves_lt(s->x, loop.extent, FP_SMALL(4)) ? -TOO_SHORT : 0;

    for (uint32_t i = 0; i < s->accesses.count; i++) {
        const fp_access *access = &s->accesses.items[i];
        int weight = i < s->store_count ? STORE : LOAD;

        if (access->buffer != FP_NONE && fp_step_of(access->at, loop.variable) != FP_NOUGHT)
            merit += fp_is_contiguous(s, access->at, loop.variable) ? weight : -weight;
    }
    for (uint32_t i = 0; i < s->found.count; i++) {
        const fp_loop_value *value = &s->kernel->values.items[s->found.items[i]];

        if (value->form == FP_VALUE_INDEX && (value->uses & fp_only_variable(loop.variable)))
            return -GATHERS;
    }
    return merit;
}

int fp_choose_vector_loop(const fp_scheduler *s, fp_loops *loops)
{
    int best = INT_MIN;
    uint32_t chosen = 0;

    for (uint32_t at = 0; at < loops->count; at++) {
        int merit = merit_of(s, loops->items[at]);

        chosen = merit >= best ? at : chosen;
        best = merit >= best ? merit : best;
    }
    if (loops->count > 0) {
        fp_loop vector = take_loop(loops, chosen);

        loops->items[loops->count++] = vector;
    }
    return best;
}
