/* The `onnx` convention: FLOPs alone, one or a few for each element that an operator touches. */
#ifndef FP_COST_ONNX_COUNT_H
#define FP_COST_ONNX_COUNT_H

#include "cost/estimate.h"

/* Its bytes are FP_UNKNOWN, and so are its FLOPs where a shape that they need is. */
fp_formula fp_onnx_formula(fp_exprs *x, const fp_node_view *n);

#endif
