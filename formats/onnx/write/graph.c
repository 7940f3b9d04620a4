/* The main GraphProto: new nodes, and of the rest whatever still describes a value. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/write/writer.h"

static bool is_stored(const fp_tensor *tensor)
{
    return tensor->role == FP_ROLE_WEIGHT || tensor->role == FP_ROLE_OVERRIDABLE;
}

bool fp_onnx_is_new_weight(const onnx_writer *w, const fp_tensor *tensor)
{
    return is_stored(tensor) &&
           !fp_onnx_pool_has(&w->initializers, (fp_blob){tensor->name, strlen(tensor->name)});
}

static bool is_kept(const onnx_writer *w, const fp_pool *names, const fp_wire_field *field)
{
    fp_blob name;

    switch (field->tag) {
    case ONNX_GRAPH_NODE:
        return false;
    case ONNX_GRAPH_INITIALIZER:
    case ONNX_GRAPH_SPARSE_INITIALIZER:
        return fp_onnx_pool_has(names, fp_onnx_initializer_name(field));
    case ONNX_GRAPH_VALUE_INFO:
        return fp_onnx_pool_has(names, fp_wire_string(field->inner, ONNX_VALUE_NAME));
    case ONNX_GRAPH_ANNOTATION:
        return fp_onnx_pool_has(names, fp_wire_string(field->inner, ONNX_ANNOTATION_TENSOR));
    case ONNX_GRAPH_INPUT:
        name = fp_wire_string(field->inner, ONNX_VALUE_NAME);
        return fp_onnx_pool_has(names, name) &&
               !(fp_onnx_frees_initializers(w) && fp_onnx_pool_has(&w->initializers, name));
    default:
        return true;
    }
}

/* A runtime lets tensors share memory by the names of their sizes, so only a proof gives two the
 * same. */
static void write_size(const fp_exprs *x, onnx_draft *out, fp_expr size)
{
    onnx_mark mark = fp_draft_open(out, ONNX_SHAPE_DIM);
    uint32_t symbol = fp_as_symbol(x, size);
    uint64_t number;
    char name[32];

    snprintf(name, sizeof name, "fuseplan_size_%" PRIu32, size);
    if (fp_as_count(x, size, &number))
        fp_draft_number(out, ONNX_DIM_VALUE, number);
    else if (symbol != FP_NONE && fp_symbol_at(x, symbol)->origin == FP_SYMBOL_INPUT)
        fp_draft_string(out, ONNX_DIM_PARAM, fp_symbol_at(x, symbol)->name);
    else if (fp_is_known(size))
        fp_draft_string(out, ONNX_DIM_PARAM, name);
    fp_draft_close(out, mark);
}

static void write_shape(const fp_exprs *x, onnx_draft *out, const fp_type *type)
{
    onnx_mark shape = fp_draft_open(out, ONNX_TENSOR_TYPE_SHAPE);

    for (int axis = 0; axis < type->rank; axis++)
        write_size(x, out, type->dims[axis]);
    fp_draft_close(out, shape);
}

static void write_value_info(const onnx_writer *w, onnx_draft *out, const fp_tensor *tensor)
{
    onnx_mark info = fp_draft_open(out, ONNX_GRAPH_VALUE_INFO);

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

/* The runtime cannot infer a custom operator's shapes, and many of its own fusions need them. */
static void describe_generated_results(const onnx_writer *w, onnx_draft *out)
{
    const fp_graph *graph = w->model->graph;

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (!fp_onnx_is_new_call(node) ||
            !fp_is_generated_domain(((const fp_call_params *)node->params)->domain))
            continue;
        for (uint32_t slot = 0; slot < node->output_count; slot++)
            if (!fp_output(graph, node, slot)->declared)
                write_value_info(w, out, fp_output(graph, node, slot));
    }
}

fp_status fp_onnx_write_graph(onnx_writer *w, onnx_draft *out, fp_wire source)
{
    const fp_graph *graph = w->model->graph;
    fp_pool names = {0};
    fp_wire_field field;

    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        const char *name = graph->tensors.items[t].name;

        fp_pool_intern(w->arena, &names, name, strlen(name));
    }
    FP_TRY(fp_onnx_write_nodes(w, &(onnx_block){graph, out}, ONNX_GRAPH_NODE));
    for (fp_blob whole; fp_onnx_next_whole(w, &source, &field, &whole);)
        if (is_kept(w, &names, &field))
            FP_TRY(fp_onnx_copy_field(w, out, ONNX_IN_GRAPH, &field, whole));
    for (uint32_t t = 0; t < graph->tensors.count; t++) {
        if (!fp_onnx_is_new_weight(w, &graph->tensors.items[t]))
            continue;

        onnx_mark mark = fp_draft_open(out, ONNX_GRAPH_INITIALIZER);

        FP_TRY(fp_onnx_write_weight(w, out, &graph->tensors.items[t]));
        fp_draft_close(out, mark);
    }
    describe_generated_results(w, out);
    return FP_OK;
}
