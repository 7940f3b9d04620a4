/* Gives a caller's fp_pass_options the timings and dumps that they ask for. */
#include "api/call.h"
#include "report/dump.h"

typedef struct {
    fp_pass_options options;
    unsigned dumped; /* a bit for each pass */
} watcher;

static fp_status observe(const void *context, const fp_pass_result *result, fp_error *error)
{
    const watcher *w = context;
    fp_stream stream;

    /* Kernels are made when they are wanted, so that pass takes no time of its own. */
    if (w->options.timed && result->pass != FP_PASS_KERNELS)
        w->options.timed(w->options.context, fp_pass_names[result->pass], result->nanoseconds);
    if (!(w->dumped >> result->pass & 1))
        return FP_OK;
    fp_stream_open(&stream, &result->model->arena.allocator, &w->options.dump);
    return fp_stream_close(&stream, fp_report_dump(&stream, result, error), error);
}

static fp_status read_options(const fp_pass_options *given, bool has_kernels, watcher *w,
                              fp_error *error)
{
    FP_TRY(fp_copy_options(given, &w->options, sizeof w->options, error));
    FP_TRY(fp_parse_passes(w->options.dump_after ? w->options.dump_after : "", &w->dumped, error));
    if (w->dumped && !w->options.dump.write)
        return fp_fail(error, FP_ERR_ARGUMENT, "`dump_after` needs a `dump` to write to");
    if (!has_kernels && (w->dumped >> FP_PASS_KERNELS & 1) && w->dumped != FP_ALL_PASSES)
        return fp_fail(error, FP_ERR_ARGUMENT,
                       "only a plan with generated kernels has the pass 'kernels'; give --kernels "
                       "LIB.so, or FP_PLAN_GENERATE");
    return FP_OK;
}

static fp_status keep_watching(const watcher *w, fp_model *fork, fp_pass_manager *passes)
{
    passes->context = fp_arena_copy(&fork->arena, w, 1, sizeof *w);
    return fp_arena_status(&fork->arena);
}

fp_status fp_start_passes(const fp_model *model, const fp_pass_options *given, bool has_kernels,
                          const fp_size_options *numbers, fp_size_binder *bind, fp_run *run,
                          fp_error *error)
{
    watcher w;

    *run = (fp_run){.passes = {given ? observe : NULL, &w}};
    FP_TRY(read_options(given, has_kernels, &w, error));
    fp_begin_pass(&run->passes);
    FP_TRY(fp_end_pass(&run->passes,
                       (fp_pass_result){FP_PASS_SHAPES, model, .nanoseconds = model->inference_ns},
                       error));
    FP_TRY(fp_blame(model, bind(model, numbers, &run->fork, &run->sizes, error), error));
    FP_TRY(keep_watching(&w, run->fork, &run->passes));
    return fp_end_pass(&run->passes, (fp_pass_result){FP_PASS_SIZES, run->fork}, error);
}
