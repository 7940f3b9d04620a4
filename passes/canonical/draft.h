/* The graph while it is being simplified. It has the source's node and tensor ids. */
#ifndef FP_PASSES_CANONICAL_DRAFT_H
#define FP_PASSES_CANONICAL_DRAFT_H

#include "base/index.h"
#include "ir/canonical.h"

typedef struct {
    fp_model *model;
    fp_arena *scratch;
    const fp_graph *source;
    fp_graph *graph;

    uint32_t *same_as; /* by source tensor: the tensor that replaces it, or FP_NONE */
    uint32_t *heir;    /* by node: a node that does its work if it does not survive, or FP_NONE */
    uint8_t *fate;     /* by node: an fp_fate */
    bool *is_read;     /* by source tensor */
    bool *is_handed_over; /* by source tensor: an output that its own node must give */
    bool *is_data;        /* by source tensor: a kernel reads its elements */
    /* Some node mutates a value, so two tensors that are equal now may not stay so. */
    bool mutates;

    uint32_t *anchored; /* by source tensor: the first node seen that has it as its anchor */
    fp_index nodes_seen, values_seen;
    fp_pool shapes; /* of the literals that reshapes were given */
} fp_draft;

static inline uint32_t fp_draft_resolve(const fp_draft *draft, uint32_t tensor)
{
    bool replaced = tensor < draft->source->tensors.count && draft->same_as[tensor] != FP_NONE;

    return replaced ? draft->same_as[tensor] : tensor;
}

static inline const fp_type *fp_draft_type(const fp_draft *draft, uint32_t tensor)
{
    return draft->graph->tensors.items[tensor].type;
}

static inline const fp_type *fp_draft_proven(const fp_draft *draft, uint32_t tensor)
{
    return fp_proven(&draft->graph->tensors.items[tensor])->type;
}

/* layout.c: rewrites a view or a transpose in terms of what feeds the chain that it ends. */
fp_status fp_compose_layout(fp_draft *draft, uint32_t id);
/* layout.c: whether the node's first result is its first operand, unchanged. */
bool fp_is_no_op(const fp_draft *draft, const fp_node *node);

/* merge.c: replaces a small constant, or a node's results, by an equal one seen before. */
fp_status fp_merge_value(fp_draft *draft, uint32_t id);
fp_status fp_merge_node(fp_draft *draft, uint32_t id, bool *merged);

/* captures.c: replaces a body's captures of equal values by one. */
fp_status fp_merge_captures(fp_draft *draft, const fp_graph_scope *scope);
/* captures.c: leaves each node whose bodies are open with empty ones, and with only the captures
 * that its results need. */
fp_status fp_trim_owners(fp_draft *draft);

/* order.c: keeps the nodes that the outputs need, and numbers them. */
fp_status fp_order_nodes(fp_draft *draft, fp_canonical *canonical);

#endif
