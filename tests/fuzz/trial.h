/* Takes one input through the public API, and aborts where the library breaks a promise. The
 * input's hash picks the options, so a file that fails fails again. */
#ifndef FP_TESTS_TRIAL_H
#define FP_TESTS_TRIAL_H

#include <stdbool.h>

#include "fuseplan.h"

/* A model in the working folder, for the inputs that are none. */
#define SUBJECT "subject.onnx"

typedef struct {
    uint64_t dice;
    uint64_t allocations_left; /* some trials run out of memory */
    fp_allocator allocator;
    fp_error error;
    char *text; /* what the sink has taken since the last call ended */
    size_t length;
    fp_sink sink, warnings;
} trial;

void start_trial(trial *t, const uint8_t *bytes, size_t size);
void end_trial(trial *t);
uint32_t roll(trial *t, uint32_t sides);

/* Whether a call succeeded. A failure must have a message of one line, and not be internal. */
bool passed(trial *t, fp_status status);
/* The same for a call that writes a report, which must be in its format. */
bool reported(trial *t, fp_format format, fp_status status);

void save_file(const char *path, const void *bytes, size_t size);

/* A built-in target, and the other choices at random. */
fp_plan_options any_options(trial *t);
/* Plans, reports, explains and fuses, and reads the fused model back. */
void plan_and_fuse(trial *t, const fp_model *model, const fp_plan_options *options);
void count_costs(trial *t, const fp_model *model, const fp_plan_options *options);

#endif
