/* Turns generated C into a shared library, with the system's compiler. */
#ifndef FP_BACKENDS_CPU_COMPILE_H
#define FP_BACKENDS_CPU_COMPILE_H

#include "kernel/backend.h"

/* Products and sums must round as the model wrote them, and integers wrap as in the runtimes. The
 * start files are left out, since with -Ofast, -mdaz-ftz or -mpc32 they would set the
 * floating-point mode of any process that loads the library. */
#define FP_KERNEL_FLAGS                                                                            \
    "-std=gnu11 -O2 -fPIC -shared -nostartfiles -fvisibility=hidden -fno-fast-math "               \
    "-ffp-contract=off -fno-math-errno -fwrapv"

/* The library's bytes, in `arena`: from the cache, or else from $CC. */
fp_status fp_compile(fp_arena *arena, const char *source, fp_stop stop, fp_blob *library,
                     fp_error *error);

#endif
