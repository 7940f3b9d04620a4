/* Parses JSON with jansson, and says in plain words what is wrong with it. */
#ifndef FP_BASE_JSON_H
#define FP_BASE_JSON_H

#include <jansson.h>

#include "base/index.h"

typedef enum {
    FP_JSON_WHOLE, /* nothing follows the value, no key is repeated, and every number is a real */
    FP_JSON_EXACT, /* nothing follows it, and integers stay integers if they all fit */
    FP_JSON_FIRST, /* the first of several values */
} fp_json_mode;

typedef struct {
    json_t *value; /* not from an arena: jansson's allocator is global, so not ours to set */
    size_t length; /* of its text */
} fp_parsed_json;

/* `first_line` is the number of the text's first line in its file. Bad JSON is FP_ERR_FORMAT. */
fp_status fp_parse_json(fp_blob text, size_t first_line, fp_json_mode mode, fp_parsed_json *parsed,
                        fp_error *fault);

/* A file's text without its byte-order mark. One in UTF-16 is FP_ERR_FORMAT. */
fp_status fp_utf8_text(fp_blob file, fp_blob *text, fp_error *fault);

#endif
