/* A plan is a value: the candidates of a canonical graph, what became of each, and the order in
 * which it all runs. No query changes it, though some intern types and sizes in its model. */
#ifndef FP_FUSION_PLAN_H
#define FP_FUSION_PLAN_H

#include "cost/target.h"
#include "fusion/flow.h"
#include "ir/canonical.h"
#include "kernel/backend.h"

#define FP_GENERIC_KIND "generic"
#define FP_THIN_MATMUL_KIND "thin_matmul"
#define FP_CONV_CHAIN_KIND "conv_chain"

typedef struct fp_proposal fp_proposal;
typedef struct fp_planner fp_planner;

/* A set of canonical nodes that might run as one kernel. */
typedef struct {
    const char *kind;            /* "matmul_bias_relu", or FP_GENERIC_KIND */
    const fp_proposal *proposal; /* of a named kind that matched; else NULL */
    const uint32_t *members;     /* the highest, its root, first */
    uint32_t member_count;
    bool priced;        /* then `launches` and `fused` are set, and fp_candidate_parts is too */
    uint8_t copy_count; /* nodes of other fusions that it computes again; they follow `members` */
    uint8_t launches;   /* 1, unless it is a rewrite or is written as several operators */
    bool single_exit : 1, pinned : 1, made_by_runtime : 1;
    bool is_regrouped : 1; /* made after selection, by recomputing or joining */
    fp_refusal refusal;    /* FP_ACCEPTED once planning is over means chosen */
    fp_price fused;
    uint64_t workspace;           /* see fp_kernel_work */
    const fp_kernel_spec *spec;   /* that it was priced as */
    const fp_proposal *priced_as; /* `proposal`, or the operators that it is written as */
    uint64_t operations;          /* see fp_workload */
} fp_candidate;

static inline fp_ids fp_members(const fp_candidate *candidate)
{
    return (fp_ids){candidate->members, candidate->member_count};
}

static inline fp_ids fp_copies(const fp_candidate *candidate)
{
    return (fp_ids){candidate->members + candidate->member_count, candidate->copy_count};
}

typedef struct {
    fp_price price;     /* of the counted kernels */
    uint32_t kernels;   /* views launch none */
    uint32_t uncounted; /* above 0, `price` is partial */
    fp_expr peak_bytes; /* a constant, or FP_UNKNOWN */
} fp_plan_total;

typedef struct {
    fp_canonical canonical; /* its model's arena holds the plan, and its warnings are the plan's */
    const fp_target *target;
    fp_selection strategy;
    const fp_backend *backend; /* NULL unless kernels are generated */

    const fp_candidate *candidates;
    uint32_t candidate_count;
    fp_id_vec fusions;         /* the chosen candidates, in topological order of their roots */
    const uint32_t *chosen_of; /* by canonical node: the chosen candidate it is in, or FP_NONE */
    const uint32_t *order;     /* every canonical node, scope by scope; see fp_next_step */

    fp_plan_total before;   /* nothing fused */
    fp_plan_total baseline; /* only what the runtime fuses by itself */
    fp_plan_total after;
    uint64_t spared_ps; /* in `baseline`: the runtime's own time for the nodes that `after` lacks */
    const uint64_t *runtime_saves_ps; /* by canonical node, or NULL; see fp_runtime_saving */
    uint64_t lower_bound_ps;          /* after.price.time_ps when the plan is proven the cheapest */
    uint64_t recomputing_saves_ps;    /* on top of the selection; `after` and the bound have it */
    bool out_of_budget;
    uint32_t capped_roots; /* nodes at which a cap cut the listing of generic groups short */
    uint64_t steps;
    uint64_t memo_hits, memo_misses;

    bool constrained;               /* by a pin or a ban */
    uint64_t unconstrained_time_ps; /* then, the time of the plan without them */

    const fp_planner *planner; /* as it ended; for fusion/ alone */
} fp_fusion_plan;

/* Of a canonical node, on its own. */
fp_cost fp_planned_cost(const fp_fusion_plan *plan, uint32_t node);

/* How often a canonical node runs in one run of the model: its prices are for one of those. Both
 * branches of an If count as running, unless the sizes decide it. */
