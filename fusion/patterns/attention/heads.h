/* Attention's operands and result as [batch..., heads, positions, width], with strides that stand
 * for the reshapes, transposes and repeats around them. */
#ifndef FP_FUSION_PATTERNS_ATTENTION_HEADS_H
#define FP_FUSION_PATTERNS_ATTENTION_HEADS_H

#include "fusion/patterns/attention/product.h"

enum { FP_MAX_HEAD_STEPS = 8 };

/* What an operand may take in besides views; or no node at all, whatever the other flags say. */
enum { FP_TAKE_SCALES = 1, FP_TAKE_GROUPS = 2, FP_TAKE_NO_NODE = 4 };

typedef struct {
    uint32_t tensor; /* what the kernel reads */
    fp_type type;    /* how it sees that */
    double scale;
    /* What it has taken in, from the product backwards. */
    const fp_node *steps[FP_MAX_HEAD_STEPS];
    uint32_t step_count;
    /* Else 0: with this many steps the heads would repeat as 0,1,0,1, and not as 0,0,1,1. */
    uint32_t tiled_count;
} fp_heads;

/* `frame` has the batch and head axes that every operand is to have, and two more. */

/* Follows a product's operand back, as far as values are private to it and strides can say the
 * same. The match does not change until fp_take_heads. */
fp_refusal fp_trace_heads(fp_match *m, const fp_matrices *operand, const fp_type *frame,
                          unsigned takes, fp_heads *heads);
void fp_take_heads(fp_match *m, const fp_heads *heads);

/* Where a product's result lies once it has gone through `transpose`, which may be NULL. */
fp_refusal fp_place_result(const fp_match *m, const fp_matrices *result, const fp_node *transpose,
                           const fp_type *frame, fp_type *type);

/* A tensor that is broadcast to `scores`, in the frame. */
bool fp_broadcast_in_frame(const fp_match *m, uint32_t tensor, const fp_type *scores,
                           const fp_type *frame, fp_type *type);

#endif
