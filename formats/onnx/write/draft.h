/* A file that is laid out and not yet written. Small parts are kept as bytes and large ones only
 * referred to, so its size is known before any weight is touched. */
#ifndef FP_FORMATS_ONNX_WRITE_DRAFT_H
#define FP_FORMATS_ONNX_WRITE_DRAFT_H

#include "base/file.h"
#include "base/outlet.h"
#include "base/text.h"
#include "formats/onnx/external.h"
#include "formats/onnx/wire.h"

typedef struct {
    size_t position;    /* it goes before this byte of the draft's own */
    fp_payload payload; /* in memory, else in a file, else zeros */
} onnx_splice;

/* Start from (onnx_draft){{arena}}. Adding never fails on the spot: ask the arena at the end. */
typedef struct {
    fp_text own;
    FP_VEC(onnx_splice) splices;
    uint64_t spliced; /* their total size */
} onnx_draft;

static inline uint64_t fp_draft_size(const onnx_draft *draft)
{
    return draft->own.length + draft->spliced;
}

/* Large bytes are borrowed until the draft is written. */
void fp_draft_bytes(onnx_draft *draft, fp_blob bytes);
void fp_draft_payload(onnx_draft *draft, fp_payload payload);
void fp_draft_append(onnx_draft *draft, const onnx_draft *other);

/* Fields. A number is a varint or a fixed32, as its tag says. */
void fp_draft_number(onnx_draft *draft, uint32_t tag, uint64_t value);
void fp_draft_float(onnx_draft *draft, uint32_t tag, double value);
void fp_draft_string(onnx_draft *draft, uint32_t tag, const char *string);

/* What is added between these two is one field, such as a message. */
typedef struct {
    size_t position;
    uint64_t size;
    uint32_t splice_count;
} onnx_mark;

onnx_mark fp_draft_open(onnx_draft *draft, uint32_t tag);
void fp_draft_close(onnx_draft *draft, onnx_mark mark);

/* `window` is over the mapped file, if any, that bytes were borrowed from. */
fp_status fp_draft_write(const onnx_draft *draft, const fp_weight_folders *folders,
                         fp_window window, fp_outlet *out, fp_error *error);

#endif
