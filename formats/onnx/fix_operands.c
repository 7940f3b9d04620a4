/* Attributes that the IR has as operands, most because a later opset made them inputs. */
#include "formats/onnx/attribute.h"
#include "formats/onnx/fixes.h"

static fp_status append(onnx_node *node, uint32_t operand)
{
    return FP_PUSH(&node->scratch, &node->operands, operand);
}

static fp_status make_slot(onnx_node *node, uint32_t slot)
{
    while (node->operands.count <= slot)
        FP_TRY(append(node, FP_NONE));
    return FP_OK;
}

/* Makes an attribute, if the node has it, the literal operand in `slot`. */
static fp_status move(onnx_node *node, const char *name, onnx_attribute_type type, uint32_t slot)
{
    const onnx_attribute *attribute = fp_onnx_take(node, name, type);
    fp_model *model = node->scope->reader->model;
    fp_graph *graph = node->scope->graph;
    fp_reals reals;
    fp_ints ints;

    if (!attribute)
        return FP_OK;
    FP_TRY(make_slot(node, slot));
    if (type == ONNX_INT || type == ONNX_INTS) {
        FP_TRY(fp_onnx_ints(node, attribute, &ints));
        return fp_add_int_literal(model, graph, ints, false, &node->operands.items[slot]);
    }
    FP_TRY(fp_onnx_reals(node, attribute, &reals));
    return fp_add_real_literal(model, graph, FP_DTYPE_F32, reals, type == ONNX_FLOAT,
                               &node->operands.items[slot]);
}

fp_status fp_onnx_fix_axes_attribute(onnx_node *node)
{
    return move(node, "axes", ONNX_INTS, 1);
}

fp_status fp_onnx_fix_split_attribute(onnx_node *node)
{
    return move(node, "split", ONNX_INTS, 1);
}

fp_status fp_onnx_fix_k_attribute(onnx_node *node)
{
    return move(node, "k", ONNX_INT, 1);
}

fp_status fp_onnx_fix_dropout_attribute(onnx_node *node)
{
    return move(node, "ratio", ONNX_FLOAT, 1);
}

fp_status fp_onnx_fix_clip_attributes(onnx_node *node)
{
    FP_TRY(move(node, "min", ONNX_FLOAT, 1));
    return move(node, "max", ONNX_FLOAT, 2);
}

fp_status fp_onnx_fix_pad_attributes(onnx_node *node)
{
    FP_TRY(move(node, "pads", ONNX_INTS, 1));
    return move(node, "value", ONNX_FLOAT, 2);
}

fp_status fp_onnx_fix_slice_attributes(onnx_node *node)
{
    FP_TRY(move(node, "starts", ONNX_INTS, 1));
    FP_TRY(move(node, "ends", ONNX_INTS, 2));
    return move(node, "axes", ONNX_INTS, 3);
}

fp_status fp_onnx_fix_dft_attribute(onnx_node *node)
{
    int64_t axis = fp_onnx_take_int(node, "axis", 1);

    FP_TRY(make_slot(node, 2));
    return fp_add_int_literal(node->scope->reader->model, node->scope->graph, (fp_ints){&axis, 1},
                              true, &node->operands.items[2]);
}

/* Before opset 11 there is no region of interest, and one way to map coordinates. */
fp_status fp_onnx_fix_upsample(onnx_node *node)
{
    node->params.resize_params.coordinate_transformation_mode = "asymmetric";
    node->params.resize_params.nearest_mode = "floor";
    if (node->operands.count != 2)
        return fp_onnx_misfit(node, "it has no scales");

    uint32_t scales = node->operands.items[1];

    node->operands.items[1] = FP_NONE;
    return append(node, scales);
}

fp_status fp_onnx_fix_upsample_attribute(onnx_node *node)
{
    FP_TRY(move(node, "scales", ONNX_FLOATS, 1));
    return fp_onnx_fix_upsample(node);
}

fp_status fp_onnx_fix_whole_scales(onnx_node *node)
{
    const onnx_attribute *attribute = fp_onnx_take(node, "scales", ONNX_INTS);
    fp_ints whole;

    if (!attribute)
        return fp_onnx_misfit(node, "it has no scales");
    FP_TRY(fp_onnx_ints(node, attribute, &whole));

    double *scales = FP_NEW(&node->scratch, double, whole.count);

    FP_TRY_ALLOC(scales);
    for (size_t i = 0; i < whole.count; i++)
        scales[i] = (double)whole.items[i];
    FP_TRY(make_slot(node, 1));
    FP_TRY(fp_add_real_literal(node->scope->reader->model, node->scope->graph, FP_DTYPE_F32,
                               (fp_reals){scales, whole.count}, false, &node->operands.items[1]));
    return fp_onnx_fix_upsample(node);
}

