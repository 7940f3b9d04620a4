/* Solves the core's components without regard to cycles, which bounds the saving. While the plan
 * has cycles, it cuts them and solves again the components that they touch. */
#include "fusion/select/methods.h"

#include <string.h>

#include "fusion/select/auction.h"
#include "fusion/select/exact.h"

enum {
    DEFAULT_BUDGET = 256,
    /* The reserve is the budget of this many more offers. Any component may draw on it, so that a
     * small dense one is never given up. A budget below the default goes without. */
    RESERVE_OFFERS = 1 << 14,
    FREE_ROUNDS = 8,
};

typedef struct {
    fp_offer_index *index;
    fp_core core;
    fp_cuts cuts;
    fp_cycles cycles;
    fp_exact exact;
    fp_auction auction;
    uint64_t budget, reserve;
    uint32_t *draft;   /* the best plan if cycles are ignored, but for the cuts */
    uint32_t *trial;   /* another plan */
    uint32_t *next;    /* by node: the next of its component */
    bool *is_outdated; /* by a component's lowest node */
    fp_id_vec component;
    uint64_t gap; /* what the draft may fall short by, where the budget ran out */
    uint32_t *best;
    fp_packing *result;
} selection;

static bool is_settled_by_prices(selection *s, fp_ids component)
{
    uint64_t bound = 0;

    for (uint32_t i = 0; i < component.count; i++)
        bound += s->core.prices.of_node[component.items[i]];
    return fp_core_read_out(&s->core, component, s->draft) == bound;
}

static fp_status solve_component(selection *s, fp_ids component)
{
    uint64_t offer_count = 0, gap;

    if (!s->cuts.bridges.count && is_settled_by_prices(s, component))
        return FP_OK;
    for (uint32_t i = 0; i < component.count; i++)
        offer_count += fp_list(s->index->rooted, component.items[i]).count;

    uint64_t allowed = s->budget * offer_count + s->reserve, left = allowed;
    fp_status status = fp_exact_solve(&s->exact, component, &left, s->draft);

    s->result->steps += allowed - left;
    s->reserve = left < s->reserve ? left : s->reserve;
    if (status != FP_ERR_LIMIT)
        return status;
    s->result->out_of_budget = true;
    FP_TRY(fp_auction_run(&s->auction, component, s->draft, &gap));
    s->gap += gap;
    return FP_OK;
}

static fp_status update_draft(selection *s)
{
    uint32_t node_count = s->index->dag.node_count;

    memset(s->next, 0xFF, node_count * sizeof *s->next);
    for (uint32_t node = node_count; node-- > 0;) {
        uint32_t lowest = fp_core_component(&s->core, node);

        if (node != lowest) {
            s->next[node] = s->next[lowest];
            s->next[lowest] = node;
        }
    }
    for (uint32_t lowest = 0; lowest < node_count; lowest++) {
        if (!s->is_outdated[lowest] || fp_core_component(&s->core, lowest) != lowest)
            continue;
        s->is_outdated[lowest] = false;
        s->component.count = 0;
        for (uint32_t node = lowest; node != FP_NONE; node = s->next[node])
            FP_TRY(FP_PUSH(s->index->arena, &s->component, node));
        FP_TRY(solve_component(s, FP_IDS(s->component)));
    }
    fp_core_unfold(&s->core, s->draft);
    return FP_OK;
}

/* A cut ties its bridges' components into one. */
static fp_status cut_cycles(selection *s)
{
    uint32_t first_new = s->cuts.bridges.count;

    FP_TRY(fp_cut_cycles(&s->cuts, &s->cycles, s->draft));

    const fp_bridge *bridges = s->cuts.bridges.items;

    for (uint32_t id = first_new; id < s->cuts.bridges.count; id++)
        fp_core_unite(&s->core, bridges[id].entry, bridges[bridges[id].cut_begin].entry);
    for (uint32_t id = first_new; id < s->cuts.bridges.count; id++)
        s->is_outdated[fp_core_component(&s->core, bridges[id].entry)] = true;
    return FP_OK;
}

static void keep_if_better(selection *s, const uint32_t *picks)
{
    uint64_t saving = fp_plan_saving(s->index, picks);

    if (saving > s->result->saving) {
        s->result->saving = saving;
        memcpy(s->best, picks, s->index->dag.node_count * sizeof *picks);
    }
}

/* Lowers the bound and improves the best plan, as far as the current cuts allow. */
static fp_status play_round(selection *s)
{
    fp_packing *result = s->result;

    FP_TRY(update_draft(s));

    uint64_t bound = fp_plan_saving(s->index, s->draft) + s->gap;

    result->bound = bound < result->bound ? bound : result->bound;
    FP_TRY(fp_find_cycles(&s->cycles, s->draft));
    if (!s->cycles.count && !s->gap) {
        keep_if_better(s, s->draft);
        return FP_OK;
    }
    memcpy(s->trial, s->draft, s->index->dag.node_count * sizeof *s->trial);
    if (s->cycles.count && !result->out_of_budget)
        FP_TRY(cut_cycles(s));
    if (s->cycles.count)
        FP_TRY(fp_break_cycles(&s->cycles, s->trial));
    FP_TRY(fp_complete_plan(s->index, s->trial));
    keep_if_better(s, s->trial);
    return FP_OK;
}

/* Past the free rounds, the reserve pays a step for each node and offer. */
static fp_status play_rounds(selection *s)
{
    uint64_t fare = (uint64_t)s->index->dag.node_count + s->index->offer_count;

    for (uint64_t round = 1;; round++) {
        FP_TRY(play_round(s));
        if (s->result->saving == s->result->bound || s->result->out_of_budget)
            return FP_OK;
        if (round >= FREE_ROUNDS && __builtin_sub_overflow(s->reserve, fare, &s->reserve))
            return FP_OK;
    }
}

/* Without a proof, at least never lose to the simple method. */
static fp_status try_greedy(selection *s)
{
    memset(s->trial, 0xFF, s->index->dag.node_count * sizeof *s->trial);
    FP_TRY(fp_pack_greedily(s->index, FP_PACK_GREEDY, s->trial));
    FP_TRY(fp_complete_plan(s->index, s->trial));
    keep_if_better(s, s->trial);
    return FP_OK;
}

fp_status fp_pack_optimally(fp_offer_index *index, uint32_t budget, uint32_t *picks,
                            fp_packing *packing)
{
    uint32_t node_count = index->dag.node_count;
    selection s = {
        .index = index,
        .cycles = {.index = index},
        .exact = {&s.core, &s.cuts},
        .auction = {.core = &s.core},
        .budget = budget ? budget : DEFAULT_BUDGET,
        .draft = fp_new_ids(index->arena, node_count),
        .trial = fp_new_ids(index->arena, node_count),
        .next = fp_new_ids(index->arena, node_count),
        .result = packing,
    };

    s.best = picks;
    s.reserve = s.budget < DEFAULT_BUDGET ? 0 : s.budget * RESERVE_OFFERS;
    FP_TRY(fp_core_find(&s.core, index));
    s.is_outdated = fp_arena_copy(index->arena, s.core.has, node_count, sizeof(bool));
    FP_TRY_ALLOC(s.draft && s.trial && s.next && s.is_outdated);
    packing->bound = UINT64_MAX;

    fp_status status = play_rounds(&s);

    fp_exact_free(&s.exact);
    FP_TRY(status);
    if (packing->saving < packing->bound)
        FP_TRY(try_greedy(&s));
    packing->out_of_budget = packing->saving < packing->bound;
    return FP_OK;
}
