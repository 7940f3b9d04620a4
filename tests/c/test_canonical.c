#include "support.h"

#include "passes/canonicalise.h"

/* "op(its originals' titles)" for each canonical node, in order. */
static void assert_canonical(const char *text, const char *expected)
{
    fp_model *model = inferred_model(text);
    fp_canonical canonical;

    assert_ok(fp_canonicalise(model, &canonical));

    const fp_graph *graph = canonical.model->graph;
    fp_text out = {.arena = &canonical.model->arena};

    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        fp_ids originals = fp_list(canonical.originals, n);

        fp_text_format(&out, "%s%s", n ? " " : "", fp_ops[graph->nodes.items[n].op].name);
        for (uint32_t i = 0; i < originals.count; i++)
            fp_text_format(&out, "%s%s", i ? " " : "(",
                           fp_node_title(model->graph, originals.items[i]));
        fp_text_add(&out, ")");
    }
    assert_string_equal(fp_text_string(&out), expected);
    fp_model_release(canonical.model);
    fp_model_release(model);
}

#define WITH_X(body) "fuseplan 1\ninput x: f32[b, 4, s, 8]\n" body

static void sizes_constants_no_ops_and_dead_nodes_vanish(void **state)
{
    (void)state;
    assert_canonical(WITH_X("weight w: f32[8]\n"
                            "a = exp(x)\n"
                            "size = shape(a)\n"
                            "same = reshape(a, size)\n"
                            "kept = cast(same, to=f32)\n"
                            "off = dropout(kept)\n"
                            "folded = sqrt(w)\n"
                            "dead = neg(a)\n"
                            "y = mul(off, folded)\n"
                            "output y\n"),
                     "exp(a) mul(y)");
}

static void a_size_that_depends_on_data_keeps_its_edge(void **state)
{
    (void)state;
    assert_canonical(WITH_X("found = non_zero(x)\n"
                            "size = shape(found)\n"
                            "y = full(size)\n"
                            "output y\n"),
                     "non_zero(found) shape(size) full(y)");
}

static void equal_nodes_merge_but_random_ones_do_not(void **state)
{
    (void)state;
    assert_canonical(WITH_X("a = mul(x, 2.0)\nc = mul(x, 2.0)\ny = add(a, c)\noutput y\n"),
                     "mul(a c) add(y)");
    assert_canonical(WITH_X("a = add(x, 0.0)\nc = add(x, -0.0)\ny = add(a, c)\noutput y\n"),
                     "add(a) add(c) add(y)");
    assert_canonical(WITH_X("a = random_uniform_like(x)\nc = random_uniform_like(x)\n"
                            "y = add(a, c)\noutput y\n"),
                     "random_uniform_like(a) random_uniform_like(c) add(y)");
}

static void nothing_merges_around_a_mutation(void **state)
{
    (void)state;
    assert_canonical(WITH_X("a = exp(x)\nc = exp(x)\nm = relu!(a)\ny = add(m, c)\noutput y\n"),
                     "exp(a) relu(m) exp(c) add(y)");
}

static void layout_chains_compose(void **state)
{
    (void)state;
    assert_canonical(WITH_X("u = unsqueeze(x, [0])\ny = reshape(u, [-1, 8])\noutput y\n"),
                     "reshape(u y)");
    assert_canonical(WITH_X("t = transpose(x, perm=[0, 2, 1, 3])\n"
                            "back = transpose(t, perm=[0, 2, 1, 3])\ny = exp(back)\noutput y\n"),
                     "exp(y)");
    assert_canonical("fuseplan 1\ninput x: f32[2, 5, 4, 8]\n"
                     "heads = transpose(x, perm=[0, 2, 1, 3])\n"
                     "flat = reshape(heads, [8, 5, 8])\n"
                     "t = transpose(flat, perm=[0, 2, 1])\n"
                     "y = reshape(t, [2, 4, 8, 5])\noutput y\n",
                     "transpose(heads flat t y)");
}

static void a_reversal_or_a_square_transpose_is_no_identity(void **state)
{
    (void)state;
    assert_canonical("fuseplan 1\ninput x: f32[4, 4]\nt = transpose(x)\n"
                     "y = slice(t, [-1], [-9], [0], [-1])\noutput y\n",
                     "transpose(t) slice(y)");
}

static void the_order_ignores_the_listing(void **state)
{
    static const char expected[] = "exp(a) neg(c) abs(d) add(y)";

    (void)state;
    assert_canonical(WITH_X("d = abs(x)\na = exp(x)\nc = neg(a)\ny = add(c, d)\noutput y\n"),
                     expected);
    assert_canonical(WITH_X("y = add(c, d)\nc = neg(a)\nd = abs(x)\na = exp(x)\noutput y\n"),
                     expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_constants_no_ops_and_dead_nodes_vanish),
        cmocka_unit_test(a_size_that_depends_on_data_keeps_its_edge),
        cmocka_unit_test(equal_nodes_merge_but_random_ones_do_not),
        cmocka_unit_test(nothing_merges_around_a_mutation),
        cmocka_unit_test(layout_chains_compose),
        cmocka_unit_test(a_reversal_or_a_square_transpose_is_no_identity),
        cmocka_unit_test(the_order_ignores_the_listing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
