#ifndef FP_BACKENDS_CPU_SCHEDULE_SCHEDULE_H
#define FP_BACKENDS_CPU_SCHEDULE_SCHEDULE_H

#include "kernel/loops.h"

/* Turns the kernel's stores into its nests. False after an obstacle. */
bool fp_schedule_kernel(fp_loop_kernel *kernel);

#endif
