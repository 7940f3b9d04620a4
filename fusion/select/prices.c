#include "fusion/select/prices.h"

uint64_t fp_best_gain(const fp_offer_index *index, const fp_prices *prices, uint32_t root,
                      fp_offer_filter filter, uint32_t *best)
{
    fp_ids ids = fp_list(index->rooted, root);
    uint64_t most = 0;

    *best = FP_NONE;
    for (uint32_t i = 0; i < ids.count; i++) {
        const fp_offer *offer = &index->offers[ids.items[i]];
        uint64_t gain = offer->saving > most ? fp_gain(prices, offer) : 0;

        if (gain > most && fp_admits(index, filter, offer)) {
            most = gain;
            *best = ids.items[i];
        }
    }
    return most;
}

fp_status fp_set_prices(const fp_offer_index *index, fp_offer_filter filter, fp_prices *prices,
                        uint64_t *total)
{
    prices->of_node = FP_NEW(index->arena, uint64_t, index->dag.node_count);
    prices->best = FP_NEW(index->arena, uint32_t, index->dag.node_count);
    FP_TRY_ALLOC(prices->of_node && prices->best);
    *total = 0;
    for (uint32_t node = 0; node < index->dag.node_count; node++) {
        prices->of_node[node] = fp_best_gain(index, prices, node, filter, &prices->best[node]);
        *total += prices->of_node[node];
    }
    return FP_OK;
}

void fp_read_out(fp_offer_index *index, const fp_prices *prices, const bool *exempt,
                 uint32_t *picks)
{
    for (uint32_t node = index->dag.node_count; node-- > 0;) {
        if (prices->best[node] == FP_NONE || fp_is_marked(index, node) || (exempt && exempt[node]))
            continue;
        picks[node] = prices->best[node];
        fp_mark_members(index, &index->offers[picks[node]]);
    }
}

fp_status fp_complete_plan(fp_offer_index *index, uint32_t *picks)
{
    size_t node_count = index->dag.node_count;
    fp_prices prices;
    uint64_t total;

    for (uint32_t node = 0; node < node_count; node++)
        if (picks[node] != FP_NONE && index->offers[picks[node]].single_exit)
            picks[node] = FP_NONE;
    fp_mark_plan(index, picks);
    FP_TRY(fp_set_prices(index, FP_FITTING_SINGLE_EXIT_OFFER, &prices, &total));
    fp_read_out(index, &prices, NULL, picks);
    fp_arena_release(index->arena, prices.of_node, node_count * sizeof *prices.of_node);
    fp_arena_release(index->arena, prices.best, node_count * sizeof *prices.best);
    return FP_OK;
}
