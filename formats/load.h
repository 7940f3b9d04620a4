/* Loading a model of any format, told apart by content. */
#ifndef FP_FORMATS_LOAD_H
#define FP_FORMATS_LOAD_H

#include "ir/model.h"

/* These fill an empty model, then sort and verify its graph; they infer no shapes. Every message
 * starts with the model's name, if it has one. After a failure the model is only fit to release. */

/* Sets model->name to a copy of `path`. The model keeps the file mapped. */
fp_status fp_load_file(fp_model *model, const char *path, fp_error *error);

/* Borrows `bytes`, which must live as long as the model. External data is not read. */
fp_status fp_load_bytes(fp_model *model, fp_blob bytes, fp_error *error);
/* Of the text IR alone, to which the model keeps no pointer. */
fp_status fp_load_text(fp_model *model, fp_blob text, fp_error *error);

#endif
