/* Decides which generic groups are worth offering; there are far too many to list.
 *
 * The fusable nodes fall into regions: the largest groups that have a single exit. Where a kernel's
 * time is the plain formula, joining two groups never loses, so a region need be cut only where a
 * named candidate competes for its nodes. The same holds for a generated kernel, if the back end
 * accepts the whole region. On any other target it is cut everywhere, within caps.
 * Regions are also offered joined to a neighbour or to their whole cluster, as groups with several
 * outputs. */
#include "fusion/generic/clusters.h"
#include "fusion/generic/exclusive.h"
#include "fusion/generic/offer.h"

enum {
    MAX_MEMBERS = 32,   /* of any group but a whole region */
    MAX_PARTS = 32,     /* for each root */
    FEWER_PARTS = 4,    /* when few could be kept, and the whole region is no worse */
    MAX_NEIGHBOURS = 4, /* for each root */
    MAX_SIBLINGS = 4,   /* consumers of a value that one group takes all of */
    MAX_WITH_ESCAPES = 16,
};

typedef struct {
    fp_planner *planner;
    fp_grower *grower;
    fp_offerer offerer;
    uint32_t *region_of; /* by node: its region's root, or FP_NONE */
    uint32_t *next_in_cluster;
    bool cuts_everywhere;
} enumerator;

static bool joining_never_loses(const fp_planner *planner, const fp_kernel_spec *generic)
{
    for (uint32_t i = 0; !generic->is_generated && i < fp_target_spec_count(planner->target); i++) {
        const fp_kernel_spec *spec = fp_target_spec_at(planner->target, i);

        if (!spec->is_generated && (spec->overhead_ns >= 0 || spec->exclusive))
            return false;
    }
    return (generic->efficiency == 1 || generic->is_generated) && !generic->max_nodes &&
           !generic->max_inputs && !generic->max_row && !planner->has_bindings &&
           !fp_target_device(planner->target);
}

static bool may_end_group(const enumerator *e, uint32_t node)
{
    return (e->grower->marks[node] & FP_MARK_FUSABLE) && !fp_is_free(&e->planner->pricing, node);
}

static fp_growth region_growth(const enumerator *e, const uint32_t *root)
{
    uint32_t limit = !e->offerer.spec->is_generated           ? FP_NONE
                     : e->grower->marks[*root] & FP_MARK_TILE ? MAX_MEMBERS
                                                              : FP_MAX_KERNEL_NODES;

    return (fp_growth){{root, 1}, limit, .is_region = true};
}

static fp_status find_region(enumerator *e, uint32_t root)
{
    const fp_id_vec *members = &e->grower->members;
    fp_growth growth = region_growth(e, &root);

    FP_TRY(fp_grow(e->grower, &growth));

    fp_candidate whole = {FP_GENERIC_KIND, NULL, members->items, members->count};
    bool is_too_large = members->count == growth.limit && e->grower->capped;

    if (e->offerer.spec->is_generated && members->count > 1 && !is_too_large)
        FP_TRY(fp_assess(e->planner, e->offerer.spec, 0, &whole));
    if (is_too_large ||
        (whole.refusal.reason == FP_REJECT_GENERATOR && members->count > 2 * MAX_MEMBERS)) {
        e->grower->marks[root] |= FP_MARK_TILE;
        e->grower->members.count = whole.member_count = MAX_MEMBERS;
        FP_TRY(fp_assess(e->planner, e->offerer.spec, 0, &whole));
    }
    for (uint32_t m = 0; m < members->count; m++) {
        e->region_of[members->items[m]] = root;
        if (whole.refusal.reason != FP_ACCEPTED)
            e->grower->marks[members->items[m]] |= FP_MARK_CUT | FP_MARK_ROOT;
        else if (is_too_large)
            e->grower->marks[members->items[m]] |= FP_MARK_UNCUT;
    }
    e->grower->marks[root] |= FP_MARK_ROOT;
    return FP_OK;
}

