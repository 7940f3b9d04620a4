/* TensorProto. A large tensor is only located; a small one is decoded, whatever its encoding. */
#include <string.h>

#include "base/file.h"
#include "formats/onnx/external.h"
#include "formats/onnx/reader.h"

/* More than FP_MAX_VALUES, for the sizes of a Split into many parts. */
enum { MAX_DECODED_ELEMENTS = 1024 };

/* UINT64_MAX when it is not known, or does not fit. */
static uint64_t element_count(onnx_reader *reader, const fp_type *type)
{
    uint64_t count;
    fp_exprs *x = reader->model->exprs;

    return fp_as_count(x, fp_elements(x, type), &count) ? count : UINT64_MAX;
}

static uint64_t byte_count(onnx_reader *reader, const fp_type *type)
{
    uint64_t count;
    fp_exprs *x = reader->model->exprs;

    return fp_as_count(x, fp_type_bytes(x, type), &count) ? count : UINT64_MAX;
}

static fp_status read_dims(onnx_reader *reader, fp_wire message, uint32_t tag, onnx_tensor *tensor)
{
    fp_wire_list list = {message, tag};
    fp_expr dims[FP_MAX_RANK];
    int rank = 0;

    for (uint64_t size; rank <= FP_MAX_RANK && fp_wire_list_next(&list, &size); rank++) {
        if (size > INT64_MAX)
            return fp_fail(reader->error, FP_ERR_FORMAT,
                           "the tensor '%.*s' has a negative size; download or export the model "
                           "again",
                           ONNX_SHOW(tensor->name));
        if (rank < FP_MAX_RANK)
            dims[rank] = fp_count(reader->model->exprs, size);
    }
    tensor->type = fp_tensor_type(tensor->type.dtype, rank, dims);
    fp_onnx_check_rank(reader, tensor->name, &tensor->type);
    return FP_OK;
}

/* Where a tensor without raw_data keeps its elements. */
static uint32_t typed_field(fp_dtype dtype)
{
    switch (dtype) {
    case FP_DTYPE_F32:
    case FP_DTYPE_C64:
        return ONNX_TENSOR_FLOAT_DATA;
    case FP_DTYPE_F64:
    case FP_DTYPE_C128:
        return ONNX_TENSOR_DOUBLE_DATA;
    case FP_DTYPE_I64:
        return ONNX_TENSOR_INT64_DATA;
    case FP_DTYPE_U32:
    case FP_DTYPE_U64:
        return ONNX_TENSOR_UINT64_DATA;
    default:
        return ONNX_TENSOR_INT32_DATA;
    }
}

/* How many bytes of the packed tensor one number of the list stands for. Elements smaller than a
 * byte are packed there too. */
static size_t number_width(fp_dtype dtype, uint32_t tag)
{
    if ((tag & 7) == FP_WIRE_VARINT)
        return (fp_dtype_bits(dtype) + 7) / 8;
    return (tag & 7) == FP_WIRE_FIXED32 ? 4 : 8;
}

/* A list of floats that is packed in one piece is the payload as it stands. */
static const void *packed_floats(fp_wire message, uint32_t tag, uint64_t size)
{
    fp_wire_field field;

    if ((tag & 7) == FP_WIRE_VARINT)
        return NULL;
    while (fp_wire_next(&message, &field) && field.tag != tag)
        if (field.tag == fp_wire_packed_tag(tag))
            return field.value == size ? field.inner.at : NULL;
    return NULL;
}

