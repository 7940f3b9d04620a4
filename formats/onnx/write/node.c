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
    const fp_graph *source = w->origins.items[node->origin].graph;
    const fp_node *original = w->origins.items[node->origin].node;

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
    const onnx_origin *origin = &w->origins.items[node->origin];

    for (uint32_t slot = 0; slot < node->output_count; slot++) {
        const fp_tensor *result = fp_output(origin->graph, origin->node, slot);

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
static void spell_out_stash_type(onnx_draft *out)
{
    onnx_mark mark = fp_draft_open(out, ONNX_NODE_ATTRIBUTE);

    fp_draft_string(out, ONNX_ATTRIBUTE_NAME, "stash_type");
    fp_draft_number(out, ONNX_ATTRIBUTE_INT, FP_DTYPE_F32);
    fp_draft_number(out, ONNX_ATTRIBUTE_TYPE, ONNX_INT);
    fp_draft_close(out, mark);
}

/* Which of the node's bodies to write for an attribute, if that was rewritten; else FP_NONE. The
 * branch that is taken stands in for one that cannot run, as in branches.c. */
static uint32_t rewritten_body(const fp_node *node, fp_blob attribute)
{
    for (uint32_t i = 0; node->op != FP_OP_CALL && i < fp_body_count(node); i++) {
        uint32_t written = node->extra->bodies[i]->cannot_run ? !i : i;

        if (fp_blob_is(attribute, fp_onnx_body_name(node->op, (int)i)))
            return node->extra->bodies[written]->is_rewritten ? written : FP_NONE;
    }
    return FP_NONE;
}

static fp_status write_attribute(onnx_writer *w, onnx_draft *out, const fp_node *node,
                                 const fp_wire_field *attribute, fp_blob whole,
                                 bool *has_stash_type)
{
    const onnx_origin *origin = &w->origins.items[node->origin];
    fp_wire fields = attribute->inner;
    fp_blob name = fp_wire_string(fields, ONNX_ATTRIBUTE_NAME);
    uint32_t body = rewritten_body(node, name);
    fp_wire_field field;
    bool is_given;

    if (body == FP_NONE) {
        FP_TRY(fp_onnx_copy_attribute(w, out, origin, attribute, whole, &is_given));
        *has_stash_type |= is_given && fp_blob_is(name, "stash_type");
        return FP_OK;
    }
    if (!fp_blob_is(name, fp_onnx_body_name(node->op, (int)body)))
        FP_TRY(fp_onnx_count_stand_in(w, origin->node->extra->bodies[body]->source.size));

    onnx_mark mark = fp_draft_open(out, ONNX_NODE_ATTRIBUTE);

    for (bool is_written = false; fp_onnx_next_whole(w, &fields, &field, &whole);) {
        if (field.tag != ONNX_ATTRIBUTE_GRAPH && field.tag != ONNX_ATTRIBUTE_REFERENCE) {
            fp_draft_bytes(out, whole);
        } else if (!is_written) {
            onnx_mark graph = fp_draft_open(out, ONNX_ATTRIBUTE_GRAPH);

            FP_TRY(fp_onnx_write_body(w, out, node, body));
            fp_draft_close(out, graph);
            is_written = true;
        }
    }
    fp_draft_close(out, mark);
    return FP_OK;
}

static fp_status copy_node(onnx_writer *w, const onnx_block *block, const fp_node *node)
{
    fp_wire source = w->origins.items[node->origin].message;
    uint32_t inputs = 0, outputs = 0;
    bool has_stash_type = false;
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
        else if (field.tag == ONNX_NODE_ATTRIBUTE)
            FP_TRY(write_attribute(w, block->out, node, &field, whole, &has_stash_type));
        else if (field.tag == ONNX_NODE_NAME && !block->is_function && *node->name)
            fp_draft_string(block->out, field.tag, node->name);
        else if (field.tag != ONNX_NODE_NAME && (!block->is_function || !is_note))
            FP_TRY(fp_onnx_copy_field(w, block->out, ONNX_IN_NODE, &field, whole));
    }
    if (block->is_function && !has_stash_type &&
        (node->op == FP_OP_LAYER_NORM || node->op == FP_OP_RMS_NORM))
        spell_out_stash_type(block->out);
    return FP_OK;
}

static fp_status write_call(onnx_writer *w, const onnx_block *block, const fp_node *node)
{
    onnx_draft *out = block->out;
    const char *domain = ((const fp_call_params *)node->params)->domain;
    const onnx_new_function *function;

    FP_TRY(fp_onnx_define_function(w, node, &function));
    FP_TRY(fp_onnx_import(w, domain, FP_FUSED_DOMAIN_VERSION));
    fp_draft_string(out, ONNX_NODE_OP_TYPE, function->name);
    if (fp_is_generated_domain(domain))
        fp_onnx_write_original(w, block, node, function);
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
    return node->op == FP_OP_CALL ? write_call(w, block, node)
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
