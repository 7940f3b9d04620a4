/* What a plan is worth to its user, in one line. */
#ifndef FP_REPORT_VERDICT_H
#define FP_REPORT_VERDICT_H

#include "fusion/plan.h"

/* Appends such as "26 fusions for target ort, an estimated 1.21× faster than the runtime alone". */
void fp_plan_verdict(const fp_fusion_plan *plan, fp_text *out);

#endif
