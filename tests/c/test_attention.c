/* What a fused attention or rotary embedding records of the nodes that it replaces. */
#include "plans.h"

#include <math.h>

#include "fusion/patterns/attention/strides.h"
#include "fusion/proposal.h"
#include "ir/operand.h"

#define QKV                                                                                        \
    "input q: f32[1, 4, 3, 8]\ninput k: f32[1, 4, 5, 8]\ninput v: f32[1, 4, 5, 8]\n"               \
    "s = matmul(q, k, trans_b=true)\n"

static const fp_proposal *proposal_of(test_plan *made, const char *text, const char *target)
{
    make_plan(made, text, target);
    assert_int_equal(made->plan.fusions.count, 1);

    const fp_proposal *proposal = made->plan.candidates[made->plan.fusions.items[0]].proposal;

    assert_non_null(proposal);
    return proposal;
}

static const char *operand_name(const test_plan *made, const fp_node *node, uint32_t slot)
{
    return fp_input(made->plan.canonical.model->graph, node, slot)->name;
}

/* Sizes and strides, as pairs. */
static void assert_view(const fp_type *type, int rank, const uint32_t (*axes)[2])
{
    assert_int_equal(type->rank, rank);
    assert_true(type->has_strides);
    for (int axis = 0; axis < rank; axis++) {
        assert_int_equal(type->dims[axis], FP_SMALL(axes[axis][0]));
        assert_int_equal(type->strides[axis], FP_SMALL(axes[axis][1]));
    }
}

static void a_scale_after_the_masks_scales_them_too(void **state)
{
    test_plan made;
    const fp_node *node = &proposal_of(&made,
                                       QKV "input bias: f32[3, 5]\ninput hidden: bool[5]\n"
                                           "a = mul(s, f32(0.5))\n"
                                           "b = sub(a, bias)\n"
                                           "m = where(hidden, f32(-1000.0), b)\n"
                                           "c = div(m, f32(4.0))\n"
                                           "p = softmax(c)\ny = matmul(p, v)\noutput y\n",
                                       NULL)
                               ->nodes->node;
    const fp_attention_params *params = node->params;

    (void)state;
    assert_true(params->scale == 0.125 && params->softcap == 0 && params->floor == -INFINITY);
    assert_false(params->nan_guard);
    assert_int_equal(params->mask_values.count, 2);
    assert_string_equal(operand_name(&made, node, fp_mask_slot(node->op, 0)), "bias");
    assert_true(params->mask_values.items[0] == -0.25);
    assert_string_equal(operand_name(&made, node, fp_mask_slot(node->op, 1)), "hidden");
    assert_true(params->mask_values.items[1] == -250 && params->mask_hides.items[1]);
    free_plan(&made);
}

static void the_cap_the_fill_and_the_guard_are_kept(void **state)
{
    test_plan made;
    const fp_attention_params *params = proposal_of(&made,
                                                    QKV "input kept: bool[3, 5]\n"
                                                        "d = div(s, f32(16.0))\n"
                                                        "h = tanh(d)\n"
                                                        "c = mul(h, f32(-4.0))\n"
                                                        "m = where(kept, c, f32(-inf))\n"
                                                        "p = softmax(m)\n"
                                                        "n = is_nan(p)\n"
                                                        "w = where(n, f32(0.0), p)\n"
                                                        "y = matmul(w, v)\noutput y\n",
                                                    NULL)
                                            ->nodes->node.params;

    (void)state;
    assert_float_equal(params->softcap * tanh(params->scale * 3 / params->softcap),
                       -4 * tanh(3.0 / 16), 1e-6);
    assert_true(params->mask_values.items[0] == -INFINITY && !params->mask_hides.items[0]);
    assert_true(params->nan_guard);
    free_plan(&made);
}

