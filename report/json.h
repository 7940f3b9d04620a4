/* Writes JSON as it goes. A library's tree would hold a million nodes at once, and lose counts past
 * 2^63. A `key` is NULL for an item of an array. */
#ifndef FP_REPORT_JSON_H
#define FP_REPORT_JSON_H

#include "cost/estimate.h"
#include "passes/sizes.h"
#include "report/spelling.h"
#include "report/stream.h"

enum { FP_JSON_VERSION = 1 };

/* Members of the document, and items of the arrays that fp_json_open_lines starts, each get a line.
 */
typedef struct {
    fp_stream *stream;
    int depth;
    uint32_t lined; /* bit d: the items at depth d have lines of their own */
    bool is_empty;  /* the innermost object or array, so far */
} fp_json;

/* Opens the document, with its "format" and "version". */
fp_json fp_json_begin(fp_stream *stream, const char *format);
void fp_json_end(fp_json *json);

/* `bracket` is one of {[ and ]}. */
void fp_json_open(fp_json *json, const char *key, char bracket);
void fp_json_open_lines(fp_json *json, const char *key);
void fp_json_close(fp_json *json, char bracket);

/* NULL is null. Bytes that are not UTF-8 become U+FFFD. */
void fp_json_string(fp_json *json, const char *key, const char *string);
void fp_json_number(fp_json *json, const char *key, uint64_t number);
void fp_json_integer(fp_json *json, const char *key, int32_t number);
void fp_json_flag(fp_json *json, const char *key, bool flag);
void fp_json_time(fp_json *json, const char *key, uint64_t picoseconds);
void fp_json_ids(fp_json *json, const char *key, fp_ids ids);
/* A number, an expression as a string, or null. */
void fp_json_count(fp_json *json, const char *key, fp_speller *speller, fp_expr count);

/* The four members of a cost, and its source if a profile has a part in it, in the object that is
 * open. */
void fp_json_price(fp_json *json, const fp_price *price);
void fp_json_cost(fp_json *json, fp_speller *speller, const fp_cost *cost);

void fp_json_dims(fp_json *json, const fp_sizes *sizes);
void fp_json_assumed_dims(fp_json *json, const fp_sizes *sizes);

#endif
