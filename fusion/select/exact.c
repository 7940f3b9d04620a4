/* States a component as resources and options for the tables.
 *
 * The resources are its nodes, then the bridges of its cuts, then a flag for each large offer. An
 * offer is an option of the first of its resources to be eliminated, and a cut takes one of its own
 * bridges away from the offers. A large offer would not fit a table's slots, so it claims its
 * resources one at a time; each that it misses raises its flag, and it is taken if none did. */
#include "fusion/select/exact.h"

#include "fusion/select/order.h"
#include "fusion/select/tables.h"

enum { LARGE_OFFER = 32 };

typedef struct {
    uint32_t first_offer, last_offer, first_claim;
} agenda;

typedef struct {
    uint32_t offer;
    uint32_t unordered; /* how many of its resources have no place in the sequence yet */
} large_offer;

typedef struct {
    uint32_t flag, next;
} claim;

struct fp_solver {
    fp_arena arena;
    fp_exact *exact;
    fp_offer_index *index;
    fp_ids nodes;
    fp_id_vec bridges;          /* the component's, by resource after the nodes */
    fp_id_vec bridge_resources; /* by bridge */
    uint32_t first_flag;
    FP_VEC(agenda) agendas; /* by resource, up to the flags */
    FP_VEC(large_offer) large;
    FP_VEC(claim) claims;
    fp_id_vec held, flags, sequence;
    fp_recycler blocks;
    fp_order order;
    fp_tables tables;
};

static bool is_bridged(const fp_offer_index *index, const fp_bridge *bridge)
{
    return fp_is_marked(index, bridge->entry) && fp_is_marked(index, bridge->exit);
}

static bool has_whole_cut(const fp_solver *s, const fp_bridge *bridge)
{
    for (uint32_t id = bridge->cut_begin; id < bridge->cut_end; id++)
        if (!is_bridged(s->index, &s->exact->cuts->bridges.items[id]))
            return false;
    return true;
}

static fp_status hold_bridges(fp_solver *s, const fp_offer *offer)
{
    const fp_cuts *cuts = s->exact->cuts;

    fp_clear_marks(s->index);
    fp_mark_members(s->index, offer);
    for (uint32_t i = 0; i < offer->member_count; i++)
        for (uint32_t id = fp_first_bridge(cuts, offer->members[i]); id != FP_NONE;) {
            const fp_bridge *bridge = &cuts->bridges.items[id];

            if (is_bridged(s->index, bridge) && !has_whole_cut(s, bridge))
                FP_TRY(FP_PUSH(&s->arena, &s->held, s->bridge_resources.items[id]));
            id = bridge->next;
        }
    return FP_OK;
}

/* Lists the offer's resources in `held`. */
static fp_status list_resources(fp_solver *s, const fp_offer *offer)
{
    const fp_exact *exact = s->exact;
    uint32_t count = 0;

    FP_TRY(FP_RESERVE(&s->arena, &s->held, offer->member_count));
    for (uint32_t i = 0; i < offer->member_count; i++)
        if (exact->core->has[offer->members[i]])
            s->held.items[count++] = exact->resources[offer->members[i]];
    s->held.count = count;
    return s->bridges.count ? hold_bridges(s, offer) : FP_OK;
}

static fp_status number_resources(fp_solver *s)
{
    const fp_cuts *cuts = s->exact->cuts;

    s->bridges.count = s->large.count = s->claims.count = 0;
    FP_TRY(FP_EXTEND(&s->arena, &s->bridge_resources, cuts->bridges.count));
    for (uint32_t i = 0; i < s->nodes.count; i++) {
        s->exact->resources[s->nodes.items[i]] = i;
        for (uint32_t id = fp_first_bridge(cuts, s->nodes.items[i]); id != FP_NONE;
             id = cuts->bridges.items[id].next) {
            s->bridge_resources.items[id] = s->nodes.count + s->bridges.count;
            FP_TRY(FP_PUSH(&s->arena, &s->bridges, id));
        }
    }
    s->first_flag = s->nodes.count + s->bridges.count;
    FP_TRY(FP_RESERVE(&s->arena, &s->agendas, s->first_flag));
    for (uint32_t resource = 0; resource < s->first_flag; resource++)
        s->agendas.items[resource] = (agenda){FP_NONE, FP_NONE, FP_NONE};
    return FP_OK;
}

