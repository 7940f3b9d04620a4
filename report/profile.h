/* Telemetry and profiles as files, and the reports of `fuseplan profile show`. */
#ifndef FP_REPORT_PROFILE_H
#define FP_REPORT_PROFILE_H

#include "cost/profile/profile.h"
#include "cost/target.h"
#include "report/stream.h"

/* A profile, and for each cell the estimate in picoseconds: 0 where there is none. */
typedef struct {
    fp_profile profile;
    const uint64_t *estimates;  /* or NULL */
    const fp_target *estimator; /* the target that the user named, or NULL */
} fp_profile_report;

static inline uint64_t fp_picoseconds(double nanoseconds)
{
    return (uint64_t)__builtin_llround(nanoseconds * 1000);
}

void fp_report_telemetry(fp_stream *stream, const fp_device *device, const fp_workload *work,
                         double nanoseconds);
void fp_report_profile_json(fp_stream *stream, const fp_profile_report *report);
void fp_report_profile_csv(fp_stream *stream, const fp_profile_report *report);
void fp_report_profile_text(fp_stream *stream, const fp_profile_report *report);

/* Such as "64×256×128", of the cell's typical launch. Lives in the stream. */
const char *fp_launch_sizes(fp_stream *stream, const fp_workload *work);

#endif
