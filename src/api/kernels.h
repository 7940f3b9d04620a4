#ifndef FP_API_KERNELS_H
#define FP_API_KERNELS_H

#include "codegen/library.h"

/* Sets the kernel, symbols and operands of a generated fusion. With a library, adds its function.
 */
fp_status fp_describe_function(const fp_plan *plan, size_t index, fp_library *library,
                               fp_fusion *fusion);

#endif
