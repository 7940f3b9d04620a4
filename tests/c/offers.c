#include "offers.h"

enum { LAUNCH = 50, MAX_MEMBERS = 16, MAX_EXITS_TRIED = 2, MAX_SEARCH = 256 };

sketch new_sketch(void)
{
    return (sketch){.arena = fp_arena_make(NULL)};
}

uint32_t add_node(sketch *s, sketch_node node, fp_ids producers)
{
    uint32_t id = s->nodes.count;

    for (uint32_t i = 0; i < producers.count; i++)
        if (producers.items[i] != FP_NONE && fp_find_id(producers, producers.items[i]) == i)
            assert_ok(FP_PUSH(&s->arena, &s->edges, ((fp_edge){producers.items[i], id})));
    assert_ok(FP_PUSH(&s->arena, &s->nodes, node));
    return id;
}

static fp_lists list_neighbours(sketch *s, bool forwards)
{
    uint32_t *first = FP_NEW(&s->arena, uint32_t, s->nodes.count + 1);
    uint32_t *items = FP_NEW(&s->arena, uint32_t, s->edges.count);

    assert_true(first && items);
    for (uint32_t i = 0; i < s->edges.count; i++)
        first[forwards ? s->edges.items[i].from : s->edges.items[i].to]++;
    for (uint32_t node = 0; node < s->nodes.count; node++)
        first[node + 1] += first[node];
    for (uint32_t i = s->edges.count; i-- > 0;) {
        fp_edge edge = s->edges.items[i];

        items[--first[forwards ? edge.from : edge.to]] = forwards ? edge.to : edge.from;
    }
    for (uint32_t node = 0; node < s->nodes.count; node++)
        fp_sort_ids(items + first[node], first[node + 1] - first[node]);
    return (fp_lists){first, items};
}

void finish_graph(sketch *s)
{
    s->dag = (fp_dag){s->nodes.count, list_neighbours(s, true), list_neighbours(s, false)};
    s->stamps = FP_NEW(&s->arena, uint32_t, s->nodes.count);
    assert_non_null(s->stamps);
}

static void stamp_all(sketch *s, fp_ids nodes)
{
    s->stamp += 2;
    for (uint32_t i = 0; i < nodes.count; i++)
        s->stamps[nodes.items[i]] = s->stamp;
}

/* Whether the node's result stays among the stamped nodes. */
static bool is_inner(const sketch *s, uint32_t node)
{
    fp_ids consumers = fp_list(s->dag.consumers, node);

    for (uint32_t i = 0; i < consumers.count; i++)
        if (s->stamps[consumers.items[i]] != s->stamp)
            return false;
    return consumers.count && !s->nodes.items[node].is_output;
}

/* Searches backwards from the stamped members for a way back in. A long search counts as one. */
static bool is_convex(sketch *s, fp_ids members)
{
    uint32_t queue[MAX_SEARCH], count = 0, lowest = FP_NONE;

    for (uint32_t i = 0; i < members.count; i++)
        lowest = members.items[i] < lowest ? members.items[i] : lowest;
    for (uint32_t i = 0; i < members.count + count; i++) {
        bool is_outside = i >= members.count;
        uint32_t node = is_outside ? queue[i - members.count] : members.items[i];
        fp_ids producers = fp_list(s->dag.producers, node);

        for (uint32_t j = producers.count; j-- > 0 && producers.items[j] >= lowest;) {
            uint32_t *stamp = &s->stamps[producers.items[j]];

            if (*stamp == s->stamp ? is_outside : count == MAX_SEARCH)
                return false;
            if (*stamp < s->stamp) {
                *stamp = s->stamp + 1;
                queue[count++] = producers.items[j];
            }
        }
    }
    return true;
}

/* Borrows the members, whose first is the root. */
static bool push_offer(sketch *s, uint64_t saving, uint16_t precedence, fp_ids members)
{
    fp_offer offer = {saving, members.items, members.count, precedence, .single_exit = true};

    stamp_all(s, members);
    for (uint32_t i = 1; i < members.count; i++)
        offer.single_exit &= is_inner(s, members.items[i]);
    if (!offer.single_exit && !is_convex(s, members))
        return false;
    assert_ok(FP_PUSH(&s->arena, &s->offers, offer));
    return true;
}

static fp_ids copy_root_first(sketch *s, fp_ids members)
{
    uint32_t *copy = fp_arena_copy(&s->arena, members.items, members.count, sizeof *copy);

    assert_non_null(copy);
    for (uint32_t i = 1; i < members.count; i++)
        if (members.items[i] > copy[0]) {
            copy[i] = copy[0];
            copy[0] = members.items[i];
        }
    return (fp_ids){copy, members.count};
}

bool add_offer(sketch *s, uint64_t saving, fp_ids members)
{
    return push_offer(s, saving, 0, copy_root_first(s, members));
}

static uint64_t saving_of(sketch *s, fp_ids members)
{
    uint64_t saving = (uint64_t)LAUNCH * (members.count - 1);

    stamp_all(s, members);
    for (uint32_t i = 0; i < members.count; i++) {
        fp_ids producers = fp_list(s->dag.producers, members.items[i]);

        if (is_inner(s, members.items[i]))
            saving += s->nodes.items[members.items[i]].size;
        for (uint32_t j = 0; j < producers.count; j++)
            if (s->stamps[producers.items[j]] == s->stamp)
                saving += s->nodes.items[producers.items[j]].size;
    }
    return saving;
}

