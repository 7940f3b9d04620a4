/* The kernels of one plan, on one device: their text, their compiled forms, and launching them. */
#ifndef FP_BACKENDS_CUDA_PROGRAM_H
#define FP_BACKENDS_CUDA_PROGRAM_H

#include <pthread.h>

#include "backends/cuda/device.h"
#include "backends/cuda/layout.h"

typedef struct {
    fp_cuda_variant variant;
    void *module, *function; /* NULL until it is loaded */
} fp_cuda_binary;

/* One `__global__` function. Equal kernels share theirs. */
typedef struct {
    const char *name, *text;
    uint32_t nest_count;
    FP_VEC(fp_cuda_binary) binaries;
} fp_cuda_function;

typedef struct {
    fp_cuda_recipe recipe;
    uint32_t *functions; /* by wave */
    uint32_t *expected;  /* by wave: the binary for the sizes that were planned */
} fp_cuda_kernel;

struct fp_cuda_kernels {
    fp_arena arena;       /* holds this too */
    pthread_mutex_t lock; /* over the arena and the binaries */
    fp_cuda_device gpu;   /* zero if there is only the source */
    fp_pool texts;
    FP_VEC(fp_cuda_function) functions;
    FP_VEC(fp_cuda_kernel *) kernels; /* by fusion; NULL for one that is not generated */
};

/* ---- program.c ------------------------------------------------------------------------------- */

/* Appends a scheduled kernel, or NULL. */
fp_status fp_add_cuda_kernel(fp_cuda_kernels *all, const fp_kernel *kernel, fp_subst *sizes);
/* The place of that variant among the function's binaries. It is added if it is new. */
fp_status fp_find_cuda_binary(fp_cuda_kernels *all, fp_cuda_function *function,
                              const fp_cuda_variant *variant, uint32_t *place);
void fp_write_cuda_source(const fp_cuda_function *function, const fp_cuda_variant *variant,
                          fp_text *out);
/* Compiles and loads each binary that is not yet loaded. */
fp_status fp_load_cuda_binaries(fp_cuda_kernels *all, unsigned threads, fp_stop stop,
                                fp_error *error);
void fp_unload_cuda_binaries(fp_cuda_kernels *all);

/* ---- launch.c -------------------------------------------------------------------------------- */

fp_status fp_measure_cuda_workspace(const fp_cuda_kernel *kernel, const int64_t *symbols,
                                    size_t *bytes, fp_error *error);
fp_status fp_launch_cuda_kernel(fp_cuda_kernels *all, const fp_cuda_kernel *kernel,
                                const int64_t *arguments, void *workspace, void *stream,
                                fp_error *error);

#endif