/* The node behind any views of `node`. */
static uint32_t through_views(const enumerator *e, uint32_t node)
{
    for (int step = 0; step < MAX_MEMBERS && fp_is_free(&e->planner->pricing, node); step++) {
        fp_ids producers = fp_list(e->planner->flow.dag.producers, node);

        if (producers.count != 1)
            break;
        node = producers.items[0];
    }
    return node;
}

static bool is_within_one_region(const enumerator *e, fp_ids members)
{
    for (uint32_t m = 0; m < members.count; m++)
        if (e->region_of[members.items[m]] != e->region_of[members.items[0]])
            return false;
    return members.count > 0 && e->region_of[members.items[0]] != FP_NONE;
}

/* Makes sure that what the rival leaves of each region is offered too. */
static void make_way_for(enumerator *e, const fp_candidate *rival)
{
    fp_ids members = fp_members(rival);

    for (uint32_t m = 0; m < members.count; m++) {
        fp_ids producers = fp_list(e->planner->flow.dag.producers, members.items[m]);

        if (m == 0 || !rival->single_exit)
            e->grower->marks[members.items[m]] |= FP_MARK_CUT;
        for (uint32_t i = 0; i < producers.count; i++)
            if (fp_find_id(members, producers.items[i]) == FP_NONE)
                e->grower->marks[through_views(e, producers.items[i])] |= FP_MARK_ROOT;
    }
}

static void mark_cuts(enumerator *e)
{
    const fp_planner *planner = e->planner;

    e->cuts_everywhere = !joining_never_loses(planner, e->offerer.spec);
    for (uint32_t n = 0; e->cuts_everywhere && n < planner->graph->nodes.count; n++)
        if (!(e->grower->marks[n] & FP_MARK_UNCUT))
            e->grower->marks[n] |= FP_MARK_CUT | FP_MARK_ROOT;
    for (uint32_t i = 0; i < planner->candidates.count; i++) {
        const fp_candidate *named = &planner->candidates.items[i];

        if (named->priced &&
            (e->offerer.spec->is_generated || !is_within_one_region(e, fp_members(named))))
            make_way_for(e, named);
    }
}

static fp_status offer_growth(enumerator *e, const fp_growth *growth)
{
    FP_TRY(fp_grow(e->grower, growth));
    e->offerer.capped |= e->grower->capped && !growth->with_escapes;
    return fp_offer_parts(&e->offerer, growth);
}

/* With the regions of all its consumers inside, a shared value is never written. */
static fp_status offer_siblings(enumerator *e, uint32_t root, uint32_t shared)
{
    fp_ids consumers = fp_list(e->planner->flow.dag.consumers, shared);
    uint32_t roots[MAX_SIBLINGS], required[MAX_SIBLINGS + 1];
    uint32_t count = 0;

    if (consumers.count > MAX_SIBLINGS)
        return FP_OK;
    for (uint32_t i = 0; i < consumers.count; i++) {
        roots[i] = e->region_of[consumers.items[i]];
        if (roots[i] > root)
            return FP_OK;
    }
    fp_sort_ids(roots, consumers.count);
    for (uint32_t i = consumers.count; i-- > 0;)
        if (count == 0 || roots[i] != required[count - 1])
            required[count++] = roots[i];
    if (count < 2 || required[0] != root)
        return FP_OK;
    required[count++] = shared;
    return offer_growth(e, &(fp_growth){{required, count}, MAX_MEMBERS});
}

static fp_status offer_at(enumerator *e, uint32_t root)
{
    const fp_id_vec *border = &e->grower->border;
    fp_growth growth =
        e->region_of[root] == root ? region_growth(e, &root) : (fp_growth){{&root, 1}, MAX_MEMBERS};
    uint32_t neighbours[MAX_NEIGHBOURS];
    uint32_t count = 0;

    e->offerer.room =
        e->offerer.shortlist.is_short && !e->cuts_everywhere ? FEWER_PARTS : MAX_PARTS;
    FP_TRY(offer_growth(e, &growth));
    for (uint32_t i = 0; i < border->count; i++) {
        if (!may_end_group(e, through_views(e, border->items[i])))
            continue;
        if (count < MAX_NEIGHBOURS)
            neighbours[count++] = border->items[i];
        else
            e->offerer.capped = true;
    }
    for (uint32_t i = 0; i < count; i++) {
        FP_TRY(offer_growth(e, &(fp_growth){{(uint32_t[]){root, neighbours[i]}, 2}, MAX_MEMBERS}));
        FP_TRY(offer_siblings(e, root, neighbours[i]));
    }
    if (count > 0)
        FP_TRY(offer_growth(e, &(fp_growth){{&root, 1}, MAX_WITH_ESCAPES, .with_escapes = true}));
    return FP_OK;
}

