#include "report/stream.h"

#include <string.h>

enum { PIECE_SIZE = 1 << 16 };

void fp_stream_open(fp_stream *stream, const fp_allocator *allocator, const fp_sink *sink)
{
    *stream = (fp_stream){.scratch = fp_arena_make(allocator), .sink = sink};
    stream->text.arena = &stream->scratch;
}

static void hand_over(fp_stream *stream)
{
    const fp_sink *sink = stream->sink;

    if (stream->text.length > 0 && !stream->refusal && !stream->scratch.failed)
        stream->refusal = sink->write(sink->context, stream->text.bytes, stream->text.length);
    fp_text_clear(&stream->text);
}

void fp_stream_drain(fp_stream *stream)
{
    if (stream->text.length >= PIECE_SIZE)
        hand_over(stream);
}

fp_status fp_stream_close(fp_stream *stream, fp_status status, fp_error *error)
{
    if (status == FP_OK)
        hand_over(stream);
    if (stream->scratch.failed)
        status = FP_ERR_NOMEM;
    fp_arena_free(&stream->scratch);
    if (status == FP_OK && stream->refusal)
        return fp_fail(error, FP_ERR_IO, "cannot write the report: %s", strerror(stream->refusal));
    return status;
}

void fp_text_add_number(fp_text *out, uint64_t number)
{
    char digits[20], *first = digits + sizeof digits;

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    fp_text_append(out, first, (size_t)(digits + sizeof digits - first));
}

void fp_text_add_nanoseconds(fp_text *out, uint64_t picoseconds)
{
    char fraction[4] = ".";
    size_t length = 1;

    fp_text_add_number(out, picoseconds / 1000);
    for (uint64_t rest = picoseconds % 1000; rest > 0; rest = rest % 100 * 10)
        fraction[length++] = (char)('0' + rest / 100);
    fp_text_append(out, fraction, length > 1 ? length : 0);
}
