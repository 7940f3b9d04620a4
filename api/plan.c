#include "passes/plan.h"

#include <string.h>

#include "api/call.h"
#include "api/kernels.h"
#include "api/registry.h"
#include "backends/backends.h"
#include "backends/onnxruntime/forms/form.h"
#include "ir/lookup.h"
#include "report/explain.h"

static bool has_all_words(const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!words || !words[i])
            return false;
    return count < UINT32_MAX;
}

fp_status fp_copy_plan_options(const fp_plan_options *given, fp_plan_options *options,
                               fp_error *error)
{
    FP_TRY(fp_copy_options(given, options, sizeof *options, error));
    options->size = sizeof *options;
    FP_TRY(fp_check_sizes(&options->sizes, error));
    if (!has_all_words(options->pins, options->pin_count) ||
        !has_all_words(options->bans, options->ban_count))
        return fp_fail(error, FP_ERR_ARGUMENT, "a pin or a ban is NULL");
    if ((unsigned)options->strategy > FP_SELECT_NONE)
        return fp_fail(error, FP_ERR_ARGUMENT, "the options name no fp_selection");
    if (options->flags & ~(uint64_t)(FP_PLAN_ALL_CANDIDATES | FP_PLAN_NO_MEMO | FP_PLAN_GENERATE |
                                     FP_PLAN_RECOMPUTE | FP_PLAN_FASTEST | FP_PLAN_PORTABLE))
        return fp_fail(error, FP_ERR_ARGUMENT, "the options have an unknown flag");
    return FP_OK;
}

static bool may_generate(const fp_model *model, const fp_plan_options *options)
{
    return options->flags & FP_PLAN_GENERATE ||
           (!options->target && model->is_onnx && options->flags & FP_PLAN_FASTEST);
}

/* The times of another framework say nothing of ONNX Runtime, so they leave FP_DEFAULT_TARGET. */
static void choose_default_target(const fp_model *model, fp_profiles *profiles,
                                  fp_plan_options *options)
{
    bool is_open = fp_are_of_onnx_runtime(profiles);

    if (options->flags & FP_PLAN_GENERATE || (is_open && may_generate(model, options))) {
        options->flags |= FP_PLAN_GENERATE;
        options->target = "ort";
    } else if (is_open && model->is_onnx && options->flags & FP_PLAN_PORTABLE) {
        options->target = "onnx";
    }
    profiles->for_onnx_runtime = is_open && options->target;
}

static fp_status open_target(const fp_model *model, fp_arena *arena, fp_plan_options *options,
                             const fp_target **target, fp_error *error)
{
    fp_profiles profiles;

    FP_TRY(fp_open_profiles(arena, &options->profiles, &options->warnings, &profiles, error));
    if (!options->target)
        choose_default_target(model, &profiles, options);
    FP_TRY(fp_open_target(arena, options->target, target, error));
    return fp_apply_profiles(&profiles, target);
}

static fp_status make_plan(const fp_model *model, const fp_run *run, fp_plan_options *options,
                           fp_plan **result, fp_error *error)
{
    fp_model *fork = run->fork;
    fp_plan *plan = FP_NEW(&fork->arena, fp_plan, 1);

    FP_TRY_ALLOC(plan);
    *plan = (fp_plan){fork, run->sizes, .source = model, .passes = run->passes,
                      .lists_all_candidates = options->flags & FP_PLAN_ALL_CANDIDATES};

    fp_plan_settings settings = {
        .sizes = &plan->sizes.subst,
        .strategy = options->strategy,
        .pins = {options->pins, (uint32_t)options->pin_count},
        .bans = {options->bans, (uint32_t)options->ban_count},
        .cache_directory = options->cache,
        .budget = options->budget,
        .form_context = plan,
        .recomputes = !model->is_built || (options->flags & FP_PLAN_RECOMPUTE),
        .no_memo = options->flags & FP_PLAN_NO_MEMO,
    };

    FP_TRY(open_target(model, &fork->arena, options, &settings.target, error));
    settings.backend = options->flags & FP_PLAN_GENERATE ? fp_backend_of(settings.target) : NULL;
    plan->can_run = options->can_run;
    plan->context = options->context;
    settings.check_form = plan->can_run                                           ? fp_ask_framework
                          : fp_target_writes(settings.target, FP_WRITES_FUNCTION) ? NULL
                                                                                  : fp_check_form;
    if (settings.backend && !fp_target_generated(settings.target, NULL))
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "target '%s' has no generated kernels; use the target ort",
                       fp_target_name(settings.target));
    FP_TRY(fp_adopt_costs(options->registry, settings.target, fork, &settings.bindings));
    FP_TRY(fp_adopt_kinds(options->registry, settings.target, fork, &settings.kinds));
    FP_TRY(
        fp_blame(fork, fp_plan_model(&plan->passes, fork, &settings, &plan->fusion, error), error));
    plan->described = FP_NEW(&fork->arena, const fp_fusion *, plan->fusion.fusions.count);
    plan->steps = FP_NEW(&fork->arena, struct fp_step_list, 1);
    plan->recorder = fp_recorder_create(&fork->arena);

    fp_model *canonical = plan->fusion.canonical.model;
    fp_status status = fp_stop_meter(
        canonical, plan->described && plan->recorder && plan->steps ? FP_OK : FP_ERR_NOMEM, error);

    if (status == FP_OK)
        status = fp_tell_warnings(canonical, &options->warnings);
    if (status == FP_OK)
        *result = plan;
    else
        fp_fusion_plan_free(&plan->fusion);
    return status;
}

