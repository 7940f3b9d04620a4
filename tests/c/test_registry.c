#include "building.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    fp_registry *registry;
    fp_plan *plan;
    fp_arena arena;
    fp_error error;
    fp_text log; /* of the callbacks */
} fixture;

static int set_up(void **state)
{
    fixture *f = *state = test_calloc(1, sizeof *f);

    f->arena = fp_arena_make(NULL);
    f->log.arena = &f->arena;
    return fp_registry_create(NULL, &f->registry, NULL) != FP_OK;
}

static int tear_down(void **state)
{
    fixture *f = *state;

    fp_plan_free(f->plan);
    fp_registry_free(f->registry);
    fp_arena_free(&f->arena);
    test_free(f);
    return 0;
}

static const char *with_header(fixture *f, const char *text)
{
    return fp_arena_format(&f->arena, "fuseplan 1; %s", text);
}

static fp_model *open_text(fixture *f, const char *text)
{
    fp_model *model;

    text = with_header(f, text);
    if (fp_model_open_bytes(text, strlen(text), NULL, &model, &f->error) != FP_OK)
        fail_msg("%s", f->error.message);
    return model;
}

static void add_mine(fixture *f, const char *pattern, fp_guard_callback *guard)
{
    if (fp_registry_add_kind(f->registry, "mine", with_header(f, pattern), guard, f, &f->error))
        fail_msg("%s", f->error.message);
}

/* As JSON. The target has the one kernel "mine", unless the options name another. */
static const char *plan_text(fixture *f, const char *text, fp_plan_options options)
{
    fp_text report = {.arena = &f->arena};
    fp_model *model = open_text(f, text);

    options.size = sizeof options;
    options.target = options.target ? options.target : TARGET_WITH("\"mine\": {}");
    options.registry = f->registry;
    options.warnings = (fp_sink){collect, &report};
    fp_plan_free(f->plan);
    if (fp_plan_create(model, &options, &f->plan, &f->error) != FP_OK)
        fail_msg("%s", f->error.message);
    fp_model_free(model);
    assert_string_equal(fp_text_string(&report), "");
    assert_ok(fp_plan_write(f->plan, FP_FORMAT_JSON, &(fp_sink){collect, &report}, NULL));
    return report.bytes;
}

static const char *cost_text(fixture *f, const char *text, fp_cost_options options)
{
    fp_text report = {.arena = &f->arena};
    fp_model *model = open_text(f, text);
    fp_costs *costs;

    options.size = sizeof options;
    options.registry = f->registry;
    assert_ok(fp_costs_create(model, &options, &costs, NULL));
    assert_ok(fp_costs_write(costs, FP_FORMAT_JSON, &(fp_sink){collect, &report}, NULL));
    fp_costs_free(costs);
    fp_model_free(model);
    return report.bytes;
}

/* "fused", "unmatched", or the reason for which the plan refuses "mine". */
static const char *verdict_of(fixture *f, const char *report)
{
    static const char key[] = "\"reason\": \"";
    const char *mine = strstr(report, "\"kind\": \"mine\""),
               *reason = mine ? strstr(mine, key) : NULL;

    if (!mine)
        return "unmatched";
    if (!reason || mine < strstr(report, "\"rejected\""))
        return "fused";
    reason += strlen(key);
    return fp_arena_string(&f->arena, reason, strcspn(reason, "\""));
}

static void log_tensors(fp_text *log, const fp_tensor_info *tensors, size_t count)
{
    for (const fp_tensor_info *t = tensors; t < tensors + count; t++) {
        fp_text_format(log, " %s", t->dtype ? t->dtype : "_");
        for (int64_t i = 0; i < t->rank; i++)
            fp_text_format(log, ",%d", (int)t->dims[i]);
        for (int64_t i = 0; t->strides && i < t->rank; i++)
            fp_text_format(log, "/%d", (int)t->strides[i]);
        if (t->constant)
            fp_text_format(log, "=%g", *t->constant);
    }
}

static const char *log_kernel(void *context, const fp_kernel_info *kernel)
{
    fp_text *log = &((fixture *)context)->log;

    fp_text_format(log, "%s(%s)", kernel->kind, kernel->params);
    log_tensors(log, kernel->operands, kernel->operand_count);
    fp_text_add(log, " ->");
    log_tensors(log, kernel->results, kernel->result_count);
    fp_text_add(log, "\n");
    return NULL;
}

