/* As much of a plan as comparing two needs, whether it is in memory or was saved as JSON. */
#ifndef FP_REPORT_OUTLINE_H
#define FP_REPORT_OUTLINE_H

#include "report/page.h"
#include "report/plan.h"

typedef struct {
    fp_price price;
    uint64_t kernels;
    fp_quantity peak_bytes;
} fp_plan_figures;

fp_plan_figures fp_figures_of(const fp_fusion_plan *plan, const fp_plan_total *total);
/* Compares the plan with what its runtime does by itself. A nominal target shows no time. */
fp_table fp_plan_totals_table(fp_stream *stream, const fp_fusion_plan *plan);
void fp_print_plan_figures(fp_stream *stream, const fp_plan_figures *before,
                           const fp_plan_figures *after);

typedef struct {
    const char *kind;
    fp_ids nodes;
    const char *const *names; /* one for each node */
} fp_outlined_fusion;

/* It lives in one arena, and borrows nothing. */
typedef struct {
    const char *title, *target;
    fp_sizes sizes; /* `dims` alone */
    fp_plan_figures before, after;
    fp_plan_figures baseline; /* not read from JSON, nor is the next */
    bool is_nominal;
    FP_VEC(fp_outlined_fusion) fusions;
    fp_pool keys; /* numbered as the fusions are: equal for the same kind on the same nodes */
} fp_outline;

/* Copies the fusion, unless the outline has it already. */
fp_status fp_outline_add(fp_arena *arena, fp_outline *outline, fp_outlined_fusion fusion);
fp_status fp_outline_add_dim(fp_arena *arena, fp_outline *outline, fp_bound_dim dim);

fp_status fp_outline_plan(fp_arena *arena, const fp_plan *plan, fp_outline *outline);

/* Equal for outlines with the same fusions. */
uint64_t fp_outline_digest(const fp_outline *outline);
/* Whether `other` lacks the outline's fusion number `index`. */
bool fp_outline_lacks(const fp_outline *other, const fp_outline *outline, uint32_t index);

/* ---- saved_plan.c ---------------------------------------------------------------------------- */

bool fp_looks_like_json(fp_blob bytes);
/* Messages start with `path`. */
fp_status fp_outline_read(fp_arena *arena, const char *path, fp_blob json, fp_outline *outline,
                          fp_error *error);

#endif
