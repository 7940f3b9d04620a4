/* Keeps the memory for generic candidates linear, with a small constant.
 *
 * Each node earns an allowance, on top of a grant that real models never use up. While that lasts,
 * all of a root's candidates are kept. Past it the most promising are, and always those that the
 * best plan of single-exit groups needs. */
#ifndef FP_FUSION_GENERIC_SHORTLIST_H
#define FP_FUSION_GENERIC_SHORTLIST_H

#include "fusion/state.h"

typedef struct {
    fp_candidate candidate;
    uint32_t first_member; /* in the shortlist's `members` */
    uint64_t gain;         /* its saving, less the prices of the members but the root */
    bool kept;
} fp_applicant;

typedef struct {
    fp_planner *planner;
    uint64_t *prices; /* by node: the best gain of a single-exit candidate that ends there */
    uint64_t credit;  /* in bytes */
    bool is_short;    /* the last root with candidates lost some */
    FP_VEC(fp_applicant) applicants;
    fp_id_vec members;
} fp_shortlist;

fp_status fp_shortlist_open(fp_shortlist *shortlist, fp_planner *planner);
void fp_shortlist_close(fp_shortlist *shortlist);

/* Notes a candidate of the current root. One that is `essential` is kept at any cost. */
fp_status fp_shortlist_add(fp_shortlist *shortlist, fp_candidate candidate, bool essential);

/* Hands the root's candidates to the planner. Call it for every node, in order. */
fp_status fp_shortlist_settle(fp_shortlist *shortlist, uint32_t root, bool *dropped);

#endif