fp_status fp_onnx_read_elements(onnx_reader *reader, fp_wire message, uint32_t tag,
                                onnx_tensor *tensor)
{
    fp_wire_list list = {message, tag};
    uint64_t size = byte_count(reader, &tensor->type), number;
    size_t width = number_width(tensor->type.dtype, tag);

    tensor->payload = (fp_payload){.bytes = packed_floats(message, tag, size), .size = size};
    if (tensor->payload.bytes || element_count(reader, &tensor->type) > MAX_DECODED_ELEMENTS ||
        fp_wire_list_count(list) * width != size)
        return FP_OK;

    uint8_t *bytes = FP_NEW(&reader->model->arena, uint8_t, size);

    FP_TRY_ALLOC(bytes);
    tensor->payload.bytes = bytes;
    for (; fp_wire_list_next(&list, &number); bytes += width)
        fp_wire_store(number, bytes, width);
    return FP_OK;
}

/* UINT64_MAX, which lies in no file, unless it is a number. */
static uint64_t parse_offset(fp_blob text)
{
    const char *digits = text.bytes;
    uint64_t value = 0;

    for (size_t i = 0; i < text.size; i++)
        if (digits[i] < '0' || digits[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digits[i] - '0', &value))
            return UINT64_MAX;
    return value;
}

onnx_extent fp_onnx_read_extent(fp_wire tensor)
{
    onnx_extent extent = {{"", 0}};

    for (fp_wire_field entry; fp_wire_seek(&tensor, ONNX_TENSOR_EXTERNAL_DATA, &entry);) {
        fp_blob key = fp_wire_string(entry.inner, ONNX_ENTRY_KEY);
        fp_blob value = fp_wire_string(entry.inner, ONNX_ENTRY_VALUE);

        if (fp_blob_is(key, "location"))
            extent.location = value;
        else if (fp_blob_is(key, "offset"))
            extent.offset = parse_offset(value);
        else if (fp_blob_is(key, "length"))
            extent.length = parse_offset(value);
    }
    return extent;
}

/* Planning needs no weight file, but a shape may depend on a small tensor in one. */
static fp_status fetch_external(onnx_reader *reader, onnx_tensor *tensor)
{
    fp_model *model = reader->model;
    void *bytes = FP_NEW(&model->arena, uint8_t, tensor->payload.size);
    fp_error failure;

    FP_TRY_ALLOC(bytes);
    if (fp_external_read(model->name, &tensor->payload, bytes, &failure) == FP_OK) {
        tensor->payload.bytes = bytes;
    } else if (tensor->type.dtype == FP_DTYPE_I64 && !reader->warned_of_external) {
        reader->warned_of_external = true;
        fp_model_warn(model, "sizes that depend on '%.*s' are not known: %s",
                      ONNX_SHOW(tensor->name), failure.message);
    }
    return FP_OK;
}

static fp_status locate_external(onnx_reader *reader, fp_wire message, onnx_tensor *tensor)
{
    fp_model *model = reader->model;
    onnx_extent extent = fp_onnx_read_extent(message);

    tensor->payload.location = fp_intern_string(model, extent.location.bytes, extent.location.size);
    tensor->payload.offset = extent.offset;
    FP_TRY(fp_arena_status(&model->arena));
    /* A model from memory or from a pipe has no folder. */
    if (element_count(reader, &tensor->type) > FP_MAX_VALUES ||
        model->release_source != fp_file_unmap)
        return FP_OK;
    return fetch_external(reader, tensor);
}

