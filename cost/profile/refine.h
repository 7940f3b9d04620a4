/* Layer 2: a target's estimates, corrected by measurements. */
#ifndef FP_COST_PROFILE_REFINE_H
#define FP_COST_PROFILE_REFINE_H

#include "cost/profile/profile.h"
#include "cost/target.h"

/* A cell that prices kernels. */
typedef struct {
    const fp_measurement *measured;
    double ns;       /* under the objective */
    uint32_t kind;   /* its number in `kinds` */
    uint32_t source; /* FP_SOURCE_LOCAL or FP_SOURCE_COMMUNITY */
} fp_landmark;

struct fp_refinement {
    const fp_target *estimator; /* the target without it */
    fp_objective objective;
    FP_VEC(fp_landmark) landmarks;
    fp_pool keys;  /* of the landmarks' cells, numbered alike */
    fp_pool kinds; /* each a kind with a dtype */
};

/* The bytes of a key that are its kind and its dtype. */
#define FP_KIND_BYTES offsetof(fp_cell_key, size_class)

/* ---- compose.c ------------------------------------------------------------------------------- */

/* The files of a choice, each read once, since it may be a pipe. */
typedef struct {
    fp_reading reading;
    fp_profile_choice choice;
    fp_profile *items;
    /* Times from ONNX Runtime count, whichever built-in target they were taken for. */
    bool for_onnx_runtime;
} fp_profiles;

fp_status fp_read_profiles(fp_reading reading, const fp_profile_choice *choice,
                           fp_profiles *profiles);
/* Whether each has times from ONNX Runtime. True of none at all. */
bool fp_are_of_onnx_runtime(const fp_profiles *profiles);
/* Replaces `*target` by one whose times follow the profiles, and whose digest covers them. A
 * profile that has nothing for the hardware and the backend is FP_ERR_UNSUPPORTED. */
fp_status fp_apply_profiles(const fp_profiles *profiles, const fp_target **target);

/* ---- refine.c -------------------------------------------------------------------------------- */

/* Corrects the estimated price of one launch. False on overflow. */
bool fp_refine_price(const fp_refinement *refinement, const fp_kernel_spec *spec,
                     const fp_workload *work, fp_price *price);

/* What a target estimates for a measured launch, in picoseconds. */
uint64_t fp_estimate_launch(const fp_target *target, const fp_workload *work);

#endif
