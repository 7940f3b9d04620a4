/* A custom operator sees tensors, not symbols, so it reads each symbol from some tensor's shape. */
#ifndef FP_BACKENDS_ONNXRUNTIME_SYMBOLS_H
#define FP_BACKENDS_ONNXRUNTIME_SYMBOLS_H

#include "kernel/loops.h"

/* Fills kernel->sources: from its own operands, else from the graph's inputs, which then have to be
 * passed as well. False after an obstacle. */
bool fp_find_symbols(fp_loop_kernel *kernel);

/* Adds sources for the symbols of one more size. False if some symbol has none. */
bool fp_find_symbols_of(fp_loop_kernel *kernel, fp_expr size);

#endif
