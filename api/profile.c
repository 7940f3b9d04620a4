#include "report/profile.h"

#include <string.h>

#include "api/call.h"
#include "cost/profile/hardware.h"
#include "cost/profile/ort_events.h"
#include "cost/profile/refine.h"
#include "cost/profile/samples.h"
#include "formats/load.h"
#include "formats/onnx/onnx.h"

static const char trace_target[] = "ort";

static fp_status check_paths(const char *const *paths, size_t count, fp_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (!paths || !paths[i])
            return fp_fail(error, FP_ERR_ARGUMENT, "the path of a profile is NULL");
    return FP_OK;
}

fp_status fp_open_profiles(fp_arena *arena, const fp_profile_choice *choice,
                           const fp_sink *warnings, fp_profiles *profiles, fp_error *error)
{
    FP_TRY(check_paths(choice->paths, choice->count, error));
    if ((unsigned)choice->objective > FP_OBJECTIVE_P95)
        return fp_fail(error, FP_ERR_ARGUMENT, "the options name no fp_objective");
    if (choice->objective == FP_OBJECTIVE_P95 && choice->count == 0)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "only measurements have a p95; add a --profile, or leave the objective out");
    return fp_read_profiles((fp_reading){arena, warnings, error}, choice, profiles);
}

typedef struct {
    fp_profile_options options;
    fp_format format;
    fp_stream stream;
    fp_reading reading;
    fp_samples samples;
    fp_model *as_run; /* the options' model read again, or NULL */
} job;

/* ---- import ---------------------------------------------------------------------------------- */

static fp_status read_trace(job *j, fp_blob text, const fp_graph *graph, fp_model *fork)
{
    fp_reading *reading = &j->reading;
    const char *name = j->options.target ? j->options.target : trace_target;
    fp_device device = {j->options.hardware};
    fp_trace_subject subject = {graph, fork, .any_provider = device.hardware.device != NULL};

    FP_TRY(fp_open_target(reading->arena, name, &subject.target, reading->error));
    if (!device.hardware.driver)
        device.hardware.driver = FP_ONNX_RUNTIME_DRIVER;
    FP_TRY(fp_complete_hardware(reading->arena, &device.hardware));
    device.backend = fp_target_backend(subject.target);
    subject.device = fp_keep_device(reading, &device);
    FP_TRY_ALLOC(subject.device);
    return fp_read_trace(reading, text, &subject, &j->samples);
}

static fp_status read_as_run(job *j)
{
    const fp_model *given = j->options.model;

    if (j->as_run || !given->is_onnx || !fp_onnx_has_runtime_nodes(given->graph))
        return FP_OK;

    fp_model *loaded = fp_model_create(&given->arena.allocator);

    FP_TRY_ALLOC(loaded);
    loaded->is_as_run = true;
    return fp_finish_model(loaded, fp_load_bytes(loaded, given->source, j->reading.error),
                           &j->as_run, j->reading.error);
}

static fp_status read_timings(fp_reading *reading, fp_blob text, void *context)
{
    job *j = context;

    if (!fp_looks_like_trace(text))
        return fp_read_telemetry(reading, text, &j->samples);
    if (!j->options.model)
        return fp_fail(reading->error, FP_ERR_ARGUMENT,
                       "a trace of ONNX Runtime needs the model that ran; add --model MODEL");
    FP_TRY(read_as_run(j));

    const fp_model *ran = j->as_run ? j->as_run : j->options.model;
    fp_model *fork = fp_model_fork(ran);
    fp_status status = fork ? read_trace(j, text, ran->graph, fork) : FP_ERR_NOMEM;

    status = fp_stop_meter(fork, status, reading->error);
    fp_model_release(fork);
    return status;
}

static fp_status import(job *j)
{
    fp_profile_report report = {0};

    for (size_t i = 0; i < j->options.count; i++)
        FP_TRY(fp_read_path(&j->reading, j->options.paths[i], read_timings, j));
    FP_TRY(fp_summarise(j->reading.arena, &j->samples, &report.profile));
    fp_report_profile_json(&j->stream, &report);
    return FP_OK;
}

