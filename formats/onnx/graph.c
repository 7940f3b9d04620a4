/* GraphProto. Nodes may come in any order (L28), so every value is defined before any is used. */
#include "formats/onnx/reader.h"

#include <string.h>

static fp_status read_initializer(onnx_scope *scope, const fp_wire_field *field)
{
    onnx_reader *reader = scope->reader;
    onnx_tensor tensor;
    uint32_t id;

    if (field->tag == ONNX_GRAPH_INITIALIZER)
        FP_TRY(fp_onnx_read_tensor(reader, field->inner, &tensor));
    else
        FP_TRY(fp_onnx_read_sparse_tensor(reader, field->inner, &tensor));
    if (field->tag == ONNX_GRAPH_SPARSE_INITIALIZER)
        fp_onnx_keep_function_whole(scope);
    FP_TRY(fp_onnx_add_value(scope, tensor.name, FP_ROLE_WEIGHT, &tensor.type, &id));
    return fp_set_payload(reader->model, &scope->graph->tensors.items[id], tensor.payload);
}

static fp_type read_value_type(onnx_reader *reader, fp_wire value_info)
{
    fp_wire_field type;

    fp_wire_find(value_info, ONNX_VALUE_TYPE, &type);
    return fp_onnx_read_type(reader, type.inner);
}

fp_status fp_onnx_make_overridable(onnx_scope *scope, uint32_t id, const fp_type *type)
{
    fp_model *model = scope->reader->model;
    fp_tensor *tensor = &scope->graph->tensors.items[id];

    tensor->role = FP_ROLE_OVERRIDABLE;
    tensor->stage = FP_STAGE_DATA;
    tensor->values = NULL;
    if (type->rank != FP_RANK_UNKNOWN)
        tensor->type = tensor->declared = fp_intern_type(model, type);
    return FP_PUSH(&model->arena, &scope->graph->inputs, id);
}

static fp_status read_input(onnx_scope *scope, fp_wire message)
{
    onnx_reader *reader = scope->reader;
    fp_blob name = fp_wire_string(message, ONNX_VALUE_NAME);
    uint32_t id = fp_onnx_find_value(scope, name);
    bool is_stored = id != FP_NONE && scope->graph->tensors.items[id].role == FP_ROLE_WEIGHT;

    if (is_stored && reader->ir_version < 4)
        return FP_OK;

    fp_type type = read_value_type(reader, message);

    if (!is_stored)
        fp_onnx_check_rank(reader, name, &type);
    if (scope->nesting == 0)
        FP_TRY(fp_onnx_name_unknown_sizes(reader, name, &type));
    if (is_stored)
        return fp_onnx_make_overridable(scope, id, &type);
    return fp_onnx_define_value(scope, name, FP_ROLE_INPUT, &type, &id);
}

/* A value can be described twice, as an output and in value_info. One with a shape wins. */
static void read_hint(onnx_scope *scope, uint32_t id, fp_wire message)
{
    if (id == FP_NONE || scope->graph->tensors.items[id].role != FP_ROLE_RESULT)
        return;

    fp_tensor *tensor = &scope->graph->tensors.items[id];
    fp_type type = read_value_type(scope->reader, message);

    fp_onnx_check_rank(scope->reader, (fp_blob){tensor->name, strlen(tensor->name)}, &type);
    if (!tensor->declared || tensor->declared->rank == FP_RANK_UNKNOWN)
        tensor->declared = fp_intern_type(scope->reader->model, &type);
}

static fp_status read_output(onnx_scope *scope, fp_wire message)
{
    fp_blob name = fp_wire_string(message, ONNX_VALUE_NAME);
    uint32_t id;

    FP_TRY(fp_onnx_count_part(scope, 0));
    FP_TRY(fp_onnx_use_value(scope, name, &id));
    read_hint(scope, id, message);
    return FP_PUSH(&scope->reader->model->arena, &scope->graph->outputs, id);
}

static fp_status define_results(onnx_scope *scope, fp_wire message, uint32_t tag)
{
    uint32_t id;

    for (fp_wire_field node, output; fp_onnx_next(scope->reader, &message, &node);)
        while (node.tag == tag && fp_wire_seek(&node.inner, ONNX_NODE_OUTPUT, &output))
            if (output.value > 0)
                FP_TRY(fp_onnx_add_value(scope, fp_wire_rest(output.inner), FP_ROLE_RESULT, NULL,
                                         &id));
    FP_TRY(fp_onnx_check_bytes(scope->reader));
    return fp_onnx_index_values(scope, scope->next_result);
}