void add_priced_offer(sketch *s, fp_ids members)
{
    add_offer(s, saving_of(s, members) + 2 * s->nodes.items[members.items[0]].size, members);
}

/* Grows a group breadth first, letting in `exit` although it is needed outside. */
static fp_ids grow(sketch *s, uint32_t root, uint32_t exit, uint32_t limit, fp_id_vec *group)
{
    group->count = 0;
    assert_ok(FP_PUSH(&s->arena, group, root));
    stamp_all(s, FP_IDS(*group));
    for (uint32_t i = 0; i < group->count; i++) {
        fp_ids producers = fp_list(s->dag.producers, group->items[i]);

        for (uint32_t j = 0; j < producers.count && group->count < limit; j++) {
            uint32_t node = producers.items[j];

            if (s->stamps[node] == s->stamp || s->nodes.items[node].is_opaque ||
                (node != exit && !is_inner(s, node)))
                continue;
            s->stamps[node] = s->stamp;
            assert_ok(FP_PUSH(&s->arena, group, node));
        }
    }
    return copy_root_first(s, FP_IDS(*group));
}

static void add_prefixes(sketch *s, fp_ids group, uint32_t shortest)
{
    for (fp_ids prefix = {group.items, shortest}; prefix.count <= group.count; prefix.count++)
        push_offer(s, saving_of(s, prefix), 1, prefix);
}

static void add_groups_with_exit(sketch *s, fp_ids nested, fp_id_vec *scratch)
{
    uint32_t exits[MAX_EXITS_TRIED], count = 0;

    for (uint32_t i = 0; i < nested.count; i++) {
        fp_ids producers = fp_list(s->dag.producers, nested.items[i]);

        for (uint32_t j = 0; j < producers.count && count < MAX_EXITS_TRIED; j++) {
            uint32_t exit = producers.items[j];

            if (s->nodes.items[exit].is_opaque || fp_find_id(nested, exit) != FP_NONE ||
                fp_find_id((fp_ids){exits, count}, exit) != FP_NONE)
                continue;

            fp_ids group = grow(s, nested.items[0], exit, MAX_MEMBERS, scratch);

            if (fp_find_id(group, exit) == FP_NONE)
                return;
            exits[count++] = exit;
            add_prefixes(s, group, fp_find_id(group, exit) + 1);
        }
    }
}

void add_generic_offers(sketch *s)
{
    bool *is_inside = FP_NEW(&s->arena, bool, s->nodes.count);
    fp_id_vec scratch = {0};

    assert_non_null(is_inside);
    for (uint32_t root = s->nodes.count; root-- > 0;) {
        if (s->nodes.items[root].is_opaque)
            continue;

        fp_ids nested = grow(s, root, FP_NONE, MAX_MEMBERS, &scratch);

        add_prefixes(s, nested, 2);
        add_groups_with_exit(s, nested, &scratch);
        if (is_inside[root])
            continue;

        fp_ids maximal = grow(s, root, FP_NONE, FP_NONE, &scratch);

        for (uint32_t i = 0; i < maximal.count; i++)
            is_inside[maximal.items[i]] = true;
        if (maximal.count > MAX_MEMBERS)
            add_prefixes(s, maximal, maximal.count);
    }
}

bool is_acyclic(const sketch *s, fp_ids chosen)
{
    fp_arena arena = fp_arena_make(NULL);
    uint32_t *heads = fp_new_ids(&arena, s->nodes.count);
    fp_edge *edges = FP_NEW(&arena, fp_edge, s->edges.count);
    size_t edge_count = 0;

    assert_true(heads && edges);
    for (uint32_t i = 0; i < chosen.count; i++) {
        const fp_offer *offer = &s->offers.items[chosen.items[i]];

        for (uint32_t j = 0; j < offer->member_count; j++) {
            assert_int_equal(heads[offer->members[j]], FP_NONE);
            heads[offer->members[j]] = offer->members[0];
        }
    }
    for (uint32_t node = 0; node < s->nodes.count; node++)
        heads[node] = heads[node] == FP_NONE ? node : heads[node];
    for (uint32_t i = 0; i < s->edges.count; i++) {
        edges[edge_count] = (fp_edge){heads[s->edges.items[i].from], heads[s->edges.items[i].to]};
        edge_count += edges[edge_count].from != edges[edge_count].to;
    }

    fp_status status = fp_topological_order((fp_digraph){s->nodes.count, edges, edge_count}, heads);

    fp_arena_free(&arena);
    return status == FP_OK;
}

fp_packing_problem problem_of(const sketch *s, fp_pack_method method, uint32_t budget)
{
    return (fp_packing_problem){s->dag, s->offers.items, s->offers.count, method, budget};
}

fp_packing checked_pack(sketch *s, fp_pack_method method, uint32_t budget)
{
    fp_packing_problem problem = problem_of(s, method, budget);
    fp_packing packing;
    uint64_t saving = 0;
    uint32_t next_root = 0;

    assert_ok(fp_pack(&s->arena, &problem, &packing, NULL));
    assert_true(is_acyclic(s, FP_IDS(packing.chosen)));
    for (uint32_t i = 0; i < packing.chosen.count; i++) {
        const fp_offer *offer = &s->offers.items[packing.chosen.items[i]];

        assert_true(offer->members[0] >= next_root);
        next_root = offer->members[0] + 1;
        saving += offer->saving;
    }
    assert_int_equal(packing.saving, saving);
    assert_true(packing.saving <= packing.bound);
    assert_int_equal(packing.out_of_budget, method == FP_PACK_OPTIMAL && saving < packing.bound);
    return packing;
}
