/* How plans differ: two saved ones, or those along a range of sizes. Text or JSON. */
#ifndef FP_REPORT_PLAN_DIFF_H
#define FP_REPORT_PLAN_DIFF_H

#include "report/json.h"
#include "report/outline.h"

fp_status fp_report_plan_diff(fp_stream *stream, fp_format format, const fp_outline *before,
                              const fp_outline *after);

/* Written a stretch at a time, so that only two plans need be kept. */
typedef struct {
    fp_stream *stream;
    fp_format format;
    fp_dim_range range;
    uint32_t flips;
    fp_sizes at_last; /* to tell which other sizes move with the range */
    fp_json json;
} fp_sweep_report;

/* The sizes from `first` to `last` share `plan`, which was made at `first`. `previous` is NULL for
 * the stretch that starts the range; the one that ends it ends the report. */
fp_status fp_report_stretch(fp_sweep_report *report, uint64_t first, uint64_t last,
                            const fp_outline *previous, const fp_outline *plan);

#endif
