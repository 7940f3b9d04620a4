/* Reading ONNX models. */
#ifndef FP_FORMATS_ONNX_ONNX_H
#define FP_FORMATS_ONNX_ONNX_H

#include "ir/model.h"

enum { FP_ONNX_OLDEST_OPSET = 7, FP_ONNX_NEWEST_OPSET = 29 };

/* True also of a model that is cut short. */
bool fp_looks_like_onnx(fp_blob bytes);

/* Builds model->graph from model->source: one node for each ONNX node, in the file's order, and not
 * yet sorted. */
fp_status fp_onnx_read(fp_model *model, fp_error *error);

#endif
