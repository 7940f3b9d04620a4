#include <string.h>

#include "api/call.h"
#include "base/outlet.h"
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

fp_status fp_write_file(const char *path, fp_producer *produce, void *context, fp_error *error)
{
    fp_outlet out;

    FP_NEED(path, error);
    FP_NEED(produce, error);
    fp_outlet_open(&out, path, FP_REPLACE_FILE);

    fp_sink sink = fp_outlet_sink(&out);
    fp_status status = out.cause ? FP_ERR_IO : produce(context, &sink, error);

    if (status == FP_OK)
        fp_outlet_commit(&out);
    return fp_outlet_close(&out, status, error);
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

static fp_status write_model(const fp_model *model, const fp_write_options *options,
                             fp_onnx_destination to, fp_error *error)
{
    write_request r = {model};

    FP_TRY(fp_copy_options(options, &r.options, sizeof r.options, error));
    if (model->parent)
        FP_TRY(fp_tell_own_warnings(model, &r.options.warnings));
    if (r.options.format == FP_MODEL_TEXT)
        return to.path ? fp_write_file(to.path, write_text, &r, error)
                       : write_text(&r, to.sink, error);
    if (r.options.format != FP_MODEL_ONNX)
        return fp_fail(error, FP_ERR_ARGUMENT, "the options name no fp_model_format");
    to.weight_folder = r.options.weight_folder;

    fp_status status = fp_onnx_write(model, &to, error);

    return status == FP_ERR_IO ? status : fp_blame(model, status, error);
}

fp_status fp_model_write(const fp_model *model, const fp_write_options *options,
                         const fp_sink *sink, fp_error *error)
{
    FP_NEED(model, error);
    FP_NEED(sink, error);
    FP_NEED(sink->write, error);
    return fp_finish(write_model(model, options, (fp_onnx_destination){.sink = sink}, error),
                     error);
}

fp_status fp_model_save(const fp_model *model, const fp_write_options *options, const char *path,
                        fp_error *error)
{
    FP_NEED(model, error);
    FP_NEED(path, error);
    return fp_finish(write_model(model, options, (fp_onnx_destination){.path = path}, error),
                     error);
}
