/* What a target holds, for the files that make and read one. */
#ifndef FP_COST_TARGET_DATA_H
#define FP_COST_TARGET_DATA_H

#include <math.h>

#include "cost/target.h"

/* Rates and efficiencies count in millionths, so that a time is exact and the same everywhere. */
enum { FP_RATE_SCALE = 1000000 };

struct fp_target {
    const char *name, *description, *backend, *json;
    uint64_t flops_rate, bytes_rate; /* per ns, times FP_RATE_SCALE */
    int64_t overhead_ns;             /* of every launch; negative: each formula's own */
    const fp_device_model *device;   /* or NULL */
    FP_VEC(fp_kernel_spec) kernels;
    fp_generator_kind generator;
    bool writes[FP_WRITING_COUNT];
    bool is_free[FP_OP_COUNT];
    bool is_nominal;
    const char *hardware;            /* words of its device's name; NULL for the machine at hand */
    const fp_refinement *refinement; /* or NULL */
    uint8_t digest[16];
};

static inline uint64_t fp_scaled_rate(double rate)
{
    return (uint64_t)llround(rate * FP_RATE_SCALE);
}

#endif
