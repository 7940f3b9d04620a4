/* The graph that the ONNX reader builds, where no report shows it. */
#include <string.h>

#include "formats/load.h"
#include "formats/onnx/fields.h"
#include "ir/operand.h"
#include "support.h"

/* ---- Writing messages. They last until the test's teardown. ---------------------------------- */

static fp_arena messages;

#define JOIN(...)                                                                                  \
    join((const fp_blob[]){__VA_ARGS__}, FP_COUNT_OF(((const fp_blob[]){__VA_ARGS__})))
#define MESSAGE(tag, ...) nested(ONNX_##tag, JOIN(__VA_ARGS__))
#define NUMBER(tag, value) JOIN(varint(ONNX_##tag), varint(value))
#define TEXT(tag, string) nested(ONNX_##tag, (fp_blob){string, strlen(string)})

static fp_blob join(const fp_blob *parts, size_t count)
{
    fp_text text = {.arena = &messages};

    for (size_t i = 0; i < count; i++)
        fp_text_append(&text, parts[i].bytes, parts[i].size);
    return (fp_blob){fp_text_string(&text), text.length};
}

static fp_blob varint(uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    return JOIN({bytes, size});
}

static fp_blob nested(uint32_t tag, fp_blob inner)
{
    return JOIN(varint(tag), varint(inner.size), inner);
}

