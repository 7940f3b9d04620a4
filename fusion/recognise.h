/* Finds out what given sets of canonical nodes compute, so that they can be priced as the planner
 * priced them. It needs no target and no sizes. */
#ifndef FP_FUSION_RECOGNISE_H
#define FP_FUSION_RECOGNISE_H

#include "ir/canonical.h"
#include "kernel/backend.h"

typedef struct fp_planner fp_planner;

/* Matches every pattern. `set_of` numbers each node's set, or is FP_NONE. All memory is the
 * canonical model's. */
fp_status fp_start_recognising(const fp_canonical *canonical, const uint32_t *set_of,
                               fp_planner **planner);

/* `members` are ascending. `function` is their kind, maybe with a number: "attention_2". Nodes that
 * are no match of that kind are a plain group. `backend` made the generated kernels. */
fp_status fp_recognise(fp_planner *planner, fp_ids members, const fp_call_params *callee,
                       const fp_backend *backend, const fp_fused_group **group);

#endif
