#include "building.h"

#include <string.h>

typedef struct {
    fp_builder *b;
    fp_model *model;
    fp_arena arena;
    fp_error error;
} fixture;

static int set_up(void **state)
{
    fixture *f = *state = test_calloc(1, sizeof *f);

    f->arena = fp_arena_make(NULL);
    return fp_builder_create(NULL, &f->b, NULL) != FP_OK;
}

static int tear_down(void **state)
{
    fixture *f = *state;

    fp_builder_free(f->b);
    fp_model_free(f->model);
    fp_arena_free(&f->arena);
    test_free(f);
    return 0;
}

static fp_value add_value(fixture *f, const fp_value_spec *spec)
{
    fp_value value;

    if (fp_builder_add_value(f->b, spec, &value, &f->error) != FP_OK)
        fail_msg("%s", f->error.message);
    return value;
}

static void add_op(fixture *f, const fp_op_spec *spec)
{
    if (fp_builder_add_op(f->b, spec, &f->error) != FP_OK)
        fail_msg("%s", f->error.message);
}

static const char *finish_as_text(fixture *f, fp_value output)
{
    fp_text text = {.arena = &f->arena};

    assert_ok(fp_builder_add_output(f->b, output, NULL));
    if (fp_builder_finish(f->b, &f->model, &f->error) != FP_OK)
        fail_msg("%s", f->error.message);
    assert_ok(fp_model_write(f->model, &(fp_write_options){sizeof(fp_write_options), FP_MODEL_TEXT},
                             &(fp_sink){collect, &text}, NULL));
    return fp_text_string(&text);
}

static void everything_that_is_described_reaches_the_graph(void **state)
{
    static const int64_t sizes[] = {3, 5};
    fixture *f = *state;
    fp_value x = add_value(f, VALUE_SPEC(FP_VALUE_INPUT, "x", "f16[n, 8] strides[1, n]"));
    fp_value split = add_value(
        f, VALUE_SPEC(FP_VALUE_WEIGHT, "v2", "i64[2]", .bytes = sizes, .byte_count = sizeof sizes));
    fp_value left = add_value(f, NULL), right = add_value(f, VALUE_SPEC(.name = "right"));
    fp_value magic = add_value(f, VALUE_SPEC(.name = "magic", .type = "f16[n, 6]"));
    fp_value shape =
        add_value(f, VALUE_SPEC(FP_VALUE_LITERAL, .type = "i64", .values = "[2*n, 3]"));
    fp_value flat = add_value(f, VALUE_SPEC(.name = "flat")),
             y = add_value(f, VALUE_SPEC(.name = "y"));
    fp_value six = add_value(f, VALUE_SPEC(FP_VALUE_LITERAL, .type = "f16", .values = "6"));

    add_op(f, OP_SPEC(UINT64_MAX, "Split", "axis=1", OPERANDS(x, split),
                      .results = (fp_value[]){left, right}, .result_count = 2, .name = "cut"));
    add_op(f, OP_SPEC(0, "opaque", "domain=\"aten\",\n type=\"magic\"", OPERANDS(left),
                      RESULT(magic), .flags = FP_IN_PLACE));
    add_op(f, OP_SPEC(7, "reshape", OPERANDS(magic, shape), RESULT(flat), .label = "aten.view"));
    add_op(f, OP_SPEC(3, "clamp", OPERANDS(flat, FP_NO_VALUE, six), RESULT(y), AFTER(UINT64_MAX)));
    assert_string_equal(finish_as_text(f, y),
                        "fuseplan 1\n"
                        "input x: f16[n, 8] strides[1, n]\n"
                        "weight v2: i64[2] = [3, 5]\n"
                        "v2_, right = split(x, v2, axis=1) @cut\n"
                        "magic: f16[n, 6] = opaque!(v2_, domain=\"aten\", type=\"magic\")\n"
                        "flat = reshape(magic, i64([2*n, 3])) as aten.view\n"
                        "y = clamp(flat, _, f16(6.0)) after v2_\n"
                        "output y\n");

    fp_text type = {.arena = &f->arena};

    fp_type_print(f->model->exprs, tensor_named(f->model, "y")->type, FP_SPELL_PYTHON, &type);
    assert_string_equal(type.bytes, "f16[2*n, 3]");
}

