#ifndef FP_KERNEL_LOWER_LOWER_H
#define FP_KERNEL_LOWER_LOWER_H

#include "kernel/array.h"
#include "kernel/loops.h"

/* Fills the kernel's buffers, variables, values, stores and products. False after an obstacle. */
bool fp_lower_results(fp_loop_kernel *kernel, const fp_array *const *results);

#endif
