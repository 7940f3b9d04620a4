/* Kernels for an NVIDIA GPU. A plan's are compiled and launched through program.h. */
#include "backends/backends.h"
#include "backends/cuda/schedule.h"
#include "kernel/lower/lowering.h"

static bool goes_on(fp_kernel *kernel)
{
    return fp_has_room(kernel, fp_arena_status(kernel->arena)) && !kernel->obstacle;
}

static void schedule_loops(fp_kernel *kernel)
{
    fp_restate_products(kernel);
    if (!goes_on(kernel) || !fp_lower_kernel(kernel, (fp_lowering_options){.scatters = true}))
        return;
    if (kernel->buffers.count > FP_CUDA_MAX_BUFFERS) {
        fp_obstruct(kernel, "it reads too many tensors for one kernel");
        return;
    }
    fp_find_cuda_nests(kernel);
    if (goes_on(kernel))
        fp_find_carriers(kernel);
}

static void schedule(fp_kernel *kernel)
{
    kernel->schedule = FP_NEW(kernel->arena, fp_cuda_schedule, 1);
    for (uint32_t id = 0; id < kernel->arrays.count && !kernel->obstacle; id++) {
        const fp_array *array = kernel->arrays.items[id];

        if (array->kind == FP_ARRAY_MAP && array->primitive == FP_DO_QUOTIENT) {
            fp_obstruct(kernel, "kernels for a GPU do not divide integers");
            kernel->node = array->node;
        }
    }
    if (!goes_on(kernel))
        return;
    if (fp_attention_node(kernel))
        fp_schedule_attention(kernel);
    else
        schedule_loops(kernel);
    if (goes_on(kernel))
        fp_make_recipe(kernel);
}

static fp_status emit(fp_library *library, fp_kernel *kernel, fp_call_site *site)
{
    (void)library;
    site->symbols = fp_cuda_schedule_of(kernel)->symbols;
    return FP_OK;
}

const fp_backend fp_cuda_backend = {
    .prices_schedules = true,
    .schedule = schedule,
    .describe = fp_cuda_describe,
    .print = fp_cuda_print,
    .emit = emit,
};
