/* Single timings, on their way to a profile. */
#ifndef FP_COST_PROFILE_SAMPLES_H
#define FP_COST_PROFILE_SAMPLES_H

#include "cost/pricer.h"
#include "cost/profile/profile.h"

typedef struct {
    uint32_t launch;
    double ns;
} fp_sample;

/* Zero is the empty set. */
typedef struct {
    fp_pool keys;
    fp_measurement_vec launches; /* each distinct one, without its times */
    FP_VEC(fp_sample) samples;
} fp_samples;

/* ---- samples.c ------------------------------------------------------------------------------- */

/* The device and the workload's kind must last as long as the arena. */
fp_status fp_add_sample(fp_arena *arena, fp_samples *samples, const fp_device *device,
                        const fp_workload *work, double nanoseconds);
fp_status fp_summarise(fp_arena *arena, fp_samples *samples, fp_profile *profile);

/* ---- telemetry.c ----------------------------------------------------------------------------- */

/* Bad lines are skipped with a warning; a file with no good one is FP_ERR_FORMAT. */
fp_status fp_read_telemetry(fp_reading *reading, fp_blob text, fp_samples *samples);

/* ---- ort_trace.c ----------------------------------------------------------------------------- */

typedef struct {
    const fp_graph *graph; /* of the model that ran */
    fp_model *model;       /* a fork of that one */
    const fp_target *target;
    const fp_device *device;
    bool any_provider; /* else only what ran on the CPU is of `device` */
} fp_trace_subject;

/* Reads what ONNX Runtime's profiler wrote. Kernels that are no node of the model are skipped with
 * a warning; a trace that has no other is FP_ERR_FORMAT. */
fp_status fp_read_trace(fp_reading *reading, fp_blob text, const fp_trace_subject *subject,
                        fp_samples *samples);

#endif
