/* Selection on small graphs: worked examples, and brute force over every packing. */
#include "offers.h"

#include "fusion/select/prices.h"

enum { A, B, C, D };
enum { GRAPH_COUNT = 3000, MAX_NODES = 12, MAX_OFFERS = 24, UNLIMITED = 1 << 20 };

static const sketch_node plain = {0};

static sketch graph_of(uint32_t node_count, const fp_ids *producers)
{
    sketch s = new_sketch();

    for (uint32_t node = 0; node < node_count; node++)
        add_node(&s, plain, producers[node]);
    finish_graph(&s);
    return s;
}

static fp_prices prices_of(sketch *s, uint64_t *total)
{
    fp_packing_problem problem = problem_of(s, FP_PACK_OPTIMAL, 0);
    fp_offer_index index;
    fp_prices prices;

    assert_ok(fp_index_offers(&index, &s->arena, &problem));
    assert_ok(fp_set_prices(&index, FP_ANY_OFFER, &prices, total));
    return prices;
}

static void assert_proven(sketch *s, uint64_t optimum)
{
    fp_packing packing = checked_pack(s, FP_PACK_OPTIMAL, 0);

    assert_int_equal(packing.saving, optimum);
    assert_int_equal(packing.bound, optimum);
}

static void prices_beat_greedy_on_a_chain(void **state)
{
    sketch s = graph_of(4, (fp_ids[]){NO_IDS, IDS(A), IDS(B), IDS(C)});
    uint64_t total;

    (void)state;
    add_offer(&s, 3, IDS(A, B));
    add_offer(&s, 4, IDS(B, C));
    add_offer(&s, 3, IDS(C, D));
    assert_memory_equal(prices_of(&s, &total).of_node, ((uint64_t[]){0, 3, 1, 2}), 32);
    assert_proven(&s, 6);
    assert_int_equal(checked_pack(&s, FP_PACK_GREEDY, 0).saving, 4);
    assert_int_equal(checked_pack(&s, FP_PACK_GREEDY, 0).bound, 6);
    add_offer(&s, 0, IDS(B, C, D));
    assert_int_equal(checked_pack(&s, FP_PACK_LARGEST, 0).chosen.items[0], 3);
    fp_arena_free(&s.arena);
}

static void a_fork_goes_to_the_better_branch(void **state)
{
    sketch s = graph_of(3, (fp_ids[]){NO_IDS, IDS(A), IDS(A)});

    (void)state;
    add_offer(&s, 5, IDS(A, B));
    add_offer(&s, 4, IDS(A, C));
    assert_int_equal(checked_pack(&s, FP_PACK_GREEDY, 0).bound, 9);
    assert_proven(&s, 5);
    fp_arena_free(&s.arena);
}

static void convex_groups_that_form_a_cycle_exclude_each_other(void **state)
{
    (void)state;
    for (uint64_t first = 4; first <= 5; first++) {
        sketch s = graph_of(4, (fp_ids[]){NO_IDS, NO_IDS, IDS(A, B), IDS(A, B)});

        assert_true(add_offer(&s, first, IDS(A, C)));
        assert_true(add_offer(&s, 9 - first, IDS(B, D)));
        assert_proven(&s, 5);
        assert_int_equal(checked_pack(&s, FP_PACK_GREEDY, 0).saving, 5);
        fp_arena_free(&s.arena);
    }
}

static void ties_go_to_named_then_larger_then_first(void **state)
{
    sketch s = graph_of(3, (fp_ids[]){NO_IDS, IDS(A), IDS(B)});

    (void)state;
    add_offer(&s, 7, IDS(B, C));
    add_offer(&s, 7, IDS(A, B, C));
    add_offer(&s, 7, IDS(B, A, C));
    for (uint32_t i = 0; i < 3; i++) {
        uint32_t winner = (uint32_t[]){1, 2, 0}[i];

        assert_int_equal(checked_pack(&s, FP_PACK_OPTIMAL, 0).chosen.items[0], winner);
        assert_int_equal(checked_pack(&s, FP_PACK_GREEDY, 0).chosen.items[0], winner);
        s.offers.items[winner].precedence = 1;
    }
    fp_arena_free(&s.arena);
}

static void nothing_to_choose_is_an_empty_plan(void **state)
{
    (void)state;
    for (uint32_t node_count = 0; node_count < 2; node_count++) {
        sketch s = graph_of(node_count, &NO_IDS);

        assert_proven(&s, 0);
        assert_int_equal(checked_pack(&s, FP_PACK_LARGEST, 0).chosen.count, 0);
        fp_arena_free(&s.arena);
    }
}

