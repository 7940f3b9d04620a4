/* What the parts of the ONNX writer share. It writes a model as a change to the file that it came
 * from: whatever the IR does not alter is copied byte for byte (L29). */
#ifndef FP_FORMATS_ONNX_WRITE_WRITER_H
#define FP_FORMATS_ONNX_WRITE_WRITER_H

#include "formats/onnx/reader.h"
#include "formats/onnx/write/draft.h"

/* The IR versions from which initializers need not be inputs, and there are local functions. */
enum { ONNX_IR_FREE_INITIALIZERS = 4, ONNX_IR_FUNCTIONS = 8 };

typedef struct {
    const char *domain; /* "" for the default one */
    int64_t version;
    bool is_new;
    bool is_known; /* to the reader */
} onnx_import;

typedef struct {
    const char *domain, *name;
    onnx_draft body;
    bool has_subgraphs;
} onnx_new_function;

/* A node of the source. */
typedef struct {
    fp_wire message;
    const fp_graph *graph;
    const fp_node *node;
    uint32_t call; /* the origin of the call whose function it is in, or FP_NONE */
} onnx_origin;

typedef struct {
    const fp_model *model;
    const fp_model *loaded; /* the ancestor that was read from the file */
    fp_weight_folders folders;
    /* The file that takes the large weights, as the model is to name it. NULL: they are inline. */
    const char *data_name;
    fp_arena *arena;
    fp_error *error;

    onnx_draft file, data;
    bool has_external_weights; /* large ones, in the source */
    fp_pool ranges;            /* of the source's data files, as written so far */
    FP_VEC(uint64_t) range_offsets;
    fp_pool locations; /* the source's data files */

    fp_window window;
    fp_wire_fault fault;
    int64_t old_ir_version, ir_version;
    FP_VEC(onnx_import) imports;
    FP_VEC(onnx_origin) origins; /* by fp_node.origin */

    fp_pool dead_branches; /* by address in the source */
    FP_VEC(fp_wire) stand_ins;
    uint64_t stand_in_bytes; /* written so far */

    fp_pool function_names; /* the source's and the new ones */
    fp_pool bodies;         /* by new function */
    FP_VEC(onnx_new_function) functions;
    uint32_t last_function_number;
    onnx_draft spare;    /* room for the next body */
    bool is_in_function; /* a new one */
} onnx_writer;

/* As fp_onnx_next, and it also gives the field as it stands in the file. */
static inline bool fp_onnx_next_whole(onnx_writer *w, fp_wire *message, fp_wire_field *field,
                                      fp_blob *whole)
{
    fp_window_move(&w->window, message->at);

    const uint8_t *start = message->at;
    bool found = fp_wire_next(message, field);

    *whole = (fp_blob){start, (size_t)(message->at - start)};
    return found;
}

static inline bool fp_onnx_pool_has(const fp_pool *pool, fp_blob name)
{
    return fp_pool_find(pool, name.bytes, name.size) != FP_NONE;
}

/* Initializers then leave the input lists, or they would become overridable (L5, L25). */
static inline bool fp_onnx_frees_initializers(const onnx_writer *w)
{
    return w->old_ir_version < ONNX_IR_FREE_INITIALIZERS &&
           w->ir_version >= ONNX_IR_FREE_INITIALIZERS;
}

/* ---- model.c --------------------------------------------------------------------------------- */

/* Lays out `file`, and `data` if there is a `data_name`. */
fp_status fp_onnx_draft_model(onnx_writer *w);
/* The version at which the model imports a domain, or 0. */
int64_t fp_onnx_imported_version(const onnx_writer *w, const char *domain);
/* Imports a domain at that version, unless it is imported already (L25). */
fp_status fp_onnx_import(onnx_writer *w, const char *domain, int64_t version);
void fp_onnx_write_import(onnx_draft *out, uint32_t tag, const onnx_import *import);

/* ---- copy.c ---------------------------------------------------------------------------------- */

typedef enum {
    ONNX_IN_MODEL = 1,
    ONNX_IN_TRAINING,
    ONNX_IN_FUNCTION,
    ONNX_IN_GRAPH,
    ONNX_IN_NODE,
    ONNX_IN_ATTRIBUTE,
    ONNX_IN_SPARSE,
    ONNX_IN_TENSOR,
} onnx_place;

