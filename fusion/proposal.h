/* What a named fusion would put in place of its nodes. */
#ifndef FP_FUSION_PROPOSAL_H
#define FP_FUSION_PROPOSAL_H

#include "cost/fusion.h"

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

/* What is priced. `proposal` is NULL for a generic group. */
static inline fp_fused_group fp_group_of(const char *kind, const fp_graph *graph, fp_ids members,
                                         fp_ids results, const fp_proposal *proposal)
{
    if (!proposal)
        return (fp_fused_group){kind, graph, members, results};
    return (fp_fused_group){kind,
                            graph,
                            members,
                            results,
                            proposal->absorbed,
                            proposal->nodes,
                            proposal->node_count,
                            proposal->is_exact};
}

#endif
