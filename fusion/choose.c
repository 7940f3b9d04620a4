/* Offers the candidates to the packer, and writes down what became of them. */
#include <string.h>

#include "fusion/run_order.h"
#include "fusion/state.h"

typedef struct {
    fp_planner *planner;
    fp_arena *scratch;
    fp_selection strategy;
    fp_error *error;
    /* NULL, or one more candidate, numbered after the planner's, that stands as a pin does. Its
     * members are those of the flow's boundary. */
    const fp_candidate *forced;
} chooser;

typedef enum { OFFER_ALL, OFFER_SINGLE_EXITS, OFFER_BASELINE } offer_filter;

typedef struct {
    fp_id_vec chosen; /* candidates, by root */
    uint64_t gap_ps;  /* how much more a better choice could save, at most */
    uint64_t steps;
    bool out_of_budget;
    const uint32_t *last_copy_of; /* see fp_run_order */
} choice;

static const fp_candidate *candidate_at(const chooser *c, uint32_t index)
{
    return index < c->planner->candidates.count ? &c->planner->candidates.items[index] : c->forced;
}

static bool is_pinned(const chooser *c, const fp_candidate *candidate)
{
    return candidate->pinned || candidate == c->forced;
}

static bool touches_pin(const chooser *c, const fp_candidate *candidate)
{
    const fp_planner *planner = c->planner;

    for (uint32_t m = 0; (planner->pin_of || c->forced) && m < candidate->member_count; m++)
        if ((planner->pin_of && planner->pin_of[candidate->members[m]] != FP_NONE) ||
            (c->forced && fp_is_member(&planner->flow, candidate->members[m])))
            return true;
    return false;
}

static bool is_offered(const chooser *c, const fp_candidate *candidate, offer_filter filter)
{
    fp_reason reason = candidate->refusal.reason;

    if (candidate->is_regrouped)
        return false;
    if (filter == OFFER_BASELINE)
        return candidate->made_by_runtime && candidate->priced;
    if (is_pinned(c, candidate))
        return true;
    if (c->strategy == FP_SELECT_NONE || touches_pin(c, candidate) ||
        (filter == OFFER_SINGLE_EXITS && !candidate->single_exit))
        return false;
    return reason == FP_ACCEPTED || reason == FP_REJECT_OVERLAP || reason == FP_REJECT_STRATEGY ||
           (reason == FP_REJECT_NO_GAIN && c->strategy == FP_SELECT_ALL);
}

static uint64_t saving_of(const chooser *c, const fp_candidate *candidate)
{
    uint64_t parts = fp_parts_time(c->planner, fp_members(candidate));

    return parts > candidate->fused.time_ps ? parts - candidate->fused.time_ps : 0;
}

static fp_status pack(const chooser *c, fp_pack_method method, offer_filter filter, choice *made)
{
    const fp_planner *planner = c->planner;
    FP_VEC(fp_offer) offers = {0};
    fp_id_vec offered = {0};
    fp_packing packing = {0};

    for (uint32_t i = 0; i < planner->candidates.count + (c->forced != NULL); i++) {
        const fp_candidate *candidate = candidate_at(c, i);

        if (!is_offered(c, candidate, filter))
            continue;

        fp_offer offer = {saving_of(c, candidate), candidate->members, candidate->member_count,
                          candidate->proposal == NULL, candidate->single_exit};

        /* Nothing else is offered a pin's nodes, so any saving gets it chosen. */
        if (offer.saving == 0 && is_pinned(c, candidate))
            offer.saving = 1;
        if (offer.saving == 0 && method != FP_PACK_LARGEST)
            continue;
        FP_TRY(FP_PUSH(c->scratch, &offers, offer));
        FP_TRY(FP_PUSH(c->scratch, &offered, i));
    }

    fp_packing_problem problem = {planner->flow.dag, offers.items, offers.count, method,
                                  planner->budget};

    if (offers.count > 0)
        FP_TRY(fp_pack(c->scratch, &problem, &packing, c->error));
    for (uint32_t i = 0; offers.count > 0 && i < packing.chosen.count; i++)
        packing.chosen.items[i] = offered.items[packing.chosen.items[i]];
    *made = (choice){packing.chosen, packing.bound - packing.saving, packing.steps,
                     packing.out_of_budget};
    FP_VEC_RELEASE(c->scratch, &offers);
    FP_VEC_RELEASE(c->scratch, &offered);
    return FP_OK;
}

static bool keeps_pins(const chooser *c, const choice *made)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < made->chosen.count; i++)
        kept += is_pinned(c, candidate_at(c, made->chosen.items[i]));
    return kept == c->planner->pin_count + (c->forced != NULL);
}

/* The totals with the chosen candidates in place of their members. */
static fp_status apply_choice(const chooser *c, const choice *made, fp_plan_total *total)
{
    return fp_add_up(c->planner, FP_IDS(made->chosen), c->forced, c->scratch, total, c->error);
}

