#include "ir/expr/polynomial.h"

/* Every node has sizes and costs to print, so a short one is free. */
enum { FREE_LENGTH = 256, CHARACTERS_PER_STEP = 2 };

fp_meter *fp_meter_of(const fp_exprs *x)
{
    return x->meter;
}

void fp_set_meter(fp_exprs *x, fp_meter *meter)
{
    x->meter = meter;
}

void fp_earn(fp_exprs *x, uint64_t steps)
{
    if (x->meter)
        x->meter->left += steps;
}

bool fp_spend(fp_exprs *x, uint64_t steps)
{
    fp_meter *meter = x->meter;

    if (!meter)
        return true;
    meter->ran_out |= steps > meter->left;
    if (meter->ran_out)
        x->arena->failed = true;
    else
        meter->left -= steps;
    return !meter->ran_out;
}

void fp_spend_on_printing(fp_exprs *x, fp_expr e)
{
    uint32_t length = fp_is_known(e) && !fp_is_small(e) ? fp_summary_of(x, e).length : 0;

    if (length > FREE_LENGTH)
        fp_spend(x, (length - FREE_LENGTH) / CHARACTERS_PER_STEP);
}
