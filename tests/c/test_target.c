/* Targets: their JSON, and the times that they give. */
#include <string.h>

#include "cost/target.h"
#include "support.h"

#define HEAD "{\"format\": \"fuseplan.target\", \"version\": 1, \"name\": \"t\", "
#define RATES HEAD "\"flops_per_ns\": 3, \"bytes_per_ns\": 0.1"
#define KERNEL(fields) RATES ", \"kernels\": {\"softmax\": " fields "}}"

static const char sample[] = "tests/formats/target-v1.json";

static const fp_target *load(fp_arena *arena, const char *name)
{
    const fp_target *target = NULL;

    assert_ok(fp_target_load(arena, name, &target, NULL));
    return target;
}

static const fp_target *parse(fp_arena *arena, const char *json)
{
    const fp_target *target = NULL;

    assert_ok(fp_target_parse(arena, json, strlen(json), "t.json", &target, NULL));
    return target;
}

static uint64_t time_of(const fp_target *target, const fp_kernel_spec *spec, fp_price price)
{
    fp_workload work = {
        .flops = price.flops, .bytes_moved = price.bytes_moved, .overhead_ns = price.overhead_ns};

    assert_true(fp_target_time(target, spec, &work, &price));
    return price.time_ps;
}

static void builtins_load_under_their_names(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    uint32_t count = 0;

    for (const char *name; (name = fp_builtin_target_name(count)); count++) {
        const fp_target *target = load(&arena, name);

        assert_string_equal(fp_target_name(target), name);
        assert_true(*fp_target_description(target));
        assert_memory_equal(fp_target_digest(parse(&arena, fp_target_json(target))),
                            fp_target_digest(target), 16);
    }
    assert_true(count > 0);

    const fp_target *cpu = load(&arena, "CPU");

    assert_string_equal(fp_target_backend(cpu), "cpu");
    assert_true(fp_target_flops_per_ns(cpu) == 100 && fp_target_bytes_per_ns(cpu) == 10);
    assert_non_null(fp_target_spec(cpu, "generic"));
    assert_false(fp_target_is_free(cpu, FP_OP_TRANSPOSE));
    fp_arena_free(&arena);
}

static void version_1_still_loads(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    const fp_target *target = load(&arena, sample);
    const fp_kernel_spec *generic = fp_target_spec_at(target, 0);
    const fp_kernel_spec *linear = fp_target_spec(target, "matmul_bias");
    const fp_kernel_spec *softmax = fp_target_spec(target, "softmax");

    assert_string_equal(fp_target_name(target), "edge-npu");
    assert_string_equal(fp_target_backend(target), "npu");
    assert_int_equal(fp_target_spec_count(target), 3);
    assert_null(fp_target_spec(target, "attention"));
    assert_string_equal(generic->kind, "generic");
    assert_int_equal(generic->dtypes, 1U << FP_DTYPE_F32 | 1U << FP_DTYPE_F16);
    assert_true(generic->max_nodes == 8 && generic->max_inputs == 4 && !generic->made_by_runtime);
    assert_true(linear->made_by_runtime && linear->efficiency == 1 && linear->overhead_ns < 0);
    assert_true(linear->dtypes >> FP_DTYPE_I64 & 1);
    assert_int_equal(softmax->max_row, 4096);
    assert_true(fp_target_is_free(target, FP_OP_SLICE) && !fp_target_is_free(target, FP_OP_PAD));

    assert_int_equal(time_of(target, linear, (fp_price){0, 256, 50}), 60000);
    assert_int_equal(time_of(target, softmax, (fp_price){0, 256, 50}), 920000);
    assert_memory_not_equal(fp_target_digest(target), fp_target_digest(load(&arena, "cpu")), 16);
    fp_arena_free(&arena);
}

static void times_are_exact_and_rounded_up_once(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    const fp_target *cpu = load(&arena, "cpu"), *thirds = parse(&arena, RATES "}");
    fp_workload huge = {.bytes_moved = UINT64_MAX};

    assert_int_equal(time_of(cpu, NULL, (fp_price){4210688, 230400, 100}), 42206880);
    assert_int_equal(time_of(cpu, NULL, (fp_price){104080, 32068, 50}), 3256800);
    assert_int_equal(time_of(cpu, NULL, (fp_price){0}), 0);
    /* Past what a double holds exactly. */
    assert_int_equal(time_of(cpu, NULL, (fp_price){(1ULL << 60) + 1}), 10 * ((1ULL << 60) + 1));
    assert_int_equal(time_of(thirds, NULL, (fp_price){.flops = 1}), 334);
    assert_int_equal(time_of(thirds, NULL, (fp_price){.bytes_moved = 3}), 30000);
    assert_false(fp_target_time(cpu, NULL, &huge, &(fp_price){0}));
    fp_arena_free(&arena);
}

static void a_launch_overhead_replaces_that_of_every_kernel_but_a_view(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    const fp_target *target =
        parse(&arena, RATES ", \"overhead_ns\": 900, \"kernels\": {\"softmax\": {}, "
                            "\"gelu\": {\"overhead_ns\": 7}}}");
    fp_price launch = {0, 0, 50};

    assert_int_equal(time_of(target, NULL, launch), 900000);
    assert_int_equal(time_of(target, fp_target_spec(target, "softmax"), launch), 900000);
    assert_int_equal(time_of(target, fp_target_spec(target, "gelu"), launch), 7000);
    assert_int_equal(time_of(target, NULL, (fp_price){0}), 0);
    fp_arena_free(&arena);
}

