#include "kernel/affine.h"

#include <string.h>

void fp_affine_step(fp_exprs *x, fp_affine *sum, uint32_t variable, fp_expr step)
{
    fp_stride *strides = sum->strides;
    uint32_t at = 0;

    while (at < sum->count && strides[at].variable < variable)
        at++;
    if (at < sum->count && strides[at].variable == variable) {
        step = fp_add(x, step, strides[at].step);
        memmove(strides + at, strides + at + 1, (--sum->count - at) * sizeof *strides);
        strides[sum->count] = (fp_stride){0};
    }
    if (step == FP_NOUGHT)
        return;
    if (!fp_is_known(step) || sum->count == FP_MAX_LOOPS) {
        sum->first = FP_UNKNOWN;
        return;
    }
    memmove(strides + at + 1, strides + at, (sum->count++ - at) * sizeof *strides);
    strides[at] = (fp_stride){variable, step};
}

void fp_affine_add(fp_exprs *x, fp_affine *sum, const fp_affine *other, fp_expr factor)
{
    sum->first = fp_add(x, sum->first, fp_mul(x, other->first, factor));
    for (uint32_t i = 0; i < other->count; i++)
        fp_affine_step(x, sum, other->strides[i].variable,
                       fp_mul(x, other->strides[i].step, factor));
}

fp_expr fp_step_of(const fp_affine *position, uint32_t variable)
{
    for (uint32_t i = 0; i < position->count; i++)
        if (position->strides[i].variable == variable)
            return position->strides[i].step;
    return FP_NOUGHT;
}
