/* The graph after a pass, in the text IR. What the pass found follows as comments, so that a dump
 * can be read back. */
#ifndef FP_REPORT_DUMP_H
#define FP_REPORT_DUMP_H

#include "passes/manager.h"
#include "report/stream.h"

fp_status fp_report_dump(fp_stream *stream, const fp_pass_result *result, fp_error *error);

/* The kernel IR of a generated fusion, a line "# schedule", and its schedule. */
fp_status fp_dump_kernel(fp_stream *stream, const fp_fusion_plan *plan, const fp_candidate *fusion,
                         fp_error *error);

#endif
