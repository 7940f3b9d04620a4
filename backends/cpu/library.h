/* Collects kernels into the source of one shared library. */
#ifndef FP_BACKENDS_CPU_LIBRARY_H
#define FP_BACKENDS_CPU_LIBRARY_H

#include "kernel/loops.h"

/* Start from fp_library_make. */
typedef struct {
    fp_arena *arena;
    fp_pool bodies; /* each kernel's C under the number 0, so that equal groups share one */
    fp_text kernels;
    fp_pool variants; /* what tells the operators apart */
    FP_VEC(const char *) names;
    fp_text operators; /* or the functions */
} fp_library;

fp_library fp_library_make(fp_arena *arena);

/* An input whose elements a kernel does not read, but was made for. */
typedef struct {
    uint32_t position;
    fp_values values; /* unknown integers are not checked */
} fp_expectation;

/* A node of the written model that a kernel is to run. */
typedef struct {
    const char *kind;
    fp_blob body;          /* equal for nodes whose functions can stand in for one another */
    const fp_dtype *types; /* of the inputs */
    uint32_t input_count;
    const uint32_t *positions; /* among the inputs, of each tensor of fp_tensors_read */
    FP_VEC(fp_expectation) expectations;
    fp_id_vec reshaped; /* fp_expr: the sizes in its Reshapes, which are expected not to be 0 */
} fp_operator_site;

/* The operands in the kernel's order, then the tensors that only give sizes. */
fp_status fp_tensors_read(const fp_loop_kernel *kernel, fp_arena *arena, fp_id_vec *tensors);

/* Adds a custom operator for ONNX Runtime, unless it has an equal one. */
fp_status fp_library_add_operator(fp_library *library, const fp_loop_kernel *kernel,
                                  const fp_operator_site *site, const char **name);

/* The domain of the operators, once all are added; NULL when out of memory. It holds a hash of all
 * that they do, so a model never runs another's kernels, and one session can load several. */
const char *fp_library_domain(const fp_library *library);

/* Adds a plain function. `symbols` are the sizes that it takes, in the kernel's arena. */
fp_status fp_library_add_function(fp_library *library, const fp_loop_kernel *kernel,
                                  const char *name, fp_id_vec *symbols);

typedef enum { FP_ISA_BASELINE, FP_ISA_AVX2, FP_ISA_AVX512, FP_ISA_COUNT } fp_isa;

fp_status fp_library_source(const fp_library *library, fp_isa isa, bool is_onnx, fp_text *out);

#endif
