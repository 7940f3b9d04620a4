/* Kernels for a CPU, as plain functions that a framework calls. */
#include "backends/backends.h"
#include "backends/cpu/compile.h"
#include "backends/cpu/convolutions.h"
#include "backends/cpu/cpu.h"
#include "backends/runtime_text.h"

static void schedule_with(fp_kernel *kernel, fp_lowering_options options)
{
    fp_variable row = {FP_VARIABLE_TILE, 0, FP_SMALL(FP_MATMUL_ROWS)};

    kernel->schedule = FP_NEW(kernel->arena, fp_cpu_schedule, 1);
    (void)FP_PUSH(kernel->arena, &kernel->variables, row);
    if (!fp_has_room(kernel, fp_arena_status(kernel->arena)))
        return;
    fp_store_costly_arrays(kernel);
    options.joins_unlike_rows = true;
    if (!fp_lower_kernel(kernel, options))
        return;
    if (kernel->buffers.count > FP_MAX_BUFFERS)
        fp_obstruct(kernel, "it reads too many tensors for one kernel");
    else
        fp_schedule_nests(kernel);
}

static uint64_t count_operations(fp_exprs *x, fp_subst *sizes, const fp_nest *nest)
{
    fp_expr all = fp_substitute(x, sizes, nest->work), block = FP_ONE;
    uint64_t operations;

    for (uint32_t i = 0; i < nest->outer.count; i++) {
        fp_expr extent = fp_substitute(x, sizes, nest->outer.items[i].extent);

        all = fp_mul(x, all, extent);
        if (fp_is_blocked(nest, i))
            block = fp_int(x, nest->block);
        if (fp_is_blocked(nest, i) && nest->is_clipped)
            block = fp_max(x, FP_ONE, fp_min(x, block, extent));
    }
    return fp_as_count(x, fp_floordiv(x, all, block), &operations) ? operations : 0;
}

/* Whether a matmul's right operand may be large while its rows are few. Not so in attention
 * without a cache. */
static bool may_be_thin(const fp_kernel *kernel)
{
    for (uint32_t id = 0; id < kernel->arrays.count; id++) {
        const fp_array *array = kernel->arrays.items[id];
        int last = array->shape.rank - 1;

        if (array->kind != FP_ARRAY_MATMUL)
            continue;

        fp_expr rows = array->shape.dims[last - 1];

        if (!fp_proves_le(kernel->x, FP_SMALL(FP_MATMUL_ROWS), rows) &&
            rows != array->shape.dims[last] && rows != array->parts[0]->shape.dims[last])
            return true;
    }
    return false;
}

/* The kernel with its matmuls streamed; or NULL. */
static fp_kernel *schedule_streamed(fp_kernel *kernel)
{
    fp_kernel *thin =
        may_be_thin(kernel) ? fp_arena_copy(kernel->arena, kernel, 1, sizeof *kernel) : NULL;

    if (!thin || FP_VEC_DETACH(thin->arena, &thin->arrays) != FP_OK ||
        FP_VEC_DETACH(thin->arena, &thin->conditions) != FP_OK)
        return NULL;
    schedule_with(thin, (fp_lowering_options){.prepare = fp_stream_matmuls});
    if (thin->obstacle || fp_schedule_of(thin)->streamed.count == 0 ||
        fp_schedule_of(thin)->is_slow)
        return NULL;
    return fp_proves_lt(thin->x, FP_NOUGHT, fp_schedule_of(thin)->excess_rows) ? NULL : thin;
}

static bool reduces(const fp_kernel *kernel)
{
    for (uint32_t id = 0; id < kernel->arrays.count; id++)
        if (kernel->arrays.items[id]->kind == FP_ARRAY_REDUCE)
            return true;
    return false;
}

static bool is_given_all(const fp_kernel *thin, const fp_kernel *kernel)
{
    for (uint32_t id = 0; id < thin->buffers.count; id++)
        if (thin->buffers.items[id].tensor != FP_NONE &&
            fp_same_buffer(kernel, &thin->buffers.items[id]) == FP_NONE)
            return false;
    return true;
}