static const char *log_cost(void *context, const fp_kernel_info *kernel, fp_estimate *estimate)
{
    estimate->flops *= 3;
    return log_kernel(context, kernel);
}

static const char *fixed_cost(void *flops, const fp_kernel_info *kernel, fp_estimate *estimate)
{
    (void)kernel;
    *estimate = (fp_estimate){*(uint64_t *)flops, 0, 1};
    return estimate->flops ? NULL : "it has no such kernel";
}

static const char *refuse_wide_rows(void *context, const fp_kernel_info *kernel)
{
    static char reason[32];

    snprintf(reason, sizeof reason, "%d is too wide", (int)kernel->operands[0].dims[1]);
    log_kernel(context, kernel);
    return kernel->operands[0].dims[1] > 64 ? reason : NULL;
}

/* ---- Cost functions -------------------------------------------------------------------------- */

static void a_cost_function_sees_numbers_or_is_not_called(void **state)
{
    static const char model[] =
        "input x: f16[n, 8] strides[1, n]; y = softmax(x, axis=0); output y";
    fixture *f = *state;

    assert_ok(fp_registry_bind_cost(f->registry, "softmax", NULL, NULL, log_cost, f, NULL));
    assert_contains(cost_text(f, model, (fp_cost_options){0}), "needs a number for every size");
    assert_string_equal(fp_text_string(&f->log), "");
    assert_contains(cost_text(f, model, (fp_cost_options){.sizes = {&(fp_dim_binding){"n", 4}, 1}}),
                    "\"flops\": 1344, \"bytes\": 128,");
    assert_contains(fp_text_string(&f->log), "softmax(axis=0) f16,4,8/1/4 -> f16,4,8");
    assert_contains(plan_text(f, model, (fp_plan_options){.target = "cpu"}), "\"flops\": 336,");
    assert_contains(cost_text(f, model, (fp_cost_options){.convention = FP_CONVENTION_ONNX}),
                    "\"flops\": \"24*n\"");
}

static void the_narrowest_binding_wins(void **state)
{
    static const struct {
        const char *backend, *dtype;
        uint64_t flops;
    } bindings[] = {{"toy", "f16", 101}, {NULL, "f16", 102}, {"toy", NULL, 999},
                    {"Toy", NULL, 103},  {NULL, NULL, 104},  {"other", NULL, 105}};
    static const char model[] = "input h: f16[4]; input x: f32[4]\n"
                                "a = relu(h); b = relu(x); c = neg(x); output a, b, c";
    fixture *f = *state;

    for (size_t i = 0; i < FP_COUNT_OF(bindings); i++)
        assert_ok(fp_registry_bind_cost(f->registry, "Relu", bindings[i].backend, bindings[i].dtype,
                                        fixed_cost, (void *)&bindings[i].flops, NULL));
    assert_contains(cost_text(f, model, (fp_cost_options){.target = TARGET_WITH("")}),
                    "\"total\": {\"flops\": 208,");
    assert_contains(cost_text(f, model, (fp_cost_options){0}), "\"total\": {\"flops\": 210,");
}

static void a_cost_function_decides_a_built_in_fusion(void **state)
{
    static const char model[] = "input x: f32[4, 8]; weight w: f32[8, 16]; weight b: f32[16]\n"
                                "p = matmul(x, w); y = add(p, b); output y";
    fp_plan_options options = {.target = TARGET_WITH("\"matmul_bias\": {}")};
    fixture *f = *state;
    uint64_t flops = 0;

    assert_ok(
        fp_registry_bind_cost(f->registry, "fused_linear", NULL, NULL, fixed_cost, &flops, NULL));
    assert_contains(plan_text(f, model, options), "\"reason\": \"infeasible\"");
    flops = 1000000;
    assert_contains(plan_text(f, model, options), "\"reason\": \"no_gain\"");
    flops = 100;
    assert_contains(plan_text(f, model, options), "\"after\": {\"flops\": 100, \"bytes\": 0,");
}

static void wrong_bindings_are_errors(void **state)
{
    static const char *const cases[][3] = {
        {"rleu", NULL, "did you mean 'relu'?"},
        {"matmul_bias", NULL, "fused_linear"},
        {"relu", "float", "unknown dtype 'float'"},
    };
    fixture *f = *state;

    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        assert_int_equal(fp_registry_bind_cost(f->registry, cases[i][0], NULL, cases[i][1],
                                               log_cost, f, &f->error),
                         FP_ERR_ARGUMENT);
        assert_contains(f->error.message, cases[i][2]);
    }
}

