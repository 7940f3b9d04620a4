/* Short ways to use the public API. */
#ifndef FP_TESTS_BUILDING_H
#define FP_TESTS_BUILDING_H

#include "support.h"

#define TARGET_WITH(kernels)                                                                       \
    "{\"format\": \"fuseplan.target\", \"version\": 1, \"name\": \"toy\", \"flops_per_ns\": 100, " \
    "\"bytes_per_ns\": 10, \"kernels\": {" kernels "}}"

#define OPERANDS(...)                                                                              \
    .operands = (fp_value[]){__VA_ARGS__},                                                         \
    .operand_count = sizeof((fp_value[]){__VA_ARGS__}) / sizeof(fp_value)
#define RESULT(value) .results = (fp_value[]){value}, .result_count = 1
#define AFTER(id) .after = (uint64_t[]){id}, .after_count = 1
#define VALUE_SPEC(...) (&(fp_value_spec){sizeof(fp_value_spec), __VA_ARGS__})
#define OP_SPEC(...) (&(fp_op_spec){sizeof(fp_op_spec), __VA_ARGS__})

/* Sinks. The first appends to an fp_text. */
int collect(void *text, const char *bytes, size_t size);
int discard(void *context, const char *bytes, size_t size);

/* y = relu(x @ w + b) as nodes 100, 200 and 300, then z = tanh(y) * y as nodes 400 and 500. They
 * are added last to first, so the graph needs sorting. These two use no assertion, so threads can
 * call them. */
enum { LAYER_X, LAYER_W, LAYER_B, LAYER_P, LAYER_S, LAYER_Y, LAYER_T, LAYER_Z };
fp_status build_layer(const fp_allocator *allocator, fp_model **model, fp_error *error);

/* Has the kind "self_gate", tanh(x) * x, with a guard and a cost function, and one for relu. */
fp_status create_layer_registry(const fp_allocator *allocator, fp_registry **registry,
                                fp_error *error);
#define LAYER_TARGET TARGET_WITH("\"matmul_bias_activation\": {}, \"self_gate\": {}")

#endif