/* ---- merge and show -------------------------------------------------------------------------- */

static fp_status merge(job *j)
{
    fp_profile_report report = {0};

    FP_TRY(fp_merge_profiles(&j->reading, j->options.paths, j->options.count, &report.profile));
    fp_report_profile_json(&j->stream, &report);
    return FP_OK;
}

/* NULL, with a warning, for a backend that is no built-in target. */
static fp_status open_estimator(job *j, const char *backend, const fp_target **target)
{
    const char *name = j->options.target;

    for (uint32_t i = 0; !name && fp_builtin_target_name(i); i++)
        if (strcmp(fp_builtin_target_name(i), backend) == 0)
            name = backend;
    *target = NULL;
    if (name)
        return fp_open_target(j->reading.arena, name, target, j->reading.error);
    fp_reading_warn(&j->reading, "for estimates of the backend '%s', add --target FILE", backend);
    return FP_OK;
}

static fp_status estimate_cells(job *j, fp_profile_report *report)
{
    const fp_measurement_vec *all = &report->profile.measurements;
    uint64_t *estimates = FP_NEW(j->reading.arena, uint64_t, all->count);
    const fp_target *target = NULL;

    FP_TRY_ALLOC(estimates);
    for (uint32_t i = 0; i < all->count; i++) {
        if (i == 0 || all->items[i].device->backend != all->items[i - 1].device->backend)
            FP_TRY(open_estimator(j, all->items[i].device->backend, &target));
        estimates[i] = target ? fp_estimate_launch(target, &all->items[i].work) : 0;
    }
    report->estimates = estimates;
    report->estimator = j->options.target ? target : NULL;
    return FP_OK;
}

static fp_status show(job *j)
{
    static void (*const reports[])(fp_stream *, const fp_profile_report *) = {
        [FP_FORMAT_TEXT] = fp_report_profile_text,
        [FP_FORMAT_JSON] = fp_report_profile_json,
        [FP_FORMAT_CSV] = fp_report_profile_csv,
    };
    fp_profile_report report;

    if (j->options.count > 1)
        return fp_fail(j->reading.error, FP_ERR_ARGUMENT, "show one profile at a time");
    FP_TRY(fp_profile_read(&j->reading, j->options.paths[0], &report.profile));
    FP_TRY(estimate_cells(j, &report));
    reports[j->format](&j->stream, &report);
    return FP_OK;
}

/* ---- The calls ------------------------------------------------------------------------------- */

static fp_status run(fp_status (*work)(job *), const fp_profile_options *options, fp_format format,
                     const fp_allocator *allocator, const fp_sink *sink, fp_error *error)
{
    job j = {.format = format};

    FP_TRY(fp_copy_options(options, &j.options, sizeof j.options, error));
    FP_TRY(check_paths(j.options.paths, j.options.count, error));
    if (j.options.count == 0)
        return fp_fail(error, FP_ERR_ARGUMENT, "the options name no file to read");
    FP_TRY(fp_start_report(&j.stream, format, FP_FORMAT_CSV, allocator, sink, error));
    j.reading = (fp_reading){&j.stream.scratch, &j.options.warnings, error};

    fp_status status = work(&j);

    fp_model_release(j.as_run);
    return fp_finish_report(&j.stream, status, error);
}

fp_status fp_profile_import(const fp_profile_options *options, const fp_allocator *allocator,
                            const fp_sink *sink, fp_error *error)
{
    return run(import, options, FP_FORMAT_JSON, allocator, sink, error);
}

fp_status fp_profile_merge(const fp_profile_options *options, const fp_allocator *allocator,
                           const fp_sink *sink, fp_error *error)
{
    return run(merge, options, FP_FORMAT_JSON, allocator, sink, error);
}

fp_status fp_profile_show(const fp_profile_options *options, fp_format format,
                          const fp_allocator *allocator, const fp_sink *sink, fp_error *error)
{
    return run(show, options, format, allocator, sink, error);
}
