/* What the public functions do on the way in and out. */
#ifndef FP_API_CALL_H
#define FP_API_CALL_H

#include "cost/profile/refine.h"
#include "ir/meter.h"
#include "passes/manager.h"
#include "passes/sizes.h"
#include "report/stream.h"

/* Every public function returns through this, which gives running out of memory its message. */
fp_status fp_finish(fp_status status, fp_error *error);

/* FP_ERR_ARGUMENT, naming the parameter, when it is NULL. */
#define FP_NEED(parameter, error)                                                                  \
    do {                                                                                           \
        if (!(parameter))                                                                          \
            return fp_fail(error, FP_ERR_ARGUMENT, "%s: `%s` is NULL", __func__, #parameter);      \
    } while (0)

/* Copies a caller's options, which start with their size and may be of another version or NULL. */
fp_status fp_copy_options(const void *given, void *options, size_t size, fp_error *error);
/* Fills as much of a caller's struct as its size says that it has. */
fp_status fp_copy_result(const void *own, size_t size, void *result, fp_error *error);
fp_status fp_copy_plan_options(const fp_plan_options *given, fp_plan_options *options,
                               fp_error *error);
fp_status fp_check_sizes(const fp_size_options *sizes, fp_error *error);

/* Checks the sink, and that the format is `last` or one before it. */
fp_status fp_start_report(fp_stream *stream, fp_format format, fp_format last,
                          const fp_allocator *allocator, const fp_sink *sink, fp_error *error);
fp_status fp_finish_report(fp_stream *stream, fp_status status, fp_error *error);

/* A name, a path, JSON text, or NULL for the default. */
fp_status fp_open_target(fp_arena *arena, const char *name, const fp_target **target,
                         fp_error *error);

/* Checks the choice, and reads its files for fp_apply_profiles. */
fp_status fp_open_profiles(fp_arena *arena, const fp_profile_choice *choice,
                           const fp_sink *warnings, fp_profiles *profiles, fp_error *error);

/* Tells the warnings of a fork and of all its ancestors, each once. */
fp_status fp_tell_warnings(const fp_model *model, const fp_sink *sink);
/* Those of the fork alone. */
fp_status fp_tell_own_warnings(const fp_model *fork, const fp_sink *sink);

/* Infers a model that `status` says was loaded, and hands it over; or releases it. */
fp_status fp_finish_model(fp_model *loaded, fp_status status, fp_model **model, fp_error *error);

/* What costing and planning start from. */
typedef struct {
    fp_model *fork; /* its arena holds the rest; the caller releases it, also after a failure */
    fp_sizes sizes;
    fp_pass_manager passes;
} fp_run;

typedef fp_status fp_size_binder(const fp_model *model, const fp_size_options *given,
                                 fp_model **fork, fp_sizes *sizes, fp_error *error);

/* Sets up the pass manager as `given` asks, and takes it through `shapes` and `sizes`. */
fp_status fp_start_passes(const fp_model *model, const fp_pass_options *given, bool has_kernels,
                          const fp_size_options *numbers, fp_size_binder *bind, fp_run *run,
                          fp_error *error);

/* NULL when out of memory. */
struct fp_recorder *fp_recorder_create(fp_arena *arena);

/* Costs with every size bound, by assumption if need be; else as fp_costs_create. */
fp_status fp_costs_create_assuming(const fp_model *model, const fp_cost_options *options,
                                   fp_costs **costs, fp_error *error);

#endif
