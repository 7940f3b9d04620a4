/* What a graph proves about its sizes, sizes that depend on data, annotations and bodies. */
#include "ir/shape/control.h"
#include "shape_support.h"

static const shape_case required_equalities_reach_every_tensor[] = {
    {"input x: f32[m, k]\ninput y: f32[j, n]\np = matmul(x, y)", "f32[k, n]"},
    {"input x: f32[b, 2]\n"
     "input z: f32[c, 3]\n"
     "y = relu(z)\n"
     "j = concat(x, z, axis=1)",
     "f32[b, 3]"},
    {"input y: f32[n, 4]\nr = reshape(y, [2, 6])", "f32[3, 4]"},
    {"input y: f32[b, c, 9]\ninput w: f32[4, 3, 1]\nr = conv(y, w)", "f32[b, 3, 9]"},
    {"input x: f32[s]\n"
     "weight table: f32[512]\n"
     "d = shape(x)\n"
     "y = slice(table, [0], d)\n"
     "r = add(x, y)",
     "f32[s]"},
};

static const shape_case equal_sizes_get_one_spelling[] = {
    /* A roll. */
    {"input x: f32[n]\na = slice(x, [-2], [2147483647])\nb = slice(x, [0], [-2])\n"
     "y = concat(a, b)",
     "f32[n]"},
    /* The differences between neighbours, with the first element put in front. */
    {"input x: f32[n]\na = slice(x, [0], [1])\nb = concat(a, x)\n"
     "y = slice(b, [1], [2147483647])",
     "f32[n]"},
    /* Padding to whole windows. */
    {"input x: f32[n]\nd = shape(x)\nm = neg(d)\nr = rem(m, 7)\np = concat([0], r)\ny = pad(x, "
     "p)",
     "f32[7*((n + 6)//7)]"},
    /* Div rounds towards 0, but a later node shows that n - 3 is not negative. */
    {"input x: f32[1, 1, n]\ninput w: f32[1, 1, 3]\nd = size(x)\nm = sub(d, 3)\n"
     "q = div(m, [2])\ny = full(q)\nz = expand(w, [1, 1, 3])\nc = conv(x, z)",
     "f32[(n + 1)//2 - 2]"},
    /* The convolution shows that n is at least 3. */
    {"input x: f32[1, 1, n]\ninput w: f32[1, 1, 3]\nc = conv(x, w)\n"
     "y = slice(x, [2], [2147483647], [2])",
     "f32[1, 1, n - 2]"},
};

static const shape_case nothing_else_is_assumed[] = {
    {"input x: f32[s]\ninput y: f32[t]\nr = add(x, y)", "f32[t]"},
    /* Both are empty when a is 0. */
    {"input x: f32[a, b]\ninput y: f32[a, c]\nd = shape(y)\nr = reshape(x, d)", "f32[a, c]"},
    /* A cut to one row broadcasts with any s. */
    {"input x: f32[s]\n"
     "weight table: f32[1]\n"
     "d = shape(x)\n"
     "y = slice(table, [0], d)\n"
     "r = add(x, y)",
     "f32[min(s, 1)]"},
    {"input y: f32[n]\n"
     "input c: bool[]\n"
     "r = if(c) {\n"
     "a = reshape(y, [4])\n"
     "output a\n"
     "} else {\n"
     "output y\n"
     "}",
     "f32[n]"},
    {"overridable t: i64[2] = [2, 3]\ny = full(t)", "f32[t_value0, t_value1]"},
};

static const shape_case sizes_from_data_get_one_symbol[] = {
    {"input x: f32[a, b]\ny = non_zero(x)", "i64[2, y_dim1]"},
    {"input x: f32[y_dim1]\ny = non_zero(x)", "i64[1, y_dim1_]"},
    {"input x: f32[3]\ny = compress(x, bool[2, 2]([true, true, true, true]), axis=0)",
     "f32[y_dim0]"},
    {"input x: f32[b, 9]\ninput k: i64[1]\n_, y = top_k(x, k)", "i64[b, k_value]"},
    {"input n: i64[]\n"
     "r = range(0, n, 1)\n"
     "u = unsqueeze(n, [0])\n"
     "t = concat([2], u)\n"
     "f = full(t, 0)\n"
     "y = add(f, r)",
     "i64[2, n_value]"},
    /* An input's size stays a symbol that the user can bind. */
    {"input y: f32[n]\ninput t: i64[2]\nf = full(t)\nd = shape(y)\nr = reshape(f, d)", "f32[n]"},
    /* A Reshape may read the same element as -1 or as 0. */
    {"input x: f32[a, b]\ninput t: i64[2]\nf = full(t)\ny = reshape(x, t)", "f32[y_dim0, y_dim1]"},
    {"input x: f32[a, b]\ninput e: i64[1]\ny = slice(x, [0], e, [1])", "f32[a, y_dim1]"},
};

