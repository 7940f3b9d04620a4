/* What holds of every plan, on seeded random graphs. */
#include "plans.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fusion/state.h"

enum { MAX_NODES = 40, INPUT_COUNT = 2, GRAPH_COUNT = 150, MAX_BRUTE_NODES = 8 };

/* $a and $b are operands. The forms up to ELEMENTWISE_FORMS are elementwise. */
static const char *const forms[] = {
    "relu($a)",       "tanh($a)",    "sigmoid($a)",   "exp($a)",       "add($a, $b)",
    "mul($a, $b)",    "sub($a, $b)", "add($a, bias)", "matmul($a, w)", "matmul($a, v)",
    "matmul($a, $b)", "softmax($a)", "transpose($a)",
};
enum { ELEMENTWISE_FORMS = 8 };

static const char *const targets[] = {
    NULL,
    TARGET_WITH("\"generic\": {\"max_nodes\": 3, \"efficiency\": 0.7}, \"matmul_bias\": {}, "
                "\"matmul_residual\": {}, \"sibling_matmuls\": {}, \"silu\": {}"),
};

/* Values are numbered with the inputs first. */
typedef struct {
    uint32_t count;
    struct {
        uint32_t form, operands[2];
        bool is_output;
    } nodes[MAX_NODES];
} recipe;

static recipe random_recipe(uint64_t *seed, uint32_t count, uint32_t form_count)
{
    recipe r = {count};
    uint32_t reach = 2 + random_below(seed, 6);

    for (uint32_t n = 0; n < count; n++) {
        uint32_t values = INPUT_COUNT + n;

        r.nodes[n].form = random_below(seed, form_count);
        r.nodes[n].is_output = true;
        for (int slot = 0; slot < (strstr(forms[r.nodes[n].form], "$b") ? 2 : 1); slot++) {
            uint32_t value = values - 1 - random_below(seed, reach < values ? reach : values);

            r.nodes[n].operands[slot] = value;
            if (value >= INPUT_COUNT)
                r.nodes[value - INPUT_COUNT].is_output = random_below(seed, 10) == 0;
        }
    }
    return r;
}

/* With a seed, the nodes are listed in another order and under other names. */
static const char *spell(fp_arena *arena, const recipe *r, uint64_t *seed)
{
    uint32_t order[MAX_NODES] = {0}, names[INPUT_COUNT + MAX_NODES] = {0, 1};
    fp_text text = {.arena = arena};

    for (uint32_t n = 0; n < r->count; n++) {
        uint32_t other = seed ? random_below(seed, n + 1) : n;

        order[n] = order[other];
        order[other] = n;
    }
    for (uint32_t n = 0; n < r->count; n++)
        names[INPUT_COUNT + order[n]] = INPUT_COUNT + n;
    fp_text_add(&text, "fuseplan 1\ninput x0: f32[32, 32]\ninput x1: f32[32, 32]\n"
                       "weight w: f32[32, 32]\nweight v: f32[32, 32]\nweight bias: f32[32]\n");
    for (uint32_t n = 0; n < r->count; n++) {
        fp_text_format(&text, "x%u = ", names[INPUT_COUNT + order[n]]);
        for (const char *c = forms[r->nodes[order[n]].form]; *c; c++) {
            if (*c == '$')
                fp_text_format(&text, "x%u", names[r->nodes[order[n]].operands[*++c - 'a']]);
            else
                fp_text_append(&text, c, 1);
        }
        fp_text_add(&text, "\n");
    }
    for (uint32_t n = 0; n < r->count; n++)
        if (r->nodes[n].is_output)
            fp_text_format(&text, "output x%u\n", names[INPUT_COUNT + n]);
    return fp_text_string(&text);
}

static void plan_recipe(test_plan *made, const recipe *r, uint64_t *shuffle, const char *target,
                        fp_plan_settings settings)
{
    fp_arena arena = fp_arena_make(NULL);

    try_plan(made, spell(&arena, r, shuffle), target, settings);
    fp_arena_free(&arena);
    assert_ok(made->status);
}

/* Whether the kernels can run in some order. kernel_of[n] has a bit for each node fused with n. */
static bool can_run(const fp_graph *graph, const uint64_t *kernel_of)
{
    uint64_t needs[MAX_NODES] = {0}, done = 0;
    uint32_t count = graph->nodes.count;

    for (uint32_t n = 0; n < count; n++)
        for (uint32_t i = 0; i < fp_predecessor_count(&graph->nodes.items[n]); i++) {
            uint32_t producer = fp_predecessor(graph, &graph->nodes.items[n], i);

            if (producer != FP_NONE)
                needs[__builtin_ctzll(kernel_of[n])] |= 1ULL << producer & ~kernel_of[n];
        }
    for (uint32_t sweep = 0; sweep < count; sweep++)
        for (uint32_t n = 0; n < count; n++)
            if (!(needs[__builtin_ctzll(kernel_of[n])] & ~done))
                done |= kernel_of[n];
    return done == (1ULL << count) - 1;
}

