/* Whole graphs: totals, times, bodies, overflow and memory. */
#include "cost/memory.h"
#include "costing.h"
#include "passes/recognise.h"
#include "report/samples.h"

#define EXP_BODY "{ input v; w = exp(v); output w }"
#define LOOP_BODY "{ input i; input go; input v; a = exp(v); w = relu(a); output go, w }"
#define BRANCHES "{ a = relu(f32[32]); output a } else { b = exp(f32[32]); output b }"

/* The latest model that was loaded. */
static fp_model *model;

static int release_model(void **state)
{
    (void)state;
    if (model)
        fp_model_release(model);
    model = NULL;
    return 0;
}

static fp_pricer_options load(const char *line, fp_convention convention)
{
    release_model(NULL);
    model = load_line(line);
    return on_cpu(model, convention);
}

static fp_annotation annotated(const char *line)
{
    fp_pricer_options options = load(line, FP_CONVENTION_KERNEL);

    assert_ok(fp_recognise_calls(&model));
    return annotate(model, options);
}

static void assert_cost(fp_cost cost, fp_price expected)
{
    assert_count(model, "FLOPs", cost.flops, expected.flops);
    assert_count(model, "bytes", cost.bytes_moved, expected.bytes_moved);
    assert_count(model, "overhead", cost.overhead_ns, expected.overhead_ns);
    assert_true(cost.timed);
    assert_int_equal(cost.time_ps, expected.time_ps);
}

static void a_linear_layer(void **state)
{
    (void)state;
    fp_annotation a = annotated("weight w: f32[128, 256]; weight bias: f32[256];"
                                "p = matmul(f32[64, 128], w); y = add(p, bias); output y");

    assert_cost(a.nodes[0], (fp_price){4194304, 229376, 100, 42043040});
    assert_cost(a.nodes[1], (fp_price){16384, 132096, 50, 13259600});
    assert_cost(a.total.cost, (fp_price){4210688, 361472, 150, 55302640});
    assert_count(model, "parameters", a.parameter_count, 129 * 256);
    assert_count(model, "parameter bytes", a.parameter_bytes, 129 * 256 * 4);
    assert_count(model, "peak", a.peak_bytes, 2 * 64 * 256 * 4);
}

static void a_spelled_out_loss(void **state)
{
    (void)state;
    fp_annotation a = annotated("p = log_softmax(f32[8, 1000]); g = gather(p, i64[8, 1], axis=1);"
                                "n = neg(g); y = reduce_mean(n)");

    assert_cost(a.nodes[0], (fp_price){112000, 64000, 50, 6450000});
    assert_cost(a.nodes[1], (fp_price){0, 128, 50, 62800});
    assert_cost(a.nodes[2], (fp_price){8, 64, 50, 56400});
    assert_cost(a.nodes[3], (fp_price){8, 36, 50, 53600});
    assert_cost(a.total.cost, (fp_price){112016, 64228, 200, 6622800});
}

static void totals_are_partial_or_symbolic(void **state)
{
    (void)state;
    fp_annotation a = annotated("r = relu(f32[n, 8]); v = flatten(r); e = exp(f32[4]);"
                                "o = opaque(e); y = relu(o)");

    assert_true(a.total.nodes == 5 && a.total.kernels == 2 && a.total.uncounted == 2);
    assert_string_equal(spell(model, a.total.cost.flops), "8*n + 40");
    assert_true(!a.total.cost.timed && a.nodes[2].timed && a.peak_bytes == FP_UNKNOWN);
    /* L31: neither is 0. */
    assert_true(a.nodes[3].flops == FP_UNKNOWN && a.nodes[4].flops == FP_UNKNOWN);
    assert_string_equal(a.nodes[3].reason, "unknown operator");
    assert_contains(a.nodes[4].reason, "shape");
}

static void a_running_sum_equals_the_plain_one(void **state)
{
    (void)state;
    load("relu(f32[n])", FP_CONVENTION_KERNEL);

    fp_exprs *x = model->exprs;
    fp_expr n = fp_symbol_at(x, 0)->expr, plain = FP_NOUGHT;
    fp_running_sum sum = {0};
    uint64_t seed = 1;

    for (int i = 0; i < 500; i++) {
        fp_expr term = fp_add(x, fp_scale(x, random_below(&seed, 2 * FP_PENDING_TERMS), n), FP_ONE);

        plain = fp_add(x, plain, term);
        assert_true(fp_running_sum_add(x, &sum, term));
        assert_int_equal(fp_running_sum_value(x, &sum), plain);
    }
}

