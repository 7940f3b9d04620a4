/* Compiles what follows, up to END_OF_KERNELS, for one instruction set. The rest of the library
 * runs on any CPU, so that it can say when this one lacks those instructions. */
#define PRAGMA(...) _Pragma(#__VA_ARGS__)

#if defined(FOR_AVX512)
#define CPU_HAS_AVX512                                                                             \
    (__builtin_cpu_supports("fma") && __builtin_cpu_supports("avx512f") &&                         \
     __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&                   \
     __builtin_cpu_supports("avx512vl"))
#if defined(WITH_VNNI)
#define INSTRUCTIONS "AVX-512 VNNI"
#define FEATURES "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl,avx512vnni"
#define CPU_HAS_THEM (CPU_HAS_AVX512 && __builtin_cpu_supports("avx512vnni"))
#else
#define INSTRUCTIONS "AVX-512"
#define FEATURES "avx2,fma,f16c,avx512f,avx512dq,avx512bw,avx512vl"
#define CPU_HAS_THEM CPU_HAS_AVX512
#endif
#define LANES 16
#elif defined(FOR_AVX2)
#define INSTRUCTIONS "AVX2"
/* Every CPU with the first two has F16C, which older compilers cannot ask about. */
#define FEATURES "avx2,fma,f16c"
#define CPU_HAS_THEM (__builtin_cpu_supports("fma") && __builtin_cpu_supports("avx2"))
#define LANES 8
#else
#define INSTRUCTIONS "baseline"
#define CPU_HAS_THEM 1
#ifndef LANES
#define LANES 4
#endif
#endif

#if defined(FEATURES)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if !defined(FEATURES)
#define TARGET(features)
#define END_OF_KERNELS
#elif defined(__clang__)
#define TARGET(features)                                                                           \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_OF_KERNELS PRAGMA(clang attribute pop)
#else
#define TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target features)
#define END_OF_KERNELS PRAGMA(GCC pop_options)
#endif

#define START_OF_KERNELS(features) TARGET(features)

START_OF_KERNELS(FEATURES)
