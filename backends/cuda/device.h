/* One GPU, through NVIDIA's driver and NVRTC. Both are opened at run time, so the library builds
 * and runs where there is no CUDA. */
#ifndef FP_BACKENDS_CUDA_DEVICE_H
#define FP_BACKENDS_CUDA_DEVICE_H

#include "backends/cuda/vendor.h"
#include "kernel/backend.h"

/* Start from zero. */
typedef struct {
    void *driver, *nvrtc;
#define FP_VENDOR(library, name, parameters) int(*name) parameters; /* NOLINT */
#include "backends/cuda/vendor.def"
#undef FP_VENDOR
    int device, architecture; /* 90 for sm_90 */
    bool overlaps_kernels;    /* one may start before the one before it ends */
    void *context;            /* the device's primary one, which the runtime API uses too */
} fp_cuda_device;

/* Close it also after a failure. */
fp_status fp_open_cuda_device(fp_cuda_device *gpu, const fp_cuda_options *options, fp_error *error);
void fp_close_cuda_device(fp_cuda_device *gpu);

/* Turns a result of the driver's into a status. `action` completes "cannot ...". */
fp_status fp_cuda_check(const fp_cuda_device *gpu, int result, const char *action, fp_error *error);

/* Makes the context current in this thread, which may have another or none. Pass what it sets to
 * fp_leave_cuda_device. */
fp_status fp_enter_cuda_device(const fp_cuda_device *gpu, bool *was_pushed, fp_error *error);
void fp_leave_cuda_device(const fp_cuda_device *gpu, bool was_pushed);

/* Gives each source its cubin, from the cache or else from NVRTC on that many threads. */
fp_status fp_compile_cubins(const fp_cuda_device *gpu, fp_arena *arena, const char *const *sources,
                            uint32_t count, unsigned threads, fp_stop stop, fp_blob *cubins,
                            fp_error *error);

#endif
