#include "passes/sweep.h"

#include <inttypes.h>

#include "api/call.h"
#include "report/plan_diff.h"

typedef struct {
    const fp_model *model;
    fp_plan_options options;
    fp_dim_binding *swept; /* the last of the options' dims */
    fp_error *error;
} sweeper;

static fp_status outline_at(sweeper *s, uint64_t size, fp_arena *arena, fp_outline *outline)
{
    fp_plan *plan;

    s->swept->value = size;
    FP_TRY(fp_plan_create(s->model, &s->options, &plan, s->error));
    /* Every plan would repeat them. */
    s->options.warnings = (fp_sink){0};

    fp_status status = fp_outline_plan(arena, plan, outline);

    fp_plan_free(plan);
    return status;
}

static fp_status decide(void *context, uint64_t size, uint64_t *digest)
{
    sweeper *s = context;
    fp_arena arena = fp_arena_make(&s->model->arena.allocator);
    fp_outline outline;
    fp_status status = outline_at(s, size, &arena, &outline);

    *digest = status == FP_OK ? fp_outline_digest(&outline) : 0;
    fp_arena_free(&arena);
    return status;
}

static fp_status report_stretches(sweeper *s, fp_sweep_report *report, const fp_size_vec *starts)
{
    const fp_allocator *allocator = &s->model->arena.allocator;
    fp_arena arenas[2] = {fp_arena_make(allocator), fp_arena_make(allocator)};
    fp_outline plans[2];
    fp_status status = FP_OK;

    for (uint32_t i = 0; i < starts->count && status == FP_OK; i++) {
        uint64_t last = i + 1 < starts->count ? starts->items[i + 1] - 1 : report->range.last;

        fp_arena_free(&arenas[i % 2]);
        arenas[i % 2] = fp_arena_make(allocator);
        status = outline_at(s, starts->items[i], &arenas[i % 2], &plans[i % 2]);
        if (status == FP_OK)
            status = fp_report_stretch(report, starts->items[i], last,
                                       i > 0 ? &plans[(i - 1) % 2] : NULL, &plans[i % 2]);
    }
    fp_arena_free(&arenas[0]);
    fp_arena_free(&arenas[1]);
    return status;
}

static fp_status sweep(sweeper *s, fp_sweep_report *report)
{
    fp_arena *scratch = &report->stream->scratch;
    fp_size_options *sizes = &s->options.sizes;
    fp_dim_binding *dims = FP_NEW(scratch, fp_dim_binding, sizes->dim_count + 1);
    uint32_t symbol = fp_find_symbol(s->model->exprs, report->range.name);
    fp_size_vec starts = {0};
    fp_outline last;

    FP_TRY_ALLOC(dims);
    for (size_t i = 0; i < sizes->dim_count; i++)
        dims[i] = sizes->dims[i];
    if (symbol != FP_NONE)
        report->range.name = fp_symbol_at(s->model->exprs, symbol)->name;
    s->swept = &dims[sizes->dim_count++];
    s->swept->name = report->range.name;
    sizes->dims = dims;
    FP_TRY(outline_at(s, report->range.last, scratch, &last));
    report->at_last = last.sizes;
    FP_TRY(fp_find_flips(report->range.first, report->range.last, decide, s, scratch, &starts));
    report->flips = starts.count - 1;
    return report_stretches(s, report, &starts);
}

fp_status fp_write_sweep(const fp_model *model, const fp_plan_options *options,
                         const fp_dim_range *range, fp_format format, const fp_sink *sink,
                         fp_error *error)
{
    sweeper s = {model, .error = error};
    fp_stream stream;

    FP_NEED(model, error);
    FP_NEED(range, error);
    FP_NEED(range->name, error);
    if (range->first > range->last)
        return fp_fail(error, FP_ERR_ARGUMENT, "the range %" PRIu64 "..%" PRIu64 " is empty",
                       range->first, range->last);
    FP_TRY(fp_copy_plan_options(options, &s.options, error));
    FP_TRY(fp_start_report(&stream, format, FP_FORMAT_JSON, &model->arena.allocator, sink, error));
    return fp_finish_report(&stream, sweep(&s, &(fp_sweep_report){&stream, format, *range}), error);
}
