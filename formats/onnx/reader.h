/* What the parts of the ONNX reader share. */
#ifndef FP_FORMATS_ONNX_READER_H
#define FP_FORMATS_ONNX_READER_H

#include "base/file.h"
#include "formats/onnx/fields.h"
#include "ir/build.h"

/* For "%.*s". A long name is cut, so that the rest of the message survives. */
#define ONNX_SHOW(blob) (int)((blob).size < 120 ? (blob).size : 120), (const char *)(blob).bytes

typedef enum {
    ONNX_DOMAIN_DEFAULT,
    ONNX_DOMAIN_ML,
    ONNX_DOMAIN_PREVIEW,
    ONNX_DOMAIN_TRAINING,
    ONNX_DOMAIN_MICROSOFT,
    ONNX_DOMAIN_BLOCKED, /* ONNX Runtime's convolutions in a blocked layout */
    ONNX_DOMAIN_OTHER,
} onnx_domain;

typedef struct {
    int64_t version[ONNX_DOMAIN_OTHER];
} onnx_opsets;

/* A node calls the local function whose three parts it repeats. */
typedef struct {
    fp_blob domain, type, overload;
} onnx_callee;

typedef struct {
    onnx_callee name;
    fp_wire message;
    size_t input_count, output_count;
    bool ambiguous, being_read;
    bool is_foreign; /* its nodes may mean something else outside it, or a runtime may replace it */
} onnx_function;

typedef struct {
    fp_model *model;
    fp_error *error;
    fp_arena scratch;
    fp_wire_fault fault;
    int64_t ir_version;
    onnx_opsets opsets;
    fp_pool domains;           /* that the model imports */
    FP_VEC(uint64_t) versions; /* and at which version each */

    fp_index operators;
    FP_VEC(onnx_function) functions;
    fp_index function_index;
    uint64_t expanded_parts; /* see fp_onnx_count_part */

    fp_window window;
    unsigned warning_count;
    bool warned_of_external;
} onnx_reader;

typedef struct {
    fp_blob name;
    onnx_attribute_type type;
    fp_wire message;
    fp_wire_field value; /* unless it is a list */
    bool taken;          /* its meaning is in the IR node */
} onnx_attribute;

typedef FP_VEC(onnx_attribute) onnx_attributes;

/* The arguments of the function call that is being expanded. */
typedef struct {
    onnx_attributes attributes; /* the call's, then the function's defaults */
    fp_index attribute_index;
    fp_graph *body;
} onnx_call;

typedef struct onnx_scope onnx_scope;

/* A node on its way into the graph. */
typedef struct {
    onnx_scope *scope;
    fp_arena scratch; /* lasts for one node */
    fp_blob name;
    onnx_callee callee;
    onnx_attributes attributes;
    fp_id_vec operands, outputs;

    fp_op op;
    const char *label;
    fp_any_params params;
    bool is_placed;
    const char *misfit; /* why it must be opaque although we know its operator, or NULL */

    fp_graph *bodies[2];
    fp_id_vec captured;
    fp_index captured_index;
} onnx_node;

/* The names of one graph, subgraph or function body. */
struct onnx_scope {
    onnx_reader *reader;
    fp_graph *graph;
    fp_arena scratch;
    fp_index names;
    onnx_opsets opsets;
    int nesting;

    onnx_node *owner;      /* of a subgraph, which sees the names around that node; else NULL */
    const onnx_call *call; /* or NULL outside functions */
    fp_ids arguments;      /* of a function body: the call's operands, one for each input */
    uint32_t next_stored;  /* the tensor after the last weight that a node read */
    uint32_t next_result;  /* the tensor that the next named output of a node is */
};

/* ---- reader.c -------------------------------------------------------------------------------- */

onnx_domain fp_onnx_domain(fp_blob name);
/* Overwrites the versions that a model or function imports. */
void fp_onnx_read_opsets(fp_wire message, uint32_t tag, onnx_opsets *opsets);
/* The failure of an operator at an opset from before its oldest reading. */
fp_status fp_onnx_too_old(const onnx_reader *reader, int64_t opset);
/* FP_DTYPE_UNKNOWN for a number that we do not know. */
fp_dtype fp_onnx_dtype(uint64_t data_type);
/* Fails once any bytes have proved unreadable. */
fp_status fp_onnx_check_bytes(const onnx_reader *reader);
fp_status fp_onnx_check_fault(const fp_wire_fault *fault, fp_blob source, fp_error *error);
/* Over the source of a model that was loaded. */
fp_window fp_onnx_window(const fp_model *model);
/* fp_wire_next, for messages that may hold weights: it lets go of the pages that it has passed. */
bool fp_onnx_next(onnx_reader *reader, fp_wire *message, fp_wire_field *field);
/* A copy that lives as long as the model. It counts its node or value as a part. */
fp_status fp_onnx_keep_name(const onnx_scope *scope, fp_blob name, const char **copy);
/* False once the reader has given enough warnings. */
bool fp_onnx_may_warn(onnx_reader *reader);
/* Warns if the type that was read for a value had too many axes to keep. */
void fp_onnx_check_rank(onnx_reader *reader, fp_blob name, const fp_type *type);

