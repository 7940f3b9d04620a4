/* The "device" of a target: its units and caches, and the routines that its libraries launch. */
#ifndef FP_COST_DEVICE_DEVICE_H
#define FP_COST_DEVICE_DEVICE_H

#include "cost/device/launch.h"

/* What a workload may have, and a routine may ask for. */
typedef enum {
    FP_FEATURE_BROADCAST,
    FP_FEATURE_STRIDED,
    FP_FEATURE_BIAS,
    FP_FEATURE_ACTIVATION,
    FP_FEATURE_BATCH,
    FP_FEATURE_APPENDS,
    FP_FEATURE_GENERATED,
    FP_FEATURE_COUNT
} fp_feature;

/* One piece of code in a library, and the work that the library gives it. */
typedef struct {
    const char *name;
    bool classes[FP_WORK_CLASS_COUNT], ops[FP_OP_COUNT], dtypes[FP_DTYPE_COUNT];
    bool features[FP_FEATURE_COUNT];       /* the work has one of these, if any is set */
    uint64_t max_m, max_n, max_k, max_run; /* 0 for no limit */
    uint64_t alignment;                    /* divides n and k */
    fp_behaviour behaviour;
} fp_routine;

typedef struct {
    fp_chip chip;
    double flops_per_ns;
    double matrix_flops_per_ns[FP_DTYPE_COUNT]; /* of products, convolutions and attention */
    /* What the runtime spends on a node without a kernel, and how much longer on any node in a
     * model, whose other nodes push its records out of the caches. */
    double node_ns, node_miss_ns;
    fp_routine *routines;
    uint32_t routine_count;
} fp_device_model;

typedef struct {
    const fp_routine *routine;
    fp_grid grid;
    fp_launch launch;
} fp_dispatch;

/* Gives the work to the first routine that takes it. False when none does, or it is no launch. */
bool fp_device_dispatch(const fp_device_model *device, const fp_workload *work,
                        fp_dispatch *dispatch);

#endif
