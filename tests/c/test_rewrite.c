#include "plans.h"

#include "formats/text/text.h"
#include "passes/rewrite.h"

static void assert_rewritten(const char *text, const char *expected)
{
    test_plan made;
    fp_model *rewritten;

    make_plan(&made, text, NULL);
    if (fp_rewrite(&made.plan, NULL, &rewritten, &made.error) != FP_OK)
        fail_msg("%s", made.error.message);

    fp_text out = {.arena = &made.arena};

    assert_ok(fp_text_write(rewritten, FP_TEXT_AS_DECLARED, &out));
    assert_string_equal(fp_text_string(&out), expected);
    fp_model_release(rewritten);
    free_plan(&made);
}

static void a_size_of_an_inner_value_is_recomputed(void **state)
{
    (void)state;
    assert_rewritten("fuseplan 1\n"
                     "input x: f32[n, 8]\n"
                     "weight axis: i64[1] = [0]\n"
                     "twice = concat(x, x)\n"
                     "size = shape(twice)\n"
                     "rows = index_select(size, axis)\n"
                     "y = exp(twice)\n"
                     "output y, rows\n",

                     "fuseplan 1\n"
                     "input x: f32[n, 8]\n"
                     "weight fuseplan_ints_1: i64[1] = [0]\n"
                     "weight fuseplan_ints_3: i64[1] = [2]\n"
                     "weight fuseplan_ints_5: i64[1] = [8]\n"
                     "weight axis: i64[1] = [0]\n"
                     "y = call(x, domain=\"fuseplan\", function=\"generic\") as generic {\n"
                     "    input x\n"
                     "    twice = concat(x, x)\n"
                     "    y = exp(twice)\n"
                     "    output y\n"
                     "}\n"
                     "fuseplan_shape_0 = shape(x)\n"
                     "fuseplan_index_select_2 = index_select(fuseplan_shape_0, fuseplan_ints_1)\n"
                     "fuseplan_mul_4 = mul(fuseplan_index_select_2, fuseplan_ints_3)\n"
                     "fuseplan_concat_6 = concat(fuseplan_mul_4, fuseplan_ints_5)\n"
                     "rows = index_select(fuseplan_concat_6, axis)\n"
                     "output y, rows\n");
}

static void merged_outputs_keep_their_names(void **state)
{
    (void)state;
    assert_rewritten("fuseplan 1\n"
                     "input x: f32[n, 8]\n"
                     "weight fuseplan_folded_0: i64[] = 4\n"
                     "a = exp(x)\n"
                     "b = exp(x)\n"
                     "c = neg(fuseplan_folded_0)\n"
                     "output a, b, c\n",

                     "fuseplan 1\n"
                     "input x: f32[n, 8]\n"
                     "weight fuseplan_folded_1: i64[] = -4\n"
                     "a = exp(x)\n"
                     "b = identity(a)\n"
                     "c = identity(fuseplan_folded_1)\n"
                     "output a, b, c\n");
}

static void a_reshape_keeps_the_views_that_its_zeros_refer_to(void **state)
{
    (void)state;
    assert_rewritten("fuseplan 1\n"
                     "input x: f32[n, 8]\n"
                     "u = unsqueeze(x, [0])\n"
                     "y = reshape(u, [0, 0, 2, 4])\n"
                     "t = transpose(y, perm=[1, 0, 2, 3])\n"
                     "z = transpose(t, perm=[0, 1, 3, 2])\n"
                     "output z\n",

                     "fuseplan 1\n"
                     "input x: f32[n, 8]\n"
                     "u = unsqueeze(x, [0])\n"
                     "y = reshape(u, [0, 0, 2, 4])\n"
                     "z = transpose(y, perm=[1, 0, 3, 2])\n"
                     "output z\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_size_of_an_inner_value_is_recomputed),
        cmocka_unit_test(merged_outputs_keep_their_names),
        cmocka_unit_test(a_reshape_keeps_the_views_that_its_zeros_refer_to),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
