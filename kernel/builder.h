/* What the rules of ops/ share. They compute in f32 where a tensor has 16-bit floats, so each
 * result is rounded once. */
#ifndef FP_KERNEL_BUILDER_H
#define FP_KERNEL_BUILDER_H

#include "kernel/kernel.h"

struct fp_op_builder {
    fp_kernel *k;
    const fp_graph *graph;
    const fp_numerics *numerics;
    const fp_node *node;
    fp_extents shape; /* of the node's first result */
    fp_pool tensors;  /* those that have an array, by its place in `arrays` */
    FP_VEC(const fp_array *) arrays;
};

static inline const fp_tensor *fp_operand_tensor(const fp_op_builder *b, uint32_t slot)
{
    return fp_input(b->graph, b->node, slot);
}

/* That in which rules compute. One that they cannot take is an obstacle. */
fp_dtype fp_working_dtype(fp_kernel *k, fp_dtype stored);

/* These two give NULL when the operand is omitted. The first leaves it in its own dtype. */
const fp_array *fp_stored_array(fp_op_builder *b, uint32_t slot);
const fp_array *fp_optional_array(fp_op_builder *b, uint32_t slot);
const fp_array *fp_array_at(fp_op_builder *b, uint32_t slot);
/* Expanded to the result's shape. */
const fp_array *fp_expanded(fp_op_builder *b, uint32_t slot);
/* A vector that lies along `axis` of an array of that rank. */
const fp_array *fp_along_axis(fp_op_builder *b, const fp_array *vector, int axis, int rank);
/* An element of a small operand that describes the work; unknown unless it is known ahead. */
fp_expr fp_size_at(const fp_op_builder *b, uint32_t slot, uint32_t index);

const fp_array *fp_constant(fp_kernel *k, fp_dtype dtype, double number);
const fp_array *fp_scaled(fp_kernel *k, const fp_array *x, double factor);
const fp_array *fp_shifted(fp_kernel *k, const fp_array *x, double addend);
const fp_array *fp_inverse(fp_kernel *k, const fp_array *x);

/* Defines a result, unless the node omits it. The array takes the result's shape. */
void fp_define_result(fp_op_builder *b, uint32_t slot, const fp_array *array);

fp_op_rule fp_build_activation, fp_build_attention, fp_build_elementwise, fp_build_loss,
    fp_build_matmul, fp_build_move, fp_build_rows;
/* Only for a back end that names them in its numerics. */
fp_op_rule fp_build_convolution, fp_build_quantised;

const fp_array *fp_softmax(fp_kernel *k, const fp_array *array, fp_axes axes, bool zero_if_masked);
const fp_array *fp_log_softmax(fp_kernel *k, const fp_array *array, fp_axes axes);

#endif
