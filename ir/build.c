#include "ir/build.h"

#include "ir/meter.h"

fp_status fp_check_name(size_t length, fp_error *error)
{
    if (length <= FP_MAX_NAME_LENGTH)
        return FP_OK;
    return fp_fail(error, FP_ERR_LIMIT, "a name has %zu bytes, and the limit is %d; shorten it",
                   length, FP_MAX_NAME_LENGTH);
}

fp_status fp_check_room(const fp_model *model, size_t nodes, fp_error *error)
{
    if (nodes <= FP_MAX_NODES - model->added_nodes)
        return FP_OK;
    return fp_fail(error, FP_ERR_LIMIT,
                   "the model has more than the limit of %d nodes; plan it in parts", FP_MAX_NODES);
}

fp_status fp_add_tensor(fp_model *model, fp_graph *graph, const char *name, fp_role role,
                        const fp_type *type, uint32_t *id)
{
    bool is_constant = role == FP_ROLE_WEIGHT || role == FP_ROLE_LITERAL;
    fp_tensor tensor = {
        .name = name ? name : "",
        .declared = type ? fp_intern_type(model, type) : NULL,
        .producer = FP_NONE,
        .role = (uint8_t)role,
        .stage = is_constant ? FP_STAGE_CONSTANT : FP_STAGE_DATA,
    };

    FP_TRY(fp_arena_status(&model->arena));
    FP_TRY(FP_RESERVE(&model->arena, &graph->tensors, (size_t)graph->tensors.count + 1));
    tensor.type = type && role != FP_ROLE_RESULT ? tensor.declared : &fp_unknown_type;
    *id = graph->tensors.count;
    if (role == FP_ROLE_INPUT || role == FP_ROLE_OVERRIDABLE)
        FP_TRY(FP_PUSH(&model->arena, &graph->inputs, *id));
    graph->tensors.items[graph->tensors.count++] = tensor;
    return FP_OK;
}

static fp_status keep_values(fp_model *model, fp_tensor *tensor, fp_values values)
{
    fp_arena *arena = &model->arena;

    if (values.ints)
        values.ints = fp_arena_copy(arena, values.ints, values.count, sizeof *values.ints);
    if (values.reals)
        values.reals = fp_arena_copy(arena, values.reals, values.count, sizeof *values.reals);
    tensor->values = fp_arena_copy(arena, &values, 1, sizeof values);
    return fp_arena_status(arena);
}

fp_status fp_set_payload(fp_model *model, fp_tensor *tensor, fp_payload payload)
{
    fp_dtype dtype = tensor->type->dtype;
    bool whole = fp_dtype_is_integral(dtype);
    fp_expr ints[FP_MAX_VALUES];
    double reals[FP_MAX_VALUES];
    uint64_t count;

    tensor->payload = fp_arena_copy(&model->arena, &payload, 1, sizeof payload);
    FP_TRY_ALLOC(tensor->payload);
    if (!fp_as_count(model->exprs, fp_elements(model->exprs, tensor->type), &count) ||
        count > FP_MAX_VALUES || (count > 0 && !payload.bytes) ||
        payload.size < (count * fp_dtype_bits(dtype) + 7) / 8)
        return FP_OK;
    for (uint32_t i = 0; i < count; i++) {
        int64_t value;

        if (whole)
            ints[i] = fp_dtype_load_int(dtype, payload.bytes, i, &value)
                          ? fp_int(model->exprs, value)
                          : FP_UNKNOWN;
        else if (!fp_dtype_load_real(dtype, payload.bytes, i, &reals[i]))
            return FP_OK;
    }
    return keep_values(model, tensor,
                       (fp_values){(uint32_t)count, whole ? ints : NULL, whole ? NULL : reals});
}

static fp_status add_literal(fp_model *model, fp_graph *graph, fp_dtype dtype, bool scalar,
                             fp_values values, uint32_t *id)
{
    fp_expr length = fp_count(model->exprs, values.count);
    fp_type type = fp_tensor_type(dtype, scalar ? 0 : 1, &length);
    const fp_values *kept = fp_arena_copy(&model->arena, &values, 1, sizeof values);

    FP_TRY(fp_add_tensor(model, graph, "", FP_ROLE_LITERAL, &type, id));
    graph->tensors.items[*id].values = kept;
    return FP_OK;
}

fp_status fp_add_int_literal(fp_model *model, fp_graph *graph, fp_ints values, bool scalar,
                             uint32_t *id)
{
    fp_expr *ints = FP_NEW(&model->arena, fp_expr, values.count);

    FP_TRY_ALLOC(ints);
    for (size_t i = 0; i < values.count; i++)
        ints[i] = fp_int(model->exprs, values.items[i]);
    return add_literal(model, graph, FP_DTYPE_I64, scalar,
                       (fp_values){.count = (uint32_t)values.count, .ints = ints}, id);
}

