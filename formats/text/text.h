/* The text form of the IR, described in docs/text-ir.md. */
#ifndef FP_FORMATS_TEXT_TEXT_H
#define FP_FORMATS_TEXT_TEXT_H

#include "ir/model.h"

enum { FP_TEXT_VERSION = 1 };

/* True when the first word, after any comments, is "fuseplan", or a statement that shows that only
 * this header is missing. It looks at the start of the bytes alone. */
bool fp_looks_like_text_ir(fp_blob bytes);

/* Fills an empty model, which keeps no pointer into `bytes`. The graph is neither sorted nor
 * verified. A message starts with "<model's name>:<line>:<column>: ", so it needs no prefix. */
fp_status fp_text_read(fp_model *model, fp_blob bytes, fp_error *error);

typedef enum {
    FP_TEXT_AS_DECLARED, /* reads back as the same model */
    FP_TEXT_WITH_TYPES,  /* declares every result with its inferred type */
} fp_text_style;

/* Appends the model to `out`. Values that share a name, or have none, get one of their own. Of a
 * weight with more than FP_MAX_TEXT_VALUES elements, only the type is written. */
fp_status fp_text_write(const fp_model *model, fp_text_style style, fp_text *out);

/* How many stored tensors that writes without their values. */
fp_status fp_text_count_omitted(const fp_model *model, fp_arena *scratch, uint32_t *count);

enum { FP_MAX_TEXT_VALUES = 4096 };

#endif
