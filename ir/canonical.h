/* The graph that fusion is planned on, and the way back to the user's nodes. */
#ifndef FP_IR_CANONICAL_H
#define FP_IR_CANONICAL_H

#include "base/lists.h"
#include "ir/model.h"
#include "ir/nesting.h"

/* Nodes are numbered in topological order: by longest path to a sink, longest first, then by first
 * visit from the outputs. So the numbering ignores names and the order of the file. Tensors keep
 * their ids and names. Every view is a reshape.
 *
 * That of a flat graph is numbered scope by scope, and has the outputs of each scope that runs. */
typedef struct {
    fp_model *model;         /* a fork of the source, which it keeps alive */
    const fp_graph *source;  /* the user's graph; flat, if it has bodies */
    fp_lists originals;      /* by canonical node, ascending. An original is in one list at most. */
    const uint32_t *node_of; /* by original node; FP_NONE when it vanished */
    const uint8_t *fate;     /* by original node: an fp_fate */
    const uint32_t *survivor; /* by canonical node: the original whose results it has */
    const uint32_t *same_as;  /* by original tensor: the equal one that replaces it, or FP_NONE */
    const uint32_t *first_in; /* by scope, and one past the last: where its canonical nodes start */
} fp_canonical;

typedef enum {
    FP_FATE_KEPT,    /* a canonical node stands for it, maybe with others */
    FP_FATE_FOLDED,  /* it follows from weights and sizes alone */
    FP_FATE_NO_OP,   /* it returns its operand unchanged */
    FP_FATE_DEAD,    /* no output needs it */
    FP_FATE_INLINED, /* a call, whose function's nodes stand in its place */
    FP_FATE_CLOSED,  /* it is in a body that is copied as it is */
} fp_fate;

/* The canonical node whose body a scope is, unless that is not planned. Else FP_NONE. */
static inline uint32_t fp_planned_owner(const fp_canonical *canonical, uint32_t id)
{
    const fp_graph_scope *scope = fp_scope_at(canonical->source, id);

    return id > 0 && scope->state == FP_SCOPE_OPEN ? canonical->node_of[scope->owner] : FP_NONE;
}

/* Of a canonical tensor: no kernel has to make it. */
static inline bool fp_is_folded(const fp_tensor *tensor)
{
    return tensor->role != FP_ROLE_RESULT && tensor->stage != FP_STAGE_DATA;
}

#endif