static void refuse_values(fixture *f)
{
    const struct {
        const fp_value_spec *spec;
        fp_status status;
        const char *message;
    } cases[] = {
        {&(fp_value_spec){0}, FP_ERR_ARGUMENT, "set the `size`"},
        {VALUE_SPEC(9), FP_ERR_ARGUMENT, "no fp_value_kind"},
        {VALUE_SPEC(FP_VALUE_INPUT, "x"), FP_ERR_INVALID_GRAPH, "value 'x': the name is taken"},
        {VALUE_SPEC(FP_VALUE_INPUT, "y", "f23[4]"), FP_ERR_FORMAT, "`type`: 1:1: unknown dtype"},
        {VALUE_SPEC(FP_VALUE_INPUT, "y", "f32[4] junk"), FP_ERR_FORMAT, "found 'junk'"},
        {VALUE_SPEC(FP_VALUE_INPUT, "y", "f32[-1]"), FP_ERR_FORMAT, "cannot be negative"},
        {VALUE_SPEC(FP_VALUE_INPUT, "y", "f32[]", "1"), FP_ERR_ARGUMENT, "only a weight"},
        {VALUE_SPEC(FP_VALUE_WEIGHT, "y"), FP_ERR_ARGUMENT, "needs a `type`"},
        {VALUE_SPEC(FP_VALUE_WEIGHT, "y", "f32[3]", "[1, 2]"), FP_ERR_FORMAT, "has 3 elements"},
        {VALUE_SPEC(FP_VALUE_WEIGHT, "y", "u8[]", "1", "a", 1), FP_ERR_ARGUMENT, "not both"},
        {VALUE_SPEC(FP_VALUE_WEIGHT, "y", "f32[3]", NULL, "a", 1), FP_ERR_ARGUMENT,
         "takes 12 bytes"},
        {VALUE_SPEC(FP_VALUE_WEIGHT, "y", "u8[n]", NULL, "a", 1), FP_ERR_ARGUMENT,
         "numbers for sizes"},
        {VALUE_SPEC(FP_VALUE_LITERAL, NULL, "f32[]"), FP_ERR_ARGUMENT, "a literal has values"},
    };

    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        fp_value value = 0;

        assert_int_equal(fp_builder_add_value(f->b, cases[i].spec, &value, &f->error),
                         cases[i].status);
        assert_contains(f->error.message, cases[i].message);
        assert_int_equal(value, FP_NO_VALUE);
    }
}

static void refuse_ops(fixture *f, fp_value x, fp_value a, fp_value y)
{
    const struct {
        const fp_op_spec *spec;
        fp_status status;
        const char *message;
    } cases[] = {
        {NULL, FP_ERR_ARGUMENT, "`op` is NULL"},
        {OP_SPEC(2, "rleu", OPERANDS(a), RESULT(y)), FP_ERR_FORMAT, "did you mean 'relu'?"},
        {OP_SPEC(2, "softmax", "axes=1", OPERANDS(a), RESULT(y)), FP_ERR_FORMAT,
         "node 2: `params`"},
        {OP_SPEC(2, "softmax", "axis=1 2", OPERANDS(a), RESULT(y)), FP_ERR_FORMAT, "found '2'"},
        {OP_SPEC(1, "relu", OPERANDS(a), RESULT(y)), FP_ERR_INVALID_GRAPH, "the id is taken"},
        {OP_SPEC(2, "add", OPERANDS(a), RESULT(y), AFTER(9)), FP_ERR_INVALID_GRAPH, "at least 2"},
        {OP_SPEC(2, "add", OPERANDS(a, FP_NO_VALUE), RESULT(y)), FP_ERR_ARGUMENT, "`operands[1]`"},
        {OP_SPEC(2, "relu", OPERANDS(99), RESULT(y)), FP_ERR_ARGUMENT, "`operands[0]`"},
        {OP_SPEC(2, "relu", OPERANDS(a), RESULT(99)), FP_ERR_ARGUMENT, "`results[0]`"},
        {OP_SPEC(2, "relu", .operand_count = 1), FP_ERR_ARGUMENT, "`operands` is NULL"},
        {OP_SPEC(2, "relu", OPERANDS(a), .after_count = 1), FP_ERR_ARGUMENT, "`after` is NULL"},
        {OP_SPEC(2, "relu", OPERANDS(a), RESULT(x)), FP_ERR_INVALID_GRAPH, "defined twice"},
        {OP_SPEC(2, "split", OPERANDS(x), .results = (fp_value[]){y, a}, .result_count = 2),
         FP_ERR_INVALID_GRAPH, "defined twice"},
        {OP_SPEC(2, "opaque", .flags = FP_IN_PLACE), FP_ERR_ARGUMENT, "no operand to overwrite"},
        {OP_SPEC(2, "relu", OPERANDS(a), .flags = 2), FP_ERR_ARGUMENT, "unknown flag"},
        {OP_SPEC(2, "if", OPERANDS(a), RESULT(y)), FP_ERR_UNSUPPORTED, "needs a body"},
    };

    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        assert_int_equal(fp_builder_add_op(f->b, cases[i].spec, &f->error), cases[i].status);
        assert_contains(f->error.message, cases[i].message);
    }
}

