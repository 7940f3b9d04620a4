#include "fusion/select/core.h"

uint32_t fp_core_component(fp_core *core, uint32_t node)
{
    uint32_t *parents = core->parents;

    while (parents[node] != node) {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    return node;
}

void fp_core_unite(fp_core *core, uint32_t a, uint32_t b)
{
    a = fp_core_component(core, a);
    b = fp_core_component(core, b);
    core->parents[a > b ? a : b] = a > b ? b : a;
}

uint64_t fp_core_saving(const fp_core *core, const fp_offer *offer)
{
    uint64_t paid = 0;

    for (uint32_t i = 1; i < offer->member_count; i++)
        if (!core->has[offer->members[i]])
            paid += core->prices.of_node[offer->members[i]];
    return offer->saving > paid ? offer->saving - paid : 0;
}

/* Draws the offer's root into the core if another member is there, and joins their components. */
static void spread(fp_core *core, const fp_offer *offer)
{
    uint32_t root = offer->members[0];

    if (!fp_core_saving(core, offer))
        return;
    for (uint32_t i = 1; i < offer->member_count; i++) {
        uint32_t member = offer->members[i];

        if (core->has[member] && core->parents[member] != core->parents[root]) {
            core->has[root] = true;
            fp_core_unite(core, root, member);
        }
    }
}

fp_status fp_core_find(fp_core *core, fp_offer_index *index)
{
    uint32_t node_count = index->dag.node_count;
    bool is_empty = true;
    uint64_t total;

    *core = (fp_core){
        .index = index,
        .has = FP_NEW(index->arena, bool, node_count),
        .parents = FP_NEW(index->arena, uint32_t, node_count),
    };
    FP_TRY_ALLOC(core->has && core->parents);
    FP_TRY(fp_set_prices(index, FP_ANY_OFFER, &core->prices, &total));
    for (uint32_t id = 0; id < index->offer_count; id++) {
        const fp_offer *offer = &index->offers[id];

        is_empty &= offer->single_exit;
        for (uint32_t i = 0; !offer->single_exit && i < offer->member_count; i++)
            core->has[offer->members[i]] = true;
    }
    for (uint32_t node = 0; node < node_count; node++) {
        fp_ids ids = fp_list(index->rooted, node);

        core->parents[node] = node;
        for (uint32_t i = 0; !is_empty && i < ids.count; i++)
            spread(core, &index->offers[ids.items[i]]);
    }
    return FP_OK;
}

uint64_t fp_core_read_out(fp_core *core, fp_ids component, uint32_t *picks)
{
    fp_offer_index *index = core->index;
    uint64_t saving = 0;

    fp_clear_marks(index);
    for (uint32_t i = component.count; i-- > 0;) {
        uint32_t node = component.items[i];
        uint32_t *pick = &picks[node];

        *pick = fp_is_marked(index, node) ? FP_NONE : core->prices.best[node];
        if (*pick != FP_NONE && !fp_fits(index, &index->offers[*pick]))
            fp_best_gain(index, &core->prices, node, FP_FITTING_OFFER, pick);
        if (*pick != FP_NONE) {
            fp_mark_members(index, &index->offers[*pick]);
            saving += fp_core_saving(core, &index->offers[*pick]);
        }
    }
    return saving;
}

void fp_core_unfold(fp_core *core, uint32_t *picks)
{
    for (uint32_t node = 0; node < core->index->dag.node_count; node++)
        if (!core->has[node])
            picks[node] = FP_NONE;
    fp_mark_plan(core->index, picks);
    fp_read_out(core->index, &core->prices, core->has, picks);
}
