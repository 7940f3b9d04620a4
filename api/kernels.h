/* What the files that describe a plan and its kernels share. */
#ifndef FP_API_KERNELS_H
#define FP_API_KERNELS_H

#include "base/batch.h"
#include "fusion/planner.h"

struct fp_kernels {
    fp_arena arena; /* holds this too */
    fp_blob library, source;
};

/* Does nothing for a NULL path. The batch tells the cause of a failure. */
fp_status fp_add_kernel_file(fp_batch *batch, const char *path, fp_blob contents);

/* Sets a generated fusion's kernel, symbols and operands. With a library, adds its function. */
fp_status fp_describe_function(const fp_plan *plan, size_t index, fp_library *library,
                               fp_fusion *fusion, fp_error *error);

/* Asks the plan's `can_run`. The query's context is the plan. */
fp_form_check fp_ask_framework;

struct fp_step_list {
    FP_VEC(fp_step) all;
    bool is_complete;
};

#endif
