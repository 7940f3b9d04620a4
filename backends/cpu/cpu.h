/* The parts of the CPU's back end that another host of the same kernels needs. */
#ifndef FP_BACKENDS_CPU_CPU_H
#define FP_BACKENDS_CPU_CPU_H

#include "backends/cpu/emit/emitter.h"
#include "kernel/backend.h"

/* These three, and fp_compile, are entries of fp_backend. */
void fp_cpu_schedule_kernel(fp_kernel *kernel);
fp_kernel_work fp_cpu_describe(const fp_kernel *kernel, fp_subst *sizes);
void fp_cpu_print(const fp_kernel *kernel, const char *prefix, fp_text *out);

/* Adds the kernel's C, unless the library has its like. Leaves `e` with the kernel's number and its
 * sizes, and with its C under the number 0. */
fp_status fp_cpu_add_kernel(fp_library *library, fp_emitter *e);

/* The runtime, `prelude` and the kernels, for the instruction set of $FUSEPLAN_ISA or else the best
 * that this CPU has. The host's entry points go after it. */
fp_status fp_cpu_start_source(const fp_library *library, const char *prelude, fp_text *out,
                              fp_error *error);

#endif
