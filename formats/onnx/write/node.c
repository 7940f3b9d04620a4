/* NodeProto: a node of the source under its new names, or a new one. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/onnx/write/writer.h"

void fp_onnx_write_value(const onnx_block *block, uint32_t tag, uint32_t tensor)
{
    char number[16];

    if (tensor == FP_NONE) {
        fp_draft_string(block->out, tag, "");
    } else if (block->numbers_values) {
        snprintf(number, sizeof number, "v%" PRIu32, tensor);
        fp_draft_string(block->out, tag, number);
    } else {
        fp_draft_string(block->out, tag, block->graph->tensors.items[tensor].name);
    }
}

/* What the node now reads where its original read `name`. The reader moves the operands of a few
 * operators, so the input's position is only where the search starts. */
static uint32_t renamed_input(const onnx_writer *w, const fp_node *node, fp_blob name,
                              uint32_t position)
{
    const fp_graph *source = w->loaded->graph;
    const fp_node *original = &source->nodes.items[node->origin];

    for (uint32_t i = 0; name.size > 0 && i < original->operand_count; i++) {
        uint32_t slot = (position + i) % original->operand_count;
        const fp_tensor *operand = fp_input(source, original, slot);

        if (operand && fp_blob_is(name, operand->name))
            return node->inputs[slot];
    }
    return FP_NONE;
}

/* The operand or result that the original called `name`, or FP_NONE. */
static uint32_t renamed_value(const onnx_writer *w, const fp_node *node, fp_blob name)
{
    const fp_graph *source = w->loaded->graph;

    for (uint32_t slot = 0; slot < node->output_count; slot++) {
        const fp_tensor *result = fp_output(source, &source->nodes.items[node->origin], slot);

        if (result && fp_blob_is(name, result->name))
            return node->outputs[slot];
    }
    return renamed_input(w, node, name, 0);
}

static void copy_sharding(onnx_writer *w, const onnx_block *block, const fp_node *node,
                          fp_wire spec)
{
    onnx_mark mark = fp_draft_open(block->out, ONNX_DEVICES_SHARDING);
    fp_wire_field field;

    for (fp_blob whole; fp_onnx_next_whole(w, &spec, &field, &whole);) {
        uint32_t tensor = field.tag == ONNX_SHARDING_TENSOR
                              ? renamed_value(w, node, fp_wire_rest(field.inner))
                              : FP_NONE;

        if (tensor == FP_NONE)
            fp_draft_bytes(block->out, whole);
        else
            fp_onnx_write_value(block, field.tag, tensor);
    }
    fp_draft_close(block->out, mark);
}

static void copy_devices(onnx_writer *w, const onnx_block *block, const fp_node *node,
                         fp_wire configuration)
{
    onnx_mark mark = fp_draft_open(block->out, ONNX_NODE_DEVICES);
    fp_wire_field field;

    for (fp_blob whole; fp_onnx_next_whole(w, &configuration, &field, &whole);) {
        if (field.tag == ONNX_DEVICES_SHARDING)
            copy_sharding(w, block, node, field.inner);
        else
            fp_draft_bytes(block->out, whole);
    }
    fp_draft_close(block->out, mark);
}

/* ONNX Runtime's own norms crash it when a function has them without this attribute. */
static void spell_out_stash_type(onnx_draft *out, fp_wire node)
{
    for (fp_wire_field attribute; fp_wire_seek(&node, ONNX_NODE_ATTRIBUTE, &attribute);)
        if (fp_blob_is(fp_wire_string(attribute.inner, ONNX_ATTRIBUTE_NAME), "stash_type"))
            return;

    onnx_mark mark = fp_draft_open(out, ONNX_NODE_ATTRIBUTE);

    fp_draft_string(out, ONNX_ATTRIBUTE_NAME, "stash_type");
    fp_draft_number(out, ONNX_ATTRIBUTE_INT, FP_DTYPE_F32);
    fp_draft_number(out, ONNX_ATTRIBUTE_TYPE, ONNX_INT);
    fp_draft_close(out, mark);
}

