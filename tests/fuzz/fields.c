/* Mutates protobuf: changes one field, however deep, and mends the lengths around it. */
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/wire.h"
#include "fuzzer.h"
#include "mutation.h"

enum { ANY_TAG = 0, LONGEST_VARINT = 10, HEAVIEST = 64 };

typedef struct {
    uint32_t tag;
    fp_blob whole, value;
} field;

/* Favours large fields, such as the graph. False if there is none, or the bytes are no message. */
static bool pick_field(fp_blob message, uint32_t tag, unsigned *seed, field *picked)
{
    fp_wire_fault fault = {0};
    fp_wire wire = fp_wire_over(message, &fault);
    fp_wire_field next;
    size_t total = 0;

    for (const uint8_t *start = wire.at; fp_wire_next(&wire, &next); start = wire.at) {
        size_t size = wire.at - start, weight = 8 + (size < HEAVIEST ? size : HEAVIEST);

        if (tag != ANY_TAG && next.tag != tag)
            continue;
        total += weight;
        if (below(seed, total) < weight)
            *picked = (field){next.tag, {start, size}, fp_wire_rest(next.inner)};
    }
    return total > 0 && !fault.at;
}

static size_t put_varint(uint8_t *bytes, uint64_t value)
{
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)value | 0x80;
    bytes[size++] = (uint8_t)value;
    return size;
}

static void mutate_inside(draft *d, const field *f, fp_blob donor, unsigned *seed)
{
    draft inner = {malloc(d->room + 2 * LONGEST_VARINT), f->value.size, d->room};
    uint8_t head[2 * LONGEST_VARINT];
    size_t head_size = put_varint(head, f->tag);

    if (!inner.bytes)
        return;
    memcpy(inner.bytes, f->value.bytes, inner.size);
    mutate(&inner, donor, seed);
    head_size += put_varint(head + head_size, inner.size);
    inner.room += sizeof head;
    splice(&inner, (fp_blob){inner.bytes, 0}, (fp_blob){head, head_size});
    splice(d, f->whole, (fp_blob){inner.bytes, inner.size});
    free(inner.bytes);
}

/* A string, or the elements of a tensor. */
static void mutate_leaf(draft *d, fp_blob donor, unsigned *seed)
{
    enum { INT64_SIZE = 8 };

    if (donor.size > 0)
        splice(d, (fp_blob){d->bytes, d->size}, donor);
    else if (d->size > 0 && d->size % INT64_SIZE == 0 && below(seed, 4))
        fp_wire_store(edge_number(seed), d->bytes + below(seed, d->size / INT64_SIZE) * INT64_SIZE,
                      INT64_SIZE);
    else
        d->size = LLVMFuzzerMutate(d->bytes, d->size, d->room);
}

void mutate(draft *d, fp_blob donor, unsigned *seed)
{
    fp_blob own = {d->bytes, d->size};
    uint8_t number[LONGEST_VARINT];
    field f = {0}, other = {.value = {"", 0}};

    if (!pick_field(own, ANY_TAG, seed, &f)) {
        mutate_leaf(d, donor, seed);
        return;
    }

    uint32_t choice = below(seed, 16), type = f.tag & 7;

    if (choice == 0) {
        splice(d, f.whole, other.value);
    } else if (choice == 1 && pick_field(donor.size ? donor : own, ANY_TAG, seed, &other)) {
        splice(d, (fp_blob){f.whole.bytes, 0}, other.whole);
    } else if (choice == 2 && pick_field(donor.size ? donor : own, f.tag, seed, &other)) {
        splice(d, f.whole, other.whole);
    } else if (type == FP_WIRE_VARINT) {
        splice(d, f.value, (fp_blob){number, put_varint(number, edge_number(seed))});
    } else if (type == FP_WIRE_BYTES) {
        /* A sibling gives names that the graph defines. */
        if (donor.size > 0 || choice < 6)
            pick_field(donor.size ? donor : own, f.tag, seed, &other);
        mutate_inside(d, &f, other.value, seed);
    } else {
        LLVMFuzzerMutate((uint8_t *)f.value.bytes, f.value.size, f.value.size);
    }
}
