#ifndef FP_BACKENDS_BACKENDS_H
#define FP_BACKENDS_BACKENDS_H

#include "backends/onnxruntime/backend.h"
#include "cost/target.h"

extern const fp_backend fp_cpu_backend, fp_cuda_backend;

/* The one that generates the target's kernels. */
static inline const fp_backend *fp_backend_of(const fp_target *target)
{
    if (fp_target_generator(target) == FP_GENERATES_CUDA)
        return &fp_cuda_backend;
    return fp_target_writes(target, FP_WRITES_MICROSOFT) ? &fp_onnxruntime_backend
                                                         : &fp_cpu_backend;
}

#endif