static const shape_case annotations_fill_gaps[] = {
    {"input x: f32[b]\no: f16[b, 4] = opaque(x)\ny = relu(o)", "f16[b, 4]"},
    {"input x: f32[b]\ny: f16[b, ?] = opaque(x)", "f16[b, y_dim1]"},
    {"input x: f32[6]\ninput t: i64[2]\ny: f32[2, 3] = reshape(x, t)", "f32[2, 3]"},
    /* One run's count says nothing of the next. */
    {"input x: f32[6]\ny: i64[1, 4] = non_zero(x)", "i64[1, y_dim1]"},
};

static const shape_case branches[] = {
    {"input x: f32[n, 1]\n"
     "y = if(bool(1)) {\n"
     "a = squeeze(x, [1])\n"
     "output a\n"
     "} else {\n"
     "b = matmul(x, f32[2]([1.0, 2.0]))\n"
     "output b\n"
     "}",
     "f32[n]"},
    {"input x: f32[n, 2]\n"
     "input z: f32[n, 3]\n"
     "input c: bool[]\n"
     "y = if(c) {\n"
     "output x\n"
     "} else {\n"
     "output z\n"
     "}",
     "f32[n, y_dim1]"},
    {"input x: f32[n]\n"
     "input z: f32[n, 3]\n"
     "input c: bool[]\n"
     "y = if(c) {\n"
     "output x\n"
     "} else {\n"
     "output z\n"
     "}",
     "f32"},
    {"input x: f32[n]\n"
     "y = call(x, function=\"twice\") {\n"
     "input a\n"
     "b = concat(a, a)\n"
     "output b\n"
     "}",
     "f32[2*n]"},
};

#define TRIP_INPUTS "input i: i64[]\ninput go: bool[]\n"

static const shape_case loops[] = {
    {"input x: f32[n]\n"
     "y = loop(5, _, x) {\n" TRIP_INPUTS "input v\n"
     "w = relu(v)\n"
     "output go, w\n"
     "}",
     "f32[n]"},
    {"input x: f32[n]\n"
     "y = loop(5, _, x) {\n" TRIP_INPUTS "input v\n"
     "w = concat(v, x)\n"
     "output go, w\n"
     "}",
     "f32[6*n]"},
    {"input x: f32[n]\n"
     "y = loop(5, _, x) {\n" TRIP_INPUTS "input v\n"
     "w = concat(v, v)\n"
     "output go, w\n"
     "}",
     "f32[y_dim0]"},
    {"input x: f32[n]\n"
     "y = loop(5, _, x) {\n" TRIP_INPUTS "input v\n"
     "w = unsqueeze(v, [0])\n"
     "output go, w\n"
     "}",
     "f32"},
    {"input x: f32[n]\n"
     "input c: bool[]\n"
     "y = loop(5, _) {\n" TRIP_INPUTS "output c, x\n"
     "}",
     "f32[y_trips, n]"},
};

static const shape_case loops_over_sequences[] = {
    /* The items differ from trip to trip, so their total is not 5 times one size. */
    {"input x: f32[n]\n"
     "e = sequence_empty(dtype=i64)\n"
     "l = loop(5, _, e) {\n" TRIP_INPUTS "input v\n"
     "z = non_zero(x)\n"
     "w = sequence_insert(v, z)\n"
     "output go, w\n"
     "}\n"
     "y = concat_from_sequence(l, axis=1)",
     "i64[1, y_dim1]"},
    {"input x: f32[n]\n"
     "e = sequence_empty()\n"
     "l = loop(5, _, e) {\n" TRIP_INPUTS "input v\n"
     "w = sequence_insert(v, x)\n"
     "output go, w\n"
     "}\n"
     "y = concat_from_sequence(l)",
     "f32[5*n]"},
    {"input h: f32[b]\n"
     "input x: f32[b, s]\n"
     "_, y = scan(h, x, scan_input_axes=[1]) {\n"
     "input v\n"
     "input step\n"
     "w = add(v, step)\n"
     "output w, w\n"
     "}",
     "f32[s, b]"},
    {"input l: sequence[n] of f32[4]\n"
     "m = sequence_map(l) {\n"
     "input v\n"
     "w = concat(v, v)\n"
     "output w\n"
     "}\n"
     "y = concat_from_sequence(m)",
     "f32[8*n]"},
};

