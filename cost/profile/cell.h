/* A cell holds the launches that are alike enough to share a measurement. Recording and look-up
 * both go through fp_cell_of. */
#ifndef FP_COST_PROFILE_CELL_H
#define FP_COST_PROFILE_CELL_H

#include "cost/workload.h"

enum { FP_CELL_AXES = 5, FP_CELL_KIND_SIZE = 82 };

/* It has no padding and no stray byte, so it can be compared and hashed whole. */
typedef struct {
    char kind[FP_CELL_KIND_SIZE]; /* such as "matmul+bias" */
    uint8_t dtype;
    uint8_t size_class[FP_CELL_AXES]; /* the bit length of each size */
} fp_cell_key;

typedef struct {
    fp_cell_key key;
    /* As log2: where in the cell a launch is, and how far from others. */
    double position[FP_CELL_AXES], flops, bytes;
} fp_cell;

/* A generated kernel without a product. Its bytes and its operations say all about it, so that the
 * same code has the same time under any kind's name. */
static inline bool fp_is_generated_sweep(const fp_workload *work)
{
    return work->operations > 0 && work->work_class < FP_WORK_MATMUL;
}

fp_cell fp_cell_of(const fp_workload *work);

/* A rough measure of the work, the same on every target, for comparing launches of one cell. */
double fp_effort(const fp_workload *work);

#endif
