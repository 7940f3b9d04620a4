/* The binding table. */
#include "cost/bindings.h"
#include "costing.h"

static uint32_t zero = 0, seven = 7, nine = 9;

static fp_formula flat_rate(fp_exprs *x, const fp_node_view *view, const fp_target *target,
                            void *flops)
{
    (void)view;
    assert_string_equal(fp_target_name(target), "cpu");
    return (fp_formula){fp_count(x, *(uint32_t *)flops), FP_NOUGHT};
}

static void bind(fp_bindings *table, fp_op op, const char *backend, fp_dtype dtype, uint32_t *flops)
{
    assert_ok(fp_bindings_register(table, (fp_binding_key){op, backend, dtype}, flat_rate, flops));
}

/* -1 when it is uncounted. */
static int64_t flops_with(const fp_bindings *table, const char *line, fp_convention convention)
{
    fp_model *model = load_line(line);
    fp_pricer_options options = on_cpu(model, convention);
    int64_t flops = -1;

    options.bindings = table;
    fp_as_int(model->exprs, last_cost(model, options).flops, &flops);
    fp_model_release(model);
    return flops;
}

static int64_t flops_of(const fp_bindings *table, const char *line)
{
    return flops_with(table, line, FP_CONVENTION_KERNEL);
}

static void a_registered_function_wins_before_or_after_the_fill(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    fp_bindings *table = fp_bindings_create(&arena);

    bind(table, FP_OP_RELU, "cpu", FP_ANY_DTYPE, &zero);
    assert_int_equal(flops_of(table, "neg(f32[32])"), -1);
    for (int fills = 0; fills < 2; fills++) {
        assert_ok(fp_bindings_fill_unset(table, "cpu"));
        if (fills == 0)
            bind(table, FP_OP_EXP, "cpu", FP_ANY_DTYPE, &seven);
        assert_int_equal(flops_of(table, "relu(f32[32])"), 0);
        assert_int_equal(flops_of(table, "exp(f32[32])"), 7);
        assert_int_equal(flops_of(table, "neg(f32[32])"), 32);
    }
    assert_int_equal(flops_with(table, "exp(f32[32])", FP_CONVENTION_ONNX), 32);
    fp_arena_free(&arena);
}

static void look_up_goes_from_dtype_to_backend(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    fp_bindings *table = fp_bindings_create(&arena);

    bind(table, FP_OP_EXP, "gpu", FP_ANY_DTYPE, &zero);
    assert_ok(fp_bindings_fill_unset(table, "gpu"));
    assert_int_equal(flops_of(table, "exp(f16[32])"), -1);
    bind(table, FP_OP_EXP, "cpu", FP_DTYPE_F16, &seven);
    assert_int_equal(flops_of(table, "exp(f16[32])"), 7);
    assert_int_equal(flops_of(table, "exp(f32[32])"), -1);
    bind(table, FP_OP_EXP, "cpu", FP_ANY_DTYPE, &nine);
    assert_int_equal(flops_of(table, "exp(f16[32])"), 7);
    assert_int_equal(flops_of(table, "exp(f32[32])"), 9);
    fp_arena_free(&arena);
}

static void opaque_nodes_and_bodies_can_be_bound(void **state)
{
    (void)state;
    static const char call[] = "call(f32[32]) { input v; w = exp(v); output w }";
    fp_arena arena = fp_arena_make(NULL);
    fp_bindings *table = fp_bindings_create(&arena);

    assert_ok(fp_bindings_fill_unset(table, "cpu"));
    assert_int_equal(flops_of(table, "opaque(f32[32])"), -1);
    bind(table, FP_OP_OPAQUE, "cpu", FP_ANY_DTYPE, &seven);
    assert_int_equal(flops_of(table, "opaque(f32[32])"), 7);
    bind(table, FP_OP_EXP, "cpu", FP_ANY_DTYPE, &seven);
    assert_int_equal(flops_of(table, call), 7);
    bind(table, FP_OP_CALL, "cpu", FP_ANY_DTYPE, &nine);
    assert_int_equal(flops_of(table, call), 9);
    fp_arena_free(&arena);
}

static void the_fill_reaches_every_kind(void **state)
{
    (void)state;
    fp_model *model = fp_model_create(NULL);
    fp_bindings *table = fp_bindings_create(&model->arena);
    fp_pricer_options options = on_cpu(model, FP_CONVENTION_KERNEL);

    options.bindings = table;
    bind(table, FP_OP_RELU, "cpu", FP_ANY_DTYPE, &zero);
    assert_ok(fp_bindings_fill_unset(table, "cpu"));

    fp_pricer *pricer = fp_pricer_create(model, &options);

    for (fp_op op = 0; op < FP_OP_COUNT; op++) {
        fp_node_view bare = {op};

        assert_non_null(fp_bindings_find(table, (fp_binding_key){op, "cpu", FP_DTYPE_F32}));
        assert_int_equal(fp_view_is_custom(pricer, &bare), op == FP_OP_RELU);

        /* Without operands a kernel is free or has no count. */
        fp_formula formula = fp_view_formula(pricer, &bare);

        assert_true(formula.status == FP_COUNTED ? formula.flops == FP_NOUGHT : *formula.reason);
    }
    fp_model_release(model);
}

static fp_status build_table(const fp_allocator *allocator, void *context)
{
    fp_arena arena = fp_arena_make(allocator);
    fp_bindings *table = fp_bindings_create(&arena);
    fp_binding_key key = {FP_OP_EXP, "cpu", FP_DTYPE_F16};
    fp_status status = table ? fp_bindings_register(table, key, flat_rate, context) : FP_ERR_NOMEM;

    if (status == FP_OK)
        status = fp_bindings_fill_unset(table, "gpu");
    fp_arena_free(&arena);
    return status;
}

static void the_table_survives_each_failed_allocation(void **state)
{
    (void)state;
    fail_each_allocation(build_table, &seven);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_registered_function_wins_before_or_after_the_fill),
        cmocka_unit_test(look_up_goes_from_dtype_to_backend),
        cmocka_unit_test(opaque_nodes_and_bodies_can_be_bound),
        cmocka_unit_test(the_fill_reaches_every_kind),
        cmocka_unit_test(the_table_survives_each_failed_allocation),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
