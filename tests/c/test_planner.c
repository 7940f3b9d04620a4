#include "plans.h"

static const char linear[] = "fuseplan 1\n"
                             "input x: f32[64, 128]\n"
                             "weight w: f32[128, 256]\n"
                             "weight b: f32[256]\n"
                             "p = matmul(x, w)\n"
                             "y = add(p, b)\n"
                             "output y\n";

static const char two_layers[] = "fuseplan 1\n"
                                 "input x: f32[rows, 32]\n"
                                 "weight w: f32[32, 32]\n"
                                 "weight b: f32[32]\n"
                                 "p = matmul(x, w)\n"
                                 "q = add(p, b)\n"
                                 "r = relu(q)\n"
                                 "s = matmul(r, w)\n"
                                 "t = add(s, b)\n"
                                 "y = relu(t)\n"
                                 "output y\n";

static void assert_price(fp_price price, uint64_t flops, uint64_t bytes, uint64_t overhead_ns,
                         uint64_t time_ps)
{
    assert_int_equal(price.flops, flops);
    assert_int_equal(price.bytes_moved, bytes);
    assert_int_equal(price.overhead_ns, overhead_ns);
    assert_int_equal(price.time_ps, time_ps);
}

static void the_worked_matmul_example(void **state)
{
    test_plan made;

    (void)state;
    make_plan(&made, linear, NULL);
    assert_string_equal(fusions_of(&made), "matmul_bias(p y)");
    assert_price(made.plan.before.price, 4210688, 361472, 150, 55302640);
    assert_price(made.plan.after.price, 4210688, 230400, 100, 42206880);
    assert_int_equal(made.plan.lower_bound_ps, 42206880);
    assert_int_equal(made.plan.before.kernels, 2);
    assert_int_equal(made.plan.after.kernels, 1);
    assert_int_equal(made.plan.before.peak_bytes, FP_SMALL(2 * 65536));
    assert_int_equal(made.plan.after.peak_bytes, FP_SMALL(32768 + 65536));
    free_plan(&made);
}

static void the_worked_cross_entropy_example(void **state)
{
    test_plan made;

    (void)state;
    make_plan(&made,
              "fuseplan 1\n"
              "input x: f32[8, 1000]\n"
              "input t: i64[8, 1]\n"
              "l = log_softmax(x)\n"
              "g = gather(l, t, axis=1)\n"
              "n = neg(g)\n"
              "y = reduce_mean(n, keepdims=false)\n"
              "output y\n",
              NULL);
    assert_string_equal(fusions_of(&made), "softmax_cross_entropy(l g n y)");
    assert_price(made.plan.before.price, 112016, 64228, 200, 6622800);
    assert_price(made.plan.after.price, 104080, 32068, 50, 3256800);
    free_plan(&made);
}

static void a_slow_kernel_is_no_gain_unless_the_strategy_is_all(void **state)
{
    static const char slow[] = TARGET_WITH("\"matmul_bias\": {\"efficiency\": 0.5}");
    test_plan made;

    (void)state;
    assert_plan(linear, slow, "", "no_gain:matmul_bias(p y)");
    try_plan(&made, linear, slow, (fp_plan_settings){.strategy = FP_SELECT_ALL});
    assert_string_equal(fusions_of(&made), "matmul_bias(p y)");
    assert_true(made.plan.after.price.time_ps > made.plan.before.price.time_ps);
    assert_int_equal(made.plan.lower_bound_ps, made.plan.before.price.time_ps);
    free_plan(&made);
}

static void equal_layers_are_priced_once(void **state)
{
    test_plan with, without;

    (void)state;
    make_plan(&with, two_layers, NULL);
    try_plan(&without, two_layers, NULL, (fp_plan_settings){.no_memo = true});
    assert_string_equal(fusions_of(&with), "matmul_bias_relu(p q r) matmul_bias_relu(s t y)");
    assert_true(with.plan.memo_hits >= 2);
    assert_int_equal(without.plan.memo_hits, 0);
    assert_int_equal(with.plan.after.price.time_ps, without.plan.after.price.time_ps);
    free_plan(&with);
    free_plan(&without);
}

static void the_memo_tells_a_repeated_operand_from_two(void **state)
{
    test_plan made;

    (void)state;
    make_plan(&made,
              "fuseplan 1\n"
              "input x: f32[100]\n"
              "input y: f32[100]\n"
              "input z: f32[100]\n"
              "a = mul(x, x)\n"
              "b = exp(a)\n"
              "c = mul(y, z)\n"
              "d = exp(c)\n"
              "output b, d\n",
              NULL);
    assert_string_equal(fusions_of(&made), "generic(a b) generic(c d)");
    assert_int_equal(made.plan.after.price.bytes_moved, 800 + 1200);
    free_plan(&made);
}

