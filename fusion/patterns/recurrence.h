/* Reads a loop's body as the recurrence of a state-space model:
 *
 *     h = exp(decay...) h + update...        y = the sum of h C over the last axis
 *
 * A body is not canonical, so its products may be grouped and reshaped in any way. */
#ifndef FP_FUSION_PATTERNS_RECURRENCE_H
#define FP_FUSION_PATTERNS_RECURRENCE_H

#include "ir/model.h"
#include "ir/operand.h"

/* A tensor of the body, and the axes of the state that it varies along. Axes of size 1 are in no
 * such set, so the tensor's other axes are these, in order. */
typedef struct {
    uint32_t tensor;
    fp_axes axes;
} fp_factor;

typedef struct {
    fp_factor decay[2], update[3], readout;
} fp_recurrence;

/* The body's tensors: the state before and after a step, and the step's result. */
typedef struct {
    uint32_t state, next, result;
} fp_recurrence_step;

bool fp_read_recurrence(const fp_exprs *x, const fp_graph *body, fp_recurrence_step step,
                        fp_recurrence *found);

/* scan.c: the kind of fusion that may take this node whole, going by its body; or NULL. */
const char *fp_scan_kind_of(const fp_model *model, const fp_node *node);

/* The axes whose size is not 1. */
fp_axes fp_long_axes(const fp_type *type);

#endif