#define NODE(type, ...) JOIN(TEXT(NODE_OP_TYPE, type), __VA_ARGS__)
#define READS(name) TEXT(NODE_INPUT, name)
#define WRITES(name) TEXT(NODE_OUTPUT, name)
#define ATTRIBUTE(name, type, ...)                                                                 \
    MESSAGE(NODE_ATTRIBUTE, TEXT(ATTRIBUTE_NAME, name), NUMBER(ATTRIBUTE_TYPE, ONNX_##type),       \
            __VA_ARGS__)
#define OUTPUT(name) MESSAGE(GRAPH_OUTPUT, TEXT(VALUE_NAME, name))

static fp_blob input(const char *name, const char *size)
{
    fp_blob shape = MESSAGE(TENSOR_TYPE_SHAPE, MESSAGE(SHAPE_DIM, TEXT(DIM_PARAM, size)));
    fp_blob type = MESSAGE(TYPE_TENSOR, NUMBER(TENSOR_TYPE_DTYPE, FP_DTYPE_F32), shape);

    return MESSAGE(GRAPH_INPUT, TEXT(VALUE_NAME, name), MESSAGE(VALUE_TYPE, type));
}

static fp_blob model_of(int ir_version, int opset, fp_blob graph)
{
    return JOIN(NUMBER(MODEL_IR_VERSION, ir_version), nested(ONNX_MODEL_GRAPH, graph),
                MESSAGE(MODEL_OPSET_IMPORT, NUMBER(OPSET_VERSION, opset)));
}

static fp_blob branch(const char *attribute, fp_blob graph)
{
    return ATTRIBUTE(attribute, GRAPH, nested(ONNX_ATTRIBUTE_GRAPH, graph));
}

/* y = If(c) { If(c) { t } else { x } } else { t }, listed before t = Relu(x). */
static fp_blob nested_branches(void)
{
    fp_blob inner = NODE("If", READS("c"), WRITES("inner"), branch("then_branch", OUTPUT("t")),
                         branch("else_branch", OUTPUT("x")));
    fp_blob outer = NODE("If", READS("c"), WRITES("y"), branch("else_branch", OUTPUT("t")),
                         branch("then_branch", JOIN(MESSAGE(GRAPH_NODE, inner), OUTPUT("inner"))));

    return model_of(8, 17,
                    JOIN(MESSAGE(GRAPH_NODE, outer),
                         MESSAGE(GRAPH_NODE, NODE("Relu", READS("x"), WRITES("t"))),
                         input("c", "?"), input("x", "n"), OUTPUT("y")));
}

/* Squash(x) with its default axes, then with its own. */
static fp_blob two_calls(void)
{
    fp_blob sum = NODE("ReduceSum", READS("a"), READS("unused"), WRITES("b"),
                       ATTRIBUTE("axes", INTS, TEXT(ATTRIBUTE_REFERENCE, "over")));
    fp_blob function = MESSAGE(
        MODEL_FUNCTION, TEXT(FUNCTION_NAME, "Squash"), TEXT(FUNCTION_DOMAIN, "local"),
        TEXT(FUNCTION_INPUT, "a"), TEXT(FUNCTION_INPUT, "unused"), TEXT(FUNCTION_OUTPUT, "b"),
        MESSAGE(FUNCTION_NODE, sum), MESSAGE(FUNCTION_OPSET_IMPORT, NUMBER(OPSET_VERSION, 11)),
        MESSAGE(FUNCTION_DEFAULT_ATTRIBUTE, TEXT(ATTRIBUTE_NAME, "over"),
                NUMBER(ATTRIBUTE_TYPE, ONNX_INTS), NUMBER(ATTRIBUTE_INTS, 0)));
    fp_blob call = NODE("Squash", TEXT(NODE_DOMAIN, "local"), READS("x"));
    fp_blob graph = JOIN(
        MESSAGE(GRAPH_NODE, call, WRITES("y")),
        MESSAGE(GRAPH_NODE, call, WRITES("z"), ATTRIBUTE("over", INTS, NUMBER(ATTRIBUTE_INTS, -1))),
        input("x", "n"), OUTPUT("y"), OUTPUT("z"));

    return JOIN(model_of(8, 18, graph), function);
}

/* w = [7, -1] is an initializer and an input. */
static fp_blob stored_input(int ir_version)
{
    fp_blob weight = MESSAGE(GRAPH_INITIALIZER, NUMBER(TENSOR_DIMS, 2),
                             NUMBER(TENSOR_DATA_TYPE, FP_DTYPE_I64), NUMBER(TENSOR_INT64_DATA, 7),
                             NUMBER(TENSOR_INT64_DATA, -1), TEXT(TENSOR_NAME, "w"));

    return model_of(ir_version, 8,
                    JOIN(weight, MESSAGE(GRAPH_INPUT, TEXT(VALUE_NAME, "w")), OUTPUT("w")));
}

/* ---- Tests ----------------------------------------------------------------------------------- */

static int set_up(void **state)
{
    messages = fp_arena_make(NULL);
    *state = fp_model_create(NULL);
    return *state ? 0 : 1;
}

static int tear_down(void **state)
{
    fp_model_release(*state);
    fp_arena_free(&messages);
    return 0;
}

static const fp_graph *load(void **state, fp_blob bytes)
{
    fp_model *model = *state;
    fp_error error = {0};

    if (fp_load_bytes(model, bytes, &error) != FP_OK)
        fail_msg("%s", error.message);
    return model->graph;
}

/* The value of the owner's graph that a body returns. */
static uint32_t returned(const fp_node *owner, int body_index)
{
    const fp_graph *body = owner->extra->bodies[body_index];

    assert_int_equal(body->captures.count, 1);
    assert_int_equal(body->captures.items[0].tensor, body->outputs.items[0]);
    return owner->inputs[body->captures.items[0].slot];
}

static void captures_pass_through_each_level_and_order_nodes(void **state)
{
    const fp_graph *graph = load(state, nested_branches());
    const fp_node *outer = &graph->nodes.items[0];
    const fp_graph *then_branch = outer->extra->bodies[0];
    const fp_node *inner = &then_branch->nodes.items[0];

    assert_int_equal(graph->order[0], 1);
    assert_int_equal(outer->operand_count, 1);
    assert_int_equal(outer->input_count, 4);
    assert_string_equal(graph->tensors.items[returned(outer, 1)].name, "t");
    assert_string_equal(then_branch->tensors.items[returned(inner, 0)].name, "t");
    assert_string_equal(then_branch->tensors.items[returned(inner, 1)].name, "x");
    assert_int_equal(then_branch->captures.count, 3);
}

static void an_opaque_node_reads_what_its_subgraphs_read(void **state)
{
    fp_blob graphs = ATTRIBUTE("cases", GRAPHS, MESSAGE(ATTRIBUTE_GRAPHS, OUTPUT("a")),
                               MESSAGE(ATTRIBUTE_GRAPHS, OUTPUT("b")));
    fp_blob node = NODE("Switch", WRITES("y"), graphs, branch("otherwise", OUTPUT("c")));
    const fp_graph *graph =
        load(state, model_of(8, 17,
                             JOIN(MESSAGE(GRAPH_NODE, node), input("a", "n"), input("b", "n"),
                                  input("c", "n"), OUTPUT("y"))));

    assert_int_equal(graph->nodes.items[0].op, FP_OP_OPAQUE);
    assert_int_equal(graph->nodes.items[0].operand_count, 0);
    assert_int_equal(graph->nodes.items[0].input_count, 3);
}

static void each_call_has_a_body_with_its_attributes_at_the_functions_opset(void **state)
{
    const fp_graph *graph = load(state, two_calls());
    const fp_model *model = *state;

    for (int i = 0; i < 2; i++) {
        const fp_graph *body = graph->nodes.items[i].extra->bodies[0];
        int64_t axis;

        assert_int_equal(body->nodes.items[0].op, FP_OP_REDUCE_SUM);
        assert_true(fp_known_int(model->exprs, fp_input(body, &body->nodes.items[0], 1), &axis));
        assert_true(axis == -i);
    }
}

static void a_stored_input_is_constant_before_ir_4(void **state)
{
    const fp_graph *graph = load(state, stored_input(3));
    const fp_model *model = *state;
    int64_t values[2];

    assert_int_equal(graph->inputs.count, 0);
    assert_int_equal(fp_known_ints(model->exprs, &graph->tensors.items[0], values, 2), 2);
    assert_true(values[0] == 7 && values[1] == -1);
}

static void a_stored_input_proves_nothing_from_ir_4(void **state)
{
    const fp_graph *graph = load(state, stored_input(4));
    const fp_model *model = *state;
    double value;

    assert_int_equal(graph->inputs.count, 1);
    assert_int_equal(graph->tensors.items[0].role, FP_ROLE_OVERRIDABLE);
    assert_false(fp_known_element(model->exprs, &graph->tensors.items[0], 0, &value));
}

static fp_status load_bytes_with(const fp_allocator *allocator, void *bytes)
{
    fp_model *model = fp_model_create(allocator);
    fp_status status = model ? fp_load_bytes(model, *(fp_blob *)bytes, NULL) : FP_ERR_NOMEM;

    fp_model_release(model);
    return status;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    fp_blob models[] = {nested_branches(), two_calls(), stored_input(4)};

    for (size_t i = 0; i < FP_COUNT_OF(models); i++)
        fail_each_allocation(load_bytes_with, &models[i]);
}

static void damaged_bytes_load_or_fail_cleanly(void **state)
{
    (void)state;
    const fp_blob models[] = {nested_branches(), two_calls(), stored_input(4)};
    uint64_t seed = 2;

    for (int round = 0; round < 6000; round++) {
        fp_blob original = models[round % FP_COUNT_OF(models)];
        uint8_t *bytes = fp_arena_copy(&messages, original.bytes, original.size, 1);

        assert_non_null(bytes);
        for (int changes = 1 + round % 4; changes > 0; changes--)
            bytes[random_below(&seed, (uint32_t)original.size)] = (uint8_t)random_below(&seed, 256);

        fp_status status = load_bytes_with(NULL, &(fp_blob){bytes, original.size});

        assert_true(status == FP_OK || status == FP_ERR_FORMAT || status == FP_ERR_INVALID_GRAPH ||
                    status == FP_ERR_UNSUPPORTED);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(captures_pass_through_each_level_and_order_nodes),
        TEST(an_opaque_node_reads_what_its_subgraphs_read),
        TEST(each_call_has_a_body_with_its_attributes_at_the_functions_opset),
        TEST(a_stored_input_is_constant_before_ir_4),
        TEST(a_stored_input_proves_nothing_from_ir_4),
        TEST(any_allocation_may_fail),
        TEST(damaged_bytes_load_or_fail_cleanly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