/* A small cluster of several regions, as one group. */
static fp_status offer_cluster(enumerator *e, uint32_t head)
{
    uint32_t members[MAX_MEMBERS];
    uint32_t count = 0;

    for (uint32_t node = head; node != FP_NONE; node = e->next_in_cluster[node]) {
        if (count == MAX_MEMBERS)
            return FP_OK;
        members[count++] = node;
    }
    if (is_within_one_region(e, (fp_ids){members, count}))
        return FP_OK;
    return offer_growth(e, &(fp_growth){{members, count}, MAX_MEMBERS, .only_these = true});
}

/* A user expects these to fuse with an elementwise neighbour, so the plan says why not (L17). */
static fp_status report_effects(enumerator *e, uint32_t node)
{
    fp_planner *planner = e->planner;
    fp_ids consumers = fp_list(planner->flow.dag.consumers, node);
    fp_ids producers = fp_list(planner->flow.dag.producers, node);
    fp_candidate miss = {FP_GENERIC_KIND, .member_count = 2,
                         .refusal = fp_check_fusable(planner, node)};

    if (miss.refusal.reason != FP_REJECT_RANDOM && miss.refusal.reason != FP_REJECT_TRAINING)
        return FP_OK;

    uint32_t before[] = {node, producers.count ? producers.items[0] : node};
    uint32_t after[] = {consumers.count ? consumers.items[0] : node, node};

    miss.members = may_end_group(e, after[0]) ? after : may_end_group(e, before[1]) ? before : NULL;
    return miss.members ? fp_add_candidate(planner, miss) : FP_OK;
}

static fp_status visit(enumerator *e, uint32_t node)
{
    bool dropped;

    e->offerer.capped = false;
    e->offerer.seen.count = 0;
    if (!(e->grower->marks[node] & FP_MARK_FUSABLE))
        FP_TRY(report_effects(e, node));
    else if ((e->grower->marks[node] & FP_MARK_ROOT) && may_end_group(e, node))
        FP_TRY(offer_at(e, node));
    if ((e->grower->marks[node] & FP_MARK_CLUSTER) && may_end_group(e, node))
        FP_TRY(offer_cluster(e, node));
    FP_TRY(fp_shortlist_settle(&e->offerer.shortlist, node, &dropped));
    e->planner->capped_roots += e->offerer.capped || dropped;
    return FP_OK;
}

fp_status fp_grow_groups(fp_planner *planner)
{
    uint32_t count = planner->graph->nodes.count;
    enumerator e = {
        .planner = planner,
        .grower = planner->grower,
        .offerer = {planner->grower, planner->generic},
        .region_of = fp_new_ids(planner->arena, count),
    };

    FP_TRY_ALLOC(e.region_of);
    if (!e.offerer.spec)
        return FP_OK;
    FP_TRY(fp_find_exclusive_owners(planner, &e.offerer.owner_of));
    for (uint32_t root = count; root-- > 0;)
        if (e.region_of[root] == FP_NONE && may_end_group(&e, root))
            FP_TRY(find_region(&e, root));
    FP_TRY(fp_find_clusters(e.grower, &e.next_in_cluster));
    mark_cuts(&e);
    FP_TRY(fp_shortlist_open(&e.offerer.shortlist, planner));
    for (uint32_t node = 0; node < count; node++)
        FP_TRY(visit(&e, node));
    fp_shortlist_close(&e.offerer.shortlist);
    fp_grower_rest(e.grower);
    fp_arena_release(planner->arena, e.region_of, count * sizeof *e.region_of);
    fp_arena_release(planner->arena, e.next_in_cluster, count * sizeof *e.next_in_cluster);
    return FP_OK;
}
