/* Every public call, with each of its allocations failing in turn. */
#include "building.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char onnx_path[] = "tests/formats/layer.onnx";
static const fp_sink nowhere = {discard};

/* What one attempt makes. */
typedef struct {
    const fp_allocator *allocator;
    fp_error *error;
    fp_registry *registry;
    fp_model *model, *fused;
    fp_costs *costs;
    fp_plan *plan;
} attempt;

typedef struct {
    fp_status (*run)(attempt *a);
} job;

static fp_status try_job(const fp_allocator *allocator, void *context)
{
    fp_error error = {0};
    attempt a = {allocator, &error};
    fp_status status = ((job *)context)->run(&a);

    if (status != FP_OK)
        assert_contains(error.message, "out of memory");
    fp_registry_free(a.registry);
    fp_model_free(a.model);
    fp_costs_free(a.costs);
    fp_plan_free(a.plan);
    fp_model_free(a.fused);
    return status;
}

static fp_status open_text(attempt *a, const char *text)
{
    return fp_model_open_bytes(text, strlen(text), a->allocator, &a->model, a->error);
}

static fp_status open_layer(attempt *a)
{
    return open_text(a, "fuseplan 1\n"
                        "input x: f32[batch, 8]; weight w: f32[8, 16]; weight b: f32[16]\n"
                        "p = matmul(x, w); s = add(p, b); y: f32[7, 7] = relu(s)\n"
                        "z = opaque(y); output z");
}

static fp_status cost_text(attempt *a)
{
    fp_cost_options options = {sizeof options, .warnings = nowhere};

    FP_TRY(open_layer(a));
    FP_TRY(fp_costs_create(a->model, &options, &a->costs, a->error));
    for (fp_format format = FP_FORMAT_TEXT; format <= FP_FORMAT_CSV; format++)
        FP_TRY(fp_costs_write(a->costs, format, &nowhere, a->error));
    return FP_OK;
}

static fp_status plan_and_explain_text(attempt *a)
{
    FP_TRY(open_layer(a));
    FP_TRY(fp_plan_create(a->model, NULL, &a->plan, a->error));
    for (fp_format format = FP_FORMAT_TEXT; format <= FP_FORMAT_HTML; format++)
        FP_TRY(fp_plan_write(a->plan, format, &nowhere, a->error));
    FP_TRY(fp_plan_explain(a->plan, "s", NULL, FP_FORMAT_TEXT, &nowhere, a->error));
    FP_TRY(fp_plan_explain(a->plan, "y", "z", FP_FORMAT_JSON, &nowhere, a->error));
    FP_TRY(fp_plan_explain(a->plan, "Add", NULL, FP_FORMAT_TEXT, &nowhere, a->error));
    return fp_plan_write_summary(a->plan, &nowhere, a->error);
}

static fp_status fuse_onnx(attempt *a)
{
    fp_write_options as_text = {sizeof as_text, FP_MODEL_TEXT};

    FP_TRY(fp_model_open(onnx_path, a->allocator, &a->model, a->error));
    FP_TRY(fp_plan_create(a->model, NULL, &a->plan, a->error));
    FP_TRY(fp_plan_apply(a->plan, &a->fused, a->error));
    FP_TRY(fp_model_write(a->fused, NULL, &nowhere, a->error));
    return fp_model_write(a->fused, &as_text, &nowhere, a->error);
}

/* A branch that proves a size and calls a function with a loop, and a call to ban. */
static fp_status fuse_bodies(attempt *a)
{
    fp_plan_options options = {sizeof options, .bans = (const char *[]){"kept"}, .ban_count = 1};

    FP_TRY(fp_model_open("tests/formats/bodies.onnx", a->allocator, &a->model, a->error));
    FP_TRY(fp_plan_create(a->model, &options, &a->plan, a->error));
    FP_TRY(fp_plan_explain(a->plan, "p/s", NULL, FP_FORMAT_TEXT, &nowhere, a->error));
    FP_TRY(fp_plan_apply(a->plan, &a->fused, a->error));
    return fp_model_write(a->fused, NULL, &nowhere, a->error);
}

/* Attention needs scratch, and the loss a buffer that two nests share. */
static fp_status generate_kernels(attempt *a)
{
    fp_plan_options options = {sizeof options, "ort", .flags = FP_PLAN_GENERATE};
    char path[] = "/tmp/fuseplan-XXXXXX";

    FP_TRY(fp_model_open("tests/formats/attention-loss.onnx", a->allocator, &a->model, a->error));
    FP_TRY(fp_plan_create(a->model, &options, &a->plan, a->error));
    FP_TRY(fp_plan_apply(a->plan, &a->fused, a->error));
    FP_TRY(fp_model_write(a->fused, NULL, &nowhere, a->error));
    assert_int_equal(close(mkstemp(path)), 0);

    fp_status status = fp_plan_build_kernels(a->plan, NULL, path, a->error);
    struct stat source;

    assert_int_equal(stat(path, &source), 0);
    assert_int_equal(source.st_size > 0, status == FP_OK);
    assert_int_equal(unlink(path), 0);
    return status;
}

/* The folder is empty afterwards, or it could not be removed. */
static fp_status save_onnx(attempt *a)
{
    char folder[] = "/tmp/fuseplan-XXXXXX", path[64];

    FP_TRY(fp_model_open(onnx_path, a->allocator, &a->model, a->error));
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/out.onnx", folder);

    fp_status status = fp_model_save(a->model, NULL, path, a->error);

    assert_int_equal(unlink(path) == 0, status == FP_OK);
    assert_int_equal(rmdir(folder), 0);
    return status;
}