/* Packs by `method`, and sets the least time that any plan could take. */
static fp_status pack_with_pins(const chooser *c, fp_pack_method method, choice *made,
                                uint64_t *lower_bound_ps)
{
    fp_plan_total total = {0};

    FP_TRY(pack(c, method, OFFER_ALL, made));
    FP_TRY(apply_choice(c, made, &total));
    *lower_bound_ps = fp_lower_bound(c->planner, total.price.time_ps, made->gap_ps);
    if (keeps_pins(c, made))
        return FP_OK;
    /* A pin made a cycle with another group and lost. Groups with one exit make none. */
    FP_TRY(pack(c, method, OFFER_SINGLE_EXITS, made));
    *lower_bound_ps = 0;
    if (keeps_pins(c, made))
        return FP_OK;
    return fp_fail(c->error, FP_ERR_ILLEGAL_FUSION,
                   "cannot pin all of these (cycle): each would need another's result first");
}

static fp_status choose_by_strategy(chooser *c, fp_fusion_plan *plan, choice *made)
{
    uint64_t ignored;

    /* Whatever the strategy, the bound is that of the best plan. */
    c->strategy = FP_SELECT_OPTIMAL;
    FP_TRY(pack_with_pins(c, FP_PACK_OPTIMAL, made, &plan->lower_bound_ps));
    plan->steps = made->steps;
    plan->out_of_budget = made->out_of_budget;
    c->strategy = plan->strategy;
    if (c->strategy == FP_SELECT_OPTIMAL)
        return FP_OK;
    return pack_with_pins(c, c->strategy == FP_SELECT_ALL ? FP_PACK_LARGEST : FP_PACK_GREEDY, made,
                          &ignored);
}

/* Also gives the order that it goes by. */
static fp_status measure_peak(const chooser *c, const choice *made, fp_plan_total *total,
                              uint32_t *order)
{
    const fp_planner *planner = c->planner;
    fp_arena scratch = fp_arena_make(&c->scratch->allocator);
    fp_run_order run;
    fp_status status = fp_order_fusions(planner, FP_IDS(made->chosen), &scratch, &run);

    run.last_copy_of = made->last_copy_of;
    if (status == FP_OK)
        status = fp_peak_bytes(planner->pricing.pricer, planner->graph, run, &total->peak_bytes);
    if (status == FP_OK)
        memcpy(order, run.order, planner->graph->nodes.count * sizeof *order);
    fp_arena_free(&scratch);
    return status;
}

/* Takes the choice from `chosen_of`, and gives its order. */
static fp_status choose_anew(const chooser *c, const uint32_t *chosen_of, fp_plan_total *total,
                             choice *made, uint32_t *order)
{
    made->chosen = (fp_id_vec){0};
    for (uint32_t node = 0; node < c->planner->graph->nodes.count; node++)
        if (chosen_of[node] != FP_NONE && candidate_at(c, chosen_of[node])->members[0] == node)
            FP_TRY(FP_PUSH(c->scratch, &made->chosen, chosen_of[node]));
    return measure_peak(c, made, total, order);
}

/* Recomputes values and joins kernels. Fills `chosen_of`. */
static fp_status regroup(const chooser *c, fp_fusion_plan *plan, choice *made, uint32_t *order,
                         uint32_t *chosen_of)
{
    fp_planner *planner = c->planner;
    uint32_t count = planner->graph->nodes.count, listed = planner->candidates.count;
    uint64_t selected_ps = plan->after.price.time_ps;

    for (uint32_t i = 0; i < made->chosen.count; i++) {
        const fp_candidate *fusion = candidate_at(c, made->chosen.items[i]);

        for (uint32_t m = 0; m < fusion->member_count; m++)
            chosen_of[fusion->members[m]] = made->chosen.items[i];
    }
    if (!planner->recomputes || !planner->generic)
        return FP_OK;

    uint32_t *last_copy_of = fp_new_ids(c->scratch, count);

    FP_TRY_ALLOC(last_copy_of);
    FP_TRY(fp_recompute(planner, order, c->scratch, chosen_of, last_copy_of));
    made->last_copy_of = last_copy_of;
    if (planner->backend && planner->backend->prices_schedules) {
        FP_TRY(choose_anew(c, chosen_of, &plan->after, made, order));
        FP_TRY(fp_join_kernels(planner, order, c->scratch, chosen_of, last_copy_of));
    }
    if (planner->candidates.count == listed)
        return FP_OK;
    FP_TRY(choose_anew(c, chosen_of, &plan->after, made, order));
    FP_TRY(apply_choice(c, made, &plan->after));
    plan->recomputing_saves_ps = selected_ps - plan->after.price.time_ps;
    plan->lower_bound_ps -= plan->lower_bound_ps < plan->recomputing_saves_ps
                                ? plan->lower_bound_ps
                                : plan->recomputing_saves_ps;
    return FP_OK;
}

