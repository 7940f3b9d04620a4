/* Why one node, a pair, or the nodes of an op type are or are not fused. */
#ifndef FP_FUSION_EXPLAIN_H
#define FP_FUSION_EXPLAIN_H

#include "fusion/plan.h"

enum { FP_MAX_ALTERNATIVES = 6 };

/* What became of one of the user's nodes. */
typedef struct {
    uint32_t node;
    fp_fate fate;
    const fp_candidate *fusion; /* the chosen one that holds it, or NULL */
    /* Of a node that was kept: */
    fp_price price;
    const char *why_uncounted; /* or NULL */
} fp_standing;

/* Another way to fuse the nodes. */
typedef struct {
    fp_candidate candidate;
    /* Of one that could gain: the chosen fusions that it would displace, and the time of the best
     * plan that has it, if that was `weighed`. */
    fp_id_vec rivals;
    bool weighed, forceable;
    uint64_t forced_time_ps;
} fp_alternative;

/* Whether it is legal, allowed and faster than its parts. */
static inline bool fp_could_gain(const fp_alternative *alternative)
{
    fp_reason reason = alternative->candidate.refusal.reason;

    return reason == FP_ACCEPTED || reason == FP_REJECT_OVERLAP || reason == FP_REJECT_STRATEGY;
}

typedef struct {
    fp_standing nodes[2];
    uint32_t node_count;
    bool together; /* a pair in one fusion, or merged into one node */
    fp_alternative alternatives[FP_MAX_ALTERNATIVES];
    uint32_t alternative_count, unlisted;
    bool cut_short; /* a survey could not afford to try it with a neighbour */
} fp_explanation;

/* `nodes` are one or two ids of the user's graph. The explanation lives in `arena`. */
fp_status fp_explain(const fp_fusion_plan *plan, fp_ids nodes, fp_arena *arena,
                     fp_explanation *explanation, fp_error *error);

/* For explaining every node of a plan, in time that is linear in the graph. */
typedef struct {
    const fp_fusion_plan *plan;
    fp_planner *planner;
    fp_lists alternatives;  /* by canonical node: the refused candidates that may tell about it */
    uint64_t *edges_before; /* by canonical node, and one past the last */
    uint64_t allowance;     /* of edges to visit for pairs that are wide or far apart */
} fp_survey;

fp_status fp_survey_open(fp_survey *survey, const fp_fusion_plan *plan, fp_arena *arena);
/* fp_explain for one node. It weighs no alternative, since that takes a new selection over the
 * whole graph. */
fp_status fp_survey_explain(fp_survey *survey, uint32_t node, fp_arena *arena,
                            fp_explanation *explanation);

/* Nodes of one op type that fared alike: in fusions of one kind, or alone for the same reason. */
typedef struct {
    fp_id_vec nodes;
    uint64_t time_ps;         /* of one run of each, alone */
    fp_explanation costliest; /* from a survey */
} fp_outcome;

typedef FP_VEC(fp_outcome) fp_outcomes;

/* Of the nodes that fp_is_of_type takes, the costliest outcome first. They live in `arena`. */
fp_status fp_explain_op(const fp_fusion_plan *plan, const char *type, fp_arena *arena,
                        fp_outcomes *outcomes);

#endif
