/* A matmul or an einsum, read as [batch..., m, k] times [batch..., k, n]. */
#ifndef FP_FUSION_PATTERNS_ATTENTION_PRODUCT_H
#define FP_FUSION_PATTERNS_ATTENTION_PRODUCT_H

#include "fusion/guard.h"

/* A tensor seen as a stack of matrices. */
typedef struct {
    uint32_t tensor;
    fp_type shape;         /* [batch..., rows, columns], with the batch broadcast */
    int axes[FP_MAX_RANK]; /* the tensor's axis behind each of those, or FP_NO_SOURCE_AXIS */
} fp_matrices;

typedef enum { FP_LEFT, FP_RIGHT, FP_RESULT, FP_SIDE_COUNT } fp_side;

typedef struct {
    fp_matrices sides[FP_SIDE_COUNT];
    double alpha;
} fp_product;

static inline bool fp_is_product(const fp_node *node)
{
    return node->op == FP_OP_MATMUL || (node->op == FP_OP_EINSUM && node->operand_count == 2);
}

/* An einsum has no rows and columns of its own: they are the last axes of `scores`, which is
 * FP_LEFT or FP_RESULT. */
fp_refusal fp_read_product(const fp_match *m, const fp_node *node, fp_side scores,
                           fp_product *product);

fp_matrices fp_transposed(fp_matrices matrices);
/* The same product as (b^T a^T)^T. */
fp_product fp_mirrored(const fp_product *product);
/* Neither transposed nor broadcast. */
bool fp_is_as_stored(const fp_match *m, const fp_matrices *matrices);

#endif
