/* Protobuf's wire format, read in place. Nothing is copied, and skipping a field does not touch its
 * bytes. */
#ifndef FP_FORMATS_ONNX_WIRE_H
#define FP_FORMATS_ONNX_WIRE_H

#include "base/index.h"

typedef enum {
    FP_WIRE_VARINT = 0,
    FP_WIRE_FIXED64 = 1,
    FP_WIRE_BYTES = 2,
    FP_WIRE_FIXED32 = 5,
} fp_wire_type;

/* A field of the right number and another wire type has another tag. It is thus skipped as unknown,
 * as protobuf does. */
#define FP_WIRE_TAG(number, type) ((number) << 3 | FP_WIRE_##type)

/* The first place at which bytes could not be read. Zero is no fault. */
typedef struct {
    const uint8_t *at;
    const uint8_t *limit; /* the end of the message that a field ran past; NULL for other faults */
} fp_wire_fault;

/* What is left to read of a message. A fault ends it, so check `fault` after reading. */
typedef struct {
    const uint8_t *at, *end;
    fp_wire_fault *fault;
} fp_wire;

typedef struct {
    uint32_t tag;
    uint64_t value; /* of a varint or a fixed field; else the number of bytes */
    fp_wire inner;  /* the bytes after the tag and any length: a string, a message, a packed list */
} fp_wire_field;

fp_wire fp_wire_over(fp_blob bytes, fp_wire_fault *fault);

static inline fp_blob fp_wire_rest(fp_wire wire)
{
    return (fp_blob){wire.at, (size_t)(wire.end - wire.at)};
}

bool fp_wire_next_of_any_size(fp_wire *message, fp_wire_field *field);

/* False at the end of the message, and at a fault. */
static inline bool fp_wire_next(fp_wire *message, fp_wire_field *field)
{
    const uint8_t *at = message->at;
    ptrdiff_t room = message->end - at;

    /* Nearly every field is a name or a small message, whose tag and length are a byte each. */
    if (room < 2 || (at[0] & 0x87) != FP_WIRE_BYTES || at[0] >> 3 == 0 || at[1] >= 0x80 ||
        at[1] > room - 2)
        return room > 0 && fp_wire_next_of_any_size(message, field);
    message->at = at + 2 + at[1];
    *field = (fp_wire_field){at[0], at[1], {at + 2, message->at, message->fault}};
    return true;
}

/* Skips to the next field with this tag. */
bool fp_wire_seek(fp_wire *message, uint32_t tag, fp_wire_field *field);
/* The last field with this tag, which is the one that counts. Without one, `field` is empty. */
bool fp_wire_find(fp_wire message, uint32_t tag, fp_wire_field *field);
/* Empty when the field is absent. */
fp_blob fp_wire_string(fp_wire message, uint32_t tag);
/* Counts a repeated string or message. */
size_t fp_wire_count(fp_wire message, uint32_t tag);

/* A repeated number, which may come packed, one by one, or both. Start from
 * (fp_wire_list){message, tag}, with the tag of a single element. */
typedef struct {
    fp_wire message;
    uint32_t tag;
    fp_wire packed;
} fp_wire_list;

bool fp_wire_list_next(fp_wire_list *list, uint64_t *value);
size_t fp_wire_list_count(fp_wire_list list);

static inline uint32_t fp_wire_packed_tag(uint32_t tag)
{
    return FP_WIRE_TAG(tag >> 3, BYTES);
}

float fp_wire_float(uint64_t fixed32);
/* Writes the low `size` bytes of a number, little-endian. */
void fp_wire_store(uint64_t value, uint8_t *bytes, size_t size);

bool fp_blobs_equal(fp_blob a, fp_blob b);
bool fp_blob_is(fp_blob blob, const char *string);

#endif
