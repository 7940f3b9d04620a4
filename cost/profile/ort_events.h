/* The trace of ONNX Runtime's profiler: a JSON list with an event for each kernel that ran. */
#ifndef FP_COST_PROFILE_ORT_EVENTS_H
#define FP_COST_PROFILE_ORT_EVENTS_H

#include "base/json.h"
#include "cost/profile/profile.h"

typedef struct {
    fp_blob node; /* its name */
    const char *op;
    const json_t *inputs, *outputs; /* lists of such as {"float": [1, 128]} */
    double ns;
    bool on_cpu;
} fp_kernel_event;

/* Sets `*is_done` to see no more. */
typedef fp_status fp_event_reader(void *context, const fp_kernel_event *event, bool *is_done);

bool fp_looks_like_trace(fp_blob text);
/* One event at a time, so that a long trace takes little memory and a cut one is still of use. A
 * damaged one is skipped, with a warning unless `warned` is NULL. */
fp_status fp_read_kernel_events(fp_blob text, fp_reading *warned, fp_event_reader *read,
                                void *context);

#endif
