#include "fusion/explain.h"

#include <string.h>

#include "fusion/state.h"

enum { MAX_BETWEEN = 64, MAX_NEIGHBOURS = 2 };
/* In edges: a survey tries every pair that spans few, and others while its allowance lasts. */
enum { SHORT_SPAN = 256, SURVEY_ALLOWANCE = 1 << 25 };

typedef struct {
    const fp_fusion_plan *plan;
    fp_planner *planner;
    fp_arena *arena;
    fp_explanation *out;
    fp_survey *survey; /* or NULL */
} explainer;

static fp_standing standing_of(const fp_fusion_plan *plan, uint32_t original)
{
    uint32_t node = plan->canonical.node_of[original];
    fp_standing standing = {original, plan->canonical.fate[original]};

    if (node == FP_NONE)
        return standing;

    const fp_signature *signature = fp_signature_of(&plan->planner->pricing, node);

    standing.price = signature->price;
    standing.why_uncounted = signature->why_uncounted;
    if (plan->chosen_of[node] != FP_NONE)
        standing.fusion = &plan->candidates[plan->chosen_of[node]];
    return standing;
}

static bool holds_all(const fp_candidate *candidate, fp_ids nodes)
{
    for (uint32_t i = 0; i < nodes.count; i++)
        if (fp_find_id(fp_members(candidate), nodes.items[i]) == FP_NONE)
            return false;
    return true;
}

/* A part of the fusion that the nodes are in anyway answers no question. */
static bool is_within_chosen(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    uint32_t chosen = plan->chosen_of[candidate->members[0]];

    for (uint32_t m = 0; m < candidate->member_count; m++)
        if (plan->chosen_of[candidate->members[m]] != chosen)
            return false;
    return chosen != FP_NONE;
}

/* Named before generic; then the nearest to having worked: large near misses, large savings. */
static bool is_more_telling(const explainer *e, const fp_candidate *a, const fp_candidate *b)
{
    if (fp_is_generic(a) != fp_is_generic(b))
        return fp_is_generic(b);
    if (!a->priced || !b->priced)
        return a->priced == b->priced ? a->member_count > b->member_count : b->priced;
    return fp_candidate_saving(e->plan, a) > fp_candidate_saving(e->plan, b);
}

static bool says_the_same(const fp_candidate *a, const fp_candidate *b)
{
    return a->refusal.reason == b->refusal.reason && strcmp(a->kind, b->kind) == 0;
}

/* Of the planner's candidates, only the most telling of each kind and reason is listed. One that
 * was not `offered` is a set that was put together to answer the question. */
static void add_alternative(explainer *e, const fp_candidate *candidate, bool offered)
{
    fp_alternative *list = e->out->alternatives;
    uint32_t count = e->out->alternative_count, at = offered ? 0 : count;

    while (at < count && !says_the_same(candidate, &list[at].candidate))
        at++;
    if (at == FP_MAX_ALTERNATIVES)
        at--;
    if (at == count) {
        e->out->alternative_count++;
    } else {
        e->out->unlisted++;
        if (!is_more_telling(e, candidate, &list[at].candidate))
            return;
    }
    for (; at > 0 && is_more_telling(e, candidate, &list[at - 1].candidate); at--)
        list[at] = list[at - 1];
    list[at] = (fp_alternative){*candidate};
}

static bool is_alternative(const fp_fusion_plan *plan, const fp_candidate *candidate)
{
    fp_reason reason = candidate->refusal.reason;

    return reason != FP_ACCEPTED && !candidate->is_regrouped &&
           !(reason == FP_REJECT_OVERLAP && is_within_chosen(plan, candidate));
}

static void add_listed(explainer *e, fp_ids nodes)
{
    const fp_candidate *candidates = e->plan->candidates;

    if (e->survey) {
        fp_ids listed = fp_list(e->survey->alternatives, nodes.items[0]);

        for (uint32_t i = 0; i < listed.count; i++)
            add_alternative(e, &candidates[listed.items[i]], true);
        return;
    }
    for (uint32_t i = 0; i < e->plan->candidate_count; i++)
        if (holds_all(&candidates[i], nodes) && is_alternative(e->plan, &candidates[i]))
            add_alternative(e, &candidates[i], true);
}

