/* Where the elements of a reshaped, transposed or repeated tensor lie in the one it came from. */
#ifndef FP_FUSION_PATTERNS_ATTENTION_STRIDES_H
#define FP_FUSION_PATTERNS_ATTENTION_STRIDES_H

#include "ir/type.h"

enum { FP_NO_SOURCE_AXIS = -1 };

typedef struct {
    fp_expr size, stride;
    int axis; /* that it was last assigned to */
} fp_run;

/* Nested loops, innermost first, that visit the elements in row-major order. They know no shape, so
 * a reshape leaves them as they are. */
typedef struct {
    fp_run runs[2 * FP_MAX_RANK];
    int count;
} fp_traversal;

fp_traversal fp_traversal_of(fp_exprs *x, const fp_type *type);

/* Cuts and joins the runs so that each lies within one axis of `shape`, and notes which. These
 * return false when that cannot be proven. */
bool fp_assign_axes(fp_exprs *x, fp_traversal *loops, const fp_type *shape);

/* Axis i of `to` is axis sources[i] of `from`, repeated as a whole if it has grown. */
bool fp_rearrange(fp_exprs *x, fp_traversal *loops, const fp_type *from, const int *sources,
                  const fp_type *to);

/* Gives `type` the strides of loops that were assigned to its axes: one run for each at most. */
bool fp_set_strides(const fp_traversal *loops, fp_type *type);

/* Whether a strided type is dense, with its axes in memory in that order, outermost first. NULL is
 * row-major order. */
bool fp_is_laid_out(fp_exprs *x, const fp_type *type, const int *order);

#endif