static void a_size_that_binds_below_zero_is_unknown(void **state)
{
    (void)state;
    fp_pricer_options options = load("relu(f32[n - 3, n - 3])", FP_CONVENTION_KERNEL);
    fp_subst sizes = {0};

    fp_subst_equate(model->exprs, &sizes, fp_symbol_at(model->exprs, 0)->expr, FP_ONE);
    options.sizes = &sizes;
    assert_int_equal(last_cost(model, options).status, FP_UNCOUNTED);
}

static void a_free_op_keeps_its_bytes(void **state)
{
    (void)state;
    fp_pricer_options options = load("transpose(f32[4, 8])", FP_CONVENTION_KERNEL);

    assert_ok(fp_target_load(&model->arena, "tests/formats/target-v1.json", &options.target, NULL));
    assert_cost(last_cost(model, options), (fp_price){0, 256, 0, 0});
}

/* L31 */
static void overflow_names_the_node(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "matmul(f32[4194304, 4194304], f32[4194304, 4194304]) @big",
        "exp(f32[4294967296, 4294967296, 2]) @big",
        "a = exp(u8[1073741824, 1073741824]); y = exp(a) @big",
        "a = exp(u8[n, 1073741824, 1073741824]); y = exp(a) @big",
        "loop(4611686018427387904, _, f32[32]) @big " LOOP_BODY,
        "call(f32[4294967296, 4294967296, 2]) @big " EXP_BODY,
    };

    for (size_t i = 0; i < FP_COUNT_OF(lines); i++) {
        fp_pricer_options options = load(lines[i], FP_CONVENTION_KERNEL);
        fp_annotation annotation;
        fp_error error;

        assert_int_equal(fp_annotate(model, &options, &annotation, &error), FP_ERR_OVERFLOW);
        assert_contains(error.message, "overflow");
        assert_contains(error.message, "'big'");
    }
}

/* 2^61 FLOPs fit, but their picoseconds do not. */
static void a_count_can_outlast_its_time(void **state)
{
    (void)state;
    fp_annotation a = annotated("matmul(f32[1048576, 1048576], f32[1048576, 1048576])");

    assert_count(model, "FLOPs", a.total.cost.flops, 1ULL << 61);
    assert_false(a.total.cost.timed);
    assert_contains(a.nodes[0].reason, "picoseconds");
}

static void branches_and_loops(void **state)
{
    (void)state;
    assert_cost(annotated("if(bool[]) " BRANCHES).total.cost, (fp_price){320, 256, 50, 75600});
    assert_cost(annotated("weight yes: bool[] = [1]; y = if(yes) " BRANCHES).total.cost,
                (fp_price){32, 256, 50, 75600});
    assert_cost(annotated("scan(f32[3, 32]) " EXP_BODY).total.cost,
                (fp_price){960, 768, 150, 226800});

    fp_annotation a = annotated("loop(5, _, f32[32]) " LOOP_BODY);

    assert_cost(a.total.cost, (fp_price){1760, 2560, 500, 756000});

    a = annotated("call(f32[32]) { input v; w = opaque(v); output w }");
    assert_int_equal(a.total.uncounted, 1);
}

static void an_unknown_trip_count_is_a_symbol(void **state)
{
    (void)state;
    fp_pricer_options options = load("loop(i64[], _, f32[32]) " LOOP_BODY, FP_CONVENTION_KERNEL);
    fp_expr trips = fp_symbol_at(model->exprs, 0)->expr;
    fp_cost cost = last_cost(model, options);
    fp_subst sizes = {0};

    assert_int_equal(cost.flops, fp_scale(model->exprs, 352, trips));
    assert_int_equal(cost.overhead_ns, fp_scale(model->exprs, 100, trips));
    assert_false(cost.timed);
    fp_subst_equate(model->exprs, &sizes, trips, FP_SMALL(5));
    options.sizes = &sizes;
    assert_cost(last_cost(model, options), (fp_price){1760, 2560, 500, 756000});
}

#define LINEAR(fields)                                                                             \
    "call(f32[64, 128], f32[128, 256], f32[256], " fields ")"                                      \
    "{ input x; input w; input b; p = matmul(x, w); y = add(p, b); output y }"

