/* The reports of `fuseplan explain`. */
#ifndef FP_REPORT_EXPLAIN_H
#define FP_REPORT_EXPLAIN_H

#include "fusion/explain.h"
#include "report/plan.h"

/* A reason's name. A set that was put together for the question, and would gain, has none. */
static inline const char *fp_alternative_verdict(const fp_alternative *alternative)
{
    fp_reason reason = alternative->candidate.refusal.reason;

    return reason == FP_ACCEPTED ? "not_offered" : fp_reason_name(reason);
}

/* The parts of the text, in its order. */
fp_status fp_print_standing(fp_stream *stream, const fp_plan *plan, const fp_standing *standing);
fp_status fp_print_fusion(fp_stream *stream, const fp_plan *plan, const fp_candidate *fusion);
fp_status fp_print_alternatives(fp_stream *stream, const fp_plan *plan,
                                const fp_explanation *explanation);

fp_status fp_report_explanation_text(fp_stream *stream, const fp_plan *plan,
                                     const fp_explanation *explanation);
fp_status fp_report_explanation_json(fp_stream *stream, const fp_plan *plan,
                                     const fp_explanation *explanation);
fp_status fp_report_outcomes_text(fp_stream *stream, const fp_plan *plan, const char *type,
                                  const fp_outcomes *outcomes);
fp_status fp_report_outcomes_json(fp_stream *stream, const fp_plan *plan, const char *type,
                                  const fp_outcomes *outcomes);

#endif
