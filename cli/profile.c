/* `fuseplan profile import|merge|show`. */
#include "cli.h"

#include <string.h>
#include <strings.h>

static bool is_onnx_name(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot && strcasecmp(dot, ".onnx") == 0;
}

static fp_status refuse_options(const request *r, unsigned unwanted, fp_error *error)
{
    for (int id = 0; id < OPTION_KINDS; id++)
        if ((r->given & unwanted) >> id & 1)
            return fail(error, FP_ERR_ARGUMENT,
                        "`profile %s` does not take %s; see `fuseplan profile --help`",
                        r->operands.items[0], options[id].name);
    return FP_OK;
}

/* The model may also stand among the files, if its name says what it is. */
static fp_status import(const request *r, fp_profile_options *settings, const fp_sink *sink,
                        fp_error *error)
{
    const char *path = r->model, **files = r->operands.items + 1;
    size_t given = settings->count;
    fp_model *model = NULL;

    settings->count = 0;
    for (size_t i = 0; i < given; i++) {
        if (!path && is_onnx_name(files[i]))
            path = files[i];
        else
            files[settings->count++] = files[i];
    }
    if (settings->count == 0)
        return fail(error, FP_ERR_ARGUMENT, "give the trace too: `profile import TRACE %s`", path);
    if (!path && refuse_options(r, TAKES(HARDWARE) | TAKES(TARGET), error) != FP_OK)
        return fail(error, FP_ERR_ARGUMENT,
                    "--hardware and --target describe a trace, which needs --model; telemetry "
                    "names its own");

    fp_status status = path ? fp_model_open(path, NULL, &model, error) : FP_OK;

    settings->model = model;
    if (status == FP_OK)
        status = fp_profile_import(settings, NULL, sink, error);
    fp_model_free(model);
    return status;
}

fp_status run_profile(const request *r, const fp_sink *sink, fp_error *error)
{
    enum { IMPORT, MERGE, SHOW };
    static const char *const actions[] = {[IMPORT] = "import", [MERGE] = "merge", [SHOW] = "show"};
    unsigned action, of_traces = TAKES(MODEL) | TAKES(HARDWARE);
    fp_profile_options settings = {
        .size = sizeof settings,
        .paths = r->operands.items + 1,
        .count = r->operands.count - 1,
        .warnings = warning_sink(),
        .target = r->target,
        .hardware.device = r->profiles.hardware,
    };

    if (choose("the action of `profile`", r->operands.items[0], actions, COUNT_OF(actions), &action,
               error) != FP_OK)
        return error->status;
    if (action == SHOW)
        return refuse_options(r, of_traces, error) != FP_OK
                   ? error->status
                   : fp_profile_show(&settings, r->format, NULL, sink, error);
    if (r->format > FP_FORMAT_JSON || (r->format_name && r->format != FP_FORMAT_JSON))
        return fail(error, FP_ERR_ARGUMENT,
                    "a profile is written as JSON only; `profile show` has the other formats");
    if (action == IMPORT)
        return import(r, &settings, sink, error);
    return refuse_options(r, of_traces | TAKES(TARGET), error) != FP_OK
               ? error->status
               : fp_profile_merge(&settings, NULL, sink, error);
}
