#include "formats/onnx/wire.h"

#include <string.h>

enum { MAX_VARINT_BITS = 70 };

fp_wire fp_wire_over(fp_blob bytes, fp_wire_fault *fault)
{
    const uint8_t *start = bytes.bytes;

    return (fp_wire){start, start + bytes.size, fault};
}

static bool stop(fp_wire *wire, const uint8_t *limit)
{
    if (!wire->fault->at)
        *wire->fault = (fp_wire_fault){wire->at, limit};
    wire->at = wire->end;
    return false;
}

static inline bool read_varint(fp_wire *wire, uint64_t *value)
{
    uint64_t sum = 0;

    for (unsigned shift = 0; shift < MAX_VARINT_BITS; shift += 7) {
        if (wire->at == wire->end)
            return stop(wire, wire->end);

        uint8_t byte = *wire->at++;

        sum |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *value = sum;
            return true;
        }
    }
    return stop(wire, NULL);
}

static bool read_fixed(fp_wire *wire, int size, uint64_t *value)
{
    if (wire->end - wire->at < size)
        return stop(wire, wire->end);
    *value = 0;
    for (int i = 0; i < size; i++)
        *value |= (uint64_t)*wire->at++ << 8 * i;
    return true;
}

static bool read_number(fp_wire *wire, uint32_t tag, uint64_t *value)
{
    switch (tag & 7) {
    case FP_WIRE_VARINT:
        return read_varint(wire, value);
    case FP_WIRE_FIXED32:
        return read_fixed(wire, 4, value);
    case FP_WIRE_FIXED64:
        return read_fixed(wire, 8, value);
    default: /* groups, which ONNX has never had, and the two unassigned types */
        return stop(wire, NULL);
    }
}

bool fp_wire_next_of_any_size(fp_wire *message, fp_wire_field *field)
{
    uint64_t tag = 0, value = 0;

    if (message->at == message->end || !read_varint(message, &tag))
        return false;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return stop(message, NULL);

    const uint8_t *start = message->at;

    if ((tag & 7) == FP_WIRE_BYTES) {
        if (!read_varint(message, &value))
            return false;
        if (value > (uint64_t)(message->end - message->at))
            return stop(message, message->end);
        start = message->at;
        message->at += value;
    } else if (!read_number(message, (uint32_t)tag, &value)) {
        return false;
    }
    *field = (fp_wire_field){(uint32_t)tag, value, {start, message->at, message->fault}};
    return true;
}

bool fp_wire_seek(fp_wire *message, uint32_t tag, fp_wire_field *field)
{
    for (fp_wire_field next; fp_wire_next(message, &next);) {
        if (next.tag == tag) {
            *field = next;
            return true;
        }
    }
    return false;
}

bool fp_wire_find(fp_wire message, uint32_t tag, fp_wire_field *field)
{
    bool found = false;

    *field = (fp_wire_field){.inner = {message.end, message.end, message.fault}};
    while (fp_wire_seek(&message, tag, field))
        found = true;
    return found;
}

fp_blob fp_wire_string(fp_wire message, uint32_t tag)
{
    fp_wire_field field;

    fp_wire_find(message, tag, &field);
    return fp_wire_rest(field.inner);
}

size_t fp_wire_count(fp_wire message, uint32_t tag)
{
    size_t count = 0;

    for (fp_wire_field field; fp_wire_seek(&message, tag, &field);)
        count++;
    return count;
}

bool fp_wire_list_next(fp_wire_list *list, uint64_t *value)
{
    while (list->packed.at == list->packed.end) {
        fp_wire_field field;

        if (!fp_wire_next(&list->message, &field))
            return false;
        if (field.tag == list->tag || field.tag == fp_wire_packed_tag(list->tag))
            list->packed = field.inner;
    }
    return read_number(&list->packed, list->tag, value);
}

size_t fp_wire_list_count(fp_wire_list list)
{
    size_t count = 0;

    for (uint64_t value; fp_wire_list_next(&list, &value);)
        count++;
    return count;
}

float fp_wire_float(uint64_t fixed32)
{
    uint32_t bits = (uint32_t)fixed32;
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

void fp_wire_store(uint64_t value, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

bool fp_blobs_equal(fp_blob a, fp_blob b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

bool fp_blob_is(fp_blob blob, const char *string)
{
    /* The first bytes settle most comparisons. */
    if (blob.size > 0 && *(const char *)blob.bytes != *string)
        return false;
    return fp_blobs_equal(blob, (fp_blob){string, strlen(string)});
}