static void strides_stand_for_split_grouped_and_merged_heads(void **state)
{
    test_plan made;
    const fp_fused_node *fused = proposal_of(&made,
                                             "input q: f32[2, 3, 32]\ninput kv: f32[2, 5, 2, 8]\n"
                                             "input mask: f32[8, 1, 5]\n"
                                             "q1 = reshape(q, [2, 3, 4, 8])\n"
                                             "q2 = transpose(q1, perm=[0, 2, 1, 3])\n"
                                             "q3 = reshape(q2, [8, 3, 8])\n"
                                             "k1 = transpose(kv, perm=[0, 2, 1, 3])\n"
                                             "k2 = unsqueeze(k1, [2])\n"
                                             "k3 = expand(k2, [2, 2, 2, 5, 8])\n"
                                             "k4 = reshape(k3, [8, 5, 8])\n"
                                             "v1 = neg(kv)\noutput v1\n"
                                             "v3 = transpose(v1, perm=[0, 2, 1, 3])\n"
                                             "v4 = unsqueeze(v3, [2])\n"
                                             "v5 = tile(v4, [1, 1, 2, 1, 1])\n"
                                             "v6 = reshape(v5, [8, 5, 8])\n"
                                             "s = matmul(q3, k4, trans_b=true)\n"
                                             "m = add(s, mask)\n"
                                             "p = softmax(m)\n"
                                             "o = matmul(p, v6)\n"
                                             "o1 = reshape(o, [2, 4, 3, 8])\n"
                                             "y = transpose(o1, perm=[2, 0, 1, 3])\noutput y\n",
                                             NULL)
                                     ->nodes;

    (void)state;
    assert_view(fused->types[0], 4, (const uint32_t[][2]){{2, 96}, {4, 8}, {3, 32}, {8, 1}});
    for (int slot = 1; slot <= 2; slot++)
        assert_view(fused->types[slot], 4, (const uint32_t[][2]){{2, 80}, {2, 8}, {5, 16}, {8, 1}});
    assert_view(fused->types[3], 4, (const uint32_t[][2]){{2, 20}, {4, 5}, {1, 0}, {5, 1}});
    assert_view(fused->types[4], 4, (const uint32_t[][2]){{2, 32}, {4, 8}, {3, 64}, {8, 1}});
    free_plan(&made);
}

static void scaled_scores_read_the_bare_operands(void **state)
{
    test_plan made;
    const fp_proposal *proposal =
        proposal_of(&made,
                    "input q: f32[8, 64]\ninput k: f32[64, 8]\n"
                    "a = mul(f32(3.0), q)\nb = div(k, f32(4.0))\ny = matmul(a, b)\noutput y\n",
                    TARGET_WITH("\"scale_scores\": {}"));

    (void)state;
    assert_int_equal(proposal->node_count, 2);
    assert_string_equal(operand_name(&made, &proposal->nodes[0].node, 0), "q");
    assert_string_equal(operand_name(&made, &proposal->nodes[0].node, 1), "k");
    free_plan(&made);
}

static void a_rope_reads_one_entry_for_each_pair(void **state)
{
    test_plan made;
    const fp_fused_node *fused =
        proposal_of(&made,
                    "input x: f32[3, 6]\ninput angles: f32[3, 2, 1]\n"
                    "twice = tile(angles, [1, 1, 2])\ne = reshape(twice, [3, 4])\n"
                    "c = cos(e)\ns = sin(e)\n"
                    "z = slice(x, [0], [4], [1])\nrest = slice(x, [-2], [6], [1])\n"
                    "pairs = reshape(z, [3, 2, 2])\na, b = split(pairs, [1, 1], axis=2)\n"
                    "n = neg(b)\nj = concat(n, a, axis=2)\nt = reshape(j, [3, 4])\n"
                    "p = mul(z, c)\nq = mul(t, s)\no = add(p, q)\n"
                    "y = concat(o, rest, axis=1)\noutput y\n",
                    TARGET_WITH("\"rope\": {}"))
            ->nodes;
    const fp_rope_params *params = fused->node.params;

    (void)state;
    assert_true(params->interleaved);
    assert_int_equal(params->rotary_embedding_dim, 4);
    assert_string_equal(operand_name(&made, &fused->node, 0), "x");
    assert_string_equal(operand_name(&made, &fused->node, 2), "s");
    assert_view(fused->types[2], 2, (const uint32_t[][2]){{3, 4}, {2, 2}});
    free_plan(&made);
}

