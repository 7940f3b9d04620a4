/* TypeProto, and the symbols that its sizes name. */
#include <string.h>

#include "formats/onnx/reader.h"
#include "ir/expr/parse.h"

/* Exporters give these to sizes that have nothing to do with each other (L11). */
static bool names_nothing(fp_blob name)
{
    static const char *const placeholders[] = {"", "?", "*", "-1", "none", "unk", "unknown"};

    for (size_t i = 0; i < FP_COUNT_OF(placeholders); i++)
        if (fp_same_word(name.bytes, name.size, placeholders[i]))
            return true;
    return name.size > FP_MAX_SYMBOL_LENGTH || memchr(name.bytes, '\0', name.size);
}

static fp_expr find_symbol(const fp_exprs *x, fp_blob name)
{
    char text[FP_MAX_SYMBOL_LENGTH + 1];

    memcpy(text, name.bytes, name.size);
    text[name.size] = '\0';

    uint32_t index = fp_find_symbol(x, text);

    /* Another symbol's identifier, or a name that we made up, is not what the model means. */
    if (index == FP_NONE || strcmp(fp_symbol_at(x, index)->name, text) != 0 ||
        fp_symbol_at(x, index)->origin != FP_SYMBOL_INPUT)
        return FP_UNKNOWN;
    return fp_symbol_at(x, index)->expr;
}

static size_t word_length(const char *at, const char *end)
{
    size_t length = 0;

    while (at + length < end && !strchr(" +-*/%(),", at[length]))
        length++;
    return length;
}

/* Parsing a name that is not a symbol would make it one. */
static bool mentions_only_symbols(const fp_exprs *x, fp_blob text)
{
    const char *at = text.bytes, *end = at + text.size;
    bool mentions_one = false;

    while (at < end) {
        fp_blob word = {at, word_length(at, end)};
        bool is_name = word.size > 0 && (*at < '0' || *at > '9');

        if (is_name && !fp_blob_is(word, "min") && !fp_blob_is(word, "max")) {
            if (find_symbol(x, word) == FP_UNKNOWN)
                return false;
            mentions_one = true;
        }
        at += word.size > 0 ? word.size : 1;
    }
    return mentions_one && !memchr(text.bytes, '"', text.size);
}

/* A symbol of the inputs, or arithmetic on such symbols. */
static fp_expr named_size(fp_exprs *x, fp_blob name)
{
    static const char any_step[] = "past_sequence_length + sequence_length";
    fp_expr size = find_symbol(x, name);
    size_t length;

    if (size != FP_UNKNOWN)
        return size;
    /* Optimum writes this on the mask of decoders that also take many tokens at once. */
    if (fp_blob_is(name, "past_sequence_length + 1") &&
        mentions_only_symbols(x, (fp_blob){any_step, strlen(any_step)}))
        name = (fp_blob){any_step, strlen(any_step)};
    if (!mentions_only_symbols(x, name) ||
        fp_expr_parse(x, name, FP_SYMBOL_INPUT, &size, &length, NULL) != FP_OK)
        return FP_UNKNOWN;
    return length == name.size && fp_is_known(size) ? size : FP_UNKNOWN;
}

static fp_expr read_size(onnx_reader *reader, fp_wire dim)
{
    fp_exprs *x = reader->model->exprs;
    fp_blob name = fp_wire_string(dim, ONNX_DIM_PARAM);
    fp_wire_field value;

    if (!names_nothing(name))
        return named_size(x, name);
    if (fp_wire_find(dim, ONNX_DIM_VALUE, &value) && value.value <= INT64_MAX)
        return fp_count(x, value.value);
    return FP_UNKNOWN;
}

/* Steps into a sequence or an optional, if that is what the type is. */
static bool unwrap(fp_wire *type, uint32_t container)
{
    fp_wire_field field;

    if (!fp_wire_find(*type, container, &field))
        return false;
    fp_wire_find(field.inner, ONNX_CONTAINER_ITEM, &field);
    *type = field.inner;
    return true;
}

static bool find_tensor_type(fp_wire type, fp_wire_field *tensor)
{
    return fp_wire_find(type, ONNX_TYPE_TENSOR, tensor) ||
           fp_wire_find(type, ONNX_TYPE_SPARSE_TENSOR, tensor);
}

