#include "ir/meter.h"

void fp_start_meter(fp_model *model)
{
    model->meter = (fp_meter){.left = FP_FREE_STEPS};
    for (const fp_model *m = model; m; m = m->parent)
        model->meter.left += (uint64_t)FP_STEPS_PER_NODE * m->added_nodes;
    fp_set_meter(model->exprs, &model->meter);
}

fp_status fp_stop_meter(fp_model *model, fp_status status, fp_error *error)
{
    const fp_meter *meter = model ? fp_meter_of(model->exprs) : NULL;

    if (!meter)
        return status;
    for (fp_model *m = model; m && fp_meter_of(m->exprs) == meter; m = m->parent)
        fp_set_meter(m->exprs, NULL);
    if (!meter->ran_out)
        return status;
    fp_error_set(error, FP_ERR_LIMIT,
                 "working out its sizes takes more than the limit of %d steps and %d for each "
                 "node; export the model with numbers for more of its sizes",
                 FP_FREE_STEPS, FP_STEPS_PER_NODE);
    return fp_blame(model, FP_ERR_LIMIT, error);
}
