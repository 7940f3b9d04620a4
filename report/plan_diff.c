#include "report/plan_diff.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_CHANGE_ROWS = 8 };

/* ---- JSON ------------------------------------------------------------------------------------ */

static void write_figures(fp_json *json, const fp_plan_figures *figures)
{
    fp_json_price(json, &figures->price);
    fp_json_number(json, "kernels", figures->kernels);
    if (figures->peak_bytes.known)
        fp_json_number(json, "peak_bytes", figures->peak_bytes.value);
    else
        fp_json_string(json, "peak_bytes", NULL);
}

static void write_total(fp_json *json, const char *key, const fp_plan_figures *figures)
{
    fp_json_open(json, key, '{');
    write_figures(json, figures);
    fp_json_close(json, '}');
}

static void write_missing(fp_json *json, const char *key, const fp_outline *from,
                          const fp_outline *other)
{
    fp_json_open_lines(json, key);
    for (uint32_t i = 0; i < from->fusions.count; i++) {
        const fp_outlined_fusion *fusion = &from->fusions.items[i];

        if (!fp_outline_lacks(other, from, i))
            continue;
        fp_json_open(json, NULL, '{');
        fp_json_string(json, "kind", fusion->kind);
        fp_json_ids(json, "nodes", fusion->nodes);
        fp_json_open(json, "names", '[');
        for (uint32_t n = 0; n < fusion->nodes.count; n++)
            fp_json_string(json, NULL, fusion->names[n]);
        fp_json_close(json, ']');
        fp_json_close(json, '}');
    }
    fp_json_close(json, ']');
}

static void write_changes(fp_json *json, const fp_outline *before, const fp_outline *after)
{
    write_missing(json, "removed", before, after);
    write_missing(json, "added", after, before);
}

static void write_side(fp_json *json, const char *key, const fp_outline *plan)
{
    fp_json_open(json, key, '{');
    write_figures(json, &plan->after);
    fp_json_number(json, "fusions", plan->fusions.count);
    fp_json_string(json, "target", plan->target);
    fp_json_dims(json, &plan->sizes);
    fp_json_close(json, '}');
}

/* ---- Text ------------------------------------------------------------------------------------ */

/* Those of one kind and length share a row. Returns how many fusions `other` lacks. */
static uint32_t add_missing(fp_table *table, const char *verb, const fp_outline *from,
                            const fp_outline *other)
{
    fp_arena *scratch = &table->stream->scratch;
    FP_VEC(fp_ranked) rows = {0};
    fp_text key = {.arena = scratch};
    fp_pool keys = {0};
    uint32_t count = 0, rest = 0;

    for (uint32_t i = 0; i < from->fusions.count; i++) {
        if (!fp_outline_lacks(other, from, i))
            continue;
        fp_text_clear(&key);
        fp_text_format(&key, "%u %s", from->fusions.items[i].nodes.count,
                       from->fusions.items[i].kind);

        uint32_t row = fp_pool_intern(scratch, &keys, key.bytes, key.length);

        if (row == rows.count)
            (void)FP_PUSH(scratch, &rows, ((fp_ranked){0, i}));
        if (row < rows.count)
            rows.items[row].weight++;
        count++;
    }
    fp_rank(rows.items, rows.count);
    for (uint32_t i = 0; i < rows.count; i++) {
        const fp_outlined_fusion *first = &from->fusions.items[rows.items[i].id];

        if (i < MAX_CHANGE_ROWS)
            FP_ROW(table, verb, fp_times(rows.items[i].weight).text, first->kind,
                   fp_so_many(first->nodes.count, "node").text,
                   first->nodes.count ? first->names[first->nodes.count - 1] : "");
        else
            rest += rows.items[i].weight;
    }
    if (rest > 0)
        FP_ROW(table, verb, fp_times(rest).text, "others");
    return count;
}

static uint32_t add_changes(fp_table *table, const fp_outline *before, const fp_outline *after)
{
    FP_ROW(table, "");

    uint32_t removed = add_missing(table, "removed", before, after);

    return removed + add_missing(table, "added", after, before);
}

static void print_side(fp_stream *stream, const char *label, const fp_outline *plan)
{
    const char *sizes = fp_dims_phrase(stream, &plan->sizes, false);

    fp_paragraph(stream, "%s %s: %s for target %s%s%s", label, plan->title,
                 fp_so_many(plan->fusions.count, "fusion").text, plan->target,
                 *sizes ? ", at " : "", sizes);
}

