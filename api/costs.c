#include "api/call.h"
#include "api/registry.h"
#include "report/cost.h"
#include "report/formulas.h"

static void pay_for_formulas(const fp_costs *costs)
{
    fp_exprs *x = costs->model->exprs;

    for (uint32_t n = 0; n < costs->model->graph->nodes.count; n++) {
        fp_spend_on_printing(x, costs->annotation.nodes[n].flops);
        fp_spend_on_printing(x, costs->annotation.nodes[n].bytes_moved);
    }
}

static fp_status annotate(fp_run *run, const fp_cost_options *options, fp_costs **result,
                          fp_error *error)
{
    fp_model *fork = run->fork;
    fp_costs *costs = FP_NEW(&fork->arena, fp_costs, 1);
    fp_profiles profiles;

    FP_TRY_ALLOC(costs);
    *costs = (fp_costs){fork, run->sizes, {.convention = options->convention}};
    costs->pricing.sizes = &costs->sizes.subst;
    FP_TRY(fp_open_target(&fork->arena, options->target, &costs->pricing.target, error));
    FP_TRY(
        fp_open_profiles(&fork->arena, &options->profiles, &options->warnings, &profiles, error));
    FP_TRY(fp_apply_profiles(&profiles, &costs->pricing.target));
    FP_TRY(
        fp_adopt_costs(options->registry, costs->pricing.target, fork, &costs->pricing.bindings));
    FP_TRY(fp_blame(fork, fp_annotate(fork, &costs->pricing, &costs->annotation, error), error));
    pay_for_formulas(costs);
    FP_TRY(fp_end_pass(&run->passes,
                       (fp_pass_result){FP_PASS_ANNOTATE, fork, costs->annotation.nodes}, error));
    FP_TRY(fp_tell_warnings(fork, &options->warnings));
    *result = costs;
    return FP_OK;
}

static fp_status create(const fp_model *model, const fp_cost_options *given, fp_size_binder *bind,
                        fp_costs **costs, fp_error *error)
{
    fp_cost_options options;
    fp_run run;

    FP_TRY(fp_copy_options(given, &options, sizeof options, error));
    FP_TRY(fp_check_sizes(&options.sizes, error));
    if ((unsigned)options.convention > FP_CONVENTION_ONNX)
        return fp_fail(error, FP_ERR_ARGUMENT, "the options name no fp_convention");

    fp_status status =
        fp_start_passes(model, options.passes, false, &options.sizes, bind, &run, error);

    if (status == FP_OK)
        status = annotate(&run, &options, costs, error);
    status = fp_stop_meter(run.fork, status, error);
    if (status != FP_OK)
        fp_model_release(run.fork);
    return fp_finish(status, error);
}

fp_status fp_costs_create(const fp_model *model, const fp_cost_options *options, fp_costs **costs,
                          fp_error *error)
{
    FP_NEED(costs, error);
    *costs = NULL;
    FP_NEED(model, error);
    return create(model, options, fp_specialise, costs, error);
}

fp_status fp_costs_create_assuming(const fp_model *model, const fp_cost_options *options,
                                   fp_costs **costs, fp_error *error)
{
    return create(model, options, fp_assume_sizes, costs, error);
}

fp_status fp_costs_write(const fp_costs *costs, fp_format format, const fp_sink *sink,
                         fp_error *error)
{
    fp_status status = FP_OK;
    fp_stream stream;

    FP_NEED(costs, error);
    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_CSV, &costs->model->arena.allocator, sink,
                           error));
    if (format == FP_FORMAT_JSON)
        fp_report_cost_json(&stream, costs);
    else if (format == FP_FORMAT_CSV)
        fp_report_cost_csv(&stream, costs);
    else
        status = fp_report_cost_text(&stream, costs);
    return fp_finish_report(&stream, status, error);
}

void fp_costs_free(fp_costs *costs)
{
    if (costs)
        fp_model_release(costs->model);
}

fp_status fp_write_formulas(fp_convention convention, fp_format format,
                            const fp_allocator *allocator, const fp_sink *sink, fp_error *error)
{
    fp_stream stream;

    if ((unsigned)convention > FP_CONVENTION_ONNX)
        return fp_fail(error, FP_ERR_ARGUMENT, "`convention` is no fp_convention");
    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_CSV, allocator, sink, error));
    return fp_finish_report(&stream, fp_report_formulas(&stream, convention, format, error), error);
}