static fp_status start_framework(attempt *a)
{
    FP_TRY(create_layer_registry(a->allocator, &a->registry, a->error));
    return build_layer(a->allocator, &a->model, a->error);
}

static fp_status cost_for_a_framework(attempt *a)
{
    fp_pass_options passes = {sizeof passes, .dump_after = "all", .dump = nowhere};

    FP_TRY(start_framework(a));

    fp_cost_options options = {sizeof options,
                               LAYER_TARGET,
                               {&(fp_dim_binding){"batch", 2}, 1},
                               .registry = a->registry,
                               .passes = &passes};

    return fp_costs_create(a->model, &options, &a->costs, a->error);
}

static fp_status plan_for_a_framework(attempt *a)
{
    fp_pass_options passes = {sizeof passes, .dump_after = "enumerate,rewrite", .dump = nowhere};
    fp_fusion fusion = {sizeof fusion};

    FP_TRY(start_framework(a));

    fp_plan_options options = {sizeof options, LAYER_TARGET, .registry = a->registry,
                               .passes = &passes};

    FP_TRY(fp_plan_create(a->model, &options, &a->plan, a->error));
    FP_TRY(fp_plan_get_fusion(a->plan, 0, &fusion, a->error));
    FP_TRY(fp_plan_get_fusion(a->plan, 1, &fusion, a->error));
    assert_string_equal(fusion.kind, "self_gate");
    assert_int_equal(fusion.fused.overhead_ns, 7);
    return fp_plan_apply(a->plan, &a->fused, a->error);
}

static fp_status sweep(attempt *a)
{
    FP_TRY(open_text(a, "fuseplan 1; input x: f32[batch]"));
    return fp_write_sweep(a->model, NULL, &(fp_dim_range){"batch", 1, 1}, FP_FORMAT_TEXT, &nowhere,
                          a->error);
}

static fp_status compare(attempt *a, const char *path)
{
    return fp_write_diff(path, path, NULL, FP_FORMAT_TEXT, a->allocator, &nowhere, a->error);
}

static fp_status compare_models(attempt *a)
{
    return compare(a, "examples/layer.fuseplan");
}

static fp_status compare_plans(attempt *a)
{
    return compare(a, "tests/formats/version1.plan.json");
}

static fp_status list_targets(attempt *a)
{
    FP_TRY(fp_write_target("cpu", a->allocator, &nowhere, a->error));
    return fp_write_targets(FP_FORMAT_TEXT, a->allocator, &nowhere, a->error);
}

static const char *const profiles[] = {"tests/formats/profile-v1.json",
                                       "tests/formats/profile-v1.json"};

static fp_status plan_by_a_profile(attempt *a)
{
    fp_plan_options options = {sizeof options, .warnings = nowhere,
                               .profiles = {.paths = profiles, .count = 1, FP_ANY_HARDWARE}};

    FP_TRY(open_layer(a));
    FP_TRY(fp_plan_create(a->model, &options, &a->plan, a->error));
    FP_TRY(fp_plan_write(a->plan, FP_FORMAT_TEXT, &nowhere, a->error));
    return fp_plan_explain(a->plan, "s", NULL, FP_FORMAT_TEXT, &nowhere, a->error);
}

static fp_status record(attempt *a)
{
    FP_TRY(build_layer(a->allocator, &a->model, a->error));
    FP_TRY(fp_plan_create(a->model, NULL, &a->plan, a->error));
    return fp_plan_record(a->plan, 100, 1000, NULL, &nowhere, a->error);
}

static fp_status import_timings(attempt *a)
{
    const char *const paths[] = {"tests/formats/telemetry-v1.jsonl",
                                 "tests/formats/layer-trace.json"};

    FP_TRY(fp_model_open(onnx_path, a->allocator, &a->model, a->error));

    fp_profile_options options = {sizeof options, paths, 2, nowhere, .model = a->model};

    return fp_profile_import(&options, a->allocator, &nowhere, a->error);
}

static fp_status merge_and_show(attempt *a)
{
    fp_profile_options options = {sizeof options, profiles, 2, nowhere};

    FP_TRY(fp_profile_merge(&options, a->allocator, &nowhere, a->error));
    options.count = 1;
    for (fp_format format = FP_FORMAT_TEXT; format <= FP_FORMAT_CSV; format++)
        FP_TRY(fp_profile_show(&options, format, a->allocator, &nowhere, a->error));
    return FP_OK;
}

static void every_allocation_may_fail(void **state)
{
    fail_each_allocation(try_job, *state);
}

#define JOB(run)                                                                                   \
    {                                                                                              \
#run, every_allocation_may_fail, NULL, NULL, &(job)                                        \
        {                                                                                          \
            run                                                                                    \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOB(cost_text),      JOB(plan_and_explain_text), JOB(fuse_onnx),
        JOB(save_onnx),      JOB(cost_for_a_framework),  JOB(plan_for_a_framework),
        JOB(sweep),          JOB(compare_models),        JOB(compare_plans),
        JOB(list_targets),   JOB(plan_by_a_profile),     JOB(record),
        JOB(import_timings), JOB(merge_and_show),        JOB(generate_kernels),
        JOB(fuse_bodies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
