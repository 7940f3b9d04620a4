/* The report of `fuseplan formulas`: the real cost functions, run on symbolic sample nodes. */
#ifndef FP_REPORT_FORMULAS_H
#define FP_REPORT_FORMULAS_H

#include "report/stream.h"

fp_status fp_report_formulas(fp_stream *stream, fp_convention convention, fp_format format,
                             fp_error *error);

#endif