static fp_status add_set(explainer *e, fp_ids descending)
{
    fp_candidate candidate;

    descending.items =
        fp_arena_copy(e->arena, descending.items, descending.count, sizeof(uint32_t));
    FP_TRY_ALLOC(descending.items);
    FP_TRY(fp_assess_set(e->planner, descending, &candidate));
    add_alternative(e, &candidate, false);
    return FP_OK;
}

/* The pair, with every node on a path between them if those are few. Highest first. */
static fp_status nodes_between(const explainer *e, uint32_t low, uint32_t high, fp_id_vec *set)
{
    enum { AFTER_LOW = 1, BEFORE_HIGH = 2 };
    const fp_dag *dag = &e->planner->flow.dag;
    uint8_t *seen = FP_NEW(e->arena, uint8_t, high - low + 1);

    FP_TRY_ALLOC(seen);
    seen[0] = AFTER_LOW;
    for (uint32_t n = low + 1; n <= high; n++) {
        fp_ids producers = fp_list(dag->producers, n);

        for (uint32_t i = 0; i < producers.count; i++)
            seen[n - low] |= producers.items[i] >= low ? seen[producers.items[i] - low] : 0;
    }
    seen[high - low] |= BEFORE_HIGH;
    for (uint32_t n = high; n > low; n--) {
        fp_ids producers = fp_list(dag->producers, n);

        if (n != high && seen[n - low] != (AFTER_LOW | BEFORE_HIGH))
            continue;
        FP_TRY(FP_PUSH(e->arena, set, n));
        for (uint32_t i = 0; i < producers.count; i++)
            if (producers.items[i] >= low)
                seen[producers.items[i] - low] |= BEFORE_HIGH;
    }
    if (set->count > MAX_BETWEEN)
        set->count = 1;
    return FP_PUSH(e->arena, set, low);
}

/* Trying a pair may visit every edge of the nodes from the one to the other. */
static bool pay_for_pair(fp_survey *survey, uint32_t low, uint32_t high)
{
    uint64_t span = survey->edges_before[high + 1] - survey->edges_before[low];

    if (span <= SHORT_SPAN)
        return true;
    if (span > survey->allowance)
        return false;
    survey->allowance -= span;
    return true;
}

static fp_status add_pair(explainer *e, uint32_t a, uint32_t b)
{
    uint32_t low = a < b ? a : b, high = a < b ? b : a;
    fp_id_vec set = {0};

    if (e->survey && !pay_for_pair(e->survey, low, high)) {
        e->out->cut_short = true;
        return FP_OK;
    }
    FP_TRY(nodes_between(e, low, high, &set));
    return add_set(e, FP_IDS(set));
}

/* Tries the node with the nearest kernels on one side of it. */
static fp_status add_neighbours(explainer *e, uint32_t node, fp_lists side)
{
    fp_ids neighbours = fp_list(side, node);

    for (uint32_t i = 0; i < neighbours.count && i < MAX_NEIGHBOURS; i++) {
        uint32_t other = neighbours.items[i];

        for (int step = 0; step < MAX_BETWEEN; step++) {
            if (!fp_is_free(&e->planner->pricing, other) || fp_list(side, other).count == 0)
                break;
            other = fp_list(side, other).items[0];
        }
        if (!fp_is_free(&e->planner->pricing, other))
            FP_TRY(add_pair(e, node, other));
    }
    return FP_OK;
}

static fp_status find_rivals(explainer *e, fp_alternative *alternative)
{
    const fp_candidate *candidate = &alternative->candidate;

    if (!fp_could_gain(alternative))
        return FP_OK;
    for (uint32_t m = candidate->member_count; m-- > 0;) {
        uint32_t rival = e->plan->chosen_of[candidate->members[m]];

        if (rival != FP_NONE && fp_find_id(FP_IDS(alternative->rivals), rival) == FP_NONE)
            FP_TRY(FP_PUSH(e->arena, &alternative->rivals, rival));
    }
    return FP_OK;
}

