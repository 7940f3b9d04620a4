/* The nodes that one kernel is to stand for. */
#ifndef FP_KERNEL_GROUP_H
#define FP_KERNEL_GROUP_H

#include "ir/graph.h"

typedef struct {
    fp_exprs *x;
    const fp_graph *graph;
    fp_ids members; /* in topological order */
    fp_ids results; /* the tensors that it writes */
    /* It runs in ONNX Runtime, where sizes must be read from tensors and the mean of nothing is 0.
     */
    bool is_onnx;
} fp_group;

#endif
