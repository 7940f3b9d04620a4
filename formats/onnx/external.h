/* Tensors whose bytes lie in a file beside the model (L26). */
#ifndef FP_FORMATS_ONNX_EXTERNAL_H
#define FP_FORMATS_ONNX_EXTERNAL_H

#include "ir/model.h"

typedef struct {
    const char *model_path; /* NULL for a model from memory or a pipe */
    /* A folder that the user allows too, or NULL. Files that are not beside the model are looked
     * for there. */
    const char *allowed;
} fp_weight_folders;

/* Opens the file that holds a payload. The caller closes it. A file that is missing, too short, or
 * outside those folders is FP_ERR_EXTERNAL_DATA. */
fp_status fp_external_open(const fp_weight_folders *folders, const fp_payload *payload,
                           int *descriptor, fp_error *error);
/* The failure of a read from that file. */
fp_status fp_external_unreadable(const fp_payload *payload, fp_error *error);

/* Reads all of the payload into `bytes`. */
fp_status fp_external_read(const char *model_path, const fp_payload *payload, void *bytes,
                           fp_error *error);

#endif