fp_status fp_onnx_read_nodes(onnx_scope *scope, fp_wire message, uint32_t tag)
{
    onnx_node node = {.scope = scope};

    scope->next_result = scope->graph->tensors.count;
    FP_TRY(define_results(scope, message, tag));
    for (fp_wire_field field; fp_onnx_next(scope->reader, &message, &field);)
        if (field.tag == tag)
            FP_TRY(fp_onnx_read_node(&node, field.inner));
    return FP_OK;
}

/* The stretch of a message that holds all of its fields of one kind. Writers group fields by kind,
 * so a pass over one stretch seldom meets another's. */
typedef struct {
    fp_wire fields;
    size_t count;
} stretch;

typedef struct {
    stretch nodes, initializers, inputs, outputs, hints, annotations;
} graph_outline;

static stretch *stretch_of(graph_outline *outline, uint32_t tag)
{
    switch (tag) {
    case ONNX_GRAPH_NODE:
        return &outline->nodes;
    case ONNX_GRAPH_INITIALIZER:
    case ONNX_GRAPH_SPARSE_INITIALIZER:
        return &outline->initializers;
    case ONNX_GRAPH_INPUT:
        return &outline->inputs;
    case ONNX_GRAPH_OUTPUT:
        return &outline->outputs;
    case ONNX_GRAPH_VALUE_INFO:
        return &outline->hints;
    case ONNX_GRAPH_ANNOTATION:
        return &outline->annotations;
    default:
        return NULL;
    }
}

static graph_outline read_outline(onnx_reader *reader, fp_wire message)
{
    const stretch empty = {{message.at, message.at, message.fault}, 0};
    graph_outline outline = {empty, empty, empty, empty, empty, empty};
    const uint8_t *start = message.at;

    for (fp_wire_field field; fp_onnx_next(reader, &message, &field); start = message.at) {
        stretch *part = stretch_of(&outline, field.tag);

        if (!part)
            continue;
        if (part->count++ == 0)
            part->fields.at = start;
        part->fields.end = message.at;
    }
    return outline;
}

static fp_status make_room(onnx_scope *scope, const graph_outline *outline)
{
    fp_arena *arena = &scope->reader->model->arena;
    size_t value_count = outline->nodes.count + outline->initializers.count + outline->inputs.count;

    FP_TRY(fp_check_room(scope->reader->model, outline->nodes.count, scope->reader->error));
    FP_TRY(FP_RESERVE(arena, &scope->graph->nodes, outline->nodes.count));
    FP_TRY(FP_RESERVE(arena, &scope->graph->tensors, value_count));
    return fp_index_reserve(&scope->scratch, &scope->names, value_count);
}

fp_status fp_onnx_read_graph(onnx_scope *scope, fp_wire message)
{
    onnx_reader *reader = scope->reader;
    graph_outline outline = read_outline(reader, message);
    uint32_t first_stored = scope->graph->tensors.count;
    fp_wire_field field;

    FP_TRY(fp_onnx_check_bytes(reader));
    FP_TRY(make_room(scope, &outline));
    while (fp_onnx_next(reader, &outline.initializers.fields, &field))
        if (stretch_of(&outline, field.tag) == &outline.initializers)
            FP_TRY(read_initializer(scope, &field));
    FP_TRY(fp_onnx_index_values(scope, first_stored));
    if (scope->nesting == 0)
        FP_TRY(fp_onnx_declare_sizes(reader, outline.inputs.fields));
    while (fp_wire_seek(&outline.inputs.fields, ONNX_GRAPH_INPUT, &field))
        FP_TRY(read_input(scope, field.inner));
    FP_TRY(fp_onnx_read_nodes(scope, outline.nodes.fields, ONNX_GRAPH_NODE));
    while (fp_wire_seek(&outline.outputs.fields, ONNX_GRAPH_OUTPUT, &field))
        FP_TRY(read_output(scope, field.inner));
    while (fp_onnx_next(reader, &outline.hints.fields, &field))
        if (field.tag == ONNX_GRAPH_VALUE_INFO)
            read_hint(scope,
                      fp_onnx_find_value(scope, fp_wire_string(field.inner, ONNX_VALUE_NAME)),
                      field.inner);
    while (fp_wire_seek(&outline.annotations.fields, ONNX_GRAPH_ANNOTATION, &field))
        FP_TRY(fp_onnx_read_annotation(scope, field.inner));
    return FP_OK;
}

fp_status fp_onnx_read_subgraph(onnx_node *node, fp_wire message, fp_graph **body)
{
    onnx_scope scope;

    FP_TRY(fp_onnx_open_scope(node, &scope));
    scope.owner = node;
    *body = scope.graph;
    scope.graph->source = fp_wire_rest(message);

    fp_status status = fp_onnx_read_graph(&scope, message);

    fp_arena_free(&scope.scratch);
    return status;
}
