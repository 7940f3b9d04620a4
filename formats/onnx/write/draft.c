#include "formats/onnx/write/draft.h"

#include <string.h>
#include <unistd.h>

enum { MAX_VARINT_SIZE = 10, SMALLEST_SPLICE = 8 << 10, PIECE_SIZE = 4 << 20 };

static size_t encode_varint(uint64_t value, char bytes[MAX_VARINT_SIZE])
{
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (char)(value | 0x80);
    bytes[size] = (char)value;
    return size + 1;
}

static void add_varint(onnx_draft *draft, uint64_t value)
{
    char bytes[MAX_VARINT_SIZE];

    fp_text_append(&draft->own, bytes, encode_varint(value, bytes));
}

static void add_splice(onnx_draft *draft, size_t position, fp_payload payload)
{
    if (FP_PUSH(draft->own.arena, &draft->splices, ((onnx_splice){position, payload})) == FP_OK)
        draft->spliced += payload.size;
}

void fp_draft_payload(onnx_draft *draft, fp_payload payload)
{
    if (payload.bytes && payload.size < SMALLEST_SPLICE)
        fp_text_append(&draft->own, payload.bytes, payload.size);
    else if (payload.size > 0)
        add_splice(draft, draft->own.length, payload);
}

void fp_draft_bytes(onnx_draft *draft, fp_blob bytes)
{
    fp_draft_payload(draft, (fp_payload){bytes.bytes, bytes.size});
}

void fp_draft_append(onnx_draft *draft, const onnx_draft *other)
{
    for (uint32_t i = 0; i < other->splices.count; i++)
        add_splice(draft, draft->own.length + other->splices.items[i].position,
                   other->splices.items[i].payload);
    fp_text_append(&draft->own, fp_text_string(&other->own), other->own.length);
}

void fp_draft_number(onnx_draft *draft, uint32_t tag, uint64_t value)
{
    uint8_t fixed[4];

    add_varint(draft, tag);
    if ((tag & 7) == FP_WIRE_VARINT) {
        add_varint(draft, value);
        return;
    }
    fp_wire_store(value, fixed, sizeof fixed);
    fp_text_append(&draft->own, (const char *)fixed, sizeof fixed);
}

void fp_draft_float(onnx_draft *draft, uint32_t tag, double value)
{
    fp_draft_number(draft, tag, fp_dtype_encode(FP_DTYPE_F32, value));
}

void fp_draft_string(onnx_draft *draft, uint32_t tag, const char *string)
{
    add_varint(draft, tag);
    add_varint(draft, strlen(string));
    fp_text_add(&draft->own, string);
}

onnx_mark fp_draft_open(onnx_draft *draft, uint32_t tag)
{
    add_varint(draft, tag);
    return (onnx_mark){draft->own.length, fp_draft_size(draft), draft->splices.count};
}

void fp_draft_close(onnx_draft *draft, onnx_mark mark)
{
    char length[MAX_VARINT_SIZE];
    size_t width = encode_varint(fp_draft_size(draft) - mark.size, length);
    size_t moved = draft->own.length - mark.position;

    fp_text_append(&draft->own, length, width);
    if (fp_text_status(&draft->own) != FP_OK)
        return;
    memmove(draft->own.bytes + mark.position + width, draft->own.bytes + mark.position, moved);
    memcpy(draft->own.bytes + mark.position, length, width);
    for (uint32_t i = mark.splice_count; i < draft->splices.count; i++)
        draft->splices.items[i].position += width;
}

static void write_memory(const fp_payload *payload, fp_window *window, fp_outlet *out)
{
    for (uint64_t done = 0; done < payload->size && !out->cause; done += PIECE_SIZE) {
        uint64_t rest = payload->size - done;
        fp_blob piece = {(const char *)payload->bytes + done,
                         rest < PIECE_SIZE ? rest : PIECE_SIZE};

        fp_window_move(window, piece.bytes);
        fp_outlet_write(out, piece.bytes, piece.size);
        fp_window_move(window, (const char *)piece.bytes + piece.size);
    }
}

static fp_status write_external(const fp_payload *payload, const fp_weight_folders *folders,
                                fp_outlet *out, fp_error *error)
{
    int descriptor;

    FP_TRY(fp_external_open(folders, payload, &descriptor, error));

    bool was_read = fp_outlet_copy(out, descriptor, payload->offset, payload->size);

    close(descriptor);
    return was_read ? FP_OK : fp_external_unreadable(payload, error);
}

fp_status fp_draft_write(const onnx_draft *draft, const fp_weight_folders *folders,
                         fp_window window, fp_outlet *out, fp_error *error)
{
    const char *own = fp_text_string(&draft->own);
    size_t done = 0;

    for (uint32_t i = 0; i < draft->splices.count && !out->cause; i++) {
        const onnx_splice *splice = &draft->splices.items[i];

        fp_outlet_write(out, own + done, splice->position - done);
        done = splice->position;
        if (splice->payload.bytes)
            write_memory(&splice->payload, &window, out);
        else if (splice->payload.location)
            FP_TRY(write_external(&splice->payload, folders, out, error));
        else
            fp_outlet_zeros(out, splice->payload.size);
    }
    fp_outlet_write(out, own + done, draft->own.length - done);
    return out->cause ? FP_ERR_IO : FP_OK;
}