static fp_type read_tensor_type(onnx_reader *reader, fp_wire message)
{
    fp_wire_field dtype, shape, dim;
    fp_expr dims[FP_MAX_RANK];
    int rank = 0;

    fp_wire_find(message, ONNX_TENSOR_TYPE_DTYPE, &dtype);
    if (!fp_wire_find(message, ONNX_TENSOR_TYPE_SHAPE, &shape))
        return fp_tensor_type(fp_onnx_dtype(dtype.value), FP_RANK_UNKNOWN, NULL);
    for (; rank <= FP_MAX_RANK && fp_wire_seek(&shape.inner, ONNX_SHAPE_DIM, &dim); rank++)
        if (rank < FP_MAX_RANK)
            dims[rank] = read_size(reader, dim.inner);
    return fp_tensor_type(fp_onnx_dtype(dtype.value), rank, dims);
}

fp_type fp_onnx_read_type(onnx_reader *reader, fp_wire message)
{
    bool optional = unwrap(&message, ONNX_TYPE_OPTIONAL);
    bool sequence = unwrap(&message, ONNX_TYPE_SEQUENCE);
    fp_type type = fp_unknown_type;
    fp_wire_field field;
    int64_t size;

    if (find_tensor_type(message, &field))
        type = read_tensor_type(reader, field.inner);
    else if (fp_wire_find(message, ONNX_TYPE_MAP, &field) ||
             fp_wire_find(message, ONNX_TYPE_OPAQUE, &field))
        type.container = FP_OTHER_CONTAINER;
    type.optional = optional;
    if (!sequence)
        return type;
    /* A named size may differ from item to item. */
    type.container = FP_SEQUENCE;
    for (int i = 0; i < type.rank; i++)
        if (!fp_as_int(reader->model->exprs, type.dims[i], &size))
            type.dims[i] = FP_UNKNOWN;
    return type;
}

static fp_status declare_size(fp_model *model, fp_blob name, bool words_only)
{
    if (names_nothing(name) || named_size(model->exprs, name) != FP_UNKNOWN ||
        (words_only && word_length(name.bytes, (const char *)name.bytes + name.size) < name.size))
        return FP_OK;

    const char *kept = fp_intern_string(model, name.bytes, name.size);

    FP_TRY_ALLOC(kept);
    fp_symbol(model->exprs, kept, FP_SYMBOL_INPUT);
    return fp_arena_status(&model->arena);
}

static fp_status declare_each_size(fp_model *model, fp_wire inputs, bool words_only)
{
    for (fp_wire_field field, dim; fp_wire_seek(&inputs, ONNX_GRAPH_INPUT, &field);) {
        fp_wire_find(field.inner, ONNX_VALUE_TYPE, &field);
        unwrap(&field.inner, ONNX_TYPE_OPTIONAL);
        find_tensor_type(field.inner, &field);
        fp_wire_find(field.inner, ONNX_TENSOR_TYPE_SHAPE, &field);
        while (fp_wire_seek(&field.inner, ONNX_SHAPE_DIM, &dim))
            FP_TRY(declare_size(model, fp_wire_string(dim.inner, ONNX_DIM_PARAM), words_only));
    }
    return FP_OK;
}

fp_status fp_onnx_declare_sizes(onnx_reader *reader, fp_wire inputs)
{
    /* Single words come first, so that "past + new" finds them on any input. */
    FP_TRY(declare_each_size(reader->model, inputs, true));
    return declare_each_size(reader->model, inputs, false);
}

static fp_status new_symbol(onnx_reader *reader, fp_text *name, fp_expr *symbol)
{
    fp_exprs *x = reader->model->exprs;

    while (fp_text_status(name) == FP_OK && fp_find_symbol(x, fp_text_string(name)) != FP_NONE)
        fp_text_format(name, "_%u", fp_symbol_count(x));
    FP_TRY(fp_text_status(name));
    *symbol = fp_symbol(x, fp_text_string(name), FP_SYMBOL_UNNAMED);
    return fp_arena_status(&reader->model->arena);
}

fp_status fp_onnx_name_unknown_sizes(onnx_reader *reader, fp_blob input, fp_type *type)
{
    fp_text name = {.arena = &reader->scratch};

    if (type->container == FP_SEQUENCE) {
        fp_text_format(&name, "%.*s_length", ONNX_SHOW(input));
        return new_symbol(reader, &name, &type->length);
    }
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i] != FP_UNKNOWN)
            continue;
        fp_text_clear(&name);
        fp_text_format(&name, "%.*s_dim%d", ONNX_SHOW(input), i);
        FP_TRY(new_symbol(reader, &name, &type->dims[i]));
    }
    return FP_OK;
}
