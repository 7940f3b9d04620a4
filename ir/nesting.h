/* A flat graph holds a model's main graph and all of its bodies side by side, so that one plan
 * covers them. No edge joins two of them, and so no fusion does.
 *
 * Each is a scope, and the main graph is scope 0. Its nodes and tensors keep their ids; the others
 * follow, each body before the bodies within it. */
#ifndef FP_IR_NESTING_H
#define FP_IR_NESTING_H

#include "ir/graph.h"

typedef enum {
    FP_SCOPE_OPEN,    /* it is planned and rewritten, and stays a graph of its own */
    FP_SCOPE_INLINED, /* a function's body, whose nodes read and write those of its caller */
    FP_SCOPE_CLOSED,  /* it is copied as it is; its nodes are here only to be named */
} fp_scope_state;

typedef struct {
    const fp_graph *body;
    uint8_t state;              /* fp_scope_state */
    bool is_fusion;             /* the body of a call that stands for one */
    uint32_t owner;             /* the node whose body it is; FP_NONE for the main graph */
    uint32_t host;              /* the scope that its nodes run in: itself, unless it is inlined */
    uint32_t first_node;        /* its node n is node first_node + n */
    uint32_t end_node;          /* past the last of its nodes, and of the bodies within it */
    fp_ids outputs;             /* unless it is inlined */
    const uint32_t *tensor_ids; /* by the body's own; NULL for the main graph and for a call */
    const char *const *names;   /* by the same, within a function; else NULL */
} fp_graph_scope;

struct fp_nesting {
    FP_VEC(fp_graph_scope) scopes;
    /* By tensor: the one around its body that it captures, or FP_NONE. It has that one's name, and
     * the role of an input or a weight, so that a body is planned as it would be alone. */
    fp_id_vec captured;
};

static inline uint32_t fp_scope_count(const fp_graph *graph)
{
    return graph->nesting ? graph->nesting->scopes.count : 1;
}

/* Only of a flat graph. */
static inline const fp_graph_scope *fp_scope_at(const fp_graph *graph, uint32_t scope)
{
    return &graph->nesting->scopes.items[scope];
}

/* The scope that a node runs in. */
static inline uint32_t fp_host_of(const fp_graph *graph, uint32_t node)
{
    return graph->nesting ? fp_scope_at(graph, graph->nodes.items[node].scope)->host : 0;
}

/* The scope of one of a node's bodies, or NULL. */
static inline const fp_graph_scope *fp_inner_scope(const fp_graph *graph, const fp_node *node,
                                                   uint32_t body)
{
    bool has_one = body < fp_body_count(node) && node->extra->scopes[body] != 0;

    return has_one ? fp_scope_at(graph, node->extra->scopes[body]) : NULL;
}

static inline bool fp_body_is(const fp_graph *graph, const fp_node *node, uint32_t body,
                              fp_scope_state state)
{
    const fp_graph_scope *scope = fp_inner_scope(graph, node, body);

    return scope && scope->state == state;
}

/* Whether the nodes of its bodies do its work, and are priced in its place. */
static inline bool fp_is_open(const fp_graph *graph, const fp_node *node)
{
    return fp_body_is(graph, node, 0, FP_SCOPE_OPEN) || fp_body_is(graph, node, 1, FP_SCOPE_OPEN);
}

/* Not so for an If with a branch that cannot run. */
static inline bool fp_is_wholly_open(const fp_graph *graph, const fp_node *node)
{
    return fp_body_is(graph, node, 0, FP_SCOPE_OPEN) &&
           !fp_body_is(graph, node, 1, FP_SCOPE_CLOSED);
}

typedef struct {
    uint32_t first, end;
} fp_node_range;

/* The nodes of a node's bodies, at any depth. */
static inline fp_node_range fp_nodes_within(const fp_graph *graph, const fp_node *node)
{
    const fp_graph_scope *first = fp_inner_scope(graph, node, 0);
    const fp_graph_scope *second = fp_inner_scope(graph, node, 1);

    return first ? (fp_node_range){first->first_node, (second ? second : first)->end_node}
                 : (fp_node_range){0};
}

static inline uint32_t fp_captured(const fp_graph *graph, uint32_t tensor)
{
    bool is_listed = graph->nesting && tensor < graph->nesting->captured.count;

    return is_listed ? graph->nesting->captured.items[tensor] : FP_NONE;
}

static inline bool fp_is_fused_call(const fp_node *node)
{
    return node->op == FP_OP_CALL && fp_body_count(node) == 1 &&
           fp_is_fused_domain(((const fp_call_params *)node->params)->domain);
}

#endif
