/* Kernels for a CPU, as plain functions that a framework calls. */
#include "backends/backends.h"
#include "backends/cpu/compile.h"
#include "backends/cpu/cpu.h"
#include "backends/runtime_text.h"

void fp_cpu_schedule_kernel(fp_kernel *kernel)
{
    fp_variable row = {FP_VARIABLE_TILE, 0, FP_SMALL(FP_MATMUL_ROWS)};

    kernel->schedule = FP_NEW(kernel->arena, fp_cpu_schedule, 1);
    (void)FP_PUSH(kernel->arena, &kernel->variables, row);
    if (!fp_has_room(kernel, fp_arena_status(kernel->arena)) || !fp_check_instructions(kernel))
        return;
    fp_tile_arrays(kernel);
    if (!fp_lower_kernel(kernel, (fp_lowering_options){fp_block_matmul_element, true}))
        return;
    if (kernel->buffers.count > FP_MAX_BUFFERS)
        fp_obstruct(kernel, "it reads too many tensors for one kernel");
    else
        fp_schedule_nests(kernel);
}

fp_kernel_work fp_cpu_describe(const fp_kernel *kernel, fp_subst *sizes)
{
    const fp_cpu_schedule *schedule = kernel->schedule;
    fp_exprs *x = kernel->x;
    fp_kernel_work work = {0};
    uint64_t rows;

    for (uint32_t n = 0; n < schedule->nests.count; n++) {
        const fp_nest *nest = &schedule->nests.items[n];
        fp_expr all = fp_substitute(x, sizes, nest->work);
        uint64_t operations;

        for (uint32_t i = 0; i < nest->outer.count; i++)
            all = fp_mul(x, all,
                         fp_ceildiv(x, fp_substitute(x, sizes, nest->outer.items[i].extent),
                                    fp_int(x, fp_is_blocked(nest, i) ? nest->block : 1)));
        work.operations += fp_as_count(x, all, &operations) ? operations : 0;
    }
    /* A matmul first copies its right operand, and only many rows pay for that. */
    if (schedule->is_slow ||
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