fp_status fp_add_real_literal(fp_model *model, fp_graph *graph, fp_dtype dtype, fp_reals values,
                              bool scalar, uint32_t *id)
{
    double *reals = FP_NEW(&model->arena, double, values.count);

    FP_TRY_ALLOC(reals);
    for (size_t i = 0; i < values.count; i++)
        reals[i] = fp_dtype_round(dtype, values.items[i]);
    return add_literal(model, graph, dtype, scalar,
                       (fp_values){.count = (uint32_t)values.count, .reals = reals}, id);
}

static fp_status check_operand_count(const fp_node *node, fp_error *error)
{
    const fp_op_info *info = &fp_ops[node->op];
    bool too_few = node->operand_count < info->min_operands;

    if (!too_few && node->operand_count <= info->max_operands)
        return FP_OK;
    return fp_fail(error, FP_ERR_INVALID_GRAPH, "%s takes at %s %u operands, and has %u",
                   node->label, too_few ? "least" : "most",
                   too_few ? info->min_operands : info->max_operands, node->operand_count);
}

static void set_producers(fp_graph *graph, const uint32_t *outputs, uint32_t count, uint32_t node)
{
    for (uint32_t i = 0; i < count; i++)
        if (outputs[i] != FP_NONE)
            graph->tensors.items[outputs[i]].producer = node;
}

static fp_status define_outputs(fp_graph *graph, fp_ids outputs, fp_error *error)
{
    for (uint32_t i = 0; i < outputs.count; i++) {
        if (outputs.items[i] == FP_NONE)
            continue;

        fp_tensor *tensor = &graph->tensors.items[outputs.items[i]];

        if (tensor->role != FP_ROLE_RESULT || tensor->producer != FP_NONE) {
            set_producers(graph, outputs.items, i, FP_NONE);
            return fp_fail(error, FP_ERR_INVALID_GRAPH,
                           "the value '%s' is defined twice; give each value a name of its own",
                           tensor->name);
        }
        tensor->producer = graph->nodes.count;
    }
    return FP_OK;
}

static const fp_node_extra *copy_extra(fp_arena *arena, const fp_node_spec *spec)
{
    if (!spec->bodies[0] && spec->after.count == 0)
        return NULL;

    fp_node_extra extra = {
        .bodies = {spec->bodies[0], spec->bodies[1]},
        .body_count = spec->bodies[0] ? 1 + (spec->bodies[1] != NULL) : 0,
        .after = {fp_arena_copy(arena, spec->after.items, spec->after.count, sizeof(uint32_t)),
                  spec->after.count},
    };

    return fp_arena_copy(arena, &extra, 1, sizeof extra);
}

static uint32_t *append_ids(uint32_t *end, fp_ids ids)
{
    for (uint32_t i = 0; i < ids.count; i++)
        *end++ = ids.items[i];
    return end;
}

fp_status fp_add_node(fp_model *model, fp_graph *graph, const fp_node_spec *spec, fp_error *error)
{
    fp_arena *arena = &model->arena;
    fp_node node = {
        .name = spec->name ? spec->name : "",
        .label = spec->label ? spec->label : fp_ops[spec->op].name,
        .params = fp_intern_params(model, spec->op, spec->params),
        .extra = copy_extra(arena, spec),
        .operand_count = spec->operands.count,
        .input_count = spec->operands.count + spec->captured.count,
        .output_count = spec->outputs.count,
        .origin = FP_NONE,
        .op = (uint16_t)spec->op,
        .in_place = spec->in_place,
    };
    uint32_t *edges = FP_NEW(arena, uint32_t, (size_t)node.input_count + node.output_count);

    FP_TRY(fp_arena_status(arena));
    FP_TRY(fp_check_room(model, 1, error));
    FP_TRY(check_operand_count(&node, error));
    FP_TRY(FP_RESERVE(arena, &graph->nodes, (size_t)graph->nodes.count + 1));
    FP_TRY(define_outputs(graph, spec->outputs, error));
    append_ids(append_ids(append_ids(edges, spec->operands), spec->captured), spec->outputs);
    node.inputs = edges;
    node.outputs = edges + node.input_count;
    graph->nodes.items[graph->nodes.count++] = node;
    model->added_nodes++;
    fp_earn(model->exprs, FP_STEPS_PER_NODE);
    return FP_OK;
}
