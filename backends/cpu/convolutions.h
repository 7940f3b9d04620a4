/* The schedule of a kernel that convolves. Its images lie with their channels last, so a vector
 * holds neighbouring channels of one pixel. Only its operands and results are in the model's order.
 */
#ifndef FP_BACKENDS_CPU_CONVOLUTIONS_H
#define FP_BACKENDS_CPU_CONVOLUTIONS_H

#include "backends/cpu/emit/emitter.h"

enum { FP_IMAGE_AXIS, FP_CHANNEL_AXIS, FP_ROW_AXIS, FP_COLUMN_AXIS, FP_IMAGE_RANK };

/* A convolution, or a sum over all pixels, that runtime/convolutions.h works out after the nests of
 * `wave`. Its epilogue then changes each tile of the result, while that is in the cache. */
struct fp_convolution {
    enum { FP_DENSE, FP_DEPTHWISE, FP_POOLED, FP_ELEMENTWISE } method;
    const fp_array *array;
    uint32_t input, result, weights, biases; /* buffers; the last two may be FP_NONE */
    const fp_expr *input_strides;
    uint32_t channel; /* the epilogue's variable; its others are i0 for images and i1 for pixels */
    fp_statements by_channel, by_pixel; /* the epilogue; both are empty if there is none */
    uint32_t wave;
    /* Makes its input a part at a time, which then never leaves the cache; or NULL. It is a dense
     * convolution before a depthwise one, or elementwise work before one of 1×1. */
    const fp_convolution *source;
};

/* ---- convolutions.c -------------------------------------------------------------------------- */

/* Those of their functions in runtime/. */
extern const char *const fp_method_names[];

bool fp_convolves(const fp_kernel *kernel);
void fp_place_convolutions(fp_lowering *l);

/* ---- convolution_work.c ---------------------------------------------------------------------- */

/* Of the whole kernel, at those sizes, with each multiply-add as two. */
fp_expr fp_chain_operations(const fp_kernel *kernel, fp_subst *sizes);

/* ---- emit/convolutions.c --------------------------------------------------------------------- */

/* Its own, and its source's. */
void fp_emit_epilogues(fp_emitter *e, const fp_convolution *c);
/* Runs all the nests, in a workspace that holds each shared buffer only while it is needed. */
void fp_emit_chain(fp_emitter *e);

#endif
