/* Reading what is known of operands. Every `tensor` may be NULL: an omitted operand is not known.
 */
#ifndef FP_IR_OPERAND_H
#define FP_IR_OPERAND_H

#include "ir/graph.h"

/* The operands of a CONV or CONV_TRANSPOSE. */
enum {
    FP_CONV_INPUT,
    FP_CONV_WEIGHTS,
    FP_CONV_BIAS,
    FP_CONV_RESIDUAL,
    FP_CONV_SCALE,
    FP_CONV_SHIFT,
    FP_CONV_MEAN,
    FP_CONV_VARIANCE,
    FP_CONV_OPERANDS,
};

/* Copies the elements when all are integer constants and there are at most `capacity`. Returns
 * their number, else -1. */
int fp_known_ints(const fp_exprs *x, const fp_tensor *tensor, int64_t *values, int capacity);
/* Of a tensor with exactly one element. */
bool fp_known_int(const fp_exprs *x, const fp_tensor *tensor, int64_t *value);
bool fp_known_real(const fp_exprs *x, const fp_tensor *tensor, double *value);
/* Any element, also of a large weight whose bytes are at hand. */
bool fp_known_element(const fp_exprs *x, const fp_tensor *tensor, uint64_t index, double *value);
/* The value of a non-empty constant whose elements are all the same (L7). */
bool fp_known_splat(fp_exprs *x, const fp_tensor *tensor, double *value);

/* A set of axes: bit i is axis i. */
typedef uint32_t fp_axes;

static inline fp_axes fp_axes_from(int first, int rank)
{
    return ((1U << rank) - 1) & ~((1U << first) - 1);
}

/* The axes that a reduction, softmax or norm runs over, with negative and empty ones resolved
 * (L12, L13). False when they are not known. */
bool fp_reduced_axes(const fp_exprs *x, const fp_graph *graph, const fp_node *node, fp_axes *axes);

/* A transpose's permutation, with the default spelled out. False when it is not a valid one. */
bool fp_permutation(const fp_graph *graph, const fp_node *node, int perm[FP_MAX_RANK]);

enum { FP_MAX_ATTENTION_MASKS = 3 };

/* The operand of FLASH_ATTN, its backwards or PAGED_ATTN that holds a mask. */
uint32_t fp_mask_slot(fp_op op, uint32_t index);

/* Provably in inference mode (L17). */
bool fp_dropout_is_off(const fp_exprs *x, const fp_graph *graph, const fp_node *node);

/* Whether two runs on equal inputs may differ, or the node changes one of its inputs. */
bool fp_has_effect(const fp_exprs *x, const fp_graph *graph, const fp_node *node);

#endif
