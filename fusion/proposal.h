/* What a named fusion would put in place of its nodes. */
#ifndef FP_FUSION_PROPOSAL_H
#define FP_FUSION_PROPOSAL_H

#include "ir/graph.h"

typedef struct {
    /* Reads outside tensors, and writes what the root does. Other patterns match it as they would
     * a real node. */
    fp_node node;
    /* NULL, or the type that the kernel sees of each operand and then of the result, where it takes
     * a tensor through views; NULL entries are the tensor's own. */
    const fp_type *const *types;
} fp_fused_node;

/* Of a real or a fused node. FP_NONE when it is omitted. */
static inline uint32_t fp_operand(const fp_node *node, uint32_t slot)
{
    return slot < node->operand_count ? node->inputs[slot] : FP_NONE;
}

/* See fusion/custom/kind.h. */
typedef struct fp_custom_kind fp_custom_kind;
typedef struct fp_custom_match fp_custom_match;

typedef struct fp_proposal {
    const fp_custom_match *custom; /* of a kind that a framework registered; else NULL */
    /* With none, the kind has no op of its own and is priced as the group of its members. With
     * two it is a rewrite: they run one after the other. */
    const fp_fused_node *nodes;
    uint32_t node_count;
    /* The nodes are just what will be written, so each moves the bytes of its own formula. */
    bool is_exact;
    fp_ids absorbed;    /* constants that became part of the kernel, and move no bytes */
    const char *kernel; /* its name in a target */
} fp_proposal;

#endif
