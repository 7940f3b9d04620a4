/* Neighbouring threads have to touch neighbouring bytes. That decides which loop runs fastest, and
 * with it the schedule. */
#include <string.h>

#include "backends/cuda/schedule.h"

enum { MOST_CELL_BYTES = 6 }; /* so that the narrowest tile fits 48 KiB */

fp_expr fp_loops_product(fp_exprs *x, const fp_loops *loops, uint32_t count)
{
    fp_expr product = FP_ONE;

    for (uint32_t i = 0; i < count; i++)
        product = fp_mul(x, product, loops->items[i].extent);
    return product;
}

bool fp_has_adjacent_lanes(const fp_kernel *kernel, const fp_affine *at, uint32_t lane)
{
    for (uint32_t i = 0; lane != FP_NONE && i < at->count; i++) {
        const fp_variable *variable = &kernel->variables.items[at->strides[i].variable];

        if (variable->role == FP_VARIABLE_GATHERED &&
            (kernel->values.items[variable->place].uses & fp_only_variable(lane)))
            return false;
    }
    return lane != FP_NONE && fp_step_of(at, lane) == FP_ONE;
}

uint32_t fp_lane_variable(const fp_cuda_nest *nest, const fp_space *space)
{
    if (nest->outline.kind == FP_SCHEDULE_COLUMNS)
        space = &nest->rows;
    return space && space->merged.count > 0 ? space->merged.items[space->merged.count - 1].variable
                                            : FP_NONE;
}

static uint32_t access_count(const fp_cuda_nest *nest)
{
    return nest->values.count + nest->stores.count;
}

static bool continues(const fp_kernel *k, const fp_cuda_nest *nest, fp_loop outer, fp_loop inner)
{
    for (uint32_t i = 0; i < access_count(nest); i++) {
        const fp_access *access = fp_nest_access(k, nest, i);

        if (access &&
            !fp_proves_equal(fp_step_of(access->at, outer.variable),
                             fp_mul(k->x, fp_step_of(access->at, inner.variable), inner.extent)))
            return false;
    }
    return true;
}

/* Moves a loop to the end. */
static void put_last(fp_loops *loops, uint32_t at)
{
    fp_loop loop = loops->items[at];

    memmove(loops->items + at, loops->items + at + 1, (loops->count - at - 1) * sizeof loop);
    loops->items[loops->count - 1] = loop;
}

static bool merge_a_pair(const fp_kernel *k, const fp_cuda_nest *nest, fp_loops *loops)
{
    for (uint32_t inner = loops->count; inner-- > 0;) {
        for (uint32_t outer = 0; outer < loops->count; outer++) {
            fp_loop *into = &loops->items[inner];

            if (outer == inner || !continues(k, nest, loops->items[outer], *into))
                continue;
            into->extent = fp_mul(k->x, into->extent, loops->items[outer].extent);
            put_last(loops, outer);
            loops->items[--loops->count] = (fp_loop){0};
            return true;
        }
    }
    return false;
}

static void merge_loops(const fp_kernel *k, const fp_cuda_nest *nest, fp_space *space)
{
    while (merge_a_pair(k, nest, &space->merged))
        continue;
}

/* An operand that is broadcast stays in the caches, so it hardly counts. */
static uint32_t weight_of(const fp_kernel *k, const fp_cuda_nest *nest, uint32_t i)
{
    const fp_access *access = fp_nest_access(k, nest, i);
    bool is_store = i >= nest->values.count;

    if (!access || (!is_store && k->values.items[nest->values.items[i]].form != FP_VALUE_LOAD))
        return 0;

    uint32_t weight = 2 + is_store;

    for (uint32_t s = 0; s < access->at->count; s++) {
        const fp_variable *variable = &k->variables.items[access->at->strides[s].variable];

        if (variable->role != FP_VARIABLE_GATHERED || k->values.items[variable->place].uses)
            weight *= 4;
    }
    return weight;
}

/* Puts last the loop along which most of the traffic is contiguous, and returns how much is. */
static uint64_t choose_fastest(const fp_kernel *k, const fp_cuda_nest *nest, fp_loops *loops,
                               bool by_stores)
{
    uint64_t best = 0;
    uint32_t fastest = FP_NONE;

    for (uint32_t at = 0; at < loops->count; at++) {
        uint64_t weight = 0;

        for (uint32_t i = by_stores ? nest->values.count : 0; i < access_count(nest); i++)
            if (weight_of(k, nest, i) &&
                fp_has_adjacent_lanes(k, fp_nest_access(k, nest, i)->at, loops->items[at].variable))
                weight += weight_of(k, nest, i);
        if (weight >= best) {
            best = weight;
            fastest = at;
        }
    }
    if (fastest != FP_NONE)
        put_last(loops, fastest);
    return best;
}

static bool lies_across(const fp_kernel *k, const fp_loop_value *value, uint32_t lane,
                        uint32_t other)
{
    if (value->form != FP_VALUE_LOAD || fp_is_gathered(k, value->access.at))
        return false;

    fp_expr step = fp_step_of(value->access.at, lane);

    return step != FP_NOUGHT && step != FP_ONE && fp_step_of(value->access.at, other) == FP_ONE;
}

static void find_turned_loads(fp_kernel *k, fp_cuda_nest *nest)
{
    fp_loops *loops = &nest->spaces.items[0].merged;

    for (uint32_t at = 0; at + 1 < loops->count && nest->turned.count == 0; at++) {
        for (uint32_t i = 0; i < nest->values.count; i++) {
            const fp_loop_value *value = &k->values.items[nest->values.items[i]];
            uint32_t bytes = fp_dtype_bits(value->dtype) / 8;

            if (nest->outline.cell_bytes + bytes > MOST_CELL_BYTES ||
                !lies_across(k, value, loops->items[loops->count - 1].variable,
                             loops->items[at].variable))
                continue;
            nest->outline.cell_bytes += bytes;
            (void)FP_PUSH(k->arena, &nest->turned, nest->values.items[i]);
        }
        if (nest->turned.count > 0) {
            put_last(loops, at);
            put_last(loops, loops->count - 2);
            nest->outline.kind = FP_SCHEDULE_TILE;
        }
    }
}

void fp_arrange_axes(fp_kernel *kernel, fp_cuda_nest *nest)
{
    bool is_map = nest->rows.lowered.count == 0 && nest->stage_count == 1;
    uint64_t along = 0;

    merge_loops(kernel, nest, &nest->rows);
    for (uint32_t i = 0; i < nest->spaces.count; i++) {
        merge_loops(kernel, nest, &nest->spaces.items[i]);

        uint64_t own = choose_fastest(kernel, nest, &nest->spaces.items[i].merged, is_map);

        along = own > along ? own : along;
    }
    if (is_map)
        find_turned_loads(kernel, nest);
    else if (choose_fastest(kernel, nest, &nest->rows.merged, false) > along)
        nest->outline.kind = FP_SCHEDULE_COLUMNS;
    else
        nest->outline.kind = FP_SCHEDULE_ROWS;
}
