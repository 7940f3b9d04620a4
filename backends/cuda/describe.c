/* What a schedule does: for the planner in numbers, and for a reader in outline. */
#include <math.h>

#include "backends/cuda/schedule.h"

enum {
    SECTOR_BYTES = 32, /* the least that memory delivers */
    /* Operations that one of the functions of primitives.def takes, from FP_DO_EXP to FP_DO_POW. */
    FUNCTION_COST = 16,
    /* Assumed: for a load to arrive, and for a team to join its values. */
    LOAD_NS = 400,
    JOIN_NS = 100,
};

typedef struct {
    const fp_kernel *k;
    const int64_t *sizes;
    const fp_cuda_nest *nest;
    const fp_cuda_nest *carrier; /* of that nest, or NULL */
    double bytes, operations;
} tally;

bool fp_cuda_symbols_at(const fp_kernel *kernel, fp_subst *sizes, int64_t *symbols)
{
    const fp_id_vec *own = &fp_cuda_schedule_of(kernel)->symbols;

    for (uint32_t i = 0; i < own->count; i++)
        if (!fp_as_int(kernel->x, fp_substitute(kernel->x, sizes, own->items[i]), &symbols[i]))
            return false;
    return true;
}

/* Of the loops that are among `variables`. */
static double steps_of(const tally *t, const fp_space *space, fp_variables variables)
{
    const fp_id_vec *known = &fp_cuda_schedule_of(t->k)->sizes;
    double steps = 1;

    for (uint32_t i = 0; space && i < space->merged.count; i++)
        if (variables & fp_only_variable(space->merged.items[i].variable))
            steps *= (double)t->sizes[fp_find_id(FP_IDS(*known), space->merged.items[i].extent)];
    return steps;
}

/* A strided access wastes part of each sector. Neighbouring threads use some of that from the
 * cache, so only half of the waste is counted. */
static void count_access(tally *t, const fp_space *space, const fp_access *access,
                         fp_variables uses, bool is_turned)
{
    uint32_t lane = fp_lane_variable(t->nest, space);
    double bytes = fp_dtype_bits(t->k->buffers.items[access->buffer].dtype) / 8.0;
    int64_t step;

    if (lane != FP_NONE && !is_turned && !fp_is_gathered(t->k, access->at)) {
        bool is_known = fp_as_int(t->k->x, fp_step_of(access->at, lane), &step);

        bytes +=
            fmax(fmin(is_known ? fabs((double)step) * bytes : INFINITY, SECTOR_BYTES) - bytes, 0) /
            2;
    }
    t->bytes += bytes * steps_of(t, &t->nest->rows, uses) * steps_of(t, space, uses);
}

static void count_values(tally *t, const fp_space *space, fp_id_vec values)
{
    double steps = steps_of(t, &t->nest->rows, ~0ULL) * steps_of(t, space, ~0ULL);

    for (uint32_t i = 0; i < values.count; i++) {
        const fp_loop_value *value = &t->k->values.items[values.items[i]];
        bool is_function =
            value->form == FP_VALUE_MAP && value->how >= FP_DO_EXP && value->how <= FP_DO_POW;

        if (space
                ? t->carrier && fp_is_common_load(t->k, t->carrier, t->nest, space, values.items[i])
                : fp_varies_along_row(t->nest, value))
            continue;
        t->operations += steps * (is_function ? FUNCTION_COST : 1);
        if (value->form == FP_VALUE_LOAD)
            count_access(t, space, &value->access, value->uses,
                         fp_find_id(FP_IDS(t->nest->turned), values.items[i]) != FP_NONE);
    }
}

static void count_nest(tally *t, const fp_nest_layout *layout, int64_t slices)
{
    const fp_cuda_nest *nest = t->nest;
    const fp_nest_outline *outline = &nest->outline;

    t->carrier = NULL;
    if (layout->sharing == FP_ROWS_CARRIED) {
        t->carrier = &fp_cuda_schedule_of(t->k)->nests.items[outline->partner];
        t->bytes += 2.0 * (double)slices * (double)t->sizes[outline->rows] * outline->reductions *
                    outline->cell_bytes;
    }
    count_values(t, NULL, nest->values);
    for (uint32_t i = 0; i < nest->stores.count; i++)
        if (t->k->stores.items[nest->stores.items[i]].inner.count == 0)
            count_access(t, NULL, &t->k->stores.items[nest->stores.items[i]].access, ~0ULL, false);
    for (uint32_t s = 0; s < nest->sweeps.count; s++) {
        const fp_row_sweep *sweep = &nest->sweeps.items[s];
        const fp_space *space = &nest->spaces.items[sweep->space];

        count_values(t, space, sweep->fresh);
        if (layout->steps == 0)
            count_values(t, space, sweep->repeated);
        for (uint32_t i = 0; i < sweep->stores.count; i++)
            count_access(t, space, &t->k->stores.items[sweep->stores.items[i]].access, ~0ULL,
                         false);
    }
}