static void a_refused_call_leaves_no_trace(void **state)
{
    fixture *f = *state;
    fp_value x = add_value(f, VALUE_SPEC(FP_VALUE_INPUT, "x", "f32[4]")), a = add_value(f, NULL);

    add_op(f, OP_SPEC(1, "neg", OPERANDS(x), RESULT(a)));
    refuse_values(f);

    fp_value y = add_value(f, VALUE_SPEC(.name = "y"));

    assert_int_equal(y, 2);
    refuse_ops(f, x, a, y);
    assert_int_equal(fp_builder_add_output(f->b, 3, NULL), FP_ERR_ARGUMENT);
    add_op(f, OP_SPEC(2, "relu", OPERANDS(a), RESULT(y)));
    assert_string_equal(finish_as_text(f, y),
                        "fuseplan 1\ninput x: f32[4]\nv1 = neg(x)\ny = relu(v1)\noutput y\n");
    assert_int_equal(fp_builder_add_output(f->b, y, &f->error), FP_ERR_ARGUMENT);
    assert_contains(f->error.message, "finished");
}

static void refuse_to_finish(fixture *f, const char *message)
{
    assert_int_equal(fp_builder_finish(f->b, &f->model, &f->error), FP_ERR_INVALID_GRAPH);
    assert_contains(f->error.message, message);
    assert_null(f->model);
}

static void an_unfinished_graph_can_be_mended(void **state)
{
    fixture *f = *state;
    fp_value x = add_value(f, VALUE_SPEC(FP_VALUE_INPUT, "x", "f32[4]"));
    fp_value a = add_value(f, VALUE_SPEC(.name = "a")), y = add_value(f, VALUE_SPEC(.name = "y"));

    add_op(f, OP_SPEC(10, "relu", OPERANDS(a), RESULT(y), AFTER(30)));
    refuse_to_finish(f, "node 10 runs after node 30, which was never added");
    add_op(f, OP_SPEC(30, "opaque", .name = "barrier"));
    refuse_to_finish(f, "reads 'a', which nothing defines");
    add_op(f, OP_SPEC(20, "neg", OPERANDS(x), RESULT(a)));
    assert_contains(finish_as_text(f, y), "y = relu(a) after ");
    assert_int_equal(f->model->graph->order[2], 0);
}

static void an_ordering_edge_can_close_a_cycle(void **state)
{
    fixture *f = *state;
    fp_value x = add_value(f, VALUE_SPEC(FP_VALUE_INPUT)), a = add_value(f, NULL);

    add_op(f, OP_SPEC(1, "neg", OPERANDS(x), RESULT(a), AFTER(2)));
    add_op(f, OP_SPEC(2, "relu", OPERANDS(a), RESULT(add_value(f, NULL))));
    refuse_to_finish(f, "cycle");
}

static fp_plan_summary summary_of(const fp_model *model, const char *target, fp_plan **plan)
{
    fp_plan_summary summary = {sizeof summary};

    assert_ok(
        fp_plan_create(model, &(fp_plan_options){sizeof(fp_plan_options), target}, plan, NULL));
    assert_ok(fp_plan_get_summary(*plan, &summary, NULL));
    return summary;
}