fp_status fp_plan_create(const fp_model *model, const fp_plan_options *options, fp_plan **plan,
                         fp_error *error)
{
    fp_plan_options own;
    fp_run run;

    FP_NEED(plan, error);
    *plan = NULL;
    FP_NEED(model, error);
    FP_TRY(fp_copy_plan_options(options, &own, error));

    fp_status status = fp_start_passes(model, own.passes, may_generate(model, &own), &own.sizes,
                                       fp_assume_sizes, &run, error);

    if (status == FP_OK)
        status = make_plan(model, &run, &own, plan, error);
    status = fp_stop_meter(run.fork, status, error);
    if (status != FP_OK)
        fp_model_release(run.fork);
    return fp_finish(status, error);
}

fp_status fp_plan_write(const fp_plan *plan, fp_format format, const fp_sink *sink, fp_error *error)
{
    static fp_status (*const reports[])(fp_stream *, const fp_plan *) = {
        [FP_FORMAT_TEXT] = fp_report_plan_text, [FP_FORMAT_JSON] = fp_report_plan_json,
        [FP_FORMAT_CSV] = fp_report_plan_csv,   [FP_FORMAT_DOT] = fp_report_plan_dot,
        [FP_FORMAT_HTML] = fp_report_plan_html,
    };
    fp_stream stream;

    FP_NEED(plan, error);
    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_HTML, &plan->model->arena.allocator, sink,
                           error));
    return fp_finish_report(&stream, reports[format](&stream, plan), error);
}

static fp_status explain_op(fp_stream *stream, const fp_plan *plan, const char *type,
                            fp_format format)
{
    fp_outcomes outcomes;

    FP_TRY(fp_explain_op(&plan->fusion, type, &stream->scratch, &outcomes));
    return format == FP_FORMAT_JSON ? fp_report_outcomes_json(stream, plan, type, &outcomes)
                                    : fp_report_outcomes_text(stream, plan, type, &outcomes);
}

static fp_status explain(fp_stream *stream, const fp_plan *plan, const char *const names[2],
                         fp_format format, fp_error *error)
{
    const fp_graph *source = plan->fusion.canonical.source;
    uint32_t nodes[2], count = names[1] ? 2 : 1;
    fp_explanation explanation;

    for (uint32_t i = 0; i < count; i++)
        FP_TRY(count == 1 ? fp_resolve_node_or_type(source, names[i], &nodes[i], error)
                          : fp_resolve_node(source, names[i], strlen(names[i]), &nodes[i], error));
    if (nodes[0] == FP_NONE)
        return explain_op(stream, plan, names[0], format);
    FP_TRY(
        fp_explain(&plan->fusion, (fp_ids){nodes, count}, &stream->scratch, &explanation, error));
    return format == FP_FORMAT_JSON ? fp_report_explanation_json(stream, plan, &explanation)
                                    : fp_report_explanation_text(stream, plan, &explanation);
}

fp_status fp_plan_explain(const fp_plan *plan, const char *node, const char *other,
                          fp_format format, const fp_sink *sink, fp_error *error)
{
    fp_stream stream;

    FP_NEED(plan, error);
    FP_NEED(node, error);
    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_JSON, &plan->model->arena.allocator, sink,
                           error));

    fp_status status = explain(&stream, plan, (const char *[]){node, other}, format, error);

    return fp_finish_report(&stream, fp_blame(plan->model, status, error), error);
}

void fp_plan_free(fp_plan *plan)
{
    if (!plan)
        return;
    fp_fusion_plan_free(&plan->fusion);
    fp_model_release(plan->model);
}
