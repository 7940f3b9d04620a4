#include "backends/cuda/program.h"

enum { MOST_PARAMETERS = FP_CUDA_MAX_BUFFERS + FP_CUDA_MAX_SIZES + 3 * FP_CUDA_MAX_NESTS + 1 };

_Static_assert(MOST_PARAMETERS * sizeof(int64_t) <= 4096, "a kernel's parameters have 4 KiB");

typedef struct {
    fp_cuda_kernels *all;
    const fp_cuda_kernel *kernel;
    const int64_t *arguments;
    int64_t workspace;
    void *stream;
    int64_t sizes[FP_CUDA_MAX_SIZES];
    /* In the order of emit.c. Those from `common` on differ by launch. */
    int64_t parameters[MOST_PARAMETERS];
    uint32_t common;
} call;

static fp_status compute_sizes(const fp_cuda_recipe *recipe, const int64_t *symbols, int64_t *sizes,
                               fp_error *error)
{
    return fp_compute_sizes(recipe, symbols, sizes)
               ? FP_OK
               : fp_fail(error, FP_ERR_SHAPE,
                         "the sizes of a kernel's operands do not fit one another");
}

fp_status fp_measure_cuda_workspace(const fp_cuda_kernel *kernel, const int64_t *symbols,
                                    size_t *bytes, fp_error *error)
{
    int64_t sizes[FP_CUDA_MAX_SIZES];
    fp_wave_layout layout;

    *bytes = 0;
    FP_TRY(compute_sizes(&kernel->recipe, symbols, sizes, error));
    for (uint32_t wave = 0; wave < kernel->recipe.wave_count; wave++) {
        fp_lay_out_wave(&kernel->recipe, wave, sizes, NULL, &layout);
        *bytes = layout.workspace > *bytes ? layout.workspace : *bytes;
    }
    return FP_OK;
}

/* A layout that has not occurred before is compiled now. */
static fp_status find_function(const call *c, uint32_t wave, const fp_cuda_variant *variant,
                               void **found, fp_error *error)
{
    fp_cuda_function *function = &c->all->functions.items[c->kernel->functions[wave]];
    uint32_t place;

    pthread_mutex_lock(&c->all->lock);

    fp_status status = fp_find_cuda_binary(c->all, function, variant, &place);

    if (status == FP_OK && !function->binaries.items[place].function)
        status = fp_load_cuda_binaries(c->all, 1, (fp_stop){0}, error);
    *found = status == FP_OK ? function->binaries.items[place].function : NULL;
    pthread_mutex_unlock(&c->all->lock);
    return status;
}

static fp_status launch_phase(call *c, uint32_t wave, const fp_wave_layout *layout, uint32_t phase,
                              fp_error *error)
{
    const fp_cuda_device *gpu = &c->all->gpu;
    void *addresses[MOST_PARAMETERS], *function;
    uint32_t count = c->common;
    uint64_t blocks = 0;

    for (uint32_t i = 0; i < layout->nest_count; i++) {
        c->parameters[count] = fp_blocks_in_phase(&c->kernel->recipe, layout, i, phase);
        blocks += (uint64_t)c->parameters[count++];
        c->parameters[count++] = layout->grids[i].slices;
        c->parameters[count++] = c->workspace + (int64_t)layout->grids[i].partials;
    }
    c->parameters[count++] = phase;
    if (blocks > INT32_MAX)
        return fp_fail(error, FP_ERR_LIMIT, "a kernel would need more than 2^31 blocks");
    if (blocks == 0)
        return FP_OK;
    for (uint32_t i = 0; i < count; i++)
        addresses[i] = &c->parameters[i];
    FP_TRY(find_function(c, wave, &layout->variant, &function, error));

    fp_cuda_launch_attribute early = {FP_CUDA_MAY_START_EARLY, {1}};
    fp_cuda_launch_config config = {{(unsigned)blocks, 1, 1},
                                    {layout->variant.block, 1, 1},
                                    .stream = c->stream,
                                    .attributes = &early,
                                    .attribute_count =
                                        gpu->overlaps_kernels && c->kernel->recipe.starts_early};

    return fp_cuda_check(gpu, gpu->cuLaunchKernelEx(&config, function, addresses, NULL),
                         "launch a kernel", error);
}

/* A result that the kernel writes only part of starts as its base, if it does not lie there. */
static fp_status copy_bases(const call *c, fp_error *error)
{
    const fp_cuda_recipe *recipe = &c->kernel->recipe;
    const fp_cuda_device *gpu = &c->all->gpu;

    for (uint32_t id = 0; id < recipe->given_buffers; id++) {
        const fp_buffer_outline *buffer = &recipe->buffers.items[id];
        size_t bytes = (size_t)c->sizes[buffer->span] * buffer->element_bytes;

        if (buffer->base != FP_NONE && c->arguments[id] != c->arguments[buffer->base] && bytes > 0)
            FP_TRY(fp_cuda_check(gpu,
                                 gpu->cuMemcpyDtoDAsync_v2(c->arguments[id],
                                                           c->arguments[buffer->base], bytes,
                                                           c->stream),
                                 "copy a tensor", error));
    }
    return FP_OK;
}

static fp_status launch_waves(call *c, fp_error *error)
{
    const fp_cuda_recipe *recipe = &c->kernel->recipe;
    fp_wave_layout layout;

    FP_TRY(compute_sizes(recipe, c->arguments + recipe->given_buffers, c->sizes, error));
    FP_TRY(copy_bases(c, error));
    for (uint32_t id = 0; id < recipe->buffers.count; id++)
        c->parameters[c->common++] =
            id < recipe->given_buffers
                ? c->arguments[id]
                : c->workspace + (int64_t)fp_workspace_offset(recipe, c->sizes, id);
    for (uint32_t id = 0; id < recipe->sizes.count; id++)
        if (recipe->sizes.items[id].kind != FP_SIZE_CONSTANT)
            c->parameters[c->common++] = c->sizes[id];
    for (uint32_t wave = 0; wave < recipe->wave_count; wave++) {
        fp_lay_out_wave(recipe, wave, c->sizes, c->arguments, &layout);
        if (layout.workspace > 0 && (c->workspace == 0 || c->workspace % 16 != 0))
            return fp_fail(error, FP_ERR_ARGUMENT,
                           "this kernel needs a workspace that is aligned to 16 bytes; see "
                           "fp_cuda_workspace_size");
        for (uint32_t phase = 0; phase < layout.phases; phase++)
            FP_TRY(launch_phase(c, wave, &layout, phase, error));
    }
    return FP_OK;
}

fp_status fp_launch_cuda_kernel(fp_cuda_kernels *all, const fp_cuda_kernel *kernel,
                                const int64_t *arguments, void *workspace, void *stream,
                                fp_error *error)
{
    call c; /* Zeroing its arrays would take as long as the rest. */
    bool was_pushed;

    c.all = all;
    c.kernel = kernel;
    c.arguments = arguments;
    c.workspace = (int64_t)(intptr_t)workspace;
    c.stream = stream;
    c.common = 0;
    FP_TRY(fp_enter_cuda_device(&all->gpu, &was_pushed, error));

    fp_status status = launch_waves(&c, error);

    fp_leave_cuda_device(&all->gpu, was_pushed);
    return status;
}
