#ifndef FP_API_KERNELS_H
#define FP_API_KERNELS_H

#include "base/batch.h"
#include "kernel/backend.h"

struct fp_kernels {
    fp_arena arena; /* holds this too */
    fp_blob library, source;
};

/* Does nothing for a NULL path. The batch tells the cause of a failure. */
fp_status fp_add_kernel_file(fp_batch *batch, const char *path, fp_blob contents);

/* Sets the kernel, symbols and operands of a generated fusion. With a library, adds its function.
 */
fp_status fp_describe_function(const fp_plan *plan, size_t index, fp_library *library,
                               fp_fusion *fusion, fp_error *error);

#endif
