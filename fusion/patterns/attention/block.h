/* softmax(scale q k^T, masked): the half of attention that its gradients share. */
#ifndef FP_FUSION_PATTERNS_ATTENTION_BLOCK_H
#define FP_FUSION_PATTERNS_ATTENTION_BLOCK_H

#include "fusion/patterns/attention/heads.h"
#include "fusion/patterns/attention/scores.h"

typedef struct {
    fp_product product; /* of the queries and keys */
    fp_scoring scoring;
    fp_type frame; /* the scores as [batch..., heads, queries, keys] */
} fp_attention_block;

/* Takes in everything from the product of queries and keys to `scores`, whose rows FP_SOFTMAX
 * takes. */
fp_refusal fp_read_block(fp_match *m, uint32_t scores, fp_attention_block *block);

/* Starts a fused node whose operands are `heads`, of which the first two are the queries and keys,
 * and the masks. */
fp_refusal fp_sketch_block(fp_match *m, const fp_attention_block *block, fp_op op,
                           const fp_heads *heads, uint32_t count);

#endif
