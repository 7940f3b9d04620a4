/* Values that are named outside the nodes: by quantisation annotations, and by training_info. Each
 * has to outlive a rewrite under its name, so it is kept as an output or a capture is. */
#include "formats/onnx/reader.h"

static fp_status keep(onnx_scope *scope, fp_blob name)
{
    fp_graph *graph = scope->graph;
    uint32_t id;

    if (!fp_onnx_is_visible(scope, name))
        return FP_OK;
    FP_TRY(fp_onnx_use_value(scope, name, &id));
    /* Such a subgraph is copied whole, and an input stays in any case. */
    if (scope->nesting > 0 || graph->tensors.items[id].role == FP_ROLE_INPUT ||
        graph->tensors.items[id].role == FP_ROLE_OVERRIDABLE)
        return FP_OK;
    return FP_PUSH(&scope->reader->model->arena, &graph->outputs, id);
}

fp_status fp_onnx_read_annotation(onnx_scope *scope, fp_wire message)
{
    if (scope->nesting > 0) {
        scope->graph->stays_whole = true;
        FP_TRY(keep(scope, fp_wire_string(message, ONNX_ANNOTATION_TENSOR)));
    }
    for (fp_wire_field entry; fp_wire_seek(&message, ONNX_ANNOTATION_PARAMETER, &entry);)
        FP_TRY(keep(scope, fp_wire_string(entry.inner, ONNX_ENTRY_VALUE)));
    return FP_OK;
}

static fp_status keep_all_read(onnx_scope *scope, fp_wire graph, int nesting);

static fp_status keep_inputs(onnx_scope *scope, fp_wire node, int nesting)
{
    for (fp_wire_field field, inner; fp_wire_next(&node, &field);) {
        if (field.tag == ONNX_NODE_INPUT)
            FP_TRY(keep(scope, fp_wire_rest(field.inner)));
        while (field.tag == ONNX_NODE_ATTRIBUTE && fp_wire_next(&field.inner, &inner))
            if (inner.tag == ONNX_ATTRIBUTE_GRAPH || inner.tag == ONNX_ATTRIBUTE_GRAPHS)
                FP_TRY(keep_all_read(scope, inner.inner, nesting + 1));
    }
    return FP_OK;
}

/* A training algorithm continues the main graph, and may read any of its values. */
static fp_status keep_all_read(onnx_scope *scope, fp_wire graph, int nesting)
{
    for (fp_wire_field field; nesting <= FP_MAX_NESTING && fp_wire_next(&graph, &field);) {
        if (field.tag == ONNX_GRAPH_NODE)
            FP_TRY(keep_inputs(scope, field.inner, nesting));
        else if (field.tag == ONNX_GRAPH_OUTPUT)
            FP_TRY(keep(scope, fp_wire_string(field.inner, ONNX_VALUE_NAME)));
        else if (field.tag == ONNX_GRAPH_ANNOTATION)
            FP_TRY(fp_onnx_read_annotation(scope, field.inner));
    }
    return FP_OK;
}

fp_status fp_onnx_read_training(onnx_scope *scope, fp_wire message)
{
    for (fp_wire_field field; fp_wire_next(&message, &field);) {
        if (field.tag == ONNX_TRAINING_ALGORITHM)
            FP_TRY(keep_all_read(scope, field.inner, 0));
        if (field.tag != ONNX_TRAINING_INITIALIZATION_BINDING &&
            field.tag != ONNX_TRAINING_UPDATE_BINDING)
            continue;

        uint32_t id = fp_onnx_find_value(scope, fp_wire_string(field.inner, ONNX_ENTRY_KEY));

        if (id != FP_NONE && scope->graph->tensors.items[id].role == FP_ROLE_WEIGHT)
            FP_TRY(fp_onnx_make_overridable(scope, id, &fp_unknown_type));
        if (field.tag == ONNX_TRAINING_UPDATE_BINDING)
            FP_TRY(keep(scope, fp_wire_string(field.inner, ONNX_ENTRY_VALUE)));
    }
    return FP_OK;
}