static fp_status link_cuts(fp_solver *s)
{
    for (uint32_t i = 0; i < s->bridges.count; i++) {
        uint32_t id = s->bridges.items[i];
        const fp_bridge *bridge = &s->exact->cuts->bridges.items[id];
        fp_ids cut = {&s->bridge_resources.items[id], bridge->cut_end - id};

        if (id == bridge->cut_begin)
            FP_TRY(fp_order_add_clique(&s->order, cut));
    }
    return FP_OK;
}

static fp_status link_offer(fp_solver *s, uint32_t id)
{
    const fp_offer *offer = &s->index->offers[id];
    uint32_t flag = s->first_flag + s->large.count;

    FP_TRY(list_resources(s, offer));
    if (offer->member_count <= LARGE_OFFER)
        return fp_order_add_clique(&s->order, FP_IDS(s->held));
    for (uint32_t i = 0; i < s->held.count; i++) {
        uint32_t *first = &s->agendas.items[s->held.items[i]].first_claim;

        FP_TRY(FP_PUSH(&s->arena, &s->claims, ((claim){flag, *first})));
        *first = s->claims.count - 1;
        FP_TRY(fp_order_add_clique(&s->order, (fp_ids){(uint32_t[]){s->held.items[i], flag}, 2}));
    }
    return FP_PUSH(&s->arena, &s->large, ((large_offer){id, s->held.count}));
}

static fp_status file_offer(fp_solver *s, uint32_t id)
{
    const fp_resource *resources = s->tables.resources.items;

    if (s->index->offers[id].member_count > LARGE_OFFER)
        return FP_OK;
    FP_TRY(list_resources(s, &s->index->offers[id]));

    uint32_t first = s->held.items[0];

    for (uint32_t i = 1; i < s->held.count; i++)
        if (resources[s->held.items[i]].rank < resources[first].rank)
            first = s->held.items[i];

    agenda *list = &s->agendas.items[first];

    *(list->first_offer == FP_NONE ? &list->first_offer
                                   : &s->exact->next_offers[list->last_offer]) = id;
    list->last_offer = id;
    s->exact->next_offers[id] = FP_NONE;
    return FP_OK;
}

static fp_status each_useful_offer(fp_solver *s, fp_status (*visit)(fp_solver *, uint32_t))
{
    for (uint32_t i = s->nodes.count; i-- > 0;) {
        fp_ids ids = fp_list(s->index->rooted, s->nodes.items[i]);

        for (uint32_t j = 0; j < ids.count; j++)
            if (fp_core_saving(s->exact->core, &s->index->offers[ids.items[j]]))
                FP_TRY(visit(s, ids.items[j]));
    }
    return FP_OK;
}

/* Lists in `flags` those of the large offers that want the resource. */
static fp_status list_flags(fp_solver *s, uint32_t resource)
{
    s->flags.count = 0;
    for (uint32_t id = s->agendas.items[resource].first_claim; id != FP_NONE;
         id = s->claims.items[id].next)
        FP_TRY(FP_PUSH(&s->arena, &s->flags, s->claims.items[id].flag));
    return FP_OK;
}

static fp_status put_next(fp_solver *s, uint32_t resource)
{
    FP_TRY(fp_order_eliminate(&s->order, resource));
    return FP_PUSH(&s->arena, &s->sequence, resource);
}

/* A flag comes straight after the last resource of its offer. */
static fp_status order_resources(fp_solver *s)
{
    FP_TRY(fp_order_begin(&s->order, s->first_flag));
    FP_TRY(each_useful_offer(s, link_offer));
    FP_TRY(link_cuts(s));
    fp_order_seal(&s->order);
    s->sequence.count = 0;
    for (uint32_t i = 0, resource; i < s->first_flag; i++) {
        FP_TRY(fp_order_suggest(&s->order, &resource));
        FP_TRY(put_next(s, resource));
        FP_TRY(list_flags(s, resource));
        for (uint32_t j = 0; j < s->flags.count; j++)
            if (--s->large.items[s->flags.items[j] - s->first_flag].unordered == 0)
                FP_TRY(put_next(s, s->flags.items[j]));
    }
    return FP_OK;
}

/* When the first of its bridges comes up, a cut chooses the one that no offer may have. */
static fp_status apply_cut(fp_solver *s, uint32_t resource)
{
    const fp_bridge *bridge =
        &s->exact->cuts->bridges.items[s->bridges.items[resource - s->nodes.count]];
    const fp_resource *resources = s->tables.resources.items;

    for (uint32_t id = bridge->cut_begin; id < bridge->cut_end; id++)
        if (resources[s->bridge_resources.items[id]].rank < resources[resource].rank)
            return FP_OK;
    for (uint32_t id = bridge->cut_begin; id < bridge->cut_end; id++) {
        FP_TRY(fp_tables_add_option(&s->tables, 0, FP_NONE));
        FP_TRY(fp_tables_hold(&s->tables, (fp_ids){&s->bridge_resources.items[id], 1}));
    }
    return fp_tables_choose(&s->tables);
}

