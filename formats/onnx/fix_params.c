/* Defaults that differ from an op kind's, and attributes that choose the kind. */
#include "formats/onnx/attribute.h"
#include "formats/onnx/fixes.h"
#include "formats/onnx/operators.h"

#include <string.h>

/* Accounts for a string attribute if it is this word. */
static bool take_word(onnx_node *node, const char *name, const char *word)
{
    const onnx_attribute *attribute = fp_onnx_find_attribute(node, name);

    return attribute && fp_blob_is(fp_wire_rest(attribute->value.inner), word) &&
           fp_onnx_take(node, name, ONNX_STRING);
}

static fp_status default_to_f32(onnx_node *node, const char *name)
{
    const fp_field *field = fp_find_field(node->op, name, strlen(name));

    FP_FIELD_OF(fp_dtype, field, &node->params) = FP_DTYPE_F32;
    return FP_OK;
}

fp_status fp_onnx_fix_dtype_f32(onnx_node *node)
{
    return default_to_f32(node, "dtype");
}

fp_status fp_onnx_fix_stash_f32(onnx_node *node)
{
    return default_to_f32(node, "stash_type");
}

fp_status fp_onnx_fix_skip_norm(onnx_node *node)
{
    node->params.norm_params.epsilon = 1e-12F;
    return fp_onnx_fix_stash_f32(node);
}

fp_status fp_onnx_fix_leaky_relu(onnx_node *node)
{
    node->params.alpha_params.alpha = 0.01F;
    return FP_OK;
}

fp_status fp_onnx_fix_quick_gelu(onnx_node *node)
{
    node->params.alpha_params.alpha = 1.702F;
    return FP_OK;
}

/* To the IR, a scale of 0 is the default one. */
fp_status fp_onnx_fix_attention(onnx_node *node)
{
    const onnx_attribute *scale = fp_onnx_find_attribute(node, "scale");

    if (scale && fp_wire_float(scale->value.value) == 0)
        return fp_onnx_misfit(node, "its scale is 0");
    return FP_OK;
}

fp_status fp_onnx_fix_causal(onnx_node *node)
{
    node->params.attention_params.is_causal = true;
    return FP_OK;
}

/* L13 */
fp_status fp_onnx_fix_flattening(onnx_node *node)
{
    node->params.softmax_params = (fp_softmax_params){.axis = 1, .flatten = true};
    return FP_OK;
}

fp_status fp_onnx_fix_training_by_outputs(onnx_node *node)
{
    node->params.batch_norm_params.training_mode = node->outputs.count > 1;
    return FP_OK;
}

/* Scan's first input in opset 8, the sequences' lengths, is an operand only if it is given. */
fp_status fp_onnx_fix_batched_scan(onnx_node *node)
{
    node->params.scan_params.batched = true;
    if (node->operands.count > 0 && node->operands.items[0] == FP_NONE) {
        node->operands.items++;
        node->operands.count--;
    }
    return FP_OK;
}

fp_status fp_onnx_fix_gelu(onnx_node *node)
{
    if (take_word(node, "approximate", "tanh"))
        node->op = FP_OP_GELU_TANH;
    take_word(node, "approximate", "none");
    return FP_OK;
}

fp_status fp_onnx_fix_trilu(onnx_node *node)
{
    if (fp_onnx_take_int(node, "upper", 1) == 0)
        node->op = FP_OP_TRIL;
    return FP_OK;
}

fp_status fp_onnx_fix_swiglu(onnx_node *node)
{
    fp_onnx_take_if(node, "alpha", 1);

    const onnx_attribute *alpha = fp_onnx_find_attribute(node, "alpha");

    if (alpha && !alpha->taken && fp_onnx_take(node, "alpha", ONNX_FLOAT))
        node->op = FP_OP_GATED_UNIT;
    return FP_OK;
}

fp_status fp_onnx_fix_onesided(onnx_node *node)
{
    node->params.fourier_params.onesided = true;
    return FP_OK;
}

fp_status fp_onnx_fix_channels_first(onnx_node *node)
{
    fp_onnx_take_if(node, "channels_last", 0);
    return FP_OK;
}