static void a_stale_annotation_only_warns(void **state)
{
    fp_model *model = infer_statements("input x: f32[b, 8]\n"
                                       "y: f32[1, 8] = relu(x)\n"
                                       "r: f32[b] = relu(x)\n"
                                       "s: f16[b, 8] = relu(x)\n"
                                       "t: f32[b, 9] = relu(x)\n"
                                       "u: f32[b + 1, 8] = relu(x)");

    (void)state;
    assert_ok(fp_infer(model, NULL));
    assert_string_equal(describe(model, "y", false), "f32[b, 8]");
    assert_int_equal(model->warnings.count, 4);
    assert_contains(model->warnings.items[0], "'y' is annotated as f32[1, 8] but is f32[b, 8]");
    assert_contains(model->warnings.items[3], "2 more");
    fp_model_release(model);
}

static void a_misfit_warns_and_has_no_shape(void **state)
{
    fp_model *model = infer_statements("input x: f32[2, 3]\ny = matmul(x, x)");

    (void)state;
    assert_string_equal(describe(model, "y", false), "f32");
    assert_int_equal(model->warnings.count, 1);
    assert_contains(model->warnings.items[0], "the inner sizes are 3 and 2");
    fp_model_release(model);
}

static void binding_a_size_decides_a_branch_and_a_trip_count(void **state)
{
    fp_model *model = infer_statements("input x: f32[n]\n"
                                       "input z: f32[2, 2]\n"
                                       "d = size(x)\n"
                                       "c = equal(d, 3)\n"
                                       "y = if(c) {\n output x\n} else {\n output z\n}\n"
                                       "l = loop(d, _) {\n input i\n input go\n output go, i\n}");
    const fp_graph *graph = model->graph;
    const fp_node *branch = &graph->nodes.items[2], *loop = &graph->nodes.items[3];

    (void)state;
    assert_int_equal(fp_known_branch(model->exprs, NULL, graph, branch), -1);
    assert_int_equal(fp_trip_count(model, loop), tensor_named(model, "x")->type->dims[0]);
    bind_and_infer(model, "n", 4);
    assert_int_equal(fp_known_branch(model->exprs, NULL, graph, branch), 1);
    assert_int_equal(fp_trip_count(model, loop), FP_SMALL(4));
    assert_string_equal(describe(model, "y", false), "f32[2, 2]");
    fp_model_release(model);
}

static void symbols_keep_their_meaning_from_pass_to_pass(void **state)
{
    fp_model *model = infer_statements("input x: f32[n]\n"
                                       "input z: f32[m]\n"
                                       "a = call(x) {\n input v\n t = non_zero(v)\n output t\n}\n"
                                       "b = call(z) {\n input v\n t = non_zero(v)\n output t\n}");
    uint32_t symbols = fp_symbol_count(model->exprs);

    (void)state;
    bind_and_infer(model, "t_dim1", 5);
    assert_string_equal(describe(model, "a", false), "i64[1, 5]");
    assert_string_equal(describe(model, "b", false), "i64[1, t_2_dim1]");
    assert_int_equal(fp_symbol_count(model->exprs), symbols);
    fp_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_of_types(required_equalities_reach_every_tensor),
        test_of_types(equal_sizes_get_one_spelling),
        test_of_types(nothing_else_is_assumed),
        test_of_types(sizes_from_data_get_one_symbol),
        test_of_types(annotations_fill_gaps),
        test_of_types(branches),
        test_of_types(loops),
        test_of_types(loops_over_sequences),
        cmocka_unit_test(a_stale_annotation_only_warns),
        cmocka_unit_test(a_misfit_warns_and_has_no_shape),
        cmocka_unit_test(binding_a_size_decides_a_branch_and_a_trip_count),
        cmocka_unit_test(symbols_keep_their_meaning_from_pass_to_pass),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
