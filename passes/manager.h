/* The pass manager. Every pass ends here: it is timed, verified in debug builds, and shown to an
 * observer. */
#ifndef FP_PASSES_MANAGER_H
#define FP_PASSES_MANAGER_H

#include "fusion/plan.h"

/* In the order in which they run. */
typedef enum {
    FP_PASS_SHAPES,
    FP_PASS_SIZES,
    FP_PASS_CANONICALISE,
    FP_PASS_ANNOTATE,
    FP_PASS_ENUMERATE,
    FP_PASS_SELECT,
    FP_PASS_KERNELS,
    FP_PASS_REWRITE,
    FP_PASS_COUNT
} fp_pass;

#define FP_ALL_PASSES ((1U << FP_PASS_COUNT) - 1)

extern const char *const fp_pass_names[FP_PASS_COUNT];

/* What a pass leaves: a graph, and what is known of it so far. */
typedef struct {
    fp_pass pass;
    const fp_model *model;
    const fp_cost *costs;       /* by node, or NULL */
    const fp_fusion_plan *plan; /* of this graph, as far as it has got; or NULL */
    uint64_t nanoseconds;       /* 0: the time since the pass before it ended */
} fp_pass_result;

typedef fp_status fp_pass_observer(const void *context, const fp_pass_result *result,
                                   fp_error *error);

/* Zero has no observer. */
typedef struct {
    fp_pass_observer *observe;
    const void *context;
    uint64_t started_ns;
} fp_pass_manager;

/* Starts the clock for the next pass. fp_end_pass does so too. */
void fp_begin_pass(fp_pass_manager *passes);
/* A graph that fails the verifier is FP_ERR_INTERNAL, and the message names the pass. */
fp_status fp_end_pass(fp_pass_manager *passes, fp_pass_result result, fp_error *error);

/* Sets a bit for each pass in a list with commas between, in which "all" stands for every one. An
 * unknown name is FP_ERR_ARGUMENT. */
fp_status fp_parse_passes(const char *list, unsigned *passes, fp_error *error);

#endif
