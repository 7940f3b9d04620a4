/* The GraphProto of the main graph or a rewritten body: new nodes, and of the rest whatever still
 * describes a value. The recursion is bounded by FP_MAX_NESTING. */
#include <string.h>

#include "formats/onnx/write/writer.h"

typedef struct {
    const fp_graph *graph;
    fp_wire source;
    const fp_graph *old;  /* as it was read from that */
    fp_pool initializers; /* their new names */
    fp_pool names;        /* of the graph's tensors */
    fp_pool old_names;    /* where they change */
    FP_VEC(const char *) new_names;
    fp_pool generated_names;
    FP_VEC(const fp_tensor *) generated; /* the results of generated kernels, in that order */
} graph_change;

static fp_blob blob_of(const char *name)
{
    return (fp_blob){name, strlen(name)};
}

static fp_blob new_name(const graph_change *change, fp_blob name)
{
    uint32_t id = fp_pool_find(&change->old_names, name.bytes, name.size);

    /* The old name may be another value's now. */
    if (id >= change->new_names.count)
        return change->graph->renamed ? blob_of("") : name;
    return blob_of(change->new_names.items[id]);
}

static fp_status start_change(onnx_writer *w, graph_change *change)
{
    const char *const *renamed = change->graph->renamed;
    fp_pool stored = {0};

    for (uint32_t t = 0; renamed && t < change->old->tensors.count; t++) {
        fp_blob name = blob_of(change->old->tensors.items[t].name);

        if (fp_pool_intern(w->arena, &change->old_names, name.bytes, name.size) ==
            change->new_names.count)
            FP_TRY(FP_PUSH(w->arena, &change->new_names, renamed[t]));
    }
    FP_TRY(fp_onnx_name_initializers(w, change->source, renamed ? &stored : &change->initializers));
    for (uint32_t i = 0; i < stored.blobs.count; i++) {
        fp_blob name = new_name(change, stored.blobs.items[i]);

        fp_pool_intern(w->arena, &change->initializers, name.bytes, name.size);
    }
    return fp_arena_status(w->arena);
}

static graph_change change_of_body(onnx_writer *w, const fp_node *node, uint32_t index)
{
    const fp_graph *old = w->origins.items[node->origin].node->extra->bodies[index];

    return (graph_change){node->extra->bodies[index], fp_wire_over(old->source, &w->fault), old};
}

static bool is_new_weight(const graph_change *change, const fp_tensor *tensor)
{
    return (tensor->role == FP_ROLE_WEIGHT || tensor->role == FP_ROLE_OVERRIDABLE) &&
           !fp_onnx_pool_has(&change->initializers, blob_of(tensor->name));
}

static fp_status raise_ir_version(onnx_writer *w, graph_change change, int64_t *version)
{
    const fp_graph *graph = change.graph;

    FP_TRY(start_change(w, &change));
    for (uint32_t t = 0; t < graph->tensors.count && *version < ONNX_IR_FREE_INITIALIZERS; t++)
        if (is_new_weight(&change, &graph->tensors.items[t]))
            *version = ONNX_IR_FREE_INITIALIZERS;
    for (uint32_t n = 0; n < graph->nodes.count && *version < ONNX_IR_FUNCTIONS; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (fp_onnx_is_new_call(node))
            *version = ONNX_IR_FUNCTIONS;
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            if (node->extra->bodies[i]->is_rewritten)
                FP_TRY(raise_ir_version(w, change_of_body(w, node, i), version));
    }
    return FP_OK;
}

fp_status fp_onnx_needed_ir_version(onnx_writer *w, fp_wire source, int64_t *version)
{
    *version = 0;
    return raise_ir_version(w, (graph_change){w->model->graph, source, w->loaded->graph}, version);
}

/* The value that a field of the graph is about. False if it is about none. */
static bool name_in(const fp_wire_field *field, fp_blob *name)
{
    switch (field->tag) {
    case ONNX_GRAPH_INITIALIZER:
    case ONNX_GRAPH_SPARSE_INITIALIZER:
        *name = fp_onnx_initializer_name(field);
        return true;
    case ONNX_GRAPH_INPUT:
    case ONNX_GRAPH_OUTPUT:
    case ONNX_GRAPH_VALUE_INFO:
        *name = fp_wire_string(field->inner, ONNX_VALUE_NAME);
        return true;
    case ONNX_GRAPH_ANNOTATION:
        *name = fp_wire_string(field->inner, ONNX_ANNOTATION_TENSOR);
        return true;
    default:
        return false;
    }
}

/* An initializer or a ValueInfoProto. Of two names in a message, the last one holds. */
static fp_status copy_renamed(onnx_writer *w, onnx_draft *out, const fp_wire_field *field,
                              const char *name)
{
    bool is_tensor = field->tag == ONNX_GRAPH_INITIALIZER;
    onnx_mark mark = fp_draft_open(out, field->tag);

    if (is_tensor)
        FP_TRY(fp_onnx_copy_tensor(w, out, field->inner, true));
    else
        fp_draft_bytes(out, fp_wire_rest(field->inner));
    fp_draft_string(out, is_tensor ? ONNX_TENSOR_NAME : ONNX_VALUE_NAME, name);
    fp_draft_close(out, mark);
    return FP_OK;
}

/* A symbolic size gets no name. ONNX Runtime joins an Add and a norm whose sizes have equal names
 * into a SkipLayerNormalization, which is several times as slow as the two. */
static void write_size(const fp_exprs *x, onnx_draft *out, fp_expr size)
{
    onnx_mark mark = fp_draft_open(out, ONNX_SHAPE_DIM);
    uint64_t number;

    if (fp_as_count(x, size, &number))
        fp_draft_number(out, ONNX_DIM_VALUE, number);
    fp_draft_close(out, mark);
}