static fp_status record_outcomes(const chooser *c, const choice *made, fp_fusion_plan *plan)
{
    fp_planner *planner = c->planner;

    plan->fusions = made->chosen;
    FP_TRY(FP_VEC_DETACH(planner->arena, &plan->fusions));
    for (uint32_t i = 0; i < planner->candidates.count; i++) {
        fp_refusal *refusal = &planner->candidates.items[i].refusal;

        if (refusal->reason == FP_ACCEPTED)
            *refusal = c->strategy == FP_SELECT_NONE
                           ? FP_REFUSE(STRATEGY, FP_NONE, "the strategy is to fuse nothing")
                           : FP_REFUSE(OVERLAP, FP_NONE, NULL);
    }
    for (uint32_t i = 0; i < plan->fusions.count; i++)
        planner->candidates.items[plan->fusions.items[i]].refusal = FP_ACCEPT;
    plan->candidates = planner->candidates.items;
    plan->candidate_count = planner->candidates.count;
    return FP_OK;
}

/* Books what each of the runtime's own fusions saves on one of its nodes that the plan fuses. */
static fp_status credit_runtime(const chooser *c, const choice *baseline, fp_fusion_plan *plan)
{
    uint64_t *saves = FP_NEW(c->planner->arena, uint64_t, c->planner->graph->nodes.count);

    FP_TRY_ALLOC(saves);
    for (uint32_t i = 0; i < baseline->chosen.count; i++) {
        const fp_candidate *own = candidate_at(c, baseline->chosen.items[i]);
        uint32_t at = 0;

        while (at + 1 < own->member_count && plan->chosen_of[own->members[at]] == FP_NONE)
            at++;
        saves[own->members[at]] = saving_of(c, own);
    }
    plan->runtime_saves_ps = saves;
    return FP_OK;
}

static fp_status choose(chooser *c, fp_fusion_plan *plan)
{
    uint32_t *order = fp_new_ids(c->planner->arena, c->planner->graph->nodes.count);
    uint32_t *chosen_of = fp_new_ids(c->planner->arena, c->planner->graph->nodes.count);
    choice baseline, made;

    FP_TRY_ALLOC(order && chosen_of);
    plan->order = order;
    plan->chosen_of = chosen_of;
    FP_TRY(measure_peak(c, &(choice){0}, &plan->before, order));
    plan->baseline = plan->after = plan->before;
    FP_TRY(pack(c, FP_PACK_OPTIMAL, OFFER_BASELINE, &baseline));
    FP_TRY(apply_choice(c, &baseline, &plan->baseline));

    bool has_baseline = baseline.chosen.count > 0;

    if (has_baseline)
        FP_TRY(measure_peak(c, &baseline, &plan->baseline, order));
    FP_TRY(choose_by_strategy(c, plan, &made));
    FP_TRY(apply_choice(c, &made, &plan->after));
    if (has_baseline || made.chosen.count > 0)
        FP_TRY(measure_peak(c, &made, &plan->after, order));
    FP_TRY(regroup(c, plan, &made, order, chosen_of));
    if (has_baseline)
        FP_TRY(credit_runtime(c, &baseline, plan));
    return record_outcomes(c, &made, plan);
}

fp_status fp_choose_fusions(fp_planner *planner, fp_fusion_plan *plan, fp_error *error)
{
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    fp_status status = choose(&(chooser){planner, &scratch, plan->strategy, error}, plan);

    fp_arena_free(&scratch);
    return status;
}

static fp_status force(const chooser *c, const fp_fusion_plan *plan, uint64_t *time_ps)
{
    fp_plan_total total = {0};
    uint64_t ignored;
    choice made;

    FP_TRY(fp_find_boundary(&c->planner->flow, fp_members(c->forced)));
    FP_TRY(pack_with_pins(c, FP_PACK_OPTIMAL, &made, &ignored));
    FP_TRY(apply_choice(c, &made, &total));
    *time_ps = total.price.time_ps - plan->recomputing_saves_ps;
    return FP_OK;
}

fp_status fp_time_if_forced(fp_planner *planner, const fp_fusion_plan *plan,
                            const fp_candidate *candidate, uint64_t *time_ps, bool *possible,
                            fp_error *error)
{
    fp_arena scratch = fp_arena_make(&planner->arena->allocator);
    chooser c = {planner, &scratch, FP_SELECT_OPTIMAL, error, NULL};
    fp_status status = FP_ERR_ILLEGAL_FUSION;

    if (!touches_pin(&c, candidate)) {
        c.forced = candidate;
        status = force(&c, plan, time_ps);
    }
    fp_arena_free(&scratch);
    *possible = status == FP_OK;
    return status == FP_ERR_ILLEGAL_FUSION ? FP_OK : status;
}