/* A thread's loads overlap within a sweep: all if it holds the row, and else two at a time. */
static double latency_of(const tally *t, const fp_nest_layout *layout, int64_t slices,
                         uint32_t block)
{
    const fp_nest_outline *outline = &t->nest->outline;
    double run = outline->kind == FP_SCHEDULE_ROWS ? layout->lanes : 1;

    if (outline->kind < FP_SCHEDULE_ROWS)
        return 0;

    double steps = (double)t->sizes[outline->length] / run / layout->team / (double)slices;
    double loads = layout->steps ? 0 : steps * t->nest->sweeps.count;

    if (layout->sharing == FP_ROWS_WALKED) /* One for each row that it takes. */
        loads = (double)t->sizes[outline->rows] * layout->team / block / (double)slices;
    return JOIN_NS * outline->reductions + LOAD_NS * loads / 2;
}

/* Returns the latency. Each bundle of queries reads its keys and values. */
static double count_attention(tally *t, const fp_nest_layout *layout, int64_t slices,
                              uint32_t block)
{
    const fp_cuda_attention *a = &fp_cuda_schedule_of(t->k)->attention;
    const fp_nest_outline *outline = &t->nest->outline;
    double rows = (double)t->sizes[outline->rows], length = (double)t->sizes[outline->length];
    double bundle = (double)a->bundle, width = (double)a->width, values = (double)a->value_width;
    const double elements[] = {
        [FP_HEADS_QUERY] = bundle * width * (double)slices,
        [FP_HEADS_KEY] = length * width,
        [FP_HEADS_VALUE] = length * values,
        [FP_HEADS_MASK] = length,
        [FP_HEADS_RESULT] = bundle * values,
    };
    /* Each thread of a team sums the score, and works out its weight. */
    double scoring = layout->team * (2 * log2(layout->team) + FUNCTION_COST);
    double turns = ceil(length * layout->team / FP_KEYS_AT_ONCE / block / (double)slices);
    double joins = JOIN_NS * (bundle + 2);

    for (int i = 0; i < FP_HEADS_COUNT; i++)
        if (a->tensors[i].buffer != FP_NONE)
            t->bytes += rows * elements[i] *
                        fp_dtype_bits(t->k->buffers.items[a->tensors[i].buffer].dtype) / 8;
    t->operations += rows * length * ((bundle + 1) * (width + values) + bundle * scoring);
    if (slices == 1)
        return LOAD_NS * turns + joins;
    t->bytes += 2 * rows * (double)slices * (double)t->sizes[outline->height] * sizeof(float);
    return LOAD_NS * (turns + 1) + 2 * joins;
}

fp_kernel_work fp_cuda_describe(const fp_kernel *kernel, fp_subst *sizes)
{
    const fp_cuda_schedule *schedule = kernel->schedule;
    int64_t symbols[FP_CUDA_MAX_SIZES], numbers[FP_CUDA_MAX_SIZES];
    tally t = {kernel, numbers};
    fp_kernel_work work = {0};
    fp_wave_layout layout;

    if (!fp_cuda_symbols_at(kernel, sizes, symbols) ||
        !fp_compute_sizes(&schedule->recipe, symbols, numbers))
        return work;
    for (uint32_t wave = 0; wave < schedule->recipe.wave_count; wave++) {
        fp_lay_out_wave(&schedule->recipe, wave, numbers, NULL, &layout);
        work.launches += layout.phases;
        work.workspace = layout.workspace > work.workspace ? layout.workspace : work.workspace;

        double latency = 0;

        for (uint32_t i = 0; i < layout.nest_count; i++) {
            t.nest = &schedule->nests.items[layout.first_nest + i];
            if (t.nest->outline.kind == FP_SCHEDULE_ATTENTION) {
                latency = count_attention(&t, layout.variant.nests, layout.grids[0].slices,
                                          layout.variant.block);
                continue;
            }
            count_nest(&t, &layout.variant.nests[i], layout.grids[i].slices);
            latency = fmax(latency, latency_of(&t, &layout.variant.nests[i], layout.grids[i].slices,
                                               layout.variant.block));
        }
        work.latency_ns += (uint64_t)fmin(latency, 0x1p50);
    }
    work.bytes = (uint64_t)fmin(fmax(t.bytes, 0), 0x1p60);
    work.operations = (uint64_t)fmin(fmax(t.operations, 0), 0x1p60);
    return work;
}

