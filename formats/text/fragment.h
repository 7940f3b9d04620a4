/* Single parts of the text IR, for the C API, which spells ops, params and types as the text does.
 * A message starts with "<line>:<column>: ". */
#ifndef FP_FORMATS_TEXT_FRAGMENT_H
#define FP_FORMATS_TEXT_FRAGMENT_H

#include "formats/text/scanner.h"

/* Start from zero, with a model and a scratch arena. */
typedef struct {
    fp_model *model;
    fp_arena *scratch;
    fp_op recent_ops[FP_RECENT_OPS];
} fp_fragment_reader;

fp_status fp_read_type_text(fp_fragment_reader *r, const char *text, fp_type *type,
                            fp_error *error);
/* Into a tensor that has its type. */
fp_status fp_read_values_text(fp_fragment_reader *r, const char *text, fp_tensor *tensor,
                              fp_error *error);
fp_status fp_read_op_text(fp_fragment_reader *r, const char *text, fp_op *op, fp_error *error);
/* `name=value, ...`, over the defaults. Lists are in the scratch arena. */
fp_status fp_read_params_text(fp_fragment_reader *r, const char *text, fp_op op,
                              fp_any_params *params, fp_error *error);

fp_status fp_write_type_text(const fp_model *model, const fp_type *type, fp_text *out);
/* Those that differ from their defaults. */
void fp_write_params_text(fp_op op, const void *params, fp_text *out);

#endif