static void set_kernel(uint64_t *kernel_of, uint64_t members)
{
    for (uint64_t rest = members; rest; rest &= rest - 1)
        kernel_of[__builtin_ctzll(rest)] = members;
}

/* A group that is not convex would need itself, so it could not run either. */
static void assert_sound(const fp_fusion_plan *plan)
{
    const fp_graph *graph = plan->canonical.model->graph;
    uint64_t kernel_of[MAX_NODES], fused = 0, time = plan->before.price.time_ps;

    for (uint32_t n = 0; n < MAX_NODES; n++)
        kernel_of[n] = 1ULL << n;
    for (uint32_t f = 0; f < plan->fusions.count; f++) {
        const fp_candidate *fusion = &plan->candidates[plan->fusions.items[f]];
        uint64_t members = 0;

        for (uint32_t m = 0; m < fusion->member_count; m++)
            members |= 1ULL << fusion->members[m];
        assert_int_equal(members & fused, 0);
        fused |= members;
        set_kernel(kernel_of, members);
        time += fusion->fused.time_ps - fp_candidate_parts(plan, fusion).time_ps;
    }
    assert_true(can_run(graph, kernel_of));
    assert_int_equal(plan->after.price.time_ps, time);
}

/* Canonical nodes are numbered by the data flow alone, so two plans can be compared by them. */
static void assert_same(const fp_fusion_plan *a, test_plan *other)
{
    const fp_fusion_plan *b = &other->plan;

    assert_memory_equal(&a->after.price, &b->after.price, sizeof a->after.price);
    assert_int_equal(a->candidate_count, b->candidate_count);
    assert_int_equal(a->fusions.count, b->fusions.count);
    for (uint32_t f = 0; f < a->fusions.count; f++) {
        const fp_candidate *p = &a->candidates[a->fusions.items[f]];
        const fp_candidate *q = &b->candidates[b->fusions.items[f]];

        assert_string_equal(p->kind, q->kind);
        assert_int_equal(p->member_count, q->member_count);
        assert_memory_equal(p->members, q->members, p->member_count * sizeof *p->members);
    }
    free_plan(other);
}

static void every_strategy_is_sound_and_none_beats_optimal(void **state)
{
    uint64_t seed = 1;
    uint32_t beaten = 0;

    (void)state;
    for (int i = 0; i < GRAPH_COUNT; i++) {
        recipe r = random_recipe(&seed, 4 + random_below(&seed, MAX_NODES - 3), FP_COUNT_OF(forms));
        test_plan best, other;

        plan_recipe(&best, &r, NULL, targets[i % 2], (fp_plan_settings){0});
        assert_sound(&best.plan);
        assert_true(best.plan.lower_bound_ps <= best.plan.after.price.time_ps);
        for (int all = 0; all < 2; all++) {
            plan_recipe(&other, &r, NULL, targets[i % 2],
                        (fp_plan_settings){.strategy = all ? FP_SELECT_ALL : FP_SELECT_GREEDY});
            assert_sound(&other.plan);
            assert_true(best.plan.after.price.time_ps <= other.plan.after.price.time_ps);
            beaten += best.plan.after.price.time_ps < other.plan.after.price.time_ps;
            free_plan(&other);
        }
        free_plan(&best);
    }
    assert_true(beaten > GRAPH_COUNT / 4);
}

static void remove_cache(const char *directory)
{
    char path[64];

    for (int lock = 0; lock < 2; lock++) {
        snprintf(path, sizeof path, "%s/prices%s", directory, lock ? ".lock" : "");
        unlink(path);
    }
    assert_int_equal(rmdir(directory), 0);
}

