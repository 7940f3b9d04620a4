/* The op graph: flat arrays of nodes and tensors, linked by ids. */
#ifndef FP_IR_GRAPH_H
#define FP_IR_GRAPH_H

#include "ir/params.h"
#include "ir/type.h"

/* Where a tensor's value comes from. */
typedef enum {
    FP_ROLE_RESULT,      /* an output of `producer` */
    FP_ROLE_INPUT,       /* given by the caller, or by the node that owns this body */
    FP_ROLE_WEIGHT,      /* stored in the model */
    FP_ROLE_OVERRIDABLE, /* stored, but the caller may replace it: its value proves nothing (L5) */
    FP_ROLE_LITERAL,     /* an attribute in operand position: nameless, and it moves no bytes */
    FP_ROLE_CAPTURE,     /* read from an enclosing graph */
    FP_ROLE_FOLDED,      /* in a canonical graph: follows from weights and input sizes alone */
} fp_role;

/* What a tensor's value depends on. Set by shape inference. */
typedef enum {
    FP_STAGE_DATA,     /* the inputs' elements; or it is large, so a kernel has to make it */
    FP_STAGE_SIZE,     /* sizes and constants only, and it is small: arithmetic on sizes */
    FP_STAGE_CONSTANT, /* constants only: a runtime computes it once, at load */
} fp_stage;

/* Inference follows the elements of tensors up to this many. */
enum { FP_MAX_VALUES = 64 };

typedef struct {
    fp_expr above, below;
} fp_ratio;

/* The elements of a small tensor, in row-major order. */
typedef struct {
    uint32_t count;
    /* Of integers and bools, and of floats known to be whole, such as a size after a Cast. Single
     * elements may be FP_UNKNOWN. NULL when none is known. */
    const fp_expr *ints;
    /* Of floats, when all are known numbers. Else NULL. */
    const double *reals;
    /* Of floats that are quotients of sizes, on their way to a Floor. Else NULL. */
    const fp_ratio *ratios;
} fp_values;

/* A stored tensor's payload. Loading a model does not touch it. */
typedef struct {
    const void *bytes; /* packed, little-endian, maybe unaligned; NULL when not at hand that way */
    uint64_t size;
    const char *location; /* the external file as the model names it, or NULL */
    uint64_t offset;      /* into that file */
} fp_payload;

typedef struct fp_tensor fp_tensor;
struct fp_tensor {
    const char *name;          /* never NULL; "" when it has none */
    const fp_type *type;       /* interned, never NULL */
    const fp_type *declared;   /* what the model says, or NULL. Of a result, only a hint. */
    const fp_values *values;   /* or NULL */
    const fp_payload *payload; /* or NULL */
    const fp_tensor *proven;   /* see fp_proven */
    uint32_t producer;         /* a node id, or FP_NONE */
    uint32_t scope;            /* in a flat graph: the one whose nodes may read it; else 0 */
    uint8_t role;              /* fp_role */
    uint8_t stage;             /* fp_stage */
    bool follows_sizes : 1;    /* of FP_STAGE_SIZE: it reads a size of data, not just a rank */
    bool hides_strides : 1;    /* in a canonical graph: `declared` is `type` with its strides */
    /* A float weight of a model file, or a constant made from one. A session may be given other
     * values for it, so it is not merged, stored anew or written into a kernel. */
    bool is_replaceable : 1;
    bool is_hinted : 1;  /* its own node's rule took part of its shape from a file's annotation */
    bool is_changed : 1; /* an input that a kernel may overwrite */
    bool is_kept : 1;    /* an input that its caller keeps */
};

/* A tensor's type, values and stage say what is to be expected. They may rest on what no runtime
 * enforces, such as an annotation, or two inputs that give a size the same name. This is the tensor
 * as it is on every run. Whatever drops or replaces a node has to go by it. */
static inline const fp_tensor *fp_proven(const fp_tensor *tensor)
{
    return tensor && tensor->proven ? tensor->proven : tensor;
}

/* The type with the strides that it has in memory, for whatever prices or accesses it. */
static inline const fp_type *fp_stored_type(const fp_tensor *tensor)
{
    return tensor->hides_strides ? tensor->declared : tensor->type;
}

typedef struct fp_graph fp_graph;
typedef struct fp_fused_group fp_fused_group; /* see cost/fusion.h */
typedef struct fp_nesting fp_nesting;         /* see ir/nesting.h */

