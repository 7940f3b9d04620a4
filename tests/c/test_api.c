#include "support.h"

#include <errno.h>
#include <string.h>

static const char layer[] = "fuseplan 1\n"
                            "input x: f32[batch, 8]; weight w: f32[8, 16]; weight b: f32[16]\n"
                            "p = matmul(x, w); s = add(p, b); y: f32[7, 7] = relu(s)\n"
                            "z = opaque(y); output z";

static int collect(void *text, const char *bytes, size_t size)
{
    fp_text_append(text, bytes, size);
    return 0;
}

static int discard(void *context, const char *bytes, size_t size)
{
    (void)context;
    (void)bytes;
    return size == 0 ? EINVAL : 0;
}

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

static fp_status write_costs(const fp_model *model, fp_error *error)
{
    fp_cost_options options = {sizeof options, .warnings = {discard}};
    fp_costs *costs;
    fp_status status = fp_costs_create(model, &options, &costs, error);

    for (fp_format format = FP_FORMAT_TEXT; format <= FP_FORMAT_CSV && status == FP_OK; format++)
        status = fp_costs_write(costs, format, &(fp_sink){discard}, error);
    fp_costs_free(costs);
    return status;
}

static fp_status write_plan(const fp_model *model, fp_error *error)
{
    fp_plan *plan;
    fp_status status = fp_plan_create(model, NULL, &plan, error);

    for (fp_format format = FP_FORMAT_TEXT; format <= FP_FORMAT_CSV && status == FP_OK; format++)
        status = fp_plan_write(plan, format, &(fp_sink){discard}, error);
    fp_plan_free(plan);
    return status;
}

static fp_status write_sweep(const fp_model *model, fp_error *error)
{
    return fp_write_sweep(model, NULL, &(fp_dim_range){"batch", 1, 1}, FP_FORMAT_TEXT,
                          &(fp_sink){discard}, error);
}

typedef struct {
    const char *text;
    fp_status (*use)(const fp_model *model, fp_error *error);
} job;

static fp_status checked(fp_status status, const fp_error *error)
{
    if (status != FP_OK)
        assert_contains(error->message, "out of memory");
    return status;
}

static fp_status use_a_model(const fp_allocator *allocator, void *context)
{
    const job *j = context;
    fp_error error = {0};
    fp_model *model;
    fp_status status = fp_model_open_bytes(j->text, strlen(j->text), allocator, &model, &error);

    if (status == FP_OK)
        status = j->use(model, &error);
    fp_model_free(model);
    return checked(status, &error);
}

static fp_status compare_with_itself(const fp_allocator *allocator, void *path)
{
    fp_error error = {0};

    return checked(
        fp_write_diff(path, path, NULL, FP_FORMAT_TEXT, allocator, &(fp_sink){discard}, &error),
        &error);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    fail_each_allocation(use_a_model, &(job){layer, write_costs});
    fail_each_allocation(use_a_model, &(job){layer, write_plan});
    fail_each_allocation(use_a_model, &(job){"fuseplan 1; input x: f32[batch]", write_sweep});
    fail_each_allocation(compare_with_itself, "examples/layer.fuseplan");
    fail_each_allocation(compare_with_itself, "tests/formats/version1.plan.json");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_outlive_their_model_and_warn_once),
        cmocka_unit_test(options_of_other_versions_are_understood),
        cmocka_unit_test(wrong_calls_are_errors),
        cmocka_unit_test(every_allocation_may_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