static void savings_may_fill_64_bits_but_not_more(void **state)
{
    sketch s = graph_of(3, (fp_ids[]){NO_IDS, IDS(A), IDS(A)});
    fp_packing packing;
    fp_error error;

    (void)state;
    add_offer(&s, UINT64_MAX / 2 + 1, IDS(A, B));
    add_offer(&s, UINT64_MAX / 2, IDS(A, C));
    assert_proven(&s, UINT64_MAX / 2 + 1);
    assert_int_equal(checked_pack(&s, FP_PACK_OPTIMAL, 1).saving, UINT64_MAX / 2 + 1);
    s.offers.items[1].saving++;

    fp_packing_problem problem = problem_of(&s, FP_PACK_OPTIMAL, 0);

    assert_int_equal(fp_pack(&s.arena, &problem, &packing, &error), FP_ERR_OVERFLOW);
    assert_contains(error.message, "smaller sizes");
    fp_arena_free(&s.arena);
}

static uint32_t mask_of(fp_ids nodes)
{
    uint32_t mask = 0;

    for (uint32_t i = 0; i < nodes.count; i++)
        mask |= 1U << nodes.items[i];
    return mask;
}

static uint32_t members_of(const sketch *s, uint32_t id)
{
    return mask_of((fp_ids){s->offers.items[id].members, s->offers.items[id].member_count});
}

/* Mostly grows along edges; a stray member stands for a sibling. */
static void add_random_offer(sketch *s, uint64_t *seed, bool mixed, uint32_t most_saving)
{
    uint32_t members[MAX_NODES] = {random_below(seed, s->nodes.count)}, count = 1;

    for (uint32_t tries = 1 + random_below(seed, 5); tries > 0; tries--) {
        fp_ids producers = fp_list(s->dag.producers, members[random_below(seed, count)]);
        uint32_t node = random_below(seed, s->nodes.count);

        if (producers.count && random_below(seed, 6))
            node = producers.items[random_below(seed, producers.count)];
        if (fp_find_id((fp_ids){members, count}, node) == FP_NONE)
            members[count++] = node;
    }
    if (!add_offer(s, 1 + random_below(seed, most_saving * count), (fp_ids){members, count}))
        return;

    uint32_t id = s->offers.count - 1;
    bool is_wanted = mixed || s->offers.items[id].single_exit;

    for (uint32_t other = 0; other < id; other++)
        is_wanted &= members_of(s, other) != members_of(s, id);
    s->offers.count -= !is_wanted;
}

static sketch random_problem(uint64_t seed, bool mixed)
{
    sketch s = new_sketch();
    uint32_t node_count = 4 + random_below(&seed, MAX_NODES - 3);
    uint32_t most_saving = random_below(&seed, 2) ? 2 : 100; /* small savings make ties */
    uint32_t reach = mixed ? MAX_NODES : 3, offer_count = 2 + random_below(&seed, MAX_OFFERS - 1);

    for (uint32_t node = 0; node < node_count; node++) {
        uint32_t producers[3], count = node ? random_below(&seed, mixed ? 4 : 3) : 0;

        for (uint32_t i = 0; i < count; i++)
            producers[i] = node - 1 - random_below(&seed, node < reach ? node : reach);
        add_node(&s, (sketch_node){.is_output = random_below(&seed, 8) == 0},
                 (fp_ids){producers, count});
    }
    finish_graph(&s);
    for (int tries = 0; tries < 100 && s.offers.count < offer_count; tries++)
        add_random_offer(&s, &seed, mixed, most_saving);
    return s;
}

/* Whether every member that is fed from outside reaches every member that feeds outside. */
static bool is_safe(const sketch *s, uint32_t group)
{
    uint32_t reaches[MAX_NODES] = {0}, exits = 0;

    for (uint32_t node = 0; node < s->nodes.count; node++)
        if (group >> node & 1 && mask_of(fp_list(s->dag.consumers, node)) & ~group)
            exits |= 1U << node;
    for (uint32_t node = s->nodes.count; node-- > 0;) {
        fp_ids consumers = fp_list(s->dag.consumers, node);

        if (!(group >> node & 1))
            continue;
        reaches[node] = 1U << node;
        for (uint32_t i = 0; i < consumers.count; i++)
            reaches[node] |= reaches[consumers.items[i]];
        if (mask_of(fp_list(s->dag.producers, node)) & ~group && exits & ~reaches[node])
            return false;
    }
    return true;
}

static bool unsafe_groups_are_acyclic(const sketch *s, fp_ids chosen)
{
    uint32_t unsafe[MAX_NODES], count = 0;

    for (uint32_t i = 0; i < chosen.count; i++)
        if (!is_safe(s, members_of(s, chosen.items[i])))
            unsafe[count++] = chosen.items[i];
    return is_acyclic(s, (fp_ids){unsafe, count});
}