/* Copies one field of a message, and brings along the external data of any tensor in it. */
fp_status fp_onnx_copy_field(onnx_writer *w, onnx_draft *out, onnx_place place,
                             const fp_wire_field *field, fp_blob whole);
/* Adds the names of a graph's initializers to `names`. */
fp_status fp_onnx_name_initializers(onnx_writer *w, fp_wire graph, fp_pool *names);
fp_blob fp_onnx_initializer_name(const fp_wire_field *field);
/* The data file of a model's first external tensor; empty when it has none. */
fp_blob fp_onnx_first_location(fp_wire model);

/* ---- branches.c ------------------------------------------------------------------------------ */

fp_status fp_onnx_find_dead_branches(onnx_writer *w);
/* Changes a subgraph of the source to what is written for it: nearly always itself. */
fp_status fp_onnx_choose_subgraph(onnx_writer *w, fp_wire *subgraph);

/* Counts a copy of a branch of that size against the limit. */
fp_status fp_onnx_count_stand_in(onnx_writer *w, size_t size);

/* ---- origins.c ------------------------------------------------------------------------------- */

/* Sets w->origins. `message` is the source's main graph. */
fp_status fp_onnx_list_origins(onnx_writer *w, fp_wire message);
/* Copies an attribute of a node, with the value that its call gives if it refers to one. `is_given`
 * is false when that leaves it out. */
fp_status fp_onnx_copy_attribute(onnx_writer *w, onnx_draft *out, const onnx_origin *origin,
                                 const fp_wire_field *field, fp_blob whole, bool *is_given);

/* ---- weights.c ------------------------------------------------------------------------------- */

/* These write the fields of a TensorProto. Only an initializer's own bytes move to the data file.
 */
fp_status fp_onnx_copy_tensor(onnx_writer *w, onnx_draft *out, fp_wire message,
                              bool is_initializer);
fp_status fp_onnx_write_weight(onnx_writer *w, onnx_draft *out, const fp_tensor *weight);

/* ---- graph.c --------------------------------------------------------------------------------- */

/* The IR version that the main graph needs, or 0 if any will do. `source` is the old one. */
fp_status fp_onnx_needed_ir_version(onnx_writer *w, fp_wire source, int64_t *version);
/* The fields of the main graph, of which `source` is the old one. */
fp_status fp_onnx_write_graph(onnx_writer *w, onnx_draft *out, fp_wire source);
/* Those of a node's rewritten body. */
fp_status fp_onnx_write_body(onnx_writer *w, onnx_draft *out, const fp_node *node, uint32_t index);

/* ---- node.c ---------------------------------------------------------------------------------- */

/* A graph whose nodes are being written. */
typedef struct {
    const fp_graph *graph;
    onnx_draft *out;
    bool is_function;    /* its nodes go without names and notes, so that equal ones are equal */
    bool numbers_values; /* which then go by their ids */
} onnx_block;

void fp_onnx_write_value(const onnx_block *block, uint32_t tag, uint32_t tensor);
fp_status fp_onnx_write_nodes(onnx_writer *w, const onnx_block *block, uint32_t tag);

/* ---- export.c -------------------------------------------------------------------------------- */

/* Writes the operator and the attributes of a node that the source does not have. */
fp_status fp_onnx_export_operator(onnx_writer *w, onnx_draft *out, const fp_node *node);
/* The tensor at that position among the operator's inputs. */
uint32_t fp_onnx_exported_input(const onnx_writer *w, const fp_node *node, uint32_t position);

/* ---- function.c ------------------------------------------------------------------------------ */

static inline bool fp_onnx_is_new_call(const fp_node *node)
{
    return node->op == FP_OP_CALL && node->origin == FP_NONE;
}

/* A function with the body of a new call. It is valid until the next one is defined. */
fp_status fp_onnx_define_function(onnx_writer *w, const fp_node *call,
                                  const onnx_new_function **defined);
void fp_onnx_write_function(const onnx_writer *w, onnx_draft *out,
                            const onnx_new_function *function);

/* ---- original.c ------------------------------------------------------------------------------ */

/* The attribute of a generated call from which its library runs the function, when it has to. */
void fp_onnx_write_original(const onnx_writer *w, const onnx_block *block, const fp_node *call,
                            const onnx_new_function *function);

#endif