/* ---- Strides against moving the elements ----------------------------------------------------- */

enum { RANK = 3, ELEMENTS = 72 };

static fp_type random_shape(uint64_t *seed, uint32_t sizes[RANK])
{
    static const uint32_t factors[] = {2, 2, 2, 3, 3};
    fp_type type = fp_tensor_type(FP_DTYPE_F32, RANK, NULL);

    for (int axis = 0; axis < RANK; axis++)
        sizes[axis] = 1;
    for (size_t i = 0; i < FP_COUNT_OF(factors); i++)
        sizes[random_below(seed, RANK)] *= factors[i];
    for (int axis = 0; axis < RANK; axis++)
        type.dims[axis] = FP_SMALL(sizes[axis]);
    return type;
}

/* Reshapes and transposes at random: `offsets` by moving them, and `loops` by the code on test. */
static bool shuffle(fp_exprs *x, uint64_t *seed, fp_traversal *loops, uint32_t offsets[ELEMENTS])
{
    uint32_t sizes[RANK], moved[ELEMENTS];
    fp_type from = random_shape(seed, sizes), to = from;
    uint32_t strides[RANK] = {sizes[1] * sizes[2], sizes[2], 1};
    int first = (int)random_below(seed, RANK), turn = 1 + (int)random_below(seed, 2);
    int perm[RANK] = {first, (first + turn) % RANK, (first + 2 * turn) % RANK};

    for (uint32_t i = 0; i < ELEMENTS; i++) {
        uint32_t source = 0, rest = i;

        for (int axis = RANK; axis-- > 0; rest /= sizes[perm[axis]])
            source += rest % sizes[perm[axis]] * strides[perm[axis]];
        moved[i] = offsets[source];
    }
    for (uint32_t i = 0; i < ELEMENTS; i++)
        offsets[i] = moved[i];
    for (int axis = 0; axis < RANK; axis++)
        to.dims[axis] = from.dims[perm[axis]];
    return fp_rearrange(x, loops, &from, perm, &to);
}

static uint64_t offset_of(const fp_exprs *x, const fp_traversal *loops, uint64_t index)
{
    uint64_t offset = 0, size = 1, stride = 0;

    for (int i = 0; i < loops->count; i++, index /= size) {
        assert_true(fp_as_count(x, loops->runs[i].size, &size) && size > 0);
        assert_true(fp_as_count(x, loops->runs[i].stride, &stride));
        offset += index % size * stride;
    }
    return offset;
}

static void loops_visit_the_elements_where_they_lie(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_exprs *x = fp_exprs_create(&arena);
    uint64_t seed = 21;
    int proven = 0;

    (void)state;
    for (int round = 0; round < 500; round++) {
        uint32_t sizes[RANK], offsets[ELEMENTS];
        fp_type start = random_shape(&seed, sizes);
        fp_traversal loops = fp_traversal_of(x, &start);

        for (uint32_t i = 0; i < ELEMENTS; i++)
            offsets[i] = i;
        for (int step = 0; step < 3 && shuffle(x, &seed, &loops, offsets); step++) {
            for (uint32_t i = 0; i < ELEMENTS; i++)
                assert_int_equal(offset_of(x, &loops, i), offsets[i]);
            proven += step > 0;
        }
    }
    assert_true(proven > 100);
    fp_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scale_after_the_masks_scales_them_too),
        cmocka_unit_test(the_cap_the_fill_and_the_guard_are_kept),
        cmocka_unit_test(strides_stand_for_split_grouped_and_merged_heads),
        cmocka_unit_test(scaled_scores_read_the_bare_operands),
        cmocka_unit_test(a_rope_reads_one_entry_for_each_pair),
        cmocka_unit_test(loops_visit_the_elements_where_they_lie),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
