#include <unistd.h>

#include "api/call.h"
#include "backends/backends.h"
#include "backends/cuda/program.h"
#include "base/outlet.h"
#include "fusion/state.h"
#include "report/plan.h"

static fp_status add_fusion(const fp_fusion_plan *plan, const fp_candidate *fusion,
                            fp_arena *scratch, fp_cuda_kernels *all, fp_error *error)
{
    fp_subst sizes = fp_subst_borrow(&plan->planner->sizes);
    fp_kernel kernel;

    if (!fp_is_generated(fusion))
        return fp_add_cuda_kernel(all, NULL, NULL);
    FP_TRY(
        fp_candidate_kernel(plan, fusion, plan->canonical.model->exprs, scratch, &kernel, error));
    return fp_add_cuda_kernel(all, &kernel, &sizes);
}

static fp_status generate(const fp_plan *plan, fp_cuda_kernels *all, fp_error *error)
{
    const fp_fusion_plan *chosen = &plan->fusion;
    fp_status status = FP_OK;

    if (chosen->backend != &fp_cuda_backend)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "the plan needs FP_PLAN_GENERATE, and a target that generates for CUDA, "
                       "such as h100");
    fp_start_meter(chosen->canonical.model);
    for (uint32_t i = 0; i < chosen->fusions.count && status == FP_OK; i++) {
        fp_arena scratch = fp_arena_make(&all->arena.allocator);

        status =
            add_fusion(chosen, &chosen->candidates[chosen->fusions.items[i]], &scratch, all, error);
        fp_arena_free(&scratch);
    }
    return fp_stop_meter(chosen->canonical.model, fp_blame(plan->model, status, error), error);
}

static fp_status create(const fp_plan *plan, const fp_cuda_options *given, fp_cuda_kernels *all,
                        fp_error *error)
{
    fp_cuda_options options;

    FP_TRY(fp_copy_options(given, &options, sizeof options, error));
    FP_TRY(generate(plan, all, error));
    if (options.device == FP_NO_DEVICE)
        return FP_OK;
    FP_TRY(fp_open_cuda_device(&all->gpu, &options, error));
    return fp_load_cuda_binaries(
        all, options.threads ? options.threads : (unsigned)sysconf(_SC_NPROCESSORS_ONLN),
        (fp_stop){options.should_stop, options.context}, error);
}

fp_status fp_cuda_kernels_create(const fp_plan *plan, const fp_cuda_options *options,
                                 fp_cuda_kernels **kernels, fp_error *error)
{
    FP_NEED(kernels, error);
    *kernels = NULL;
    FP_NEED(plan, error);

    fp_arena arena = fp_arena_make(&plan->model->arena.allocator);
    fp_cuda_kernels *all = FP_NEW(&arena, fp_cuda_kernels, 1);

    if (!all)
        return fp_finish(FP_ERR_NOMEM, error);
    all->arena = arena;
    pthread_mutex_init(&all->lock, NULL);

    fp_status status = create(plan, options, all, error);

    if (status == FP_OK)
        *kernels = all;
    else
        fp_cuda_kernels_free(all);
    return fp_finish(status, error);
}

void fp_cuda_kernels_free(fp_cuda_kernels *kernels)
{
    if (!kernels)
        return;
    fp_unload_cuda_binaries(kernels);
    fp_close_cuda_device(&kernels->gpu);
    pthread_mutex_destroy(&kernels->lock);

    fp_arena arena = kernels->arena;

    fp_arena_free(&arena);
}

static fp_status find_kernel(const fp_cuda_kernels *kernels, size_t fusion,
                             const fp_cuda_kernel **kernel, fp_error *error)
{
    *kernel = kernels && fusion < kernels->kernels.count ? kernels->kernels.items[fusion] : NULL;
    return *kernel
               ? FP_OK
               : fp_fail(error, FP_ERR_ARGUMENT, "`kernels` has no generated fusion %zu", fusion);
}

fp_status fp_cuda_count_sources(const fp_cuda_kernels *kernels, size_t fusion, size_t *count,
                                fp_error *error)
{
    const fp_cuda_kernel *kernel;

    FP_NEED(count, error);
    FP_TRY(find_kernel(kernels, fusion, &kernel, error));
    *count = kernel->recipe.wave_count;
    return FP_OK;
}

fp_status fp_cuda_write_source(fp_cuda_kernels *kernels, size_t fusion, size_t index,
                               const fp_sink *sink, fp_error *error)
{
    const fp_cuda_kernel *kernel;

    FP_NEED(sink, error);
    FP_NEED(sink->write, error);
    FP_TRY(find_kernel(kernels, fusion, &kernel, error));
    if (index >= kernel->recipe.wave_count)
        return fp_fail(error, FP_ERR_ARGUMENT, "fusion %zu has no source %zu", fusion, index);

    const fp_cuda_function *function = &kernels->functions.items[kernel->functions[index]];
    fp_arena scratch = fp_arena_make(&kernels->arena.allocator);
    fp_text text = {&scratch};
    fp_outlet out = {sink};

    pthread_mutex_lock(&kernels->lock);
    fp_write_cuda_source(function, &function->binaries.items[kernel->expected[index]].variant,
                         &text);
    pthread_mutex_unlock(&kernels->lock);

    fp_status status = fp_text_status(&text);

    if (status == FP_OK)
        fp_outlet_write(&out, text.bytes, text.length);
    fp_arena_free(&scratch);
    return fp_finish(fp_outlet_close(&out, status, error), error);
}

fp_status fp_cuda_workspace_size(const fp_cuda_kernels *kernels, size_t fusion,
                                 const int64_t *symbols, size_t *bytes, fp_error *error)
{
    const fp_cuda_kernel *kernel;

    FP_NEED(bytes, error);
    FP_TRY(find_kernel(kernels, fusion, &kernel, error));
    if (kernel->recipe.symbol_count > 0)
        FP_NEED(symbols, error);
    return fp_measure_cuda_workspace(kernel, symbols, bytes, error);
}

fp_status fp_cuda_launch(fp_cuda_kernels *kernels, size_t fusion, const int64_t *arguments,
                         void *workspace, void *stream, fp_error *error)
{
    const fp_cuda_kernel *kernel;

    FP_NEED(arguments, error);
    FP_TRY(find_kernel(kernels, fusion, &kernel, error));
    if (!kernels->gpu.context)
        return fp_fail(error, FP_ERR_ARGUMENT, "these kernels were made with FP_NO_DEVICE");
    return fp_finish(fp_launch_cuda_kernel(kernels, kernel, arguments, workspace, stream, error),
                     error);
}
