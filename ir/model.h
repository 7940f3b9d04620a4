/* A model owns a graph and everything that the graph points to. */
#ifndef FP_IR_MODEL_H
#define FP_IR_MODEL_H

#include <stdatomic.h>

#include "ir/graph.h"

enum { FP_MAX_NESTING = 64, FP_MAX_NODES = 10000000, FP_MAX_NAME_LENGTH = 16384 };

enum { FP_RECENT_TYPES = 64 };

struct fp_model {
    fp_arena arena;
    fp_exprs *exprs;
    fp_graph *graph;
    const char *name; /* the file as the user gave it, or "" */
    int64_t opset;    /* of ONNX's default domain; INT64_MAX when the model is not from ONNX */

    /* A framework vouches for the types and the weights that it gives. A file only states them. */
    bool is_vouched_for;
    /* Of a model that a framework built, and not of its forks: the framework's node ids. */
    bool is_built;
    const uint64_t *node_ids;
    const char *const *remarks; /* of such a model too: by node, a sentence or NULL */

    uint32_t added_nodes;     /* to this very model, in bodies too */
    uint32_t filled_elements; /* by single values in text */
    fp_meter meter;           /* if it started one */

    fp_subst facts; /* equalities between sizes that hold whenever the model runs */
    FP_VEC(const char *) warnings;
    /* Once fp_infer has run on this very model: how many warnings there were before it did. */
    bool inferred;
    uint32_t earlier_warnings;
    uint64_t inference_ns; /* of a model that the caller holds: how long its shapes took */

    const fp_type *recent_types[FP_RECENT_TYPES]; /* dense tensor types, by a cheap hash */
    fp_pool types;
    fp_pool interned; /* params, and the lists and strings in them */

    /* The bytes that payloads point into, and how to let go of them. */
    fp_blob source;
    void (*release_source)(fp_blob source);
    bool is_onnx;
    /* Set before loading. ONNX Runtime's private operators are then read as the ops whose work they
     * do, on data in another layout. Such a model may be costed, and never planned. */
    bool is_as_run;
    /* Reads a payload that lies beside the file `name`. NULL when the model has no folder. */
    fp_status (*read_external)(const char *name, const fp_payload *payload, void *bytes,
                               fp_error *error);

    fp_model *parent;
    atomic_uint references;
};

/* With an empty graph. NULL when out of memory. */
fp_model *fp_model_create(const fp_allocator *allocator);

/* A model with an empty graph that can use the types, params and expressions of `parent`, and keeps
 * it alive. Passes work in a fork, so the caller's model never changes. */
fp_model *fp_model_fork(const fp_model *parent);
/* A fork with its own copy of the graph and its bodies, under the same ids. */
fp_model *fp_model_clone(const fp_model *parent);
void fp_model_release(fp_model *model);

/* Gives a struct copy of a graph its own arrays and bodies. */
fp_status fp_detach_graph(fp_arena *arena, fp_graph *graph);

/* Puts the model's name before the message of a failure, and returns `status`. */
fp_status fp_blame(const fp_model *model, fp_status status, fp_error *error);

void fp_model_warn(fp_model *model, const char *format, ...) FP_PRINTF(2);

/* ---- Interning. Out of memory, these give an unknown type or NULL and mark the arena. -------- */

const fp_type *fp_intern_type(fp_model *model, const fp_type *type);
/* Copies lists and strings too. With `params` NULL, the defaults. */
const void *fp_intern_params(fp_model *model, fp_op op, const void *params);
const char *fp_intern_string(fp_model *model, const char *bytes, size_t length);

/* The type with every size substituted, interned. */
const fp_type *fp_substitute_type(fp_model *model, fp_subst *subst, const fp_type *type);

#endif
