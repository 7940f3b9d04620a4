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
        else if (field.tag == ONNX_NODE_NAME ? !block->is_function && *node->name
                                             : !block->is_function || !is_note)
            FP_TRY(fp_onnx_copy_field(w, block->out, ONNX_IN_NODE, &field, whole));
    }
    return FP_OK;
}

static fp_status write_call(onnx_writer *w, onnx_draft *out, const fp_node *node)
{
    const char *domain = ((const fp_call_params *)node->params)->domain, *name;

    FP_TRY(fp_onnx_define_function(w, node, &name));
    fp_draft_string(out, ONNX_NODE_OP_TYPE, name);
    fp_draft_string(out, ONNX_NODE_DOMAIN, domain);
    return fp_onnx_import(w, domain, FP_FUSED_DOMAIN_VERSION);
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