static void the_baseline_has_what_the_runtime_fuses(void **state)
{
    test_plan made;

    (void)state;
    make_plan(&made, two_layers,
              TARGET_WITH("\"matmul_bias\": {\"made_by_runtime\": true}, "
                          "\"matmul_bias_activation\": {}"));
    assert_int_equal(made.plan.before.kernels, 6);
    assert_int_equal(made.plan.baseline.kernels, 4);
    assert_int_equal(made.plan.after.kernels, 2);
    free_plan(&made);
}

static void expect_constrained(const char *pin, const char *ban, const char *fusions)
{
    test_plan made;

    try_plan(&made, two_layers, NULL,
             (fp_plan_settings){.pins = {&pin, pin != NULL}, .bans = {&ban, ban != NULL}});
    assert_ok(made.status);
    assert_string_equal(fusions_of(&made), fusions);
    assert_true(made.plan.unconstrained_time_ps < made.plan.after.price.time_ps);
    free_plan(&made);
}

static void pins_and_bans_change_the_plan_at_a_price(void **state)
{
    (void)state;
    expect_constrained("p,#1", NULL, "matmul_bias(p q) matmul_bias_relu(s t y)");
    expect_constrained(NULL, "r", "matmul_bias(p q) matmul_bias_relu(s t y)");
    expect_constrained(NULL, "matmul_bias_relu", "matmul_bias(p q) matmul_bias(s t)");
}

static void expect_refused(const char *pin, const char *ban, fp_status status, const char *message)
{
    test_plan made;

    try_plan(&made, two_layers, NULL,
             (fp_plan_settings){.pins = {&pin, pin != NULL}, .bans = {&ban, ban != NULL}});
    assert_int_equal(made.status, status);
    assert_contains(made.error.message, message);
    free_plan(&made);
}

static void a_wrong_pin_or_ban_says_why(void **state)
{
    (void)state;
    expect_refused("r,t", NULL, FP_ERR_ILLEGAL_FUSION, "(cycle): 's'");
    expect_refused("r,s", NULL, FP_ERR_ILLEGAL_FUSION, "needs its own kernel");
    expect_refused("p", NULL, FP_ERR_ARGUMENT, "two nodes");
    expect_refused("p,#6", NULL, FP_ERR_ARGUMENT, "'#6'");
    expect_refused(NULL, "matmul_bais", FP_ERR_ARGUMENT, "did you mean 'matmul_bias'");
    expect_refused(NULL, "conv_bm_relu", FP_ERR_ARGUMENT, "'conv_bm_relu'");
    expect_refused(NULL, "conv_bn_", FP_ERR_ARGUMENT, "'conv_bn_'");
}

static fp_status plan_with(const fp_allocator *allocator, void *target)
{
    static const char *const pin = "q,r";
    fp_model *model = fp_model_create(allocator);
    fp_fusion_plan plan;

    FP_TRY_ALLOC(model);

    fp_status status = load_text(model,
                                 "fuseplan 1\n"
                                 "input x: f32[8, 8]\n"
                                 "p = matmul(x, x)\n"
                                 "q = add(p, x)\n"
                                 "r = relu(q)\n"
                                 "v = reshape(r, [64])\n"
                                 "e = exp(q)\n"
                                 "output v, e\n",
                                 NULL);

    if (status == FP_OK)
        status = fp_infer(model, NULL);
    if (status == FP_OK)
        status = fp_plan_model(&(fp_pass_manager){0}, model,
                               &(fp_plan_settings){target, .pins = {&pin, 1}}, &plan, NULL);
    if (status == FP_OK)
        fp_fusion_plan_free(&plan);
    fp_model_release(model);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    const fp_target *target;

    (void)state;
    assert_ok(fp_target_load(&arena, "cpu", &target, NULL));
    fail_each_allocation(plan_with, (void *)target);
    fp_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_worked_matmul_example),
        cmocka_unit_test(the_worked_cross_entropy_example),
        cmocka_unit_test(a_slow_kernel_is_no_gain_unless_the_strategy_is_all),
        cmocka_unit_test(equal_layers_are_priced_once),
        cmocka_unit_test(the_memo_tells_a_repeated_operand_from_two),
        cmocka_unit_test(the_baseline_has_what_the_runtime_fuses),
        cmocka_unit_test(pins_and_bans_change_the_plan_at_a_price),
        cmocka_unit_test(a_wrong_pin_or_ban_says_why),
        cmocka_unit_test(any_allocation_may_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
