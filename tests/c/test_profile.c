/* Recording times through the C API, and the arithmetic that carries them to other launches. */
#include "building.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cost/profile/hardware.h"
#include "cost/profile/profile.h"
#include "cost/profile/trend.h"

#define LINEAR_TARGET TARGET_WITH("\"matmul_bias_activation\": {}")

enum { PRODUCT = 100, BIAS = 200, RELU = 300 };

static int to_file(void *file, const char *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) != size;
}

static FILE *create(char *pattern)
{
    FILE *file = fdopen(mkstemp(pattern), "w");

    assert_non_null(file);
    return file;
}

static fp_plan *plan_of(const fp_model *model, fp_plan_options options)
{
    fp_plan *plan;

    options.size = sizeof options;
    options.target = LINEAR_TARGET;
    assert_ok(fp_plan_create(model, &options, &plan, NULL));
    return plan;
}

static size_t fusion_count(const fp_model *model, fp_profile_choice profiles)
{
    fp_plan *plan = plan_of(model, (fp_plan_options){.profiles = profiles});
    fp_plan_summary summary = {sizeof summary};

    assert_ok(fp_plan_get_summary(plan, &summary, NULL));
    fp_plan_free(plan);
    return summary.fusion_count;
}

static void a_framework_records_and_plans_again(void **state)
{
    char telemetry[] = "/tmp/fuseplan-XXXXXX", profile[] = "/tmp/fuseplan-XXXXXX";
    fp_sink lines = {to_file, create(telemetry)}, summed = {to_file, create(profile)};
    fp_profile_options import = {sizeof import, (const char *[]){telemetry}, 1};
    fp_model *model;

    (void)state;
    assert_ok(build_layer(NULL, &model, NULL));

    fp_plan *apart = plan_of(model, (fp_plan_options){.strategy = FP_SELECT_NONE});
    fp_plan *fused = plan_of(model, (fp_plan_options){0});

    for (int run = 0; run < FP_MIN_SAMPLES; run++) {
        for (uint64_t node = PRODUCT; node <= RELU; node += BIAS - PRODUCT)
            assert_ok(fp_plan_record(apart, node, 1000, NULL, &lines, NULL));
        /* Any of a fusion's nodes names it. */
        assert_ok(fp_plan_record(fused, run % 2 ? PRODUCT : RELU, 3001, NULL, &lines, NULL));
    }
    assert_int_equal(fclose(lines.context), 0);
    assert_ok(fp_profile_import(&import, NULL, &summed, NULL));
    assert_int_equal(fclose(summed.context), 0);
    assert_int_equal(fusion_count(model, (fp_profile_choice){0}), 1);
    assert_int_equal(
        fusion_count(model, (fp_profile_choice){.paths = (const char *[]){profile}, .count = 1}),
        0);
    unlink(telemetry);
    unlink(profile);
    fp_plan_free(apart);
    fp_plan_free(fused);
    fp_model_free(model);
}

static void only_one_kernels_time_is_recorded(void **state)
{
    static const char text[] =
        "fuseplan 1; input x: f32[8]; y = opaque(x); z = exp(x); output y, z";
    const fp_sink nowhere = {discard};
    fp_model *model;
    fp_error error;

    (void)state;
    assert_ok(fp_model_open_bytes(text, strlen(text), NULL, &model, NULL));

    fp_plan *plan = plan_of(model, (fp_plan_options){0});

    assert_ok(fp_plan_record(plan, 1, 5, NULL, &nowhere, NULL));
    assert_int_equal(fp_plan_record(plan, 0, 5, NULL, &nowhere, &error), FP_ERR_UNSUPPORTED);
    assert_contains(error.message, "free or uncounted");
    assert_int_equal(fp_plan_record(plan, 2, 5, NULL, &nowhere, &error), FP_ERR_ARGUMENT);
    assert_contains(error.message, "no node 2");
    assert_int_equal(fp_plan_record(plan, 1, NAN, NULL, &nowhere, NULL), FP_ERR_ARGUMENT);
    assert_int_equal(fp_plan_record(plan, 1, 0, NULL, &nowhere, NULL), FP_ERR_ARGUMENT);
    assert_int_equal(fp_plan_record(plan, 1, 5, NULL, NULL, NULL), FP_ERR_ARGUMENT);
    assert_int_equal(fp_profile_merge(NULL, NULL, &nowhere, NULL), FP_ERR_ARGUMENT);
    fp_plan_free(plan);
    fp_model_free(model);
}

static void a_device_is_called_by_whole_words(void **state)
{
    (void)state;
    assert_true(fp_device_is_called("NVIDIA H100 80GB HBM3", "h100"));
    assert_true(fp_device_is_called("NVIDIA A100-SXM4", "NVIDIA A100"));
    assert_false(fp_device_is_called("NVIDIA A100", "A10"));
    assert_false(fp_device_is_called("NVIDIA GH100", "H100"));
    assert_false(fp_device_is_called("H1", "H100"));
}

static double between(uint64_t *seed, double least, double most)
{
    return least + (most - least) * random_below(seed, 1001) / 1000;
}

/* The plane's value at the point is 1. */
static void a_trend_finds_a_plane_and_stays_in_range(void **state)
{
    enum { TRIALS = 200, MOST = 40 };
    uint64_t seed = 1;

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        uint32_t count = trial % 2 ? MOST : 1 + random_below(&seed, 4);
        double slopes[FP_TREND_AXES], least = INFINITY, most = -INFINITY;
        fp_sighting seen[MOST];

        for (int axis = 0; axis < FP_TREND_AXES; axis++)
            slopes[axis] = between(&seed, -1, 1);
        for (uint32_t i = 0; i < count; i++) {
            seen[i] = (fp_sighting){.value = 1, .weight = between(&seed, 1, 2)};
            for (int axis = 0; axis < FP_TREND_AXES; axis++) {
                seen[i].offset[axis] = between(&seed, -3, 4);
                seen[i].value += slopes[axis] * seen[i].offset[axis];
            }
            least = fmin(least, seen[i].value);
            most = fmax(most, seen[i].value);
        }

        double value = fp_follow_trend(seen, count);

        assert_true(value >= least && value <= most);
        assert_true(count < MOST || fabs(value - 1) < 0.05);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_framework_records_and_plans_again),
        cmocka_unit_test(only_one_kernels_time_is_recorded),
        cmocka_unit_test(a_device_is_called_by_whole_words),
        cmocka_unit_test(a_trend_finds_a_plane_and_stays_in_range),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