fp_status fp_onnx_read_tensor(onnx_reader *reader, fp_wire message, onnx_tensor *tensor)
{
    fp_wire fields = message;
    fp_blob raw = {0};
    bool is_external = false;

    *tensor = (onnx_tensor){.name = {"", 0}};
    for (fp_wire_field field; fp_wire_next(&fields, &field);) {
        if (field.tag == ONNX_TENSOR_NAME)
            tensor->name = fp_wire_rest(field.inner);
        else if (field.tag == ONNX_TENSOR_DATA_TYPE)
            tensor->type.dtype = fp_onnx_dtype(field.value);
        else if (field.tag == ONNX_TENSOR_RAW_DATA)
            raw = fp_wire_rest(field.inner);
        else if (field.tag == ONNX_TENSOR_DATA_LOCATION)
            is_external = field.value == ONNX_LOCATION_EXTERNAL;
    }
    FP_TRY(read_dims(reader, message, ONNX_TENSOR_DIMS, tensor));
    tensor->payload.size = byte_count(reader, &tensor->type);
    if (is_external)
        return locate_external(reader, message, tensor);
    if (tensor->type.dtype == FP_DTYPE_UNKNOWN || tensor->type.dtype == FP_DTYPE_STRING)
        return FP_OK;
    if (raw.size == 0)
        return fp_onnx_read_elements(reader, message, typed_field(tensor->type.dtype), tensor);
    if (raw.size == tensor->payload.size)
        tensor->payload.bytes = raw.bytes;
    else if (tensor->type.rank != FP_RANK_UNKNOWN && fp_onnx_may_warn(reader))
        fp_model_warn(reader->model,
                      "the tensor '%.*s' has %zu bytes, which does not fit its shape; its values "
                      "are not used",
                      ONNX_SHOW(tensor->name), raw.size);
    return FP_OK;
}

/* Where the entry of that number goes in the dense tensor. Indices are positions, or rows of
 * coordinates. False when it is out of range. */
static bool dense_position(onnx_reader *reader, const onnx_tensor *indices, uint64_t entry,
                           const fp_type *dense, uint64_t *position)
{
    bool is_flat = indices->type.rank == 1;
    uint64_t axis_count = is_flat ? 1 : (uint64_t)dense->rank;

    *position = 0;
    for (uint64_t axis = 0; axis < axis_count; axis++) {
        uint64_t at = entry * axis_count + axis, size = element_count(reader, dense);
        int64_t index;

        if (at >= element_count(reader, &indices->type) ||
            !fp_dtype_load_int(indices->type.dtype, indices->payload.bytes, at, &index) ||
            (!is_flat && !fp_as_count(reader->model->exprs, dense->dims[axis], &size)) ||
            (uint64_t)index >= size)
            return false;
        *position = *position * size + (uint64_t)index;
    }
    return true;
}

static fp_status make_dense(onnx_reader *reader, const onnx_tensor *values,
                            const onnx_tensor *indices, onnx_tensor *dense)
{
    size_t width = fp_dtype_bits(dense->type.dtype) / 8;
    uint64_t count = element_count(reader, &dense->type);
    uint64_t entry_count = element_count(reader, &values->type), position;

    if (count > FP_MAX_VALUES || entry_count > count || width == 0 || !values->payload.bytes ||
        !indices->payload.bytes)
        return FP_OK;

    uint8_t *bytes = FP_NEW(&reader->model->arena, uint8_t, dense->payload.size);

    FP_TRY_ALLOC(bytes);
    for (uint64_t entry = 0; entry < entry_count; entry++) {
        if (!dense_position(reader, indices, entry, &dense->type, &position))
            return FP_OK;
        memcpy(bytes + position * width, (const uint8_t *)values->payload.bytes + entry * width,
               width);
    }
    dense->payload.bytes = bytes;
    return FP_OK;
}

fp_status fp_onnx_read_sparse_tensor(onnx_reader *reader, fp_wire message, onnx_tensor *tensor)
{
    onnx_tensor values, indices;
    fp_wire_field field;

    fp_wire_find(message, ONNX_SPARSE_VALUES, &field);
    FP_TRY(fp_onnx_read_tensor(reader, field.inner, &values));
    fp_wire_find(message, ONNX_SPARSE_INDICES, &field);
    FP_TRY(fp_onnx_read_tensor(reader, field.inner, &indices));
    *tensor = (onnx_tensor){.name = values.name, .type.dtype = values.type.dtype};
    FP_TRY(read_dims(reader, message, ONNX_SPARSE_DIMS, tensor));
    tensor->payload.size = byte_count(reader, &tensor->type);
    return make_dense(reader, &values, &indices, tensor);
}