/* Tries every packing. `ignoring_cycles` gets the best of all of them. */
static uint64_t brute_force(const sketch *s, uint64_t *ignoring_cycles)
{
    uint32_t chosen[MAX_NODES], depth = 0, covered = 0;
    uint64_t saving = 0, best = 0;

    *ignoring_cycles = 0;
    for (uint32_t id = 0; id < s->offers.count || depth; id++) {
        if (id == s->offers.count) {
            id = chosen[--depth];
            covered ^= members_of(s, id);
            saving -= s->offers.items[id].saving;
        } else if (!(covered & members_of(s, id))) {
            chosen[depth++] = id;
            covered ^= members_of(s, id);
            saving += s->offers.items[id].saving;
            if (saving <= best)
                continue;

            bool acyclic = is_acyclic(s, (fp_ids){chosen, depth});

            assert_int_equal(acyclic, unsafe_groups_are_acyclic(s, (fp_ids){chosen, depth}));
            best = acyclic ? saving : best;
            *ignoring_cycles = saving > *ignoring_cycles ? saving : *ignoring_cycles;
        }
    }
    return best;
}

/* Returns the sum of the prices. */
static uint64_t check_certificate(sketch *s)
{
    uint64_t total;
    fp_prices prices = prices_of(s, &total);

    for (uint32_t id = 0; id < s->offers.count; id++) {
        const fp_offer *offer = &s->offers.items[id];
        uint64_t paid = 0;

        for (uint32_t i = 0; i < offer->member_count; i++)
            paid += prices.of_node[offer->members[i]];
        assert_true(paid >= offer->saving);
    }
    return total;
}

static void single_exit_plans_save_the_sum_of_the_prices(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < GRAPH_COUNT; seed++) {
        sketch s = random_problem(seed, false);
        uint64_t ignoring_cycles, optimum = brute_force(&s, &ignoring_cycles);
        fp_packing packing = checked_pack(&s, FP_PACK_OPTIMAL, 1);

        assert_int_equal(ignoring_cycles, optimum);
        assert_int_equal(check_certificate(&s), optimum);
        assert_int_equal(packing.saving, optimum);
        assert_int_equal(packing.bound, optimum);
        assert_int_equal(packing.steps, 0);
        fp_arena_free(&s.arena);
    }
}

static void mixed_plans_are_optimal_or_know_their_gap(void **state)
{
    uint32_t with_cycles = 0, with_gaps = 0;

    (void)state;
    for (uint64_t seed = 0; seed < GRAPH_COUNT; seed++) {
        sketch s = random_problem(seed, true);
        uint64_t ignoring_cycles, optimum = brute_force(&s, &ignoring_cycles);
        fp_packing exact = checked_pack(&s, FP_PACK_OPTIMAL, UNLIMITED);
        fp_packing greedy = checked_pack(&s, FP_PACK_GREEDY, 0);

        assert_int_equal(exact.saving, optimum);
        assert_int_equal(exact.bound, optimum);
        assert_in_range(optimum, greedy.saving, greedy.bound);
        assert_int_equal(check_certificate(&s), greedy.bound);
        assert_true(checked_pack(&s, FP_PACK_LARGEST, 0).saving <= optimum);
        for (uint32_t budget = 1; budget <= 16; budget *= 4) {
            fp_packing limited = checked_pack(&s, FP_PACK_OPTIMAL, budget);

            assert_in_range(limited.saving, greedy.saving, optimum);
            assert_in_range(limited.bound, optimum, greedy.bound);
            with_gaps += limited.out_of_budget;
        }
        with_cycles += ignoring_cycles > optimum;
        fp_arena_free(&s.arena);
    }
    assert_true(with_cycles > 100);
    assert_true(with_gaps > 100);
}

static void shuffle_offers(sketch *s, uint64_t *seed)
{
    for (uint32_t id = 0; id < s->offers.count; id++) {
        fp_offer offer = s->offers.items[id];
        uint32_t *members = FP_NEW(&s->arena, uint32_t, offer.member_count);
        uint32_t place = random_below(seed, id + 1);

        assert_non_null(members);
        for (uint32_t i = 0; i < offer.member_count; i++) {
            uint32_t at = i ? 1 + random_below(seed, i) : 0;

            members[i] = members[at];
            members[at] = offer.members[i];
        }
        offer.members = members;
        s->offers.items[id] = s->offers.items[place];
        s->offers.items[place] = offer;
    }
}

