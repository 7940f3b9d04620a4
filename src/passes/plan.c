#include "passes/plan.h"

#include "ir/verify.h"
#include "passes/canonicalise.h"

/* Debug builds check the graph between passes. */
static fp_status verify_after(const char *pass, const fp_model *model, fp_error *error)
{
    fp_status status = FP_DEBUG ? fp_verify(model, error) : FP_OK;

    if (status == FP_ERR_INVALID_GRAPH)
        fp_error_prefix(error, "after %s", pass);
    return status;
}

static fp_status plan_once(const fp_model *model, const fp_plan_settings *settings,
                           fp_fusion_plan *plan, fp_error *error)
{
    fp_canonical canonical;

    FP_TRY(fp_canonicalise(model, &canonical));

    fp_status status = verify_after("canonicalise", canonical.model, error);

    if (status == FP_OK)
        status = fp_plan_fusions(&canonical, settings, plan, error);
    if (status != FP_OK)
        fp_model_release(canonical.model);
    return status;
}

fp_status fp_plan_model(const fp_model *model, const fp_plan_settings *settings,
                        fp_fusion_plan *plan, fp_error *error)
{
    if (settings->pins.count == 0 && settings->bans.count == 0)
        return plan_once(model, settings, plan, error);

    fp_plan_settings unconstrained = *settings;

    unconstrained.pins = unconstrained.bans = (fp_words){0};
    unconstrained.cache_directory = NULL;
    FP_TRY(plan_once(model, &unconstrained, plan, error));

    uint64_t free_time_ps = plan->after.price.time_ps;

    fp_fusion_plan_free(plan);
    FP_TRY(plan_once(model, settings, plan, error));
    plan->constrained = true;
    plan->unconstrained_time_ps = free_time_ps;
    return FP_OK;
}

void fp_fusion_plan_free(fp_fusion_plan *plan)
{
    fp_model_release(plan->canonical.model);
    *plan = (fp_fusion_plan){0};
}
