/* Selection on large graphs with dense offers. It counts steps and bytes, never seconds. */
#include "offers.h"

#include <malloc.h>
#include <stdlib.h>

/* Patterns wait for the graph to be finished: each is a count, then its members. */
typedef struct {
    sketch s;
    uint64_t seed;
    fp_id_vec patterns;
} builder;

typedef void family(builder *b, uint32_t size);

static uint32_t op_of(builder *b, bool is_opaque, fp_ids producers)
{
    return add_node(&b->s, (sketch_node){10 + random_below(&b->seed, 400), is_opaque}, producers);
}

#define OP(...) op_of(b, false, IDS(__VA_ARGS__))
#define OPAQUE(...) op_of(b, true, IDS(__VA_ARGS__))

static void pattern(builder *b, fp_ids members)
{
    assert_ok(FP_PUSH(&b->s.arena, &b->patterns, members.count));
    for (uint32_t i = 0; i < members.count; i++)
        assert_ok(FP_PUSH(&b->s.arena, &b->patterns, members.items[i]));
}

/* A pattern of one node, if not FP_NONE, and those from `first` to the latest. */
static void pattern_since(builder *b, uint32_t extra, uint32_t first)
{
    uint32_t members[32] = {extra}, count = extra != FP_NONE;

    for (uint32_t node = first; node < b->s.nodes.count; node++)
        members[count++] = node;
    pattern(b, (fp_ids){members, count});
}

static sketch build(family *fill, uint32_t size, uint64_t seed)
{
    builder b = {new_sketch(), seed};

    fill(&b, size);
    finish_graph(&b.s);
    add_generic_offers(&b.s);
    for (uint32_t at = 0; at < b.patterns.count; at += 1 + b.patterns.items[at])
        add_priced_offer(&b.s, (fp_ids){&b.patterns.items[at + 1], b.patterns.items[at]});
    return b.s;
}

static uint32_t layer_norm(builder *b, uint32_t x)
{
    uint32_t mean = OP(x), centred = OP(x, mean);
    uint32_t deviation = OP(OP(OP(OP(centred))));
    uint32_t result = OP(OP(OP(centred, deviation)));

    pattern_since(b, FP_NONE, mean);
    pattern_since(b, x, mean);
    return result;
}

/* Returns the bias's Add, which follows the matmul and the transpose of its weight. */
static uint32_t linear(builder *b, uint32_t x)
{
    uint32_t weight = OP(FP_NONE), product = OPAQUE(x, weight), sum = OP(product);

    pattern(b, IDS(weight, product));
    pattern(b, IDS(product, sum));
    pattern(b, IDS(weight, product, sum));
    return sum;
}

static void siblings(builder *b, uint32_t p, uint32_t q)
{
    pattern(b, IDS(p - 1, q - 1));
    pattern(b, IDS(p - 1, p, q - 1, q));
}

static uint32_t add_residual(builder *b, uint32_t x, uint32_t branch)
{
    uint32_t sum = linear(b, branch), result = OP(x, sum);

    pattern(b, IDS(sum - 1, sum, result));
    return result;
}

static uint32_t rope(builder *b, uint32_t x, uint32_t cosine, uint32_t sine)
{
    uint32_t low = OP(x), high = OP(OP(x));
    uint32_t turned = OP(OP(low, high), sine), kept = OP(x, cosine), result = OP(kept, turned);

    pattern_since(b, FP_NONE, low);
    return result;
}

static uint32_t cached(builder *b, uint32_t x)
{
    uint32_t cache = OP(x);

    b->s.nodes.items[cache].is_output = true;
    return cache;
}

static uint32_t attention(builder *b, uint32_t x, uint32_t cosine, uint32_t sine, uint32_t mask)
{
    uint32_t q = linear(b, x), k = linear(b, x), v = linear(b, x);

    siblings(b, q, k);
    siblings(b, q, v);
    siblings(b, k, v);
    pattern(b, IDS(q - 1, k - 1, v - 1));
    pattern(b, IDS(q - 1, q, k - 1, k, v - 1, v));
    cosine = OP(cosine);
    sine = OP(sine);
    q = rope(b, OP(OP(q)), cosine, sine);
    k = cached(b, rope(b, OP(OP(k)), cosine, sine));
    v = cached(b, OP(OP(v)));

    uint32_t first = b->s.nodes.count;

    k = OP(OP(OP(OP(OP(k)))));
    v = OP(OP(OP(v)));

    uint32_t scores = OPAQUE(OP(q), k), weights = OP(OP(scores, OP(mask)));

    pattern_since(b, FP_NONE, scores);
    OPAQUE(OP(weights, OP(weights)), v);
    pattern_since(b, FP_NONE, first);
    OP(OP(b->s.nodes.count - 1));
    pattern_since(b, FP_NONE, first);
    return b->s.nodes.count - 1;
}