/* ---- Kinds ----------------------------------------------------------------------------------- */

#define XS "input x: f32[n, 64]; input z: f32[n, 64]; "
#define SCALED "input x; t = tanh(x); y = mul(t, 0.3); output y"
#define SUMMED "input x; e = exp(x); y = reduce_sum(e, [-1]); output y"
#define GATED "input a: f32[r, c]; input b: f32[r, c]; t = tanh(a); y = sub(t, b); output y"
#define NORMED "input x; weight g: ?; t = tanh(x); y = layer_norm(t, g, epsilon=1e-6); output y"
#define FIRST(...) XS __VA_ARGS__ "; output y"

static void a_match_computes_what_the_pattern_does(void **state)
{
    static const char *const cases[][3] = {
        {SCALED, FIRST("t = tanh(x); y = mul(0.3, t)"), "fused"},
        {SCALED, "input x: f16[n, 64]; t = tanh(x); y = mul(t, 0.3); output y", "fused"},
        {SCALED, FIRST("t = tanh(x); y = mul(t, 0.31)"), "constant"},
        {SCALED, FIRST("t = tanh(x); y = mul(t, z)"), "unmatched"},
        {SCALED, FIRST("overridable c: f32[] = 0.3; t = tanh(x); y = mul(t, c)"), "overridable"},
        {SCALED, FIRST("weight c: f32[1, 1, 1] = 0.3; t = tanh(x); y = mul(t, c)"), "broadcast"},
        {SCALED, FIRST("t = tanh(x); y = mul(t, 0.3); output t"), "escapes"},
        {SCALED "; output t", FIRST("t = tanh(x); y = mul(t, 0.3); output t"), "fused"},
        {SCALED, FIRST("t = tanh(x); y = mul!(t, 0.3)"), "escapes"},
        {SUMMED, FIRST("e = exp(x); y = reduce_sum(e, [1])"), "fused"},
        {SUMMED, FIRST("e = exp(x); y = reduce_sum(e, [0])"), "axes"},
        {SUMMED, FIRST("e = exp(x); y = reduce_sum(e, [1], keepdims=false)"), "opset_semantics"},
        {GATED, FIRST("t = tanh(x); y = sub(t, z)"), "fused"},
        {GATED, FIRST("t = tanh(x); y = sub(z, t)"), "operand"},
        {GATED, FIRST("t = tanh(x); y = sub(t, t)"), "operand"},
        {GATED, FIRST("input m: f32[k, 64]; t = tanh(x); y = sub(t, m)"), "unproven_dim"},
        {GATED, FIRST("input m: f32[64]; t = tanh(x); y = sub(t, m)"), "rank"},
        {GATED, "input x: f16[4, 64]; t = tanh(x); y = sub(t, x); output y", "dtype"},
        {NORMED,
         FIRST("weight g: f32[64]; t = tanh(x); y = layer_norm(t, g, axis=1, epsilon=1e-6f)"),
         "fused"},
        {NORMED, FIRST("weight g: f32[64]; t = tanh(x); y = layer_norm(t, g)"), "opset_semantics"},
        {NORMED, FIRST("input g: f32[64]; t = tanh(x); y = layer_norm(t, g, epsilon=1e-6)"),
         "constant"},
        {NORMED, FIRST("weight g: f32[64]; t = tanh(x); y = layer_norm(t, g, g, epsilon=1e-6)"),
         "operand"},
        {"input x; t = neg(x); y = tile(t, [1, 2]); output y",
         FIRST("t = neg(x); y = tile(t, [1, 2])"), "fused"},
        {"input x; t = neg(x); y = tile(t, [1, 2]); output y",
         FIRST("t = neg(x); y = tile(t, [2, 1])"), "constant"},
        /* A rule also takes the op spelled out. */
        {"input x; s = silu(x); y = sqrt(s); output y",
         FIRST("g = sigmoid(x); s = mul(x, g); y = sqrt(s)"), "fused"},
    };
    fixture *f = *state;

    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        fp_registry_free(f->registry);
        assert_ok(fp_registry_create(NULL, &f->registry, NULL));
        add_mine(f, cases[i][0], NULL);

        const char *verdict = verdict_of(f, plan_text(f, cases[i][1], (fp_plan_options){0}));

        if (strcmp(verdict, cases[i][2]) != 0)
            fail_msg("%s: %s, not %s", cases[i][1], verdict, cases[i][2]);
    }
}

