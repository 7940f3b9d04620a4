#include "report/csv.h"

#include <string.h>

#include "base/quote.h"

static fp_text *start_field(fp_csv *csv)
{
    fp_text_append(&csv->stream->text, ",", csv->row_started);
    csv->row_started = true;
    return &csv->stream->text;
}

void fp_csv_string(fp_csv *csv, const char *string)
{
    fp_text *out = start_field(csv);

    csv->printable.arena = &csv->stream->scratch;
    fp_text_clear(&csv->printable);
    fp_text_add_printable(&csv->printable, string ? string : "");

    const char *at = fp_text_string(&csv->printable), *first = at + strspn(at, " ");
    /* Some spreadsheets split at semicolons. */
    bool quoted = strpbrk(at, "\",;") != NULL;

    fp_text_append(out, "\"", quoted);
    fp_text_append(out, "'", *first && strchr("=+-@", *first));
    for (const char *quote; (quote = strchr(at, '"')) != NULL; at = quote + 1) {
        fp_text_append(out, at, (size_t)(quote - at));
        fp_text_add(out, "\"\"");
    }
    fp_text_add(out, at);
    fp_text_append(out, "\"", quoted);
}

void fp_csv_number(fp_csv *csv, uint64_t number)
{
    fp_text_add_number(start_field(csv), number);
}

void fp_csv_time(fp_csv *csv, uint64_t picoseconds)
{
    fp_text_add_nanoseconds(start_field(csv), picoseconds);
}

void fp_csv_end_row(fp_csv *csv)
{
    fp_text_add(&csv->stream->text, "\n");
    csv->row_started = false;
    fp_stream_drain(csv->stream);
}
