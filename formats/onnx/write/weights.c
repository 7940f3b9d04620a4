/* TensorProto: where the bytes of each tensor go. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "formats/onnx/write/writer.h"

enum {
    /* Smaller tensors stay in the model: shape inference in other tools reads no data file. */
    SMALLEST_EXTERNAL = 1024,
    /* A large tensor starts on a page, so that a runtime can map it. */
    PAGE = 4096,
    SMALLEST_PAGED = 16 * PAGE,
    CACHE_LINE = 64,
};

static void write_entry(onnx_draft *out, const char *key, const char *value)
{
    onnx_mark mark = fp_draft_open(out, ONNX_TENSOR_EXTERNAL_DATA);

    fp_draft_string(out, ONNX_ENTRY_KEY, key);
    fp_draft_string(out, ONNX_ENTRY_VALUE, value);
    fp_draft_close(out, mark);
}

static void write_number_entry(onnx_draft *out, const char *key, uint64_t value)
{
    char digits[24];

    snprintf(digits, sizeof digits, "%" PRIu64, value);
    write_entry(out, key, digits);
}

/* Tensors that shared their bytes in a file still do. */
static fp_status place_in_data(onnx_writer *w, fp_payload payload, uint64_t *offset)
{
    uint64_t key[] = {(uintptr_t)(payload.bytes ? payload.bytes : payload.location), payload.offset,
                      payload.size};
    uint32_t range = fp_pool_intern(w->arena, &w->ranges, key, sizeof key);
    uint64_t alignment = payload.size >= SMALLEST_PAGED ? PAGE : CACHE_LINE;

    FP_TRY(fp_arena_status(w->arena));
    if (range == w->range_offsets.count) {
        fp_draft_payload(&w->data, (fp_payload){.size = -fp_draft_size(&w->data) % alignment});
        FP_TRY(FP_PUSH(w->arena, &w->range_offsets, fp_draft_size(&w->data)));
        fp_draft_payload(&w->data, payload);
    }
    *offset = w->range_offsets.items[range];
    return FP_OK;
}

static fp_status write_payload(onnx_writer *w, onnx_draft *out, fp_payload payload)
{
    uint64_t offset;

    if (!w->data_name || payload.size < SMALLEST_EXTERNAL) {
        onnx_mark mark = fp_draft_open(out, ONNX_TENSOR_RAW_DATA);

        fp_draft_payload(out, payload);
        fp_draft_close(out, mark);
        return FP_OK;
    }
    FP_TRY(place_in_data(w, payload, &offset));
    write_entry(out, "location", w->data_name);
    write_number_entry(out, "offset", offset);
    write_number_entry(out, "length", payload.size);
    fp_draft_number(out, ONNX_TENSOR_DATA_LOCATION, ONNX_LOCATION_EXTERNAL);
    return FP_OK;
}

/* UINT64_MAX, which fits no file, when the tensor's type does not tell. */
static uint64_t size_by_type(fp_wire tensor)
{
    fp_wire_list dims = {tensor, ONNX_TENSOR_DIMS};
    fp_wire_field type;

    fp_wire_find(tensor, ONNX_TENSOR_DATA_TYPE, &type);

    fp_dtype dtype = fp_onnx_dtype(type.value);
    uint64_t bits = fp_dtype_bits(dtype);

    for (uint64_t size; fp_wire_list_next(&dims, &size);)
        if (__builtin_mul_overflow(bits, size, &bits))
            return UINT64_MAX;
    return dtype == FP_DTYPE_UNKNOWN ? UINT64_MAX : bits / 8 + (bits % 8 != 0);
}

/* Checks the file now, so that nothing is written of a model that cannot be completed. */
static fp_status write_external(onnx_writer *w, onnx_draft *out, fp_blob location,
                                fp_payload payload)
{
    uint32_t file = fp_pool_intern(w->arena, &w->locations, location.bytes, location.size);
    int descriptor;

    FP_TRY(fp_arena_status(w->arena));
    payload.location = w->locations.blobs.items[file].bytes;
    FP_TRY(fp_external_open(&w->folders, &payload, &descriptor, w->error));
    close(descriptor);
    w->has_external_weights |= payload.size >= SMALLEST_EXTERNAL;
    return write_payload(w, out, payload);
}