static fp_status add_offer(fp_solver *s, uint32_t id, fp_ids held)
{
    uint64_t saving = fp_core_saving(s->exact->core, &s->index->offers[id]);

    FP_TRY(fp_tables_add_option(&s->tables, saving, id));
    return fp_tables_hold(&s->tables, held);
}

/* The resource goes to nothing new, to one of the offers filed under it, or to a large offer. */
static fp_status add_options(fp_solver *s, uint32_t resource)
{
    fp_tables *tables = &s->tables;

    FP_TRY(list_flags(s, resource));

    fp_ids flags = FP_IDS(s->flags);

    FP_TRY(fp_tables_add_option(tables, 0, FP_NONE));
    FP_TRY(fp_tables_hold(tables, flags));
    for (uint32_t id = s->agendas.items[resource].first_offer; id != FP_NONE;
         id = s->exact->next_offers[id]) {
        FP_TRY(list_resources(s, &s->index->offers[id]));
        FP_TRY(add_offer(s, id, FP_IDS(s->held)));
        FP_TRY(fp_tables_hold(tables, flags));
    }
    for (uint32_t i = 0; i < flags.count; i++) {
        FP_TRY(fp_tables_add_option(tables, 0, FP_NONE));
        FP_TRY(fp_tables_hold(tables, (fp_ids){&resource, 1}));
        FP_TRY(fp_tables_hold(tables, (fp_ids){flags.items, i}));
        FP_TRY(fp_tables_hold(tables, (fp_ids){flags.items + i + 1, flags.count - i - 1}));
    }
    return FP_OK;
}

static fp_status eliminate(fp_solver *s, uint32_t resource, uint32_t *picks)
{
    FP_TRY(fp_tables_open(&s->tables, resource));
    if (resource >= s->first_flag) {
        FP_TRY(fp_tables_add_option(&s->tables, 0, FP_NONE));
        FP_TRY(
            add_offer(s, s->large.items[resource - s->first_flag].offer, (fp_ids){&resource, 1}));
    } else {
        if (resource >= s->nodes.count)
            FP_TRY(apply_cut(s, resource));
        FP_TRY(add_options(s, resource));
    }
    return fp_tables_close(&s->tables, picks);
}

static fp_status solve(fp_solver *s, uint32_t *picks)
{
    FP_TRY(number_resources(s));
    FP_TRY(order_resources(s));
    FP_TRY(fp_tables_reset(&s->tables, FP_IDS(s->sequence), s->first_flag));
    FP_TRY(each_useful_offer(s, file_offer));
    for (uint32_t i = 0; i < s->nodes.count; i++)
        picks[s->nodes.items[i]] = FP_NONE;
    for (uint32_t i = 0; i < s->sequence.count; i++)
        FP_TRY(eliminate(s, s->sequence.items[i], picks));
    return FP_OK;
}

static fp_status make_solver(fp_exact *exact)
{
    fp_offer_index *index = exact->core->index;

    if (!exact->resources) {
        exact->resources = fp_new_ids(index->arena, index->dag.node_count);
        exact->next_offers = fp_new_ids(index->arena, index->offer_count);
        FP_TRY_ALLOC(exact->resources && exact->next_offers);
    }

    fp_arena arena = fp_arena_make(&index->arena->allocator);
    fp_solver *s = FP_NEW(&arena, fp_solver, 1);

    FP_TRY_ALLOC(s);
    *s = (fp_solver){.arena = arena, .exact = exact, .index = index};
    s->blocks.arena = &s->arena;
    s->order.blocks = &s->blocks;
    s->tables = fp_tables_make(&s->blocks, index);
    exact->solver = s;
    return FP_OK;
}

void fp_exact_free(fp_exact *exact)
{
    if (exact->solver)
        fp_arena_free(&exact->solver->arena);
    exact->solver = NULL;
}

fp_status fp_exact_solve(fp_exact *exact, fp_ids component, uint64_t *steps_left, uint32_t *picks)
{
    if (!exact->solver)
        FP_TRY(make_solver(exact));
    exact->solver->nodes = component;
    exact->solver->tables.steps_left = *steps_left;

    fp_status status = solve(exact->solver, picks);

    *steps_left = exact->solver->tables.steps_left;
    if (status != FP_OK)
        fp_exact_free(exact);
    return status;
}
