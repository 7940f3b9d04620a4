#include "passes/plan.h"

#include "passes/canonicalise.h"
#include "passes/flatten.h"

static const struct {
    fp_pass pass;
    fp_planner_pass *run;
} pipeline[] = {
    {FP_PASS_ANNOTATE, fp_annotate_nodes},
    {FP_PASS_ENUMERATE, fp_enumerate_candidates},
    {FP_PASS_SELECT, fp_select_fusions},
};

/* Bans name the nodes of the flat graph, and may close bodies; then it is made again. */
static fp_status canonicalise(const fp_model *model, const fp_plan_settings *settings,
                              fp_canonical *canonical)
{
    fp_model *all_open, *flat = NULL;
    const bool *closes;

    FP_TRY(fp_flatten(model, (fp_flatten_options){0}, &all_open));
    if (!all_open)
        return fp_canonicalise(model, canonical);

    fp_status status = fp_find_bodies_to_close(all_open, settings, &closes);

    if (status == FP_OK && closes)
        status = fp_flatten(model, (fp_flatten_options){closes}, &flat);
    if (status == FP_OK)
        status = fp_canonicalise(flat ? flat : all_open, canonical);
    fp_model_release(all_open);
    fp_model_release(flat);
    return status;
}

static fp_status plan_once(fp_pass_manager *passes, const fp_model *model,
                           const fp_plan_settings *settings, fp_fusion_plan *plan, fp_error *error)
{
    fp_planner *planner = NULL;

    *plan = (fp_fusion_plan){0};
    fp_begin_pass(passes);
    FP_TRY(canonicalise(model, settings, &plan->canonical));

    const fp_model *canonical = plan->canonical.model;
    fp_status status =
        fp_end_pass(passes, (fp_pass_result){FP_PASS_CANONICALISE, canonical}, error);

    for (size_t i = 0; i < FP_COUNT_OF(pipeline) && status == FP_OK; i++) {
        status = pipeline[i].run(&planner, plan, settings, error);
        if (status == FP_OK)
            status = fp_end_pass(
                passes, (fp_pass_result){pipeline[i].pass, canonical, .plan = plan}, error);
    }
    if (status == FP_OK && plan->backend)
        status =
            fp_end_pass(passes, (fp_pass_result){FP_PASS_KERNELS, canonical, .plan = plan}, error);
    if (status != FP_OK)
        fp_fusion_plan_free(plan);
    return status;
}

fp_status fp_plan_model(fp_pass_manager *passes, const fp_model *model,
                        const fp_plan_settings *settings, fp_fusion_plan *plan, fp_error *error)
{
    if (settings->pins.count == 0 && settings->bans.count == 0)
        return plan_once(passes, model, settings, plan, error);

    fp_plan_settings unconstrained = *settings;

    unconstrained.pins = unconstrained.bans = (fp_words){0};
    unconstrained.cache_directory = NULL;
    FP_TRY(plan_once(&(fp_pass_manager){0}, model, &unconstrained, plan, error));

    uint64_t free_time_ps = plan->after.price.time_ps;

    fp_fusion_plan_free(plan);
    FP_TRY(plan_once(passes, model, settings, plan, error));
    plan->constrained = true;
    plan->unconstrained_time_ps = free_time_ps;
    return FP_OK;
}

void fp_fusion_plan_free(fp_fusion_plan *plan)
{
    fp_model_release(plan->canonical.model);
    *plan = (fp_fusion_plan){0};
}
