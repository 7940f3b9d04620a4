/* CSV as in RFC 4180, with line feeds. */
#ifndef FP_REPORT_CSV_H
#define FP_REPORT_CSV_H

#include "report/stream.h"

/* Start from (fp_csv){stream}. */
typedef struct {
    fp_stream *stream;
    bool row_started;
    fp_text printable;
} fp_csv;

/* NULL is an empty field. Text that a spreadsheet would run as a formula gets a leading '. */
void fp_csv_string(fp_csv *csv, const char *string);
void fp_csv_number(fp_csv *csv, uint64_t number);
void fp_csv_time(fp_csv *csv, uint64_t picoseconds);
void fp_csv_end_row(fp_csv *csv);

#endif