/* The relu reads `x` before it is overwritten, and the neg after: no kernel may hold both. */
static void no_fusion_spans_a_mutation(void **state)
{
    fixture *f = *state;
    fp_value x = add_value(f, VALUE_SPEC(FP_VALUE_INPUT, "x", "f32[4096]"));
    fp_value a = add_value(f, NULL), changed = add_value(f, NULL), y = add_value(f, NULL);
    fp_plan *plan;

    add_op(f, OP_SPEC(1, "relu", OPERANDS(x), RESULT(a)));
    add_op(f, OP_SPEC(2, "neg", OPERANDS(x), RESULT(changed), AFTER(1), .flags = FP_IN_PLACE));
    add_op(f, OP_SPEC(3, "exp", OPERANDS(a), RESULT(y), AFTER(2)));
    finish_as_text(f, y);

    fp_plan_summary summary = summary_of(f->model, NULL, &plan);

    assert_int_equal(summary.fusion_count, 0);
    assert_int_equal(summary.after.kernels, 3);
    fp_plan_free(plan);
}

static void a_plan_reads_back_under_the_frameworks_ids(void **state)
{
    fixture *f = *state;
    fp_fusion fusion = {sizeof fusion}, again = fusion;
    fp_plan *plan;

    assert_ok(build_layer(NULL, &f->model, NULL));

    fp_plan_summary summary =
        summary_of(f->model, TARGET_WITH("\"matmul_bias_activation\": {}"), &plan);

    assert_int_equal(summary.fusion_count, 1);
    assert_int_equal(summary.before.kernels, 5);
    assert_int_equal(summary.baseline.kernels, 5);
    assert_int_equal(summary.after.kernels, 3);
    assert_true(summary.lower_bound_ns == summary.after.time_ns);
    assert_true(summary.after.peak_bytes > 0);
    assert_ok(fp_plan_get_fusion(plan, 0, &fusion, NULL));
    assert_string_equal(fusion.kind, "matmul_bias_relu");
    assert_int_equal(fusion.node_count, 3);
    assert_memory_equal(fusion.nodes, ((uint64_t[]){300, 200, 100}), 3 * sizeof(uint64_t));
    assert_int_equal(fusion.operand_count, 3);
    for (fp_value value = LAYER_X; value <= LAYER_B; value++)
        assert_int_not_equal(fp_find_id((fp_ids){fusion.operands, 3}, value), FP_NONE);
    assert_int_equal(fusion.result_count, 1);
    assert_int_equal(fusion.results[0], LAYER_Y);
    assert_int_equal(fusion.fused.flops, 2 * 8 * 16 + 16 + 16);
    assert_int_equal(fusion.fused.bytes, 4 * (8 + 8 * 16 + 16 + 16));
    assert_float_equal(fusion.fused_ns, 167.2, 1e-4);
    assert_float_equal(summary.before.time_ns - summary.after.time_ns,
                       fusion.parts_ns - fusion.fused_ns, 1e-4);
    assert_ok(fp_plan_get_fusion(plan, 0, &again, NULL));
    assert_ptr_equal(again.nodes, fusion.nodes);
    assert_int_equal(fp_plan_get_fusion(plan, 1, &fusion, NULL), FP_ERR_ARGUMENT);
    fp_plan_free(plan);
}

static void results_of_other_versions_are_filled(void **state)
{
    fixture *f = *state;
    fp_fusion older = {offsetof(fp_fusion, operands), .operand_count = 77};
    struct {
        fp_fusion known;
        uint64_t future;
    } newer = {{sizeof newer}, 77};
    fp_plan *plan;

    assert_ok(fp_model_open("examples/layer.fuseplan", NULL, &f->model, NULL));
    summary_of(f->model, NULL, &plan);
    assert_ok(fp_plan_get_fusion(plan, 0, &older, NULL));
    assert_memory_equal(older.nodes, ((uint64_t[]){0, 1, 2}), 3 * sizeof(uint64_t));
    assert_int_equal(older.operand_count, 77);
    assert_ok(fp_plan_get_fusion(plan, 0, &newer.known, NULL));
    assert_int_equal(newer.known.size, sizeof newer);
    assert_int_equal(newer.known.operand_count, 0);
    assert_int_equal(newer.future, 0);
    assert_int_equal(fp_plan_get_fusion(plan, 0, &(fp_fusion){0}, NULL), FP_ERR_ARGUMENT);
    fp_plan_free(plan);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(everything_that_is_described_reaches_the_graph),
        TEST(a_refused_call_leaves_no_trace),
        TEST(an_unfinished_graph_can_be_mended),
        TEST(an_ordering_edge_can_close_a_cycle),
        TEST(no_fusion_spans_a_mutation),
        TEST(a_plan_reads_back_under_the_frameworks_ids),
        TEST(results_of_other_versions_are_filled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
