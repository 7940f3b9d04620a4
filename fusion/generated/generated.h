/* Candidates whose kernels fuseplan writes itself. */
#ifndef FP_FUSION_GENERATED_GENERATED_H
#define FP_FUSION_GENERATED_GENERATED_H

#include "fusion/state.h"

/* Offers the named candidates again, and single nodes, where the target can generate their kind.
 * It comes before the generic groups, which ask fp_may_generate. */
fp_status fp_offer_generated(fp_planner *planner);

/* Why no generated group can hold this node. */
fp_refusal fp_may_generate(const fp_planner *planner, uint32_t node);

/* Tries to make the kernel of the candidate whose boundary is the flow's. */
fp_status fp_check_generated(fp_planner *planner, fp_refusal *refusal, bool *is_slow);

/* ---- products.c ------------------------------------------------------------------------------ */

/* Offers a priced candidate again, with the nodes that only prepare its operands. */
fp_status fp_offer_with_preparation(fp_planner *planner, fp_candidate core);
/* Offers a priced product again, with each run of the elementwise nodes that follow it. */
fp_status fp_offer_with_epilogues(fp_planner *planner, fp_candidate core);

/* ---- claims.c -------------------------------------------------------------------------------- */

/* By node: the neighbour into which ONNX Runtime fuses it, or whose layout it shares; or FP_NONE.
 */
fp_status fp_find_claims(fp_planner *planner, const uint32_t **claimant_of);

#endif
