#ifndef FP_BACKENDS_ONNXRUNTIME_BACKEND_H
#define FP_BACKENDS_ONNXRUNTIME_BACKEND_H

#include "kernel/backend.h"

extern const fp_backend fp_onnxruntime_backend;

#endif
