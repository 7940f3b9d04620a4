/* What the parts of the rewrite share. An `original` is an id in the user's graph; an `id` is one
 * in the graph being written. */
#ifndef FP_PASSES_REWRITE_REWRITER_H
#define FP_PASSES_REWRITE_REWRITER_H

#include "backends/onnxruntime/forms/form.h"
#include "ir/build.h"
#include "kernel/backend.h"

/* A graph being written: the main one, the body of an If or a loop, or that of one fusion. */
typedef struct fp_scope fp_scope;
struct fp_scope {
    fp_graph *graph;
    uint32_t *made;    /* by original tensor of this scope: its id here, or FP_NONE */
    uint32_t *aliases; /* by the same: a copy that has its name, or FP_NONE */

    /* Of a fusion's: */
    fp_id_vec touched;   /* the originals that have either */
    fp_id_vec arguments; /* the caller's tensor for each input */
    bool is_generated;   /* so its nodes seldom run */

    /* Of the others: */
    uint32_t id;        /* in the flat graph */
    fp_pool sizes;      /* the expressions computed so far */
    fp_id_vec size_ids; /* and their tensors, each i64[1] */
    fp_pool held;       /* the proven sizes of its results, where they are unexpected */
    fp_id_vec holders;  /* and the first result that has each */
    uint32_t noted;     /* how many nodes' results those cover */
    fp_pool fills;      /* the types and values of the filled weights so far */
    fp_id_vec fill_ids; /* and those weights */

    /* Of the body of an If or a loop: */
    fp_scope *outer;
    fp_id_vec *supplied;    /* the inputs of its node so far */
    fp_pool borrowed;       /* the main graph's originals that it has come to read */
    fp_id_vec borrowed_ids; /* and their captures */
};

typedef struct {
    const fp_fusion_plan *plan;
    const fp_graph *source, *canonical;
    fp_model *model;
    fp_exprs *x;
    fp_arena *scratch;
    fp_error *error;
    fp_library *library;

    const fp_form **forms;     /* by canonical node: that of the fusion whose root it is, or NULL */
    fp_scope *current;         /* the main graph or the body that takes new nodes */
    fp_scope body;             /* that of a fusion in it */
    bool *is_output;           /* by original tensor: of its scope */
    uint32_t *node_id;         /* by canonical node: the node that runs it */
    FP_VEC(fp_graph *) graphs; /* each that was current */

    fp_pool names; /* those in any scope that start as fresh ones do */
    uint32_t fresh_count;
    fp_id_vec stack;
    fp_boundary boundary;
} fp_rewriter;

/* The original that stands for this one after merging. */
static inline uint32_t fp_merged(const fp_rewriter *r, uint32_t original)
{
    uint32_t other = r->plan->canonical.same_as[original];
    const fp_tensor *tensor = &r->source->tensors.items[original];

    /* A stored tensor stays itself, so that nodes keep the operands that they had. */
    return other == FP_NONE || fp_is_folded(tensor) ? original : other;
}

/* ---- rewrite.c ------------------------------------------------------------------------------- */

/* Fills the current graph. */
fp_status fp_write_scope(fp_rewriter *r);

/* ---- bodies.c -------------------------------------------------------------------------------- */

/* The bodies for a copy of a source node. What they capture joins `inputs`, after its operands. */
fp_status fp_rewrite_bodies(fp_rewriter *r, fp_scope *scope, const fp_node *node, fp_id_vec *inputs,
                            fp_graph *bodies[2]);
/* Makes an original that captures a value of the graph around the current one. */
fp_status fp_capture_original(fp_rewriter *r, uint32_t original, uint32_t *id);
/* Captures an input of the main graph, for its sizes. */
fp_status fp_borrow_input(fp_rewriter *r, uint32_t original, uint32_t *id);

/* ---- values.c: the user's tensors ------------------------------------------------------------ */

/* The id of an original's value. Its kernel must have run; constants and sizes are made on demand,
 * and in a fusion an outside value becomes an argument. FP_NONE stays FP_NONE. */
fp_status fp_need(fp_rewriter *r, fp_scope *scope, uint32_t original, uint32_t *id);
/* The same under its own name, as an output or a captured value must be. */
fp_status fp_need_by_name(fp_rewriter *r, fp_scope *scope, uint32_t original, uint32_t *id);

/* Adds a tensor like the original, for a node to define, and makes it the original's value. */
fp_status fp_declare(fp_rewriter *r, fp_scope *scope, uint32_t original, fp_role role,
                     uint32_t *id);

/* Makes a new tensor of the current graph an argument of the fusion, under the same name. */
fp_status fp_pass_to_body(fp_rewriter *r, uint32_t argument, uint32_t *id);

/* ---- copy.c: the user's nodes ---------------------------------------------------------------- */

fp_status fp_copy_original(fp_rewriter *r, fp_scope *scope, uint32_t node, fp_ids after);
fp_status fp_copy_canonical(fp_rewriter *r, fp_scope *scope, uint32_t node, fp_ids after);

/* ---- emit.c: new nodes, in the current graph ------------------------------------------------- */

fp_status fp_collect_names(fp_rewriter *r, const fp_graph *graph);
/* Unique across all scopes (L4). NULL when out of memory. */
const char *fp_fresh_name(fp_rewriter *r, const char *hint);

/* A tensor of this type, with a fresh name. */
fp_status fp_add_fresh(fp_rewriter *r, const char *hint, fp_role role, const fp_type *type,
                       uint32_t *id);
/* A node with one result, of this type and a fresh name. */
fp_status fp_emit(fp_rewriter *r, fp_op op, const void *params, fp_ids operands, fp_type type,
                  uint32_t *id);
/* A small i64 weight of rank 1. */
fp_status fp_emit_ints(fp_rewriter *r, fp_ints values, uint32_t *id);

/* ---- generated.c ----------------------------------------------------------------------------- */

/* Adds the kernel of the fusion in r->body to the library, and the tensors that it reads to the
 * body's arguments. */
fp_status fp_name_generated(fp_rewriter *r, const fp_candidate *fusion, const char **name);
/* Renames a kernel's result if the model gives it a wrong shape. A runtime corrects that for its
 * own operators, and has to believe it of a custom one. */
fp_status fp_shed_stale_annotation(fp_rewriter *r, uint32_t id);
/* Puts those calls in the domain of the finished library. */
fp_status fp_settle_domain(fp_rewriter *r);

/* ---- sizes.c --------------------------------------------------------------------------------- */

/* Reads a size from this tensor of the current graph, unless it is at hand. Gives the expression by
 * which fp_emit_sizes knows it. */
fp_status fp_read_size(fp_rewriter *r, uint32_t id, int axis, fp_expr *size);

/* Computes a tensor of that type, whose elements are these proven sizes, from the inputs' shapes.
 */
fp_status fp_emit_sizes(fp_rewriter *r, const fp_type *type, const fp_expr *elements,
                        uint32_t count, uint32_t *id);

#endif
