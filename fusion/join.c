/* Enumeration offers few groups with several results, and none of unrelated nodes. Where a back end
 * can price any group, the kernels that selection leaves are then joined two at a time: one with
 * its reader, two that read the same tensor, or one that is too small to fill the device with
 * one just before it. */
#include <string.h>

#include "fusion/generated.h"
#include "fusion/generic/grow.h"

enum {
    MAX_NEIGHBOURS = 16,
    MAX_PREVIOUS = 3,
    MAX_SIBLINGS = 16,    /* readers of one tensor that are looked at */
    SMALL_LAUNCHES = 3,   /* a small kernel takes no longer than so many empty ones */
    MAX_SIDE_BY_SIDE = 12 /* results of a kernel that is made of unrelated ones */
};

/* A unit is a fusion or a lone node, and goes by any of its nodes. */
typedef struct {
    fp_planner *planner;
    fp_arena *scratch;
    uint32_t *chosen_of, *last_copy_of;
    uint32_t *turn_of; /* by node: its unit's place in some running order */
    fp_id_vec found;   /* by the last walk: the nodes of other units... */
    fp_id_vec views;   /* ...and the lone views on the way */
    fp_id_vec members, copies;
    uint32_t previous[MAX_PREVIOUS]; /* the last units that may be joined, latest first */
} joiner;

static const fp_candidate *fusion_of(const joiner *j, uint32_t node)
{
    return j->chosen_of[node] == FP_NONE ? NULL : &j->planner->candidates.items[j->chosen_of[node]];
}

static uint32_t root_of(const joiner *j, uint32_t node)
{
    return fusion_of(j, node) ? fusion_of(j, node)->members[0] : node;
}

static fp_ids members_of(const joiner *j, const uint32_t *node)
{
    return fusion_of(j, *node) ? fp_members(fusion_of(j, *node)) : (fp_ids){node, 1};
}

static fp_price price_of(const joiner *j, uint32_t node)
{
    return fusion_of(j, node) ? fusion_of(j, node)->fused
                              : fp_signature_of(&j->planner->pricing, node)->price;
}

static uint32_t launches_of(const joiner *j, uint32_t node)
{
    return fusion_of(j, node) ? fusion_of(j, node)->launches : 1;
}

static bool is_lone_view(const joiner *j, uint32_t node)
{
    return !fusion_of(j, node) && fp_is_free(&j->planner->pricing, node) &&
           (j->planner->grower->marks[node] & FP_MARK_FUSABLE);
}

/* Whether one is a matmul, or a write into a cache, that the back end takes. No generic group has
 * those. */
static bool has_joinable_op(const joiner *j, fp_ids nodes)
{
    for (uint32_t i = 0; i < nodes.count; i++) {
        fp_op op = j->planner->graph->nodes.items[nodes.items[i]].op;

        if ((op == FP_OP_MATMUL || op == FP_OP_FUSED_LINEAR || op == FP_OP_INDEX_COPY) &&
            fp_may_generate(j->planner, nodes.items[i]).reason == FP_ACCEPTED)
            return true;
    }
    return false;
}

static bool may_join(const joiner *j, uint32_t node)
{
    const fp_candidate *fusion = fusion_of(j, node);

    if (fusion)
        return !fusion->pinned &&
               (fp_is_generated(fusion) || has_joinable_op(j, fp_members(fusion)));
    return has_joinable_op(j, (fp_ids){&node, 1}) ||
           ((j->planner->grower->marks[node] & FP_MARK_FUSABLE) && !is_lone_view(j, node));
}

/* Follows the edges from a unit, and on through lone views. False if there are too many. */
static bool walk(joiner *j, uint32_t unit, fp_lists edges)
{
    fp_ids members = members_of(j, &unit);

    j->found.count = j->views.count = 0;
    for (uint32_t i = 0; i < members.count + j->views.count; i++) {
        fp_ids next = fp_list(edges, i < members.count ? members.items[i]
                                                       : j->views.items[i - members.count]);

        for (uint32_t n = 0; n < next.count; n++) {
            fp_id_vec *list = is_lone_view(j, next.items[n]) ? &j->views : &j->found;

            if (root_of(j, next.items[n]) == root_of(j, unit) ||
                fp_find_id(FP_IDS(*list), next.items[n]) != FP_NONE)
                continue;
            if (list->count == FP_MAX_KERNEL_NODES ||
                FP_PUSH(j->scratch, list, next.items[n]) != FP_OK)
                return false;
        }
    }
    return true;
}

