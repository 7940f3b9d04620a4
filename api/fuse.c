#include <string.h>
#include <sys/stat.h>

#include "api/call.h"
#include "api/kernels.h"
#include "backends/onnxruntime/bundle.h"
#include "formats/onnx/onnx.h"
#include "formats/text/text.h"
#include "passes/recognise.h"
#include "passes/rewrite.h"
#include "report/plan.h"
#include "report/units.h"

/* Recognising may fork the model, and a writer tells only the warnings of the last fork. */
static fp_status recognise(fp_model **model)
{
    const fp_model *rewritten = *model;

    FP_TRY(fp_recognise_calls(model));
    (*model)->warnings = rewritten->warnings;
    return FP_VEC_DETACH(&(*model)->arena, &(*model)->warnings);
}

fp_status fp_plan_apply(const fp_plan *plan, fp_model **fused, fp_error *error)
{
    FP_NEED(fused, error);
    *fused = NULL;
    FP_NEED(plan, error);

    fp_pass_manager passes = plan->passes;
    fp_model *canonical = plan->fusion.canonical.model, *made = NULL;

    fp_start_meter(canonical);
    fp_begin_pass(&passes);

    fp_status status = fp_rewrite(&plan->fusion, NULL, &made, error);

    if (status == FP_OK)
        status = recognise(&made);
    if (status == FP_OK)
        status = fp_end_pass(&passes, (fp_pass_result){FP_PASS_REWRITE, made}, error);
    status = fp_stop_meter(made ? made : canonical, fp_blame(plan->model, status, error), error);
    if (status == FP_OK)
        *fused = made;
    else
        fp_model_release(made);
    return fp_finish(status, error);
}

fp_status fp_plan_write_summary(const fp_plan *plan, const fp_sink *sink, fp_error *error)
{
    fp_stream stream;

    FP_NEED(plan, error);
    FP_TRY(fp_start_report(&stream, FP_FORMAT_TEXT, FP_FORMAT_TEXT, &plan->model->arena.allocator,
                           sink, error));
    fp_report_plan_summary(&stream.text, plan);
    return fp_finish_report(&stream, FP_OK, error);
}

static fp_status add_file(fp_batch *batch, const char *path, fp_producer *produce, void *context,
                          fp_error *error)
{
    fp_outlet *out = fp_batch_add(batch, path, FP_REPLACE_FILE);
    fp_sink sink = fp_outlet_sink(out);

    return out->cause ? FP_ERR_IO : produce(context, &sink, error);
}

fp_status fp_write_file(const char *path, fp_producer *produce, void *context, fp_error *error)
{
    fp_batch batch = {0};

    FP_NEED(path, error);
    FP_NEED(produce, error);
    return fp_batch_finish(&batch, add_file(&batch, path, produce, context, error), error);
}

typedef struct {
    const fp_model *model;
    fp_write_options options;
} write_request;

static fp_status write_text(void *context, const fp_sink *sink, fp_error *error)
{
    const write_request *r = context;
    const fp_sink *warnings = &r->options.warnings;
    uint32_t left_out = 0;
    fp_stream stream;

    fp_stream_open(&stream, &r->model->arena.allocator, sink);

    fp_status status = fp_text_write(r->model, FP_TEXT_AS_DECLARED, &stream.text);

    if (status == FP_OK)
        status = fp_text_count_omitted(r->model, &stream.scratch, &left_out);
    if (status == FP_OK && left_out > 0 && warnings->write) {
        const char *warning = fp_arena_format(
            &stream.scratch,
            "the text IR has only the type of %s, so it can be planned and costed but not run; "
            "write ONNX to keep every value",
            fp_so_many(left_out, "weight").text);

        if (warning)
            (void)warnings->write(warnings->context, warning, strlen(warning));
    }
    return fp_stream_close(&stream, status, error);
}

static fp_status add_model(write_request *r, const fp_onnx_destination *to, fp_error *error)
{
    if (r->options.format == FP_MODEL_TEXT)
        return to->path ? add_file(to->batch, to->path, write_text, r, error)
                        : write_text(r, to->sink, error);

    fp_status status = fp_onnx_write(r->model, to, error);

    return status == FP_ERR_IO ? status : fp_blame(r->model, status, error);
}

static fp_status add_bundle(fp_batch *batch, const char *path, const fp_bundle *bundle)
{
    fp_outlet *out = fp_batch_add(batch, path, FP_REPLACE_FILE);

    fp_write_bundle(out, bundle);
    return out->cause ? FP_ERR_IO : FP_OK;
}

/* The model goes in place once the library serves it too. Only then may the old kernels go. */
static fp_status add_model_and_kernels(write_request *r, const fp_onnx_destination *to,
                                       fp_error *error)
{
    const fp_kernels *kernels = r->options.kernels;
    const char *path = r->options.library_path;
    fp_bundle during, after;

    FP_TRY(fp_plan_bundles(to->arena, path, r->model, kernels->library, &during, &after, error));

    bool has_two_steps = to->path && !fp_is_stream(to->path) && during.count > after.count;

    FP_TRY(add_bundle(to->batch, path, has_two_steps ? &during : &after));
    FP_TRY(fp_add_kernel_file(to->batch, r->options.source_path, kernels->source));
    FP_TRY(add_model(r, to, error));
    to->batch->optional = has_two_steps;
    return has_two_steps ? add_bundle(to->batch, path, &after) : FP_OK;
}

static bool are_one_file(const char *a, const char *b)
{
    struct stat first, second;

    return a && b &&
           (strcmp(a, b) == 0 ||
            (stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
             first.st_ino == second.st_ino)) &&
           !fp_is_stream(a);
}

static fp_status check_options(const fp_write_options *options, const char *path, fp_error *error)
{
    const char *library = options->library_path, *source = options->source_path;

    if (options->format != FP_MODEL_ONNX && options->format != FP_MODEL_TEXT)
        return fp_fail(error, FP_ERR_ARGUMENT, "the options name no fp_model_format");
    if (options->kernels ? !library : library || source)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "the options need both `kernels` and `library_path`, or neither");
    if (are_one_file(path, library) || are_one_file(path, source) || are_one_file(library, source))
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "the model, its library and their source each need a path of their own");
    return FP_OK;
}

static fp_status write_model(const fp_model *model, const fp_write_options *options,
                             const char *path, const fp_sink *sink, fp_error *error)
{
    write_request r = {model};

    FP_TRY(fp_copy_options(options, &r.options, sizeof r.options, error));
    FP_TRY(check_options(&r.options, path, error));
    if (model->parent)
        FP_TRY(fp_tell_own_warnings(model, &r.options.warnings));

    fp_arena arena = fp_arena_make(&model->arena.allocator);
    fp_batch batch = {0};
    fp_onnx_destination to = {path, sink, r.options.weight_folder, &batch, &arena};
    fp_status status = (r.options.kernels ? add_model_and_kernels : add_model)(&r, &to, error);

    status = fp_batch_finish(&batch, status, error);
    fp_arena_free(&arena);
    return status;
}

fp_status fp_model_write(const fp_model *model, const fp_write_options *options,
                         const fp_sink *sink, fp_error *error)
{
    FP_NEED(model, error);
    FP_NEED(sink, error);
    FP_NEED(sink->write, error);
    return fp_finish(write_model(model, options, NULL, sink, error), error);
}

fp_status fp_model_save(const fp_model *model, const fp_write_options *options, const char *path,
                        fp_error *error)
{
    FP_NEED(model, error);
    FP_NEED(path, error);
    return fp_finish(write_model(model, options, path, NULL, error), error);
}