static void a_byte_order_mark_and_capitals_are_fine(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    const fp_target *target =
        parse(&arena, "\xEF\xBB\xBF" KERNEL("{\"dtypes\": [\"BF16\"], \"overhead_ns\": 0.0}"));

    assert_int_equal(fp_target_spec_at(target, 0)->dtypes, 1U << FP_DTYPE_BF16);
    assert_int_equal(time_of(target, fp_target_spec_at(target, 0), (fp_price){0, 0, 50}), 0);
    fp_arena_free(&arena);
}

static void bad_json_names_the_file_and_the_field(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"{\n\"name\": }", "line 2"},
        {RATES ", \"name\": \"u\"}", "duplicate"},
        {"[]", "not a target"},
        {RATES ", \"writes\": []}", "\"writes\" must be"},
        {RATES ", \"writes\": [\"microsoft\"]}", "\"writes\" must be"},
        {RATES ", \"writes\": [\"functions\"]}", "did you mean 'function'"},
        {"{\"format\": \"fuseplan.plan\"}", "not a target"},
        {"{\"format\": \"fuseplan.target\"}", "\"version\" is missing"},
        {"{\"format\": \"fuseplan.target\", \"version\": 2, \"caches\": []}", "upgrade"},
        {HEAD "\"flops_per_ns\": 1}", "\"bytes_per_ns\" is missing"},
        {HEAD "\"flops_per_ns\": 0}", "\"flops_per_ns\" must be a number"},
        {HEAD "\"flops_per_ns\": \"9\"}", "\"flops_per_ns\" must be a number"},
        {HEAD "\"flop_per_ns\": 1}", "did you mean 'flops_per_ns'"},
        {RATES ", \"backend\": 1}", "\"backend\" must be a string"},
        {RATES ", \"kernels\": [\"softmax\"]}", "\"kernels\" must be an object"},
        {RATES ", \"free_ops\": [\"transpos\"]}", "did you mean 'transpose'"},
        {RATES ", \"free_ops\": [\"matmul\"]}", "'matmul' is no movement op"},
        {KERNEL("true"), "\"kernels.softmax\" must be an object"},
        {KERNEL("{\"max_rows\": 1}"), "\"kernels.softmax.max_rows\"; did you mean 'max_row'"},
        {KERNEL("{\"max_row\": -1}"), "\"kernels.softmax.max_row\" must be a whole number"},
        {KERNEL("{\"overhead_ns\": 0.5}"), "must be a whole number"},
        {KERNEL("{\"efficiency\": 1.5}"), "from 0.000001 to 1"},
        {KERNEL("{\"dtypes\": \"f32\"}"), "must be a list of strings"},
        {KERNEL("{\"dtypes\": [32]}"), "must be a list of strings"},
        {KERNEL("{\"dtypes\": [\"float\"]}"), "'float' is no dtype"},
        {KERNEL("{\"made_by_runtime\": 1}"), "true or false"},
    };
    fp_arena arena = fp_arena_make(NULL);

    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        const fp_target *target;
        fp_error error;

        assert_int_equal(
            fp_target_parse(&arena, cases[i][0], strlen(cases[i][0]), "t.json", &target, &error),
            FP_ERR_FORMAT);
        assert_contains(error.message, "t.json: ");
        assert_contains(error.message, cases[i][1]);
    }
    fp_arena_free(&arena);
}

static void a_wrong_name_or_path_says_so(void **state)
{
    (void)state;
    fp_arena arena = fp_arena_make(NULL);
    const fp_target *target;
    fp_error error;

    assert_int_equal(fp_target_load(&arena, "cpuu", &target, &error), FP_ERR_ARGUMENT);
    assert_contains(error.message, "did you mean 'cpu'");
    assert_int_equal(fp_target_load(&arena, "absent.json", &target, &error), FP_ERR_IO);
    assert_contains(error.message, "absent.json");
    assert_int_equal(fp_target_load(&arena, "tests/formats", &target, &error), FP_ERR_IO);
    assert_contains(error.message, "directory");
    fp_arena_free(&arena);
}

static fp_status load_sample(const fp_allocator *allocator, void *context)
{
    (void)context;
    fp_arena arena = fp_arena_make(allocator);
    const fp_target *target;
    fp_status status = fp_target_load(&arena, sample, &target, NULL);

    fp_arena_free(&arena);
    return status;
}

static void loading_survives_each_failed_allocation(void **state)
{
    (void)state;
    fail_each_allocation(load_sample, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builtins_load_under_their_names),
        cmocka_unit_test(version_1_still_loads),
        cmocka_unit_test(times_are_exact_and_rounded_up_once),
        cmocka_unit_test(a_launch_overhead_replaces_that_of_every_kernel_but_a_view),
        cmocka_unit_test(a_byte_order_mark_and_capitals_are_fine),
        cmocka_unit_test(bad_json_names_the_file_and_the_field),
        cmocka_unit_test(a_wrong_name_or_path_says_so),
        cmocka_unit_test(loading_survives_each_failed_allocation),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