static void the_order_of_offers_and_members_does_not_matter(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < GRAPH_COUNT; seed++) {
        sketch given = random_problem(seed, true), shuffled = random_problem(seed, true);
        fp_pack_method method = seed % 5 < 3 ? (fp_pack_method)(seed % 5) : FP_PACK_OPTIMAL;
        uint64_t shuffle_seed = seed;

        shuffle_offers(&shuffled, &shuffle_seed);

        fp_packing a = checked_pack(&given, method, seed % 3);
        fp_packing b = checked_pack(&shuffled, method, seed % 3);

        assert_int_equal(a.bound, b.bound);
        assert_int_equal(a.steps, b.steps);
        assert_int_equal(a.chosen.count, b.chosen.count);
        for (uint32_t i = 0; i < a.chosen.count; i++)
            assert_int_equal(members_of(&given, a.chosen.items[i]),
                             members_of(&shuffled, b.chosen.items[i]));
        fp_arena_free(&given.arena);
        fp_arena_free(&shuffled.arena);
    }
}

/* Stretches each node of a problem into a chain of 12, which makes the offers of three or more
 * nodes large and leaves the optimum as it is. */
static sketch stretched(const sketch *small)
{
    enum { LENGTH = 12 };
    sketch s = new_sketch();
    uint32_t ids[MAX_NODES * LENGTH], count;

    for (uint32_t node = 0; node < small->nodes.count; node++) {
        fp_ids producers = fp_list(small->dag.producers, node);

        for (count = 0; count < producers.count; count++)
            ids[count] = producers.items[count] * LENGTH + LENGTH - 1;
        for (uint32_t i = 0; i < LENGTH; i++, count = 1)
            ids[0] = add_node(&s, small->nodes.items[node], (fp_ids){ids, count});
    }
    finish_graph(&s);
    for (uint32_t id = 0; id < small->offers.count; id++) {
        const fp_offer *offer = &small->offers.items[id];

        for (count = 0; count < offer->member_count * LENGTH; count++)
            ids[count] = offer->members[count / LENGTH] * LENGTH + count % LENGTH;
        assert_true(add_offer(&s, offer->saving, (fp_ids){ids, count}));
    }
    return s;
}

static void large_offers_are_weighed_exactly(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < GRAPH_COUNT / 10; seed++) {
        sketch small = random_problem(seed, true), large = stretched(&small);
        uint64_t ignoring_cycles;

        assert_proven(&large, brute_force(&small, &ignoring_cycles));
        fp_arena_free(&small.arena);
        fp_arena_free(&large.arena);
    }
}

static fp_status attempt_pack(const fp_allocator *allocator, void *problem)
{
    fp_arena arena = fp_arena_make(allocator);
    fp_packing packing;
    fp_status status = fp_pack(&arena, problem, &packing, NULL);

    fp_arena_free(&arena);
    return status;
}

static void running_out_of_memory_is_an_error_without_a_leak(void **state)
{
    (void)state;
    for (uint64_t seed = 0, found = 0; found < 4; seed++) {
        sketch small = random_problem(seed, true), large = stretched(&small);
        uint64_t ignoring_cycles;

        if (brute_force(&small, &ignoring_cycles) < ignoring_cycles) {
            fp_packing_problem problems[] = {
                problem_of(&small, FP_PACK_OPTIMAL, 0),
                problem_of(&small, FP_PACK_OPTIMAL, 1),
                problem_of(&small, FP_PACK_GREEDY, 0),
                problem_of(&large, FP_PACK_OPTIMAL, 0),
            };

            for (size_t i = 0; i < FP_COUNT_OF(problems); i++)
                fail_each_allocation(attempt_pack, &problems[i]);
            found++;
        }
        fp_arena_free(&small.arena);
        fp_arena_free(&large.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prices_beat_greedy_on_a_chain),
        cmocka_unit_test(a_fork_goes_to_the_better_branch),
        cmocka_unit_test(convex_groups_that_form_a_cycle_exclude_each_other),
        cmocka_unit_test(ties_go_to_named_then_larger_then_first),
        cmocka_unit_test(nothing_to_choose_is_an_empty_plan),
        cmocka_unit_test(savings_may_fill_64_bits_but_not_more),
        cmocka_unit_test(single_exit_plans_save_the_sum_of_the_prices),
        cmocka_unit_test(mixed_plans_are_optimal_or_know_their_gap),
        cmocka_unit_test(the_order_of_offers_and_members_does_not_matter),
        cmocka_unit_test(large_offers_are_weighed_exactly),
        cmocka_unit_test(running_out_of_memory_is_an_error_without_a_leak),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
