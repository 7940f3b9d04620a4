/* What the kernels need of a compiler. Our flags follow those in CC and so overrule them, but a
 * wrapper script has the last word. What it adds is undone here, or else refused. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for dladdr */
#endif

#if defined(__FAST_MATH__)
#error "-ffast-math or -Ofast would change results; take it out of CC"
#elif __FINITE_MATH_ONLY__
#error "-ffinite-math-only would change results; take it out of CC"
#elif defined(__ASSOCIATIVE_MATH__)
#error "-funsafe-math-optimizations or -fassociative-math would change results; take it out of CC"
#elif defined(__RECIPROCAL_MATH__)
#error "-freciprocal-math would change results; take it out of CC"
#elif defined(__NO_SIGNED_ZEROS__)
#error "-fno-signed-zeros would change results; take it out of CC"
#elif __FLT_EVAL_METHOD__ != 0 && __FLT_EVAL_METHOD__ != 16 /* 16 only tells of _Float16 */
#error "excess precision, as from -mfpmath=387, would change results; take its flag out of CC"
#elif defined(__GCC_IEC_559) && __GCC_IEC_559 == 0
#error                                                                                             \
    "a flag in CC that breaks IEEE 754, such as -fsingle-precision-constant, would change results"
#endif

/* No macro tells of these. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#else
/* Before GCC 12, this starts again from the defaults of the last -O, which may be -Ofast. */
#pragma GCC optimize("no-fast-math", "fp-contract=off", "no-math-errno", "wrapv")
#endif

_Static_assert(__alignof__(struct { void *member; }) == __alignof__(void *),
               "-fpack-struct would break calls from the runtime; take it out of CC");
#if defined(__x86_64__)
_Static_assert(__builtin_types_compatible_p(void (*)(void),
                                            void(__attribute__((sysv_abi)) *)(void)),
               "-mabi=ms would break calls from the runtime; take it out of CC");
#endif