static void a_kind_obeys_targets_bans_and_pins(void **state)
{
    static const char model[] = FIRST("t = tanh(x); y = sub(t, z)");
    fp_plan_options limited = {.target = TARGET_WITH("\"mine\": {\"dtypes\": [\"f16\"]}")};
    fp_plan_options banned = {.bans = (const char *[]){"mine"}, .ban_count = 1};
    fp_plan_options pinned = {.pins = (const char *[]){"t,y"}, .pin_count = 1};
    fixture *f = *state;
    fp_model *fused;

    add_mine(f, GATED, NULL);
    assert_string_equal(verdict_of(f, plan_text(f, model, (fp_plan_options){.target = "cpu"})),
                        "unsupported");
    assert_string_equal(verdict_of(f, plan_text(f, model, limited)), "dtype");
    assert_string_equal(verdict_of(f, plan_text(f, model, banned)), "banned");
    assert_contains(plan_text(f, model, pinned),
                    "\"fused\": {\"flops\": 704, \"bytes\": 768, \"overhead_ns\": 50,");

    /* Neither the plan nor what is made from it needs the registry. */
    fp_registry_free(f->registry);
    f->registry = NULL;
    assert_ok(
        fp_plan_explain(f->plan, "t", NULL, FP_FORMAT_TEXT, &(fp_sink){collect, &f->log}, NULL));
    assert_contains(f->log.bytes, "mine");
    assert_ok(fp_plan_apply(f->plan, &fused, NULL));
    fp_plan_free(f->plan);
    f->plan = NULL;
    assert_string_equal(fused->graph->nodes.items[0].label, "mine");
    fp_model_free(fused);
}

static void a_guard_sees_symbols_and_a_cost_function_numbers(void **state)
{
    fixture *f = *state;

    add_mine(f, "input x; weight c: ?; t = tanh(x); y = mul(t, c); output y, t", refuse_wide_rows);
    assert_ok(fp_registry_bind_cost(f->registry, "mine", "toy", "f32", log_cost, f, NULL));
    assert_contains(plan_text(f, FIRST("t = tanh(x); y = mul(2.5, t)"), (fp_plan_options){0}),
                    "\"fused\": {\"flops\": 2112, \"bytes\": 512,");
    assert_string_equal(f->log.bytes, "mine() f32,-1,64 f32=2.5 -> f32,-1,64 f32,-1,64\n"
                                      "mine() f32,1,64 f32 -> f32,1,64 _\n");
    assert_contains(plan_text(f, "input x: f16[1, 64]; t = tanh(x); y = mul(t, 2); output y",
                              (fp_plan_options){0}),
                    "\"fused\": {\"flops\": 704,");
    assert_contains(plan_text(f, "input x: f32[1, 65]; t = tanh(x); y = mul(t, 2); output y",
                              (fp_plan_options){0}),
                    "\"reason\": \"guard\", \"message\": \"65 is too wide\"");
}

static void a_kind_can_hold_the_frameworks_own_op(void **state)
{
    static const char model[] = XS "m: f32[n, 64] = opaque(x, type=\"%s\"); y = relu(m); output y";
    fixture *f = *state;
    uint64_t flops = 64;
    char text[sizeof model + 8];

    add_mine(f, "input x; m = opaque(x, type=\"magic\"); y = relu(m); output y", NULL);
    snprintf(text, sizeof text, model, "magic");
    assert_string_equal(verdict_of(f, plan_text(f, text, (fp_plan_options){0})), "unknown");
    assert_ok(fp_registry_bind_cost(f->registry, "opaque", NULL, NULL, fixed_cost, &flops, NULL));
    assert_ok(fp_registry_bind_cost(f->registry, "mine", NULL, NULL, fixed_cost, &flops, NULL));
    assert_string_equal(verdict_of(f, plan_text(f, text, (fp_plan_options){0})), "fused");
    snprintf(text, sizeof text, model, "other");
    assert_string_equal(verdict_of(f, plan_text(f, text, (fp_plan_options){0})), "unmatched");
}

