/* Positions as sums of loop variables. Every address in a kernel is one. */
#ifndef FP_KERNEL_AFFINE_H
#define FP_KERNEL_AFFINE_H

#include "ir/expr.h"

enum { FP_MAX_LOOPS = 12, FP_MAX_VARIABLES = 64 };

/* Bit i is variable i. */
typedef uint64_t fp_variables;

static inline fp_variables fp_only_variable(uint32_t variable)
{
    return (fp_variables)1 << variable;
}

typedef struct {
    uint32_t variable;
    fp_expr step;
} fp_stride;

/* first + the sum of step * variable. Strides ascend by variable, none has step 0, and the unused
 * ones are zero, so equal positions have equal bytes. `first` is unknown after an overflow. */
typedef struct {
    fp_expr first;
    uint32_t count;
    fp_stride strides[FP_MAX_LOOPS];
} fp_affine;

/* Adds step * variable. */
void fp_affine_step(fp_exprs *x, fp_affine *sum, uint32_t variable, fp_expr step);
/* Adds factor * other. */
void fp_affine_add(fp_exprs *x, fp_affine *sum, const fp_affine *other, fp_expr factor);

fp_expr fp_step_of(const fp_affine *position, uint32_t variable);

#endif