static fp_status copy_external(onnx_writer *w, onnx_draft *out, fp_wire tensor)
{
    fp_wire fields = tensor;
    fp_wire_field field;

    for (fp_blob whole; fp_onnx_next_whole(w, &fields, &field, &whole);)
        if (field.tag != ONNX_TENSOR_EXTERNAL_DATA && field.tag != ONNX_TENSOR_DATA_LOCATION &&
            field.tag != ONNX_TENSOR_RAW_DATA)
            fp_draft_bytes(out, whole);

    onnx_extent extent = fp_onnx_read_extent(tensor);
    uint64_t size = extent.length ? extent.length : size_by_type(tensor);

    return write_external(w, out, extent.location,
                          (fp_payload){.size = size, .offset = extent.offset});
}

/* Whether the field is all of the tensor's elements, as a data file holds them. */
static bool holds_plain_bytes(fp_wire tensor, const fp_wire_field *field)
{
    return (field->tag == ONNX_TENSOR_RAW_DATA ||
            field->tag == fp_wire_packed_tag(ONNX_TENSOR_FLOAT_DATA) ||
            field->tag == fp_wire_packed_tag(ONNX_TENSOR_DOUBLE_DATA)) &&
           field->value >= SMALLEST_EXTERNAL && field->value == size_by_type(tensor);
}

fp_status fp_onnx_copy_tensor(onnx_writer *w, onnx_draft *out, fp_wire message, bool is_initializer)
{
    fp_wire fields = message;
    fp_payload moved = {0};
    fp_wire_field field;

    if (fp_wire_find(message, ONNX_TENSOR_DATA_LOCATION, &field) &&
        field.value == ONNX_LOCATION_EXTERNAL)
        return copy_external(w, out, message);
    if (!is_initializer || !w->data_name) {
        fp_draft_bytes(out, fp_wire_rest(message));
        return FP_OK;
    }
    for (fp_blob whole; fp_onnx_next_whole(w, &fields, &field, &whole);) {
        if (holds_plain_bytes(message, &field))
            moved = (fp_payload){field.inner.at, field.value};
        else if (field.tag != ONNX_TENSOR_EXTERNAL_DATA)
            fp_draft_bytes(out, whole);
    }
    return moved.bytes ? write_payload(w, out, moved) : FP_OK;
}

static fp_status cannot_write(const onnx_writer *w, const fp_tensor *weight)
{
    return fp_fail(w->error, FP_ERR_INTERNAL, "the new weight '%s' has no size or no values",
                   weight->name);
}

static fp_status pack_values(onnx_writer *w, const fp_tensor *weight, fp_payload *payload)
{
    const fp_values *values = weight->values;
    fp_dtype dtype = weight->type->dtype;
    size_t width = fp_dtype_bits(dtype) / 8;

    if (!values || width == 0)
        return cannot_write(w, weight);

    uint8_t *bytes = FP_NEW(w->arena, uint8_t, values->count * width);

    FP_TRY_ALLOC(bytes);
    for (uint32_t i = 0; i < values->count; i++) {
        int64_t number;

        if (fp_dtype_is_float(dtype) && values->reals)
            fp_wire_store(fp_dtype_encode(dtype, values->reals[i]), bytes + i * width, width);
        else if (fp_dtype_is_integral(dtype) && values->ints &&
                 fp_as_int(w->model->exprs, values->ints[i], &number))
            fp_wire_store((uint64_t)number, bytes + i * width, width);
        else
            return cannot_write(w, weight);
    }
    *payload = (fp_payload){bytes, values->count * width};
    return FP_OK;
}

fp_status fp_onnx_write_weight(onnx_writer *w, onnx_draft *out, const fp_tensor *weight)
{
    fp_payload payload = weight->payload ? *weight->payload : (fp_payload){0};

    for (int axis = 0; axis < weight->type->rank; axis++) {
        uint64_t size;

        if (!fp_as_count(w->model->exprs, weight->type->dims[axis], &size))
            return cannot_write(w, weight);
        fp_draft_number(out, ONNX_TENSOR_DIMS, size);
    }
    fp_draft_number(out, ONNX_TENSOR_DATA_TYPE, weight->type->dtype);
    fp_draft_string(out, ONNX_TENSOR_NAME, weight->name);
    if (!payload.bytes && payload.location)
        return write_external(w, out, (fp_blob){payload.location, strlen(payload.location)},
                              payload);
    if (!payload.bytes)
        FP_TRY(pack_values(w, weight, &payload));
    return write_payload(w, out, payload);
}
