/* NodeProto. A node that cannot be lowered is opaque, never a failure. */
#include <string.h>

#include "formats/onnx/attribute.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/operators.h"

static fp_status read_field(onnx_node *node, const fp_wire_field *field)
{
    onnx_scope *scope = node->scope;
    fp_blob text = fp_wire_rest(field->inner);
    uint32_t id;

    switch (field->tag) {
    case ONNX_NODE_INPUT:
        FP_TRY(fp_onnx_count_part(scope, 0));
        FP_TRY(fp_onnx_use_value(scope, text, &id));
        return FP_PUSH(&scope->scratch, &node->operands, id);
    case ONNX_NODE_OUTPUT:
        id = text.size > 0 ? scope->next_result++ : FP_NONE;
        if (id == FP_NONE)
            FP_TRY(fp_onnx_count_part(scope, 0));
        return FP_PUSH(&scope->scratch, &node->outputs, id);
    case ONNX_NODE_ATTRIBUTE:
        FP_TRY(fp_onnx_count_part(scope, text.size));
        return fp_onnx_read_attribute(scope, field->inner, &scope->scratch, &node->attributes);
    case ONNX_NODE_NAME:
        node->name = text;
        break;
    case ONNX_NODE_OP_TYPE:
        node->callee.type = text;
        break;
    case ONNX_NODE_DOMAIN:
        node->callee.domain = text;
        break;
    case ONNX_NODE_OVERLOAD:
        node->callee.overload = text;
        break;
    case ONNX_NODE_DEVICES:
        node->is_placed = true;
        break;
    default:
        break;
    }
    return FP_OK;
}

static fp_status check_edges(onnx_node *node, const onnx_operator *row)
{
    const fp_op_info *info = &fp_ops[node->op];
    uint32_t most_outputs = row->outputs ? row->outputs : 1;
    /* These may leave out any of their outputs. */
    bool needs_first = most_outputs != ONNX_ANY && info->schema != &fp_rnn_schema;

    if (node->operands.count < info->min_operands || node->operands.count > info->max_operands)
        return fp_onnx_misfit(node, "it has a wrong number of inputs");
    if (fp_find_id((fp_ids){node->operands.items, info->min_operands}, FP_NONE) != FP_NONE)
        return fp_onnx_misfit(node, "it omits an input that it needs");
    if (node->outputs.count == 0 ||
        (most_outputs != ONNX_ANY && node->outputs.count > most_outputs))
        return fp_onnx_misfit(node, "it has a wrong number of outputs");
    if (needs_first && node->outputs.items[0] == FP_NONE)
        return fp_onnx_misfit(node, "it omits its first output");
    return FP_OK;
}

static fp_status apply_row(onnx_node *node, const onnx_operator *row)
{
    node->op = row->op;
    node->label = row->name;
    if (fp_ops[row->op].schema->size > 0)
        node->params = fp_default_params(row->op);
    while (node->operands.count > 0 && node->operands.items[node->operands.count - 1] == FP_NONE)
        node->operands.count--;
    if (row->inputs && node->operands.count > row->inputs)
        return fp_onnx_misfit(node, "it has too many inputs for its opset");
    if (row->required && !fp_onnx_find_attribute(node, row->required))
        return fp_onnx_misfit(node, "it lacks the attribute '%s'", row->required);
    if (row->fix)
        FP_TRY(row->fix(node));
    FP_TRY(check_edges(node, row));
    return node->misfit ? FP_OK : fp_onnx_fill_params(node, row->attributes ? row->attributes : "");
}

const char *fp_onnx_body_name(fp_op op, int index)
{
    if (op == FP_OP_IF)
        return index == 0 ? "then_branch" : "else_branch";
    return index == 0 && fp_op_is(op, FP_TRAIT_BODY) ? "body" : NULL;
}

static fp_status lower(onnx_node *node, const onnx_operator *row)
{
    const onnx_attribute *bodies[2] = {0};
    fp_id_vec given = node->operands;

    /* A fix may rearrange the operands, and an opaque node needs them as they were. */
    if (row->fix)
        FP_TRY(FP_VEC_DETACH(&node->scratch, &node->operands));
    for (int i = 0; i < 2 && fp_onnx_body_name(row->op, i); i++) {
        bodies[i] = fp_onnx_take(node, fp_onnx_body_name(row->op, i), ONNX_GRAPH);
        if (!bodies[i])
            FP_TRY(
                fp_onnx_misfit(node, "it lacks the subgraph '%s'", fp_onnx_body_name(row->op, i)));
    }
    FP_TRY(apply_row(node, row));
    if (node->misfit) {
        node->op = FP_OP_OPAQUE;
        node->operands = given;
        return FP_OK;
    }
    for (int i = 0; i < 2 && bodies[i]; i++)
        FP_TRY(fp_onnx_read_subgraph(node, bodies[i]->value.inner, &node->bodies[i]));
    return FP_OK;
}