fp_status fp_report_plan_diff(fp_stream *stream, fp_format format, const fp_outline *before,
                              const fp_outline *after)
{
    fp_table table = {stream, "lrlrm"};

    if (format == FP_FORMAT_JSON) {
        fp_json json = fp_json_begin(stream, "fuseplan.plan_diff");

        write_side(&json, "before", before);
        write_side(&json, "after", after);
        write_changes(&json, before, after);
        fp_json_end(&json);
        return FP_OK;
    }
    print_side(stream, "Before:", before);
    print_side(stream, "After: ", after);
    fp_text_add(&stream->text, "\n");
    fp_print_plan_figures(stream, &before->after, &after->after);
    fp_text_add(&stream->text, add_changes(&table, before, after)
                                   ? "\nFusions that differ\n"
                                   : "\nThe two plans have the same fusions.\n");
    fp_table_print(&table);
    return FP_OK;
}

/* ---- Sweeps ---------------------------------------------------------------------------------- */

/* The sizes that stay the same over the range. */
static fp_status other_sizes(const fp_sweep_report *report, const fp_outline *plan,
                             fp_sizes *others)
{
    *others = (fp_sizes){0};
    for (uint32_t i = 0; i < plan->sizes.dims.count && i < report->at_last.dims.count; i++) {
        fp_bound_dim dim = plan->sizes.dims.items[i];

        if (dim.value == report->at_last.dims.items[i].value &&
            strcmp(dim.name, report->range.name) != 0)
            FP_TRY(FP_PUSH(&report->stream->scratch, &others->dims, dim));
    }
    return FP_OK;
}

static fp_status start_sweep(fp_sweep_report *report, const fp_outline *plan)
{
    const fp_dim_range *range = &report->range;
    fp_json *json = &report->json;
    fp_sizes others;

    FP_TRY(other_sizes(report, plan, &others));
    if (report->format == FP_FORMAT_TEXT) {
        fp_figure flips = fp_so_many(report->flips, "size");

        fp_paragraph(report->stream,
                     "%s: for target %s and %s=%" PRIu64 "..%" PRIu64 ", the plan %s%s",
                     plan->title, plan->target, range->name, range->first, range->last,
                     report->flips ? "changes at " : "is the same throughout",
                     report->flips ? flips.text : "");
        fp_sizes_paragraph(report->stream, &others);
        return FP_OK;
    }
    *json = fp_json_begin(report->stream, "fuseplan.sweep");
    fp_json_string(json, "target", plan->target);
    fp_json_string(json, "dim", range->name);
    fp_json_dims(json, &others);
    fp_json_assumed_dims(json, &others);
    fp_json_open_lines(json, "ranges");
    return FP_OK;
}

static void write_stretch(fp_sweep_report *report, uint64_t first, uint64_t last,
                          const fp_outline *previous, const fp_outline *plan)
{
    fp_json *json = &report->json;

    fp_json_open(json, NULL, '{');
    fp_json_number(json, "first", first);
    fp_json_number(json, "last", last);
    write_total(json, "before", &plan->before);
    write_total(json, "after", &plan->after);
    write_total(json, "baseline", &plan->baseline);
    fp_json_number(json, "fusions", plan->fusions.count);
    write_changes(json, previous ? previous : &(fp_outline){0}, plan);
    fp_json_close(json, '}');
    if (last == report->range.last) {
        fp_json_close(json, ']');
        fp_json_end(json);
    }
}

static const char *gain_of(fp_stream *stream, const fp_outline *plan)
{
    if (plan->is_nominal)
        return fp_arena_format(&stream->scratch, "%s before and %s after",
                               fp_so_many(plan->baseline.kernels, "kernel").text,
                               fp_in_full(plan->after.kernels).text);
    return fp_arena_format(&stream->scratch, "an estimated %s before and %s after",
                           fp_in_time(plan->baseline.price.time_ps).text,
                           fp_in_time(plan->after.price.time_ps).text);
}

static void print_stretch(const fp_sweep_report *report, uint64_t first, uint64_t last,
                          const fp_outline *previous, const fp_outline *plan)
{
    fp_table table = {report->stream, "lrlrm"};
    fp_text sizes = {.arena = &report->stream->scratch};

    fp_text_format(&sizes, "%" PRIu64, first);
    if (last > first)
        fp_text_format(&sizes, "..%" PRIu64, last);
    fp_text_add(&report->stream->text, "\n");
    fp_paragraph(report->stream, "%s=%s: %s; at %" PRIu64 ", %s", report->range.name,
                 fp_text_string(&sizes), fp_so_many(plan->fusions.count, "fusion").text, first,
                 gain_of(report->stream, plan));
    if (previous)
        add_changes(&table, previous, plan);
    fp_table_print(&table);
}

fp_status fp_report_stretch(fp_sweep_report *report, uint64_t first, uint64_t last,
                            const fp_outline *previous, const fp_outline *plan)
{
    if (!previous)
        FP_TRY(start_sweep(report, plan));
    if (report->format == FP_FORMAT_JSON)
        write_stretch(report, first, last, previous, plan);
    else
        print_stretch(report, first, last, previous, plan);
    return FP_OK;
}
