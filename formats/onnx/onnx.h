/* Reading and writing ONNX models. */
#ifndef FP_FORMATS_ONNX_ONNX_H
#define FP_FORMATS_ONNX_ONNX_H

#include "base/batch.h"
#include "ir/model.h"

enum { FP_ONNX_OLDEST_OPSET = 7, FP_ONNX_NEWEST_OPSET = 29 };

/* True also of a model that is cut short. */
bool fp_looks_like_onnx(fp_blob bytes);

/* Builds model->graph from model->source: one node for each ONNX node, in the file's order, and not
 * yet sorted. */
fp_status fp_onnx_read(fp_model *model, fp_error *error);
/* Whether it has opaque nodes that a model with `is_as_run` would not. */
bool fp_onnx_has_runtime_nodes(const fp_graph *graph);

typedef struct {
    const char *path;          /* joins `batch`, after its data file */
    const fp_sink *sink;       /* when there is no path */
    const char *weight_folder; /* see fp_weight_folders */
    fp_batch *batch;
    fp_arena *arena; /* lasts as long as the batch */
} fp_onnx_destination;

/* Writes a model that was read from ONNX, or rewritten from one. */
fp_status fp_onnx_write(const fp_model *model, const fp_onnx_destination *to, fp_error *error);

#endif
