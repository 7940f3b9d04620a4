/* Turns generated C into a shared library, with the system's compiler. */
#ifndef FP_CODEGEN_COMPILE_H
#define FP_CODEGEN_COMPILE_H

#include "codegen/library.h"

/* Products and sums must round as the model wrote them, and integers wrap as in the runtimes. */
#define FP_KERNEL_FLAGS                                                                            \
    "-std=gnu11 -O2 -fPIC -shared -fvisibility=hidden -ffp-contract=off -fno-math-errno -fwrapv"

/* That of $FUSEPLAN_ISA, else the best that this CPU has. */
fp_status fp_choose_isa(fp_isa *isa, fp_error *error);

/* The library's bytes, in `arena`: from the cache, or else from $CC. */
fp_status fp_compile(fp_arena *arena, const char *source, fp_blob *library, fp_error *error);

#endif
