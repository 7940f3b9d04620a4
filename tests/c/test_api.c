#include "building.h"

#include <errno.h>
#include <string.h>

static const char layer[] = "fuseplan 1\n"
                            "input x: f32[batch, 8]; weight w: f32[8, 16]; weight b: f32[16]\n"
                            "p = matmul(x, w); s = add(p, b); y: f32[7, 7] = relu(s)\n"
                            "z = opaque(y); output z";

static int refuse(void *calls, const char *bytes, size_t size)
{
    (void)bytes;
    (void)size;
    ++*(int *)calls;
    return ENOSPC;
}

static fp_model *open_layer(void)
{
    fp_model *model;

    assert_ok(fp_model_open_bytes(layer, strlen(layer), NULL, &model, NULL));
    return model;
}

static void results_outlive_their_model_and_warn_once(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_text report = {.arena = &arena}, warnings = {.arena = &arena};
    fp_cost_options options = {sizeof options, .sizes = {&(fp_dim_binding){"batch", 2}, 1}};
    fp_model *model = open_layer();
    fp_costs *costs;
    fp_plan *plan;

    (void)state;
    options.warnings = (fp_sink){collect, &warnings};
    assert_ok(fp_costs_create(model, &options, &costs, NULL));
    assert_ok(fp_plan_create(model, NULL, &plan, NULL));
    fp_model_free(model);
    assert_ok(fp_costs_write(costs, FP_FORMAT_JSON, &(fp_sink){collect, &report}, NULL));
    assert_contains(report.bytes, "\"shape\": [2, 16]}], \"flops\": 512,");
    fp_costs_free(costs);
    assert_ok(fp_plan_write(plan, FP_FORMAT_JSON, &(fp_sink){collect, &report}, NULL));
    assert_contains(report.bytes, "\"nodes\": [0, 1, 2], \"names\": [\"p\", \"s\", \"y\"]");
    fp_plan_free(plan);
    assert_contains(warnings.bytes, "f32[7, 7]");
    assert_null(strstr(strstr(warnings.bytes, "f32[7, 7]") + 1, "f32[7, 7]"));
    fp_arena_free(&arena);
}

static void options_of_other_versions_are_understood(void **state)
{
    struct {
        fp_cost_options known;
        uint64_t future;
    } newer = {{sizeof newer}};
    fp_cost_options older = {offsetof(fp_cost_options, target), "a field that it does not have"};
    fp_model *model = open_layer();
    fp_costs *costs;

    (void)state;
    assert_ok(fp_costs_create(model, &older, &costs, NULL));
    fp_costs_free(costs);
    assert_ok(fp_costs_create(model, &newer.known, &costs, NULL));
    fp_costs_free(costs);
    newer.future = 1;
    assert_int_equal(fp_costs_create(model, &newer.known, &costs, NULL), FP_ERR_UNSUPPORTED);
    assert_int_equal(fp_costs_create(model, &(fp_cost_options){0}, &costs, NULL), FP_ERR_ARGUMENT);
    assert_null(costs);
    fp_model_free(model);
}

static void wrong_calls_are_errors(void **state)
{
    fp_model *model = open_layer(), *other;
    fp_plan_options pinned = {sizeof pinned, .pin_count = 1};
    fp_error error;
    fp_plan *plan;
    int calls = 0;

    (void)state;
    assert_int_equal(fp_model_open(NULL, NULL, &other, &error), FP_ERR_ARGUMENT);
    assert_string_equal(error.message, "fp_model_open: `path` is NULL");
    assert_int_equal(fp_plan_create(model, &pinned, &plan, NULL), FP_ERR_ARGUMENT);
    assert_ok(fp_plan_create(model, NULL, &plan, NULL));
    assert_int_equal(fp_plan_write(plan, 99, &(fp_sink){discard}, NULL), FP_ERR_ARGUMENT);
    assert_int_equal(fp_plan_write(plan, FP_FORMAT_TEXT, NULL, NULL), FP_ERR_ARGUMENT);
    assert_int_equal(fp_plan_write(plan, FP_FORMAT_CSV, &(fp_sink){refuse, &calls}, &error),
                     FP_ERR_IO);
    assert_contains(error.message, strerror(ENOSPC));
    assert_int_equal(calls, 1);
    fp_plan_free(plan);
    fp_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_outlive_their_model_and_warn_once),
        cmocka_unit_test(options_of_other_versions_are_understood),
        cmocka_unit_test(wrong_calls_are_errors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