static void the_memo_names_and_order_change_no_plan(void **state)
{
    char cache[] = "/tmp/fuseplan-test-XXXXXX";
    uint64_t seed = 2;

    (void)state;
    assert_non_null(mkdtemp(cache));
    for (int i = 0; i < GRAPH_COUNT / 2; i++) {
        recipe r = random_recipe(&seed, 4 + random_below(&seed, MAX_NODES - 3), FP_COUNT_OF(forms));
        const char *target = targets[i % 2];
        test_plan plain, other;

        plan_recipe(&plain, &r, NULL, target, (fp_plan_settings){0});
        plan_recipe(&other, &r, NULL, target, (fp_plan_settings){.no_memo = true});
        assert_same(&plain.plan, &other);
        plan_recipe(&other, &r, &seed, target, (fp_plan_settings){0});
        assert_same(&plain.plan, &other);
        for (int warm = 0; warm < 2; warm++) {
            plan_recipe(&other, &r, NULL, target, (fp_plan_settings){.cache_directory = cache});
            assert_true(!warm || other.plan.memo_misses == 0);
            assert_same(&plain.plan, &other);
        }
        free_plan(&plain);
    }
    remove_cache(cache);
}

/* ---- Against every connected group ----------------------------------------------------------- */

typedef struct {
    const fp_graph *graph;
    uint64_t savings[1 << MAX_BRUTE_NODES]; /* by set of nodes; 0 unless it can be a fusion */
    uint64_t kernel_of[MAX_NODES];
} brute_force;

static bool is_connected(const fp_dag *dag, uint32_t set)
{
    uint32_t reached = set & -set;

    for (uint32_t sweep = 0; sweep < dag->node_count; sweep++)
        for (uint32_t n = 0; n < dag->node_count; n++)
            for (uint32_t i = 0; i < fp_list(dag->producers, n).count; i++) {
                uint32_t edge = 1U << n | 1U << fp_list(dag->producers, n).items[i];

                reached |= (edge & reached) && !(edge & ~set) ? edge : 0;
            }
    return reached == set;
}

static uint64_t saving_of_set(const fp_fusion_plan *plan, uint32_t set)
{
    uint32_t members[MAX_BRUTE_NODES], count = 0;
    fp_candidate candidate;

    for (uint32_t n = MAX_BRUTE_NODES; n-- > 0;)
        if (set >> n & 1)
            members[count++] = n;
    if (count < 2 || !is_connected(&plan->planner->flow.dag, set))
        return 0;
    fp_arena arena = fp_arena_make(NULL);
    fp_planner *planner;

    assert_ok(fp_reopen_planner(plan, &arena, &planner));
    assert_ok(fp_assess_set(planner, (fp_ids){members, count}, &candidate));
    fp_arena_free(&arena);

    uint64_t parts = fp_candidate_parts(plan, &candidate).time_ps;

    return candidate.priced && parts > candidate.fused.time_ps ? parts - candidate.fused.time_ps
                                                               : 0;
}

/* The best total over the partitions of `left`; negative if none can run. */
static int64_t best_saving(brute_force *b, uint32_t left)
{
    int64_t best = INT64_MIN;

    if (left == 0)
        return can_run(b->graph, b->kernel_of) ? 0 : best;
    for (uint32_t set = left; set; set = (set - 1) & left) {
        if (!(set & left & -left) || (!b->savings[set] && (set & (set - 1))))
            continue;
        set_kernel(b->kernel_of, set);

        int64_t total = best_saving(b, left & ~set) + (int64_t)b->savings[set];

        best = total > best ? total : best;
    }
    return best;
}

/* The planner's time over the least that any plan could take, summed over many graphs. */
static double loss_to_brute_force(const char *target)
{
    uint64_t seed = 3, planned = 0, least = 0;

    for (int i = 0; i < GRAPH_COUNT; i++) {
        recipe r = random_recipe(&seed, MAX_BRUTE_NODES, ELEMENTWISE_FORMS);
        test_plan made;

        plan_recipe(&made, &r, NULL, target, (fp_plan_settings){0});

        brute_force b = {made.plan.canonical.model->graph};
        uint32_t all = (1U << b.graph->nodes.count) - 1;

        for (uint32_t set = 1; set <= all; set++)
            b.savings[set] = saving_of_set(&made.plan, set);

        uint64_t time = made.plan.before.price.time_ps - (uint64_t)best_saving(&b, all);

        assert_true(time <= made.plan.after.price.time_ps);
        planned += made.plan.after.price.time_ps;
        least += time;
        free_plan(&made);
    }
    return (double)planned / (double)least;
}

static void the_listed_groups_come_close_to_all_groups(void **state)
{
    (void)state;
    assert_true(loss_to_brute_force(targets[0]) < 1.001);
    assert_true(loss_to_brute_force(targets[1]) < 1.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_strategy_is_sound_and_none_beats_optimal),
        cmocka_unit_test(the_memo_names_and_order_change_no_plan),
        cmocka_unit_test(the_listed_groups_come_close_to_all_groups),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