/* The type of an empty optional becomes the annotation of its output. */
fp_status fp_onnx_fix_optional(onnx_node *node)
{
    const onnx_attribute *attribute = fp_onnx_take(node, "type", ONNX_TYPE_PROTO);
    onnx_scope *scope = node->scope;

    if (!attribute || node->operands.count > 0 || node->outputs.count != 1 ||
        node->outputs.items[0] == FP_NONE)
        return FP_OK;

    fp_type type = fp_onnx_read_type(scope->reader, attribute->value.inner);

    type.optional = true;
    scope->graph->tensors.items[node->outputs.items[0]].declared =
        fp_intern_type(scope->reader->model, &type);
    return FP_OK;
}

fp_status fp_onnx_fix_range(onnx_node *node)
{
    fp_onnx_take_if(node, "stash_type", FP_DTYPE_F32);
    return FP_OK;
}

/* The seed matters only in training, and then the node is never merged or moved (L17). */
fp_status fp_onnx_fix_dropout_seed(onnx_node *node)
{
    fp_onnx_take(node, "seed", ONNX_INT);
    return FP_OK;
}

fp_status fp_onnx_fix_quantized_matmul(onnx_node *node)
{
    fp_onnx_take_if(node, "weight_prepacked", 0);
    fp_onnx_take_if(node, "transB", 1);
    fp_onnx_take_if(node, "training_mode", 0);
    return FP_OK;
}

fp_status fp_onnx_fix_causal_conv(onnx_node *node)
{
    node->params.causal_conv_params = (fp_causal_conv_params){
        .use_silu = take_word(node, "activation", "silu") || take_word(node, "activation", "swish"),
    };
    take_word(node, "activation", "none");
    fp_onnx_take_if(node, "dilation", 1);
    fp_onnx_take_if(node, "ndim", 1);
    return fp_onnx_fix_channels_first(node);
}

/* The standard operator has no attribute that could change a shape, other than its dilation. */
fp_status fp_onnx_fix_dilated_conv(onnx_node *node)
{
    int64_t dilation = fp_onnx_take_int(node, "dilation", 1);

    if (dilation == 1)
        return fp_onnx_fix_causal_conv(node);
    node->op = FP_OP_DILATED_CAUSAL_CONV;
    node->params.dilation_params.dilation = dilation;
    fp_onnx_take(node, "activation", ONNX_STRING);
    return FP_OK;
}

fp_status fp_onnx_fix_grouped_matmul(onnx_node *node)
{
    node->params.matmul_params.trans_b = fp_onnx_take_int(node, "transB", 0) != 0;
    return FP_OK;
}

fp_status fp_onnx_fix_gemm(onnx_node *node)
{
    if (node->operands.count < 3) {
        node->op = FP_OP_MATMUL;
        fp_onnx_take(node, "beta", ONNX_FLOAT);
    }
    return FP_OK;
}

/* ONNX Runtime names an epilogue by its standard operator. */
static void take_activation(onnx_node *node, fp_op *kind)
{
    const onnx_attribute *attribute = fp_onnx_find_attribute(node, "activation");
    onnx_scope newest = {
        .reader = node->scope->reader,
        .opsets.version[ONNX_DOMAIN_DEFAULT] = INT64_MAX,
    };

    if (!attribute)
        return;

    onnx_callee name = {.type = fp_wire_rest(attribute->value.inner)};
    const onnx_operator *row = fp_onnx_find_operator(&newest, name);

    if (row && fp_op_is(row->op, FP_TRAIT_ACTIVATION) &&
        fp_onnx_take(node, "activation", ONNX_STRING))
        *kind = row->op;
}

fp_status fp_onnx_fix_fused_conv(onnx_node *node)
{
    take_activation(node, &node->params.window_params.activation);
    return FP_OK;
}

fp_status fp_onnx_fix_fused_gemm(onnx_node *node)
{
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    fp_matmul_params *params = &node->params.matmul_params;
    double *values = FP_NEW(&node->scratch, double, FP_COUNT_OF(names));

    FP_TRY_ALLOC(values);
    take_activation(node, &params->activation);
    params->activation_params.items = values;
    for (size_t i = 0; i < FP_COUNT_OF(names); i++) {
        const onnx_attribute *attribute = fp_onnx_take(node, names[i], ONNX_FLOAT);

        if (attribute)
            values[params->activation_params.count++] = fp_wire_float(attribute->value.value);
    }
    return FP_OK;
}