/* Where only a run tells how many rows its matmuls have, a kernel has both schedules. */
void fp_cpu_schedule_kernel(fp_kernel *kernel)
{
    if (!fp_check_instructions(kernel))
        return;
    if (fp_convolves(kernel)) {
        schedule_with(kernel, (fp_lowering_options){.prepare = fp_place_convolutions});
        /* To change the layout of a few channels lane by lane is little beside convolving them. */
        if (kernel->schedule)
            fp_schedule_of(kernel)->is_slow = false;
        return;
    }

    const fp_kernel *thin = schedule_streamed(kernel);

    if (!thin || !fp_proves_le(kernel->x, fp_schedule_of(thin)->excess_rows, FP_NOUGHT)) {
        /* Blocks that are cut into strips never see a whole row. */
        bool is_cut = fp_cut_strips(kernel);

        if (!thin || !is_cut || !reduces(kernel))
            schedule_with(kernel, (fp_lowering_options){fp_block_matmul_element});
    }
    if (thin && (!kernel->schedule || kernel->obstacle))
        *kernel = *thin;
    else if (thin && is_given_all(thin, kernel))
        fp_schedule_of(kernel)->thin = thin;
}

static bool has_few_rows(const fp_kernel *thin, fp_subst *sizes)
{
    fp_expr excess = fp_substitute(thin->x, sizes, fp_schedule_of(thin)->excess_rows);

    return fp_proves_le(thin->x, excess, FP_NOUGHT);
}

fp_kernel_work fp_cpu_describe(const fp_kernel *kernel, fp_subst *sizes)
{
    const fp_cpu_schedule *schedule = kernel->schedule;
    fp_exprs *x = kernel->x;
    fp_kernel_work work = {0};
    uint64_t rows;

    if (schedule->thin && has_few_rows(schedule->thin, sizes))
        return fp_cpu_describe(schedule->thin, sizes);
    if (schedule->convolutions.count > 0 &&
        !fp_as_count(x, fp_chain_operations(kernel, sizes), &work.operations))
        work.drawback = "its sizes are too large to count its work";
    for (uint32_t n = 0; n < schedule->nests.count; n++)
        work.operations += count_operations(x, sizes, &schedule->nests.items[n]);
    /* A matmul first copies its right operand, and only many rows pay for that. */
    if (schedule->is_slow || (schedule->streamed.count > 0 && !has_few_rows(kernel, sizes)) ||
        (fp_is_known(schedule->rows_per_copy) &&
         fp_as_count(x, fp_substitute(x, sizes, schedule->rows_per_copy), &rows) &&
         rows < FP_MATMUL_ROWS))
        work.drawback = "its generated kernel would work element by element, or on unsuited sizes";
    return work;
}

static fp_status emit(fp_library *library, fp_kernel *kernel, fp_call_site *site)
{
    fp_emitter e = {kernel, &(fp_text){kernel->arena}};
    uint32_t buffers = 0;

    FP_TRY(fp_cpu_add_kernel(library, &e));
    for (uint32_t id = 0; id < kernel->buffers.count; id++)
        buffers += kernel->buffers.items[id].tensor != FP_NONE;
    fp_text_format(&library->entries, "FUNCTION(%s, kernel%u, %u)\n", site->name, e.number,
                   buffers);
    site->symbols = e.symbols;
    return fp_arena_status(library->arena);
}

static fp_status link_functions(const fp_library *library, fp_text *out, fp_error *error)
{
    FP_TRY(fp_cpu_start_source(library, "", out, error));
    fp_text_format(out, "%s\n%s", FP_RUNTIME_CALLS, fp_text_string(&library->entries));
    return fp_text_status(out);
}

const fp_backend fp_cpu_backend = {
    .schedule = fp_cpu_schedule_kernel,
    .describe = fp_cpu_describe,
    .print = fp_cpu_print,
    .emit = emit,
    .link = link_functions,
    .compile = fp_compile,
};
