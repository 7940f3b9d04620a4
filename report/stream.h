/* A report on its way to the caller's sink. Append to `text`, and drain it now and then, so that a
 * long report takes little memory. */
#ifndef FP_REPORT_STREAM_H
#define FP_REPORT_STREAM_H

#include "base/text.h"

typedef struct {
    fp_arena scratch; /* lives until the stream closes, which notices if it ran out */
    fp_text text;
    const fp_sink *sink;
    int refusal;    /* the sink's errno */
    bool unwrapped; /* each paragraph is one line, for a reader that wraps it */
} fp_stream;

void fp_stream_open(fp_stream *stream, const fp_allocator *allocator, const fp_sink *sink);
/* Hands over the text if there is much of it. */
void fp_stream_drain(fp_stream *stream);
/* Hands over the rest, unless `status` is a failure, and returns the first failure. */
fp_status fp_stream_close(fp_stream *stream, fp_status status, fp_error *error);

/* Faster than printf, for reports with millions of numbers. */
void fp_text_add_number(fp_text *out, uint64_t number);
/* Exact: 1500 ps is 1.5. */
void fp_text_add_nanoseconds(fp_text *out, uint64_t picoseconds);

#endif
