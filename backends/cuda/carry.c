/* A norm's gradients sum the same tensors along their rows and down their columns. The nest over
 * the rows can carry the other's sweep: each block then walks many rows, and keeps its sums of the
 * columns in registers. The nest over the columns is left to join those. */
#include "backends/cuda/schedule.h"

/* How far the position moves from one step of the space to the next; unknown if that varies. */
static fp_expr even_step(const fp_kernel *k, const fp_space *space, const fp_affine *at)
{
    const fp_loop *loops = space->merged.items;
    fp_expr step = FP_UNKNOWN;

    for (uint32_t i = 0; i < space->merged.count; i++) {
        fp_expr own = fp_step_of(at, loops[i].variable);

        if (i > 0 && !fp_proves_equal(step, fp_mul(k->x, own, loops[i].extent)))
            return FP_UNKNOWN;
        step = own;
    }
    return step;
}

static bool steps_alike(const fp_kernel *k, const fp_space *p, const fp_affine *in_p,
                        const fp_space *q, const fp_affine *in_q)
{
    return fp_proves_equal(even_step(k, p, in_p), even_step(k, q, in_q));
}

static bool is_as_long(const fp_kernel *k, const fp_space *p, const fp_space *q)
{
    return fp_proves_equal(fp_loops_product(k->x, &p->merged, p->merged.count),
                           fp_loops_product(k->x, &q->merged, q->merged.count));
}

bool fp_is_common_load(const fp_kernel *kernel, const fp_cuda_nest *carrier,
                       const fp_cuda_nest *carried, const fp_space *space, uint32_t value)
{
    const fp_loop_value *own = &kernel->values.items[value];
    const fp_row_sweep *first = carrier->sweeps.items;
    const fp_space *along = &carrier->spaces.items[first->space];

    if (own->form != FP_VALUE_LOAD || fp_is_gathered(kernel, own->access.at))
        return false;
    for (uint32_t i = 0; i < first->fresh.count; i++) {
        const fp_loop_value *other = &kernel->values.items[first->fresh.items[i]];

        if (other->form == FP_VALUE_LOAD && other->access.buffer == own->access.buffer &&
            other->access.at->first == own->access.at->first &&
            !fp_is_gathered(kernel, other->access.at) &&
            steps_alike(kernel, &carrier->rows, other->access.at, space, own->access.at) &&
            steps_alike(kernel, along, other->access.at, &carried->rows, own->access.at))
            return true;
    }
    return false;
}

/* Whether all that it does before its sums are joined is to sweep. */
static bool only_sums(const fp_kernel *k, const fp_cuda_nest *nest)
{
    for (uint32_t i = 0; i < nest->stores.count; i++) {
        const fp_store *store = &k->stores.items[nest->stores.items[i]];

        if ((store->inner.count == 0) != (k->values.items[store->value].level == 1))
            return false;
    }
    return nest->outline.kind == FP_SCHEDULE_COLUMNS && nest->stage_count == 2;
}

/* For each element; 0 if the one cannot carry the other. */
static uint32_t common_bytes(const fp_kernel *k, const fp_cuda_nest *carrier,
                             const fp_cuda_nest *carried)
{
    uint32_t bytes = 0;

    if (carrier->outline.kind != FP_SCHEDULE_ROWS || carrier->outline.partner != FP_NONE ||
        carrier->outline.wave != carried->outline.wave || carrier->sweeps.count == 0 ||
        !is_as_long(k, &carrier->spaces.items[carrier->sweeps.items[0].space], &carried->rows))
        return 0;
    for (uint32_t s = 0; s < carried->sweeps.count; s++) {
        const fp_row_sweep *sweep = &carried->sweeps.items[s];
        const fp_space *space = &carried->spaces.items[sweep->space];

        if (!is_as_long(k, space, &carrier->rows))
            return 0;
        for (uint32_t i = 0; i < sweep->fresh.count; i++) {
            const fp_loop_value *value = &k->values.items[sweep->fresh.items[i]];

            if ((value->uses & carried->rows.variables) &&
                fp_is_common_load(k, carrier, carried, space, sweep->fresh.items[i]))
                bytes += fp_dtype_bits(value->dtype) / 8;
        }
    }
    return bytes;
}

void fp_find_carriers(fp_kernel *kernel)
{
    fp_cuda_nest *nests = fp_cuda_schedule_of(kernel)->nests.items;
    uint32_t count = fp_cuda_schedule_of(kernel)->nests.count;

    for (uint32_t carried = 0; carried < count; carried++) {
        fp_nest_outline *outline = &nests[carried].outline;

        if (!only_sums(kernel, &nests[carried]))
            continue;
        for (uint32_t carrier = 0; carrier < count; carrier++) {
            uint32_t bytes = common_bytes(kernel, &nests[carrier], &nests[carried]);

            if (bytes > outline->common_bytes) {
                outline->common_bytes = bytes;
                outline->partner = carrier;
            }
        }
        if (outline->partner != FP_NONE)
            nests[outline->partner].outline.partner = carried;
    }
}
