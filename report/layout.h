/* Text for a terminal: tables and wrapped lines. Whatever passes through here is made printable. */
#ifndef FP_REPORT_LAYOUT_H
#define FP_REPORT_LAYOUT_H

#include "base/vec.h"
#include "report/stream.h"

enum { FP_LINE_WIDTH = 100, FP_MAX_COLUMNS = 10 };

/* Start from (fp_table){stream, columns}, with a letter for each column:
 *   r  figures, aligned right
 *   l  text
 *   e  text that loses its end when the table is too wide
 *   m  a name that loses its start instead, since exporters' names differ at their ends
 * A column that is empty below its heading is left out. */
typedef struct {
    fp_stream *stream;
    const char *columns;
    FP_VEC(const char *) cells;
} fp_table;

/* Copies one cell for each column. The first row is the heading, which may be all empty. */
void fp_table_add(fp_table *table, const char *const *cells);
#define FP_ROW(table, ...) fp_table_add(table, (const char *const[FP_MAX_COLUMNS]){__VA_ARGS__})
void fp_table_print(const fp_table *table);

/* One paragraph, broken at spaces; the lines after the first are indented. */
void fp_paragraph(fp_stream *stream, const char *format, ...) FP_PRINTF(2);
/* The same for "<label><expression>", broken between terms and cut short if it is very long. */
void fp_formula_paragraph(fp_stream *stream, const char *label, const char *expression);

#endif