/* Whether a unit could run in the turn of the other: nothing that it is tied to lies between. */
static bool may_move(joiner *j, uint32_t unit, uint32_t other)
{
    const fp_dag *dag = &j->planner->flow.dag;
    bool is_later = j->turn_of[other] > j->turn_of[unit];

    if (!walk(j, unit, is_later ? dag->consumers : dag->producers))
        return false;
    for (uint32_t i = 0; i < j->found.count; i++) {
        uint32_t node = j->found.items[i];

        if (root_of(j, node) != root_of(j, other) &&
            (j->turn_of[node] < j->turn_of[other]) == is_later)
            return false;
    }
    return true;
}

static void add_new(joiner *j, fp_id_vec *list, fp_ids nodes)
{
    for (uint32_t i = 0; i < nodes.count; i++)
        if (fp_find_id(FP_IDS(j->members), nodes.items[i]) == FP_NONE &&
            fp_find_id(FP_IDS(j->copies), nodes.items[i]) == FP_NONE)
            (void)FP_PUSH(j->scratch, list, nodes.items[i]);
}

/* Other fusions read what a recomputed node does, and the count of its uses leaves them out. */
static bool hides_what_copies_read(const joiner *j)
{
    for (uint32_t m = 0; m < j->members.count; m++) {
        fp_ids producers = fp_list(j->planner->flow.dag.producers, j->members.items[m]);

        for (uint32_t p = 0; j->last_copy_of[j->members.items[m]] != FP_NONE && p < producers.count;
             p++)
            if (j->last_copy_of[producers.items[p]] == FP_NONE &&
                fp_find_id(FP_IDS(j->members), producers.items[p]) != FP_NONE)
                return true;
    }
    return false;
}

/* Lists the members of both, the views from one to the other, and then their copies. Returns how
 * many are no copies, or 0. */
static uint32_t list_union(joiner *j, uint32_t first, uint32_t second)
{
    const fp_dag *dag = &j->planner->flow.dag;
    const uint32_t both[] = {first, second};

    j->members.count = j->copies.count = 0;
    add_new(j, &j->members, members_of(j, &first));
    if (!walk(j, second, dag->producers))
        return 0;
    fp_sort_ids(j->views.items, j->views.count);
    for (uint32_t i = 0; i < j->views.count; i++) {
        fp_ids sources = fp_list(dag->producers, j->views.items[i]);

        for (uint32_t s = 0; s < sources.count; s++)
            if (fp_find_id(FP_IDS(j->members), sources.items[s]) != FP_NONE)
                add_new(j, &j->members, (fp_ids){&j->views.items[i], 1});
    }
    add_new(j, &j->members, members_of(j, &second));
    for (int i = 0; i < 2; i++)
        if (fusion_of(j, both[i]))
            add_new(j, &j->copies, fp_copies(fusion_of(j, both[i])));

    uint32_t count = j->members.count;

    fp_sort_ids(j->members.items, count);
    for (uint32_t i = 0; i < count / 2; i++) {
        uint32_t low = j->members.items[i];

        j->members.items[i] = j->members.items[count - 1 - i];
        j->members.items[count - 1 - i] = low;
    }
    for (uint32_t i = 0; i < j->copies.count; i++)
        (void)FP_PUSH(j->scratch, &j->members, j->copies.items[i]);
    return j->members.count > FP_MAX_KERNEL_NODES || hides_what_copies_read(j) ? 0 : count;
}

/* The results of the second take up memory sooner. That is worth it if it is small, or if the two
 * read the same input. */
static bool suit_each_other(const joiner *j, uint32_t first, uint32_t second,
                            const fp_candidate *both)
{
    fp_price later = price_of(j, second);

    return j->planner->flow.boundary.outputs.count <= MAX_SIDE_BY_SIDE &&
           (later.time_ps / 1000 <= SMALL_LAUNCHES * later.overhead_ns ||
            both->fused.bytes_moved < price_of(j, first).bytes_moved + later.bytes_moved);
}