static uint32_t gated_mlp(builder *b, uint32_t x)
{
    uint32_t up = linear(b, x), gate = linear(b, x);
    uint32_t silu = OP(gate, OP(gate));

    siblings(b, up, gate);
    pattern_since(b, FP_NONE, gate - 1);
    return OP(up, silu);
}

static void transformer(builder *b, uint32_t layer_count)
{
    uint32_t angles = OP(OP(OP(FP_NONE))), cosine = OP(OP(angles)), sine = OP(OP(angles));
    uint32_t mask = OP(OP(OP(FP_NONE))), x = OP(OPAQUE(FP_NONE));

    for (uint32_t layer = 0; layer < layer_count; layer++) {
        x = add_residual(b, x, attention(b, layer_norm(b, x), cosine, sine, mask));
        x = add_residual(b, x, gated_mlp(b, layer_norm(b, x)));
    }
    layer_norm(b, x);
}

/* Every layer has siblings, weight transposes, an output, and a sum that its norm also writes. */
static void residual_stream(builder *b, uint32_t layer_count)
{
    for (uint32_t layer = 0, x = OP(FP_NONE); layer < layer_count; layer++) {
        uint32_t normed = OP(x), up = linear(b, normed), gate = linear(b, normed);

        siblings(b, up, gate);
        cached(b, x);
        x = add_residual(b, x, OP(up, gate));
    }
}

/* One fork at its start draws the whole chain, with its maximal group, into the core. */
static void forked_chain(builder *b, uint32_t length)
{
    uint32_t x = OP(FP_NONE);

    OP(x);
    OP(x);
    for (uint32_t i = 0; i < length; i++)
        x = OP(x);
}

static void chain_with_outputs(builder *b, uint32_t length)
{
    for (uint32_t i = 0, x = FP_NONE; i < length; i++)
        x = i % 5 ? OP(x) : cached(b, x);
}

static void forked_tree(builder *b, uint32_t leaf_count)
{
    uint32_t first = OP(FP_NONE) + 3;

    OP(0);
    OP(0);
    for (uint32_t i = 0; i < leaf_count; i++)
        OP(i ? FP_NONE : 0);
    for (uint32_t node = first; node + 1 < b->s.nodes.count; node += 2)
        OP(node, node + 1);
}

static void fan(builder *b, uint32_t width)
{
    uint32_t hub = OP(FP_NONE);

    for (uint32_t i = 0; i < width; i++)
        OP(OP(hub));
}

/* Branches that are summed one after another, with matmuls in between. */
static void summed_fan(builder *b, uint32_t width)
{
    uint32_t hub = OP(FP_NONE), sum = FP_NONE;

    for (uint32_t i = 0; i < width; i++)
        sum = i % 4 ? OP(sum, OP(hub)) : OPAQUE(sum);
}

static void random_graph(builder *b, uint32_t node_count, uint32_t reach)
{
    OP(FP_NONE);
    for (uint32_t node = 1; node < node_count; node++) {
        uint32_t window = node < reach ? node : reach;
        uint32_t first = node - 1 - random_below(&b->seed, window);
        uint32_t second = node - 1 - random_below(&b->seed, window);

        op_of(b, random_below(&b->seed, 8) == 0,
              IDS(first, random_below(&b->seed, 2) ? second : FP_NONE));
    }
}

static void narrow_random_graph(builder *b, uint32_t node_count)
{
    random_graph(b, node_count, 4);
}

static void wide_random_graph(builder *b, uint32_t node_count)
{
    random_graph(b, node_count, 200);
}

/* Returns the steps that each offer took. */
static double assert_solved(family *fill, uint32_t size, uint64_t seed)
{
    sketch s = build(fill, size, seed);
    fp_packing packing = checked_pack(&s, FP_PACK_OPTIMAL, 0);
    double steps = (double)packing.steps / s.offers.count;

    assert_int_equal(packing.saving, packing.bound);
    assert_true(checked_pack(&s, FP_PACK_GREEDY, 0).saving <= packing.saving);
    assert_true(checked_pack(&s, FP_PACK_LARGEST, 0).saving <= packing.saving);
    fp_arena_free(&s.arena);
    return steps;
}

