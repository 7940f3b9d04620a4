/* What guards are written with. A `tensor` is an id: a role's is m->values[role]. */
#ifndef FP_FUSION_GUARD_H
#define FP_FUSION_GUARD_H

#include "fusion/pattern.h"
#include "ir/operand.h"

static inline bool fp_has(const fp_match *m, int role)
{
    return m->values[role] != FP_NONE;
}

static inline const fp_tensor *fp_tensor_at(const fp_match *m, uint32_t tensor)
{
    return &m->graph->tensors.items[tensor];
}

static inline const fp_type *fp_role_type(const fp_match *m, int role)
{
    return fp_tensor_at(m, m->values[role])->type;
}

/* The real node that makes `tensor`, if it is of that kind; else NULL. */
const fp_node *fp_made_by(const fp_match *m, uint32_t tensor, fp_op op);

/* ---- Adding to the match --------------------------------------------------------------------- */

/* Takes in a node that the rules did not; it must come before the root. */
void fp_include(fp_match *m, uint32_t node);
static inline void fp_include_node(fp_match *m, const fp_node *real)
{
    fp_include(m, (uint32_t)(real - m->graph->nodes.items));
}
/* Marks a constant as part of the kernel. */
void fp_absorb(fp_match *m, uint32_t tensor);
/* Lets an inner value be needed outside: the kernel writes it too (L1). */
void fp_keep(fp_match *m, uint32_t tensor);

/* Starts the fused node, with default params. Omitted operands at the end are dropped. */
fp_sketch *fp_sketch_node(fp_match *m, fp_op op, const uint32_t *operands, uint32_t count);
#define FP_SKETCH(m, op, ...)                                                                      \
    fp_sketch_node(m, FP_OP_##op, (uint32_t[]){__VA_ARGS__},                                       \
                   sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))
/* Starts it as a copy of the real or fused node of `role`, for the guard to add to. */
fp_sketch *fp_sketch_from(fp_match *m, int role);
void fp_set_operand(fp_sketch *sketch, uint32_t slot, uint32_t tensor);
/* The same, with its elements seen as one axis. */
void fp_set_vector_operand(fp_match *m, fp_sketch *sketch, uint32_t slot, uint32_t tensor);

/* ---- Constants (L5, L7). A check that accepts one absorbs it. -------------------------------- */

typedef bool fp_element_test(fp_exprs *x, const fp_tensor *tensor, uint64_t argument);

/* Runs a test that reads all of a tensor's elements. Any number of nodes may share one large
 * constant, so the outcome is remembered. */
bool fp_passes(fp_match *m, const fp_tensor *tensor, fp_element_test *test, uint64_t argument);
/* fp_known_splat, through that. */
bool fp_is_splat(fp_match *m, uint32_t tensor, double *value);
/* A constant whose elements are all one number. Ordinary data is FP_IGNORE. Whether it enlarges
 * what it meets is for fp_check_same_shape. */
fp_refusal fp_read_constant(fp_match *m, uint32_t tensor, double *value);
fp_refusal fp_check_exactly(fp_match *m, uint32_t tensor, double expected);
/* Within 1e-5 relative, or equal once rounded to its dtype. */
fp_refusal fp_check_roughly(fp_match *m, uint32_t tensor, double expected);

/* The activation that `role` matched, and its numbers, in m->reals (L20). */
fp_refusal fp_read_activation(fp_match *m, int role, fp_op *activation, fp_reals *numbers);

/* ---- Shapes (L8, L11, L12) ------------------------------------------------------------------- */

fp_refusal fp_check_known_shape(const fp_match *m, uint32_t tensor);
fp_refusal fp_check_same_shape(const fp_match *m, uint32_t tensor, const fp_type *expected);
/* That `tensor` broadcasts to `whole` without enlarging it, and varies along `axes` only. */
fp_refusal fp_check_lies_along(const fp_match *m, uint32_t tensor, const fp_type *whole,
                               fp_axes axes);
/* That `tensor` is of floats, that the result of the match has its dtype, and that no constant
 * absorbed so far enlarges it. */
fp_refusal fp_check_maps_floats(const fp_match *m, uint32_t tensor);
/* The axes of a reduction, softmax or norm; refuses ones that are not constant, or none. */
fp_refusal fp_read_axes(const fp_match *m, const fp_node *node, fp_axes *axes);

#endif
