#include "api/call.h"
#include "base/file.h"
#include "formats/load.h"
#include "report/cost.h"
#include "report/plan_diff.h"

typedef struct {
    const char *path;
    fp_file file;
    fp_model *model;
    fp_costs *costs;
} side;

static fp_status count_side(side *s, const fp_cost_options *options, const fp_allocator *allocator,
                            fp_error *error)
{
    fp_model *loaded = fp_model_create(allocator);

    FP_TRY_ALLOC(loaded);
    loaded->name = s->path;

    /* A mapped file is opened again, to find its external data; a pipe can be read only once. */
    fp_status status = s->file.release ? fp_load_file(loaded, s->path, error)
                                       : fp_load_bytes(loaded, s->file.contents, error);

    FP_TRY(fp_finish_model(loaded, status, &s->model, error));
    return fp_costs_create_assuming(s->model, options, &s->costs, error);
}

static fp_status compare_plans(fp_stream *stream, const side *sides, const fp_cost_options *given,
                               fp_format format, fp_error *error)
{
    fp_cost_options options;
    fp_outline plans[2];

    for (int i = 0; i < 2; i++)
        if (!fp_looks_like_json(sides[i].file.contents))
            return fp_fail(error, FP_ERR_ARGUMENT,
                           "%s is JSON and %s is not; compare two models, or two saved plans",
                           sides[1 - i].path, sides[i].path);
    for (int i = 0; i < 2; i++)
        FP_TRY(fp_outline_read(&stream->scratch, sides[i].path, sides[i].file.contents, &plans[i],
                               error));
    FP_TRY(fp_copy_options(given, &options, sizeof options, error));
    if (options.target || options.sizes.dim_count || options.sizes.shape_count ||
        options.convention || options.profiles.count)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "a saved plan has its own target and sizes; leave those options out");
    return fp_report_plan_diff(stream, format, &plans[0], &plans[1]);
}

static fp_status compare(fp_stream *stream, side *sides, const fp_cost_options *options,
                         fp_format format, fp_error *error)
{
    for (int i = 0; i < 2; i++)
        FP_TRY(fp_file_open(&stream->scratch, sides[i].path, &sides[i].file, error));
    if (fp_looks_like_json(sides[0].file.contents) || fp_looks_like_json(sides[1].file.contents))
        return compare_plans(stream, sides, options, format, error);
    for (int i = 0; i < 2; i++)
        FP_TRY(count_side(&sides[i], options, &stream->scratch.allocator, error));
    return fp_report_cost_diff(stream, format, sides[0].costs, sides[1].costs);
}

fp_status fp_write_diff(const char *before, const char *after, const fp_cost_options *options,
                        fp_format format, const fp_allocator *allocator, const fp_sink *sink,
                        fp_error *error)
{
    side sides[] = {{before}, {after}};
    fp_stream stream;

    FP_NEED(before, error);
    FP_NEED(after, error);
    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_JSON, allocator, sink, error));

    fp_status status = compare(&stream, sides, options, format, error);

    for (int i = 0; i < 2; i++) {
        fp_costs_free(sides[i].costs);
        fp_model_free(sides[i].model);
        if (sides[i].file.release)
            sides[i].file.release(sides[i].file.contents);
    }
    return fp_finish_report(&stream, status, error);
}