static void transformers_are_solved_in_linear_steps(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 36; seed++)
        assert_true(assert_solved(transformer, 1 + seed % 12, seed) < 256);
    for (uint32_t layer_count = 10; layer_count <= 1000; layer_count *= 10)
        assert_in_range(assert_solved(transformer, layer_count, 1), 1, 128);
}

static void long_residual_streams_are_solved_in_linear_steps(void **state)
{
    (void)state;
    for (uint32_t layer_count = 10; layer_count <= 10000; layer_count *= 10)
        assert_in_range(100 * assert_solved(residual_stream, layer_count, 1), 1, 1600);
}

static void chains_trees_and_fans_take_few_steps(void **state)
{
    family *const families[] = {forked_chain, chain_with_outputs, forked_tree, fan, summed_fan};

    (void)state;
    for (size_t i = 0; i < FP_COUNT_OF(families); i++)
        for (uint32_t size = 200; size <= 20000; size *= 10)
            assert_true(assert_solved(families[i], size, size) < 16);
}

static void narrow_random_graphs_are_solved(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 10; seed++)
        assert_true(assert_solved(narrow_random_graph, 3000, seed) < 128);
}

static void a_graph_too_wide_to_solve_gets_a_good_plan_and_a_close_bound(void **state)
{
    sketch s = build(wide_random_graph, 10000, 1);
    fp_packing packing = checked_pack(&s, FP_PACK_OPTIMAL, 0);
    fp_packing greedy = checked_pack(&s, FP_PACK_GREEDY, 0);

    (void)state;
    assert_true(packing.out_of_budget);
    assert_true(packing.saving > greedy.saving + greedy.saving / 50);
    assert_true(packing.bound - packing.saving < packing.bound / 20);
    assert_true(packing.bound - packing.saving < (greedy.bound - greedy.saving) / 3);
    fp_arena_free(&s.arena);
}

static void a_small_budget_brackets_the_optimum(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 10; seed++) {
        sketch s = seed % 2 ? build(transformer, 3, seed) : build(narrow_random_graph, 500, seed);
        uint64_t optimum = checked_pack(&s, FP_PACK_OPTIMAL, 0).saving;

        assert_true(checked_pack(&s, FP_PACK_OPTIMAL, 1).out_of_budget);
        for (uint32_t budget = 1; budget <= 32; budget *= 2) {
            fp_packing packing = checked_pack(&s, FP_PACK_OPTIMAL, budget);

            assert_in_range(optimum, packing.saving, packing.bound);
            assert_true(packing.bound - packing.saving < optimum / 20);
        }
        fp_arena_free(&s.arena);
    }
}

typedef struct {
    size_t live, peak;
} meter;

static void *metered_resize(void *context, void *block, size_t size)
{
    meter *m = context;

    m->live -= malloc_usable_size(block);
    if (size == 0) {
        free(block);
        return NULL;
    }
    block = realloc(block, size);
    m->live += malloc_usable_size(block);
    m->peak = m->live > m->peak ? m->live : m->peak;
    return block;
}

static void memory_stays_in_proportion(void **state)
{
    sketch sketches[] = {build(transformer, 200, 1), build(forked_chain, 20000, 1),
                         build(fan, 10000, 1), build(wide_random_graph, 20000, 1)};

    (void)state;
    for (size_t i = 0; i < FP_COUNT_OF(sketches); i++) {
        meter m = {0};
        fp_arena arena = fp_arena_make(&(fp_allocator){metered_resize, &m});
        fp_packing_problem problem = problem_of(&sketches[i], FP_PACK_OPTIMAL, 0);
        fp_packing packing;

        assert_ok(fp_pack(&arena, &problem, &packing, NULL));
        assert_in_range(m.peak, 1, 400 * problem.dag.node_count + 12 * problem.offer_count);
        fp_arena_free(&arena);
        fp_arena_free(&sketches[i].arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transformers_are_solved_in_linear_steps),
        cmocka_unit_test(long_residual_streams_are_solved_in_linear_steps),
        cmocka_unit_test(chains_trees_and_fans_take_few_steps),
        cmocka_unit_test(narrow_random_graphs_are_solved),
        cmocka_unit_test(a_graph_too_wide_to_solve_gets_a_good_plan_and_a_close_bound),
        cmocka_unit_test(a_small_budget_brackets_the_optimum),
        cmocka_unit_test(memory_stays_in_proportion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
