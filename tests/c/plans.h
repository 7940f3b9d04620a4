/* Plans a graph in the text IR, and spells the result out for comparison. */
#ifndef FP_TESTS_PLANS_H
#define FP_TESTS_PLANS_H

#include "support.h"

#include "passes/plan.h"

/* A target with the rates of `cpu` and these kernels: the inside of a JSON object. */
#define TARGET_WITH(kernels)                                                                       \
    "{\"format\": \"fuseplan.target\", \"version\": 1, \"name\": \"test\", "                       \
    "\"flops_per_ns\": 100, \"bytes_per_ns\": 10, \"kernels\": {" kernels "}}"

typedef struct {
    fp_arena arena;
    fp_fusion_plan plan;
    fp_status status;
    fp_error error;
} test_plan;

/* `target` is JSON, or NULL for `cpu`. Every symbol is bound to 16. */
void try_plan(test_plan *made, const char *text, const char *target, fp_plan_settings settings);
/* The same, with the default settings; it must succeed. */
void make_plan(test_plan *made, const char *text, const char *target);
void free_plan(test_plan *made);

/* "matmul_bias(p q) generic(a b c){gelu}": the chosen fusions, by their nodes' titles. */
const char *fusions_of(test_plan *made);
/* "escapes:matmul_relu(p y)": the refusals other than overlaps. */
const char *refusals_of(test_plan *made);

void assert_plan(const char *text, const char *target, const char *fusions, const char *refusals);

#endif
