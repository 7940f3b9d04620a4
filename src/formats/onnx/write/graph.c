/* The main GraphProto: new nodes, and of the rest whatever still describes a value. */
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
    case ONNX_GRAPH_INPUT:
        name = fp_wire_string(field->inner, ONNX_VALUE_NAME);
        return fp_onnx_pool_has(names, name) &&
               !(fp_onnx_frees_initializers(w) && fp_onnx_pool_has(&w->initializers, name));
    default:
        return true;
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
    return FP_OK;
}
