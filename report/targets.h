/* The report of `fuseplan targets`. */
#ifndef FP_REPORT_TARGETS_H
#define FP_REPORT_TARGETS_H

#include "report/stream.h"

/* Text or JSON. */
fp_status fp_report_targets(fp_stream *stream, fp_format format, fp_error *error);

#endif
