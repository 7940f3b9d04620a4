/* Selection: the disjoint candidates with the largest total saving whose contraction leaves a DAG.
 * It knows nothing of ops or costs. */
#ifndef FP_FUSION_PACKING_H
#define FP_FUSION_PACKING_H

#include "base/lists.h"

/* A convex set of nodes that saves time. */
typedef struct {
    uint64_t saving;         /* picoseconds; above 0 */
    const uint32_t *members; /* the root, which is the highest, first; then in any order */
    uint32_t member_count;
    uint16_t precedence; /* lower wins a tie: 0 for named kinds, 1 for generic groups */
    /* Every member but the root has a consumer, has all of them inside, and is no graph output. */
    bool single_exit;
} fp_offer;

typedef enum { FP_PACK_OPTIMAL, FP_PACK_GREEDY, FP_PACK_LARGEST } fp_pack_method;

typedef struct {
    fp_dag dag;
    const fp_offer *offers; /* in any order; among otherwise equal ones the first wins */
    uint32_t offer_count;
    fp_pack_method method; /* under FP_PACK_LARGEST a saving may be 0 */
    uint32_t budget;       /* steps per candidate and round; 0 for the default */
} fp_packing_problem;

typedef struct {
    fp_id_vec chosen; /* offers, by ascending root */
    uint64_t saving;
    uint64_t bound; /* no packing saves more; equal to `saving` when that is proven the best */
    uint64_t steps;
    bool out_of_budget; /* FP_PACK_OPTIMAL stopped with `saving` below `bound` */
} fp_packing;

/* The result lives in `arena`. The savings' sum not fitting 64 bits is FP_ERR_OVERFLOW. */
fp_status fp_pack(fp_arena *arena, const fp_packing_problem *problem, fp_packing *packing,
                  fp_error *error);

#endif
