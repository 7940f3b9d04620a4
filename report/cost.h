/* The reports of `fuseplan cost`, and of `fuseplan diff` on two models. */
#ifndef FP_REPORT_COST_H
#define FP_REPORT_COST_H

#include "passes/annotate.h"
#include "passes/sizes.h"
#include "report/stream.h"

struct fp_costs {
    fp_model *model; /* a fork, whose arena holds all of this */
    fp_sizes sizes;
    fp_pricer_options pricing;
    fp_annotation annotation;
};

static inline const char *fp_convention_name(fp_convention convention)
{
    return convention == FP_CONVENTION_ONNX ? "onnx" : "kernel";
}

fp_status fp_report_cost_text(fp_stream *stream, const fp_costs *costs);
void fp_report_cost_json(fp_stream *stream, const fp_costs *costs);
void fp_report_cost_csv(fp_stream *stream, const fp_costs *costs);

/* Both have every size bound. Text or JSON. */
fp_status fp_report_cost_diff(fp_stream *stream, fp_format format, fp_costs *before,
                              fp_costs *after);

/* Costs added up by the nodes' labels, numbered as in `labels`, which several graphs may share. */
typedef FP_VEC(fp_tally) fp_tally_vec;

fp_status fp_tally_by_op(fp_arena *arena, fp_model *model, const fp_cost *nodes, fp_pool *labels,
                         fp_tally_vec *tallies);

/* What to rank a cost by: its time, or its FLOPs in a convention that has no time. */
uint64_t fp_cost_weight(const fp_exprs *x, const fp_cost *cost);

#endif