static void print_loops(const fp_kernel *kernel, const fp_loops *loops, fp_text *out)
{
    for (uint32_t i = 0; i < loops->count; i++) {
        fp_text_add(out, i ? " x " : " ");
        fp_expr_print(kernel->x, loops->items[i].extent, FP_SPELL_PYTHON, out);
    }
    fp_text_add(out, loops->count ? "" : " 1");
}

static void print_sweep(const fp_kernel *kernel, const fp_cuda_nest *nest,
                        const fp_row_sweep *sweep, fp_text *out)
{
    const fp_cuda_schedule *schedule = kernel->schedule;
    const char *before = ": ";

    print_loops(kernel, &nest->spaces.items[sweep->space].merged, out);
    for (uint32_t i = 0; i < sweep->fresh.count; i++) {
        const fp_loop_value *value = &kernel->values.items[sweep->fresh.items[i]];
        bool is_turned = fp_find_id(FP_IDS(nest->turned), sweep->fresh.items[i]) != FP_NONE;

        if (value->form != FP_VALUE_LOAD)
            continue;
        fp_text_format(out, "%s%s buffer %u", before, is_turned ? "turn" : "load",
                       schedule->slots.items[value->access.buffer]);
        before = ", ";
    }
    for (uint32_t i = 0; i < sweep->reductions.count; i++, before = ", ")
        fp_text_format(out, "%sreduce %s", before,
                       fp_reduction_names[kernel->values.items[sweep->reductions.items[i]].how]);
    for (uint32_t i = 0; i < sweep->stores.count; i++, before = ", ")
        fp_text_format(
            out, "%sstore buffer %u", before,
            schedule->slots.items[kernel->stores.items[sweep->stores.items[i]].access.buffer]);
    fp_text_add(out, "\n");
}

static void print_attention(const fp_kernel *kernel, const char *prefix, fp_text *out)
{
    const fp_cuda_schedule *schedule = kernel->schedule;

    fp_text_format(out, "%sattention ", prefix);
    fp_expr_print(kernel->x, schedule->sizes.items[schedule->nests.items[0].outline.rows],
                  FP_SPELL_PYTHON, out);
    fp_text_format(out, " x %d queries\n%s  sweep ", (int)schedule->attention.bundle, prefix);
    fp_expr_print(kernel->x, schedule->attention.length, FP_SPELL_PYTHON, out);
    fp_text_add(out, ": load keys, load values, running softmax\n");
}

void fp_cuda_print(const fp_kernel *kernel, const char *prefix, fp_text *out)
{
    static const char *const words[] = {"map", "tiles", "rows", "columns"};
    const fp_cuda_schedule *schedule = kernel->schedule;

    for (uint32_t n = 0; n < schedule->nests.count; n++) {
        const fp_cuda_nest *nest = &schedule->nests.items[n];

        if (nest->outline.kind == FP_SCHEDULE_ATTENTION) {
            print_attention(kernel, prefix, out);
            continue;
        }
        fp_text_format(out, "%s%s%s", prefix,
                       n > 0 && nest->outline.wave > nest[-1].outline.wave ? "then " : "",
                       words[nest->outline.kind]);
        if (nest->outline.kind >= FP_SCHEDULE_ROWS)
            print_loops(kernel, &nest->rows.merged, out);
        fp_text_add(out, nest->outline.common_bytes ? ", in one pass with the rows if that pays\n"
                                                    : "\n");
        for (uint32_t s = 0; s < nest->sweeps.count; s++) {
            fp_text_format(out, "%s  sweep", prefix);
            print_sweep(kernel, nest, &nest->sweeps.items[s], out);
        }
    }
}
