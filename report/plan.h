/* The reports of `fuseplan plan`. */
#ifndef FP_REPORT_PLAN_H
#define FP_REPORT_PLAN_H

#include "fusion/plan.h"
#include "passes/manager.h"
#include "passes/sizes.h"
#include "report/stream.h"

#define FP_PLAN_FORMAT "fuseplan.plan"

struct fp_plan {
    fp_model *model; /* the fork that was planned, whose arena holds this and the target */
    fp_sizes sizes;
    fp_fusion_plan fusion;
    bool lists_all_candidates;
    const fp_model *source;       /* the caller's */
    fp_pass_manager passes;       /* for the rewrite */
    const fp_fusion **described;  /* by chosen fusion: NULL until the caller asks for it */
    struct fp_recorder *recorder; /* for fp_plan_record */
    struct fp_step_list *steps;   /* empty until the caller asks for them */
    fp_fusion_filter *can_run;
    void *context;
};

static inline const char *fp_selection_name(fp_selection strategy)
{
    static const char *const names[] = {"optimal", "greedy", "all", "none"};

    return names[strategy];
}

static inline bool fp_reports_refusal(const fp_plan *plan, const fp_candidate *candidate)
{
    return candidate->refusal.reason != FP_ACCEPTED &&
           (plan->lists_all_candidates || fp_candidate_is_notable(candidate));
}

void fp_report_plan_summary(fp_text *out, const fp_plan *plan);

/* What the framework has to say of a node, if anything. */
void fp_print_remark(fp_stream *stream, const fp_plan *plan, uint32_t node);

/* The paragraphs of the text above its totals, and those below them. */
void fp_print_plan_heading(fp_stream *stream, const fp_plan *plan);
void fp_print_plan_notes(fp_stream *stream, const fp_plan *plan);

fp_status fp_report_plan_text(fp_stream *stream, const fp_plan *plan);
fp_status fp_report_plan_json(fp_stream *stream, const fp_plan *plan);
fp_status fp_report_plan_csv(fp_stream *stream, const fp_plan *plan);
fp_status fp_report_plan_dot(fp_stream *stream, const fp_plan *plan);
fp_status fp_report_plan_html(fp_stream *stream, const fp_plan *plan);

#endif
