/* What the planner's steps share. */
#ifndef FP_FUSION_STATE_H
#define FP_FUSION_STATE_H

#include "base/suggest.h"
#include "fusion/planner.h"
#include "fusion/pricing.h"

typedef struct fp_grower fp_grower;
typedef struct fp_generator fp_generator;

typedef struct {
    fp_plan_total unfused; /* of its own nodes, run once */
    uint64_t trips;        /* each time that its owner runs */
    uint64_t runs;         /* each time that the model does */
    bool is_uncounted;     /* its trips are not known, and count as none */
} fp_scope_total;

struct fp_planner {
    fp_canonical canonical;
    fp_arena *arena;
    fp_exprs *x;
    const fp_graph *graph;
    const fp_target *target; /* NULL when it only recognises */
    bool has_bindings;
    uint32_t budget;
    bool recomputes;
    fp_custom_kinds kinds;
    fp_form_check *check_form;
    void *form_context;
    fp_subst sizes;
    fp_flow flow;
    fp_pricing pricing;
    const fp_scope_total *scopes;
    uint64_t most_runs; /* of any scope */

    /* Named ones first, by root; then generic and pinned ones. */
    FP_VEC(fp_candidate) candidates;
    uint32_t *first_named; /* by root, and one past the last: where its named candidates start */
    uint32_t capped_roots;
    fp_grower *grower;

    /* That of generic groups, or NULL. */
    const fp_kernel_spec *generic;
    const fp_backend *backend; /* NULL unless kernels are generated */
    fp_generator *generator;

    /* The user's constraints. */
    bool *banned;     /* by node; NULL when none is */
    uint32_t *pin_of; /* by node: its pin's number, or FP_NONE; NULL when there is no pin */
    fp_lists pins;
    uint32_t pin_count;
    FP_VEC(const char *) banned_kinds;
};

/* A tensor to name a node by in a refusal. */
static inline uint32_t fp_result_of(const fp_planner *planner, uint32_t node)
{
    const fp_node *n = &planner->graph->nodes.items[node];

    return n->output_count ? n->outputs[0] : FP_NONE;
}

/* ---- candidate.c ----------------------------------------------------------------------------- */

enum { FP_CONVEXITY_STEPS = 256 };

/* Decides whether the target can run the candidate, and prices it. `spec` is the target's, or NULL.
 * The steps are for fp_check_convex, or 0 if it is known to be convex. */
fp_status fp_assess(fp_planner *planner, const fp_kernel_spec *spec, uint32_t convexity_steps,
                    fp_candidate *candidate);

/* Adds it to the list, with its own copy of the members. */
fp_status fp_add_candidate(fp_planner *planner, fp_candidate candidate);

/* Of the members run one by one: their whole price, or their time alone. */
fp_price fp_parts_price(const fp_planner *planner, fp_ids members);
uint64_t fp_parts_time(const fp_planner *planner, fp_ids members);

/* ---- totals.c -------------------------------------------------------------------------------- */

/* Sets planner->scopes, once the nodes are priced. */
fp_status fp_add_up_scopes(fp_planner *planner, fp_error *error);

/* All but the peak, with these candidates in place of their members. A number past the planner's
 * stands for `extra`. */
fp_status fp_add_up(const fp_planner *planner, fp_ids fusions, const fp_candidate *extra,
                    fp_arena *scratch, fp_plan_total *total, fp_error *error);

/* Of a plan of that time, whose selection could have saved up to `gap_ps` more. */
uint64_t fp_lower_bound(const fp_planner *planner, uint64_t time_ps, uint64_t gap_ps);

/* ---- wording.c: in the user's names ---------------------------------------------------------- */

/* 'a', 'b' and 'c'; of many nodes, the first few. */
void fp_describe_nodes(const fp_planner *planner, fp_ids members, fp_text *out);
void fp_describe_refusal(const fp_planner *planner, fp_refusal refusal, fp_text *out);

/* ---- planner.c ------------------------------------------------------------------------------- */

/* A planner for questions about a finished plan, whose own it leaves as it is. */
fp_status fp_reopen_planner(const fp_fusion_plan *plan, fp_arena *arena, fp_planner **planner);

/* Whether the framework registered a kind of that name. Offers their names to `suggestion`. */
bool fp_is_custom_kind(const fp_planner *planner, const char *word, fp_suggestion *suggestion);

/* ---- The steps, in their order --------------------------------------------------------------- */

fp_status fp_read_constraints(fp_planner *planner, const fp_plan_settings *settings,
                              fp_error *error);
fp_status fp_match_patterns(fp_planner *planner);
fp_status fp_grow_groups(fp_planner *planner);
fp_status fp_apply_pins(fp_planner *planner, fp_error *error);
fp_status fp_choose_fusions(fp_planner *planner, fp_fusion_plan *plan, fp_error *error);

/* Has the readers of each cheap value compute it for themselves, where that is cheaper. It adds
 * candidates, and changes `chosen_of`; `order` is the running order before. `last_copy_of` gets, by
 * node, the root of the last fusion that computes it again. */
fp_status fp_recompute(fp_planner *planner, const uint32_t *order, fp_arena *scratch,
                       uint32_t *chosen_of, uint32_t *last_copy_of);

/* Then joins kernels where that is cheaper; `order` is the running order after recomputing. */
fp_status fp_join_kernels(fp_planner *planner, const uint32_t *order, fp_arena *scratch,
                          uint32_t *chosen_of, uint32_t *last_copy_of);

/* ---- Any set of nodes, for pins and explanations --------------------------------------------- */

/* The best way to run exactly these nodes, highest first, as one kernel: a named candidate that
 * differs only by views, else a generic group. Its refusal says why there is none. */
fp_status fp_assess_set(fp_planner *planner, fp_ids members, fp_candidate *candidate);

/* The time of the best plan that has this priced candidate; there is none if a pin is in its way.
 */
fp_status fp_time_if_forced(fp_planner *planner, const fp_fusion_plan *plan,
                            const fp_candidate *candidate, uint64_t *time_ps, bool *possible,
                            fp_error *error);

/* ---- spared.c -------------------------------------------------------------------------------- */

/* Adds to the baseline what its runtime spends on the nodes that the finished plan does without. */
fp_status fp_charge_spared_nodes(const fp_planner *planner, fp_fusion_plan *plan);

#endif