/* `first` has the earlier turn. If no edge ties them, only `second` may move. */
static fp_status try_pair(joiner *j, uint32_t first, uint32_t second, bool are_unrelated,
                          bool *is_joined)
{
    fp_planner *planner = j->planner;

    *is_joined = false;
    if (!may_join(j, first) || j->turn_of[first] >= j->turn_of[second] ||
        planner->graph->nodes.items[first].scope != planner->graph->nodes.items[second].scope)
        return FP_OK;

    bool moves_up = may_move(j, second, first);
    uint32_t count = moves_up || (!are_unrelated && may_move(j, first, second))
                         ? list_union(j, first, second)
                         : 0;
    uint32_t turn = j->turn_of[moves_up ? first : second];
    fp_candidate both = {FP_GENERIC_KIND, NULL, j->members.items, j->members.count};

    FP_TRY(fp_arena_status(j->scratch));
    if (count == 0)
        return FP_OK;
    FP_TRY(fp_assess(planner, planner->generic, 0, &both));
    if (both.refusal.reason != FP_ACCEPTED ||
        both.launches >= launches_of(j, first) + launches_of(j, second) ||
        (are_unrelated && !suit_each_other(j, first, second, &both)) ||
        both.fused.time_ps >= price_of(j, first).time_ps + price_of(j, second).time_ps)
        return FP_OK;
    *is_joined = both.is_regrouped = true;
    both.member_count = count;
    both.copy_count = (uint8_t)j->copies.count;
    for (uint32_t m = 0; m < count; m++) {
        j->chosen_of[both.members[m]] = planner->candidates.count;
        j->turn_of[both.members[m]] = turn;
    }
    return fp_add_candidate(planner, both);
}

static void note_neighbour(const joiner *j, uint32_t node, uint32_t unit, uint32_t *neighbours,
                           uint32_t *count)
{
    uint32_t root = root_of(j, node);

    if (*count < MAX_NEIGHBOURS && j->turn_of[root] < j->turn_of[unit] && may_join(j, root) &&
        fp_find_id((fp_ids){neighbours, *count}, root) == FP_NONE)
        neighbours[(*count)++] = root;
}

/* The earlier units that it reads, and then those that read what it does. */
static uint32_t list_neighbours(joiner *j, uint32_t unit, uint32_t *neighbours)
{
    const fp_dag *dag = &j->planner->flow.dag;
    uint32_t count = 0, sources[MAX_NEIGHBOURS], source_count = 0;

    if (!walk(j, unit, dag->producers))
        return 0;
    for (uint32_t i = 0; i < j->found.count; i++) {
        note_neighbour(j, j->found.items[i], unit, neighbours, &count);
        if (source_count < MAX_NEIGHBOURS)
            sources[source_count++] = j->found.items[i];
    }
    for (uint32_t s = 0; s < source_count; s++)
        for (uint32_t i = 0, all = walk(j, sources[s], dag->consumers) ? j->found.count : 0;
             i < all && all <= MAX_SIBLINGS; i++)
            note_neighbour(j, j->found.items[i], unit, neighbours, &count);
    return count;
}

static fp_status join_to_earlier(joiner *j, uint32_t unit)
{
    uint32_t neighbours[MAX_NEIGHBOURS];
    bool is_joined = true;

    while (is_joined) {
        is_joined = false;
        for (uint32_t i = 0, count = list_neighbours(j, unit, neighbours); i < count && !is_joined;
             i++)
            FP_TRY(try_pair(j, neighbours[i], unit, false, &is_joined));
    }
    for (int i = 0; i < MAX_PREVIOUS && j->previous[i] != FP_NONE && !is_joined; i++)
        FP_TRY(try_pair(j, j->previous[i], unit, true, &is_joined));
    memmove(j->previous + 1, j->previous, sizeof j->previous - sizeof *j->previous);
    j->previous[0] = unit;
    return FP_OK;
}

fp_status fp_join_kernels(fp_planner *planner, const uint32_t *order, fp_arena *scratch,
                          uint32_t *chosen_of, uint32_t *last_copy_of)
{
    uint32_t count = planner->graph->nodes.count;
    joiner j = {planner, scratch, .turn_of = fp_new_ids(scratch, count)};

    memset(j.previous, 0xff, sizeof j.previous);
    j.chosen_of = chosen_of;
    j.last_copy_of = last_copy_of;
    FP_TRY_ALLOC(j.turn_of);
    for (uint32_t turn = 0; turn < count; turn++)
        j.turn_of[order[turn]] = turn;
    for (uint32_t node = 0; node < count; node++)
        j.turn_of[node] = j.turn_of[root_of(&j, node)];
    for (uint32_t turn = 0; turn < count; turn++)
        if (j.turn_of[order[turn]] == turn && may_join(&j, order[turn]))
            FP_TRY(join_to_earlier(&j, order[turn]));
    for (uint32_t node = 0; node < count; node++)
        if (last_copy_of[node] != FP_NONE)
            last_copy_of[node] = root_of(&j, last_copy_of[node]);
    return fp_arena_status(scratch);
}