static fp_status explain(explainer e, fp_ids nodes)
{
    const fp_fusion_plan *plan = e.plan;
    fp_explanation *explanation = e.out;
    uint32_t kept[2] = {FP_NONE, FP_NONE};
    bool all_kept = true;

    *explanation = (fp_explanation){.node_count = nodes.count};
    for (uint32_t i = 0; i < nodes.count; i++) {
        explanation->nodes[i] = standing_of(plan, nodes.items[i]);
        kept[i] = plan->canonical.node_of[nodes.items[i]];
        all_kept &= kept[i] != FP_NONE;
    }

    const fp_candidate *fusion = explanation->nodes[0].fusion;

    explanation->together =
        nodes.count == 2 && all_kept &&
        (kept[0] == kept[1] || (fusion && fusion == explanation->nodes[1].fusion));
    if (!all_kept || explanation->together)
        return FP_OK;
    add_listed(&e, (fp_ids){kept, nodes.count});
    if (explanation->alternative_count == 0 && nodes.count == 2) {
        FP_TRY(add_pair(&e, kept[0], kept[1]));
    } else if (explanation->alternative_count == 0 && !fusion &&
               !fp_is_free(&e.planner->pricing, kept[0]) &&
               !fp_signature_of(&e.planner->pricing, kept[0])->is_open) {
        FP_TRY(add_neighbours(&e, kept[0], e.planner->flow.dag.producers));
        FP_TRY(add_neighbours(&e, kept[0], e.planner->flow.dag.consumers));
    }
    for (uint32_t i = 0; i < explanation->alternative_count; i++)
        FP_TRY(find_rivals(&e, &explanation->alternatives[i]));
    return FP_OK;
}

fp_status fp_explain(const fp_fusion_plan *plan, fp_ids nodes, fp_arena *arena,
                     fp_explanation *explanation, fp_error *error)
{
    fp_planner *planner;

    FP_TRY(fp_reopen_planner(plan, arena, &planner));
    FP_TRY(explain((explainer){plan, planner, arena, explanation}, nodes));
    for (uint32_t i = 0; i < explanation->alternative_count; i++) {
        fp_alternative *alternative = &explanation->alternatives[i];

        alternative->weighed = fp_could_gain(alternative);
        if (alternative->weighed)
            FP_TRY(fp_time_if_forced(planner, plan, &alternative->candidate,
                                     &alternative->forced_time_ps, &alternative->forceable, error));
    }
    return FP_OK;
}

static fp_status index_alternatives(const fp_fusion_plan *plan, fp_arena *arena, fp_lists *index)
{
    uint32_t *first = FP_NEW(arena, uint32_t, (size_t)plan->candidate_count + 1);
    fp_id_vec members = {0};

    FP_TRY_ALLOC(first);
    FP_TRY(FP_RESERVE(arena, &members, 1));
    for (uint32_t i = 0; i < plan->candidate_count; i++) {
        const fp_candidate *candidate = &plan->candidates[i];
        uint32_t count = is_alternative(plan, candidate) ? candidate->member_count : 0;

        for (uint32_t m = 0; m < count; m++)
            FP_TRY(FP_PUSH(arena, &members, candidate->members[m]));
        first[i + 1] = members.count;
    }
    return fp_lists_invert(arena, (fp_lists){first, members.items}, plan->candidate_count,
                           plan->planner->graph->nodes.count, index);
}

fp_status fp_survey_open(fp_survey *survey, const fp_fusion_plan *plan, fp_arena *arena)
{
    const fp_graph *graph = plan->planner->graph;
    uint64_t *before = FP_NEW(arena, uint64_t, (size_t)graph->nodes.count + 1);

    FP_TRY_ALLOC(before);
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        before[n + 1] = before[n] + fp_predecessor_count(node) + node->output_count;
    }
    *survey = (fp_survey){plan, .edges_before = before, .allowance = SURVEY_ALLOWANCE};
    FP_TRY(fp_reopen_planner(plan, arena, &survey->planner));
    return index_alternatives(plan, arena, &survey->alternatives);
}

fp_status fp_survey_explain(fp_survey *survey, uint32_t node, fp_arena *arena,
                            fp_explanation *explanation)
{
    return explain((explainer){survey->plan, survey->planner, arena, explanation, survey},
                   (fp_ids){&node, 1});
}
