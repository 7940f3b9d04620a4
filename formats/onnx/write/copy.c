/* Copies parts of the source. It descends only to find tensors, whose data may be external. */
#include "formats/onnx/write/writer.h"

/* A graph, a node and an attribute for each level of subgraphs. */
enum { MAX_DEPTH = 3 * (FP_MAX_NESTING + 2) };

static const struct {
    onnx_place outer;
    uint32_t tag;
    onnx_place inner;
} ways_to_tensors[] = {
    {ONNX_IN_MODEL, ONNX_MODEL_GRAPH, ONNX_IN_GRAPH},
    {ONNX_IN_MODEL, ONNX_MODEL_FUNCTION, ONNX_IN_FUNCTION},
    {ONNX_IN_MODEL, ONNX_MODEL_TRAINING, ONNX_IN_TRAINING},
    {ONNX_IN_TRAINING, ONNX_TRAINING_INITIALIZATION, ONNX_IN_GRAPH},
    {ONNX_IN_TRAINING, ONNX_TRAINING_ALGORITHM, ONNX_IN_GRAPH},
    {ONNX_IN_FUNCTION, ONNX_FUNCTION_NODE, ONNX_IN_NODE},
    {ONNX_IN_FUNCTION, ONNX_FUNCTION_DEFAULT_ATTRIBUTE, ONNX_IN_ATTRIBUTE},
    {ONNX_IN_GRAPH, ONNX_GRAPH_NODE, ONNX_IN_NODE},
    {ONNX_IN_GRAPH, ONNX_GRAPH_INITIALIZER, ONNX_IN_TENSOR},
    {ONNX_IN_GRAPH, ONNX_GRAPH_SPARSE_INITIALIZER, ONNX_IN_SPARSE},
    {ONNX_IN_NODE, ONNX_NODE_ATTRIBUTE, ONNX_IN_ATTRIBUTE},
    {ONNX_IN_ATTRIBUTE, ONNX_ATTRIBUTE_TENSOR, ONNX_IN_TENSOR},
    {ONNX_IN_ATTRIBUTE, ONNX_ATTRIBUTE_TENSORS, ONNX_IN_TENSOR},
    {ONNX_IN_ATTRIBUTE, ONNX_ATTRIBUTE_GRAPH, ONNX_IN_GRAPH},
    {ONNX_IN_ATTRIBUTE, ONNX_ATTRIBUTE_GRAPHS, ONNX_IN_GRAPH},
    {ONNX_IN_ATTRIBUTE, ONNX_ATTRIBUTE_SPARSE_TENSOR, ONNX_IN_SPARSE},
    {ONNX_IN_ATTRIBUTE, ONNX_ATTRIBUTE_SPARSE_TENSORS, ONNX_IN_SPARSE},
    {ONNX_IN_SPARSE, ONNX_SPARSE_VALUES, ONNX_IN_TENSOR},
    {ONNX_IN_SPARSE, ONNX_SPARSE_INDICES, ONNX_IN_TENSOR},
};

/* 0 when the field holds no tensor. */
static onnx_place place_within(onnx_place outer, uint32_t tag)
{
    for (size_t i = 0; i < FP_COUNT_OF(ways_to_tensors); i++)
        if (ways_to_tensors[i].outer == outer && ways_to_tensors[i].tag == tag)
            return ways_to_tensors[i].inner;
    return 0;
}

fp_blob fp_onnx_initializer_name(const fp_wire_field *field)
{
    fp_wire_field tensor = *field;

    if (field->tag == ONNX_GRAPH_SPARSE_INITIALIZER)
        fp_wire_find(field->inner, ONNX_SPARSE_VALUES, &tensor);
    return fp_wire_string(tensor.inner, ONNX_TENSOR_NAME);
}

fp_status fp_onnx_name_initializers(onnx_writer *w, fp_wire graph, fp_pool *names)
{
    fp_wire_field field;

    for (fp_blob whole; fp_onnx_next_whole(w, &graph, &field, &whole);) {
        if (field.tag == ONNX_GRAPH_INITIALIZER || field.tag == ONNX_GRAPH_SPARSE_INITIALIZER) {
            fp_blob name = fp_onnx_initializer_name(&field);

            fp_pool_intern(w->arena, names, name.bytes, name.size);
        }
    }
    return fp_arena_status(w->arena);
}

static fp_status copy_field(onnx_writer *w, onnx_draft *out, onnx_place place,
                            const fp_wire_field *field, fp_blob whole, int depth);

static fp_status copy_message(onnx_writer *w, onnx_draft *out, onnx_place place, fp_wire message,
                              int depth)
{
    bool drops_inputs = place == ONNX_IN_GRAPH && fp_onnx_frees_initializers(w);
    fp_pool stored = {0};
    fp_wire_field field;

    if (depth > MAX_DEPTH)
        return fp_fail(w->error, FP_ERR_LIMIT,
                       "subgraphs are nested more than %d deep; export the model with fewer levels",
                       FP_MAX_NESTING);
    if (drops_inputs)
        FP_TRY(fp_onnx_name_initializers(w, message, &stored));
    for (fp_blob whole; fp_onnx_next_whole(w, &message, &field, &whole);)
        if (!drops_inputs || field.tag != ONNX_GRAPH_INPUT ||
            !fp_onnx_pool_has(&stored, fp_wire_string(field.inner, ONNX_VALUE_NAME)))
            FP_TRY(copy_field(w, out, place, &field, whole, depth));
    return FP_OK;
}

static fp_status copy_field(onnx_writer *w, onnx_draft *out, onnx_place place,
                            const fp_wire_field *field, fp_blob whole, int depth)
{
    onnx_place inner = place_within(place, field->tag);

    /* ONNX Runtime takes "ai.onnx" for the default domain everywhere but in a function. */
    if (place == ONNX_IN_NODE && field->tag == ONNX_NODE_DOMAIN && w->is_in_function &&
        fp_onnx_domain(fp_wire_rest(field->inner)) == ONNX_DOMAIN_DEFAULT)
        return FP_OK;
    if (!inner) {
        fp_draft_bytes(out, whole);
        return FP_OK;
    }

    onnx_mark mark = fp_draft_open(out, field->tag);
    fp_wire message = field->inner;

    if (inner == ONNX_IN_GRAPH)
        FP_TRY(fp_onnx_choose_subgraph(w, &message));
    FP_TRY(inner == ONNX_IN_TENSOR ? fp_onnx_copy_tensor(w, out, message, place == ONNX_IN_GRAPH)
                                   : copy_message(w, out, inner, message, depth + 1));
    fp_draft_close(out, mark);
    return FP_OK;
}

fp_status fp_onnx_copy_field(onnx_writer *w, onnx_draft *out, onnx_place place,
                             const fp_wire_field *field, fp_blob whole)
{
    return copy_field(w, out, place, field, whole, 0);
}

static fp_blob first_location(onnx_place place, fp_wire message, int depth)
{
    fp_blob location = {"", 0};

    if (place == ONNX_IN_TENSOR)
        return fp_onnx_read_extent(message).location;
    for (fp_wire_field field;
         location.size == 0 && depth <= MAX_DEPTH && fp_wire_next(&message, &field);) {
        onnx_place inner = place_within(place, field.tag);

        if (inner)
            location = first_location(inner, field.inner, depth + 1);
    }
    return location;
}

fp_blob fp_onnx_first_location(fp_wire model)
{
    return first_location(ONNX_IN_MODEL, model, 0);
}