static void a_function_of_ours_is_one_kernel(void **state)
{
    (void)state;
    assert_cost(annotated(LINEAR("domain=other, function=matmul_bias")).total.cost,
                (fp_price){4210688, 361472, 150, 55302640});
    assert_cost(annotated(LINEAR("domain=fuseplan, function=matmul_bias")).total.cost,
                (fp_price){4210688, 230400, 100, 42206880});
    /* Read twice, moved once. */
    assert_cost(annotated("call(f32[32], domain=fuseplan, function=generic)"
                          "{ input x; a = exp(x); y = mul(a, x); output y }")
                    .total.cost,
                (fp_price){352, 256, 50, 75600});
    assert_cost(annotated("loss = call(f32[8, 1000], i64[8, 1], domain=fuseplan, "
                          "function=softmax_cross_entropy) { input x; input t; p = log_softmax(x);"
                          "g = gather(p, t, axis=1); n = neg(g); y = reduce_mean(n); output y }"
                          "; output loss")
                    .total.cost,
                (fp_price){104080, 32068, 50, 3256800});
}

static void assert_peak(const char *line, const uint32_t *group_of, uint64_t expected)
{
    fp_pricer *pricer = annotated(line).pricer;
    const uint32_t order[] = {0, 1, 2, 3};
    fp_expr peak;

    assert_ok(fp_peak_bytes(pricer, model->graph, (fp_run_order){order, group_of}, &peak));
    assert_count(model, line, peak, expected);
}

static void peak_memory(void **state)
{
    (void)state;
    static const char widen[] = "a = expand(u8[10], [4, 10]); b = neg(a); c = reduce_sum(b, [0]);"
                                "y = neg(c); output y";

    assert_peak("a = neg(u8[10]); b = neg(a); y = neg(b); output y", NULL, 20);
    assert_peak("a = neg(u8[10]); b = neg(a); y = neg(b); output y, a", NULL, 30);
    assert_peak("a = neg!(u8[10]); y = neg!(a); output y", NULL, 10);
    /* The view keeps `a` alive, and adds nothing itself. */
    assert_peak("a = neg(u8[10]); v = identity(a); b = neg(a); y = add(b, v); output y", NULL, 30);
    assert_peak("weight w: u8[99, 10]; t = neg(w); y = add(u8[10], t); output y", NULL, 1000);
    assert_peak(widen, NULL, 80);
    assert_peak(widen, (uint32_t[]){0, 0, FP_NONE, FP_NONE}, 50);
    assert_peak(widen, (uint32_t[]){2, 2, 2, FP_NONE}, 20);
}

static fp_status annotate_everything(const fp_allocator *allocator, void *context)
{
    (void)context;
    fp_model *own = fp_model_create(allocator);
    fp_subst sizes = {0};
    fp_pricer_options options = {.sizes = &sizes};
    fp_annotation annotation;

    FP_TRY_ALLOC(own);

    fp_status status = fp_sample_load(
        own, "a = exp(f32[n]); y = call(a, domain=fuseplan, function=generic) " EXP_BODY, NULL);

    if (status == FP_OK)
        status = fp_target_load(&own->arena, "tests/formats/target-v1.json", &options.target, NULL);
    if (status == FP_OK) {
        fp_subst_equate(own->exprs, &sizes, fp_symbol_at(own->exprs, 0)->expr, FP_SMALL(1 << 30));
        status = fp_annotate(own, &options, &annotation, NULL);
    }
    if (status == FP_OK)
        assert_count(own, "FLOPs", annotation.total.cost.flops, 20ULL << 30);
    fp_model_release(own);
    return status;
}

static void annotation_survives_each_failed_allocation(void **state)
{
    (void)state;
    fail_each_allocation(annotate_everything, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_linear_layer),
        cmocka_unit_test(a_spelled_out_loss),
        cmocka_unit_test(totals_are_partial_or_symbolic),
        cmocka_unit_test(a_running_sum_equals_the_plain_one),
        cmocka_unit_test(a_size_that_binds_below_zero_is_unknown),
        cmocka_unit_test(a_free_op_keeps_its_bytes),
        cmocka_unit_test(overflow_names_the_node),
        cmocka_unit_test(a_count_can_outlast_its_time),
        cmocka_unit_test(branches_and_loops),
        cmocka_unit_test(an_unknown_trip_count_is_a_symbol),
        cmocka_unit_test(a_function_of_ours_is_one_kernel),
        cmocka_unit_test(peak_memory),
        cmocka_unit_test(annotation_survives_each_failed_allocation),
    };

    return cmocka_run_group_tests(tests, NULL, release_model);
}