static void write_shape(const fp_exprs *x, onnx_draft *out, const fp_type *type)
{
    onnx_mark shape = fp_draft_open(out, ONNX_TENSOR_TYPE_SHAPE);

    for (int axis = 0; axis < type->rank; axis++)
        write_size(x, out, type->dims[axis]);
    fp_draft_close(out, shape);
}

/* A ValueInfoProto that adds to what `stated` says, since a reader merges a repeated field. */
static void write_value_info(const onnx_writer *w, onnx_draft *out, uint32_t tag, fp_blob stated,
                             const fp_tensor *tensor)
{
    onnx_mark info = fp_draft_open(out, tag);

    if (stated.size > 0)
        fp_draft_bytes(out, stated);
    fp_draft_string(out, ONNX_VALUE_NAME, tensor->name);

    onnx_mark type = fp_draft_open(out, ONNX_VALUE_TYPE);
    onnx_mark of_tensor = fp_draft_open(out, ONNX_TYPE_TENSOR);

    fp_draft_number(out, ONNX_TENSOR_TYPE_DTYPE, tensor->type->dtype);
    if (fp_proven(tensor)->type->rank != FP_RANK_UNKNOWN)
        write_shape(w->model->exprs, out, fp_proven(tensor)->type);
    fp_draft_close(out, of_tensor);
    fp_draft_close(out, type);
    fp_draft_close(out, info);
}

static bool is_generated(const fp_node *node)
{
    return fp_onnx_is_new_call(node) &&
           fp_is_generated_domain(((const fp_call_params *)node->params)->domain);
}

/* The runtime cannot infer a custom operator's shapes. Many of its own fusions need them, and its
 * Scan does not run without one for each output of its body. */
static fp_status list_generated_results(onnx_writer *w, graph_change *change)
{
    const fp_graph *graph = change->graph;

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        for (uint32_t slot = 0; is_generated(node) && slot < node->output_count; slot++) {
            const fp_tensor *result = fp_output(graph, node, slot);
            fp_blob name = blob_of(result->name);

            if (fp_pool_intern(w->arena, &change->generated_names, name.bytes, name.size) ==
                change->generated.count)
                FP_TRY(FP_PUSH(w->arena, &change->generated, result));
        }
    }
    return fp_arena_status(w->arena);
}

/* The generated result of this name, if the file describes it without the shape that it has. */
static const fp_tensor *shapeless_result(const graph_change *change, fp_blob name)
{
    uint32_t id = fp_pool_find(&change->generated_names, name.bytes, name.size);
    const fp_tensor *result = id < change->generated.count ? change->generated.items[id] : NULL;

    if (!result || !result->declared || result->declared->rank != FP_RANK_UNKNOWN)
        return NULL;
    return fp_proven(result)->type->rank != FP_RANK_UNKNOWN ? result : NULL;
}

static fp_status copy_if_kept(onnx_writer *w, onnx_draft *out, const graph_change *change,
                              const fp_wire_field *field, fp_blob whole)
{
    fp_blob name;

    if (!name_in(field, &name))
        return field->tag == ONNX_GRAPH_NODE
                   ? FP_OK
                   : fp_onnx_copy_field(w, out, ONNX_IN_GRAPH, field, whole);
    name = new_name(change, name);
    if (!fp_onnx_pool_has(&change->names, name) ||
        (field->tag == ONNX_GRAPH_VALUE_INFO && name.size == 0 && change->graph->renamed) ||
        (field->tag == ONNX_GRAPH_INPUT && fp_onnx_frees_initializers(w) &&
         fp_onnx_pool_has(&change->initializers, name)))
        return FP_OK;

    const fp_tensor *shapeless = shapeless_result(change, name);

    if (shapeless && field->tag != ONNX_GRAPH_ANNOTATION) {
        write_value_info(w, out, field->tag, fp_wire_rest(field->inner), shapeless);
        return FP_OK;
    }
    return change->graph->renamed ? copy_renamed(w, out, field, name.bytes)
                                  : fp_onnx_copy_field(w, out, ONNX_IN_GRAPH, field, whole);
}

static fp_status write_change(onnx_writer *w, onnx_draft *out, graph_change change)
{
    const fp_graph *graph = change.graph;
    fp_wire_field field;

    FP_TRY(start_change(w, &change));
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const char *name = graph->tensors.items[t].name;

        fp_pool_intern(w->arena, &change.names, name, strlen(name));
    }
    FP_TRY(list_generated_results(w, &change));
    FP_TRY(fp_onnx_write_nodes(w, &(onnx_block){graph, out}, ONNX_GRAPH_NODE));
    for (fp_blob whole; fp_onnx_next_whole(w, &change.source, &field, &whole);)
        FP_TRY(copy_if_kept(w, out, &change, &field, whole));
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        if (!is_new_weight(&change, &graph->tensors.items[t]))
            continue;

        onnx_mark mark = fp_draft_open(out, ONNX_GRAPH_INITIALIZER);

        FP_TRY(fp_onnx_write_weight(w, out, &graph->tensors.items[t]));
        fp_draft_close(out, mark);
    }
    for (uint32_t i = 0; i < change.generated.count; i++)
        if (!change.generated.items[i]->declared)
            write_value_info(w, out, ONNX_GRAPH_VALUE_INFO, (fp_blob){0},
                             change.generated.items[i]);
    return FP_OK;
}

fp_status fp_onnx_write_graph(onnx_writer *w, onnx_draft *out, fp_wire source)
{
    return write_change(w, out, (graph_change){w->model->graph, source, w->loaded->graph});
}

fp_status fp_onnx_write_body(onnx_writer *w, onnx_draft *out, const fp_node *node, uint32_t index)
{
    return write_change(w, out, change_of_body(w, node, index));
}