uint64_t fp_runs_of(const fp_fusion_plan *plan, uint32_t node);

/* The sum of the members' prices. */
fp_price fp_candidate_parts(const fp_fusion_plan *plan, const fp_candidate *candidate);

/* Of a priced candidate, in picoseconds; negative when it loses. For ranking and display. */
double fp_candidate_saving(const fp_fusion_plan *plan, const fp_candidate *candidate);

/* What the runtime's own fusions save among a chosen candidate's nodes, in picoseconds. One of
 * them that spans several chosen candidates counts for the last. */
static inline uint64_t fp_runtime_saving(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    uint64_t saving = 0;

    for (uint32_t i = 0; plan->runtime_saves_ps && i < candidate->member_count; i++)
        saving += plan->runtime_saves_ps[candidate->members[i]];
    return saving;
}

static inline bool fp_runtime_fuses(const fp_fusion_plan *plan)
{
    return plan->runtime_saves_ps != NULL;
}

/* A chosen fusion, or a node on its own. */
typedef struct {
    const fp_candidate *fusion; /* or NULL */
    fp_ids nodes;               /* ascending */
} fp_planned_step;

/* Moves to the step that runs next. Start from zero; false after the last. The steps of the main
 * graph come first, then those of each body. */
bool fp_next_step(const fp_fusion_plan *plan, fp_planned_step *step);
/* The same within one scope. */
bool fp_next_step_in(const fp_fusion_plan *plan, uint32_t scope, fp_planned_step *step);

/* The outside tensors that a candidate reads, and those that it makes and something else needs.
 * `boundary` starts as zero, or as an earlier call in the same arena left it. */
fp_status fp_candidate_boundary(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_arena *arena, fp_boundary *boundary);

/* What the proposal's nodes would cost as unfused nodes of this graph. False when unknown. */
bool fp_proposal_price(const fp_fusion_plan *plan, const fp_proposal *proposal, fp_price *price);

/* Of a priced candidate, and of a canonical node on its own. */
fp_status fp_candidate_launches(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_launches *launches);
fp_launches fp_node_launches(const fp_fusion_plan *plan, uint32_t node);
uint64_t fp_node_time(const fp_fusion_plan *plan, uint32_t node);
/* NULL for a node that is counted. */
const char *fp_why_uncounted(const fp_fusion_plan *plan, uint32_t node);

/* The kernels that run a canonical node, in its fusion if it has one: how many, and the last. A
 * node that is free or uncounted has none. */
fp_status fp_launches_of(const fp_fusion_plan *plan, uint32_t node, uint32_t *count,
                         fp_workload *last);

bool fp_is_generic(const fp_candidate *candidate);

static inline bool fp_is_generated(const fp_candidate *candidate)
{
    return candidate->priced && candidate->spec->is_generated;
}

/* Of a generated candidate: scheduled and verified, in `arena`. `x` is the plan's expressions, or a
 * fork of them. */
fp_status fp_candidate_kernel(const fp_fusion_plan *plan, const fp_candidate *candidate,
                              fp_exprs *x, fp_arena *arena, fp_kernel *kernel, fp_error *error);

/* Replaces `ids` by the user's nodes that these canonical ones stand for, ascending. */
fp_status fp_original_nodes(const fp_canonical *canonical, fp_ids nodes, fp_arena *arena,
                            fp_id_vec *ids);

/* Replaces `ids` by the named candidates that a chosen one holds, such as a GELU in a generic
 * group: the largest ones, without overlap, in topological order. */
fp_status fp_candidate_contents(const fp_fusion_plan *plan, const fp_candidate *candidate,
                                fp_arena *arena, fp_id_vec *ids);

/* Whether a refused candidate is reported without --candidates. The generic groups that lost to
 * another candidate are not: there are many, and they tell little. */
bool fp_candidate_is_notable(const fp_candidate *candidate);

/* Appends one sentence on why it was refused, in the user's names. */
void fp_candidate_message(const fp_fusion_plan *plan, const fp_candidate *candidate, fp_text *out);
/* Whole sentences on what the user can do about a candidate that was not chosen. */
const char *fp_candidate_advice(const fp_fusion_plan *plan, const fp_candidate *candidate);

#endif
