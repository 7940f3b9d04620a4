#ifndef FP_CODEGEN_LOWER_LOWER_H
#define FP_CODEGEN_LOWER_LOWER_H

#include "codegen/array.h"
#include "codegen/loops.h"

/* Fills the kernel's buffers, variables, values, stores and products. False after an obstacle. */
bool fp_lower_results(fp_loop_kernel *kernel, const fp_array *const *results);

#endif