static fp_status copy_node(onnx_writer *w, const onnx_block *block, const fp_node *node)
{
    fp_wire source = w->source_nodes.items[node->origin];
    uint32_t inputs = 0, outputs = 0;
    fp_wire_field field;

    for (fp_blob whole; fp_onnx_next_whole(w, &source, &field, &whole);) {
        fp_blob text = fp_wire_rest(field.inner);
        bool is_note = field.tag == ONNX_NODE_DOC_STRING || field.tag == ONNX_NODE_METADATA;

        /* ONNX Runtime forgives a model that does not import its domain, but not a function. */
        if (field.tag == ONNX_NODE_DOMAIN && fp_onnx_domain(text) == ONNX_DOMAIN_MICROSOFT)
            FP_TRY(fp_onnx_import(w, "com.microsoft", 1));
        if (field.tag == ONNX_NODE_INPUT)
            fp_onnx_write_value(block, field.tag, renamed_input(w, node, text, inputs++));
        else if (field.tag == ONNX_NODE_OUTPUT)
            fp_onnx_write_value(block, field.tag, node->outputs[outputs++]);
        else if (field.tag == ONNX_NODE_DEVICES)
            copy_devices(w, block, node, field.inner);
        else if (field.tag == ONNX_NODE_NAME ? !block->is_function && *node->name
                                             : !block->is_function || !is_note)
            FP_TRY(fp_onnx_copy_field(w, block->out, ONNX_IN_NODE, &field, whole));
    }
    if (block->is_function && (node->op == FP_OP_LAYER_NORM || node->op == FP_OP_RMS_NORM))
        spell_out_stash_type(block->out, w->source_nodes.items[node->origin]);
    return FP_OK;
}

static fp_status write_call(onnx_writer *w, onnx_draft *out, const fp_node *node)
{
    const char *domain = ((const fp_call_params *)node->params)->domain;
    const onnx_new_function *function;

    FP_TRY(fp_onnx_define_function(w, node, &function));
    FP_TRY(fp_onnx_import(w, domain, FP_FUSED_DOMAIN_VERSION));
    fp_draft_string(out, ONNX_NODE_OP_TYPE, function->name);
    if (fp_is_generated_domain(domain))
        fp_onnx_write_original(w, out, node, function);
    fp_draft_string(out, ONNX_NODE_DOMAIN, domain);
    return FP_OK;
}

static fp_status write_new_node(onnx_writer *w, const onnx_block *block, const fp_node *node)
{
    for (uint32_t i = 0; i < node->operand_count; i++) {
        uint32_t operand = node->inputs[i];

        if (operand != FP_NONE && block->graph->tensors.items[operand].role == FP_ROLE_LITERAL)
            return fp_fail(w->error, FP_ERR_INTERNAL,
                           "a new %s has a literal operand, where ONNX needs a weight",
                           node->label);
        fp_onnx_write_value(block, ONNX_NODE_INPUT, fp_onnx_exported_input(w, node, i));
    }
    for (uint32_t i = 0; i < node->output_count; i++)
        fp_onnx_write_value(block, ONNX_NODE_OUTPUT, node->outputs[i]);
    if (!block->is_function && *node->name)
        fp_draft_string(block->out, ONNX_NODE_NAME, node->name);
    return node->op == FP_OP_CALL ? write_call(w, block->out, node)
                                  : fp_onnx_export_operator(w, block->out, node);
}

fp_status fp_onnx_write_nodes(onnx_writer *w, const onnx_block *block, uint32_t tag)
{
    const fp_graph *graph = block->graph;

    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const fp_node *node = &graph->nodes.items[graph->order[i]];
        onnx_mark mark = fp_draft_open(block->out, tag);

        FP_TRY((node->origin == FP_NONE ? write_new_node : copy_node)(w, block, node));
        fp_draft_close(block->out, mark);
    }
    return FP_OK;
}