static void operands_come_back_in_the_patterns_order(void **state)
{
    fixture *f = *state;
    fp_plan_options options = {sizeof options, TARGET_WITH("\"mine\": {}"),
                               .registry = f->registry};
    fp_fusion fusion = {sizeof fusion};
    fp_model *model;

    add_mine(f, "weight b: ?; input p; s = add(p, b); y = relu(s); output y, s", NULL);
    assert_ok(build_layer(NULL, &model, NULL));
    assert_ok(fp_plan_create(model, &options, &f->plan, NULL));
    fp_model_free(model);
    assert_ok(fp_plan_get_fusion(f->plan, 0, &fusion, NULL));
    assert_int_equal(fusion.operand_count, 2);
    assert_memory_equal(fusion.operands, ((fp_value[]){LAYER_B, LAYER_P}), 2 * sizeof(fp_value));
    assert_int_equal(fusion.result_count, 2);
    assert_memory_equal(fusion.results, ((fp_value[]){LAYER_Y, FP_NO_VALUE}), 2 * sizeof(fp_value));
}

static void what_is_no_pattern_is_an_error(void **state)
{
    static const char *const cases[][3] = {
        {"My kind", SCALED, "a-z"},
        {"", SCALED, "a-z"},
        {"relu", SCALED, "already"},
        {"conv_bn_relu", SCALED, "already"},
        {"mine", SCALED, "already"},
        {"k", "input x; t = tanh(x); y = rleu(t); output y", "k:1:39: unknown op"},
        {"k", "input x; y = tanh(x); output y", "two nodes"},
        {"k", "input x; t = tanh(x); y = neg(t)", "an `output`"},
        {"k", SCALED "; output x", "not a node's result"},
        {"k", SCALED "; input spare", "'spare' does not lead"},
        {"k", "input x; t = tanh(x); y = neg(x); output y, t", "'t' does not lead"},
        {"k", "input x; t = tanh(y); y = neg(t); output y", "cycle"},
        {"k", "input x; t = tanh(x); y = reshape(t, [-1]); output y", "is a view"},
        {"k", "input x; t = tanh(x); y, i = top_k(t, [1]); output y", "one result"},
        {"k", "input x; t = tanh(x); tanh(x); output t", "one result"},
        {"k", "input x; t = tanh(x); y = neg!(t); output y", "in place"},
        {"k", "input x; t = tanh(x); y = concat(t, t, t, t, t); output y", "4 operands"},
        {"k", "input x: f32[2*n]; t = tanh(x); y = neg(t); output y", "each size of 'x'"},
        {"k", "input x; t = tanh(x); y = add(t, f32[2, 2](1)); output y", "a number or a list"},
    };
    fixture *f = *state;
    fp_text chain = {.arena = &f->arena};

    add_mine(f, SCALED, NULL);
    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        assert_int_not_equal(fp_registry_add_kind(f->registry, cases[i][0],
                                                  with_header(f, cases[i][1]), NULL, NULL,
                                                  &f->error),
                             FP_OK);
        assert_contains(f->error.message, cases[i][2]);
    }
    fp_text_add(&chain, "fuseplan 1; input v0; output v62\n");
    for (int i = 0; i < 62; i++)
        fp_text_format(&chain, "v%d = sin(v%d)\n", i + 1, i);
    assert_ok(fp_registry_add_kind(f->registry, "k", chain.bytes, NULL, NULL, NULL));
    assert_contains(plan_text(f, chain.bytes + strlen("fuseplan 1; "), (fp_plan_options){0}),
                    "\"kind\": \"k\"");
    fp_text_add(&chain, "input one_more");
    assert_int_equal(fp_registry_add_kind(f->registry, "l", chain.bytes, NULL, NULL, NULL),
                     FP_ERR_LIMIT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_cost_function_sees_numbers_or_is_not_called),
        TEST(the_narrowest_binding_wins),
        TEST(a_cost_function_decides_a_built_in_fusion),
        TEST(wrong_bindings_are_errors),
        TEST(a_match_computes_what_the_pattern_does),
        TEST(a_kind_obeys_targets_bans_and_pins),
        TEST(a_guard_sees_symbols_and_a_cost_function_numbers),
        TEST(a_kind_can_hold_the_frameworks_own_op),
        TEST(operands_come_back_in_the_patterns_order),
        TEST(what_is_no_pattern_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