/* What few nodes have. */
typedef struct {
    fp_graph *bodies[2];
    uint32_t body_count;
    uint32_t scopes[2];           /* in a flat graph: those of its bodies; 0 where there is none */
    fp_ids after;                 /* nodes that must run first although no value links them */
    const fp_fused_group *fusion; /* of a call that stands for a fusion, or NULL */
} fp_node_extra;

typedef struct {
    const char *name;   /* never NULL; "" when it has none */
    const char *label;  /* the operator as its source spells it, for reports; never NULL */
    const void *params; /* interned: equal params have one address. NULL when the kind has none. */
    /* The operands, FP_NONE where one is omitted; then the values that its bodies capture. */
    const uint32_t *inputs;
    const uint32_t *outputs;    /* FP_NONE where one is omitted */
    const fp_node_extra *extra; /* or NULL */
    uint32_t operand_count, input_count, output_count;
    /* The node of an ONNX file that it is, or that it copies; else FP_NONE. Those of the main graph
     * are numbered first. */
    uint32_t origin;
    uint32_t scope; /* in a flat graph: the one that it came from; else 0 */
    uint16_t op;    /* fp_op */
    bool in_place;  /* overwrites its first operand */
    bool is_placed; /* it has device configurations, which only it can keep */
} fp_node;

/* Links a body's tensor to the owning node's input that supplies it. */
typedef struct {
    uint32_t tensor;
    uint32_t slot;
} fp_capture;

struct fp_graph {
    FP_VEC(fp_node) nodes; /* in the source's order: the id that users see */
    FP_VEC(fp_tensor) tensors;
    fp_id_vec inputs; /* of role FP_ROLE_INPUT or FP_ROLE_OVERRIDABLE */
    fp_id_vec outputs;
    FP_VEC(fp_capture) captures;
    const uint32_t *order; /* node ids in topological order; set by fp_graph_sort */
    bool cannot_run;       /* a branch that is never taken, and whose operands would not fit it */
    bool may_not_run;      /* of a Loop's body: nothing proves that it makes a trip */
    bool has_misfit;       /* of the main graph or a body: by ONNX's rules, a node cannot run */
    uint32_t stale_hints;  /* of the main graph: the declared types that inference contradicts */
    fp_expr trips;         /* of a loop's body: how often it runs; set by shape inference */
    const fp_nesting *nesting; /* of a flat graph; else NULL */

    /* What writing a body as ONNX takes. */
    fp_blob source;    /* of one that was read: its GraphProto or FunctionProto */
    bool stays_whole;  /* it cannot be written in any other way than by copying that */
    bool is_rewritten; /* it differs from that of its node's origin */
    /* NULL, or a new name for each tensor of that one, whose function was inlined. */
    const char *const *renamed;
};

/* NULL when the operand is omitted. */
static inline const fp_tensor *fp_input(const fp_graph *graph, const fp_node *node, uint32_t slot)
{
    bool given = slot < node->operand_count && node->inputs[slot] != FP_NONE;

    return given ? &graph->tensors.items[node->inputs[slot]] : NULL;
}

static inline const fp_tensor *fp_output(const fp_graph *graph, const fp_node *node, uint32_t slot)
{
    bool given = slot < node->output_count && node->outputs[slot] != FP_NONE;

    return given ? &graph->tensors.items[node->outputs[slot]] : NULL;
}

static inline uint32_t fp_body_count(const fp_node *node)
{
    return node->extra ? node->extra->body_count : 0;
}

static inline fp_ids fp_runs_after(const fp_node *node)
{
    return node->extra ? node->extra->after : (fp_ids){0};
}

/* A node's predecessors are the producers of its inputs, then its ordering edges. An input with no
 * producer gives FP_NONE. */
static inline uint32_t fp_predecessor_count(const fp_node *node)
{
    return node->input_count + fp_runs_after(node).count;
}

static inline uint32_t fp_predecessor(const fp_graph *graph, const fp_node *node, uint32_t index)
{
    if (index >= node->input_count)
        return node->extra->after.items[index - node->input_count];
    if (node->inputs[index] == FP_NONE)
        return FP_NONE;
    return graph->tensors.items[node->inputs[index]].producer;
}

/* Something to call a node by: its name, else its first output's, else its label. */
const char *fp_node_title(const fp_graph *graph, uint32_t node);

/* Sets `order`, here and in every body. A cycle is FP_ERR_INVALID_GRAPH, and names a node on it. */
fp_status fp_graph_sort(fp_arena *arena, fp_graph *graph, fp_error *error);

#endif
