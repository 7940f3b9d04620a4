/* One launch of one kernel, as far as its time depends on it: an unfused node, a named fusion or a
 * generic group. */
#ifndef FP_COST_WORKLOAD_H
#define FP_COST_WORKLOAD_H

#include "cost/estimate.h"

/* How a kernel divides its work. In a group, the last of these that a member has decides. */
typedef enum {
    FP_WORK_MAP,    /* element by element; also movement, and whatever fits no other class */
    FP_WORK_REDUCE, /* one result for each row */
    FP_WORK_ROWS,   /* whole rows to whole rows, as a softmax or a norm does */
    FP_WORK_MATMUL,
    FP_WORK_CONV,
    FP_WORK_ATTENTION,
    FP_WORK_CLASS_COUNT
} fp_work_class;

const char *fp_work_class_name(fp_work_class work_class);

/* A size that is not known, or that the class lacks, is 0. */
typedef struct {
    const char *kind; /* the target's name for a fused kernel, else the op's */
    fp_op op;         /* FP_OP_OPAQUE for a group that has no op of its own */
    fp_work_class work_class;
    fp_dtype dtype; /* that it computes in */
    uint64_t flops, bytes_moved, overhead_ns;
    /* Of a generated kernel: its schedule's vector instructions, times their lanes. */
    uint64_t operations;
    /* Of its first operand and first result; of a group, the largest among its members. */
    uint64_t input_elements, output_elements;
    /* Of a broadcast or a transpose: the length of the innermost loop, which is slow when short. */
    uint64_t run;
    uint64_t rows, row_length;
    /* `batch` products of [m, k] by [k, n]. A convolution: groups, result positions, and a group's
     * filters and their elements. Attention: heads over the whole batch, queries, keys, width. */
    uint64_t batch, m, n, k;
    uint64_t window;     /* a convolution's kernel volume */
    uint32_t reductions; /* how often it reduces each row */
    bool broadcast;      /* an operand of several elements is stretched over the result */
    bool strided;        /* an operand is not dense, or its rows do not lie along the last axis */
    bool appends;        /* a concat onto an input of the model, such as a cache of keys */
    bool bias;           /* a product or convolution adds a bias or a residual... */
    bool activation;     /* ...or applies an activation */
} fp_workload;

/* Starts the name of a kernel that exists only once fuseplan has generated it. */
#define FP_GENERATED_PREFIX "generated_"

/* The kernels that run a node or a fusion: how many, and the last. */
typedef struct {
    uint32_t count;
    fp_workload last;
} fp_launches;

/* Everything but the counts. `view->params` may not be NULL for an op that has any. */
fp_workload fp_workload_of(fp_exprs *x, const fp_node_view *view);

/* Adds a member to a group, which starts as zero. Members may come in any order. */
void fp_workload_join(fp_workload *group, const fp_workload *member);

/* Sets the counts; false unless they are numbers. */
bool fp_workload_count(const fp_exprs *x, fp_workload *work, const fp_formula *formula);

#endif