/* Subgraphs that the IR does not keep still read values around the node (L1). */
static fp_status capture_for_other_subgraphs(onnx_node *node)
{
    for (uint32_t i = 0; i < node->attributes.count; i++) {
        const onnx_attribute *attribute = &node->attributes.items[i];
        fp_wire graphs = attribute->message;
        fp_graph *unused;

        if (attribute->taken && node->op != FP_OP_OPAQUE)
            continue;
        if (attribute->type != ONNX_GRAPH && attribute->type != ONNX_GRAPHS)
            continue;
        fp_onnx_keep_function_whole(node->scope);
        if (node->bodies[0])
            node->bodies[0]->stays_whole = true;
        if (attribute->type == ONNX_GRAPH)
            FP_TRY(fp_onnx_read_subgraph(node, attribute->value.inner, &unused));
        if (attribute->type == ONNX_GRAPHS)
            for (fp_wire_field graph; fp_wire_seek(&graphs, ONNX_ATTRIBUTE_GRAPHS, &graph);)
                FP_TRY(fp_onnx_read_subgraph(node, graph.inner, &unused));
    }
    return FP_OK;
}

/* An opaque node and a call both keep the operator's own name. */
static fp_status name_callee(onnx_node *node)
{
    fp_model *model = node->scope->reader->model;
    fp_blob domain = node->callee.domain, type = node->callee.type;
    const char *kept_domain = fp_onnx_domain(domain) == ONNX_DOMAIN_DEFAULT
                                  ? ""
                                  : fp_intern_string(model, domain.bytes, domain.size);

    FP_TRY(fp_check_name(type.size, node->scope->reader->error));
    node->label = fp_intern_string(model, type.bytes, type.size);
    if (node->op == FP_OP_CALL)
        node->params.call_params = (fp_call_params){kept_domain, node->label};
    else
        node->params.opaque_params = (fp_opaque_params){kept_domain, node->label};
    return fp_arena_status(&model->arena);
}

static fp_status add_to_graph(const onnx_node *node)
{
    onnx_reader *reader = node->scope->reader;
    fp_graph *graph = node->scope->graph;
    fp_node_spec spec = {
        .op = node->op,
        .label = node->label,
        .params = &node->params,
        .operands = FP_IDS(node->operands),
        .captured = FP_IDS(node->captured),
        .outputs = FP_IDS(node->outputs),
        .bodies = {node->bodies[0], node->bodies[1]},
    };

    FP_TRY(fp_onnx_keep_name(node->scope, node->name, &spec.name));
    FP_TRY(fp_add_node(reader->model, graph, &spec, reader->error));
    graph->nodes.items[graph->nodes.count - 1].is_placed = node->is_placed;
    if (node->misfit && fp_onnx_may_warn(reader))
        fp_model_warn(reader->model, "node '%s' (%s) is treated as an unknown operator: %s",
                      fp_node_title(graph, graph->nodes.count - 1), node->label, node->misfit);
    return FP_OK;
}

static fp_status interpret(onnx_node *node)
{
    const onnx_operator *row = fp_onnx_find_operator(node->scope, node->callee);
    int64_t opset = node->scope->reader->opsets.version[ONNX_DOMAIN_DEFAULT];

    if (!row && opset != 0 && opset < FP_ONNX_OLDEST_OPSET &&
        fp_onnx_domain(node->callee.domain) == ONNX_DOMAIN_DEFAULT)
        return fp_onnx_too_old(node->scope->reader, opset);
    FP_TRY(row ? lower(node, row) : fp_onnx_expand_call(node));
    FP_TRY(capture_for_other_subgraphs(node));
    if (node->op == FP_OP_OPAQUE || node->op == FP_OP_CALL)
        FP_TRY(name_callee(node));
    return add_to_graph(node);
}

/* Keeps the room in the lists that live in the scope's arena. */
static void reset(onnx_node *node)
{
    const fp_blob empty = {"", 0};

    node->scratch = fp_arena_make(&node->scope->scratch.allocator);
    node->name = empty;
    node->callee = (onnx_callee){empty, empty, empty};
    node->attributes.count = node->operands.count = node->outputs.count = 0;
    node->op = FP_OP_OPAQUE;
    node->is_placed = false;
    node->misfit = NULL;
    node->bodies[0] = node->bodies[1] = NULL;
    node->captured = (fp_id_vec){0};
    node->captured_index = (fp_index){0};
}

fp_status fp_onnx_read_node(onnx_node *node, fp_wire message)
{
    reset(node);
    for (fp_wire_field field; fp_wire_next(&message, &field);)
        FP_TRY(read_field(node, &field));
    FP_TRY(fp_onnx_check_bytes(node->scope->reader));

    fp_id_vec operands = node->operands;
    fp_status status = interpret(node);

    node->operands = operands;
    fp_arena_free(&node->scratch);
    return status;
}
