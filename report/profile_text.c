/* A profile for a person: each cell's time against its estimate. */
#include "report/profile.h"

#include <inttypes.h>

#include "report/page.h"

const char *fp_launch_sizes(fp_stream *stream, const fp_workload *work)
{
    fp_arena *scratch = &stream->scratch;
    uint64_t elements = work->output_elements;

    if (work->work_class >= FP_WORK_MATMUL)
        return fp_arena_format(scratch, "%" PRIu64 "×%" PRIu64 "×%" PRIu64 "×%" PRIu64, work->batch,
                               work->m, work->n, work->k);
    if (work->work_class != FP_WORK_MAP)
        return fp_arena_format(scratch, "%" PRIu64 "×%" PRIu64, work->rows, work->row_length);
    if (work->run > 1)
        return fp_arena_format(scratch, "%" PRIu64 "×%" PRIu64, elements / work->run, work->run);
    return fp_arena_format(scratch, "%" PRIu64,
                           elements > work->input_elements ? elements : work->input_elements);
}

static void add_cell(fp_table *table, const fp_measurement *measured, uint64_t estimate)
{
    uint64_t median = fp_picoseconds(measured->median_ns);

    FP_ROW(table, measured->cell.key.kind, fp_dtype_name(measured->work.dtype),
           fp_launch_sizes(table->stream, &measured->work), fp_in_full(measured->samples).text,
           fp_in_time(median).text, fp_in_time(fp_picoseconds(measured->p95_ns)).text,
           estimate ? fp_in_time(estimate).text : "",
           estimate ? fp_factor(median, estimate).text : "",
           measured->samples < FP_MIN_SAMPLES ? "too few" : "");
}

/* Returns where the next device starts. */
static uint32_t print_device(fp_stream *stream, const fp_profile_report *report, uint32_t first)
{
    const fp_measurement_vec *all = &report->profile.measurements;
    const fp_device *device = all->items[first].device;
    const fp_hardware *hardware = &device->hardware;
    fp_table table = {stream, "elrrrrrrl"};
    uint32_t end = first;

    FP_ROW(&table, "kind", "dtype", "sizes", "samples", "median", "p95", "estimate", "ratio", "");
    for (; end < all->count && all->items[end].device == device; end++)
        add_cell(&table, &all->items[end], report->estimates[end]);
    fp_text_add(&stream->text, "\n");
    fp_paragraph(stream, "%s%s%s%s%s, backend %s: %s", hardware->device,
                 *hardware->architecture ? ", " : "", hardware->architecture,
                 *hardware->driver ? ", " : "", hardware->driver, device->backend,
                 fp_so_many(end - first, "cell").text);
    fp_table_print(&table);
    return end;
}

void fp_report_profile_text(fp_stream *stream, const fp_profile_report *report)
{
    fp_paragraph(stream, "A %s profile of %s. The ratio is the median over the estimate.",
                 report->profile.is_community ? "community" : "local",
                 fp_so_many(report->profile.measurements.count, "cell").text);
    for (uint32_t first = 0; first < report->profile.measurements.count;)
        first = print_device(stream, report, first);
}
