/* The JSON that a page's scripts read. It is private to the page, which carries both. */
#ifndef FP_REPORT_HTML_DATA_H
#define FP_REPORT_HTML_DATA_H

#include "report/plan.h"

fp_status fp_write_page_data(fp_stream *stream, const fp_plan *plan);

#endif
