/* Tensors whose bytes lie in a file beside the model (L26). */
#ifndef FP_FORMATS_ONNX_EXTERNAL_H
#define FP_FORMATS_ONNX_EXTERNAL_H

#include "ir/model.h"

/* Opens the file that holds a payload of the model at `model_path`. The caller closes it. A file
 * that is missing, too short, or outside the model's folder is FP_ERR_EXTERNAL_DATA. */
fp_status fp_external_open(const char *model_path, const fp_payload *payload, int *descriptor,
                           fp_error *error);

/* Reads all of the payload into `bytes`. */
fp_status fp_external_read(const char *model_path, const fp_payload *payload, void *bytes,
                           fp_error *error);

#endif