/* ---- scope.c --------------------------------------------------------------------------------- */

/* The scope of a new body of `node`. Free its scratch arena when done. */
fp_status fp_onnx_open_scope(onnx_node *node, onnx_scope *scope);
/* Among the scope's own names; FP_NONE when it is not one. */
uint32_t fp_onnx_find_value(const onnx_scope *scope, fp_blob name);
/* Here, or in a scope around it. */
bool fp_onnx_is_visible(const onnx_scope *scope, fp_blob name);
/* A value cannot be found until it is indexed, which is quicker for many at once. */
fp_status fp_onnx_add_value(onnx_scope *scope, fp_blob name, fp_role role, const fp_type *type,
                            uint32_t *id);
fp_status fp_onnx_index_values(onnx_scope *scope, uint32_t first);
/* Adds and indexes. */
fp_status fp_onnx_define_value(onnx_scope *scope, fp_blob name, fp_role role, const fp_type *type,
                               uint32_t *id);
/* Captures the value, through each level, when it belongs to an enclosing graph. One that is
 * defined nowhere becomes a result without a producer, which the verifier reports. An empty name,
 * and an argument that a call omits, give FP_NONE. */
fp_status fp_onnx_use_value(onnx_scope *scope, fp_blob name, uint32_t *id);

/* ---- graph.c --------------------------------------------------------------------------------- */

fp_status fp_onnx_read_graph(onnx_scope *scope, fp_wire message);
fp_status fp_onnx_read_subgraph(onnx_node *node, fp_wire message, fp_graph **body);
/* L5. The caller may pass any tensor that fits `type`, if that has a rank. */
fp_status fp_onnx_make_overridable(onnx_scope *scope, uint32_t id, const fp_type *type);
/* Reads the fields with this tag as nodes, once the scope's other values are defined. */
fp_status fp_onnx_read_nodes(onnx_scope *scope, fp_wire message, uint32_t tag);

/* ---- mentions.c ------------------------------------------------------------------------------ */

/* A TensorAnnotation and a TrainingInfoProto, once the graph's own outputs are read. */
fp_status fp_onnx_read_annotation(onnx_scope *scope, fp_wire message);
fp_status fp_onnx_read_training(onnx_scope *scope, fp_wire message);

/* ---- node.c ---------------------------------------------------------------------------------- */

/* The attributes that hold a kind's bodies, in the IR's order; NULL past the last. */
const char *fp_onnx_body_name(fp_op op, int index);
/* Adds the next node of a graph. `node` is working space, kept from one call to the next. */
fp_status fp_onnx_read_node(onnx_node *node, fp_wire message);

/* ---- function.c ------------------------------------------------------------------------------ */

fp_status fp_onnx_declare_function(onnx_reader *reader, fp_wire message);
/* Notes the model's imports, before any function is declared. */
fp_status fp_onnx_note_imports(onnx_reader *reader, fp_wire model);
/* Keeps the function around this scope, if there is one, from being inlined. */
void fp_onnx_keep_function_whole(const onnx_scope *scope);
/* Makes the node a call, with a body of its own, if it names a local function. */
fp_status fp_onnx_expand_call(onnx_node *node);
/* The call's attribute of that name, else the function's default, else NULL. */
const onnx_attribute *fp_onnx_call_attribute(const onnx_call *call, fp_blob name);
/* Counts a node, an edge, an attribute or a body of that size if it is a copy of a function's, so
 * that a small file cannot expand without bound. */
fp_status fp_onnx_count_part(const onnx_scope *scope, size_t bytes);

/* ---- types.c --------------------------------------------------------------------------------- */

/* Makes the symbols that the inputs of the main graph name. */
fp_status fp_onnx_declare_sizes(onnx_reader *reader, fp_wire inputs);
/* From a TypeProto. A size that no input of the main graph names is unknown. */
fp_type fp_onnx_read_type(onnx_reader *reader, fp_wire message);
/* Gives each unknown size of an input a symbol of its own. */
fp_status fp_onnx_name_unknown_sizes(onnx_reader *reader, fp_blob input, fp_type *type);

/* ---- tensor.c -------------------------------------------------------------------------------- */

typedef struct {
    fp_blob name;
    fp_type type;
    fp_payload payload;
} onnx_tensor;

/* Where an external tensor says that it lies. A number that is not given is 0. */
typedef struct {
    fp_blob location;
    uint64_t offset, length;
} onnx_extent;

onnx_extent fp_onnx_read_extent(fp_wire tensor);
fp_status fp_onnx_read_tensor(onnx_reader *reader, fp_wire message, onnx_tensor *tensor);
fp_status fp_onnx_read_sparse_tensor(onnx_reader *reader, fp_wire message, onnx_tensor *tensor);
/* Sets the payload of a tensor that has its type, from the repeated number `tag` of a message. */
fp_status fp_onnx_read_elements(onnx_reader *reader, fp_wire message, uint32_t tag,
                                onnx_tensor *tensor);

#endif
