/* Where times are from. A sum is labelled as its least certain term is. */
#ifndef FP_REPORT_SOURCES_H
#define FP_REPORT_SOURCES_H

#include "fusion/plan.h"
#include "report/stream.h"

/* local, community or static. */
const char *fp_source_name(uint64_t sources);
/* Of a time that has sources: measured, interpolated or scaled. */
const char *fp_basis_name(uint64_t sources);
/* Both, to follow "the time is". */
const char *fp_source_phrase(uint64_t sources);

/* Splits the plan's time by source; nothing without a profile. */
void fp_print_plan_sources(fp_stream *stream, const fp_fusion_plan *plan);

#endif
