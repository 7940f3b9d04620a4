/* Reads the JSON of targets, profiles and telemetry. A field that is absent keeps the value that it
 * had. */
#ifndef FP_COST_FIELDS_H
#define FP_COST_FIELDS_H

#include "base/json.h"

#define FP_MIN_RATE 1e-6
#define FP_MAX_REAL 1e12
#define FP_START_AGAIN "start from the output of `fuseplan targets cpu`"

/* One JSON object, and how an error names its fields. */
typedef struct {
    fp_arena *arena;
    const json_t *object;
    const char *path; /* "", or such as "kernels.softmax." */
    fp_error *error;
} fp_fields;

/* The names that a list may hold. */
typedef struct {
    const char *what;
    int count;
    const char *(*name_of)(int index); /* NULL for one that is not allowed */
} fp_vocabulary;

extern const fp_vocabulary fp_dtype_words;

static inline fp_status fp_fail_field(const fp_fields *r, const char *field, const char *expected)
{
    return fp_fail(r->error, FP_ERR_FORMAT, "\"%s%s\" must be %s", r->path, field, expected);
}

/* `known` ends with NULL. */
fp_status fp_refuse_unknown_fields(const fp_fields *r, const char *const *known);
fp_status fp_require_field(const fp_fields *r, const char *field);

/* A script may well write 5000.0. A count is a whole number that fits 32 bits. */
bool fp_is_whole(const json_t *value);
bool fp_is_count(const json_t *value);

/* Tidies it as a name. */
fp_status fp_read_string(const fp_fields *r, const char *field, const char **text);
fp_status fp_read_real(const fp_fields *r, const char *field, double least, double most,
                       double *number);
fp_status fp_read_count(const fp_fields *r, const char *field, uint64_t *count);
fp_status fp_read_flag(const fp_fields *r, const char *field, bool *flag);
/* Sets listed[i] for each name in the list. */
fp_status fp_read_names(const fp_fields *r, const char *field, const fp_vocabulary *words,
                        bool *listed);

#endif
