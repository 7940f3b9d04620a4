/* What a target's device makes of a launch, for a person and for programs. */
#ifndef FP_REPORT_LAUNCH_H
#define FP_REPORT_LAUNCH_H

#include "cost/target.h"
#include "report/json.h"

/* Appends what limits it, such as "2 rows keep 2 of 132 units busy, for 256 steps". */
void fp_describe_launch(const fp_target *target, const fp_dispatch *dispatch, fp_text *out);

/* Each writes the member of its name; the last two, only if a routine of the target takes the work.
 */
void fp_json_kernel(fp_json *json, const fp_workload *work);
void fp_json_routine(fp_json *json, const fp_target *target, const fp_workload *work);
void fp_json_launch(fp_json *json, const fp_target *target, const fp_workload *work);

#endif
