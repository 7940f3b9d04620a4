/* Costs lines in the notation of report/samples.h. */
#ifndef FP_TESTS_COSTING_H
#define FP_TESTS_COSTING_H

#include "passes/annotate.h"
#include "support.h"

/* The line's model, with its shapes inferred. The caller releases it. */
fp_model *load_line(const char *line);

/* On the `cpu` target, with no size bound. */
fp_pricer_options on_cpu(fp_model *model, fp_convention convention);

fp_annotation annotate(fp_model *model, fp_pricer_options options);

/* The cost of the model's last node. */
fp_cost last_cost(fp_model *model, fp_pricer_options options);

/* The expression as Python, in the model's arena. */
const char *spell(fp_model *model, fp_expr e);

/* Fails, naming `line`, unless `found` is that number. */
void assert_count(fp_model *model, const char *line, fp_expr found, uint64_t expected);

#endif
