/* A sample node of each op kind, written as a line of the text IR with types for operands:
 *
 *     matmul(f32[m, k], f32[k, n])
 *
 * Each type stands for an input of its own. A line that names its results may hold several
 * statements, and the sample is its last node. */
#ifndef FP_REPORT_SAMPLES_H
#define FP_REPORT_SAMPLES_H

#include "base/text.h"
#include "ir/model.h"

/* Appends the kind's sample number `index`, from 0. False when it has no more. */
bool fp_sample_text(fp_op op, uint32_t index, fp_text *out);

/* Fills an empty model with the line's graph, and infers its shapes. */
fp_status fp_sample_load(fp_model *model, const char *line, fp_error *error);

#endif
