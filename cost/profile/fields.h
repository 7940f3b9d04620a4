/* The members that telemetry and profiles share. Those of a later version are ignored. */
#ifndef FP_COST_PROFILE_FIELDS_H
#define FP_COST_PROFILE_FIELDS_H

#include "cost/fields.h"
#include "cost/profile/profile.h"

enum { FP_PROFILE_VERSION = 1 };

/* Times are from a picosecond to some eleven days. */
static inline bool fp_is_time(double nanoseconds)
{
    return nanoseconds >= 1e-3 && nanoseconds <= 1e15;
}

/* A count or a flag of fp_workload, under its name in the files. Zero is left out. */
typedef struct {
    const char *name;
    size_t offset, size;
} fp_work_field;

/* Ends with one that has no name. */
extern const fp_work_field fp_work_fields[];

uint64_t fp_work_field_value(const fp_workload *work, const fp_work_field *field);

/* An unknown member is ignored, so one in another case or with padding must count as known. */
const json_t *fp_member(const json_t *object, const char *key);

/* These fail with FP_ERR_FORMAT, and say in `fault` which member is wrong. */

fp_status fp_read_header(const json_t *object, const char *format, fp_error *fault);
fp_status fp_read_device(fp_reading *reading, const json_t *object, const fp_device **device,
                         fp_error *fault);
fp_status fp_read_work(fp_reading *reading, const json_t *object, fp_workload *work,
                       fp_error *fault);
fp_status fp_read_time(const json_t *object, const char *key, double *nanoseconds, fp_error *fault);
fp_status fp_read_whole(const json_t *object, const char *key, uint64_t *count, fp_error *fault);

#endif
