#include "building.h"

#include <errno.h>
#include <string.h>

#include "passes/manager.h"

static void note_pass(void *text, const char *pass, uint64_t nanoseconds)
{
    (void)nanoseconds;
    fp_text_format(text, "%s ", pass);
}

static int refuse(void *context, const char *bytes, size_t size)
{
    (void)context;
    (void)bytes;
    (void)size;
    return EPIPE;
}

/* With a ban, so that it is planned twice; or with the kernels that are to be dumped. */
static fp_status fuse_layer(const fp_pass_options *passes, fp_error *error)
{
    fp_plan_options options = {sizeof options, .bans = (const char *[]){"generic"}, .ban_count = 1,
                               .passes = passes};
    fp_model *model, *fused = NULL;
    fp_plan *plan;

    if (passes->dump_after == fp_pass_names[FP_PASS_KERNELS])
        options =
            (fp_plan_options){sizeof options, "torch", .flags = FP_PLAN_GENERATE, .passes = passes};
    assert_ok(build_layer(NULL, &model, NULL));

    fp_status status = fp_plan_create(model, &options, &plan, error);

    if (status == FP_OK)
        status = fp_plan_apply(plan, &fused, error);
    assert_int_equal(fused != NULL, status == FP_OK);
    fp_model_free(fused);
    fp_plan_free(plan);
    fp_model_free(model);
    return status;
}

static void each_pass_is_timed_once_and_in_order(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_text names = {.arena = &arena};
    fp_pass_options passes = {sizeof passes, note_pass, &names};
    fp_model *model;
    fp_costs *costs;

    (void)state;
    assert_ok(fuse_layer(&passes, NULL));
    assert_string_equal(names.bytes,
                        "shapes sizes canonicalise annotate enumerate select rewrite ");
    fp_text_clear(&names);
    assert_ok(build_layer(NULL, &model, NULL));
    assert_ok(fp_costs_create(model, &(fp_cost_options){sizeof(fp_cost_options), .passes = &passes},
                              &costs, NULL));
    assert_string_equal(names.bytes, "shapes sizes annotate ");
    fp_costs_free(costs);
    fp_model_free(model);
    fp_arena_free(&arena);
}

static void each_dump_reads_back_and_shows_what_its_pass_found(void **state)
{
    static const char *const findings[FP_PASS_COUNT] = {
        [FP_PASS_SHAPES] = "v7: f32[batch, 16] = mul(v5, v6)",
        [FP_PASS_SIZES] = "input x: f32[batch, 8]",
        [FP_PASS_CANONICALISE] = "@fc\nv4: f32[batch, 16] = add(v3, b) @bias",
        [FP_PASS_ANNOTATE] = "# node 0, fc: 256 flops, 160.8 ns\n",
        [FP_PASS_ENUMERATE] = "; refused: banned\n",
        [FP_PASS_SELECT] =
            "# fusion matmul_bias_relu of nodes 0 1 2: 292.8 ns apart, 167.2 ns fused\n",
        [FP_PASS_KERNELS] = "#   %2: f32[batch, 16] = matmul",
        [FP_PASS_REWRITE] = "function=\"matmul_bias_relu\"",
    };
    fp_arena arena = fp_arena_make(NULL);

    (void)state;
    for (int pass = 0; pass < FP_PASS_COUNT; pass++) {
        fp_text dump = {.arena = &arena};
        fp_model *model;

        assert_ok(fuse_layer(&(fp_pass_options){sizeof(fp_pass_options),
                                                .dump_after = fp_pass_names[pass],
                                                .dump = {collect, &dump}},
                             NULL));
        assert_ptr_equal(strstr(fp_text_string(&dump),
                                fp_arena_format(&arena, "# after %s\n", fp_pass_names[pass])),
                         dump.bytes);
        assert_contains(dump.bytes, findings[pass]);
        assert_ok(fp_model_open_bytes(dump.bytes, dump.length, NULL, &model, NULL));
        fp_model_free(model);
    }
    fp_arena_free(&arena);
}

static void a_dump_that_cannot_be_made_is_an_error(void **state)
{
    fp_pass_options passes = {sizeof passes, .dump_after = "select"};
    fp_error error;

    (void)state;
    assert_int_equal(fuse_layer(&passes, &error), FP_ERR_ARGUMENT);
    assert_contains(error.message, "needs a `dump`");
    passes.dump = (fp_sink){refuse};
    for (int pass = 0; pass < FP_PASS_COUNT; pass++) {
        passes.dump_after = fp_pass_names[pass];
        assert_int_equal(fuse_layer(&passes, NULL), FP_ERR_IO);
    }
    passes.dump_after = "select, kernels";
    assert_int_equal(fuse_layer(&passes, &error), FP_ERR_ARGUMENT);
    assert_contains(error.message, "only a plan with generated kernels has the pass 'kernels'");
    passes.dump_after = "select, canonicalize";
    assert_int_equal(fuse_layer(&passes, &error), FP_ERR_ARGUMENT);
    assert_contains(error.message, "did you mean 'canonicalise'?");
}

static void a_debug_build_blames_the_pass_that_broke_the_graph(void **state)
{
    fp_model *model = inferred_model("input x: f32[4]; a = neg(x); y = relu(a); output y");
    fp_pass_result result = {FP_PASS_CANONICALISE, model};
    fp_error error = {0};

    (void)state;
    assert_ok(fp_end_pass(&(fp_pass_manager){0}, result, NULL));
    model->graph->order = (uint32_t[]){1, 0};
    assert_int_equal(fp_end_pass(&(fp_pass_manager){0}, result, &error),
                     FP_DEBUG ? FP_ERR_INTERNAL : FP_OK);
    assert_string_equal(error.message,
                        FP_DEBUG ? "the pass 'canonicalise' left a broken graph: node 'y' (#1) is "
                                   "ordered before a node that it depends on"
                                 : "");
    fp_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pass_is_timed_once_and_in_order),
        cmocka_unit_test(each_dump_reads_back_and_shows_what_its_pass_found),
        cmocka_unit_test(a_dump_that_cannot_be_made_is_an_error),
        cmocka_unit_test(a_debug_build_blames_the_pass_that_broke_the_graph),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
