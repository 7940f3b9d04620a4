/* The best plan for one component of the core that respects the cuts. */
#ifndef FP_FUSION_SELECT_EXACT_H
#define FP_FUSION_SELECT_EXACT_H

#include "fusion/select/core.h"
#include "fusion/select/cuts.h"

typedef struct fp_solver fp_solver;

/* Keeps its memory from one component to the next. Start from (fp_exact){core, cuts}. */
typedef struct {
    fp_core *core;
    const fp_cuts *cuts;
    uint32_t *resources;   /* by node: its place in its component */
    uint32_t *next_offers; /* by offer: lists of those that come up with the same resource */
    fp_solver *solver;
} fp_exact;

/* Fills the component's `picks` and counts `steps_left` down. Gives FP_ERR_LIMIT, with no message,
 * when the steps run out or the component is too wide for any number of them. */
fp_status fp_exact_solve(fp_exact *exact, fp_ids component, uint64_t *steps_left, uint32_t *picks);
void fp_exact_free(fp_exact *exact);

#endif