/* ONNX Runtime's RotaryEmbedding takes the positions before the tables. */
fp_status fp_onnx_fix_positions_first(onnx_node *node)
{
    uint32_t *operands = node->operands.items;

    fp_onnx_take_if(node, "is_packed_batching", 0);
    fp_onnx_take_if(node, "scale", 1);
    if (node->operands.count != 4)
        return fp_onnx_misfit(node, "it has a wrong number of inputs");

    uint32_t positions = operands[1];

    operands[1] = operands[2];
    operands[2] = operands[3];
    operands[3] = positions;
    return FP_OK;
}

/* The trip count and the condition keep their places even when both are omitted. */
fp_status fp_onnx_fix_loop(onnx_node *node)
{
    return make_slot(node, 1);
}

static fp_status append_tensor(onnx_node *node, const onnx_tensor *tensor)
{
    fp_model *model = node->scope->reader->model;
    fp_graph *graph = node->scope->graph;
    uint32_t id;

    FP_TRY(fp_add_tensor(model, graph, "", FP_ROLE_LITERAL, &tensor->type, &id));
    FP_TRY(fp_set_payload(model, &graph->tensors.items[id], tensor->payload));
    return append(node, id);
}

static fp_status read_scalar(onnx_node *node, const onnx_attribute *attribute, fp_dtype dtype,
                             onnx_tensor *tensor)
{
    size_t size = fp_dtype_bits(dtype) / 8;
    uint8_t *bytes = FP_NEW(&node->scope->reader->model->arena, uint8_t, size);

    FP_TRY_ALLOC(bytes);
    fp_wire_store(attribute->value.value, bytes, size);
    tensor->type = fp_tensor_type(dtype, 0, NULL);
    tensor->payload = (fp_payload){bytes, size};
    return FP_OK;
}

static fp_status read_list(onnx_node *node, const onnx_attribute *attribute, uint32_t tag,
                           fp_dtype dtype, onnx_tensor *tensor)
{
    onnx_reader *reader = node->scope->reader;
    size_t count = fp_wire_list_count((fp_wire_list){attribute->message, tag});
    fp_expr length = fp_count(reader->model->exprs, count);

    tensor->type = fp_tensor_type(dtype, 1, &length);
    return fp_onnx_read_elements(reader, attribute->message, tag, tensor);
}

static fp_status read_as_tensor(onnx_node *node, const onnx_attribute *attribute,
                                onnx_tensor *tensor)
{
    onnx_reader *reader = node->scope->reader;

    switch (attribute->type) {
    case ONNX_TENSOR:
        return fp_onnx_read_tensor(reader, attribute->value.inner, tensor);
    case ONNX_SPARSE_TENSOR:
        return fp_onnx_read_sparse_tensor(reader, attribute->value.inner, tensor);
    case ONNX_INT:
        return read_scalar(node, attribute, FP_DTYPE_I64, tensor);
    case ONNX_FLOAT:
        return read_scalar(node, attribute, FP_DTYPE_F32, tensor);
    case ONNX_INTS:
        return read_list(node, attribute, ONNX_ATTRIBUTE_INTS, FP_DTYPE_I64, tensor);
    case ONNX_FLOATS:
        return read_list(node, attribute, ONNX_ATTRIBUTE_FLOATS, FP_DTYPE_F32, tensor);
    default:
        break;
    }

    size_t count = fp_wire_count(attribute->message, ONNX_ATTRIBUTE_STRINGS);
    fp_expr length = fp_count(reader->model->exprs, count);

    tensor->type = fp_tensor_type(FP_DTYPE_STRING, attribute->type == ONNX_STRINGS, &length);
    return FP_OK;
}

static fp_status move_tensor(onnx_node *node, const onnx_attribute *attribute)
{
    onnx_tensor tensor = {0};

    FP_TRY(read_as_tensor(node, attribute, &tensor));
    return append_tensor(node, &tensor);
}

fp_status fp_onnx_fix_constant(onnx_node *node)
{
    static const struct {
        const char *name;
        onnx_attribute_type type;
    } forms[] = {
        {"value", ONNX_TENSOR},        {"sparse_value", ONNX_SPARSE_TENSOR},
        {"value_int", ONNX_INT},       {"value_ints", ONNX_INTS},
        {"value_float", ONNX_FLOAT},   {"value_floats", ONNX_FLOATS},
        {"value_string", ONNX_STRING}, {"value_strings", ONNX_STRINGS},
    };

    for (size_t i = 0; i < FP_COUNT_OF(forms); i++) {
        const onnx_attribute *attribute = fp_onnx_take(node, forms[i].name, forms[i].type);

        if (attribute)
            return move_tensor(node, attribute);
    }
    return fp_onnx_misfit(node, "it has no value");
}

fp_status fp_onnx_fix_fill_value(onnx_node *node)
{
    const onnx_attribute *value = fp_onnx_take(node, "value", ONNX_TENSOR);

    return value && node->operands.count == 1 ? move_tensor(node, value) : FP_OK;
}
