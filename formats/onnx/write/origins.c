/* Where the source has each of its nodes, in subgraphs and functions too. The recursion is bounded
 * by FP_MAX_NESTING. */
#include "formats/onnx/write/writer.h"

/* In the order in which the reader numbers them. */
static fp_status list_nodes(onnx_writer *w, const fp_graph *graph, fp_wire message, uint32_t tag,
                            uint32_t call)
{
    const fp_node *node = graph->nodes.items;
    fp_wire_field field;

    for (fp_blob whole; fp_onnx_next_whole(w, &message, &field, &whole);)
        if (field.tag == tag)
            FP_TRY(
                FP_PUSH(w->arena, &w->origins, ((onnx_origin){field.inner, graph, node++, call})));
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        node = &graph->nodes.items[n];
        for (uint32_t i = 0; i < fp_body_count(node); i++) {
            const fp_graph *body = node->extra->bodies[i];
            bool is_call = node->op == FP_OP_CALL;

            FP_TRY(list_nodes(w, body, fp_wire_over(body->source, &w->fault),
                              is_call ? ONNX_FUNCTION_NODE : ONNX_GRAPH_NODE,
                              is_call ? node->origin : call));
        }
    }
    return FP_OK;
}

fp_status fp_onnx_list_origins(onnx_writer *w, fp_wire message)
{
    return list_nodes(w, w->loaded->graph, message, ONNX_GRAPH_NODE, FP_NONE);
}

static bool resolve(onnx_writer *w, uint32_t call, fp_wire *attribute);

/* The first attribute of that name which has a value. `call` is around the message. */
static bool find_value(onnx_writer *w, fp_wire message, uint32_t tag, fp_blob name, uint32_t call,
                       fp_wire *value)
{
    for (fp_wire_field field; fp_wire_seek(&message, tag, &field);) {
        *value = field.inner;
        if (fp_blobs_equal(fp_wire_string(*value, ONNX_ATTRIBUTE_NAME), name) &&
            resolve(w, call, value))
            return true;
    }
    return false;
}

/* Replaces a reference by the call's attribute, else by its function's default. */
static bool resolve(onnx_writer *w, uint32_t call, fp_wire *attribute)
{
    fp_blob name = fp_wire_string(*attribute, ONNX_ATTRIBUTE_REFERENCE);

    if (name.size == 0 || call == FP_NONE)
        return true;

    const onnx_origin *caller = &w->origins.items[call];
    fp_wire function = fp_wire_over(caller->node->extra->bodies[0]->source, &w->fault);

    return find_value(w, caller->message, ONNX_NODE_ATTRIBUTE, name, caller->call, attribute) ||
           find_value(w, function, ONNX_FUNCTION_DEFAULT_ATTRIBUTE, name, caller->call, attribute);
}

fp_status fp_onnx_copy_attribute(onnx_writer *w, onnx_draft *out, const onnx_origin *origin,
                                 const fp_wire_field *field, fp_blob whole, bool *is_given)
{
    fp_wire own = field->inner, value = own;
    fp_wire_field part;

    *is_given = resolve(w, origin->call, &value);
    if (!*is_given)
        return FP_OK;
    if (value.at == own.at)
        return fp_onnx_copy_field(w, out, ONNX_IN_NODE, field, whole);

    onnx_mark mark = fp_draft_open(out, ONNX_NODE_ATTRIBUTE);

    while (fp_onnx_next_whole(w, &own, &part, &whole))
        if (part.tag == ONNX_ATTRIBUTE_NAME)
            fp_draft_bytes(out, whole);
    while (fp_onnx_next_whole(w, &value, &part, &whole))
        if (part.tag != ONNX_ATTRIBUTE_NAME)
            FP_TRY(fp_onnx_copy_field(w, out, ONNX_IN_ATTRIBUTE, &part, whole));
    fp_draft_close(out, mark);
    return FP_OK;
}
