/* Plain prices overstate the optimum because two roots may both count on one node. So such a node
 * is auctioned: its price rises until only one of them still wants it. Any floors leave the prices
 * a valid bound, and better prices also guide the read-out to a better plan. */
#include "fusion/select/auction.h"

enum { SWEEP_COUNT = 8 };

/* Returns the sum of the prices. */
static uint64_t reprice(fp_auction *auction, fp_ids component)
{
    fp_prices *prices = &auction->core->prices;
    uint64_t total = 0;

    for (uint32_t i = 0; i < component.count; i++) {
        uint32_t node = component.items[i];
        uint64_t gain =
            fp_best_gain(auction->core->index, prices, node, FP_ANY_OFFER, &prices->best[node]);

        prices->of_node[node] = gain > auction->floors[node] ? gain : auction->floors[node];
        if (__builtin_add_overflow(total, prices->of_node[node], &total))
            total = UINT64_MAX;
    }
    return total;
}

/* What the root would lose by giving up its best offer for one that contests less. */
static uint64_t margin_of(const fp_core *core, const fp_offer *best)
{
    fp_ids ids = fp_list(core->index->rooted, best->members[0]);
    uint64_t runner_up = 0;

    for (uint32_t i = 0; !best->single_exit && i < ids.count; i++) {
        const fp_offer *offer = &core->index->offers[ids.items[i]];
        uint64_t gain = offer->single_exit ? fp_gain(&core->prices, offer) : 0;

        runner_up = gain > runner_up ? gain : runner_up;
    }
    return fp_gain(&core->prices, best) - runner_up;
}

/* Claims the offer's members. Of those already claimed only the highest gets dearer, as the others
 * usually come with it. */
static void bid_for(fp_auction *auction, const fp_offer *offer)
{
    fp_core *core = auction->core;
    uint64_t margin = margin_of(core, offer);
    uint32_t contested = FP_NONE;

    for (uint32_t i = 1; i < offer->member_count; i++) {
        uint32_t member = offer->members[i];

        if (!fp_is_marked(core->index, member))
            auction->bids[member] = margin;
        else if (core->has[member] && (contested == FP_NONE || member > contested))
            contested = member;
    }
    fp_mark_members(core->index, offer);
    if (contested == FP_NONE)
        return;

    uint64_t *bid = &auction->bids[contested];
    /* Half of the lower bid: the other prices are moving too, and a full step overshoots. */
    uint64_t raised = core->prices.of_node[contested] + (margin < *bid ? margin : *bid) / 2;

    if (raised > auction->floors[contested])
        auction->floors[contested] = raised;
    if (margin > *bid)
        *bid = margin;
}

static void move_floors(fp_auction *auction, fp_ids component)
{
    fp_core *core = auction->core;

    fp_clear_marks(core->index);
    for (uint32_t i = component.count; i-- > 0;) {
        uint32_t node = component.items[i], best = core->prices.best[node];
        uint64_t *floor = &auction->floors[node];

        if (fp_is_marked(core->index, node))
            continue;

        uint64_t gain = best == FP_NONE ? 0 : fp_gain(&core->prices, &core->index->offers[best]);

        if (*floor > gain) /* Nobody wants it at this price. */
            *floor -= (*floor - gain + 3) / 4;
        if (best != FP_NONE)
            bid_for(auction, &core->index->offers[best]);
    }
}

fp_status fp_auction_run(fp_auction *auction, fp_ids component, uint32_t *picks, uint64_t *gap)
{
    const fp_offer_index *index = auction->core->index;

    if (!auction->floors) {
        auction->floors = FP_NEW(index->arena, uint64_t, index->dag.node_count);
        auction->bids = FP_NEW(index->arena, uint64_t, index->dag.node_count);
        auction->trial = FP_NEW(index->arena, uint32_t, index->dag.node_count);
        FP_TRY_ALLOC(auction->floors && auction->bids && auction->trial);
    }

    uint64_t bound = reprice(auction, component);
    uint64_t saving = fp_core_read_out(auction->core, component, picks);

    for (int sweep = 0; sweep < SWEEP_COUNT && saving < bound; sweep++) {
        move_floors(auction, component);

        uint64_t total = reprice(auction, component);
        uint64_t tried = fp_core_read_out(auction->core, component, auction->trial);

        bound = total < bound ? total : bound;
        if (tried <= saving)
            continue;
        saving = tried;
        for (uint32_t i = 0; i < component.count; i++)
            picks[component.items[i]] = auction->trial[component.items[i]];
    }
    *gap = bound - saving;
    return FP_OK;
}
