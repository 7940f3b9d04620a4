/* A plan's steps, as a framework reads them through the public API. */
#include "building.h"

#include <inttypes.h>

#define GENERIC_TARGET TARGET_WITH("\"generic\": {}, \"matmul_bias_activation\": {}")

/* Value i is the result of node i, or an input where the node has no op. */
typedef struct {
    const char *op;
    fp_value operands[2];
} node;

static size_t operand_count(const node *n)
{
    return n->operands[1] == FP_NO_VALUE ? 1 : 2;
}

static fp_status build(fp_builder *builder, const node *nodes, uint32_t count, fp_model **model)
{
    fp_value value;

    for (uint32_t i = 0; i < count; i++) {
        const node *n = &nodes[i];

        FP_TRY(fp_builder_add_value(
            builder, n->op ? NULL : VALUE_SPEC(FP_VALUE_INPUT, NULL, "f32[64, 64]"), &value, NULL));
        if (n->op)
            FP_TRY(fp_builder_add_op(builder,
                                     OP_SPEC(i, n->op, .operands = n->operands,
                                             .operand_count = operand_count(n), RESULT(i)),
                                     NULL));
    }
    FP_TRY(fp_builder_add_output(builder, count - 1, NULL));
    return fp_builder_finish(builder, model, NULL);
}

static fp_status plan_nodes(const fp_allocator *allocator, const node *nodes, uint32_t count,
                            fp_plan_options options, fp_plan **plan)
{
    fp_builder *builder;
    fp_model *model = NULL;
    fp_status status = fp_builder_create(allocator, &builder, NULL);

    *plan = NULL;
    options.size = sizeof options;
    if (status == FP_OK)
        status = build(builder, nodes, count, &model);
    if (status == FP_OK)
        status = fp_plan_create(model, &options, plan, NULL);
    fp_model_free(model);
    fp_builder_free(builder);
    return status;
}

static void add_ids(fp_text *out, const char *before, const uint64_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fp_text_format(out, "%s%" PRIu64, i ? " " : before, ids[i]);
}

/* A node is its id and its operands, as in "4(2 3)". A fusion is "[5 6 again 2]". */
static void assert_steps(const node *nodes, uint32_t count, fp_plan_options options,
                         const char *expected)
{
    fp_arena arena = fp_arena_make(NULL);
    fp_text text = {&arena};
    fp_plan *plan;
    size_t steps;

    assert_ok(plan_nodes(NULL, nodes, count, options, &plan));
    assert_ok(fp_plan_count_steps(plan, &steps, NULL));
    for (size_t i = 0; i < steps; i++) {
        fp_step step = {sizeof step};
        fp_fusion fusion = {sizeof fusion};

        assert_ok(fp_plan_get_step(plan, i, &step, NULL));
        fp_text_add(&text, i ? " " : "");
        if (step.fusion == FP_NO_FUSION) {
            add_ids(&text, "", &step.node, 1);
            for (size_t slot = 0; slot < step.operand_count; slot++)
                fp_text_format(&text, slot ? " %u" : "(%u", step.operands[slot]);
            fp_text_add(&text, ")");
            continue;
        }
        assert_ok(fp_plan_get_fusion(plan, step.fusion, &fusion, NULL));
        add_ids(&text, "[", fusion.nodes, fusion.node_count);
        add_ids(&text, " again ", fusion.recomputed, fusion.recomputed_count);
        fp_text_add(&text, "]");
    }
    assert_string_equal(fp_text_string(&text), expected);
    fp_plan_free(plan);
    fp_arena_free(&arena);
}

#define ONE(operand)                                                                               \
    {                                                                                              \
        operand, FP_NO_VALUE                                                                       \
    }

/* Node 2 has a reader on each side of a matmul. */
static const node shared_value[] = {
    {0},
    {0},
    {"neg", ONE(0)},
    {"mul", {2, 0}},
    {"matmul", {3, 1}},
    {"add", {4, 2}},
    {"sub", {5, 0}},
};

static void fusions_and_lone_nodes_come_in_running_order(void **state)
{
    (void)state;
    assert_steps(shared_value, FP_COUNT_OF(shared_value),
                 (fp_plan_options){.target = GENERIC_TARGET}, "[2 3] 4(3 1) [5 6]");
}

static void a_framework_gets_copies_only_if_it_asks(void **state)
{
    fp_plan_options options = {.target = GENERIC_TARGET, .flags = FP_PLAN_RECOMPUTE};

    (void)state;
    assert_steps(shared_value, FP_COUNT_OF(shared_value), options, "[2 3] 4(3 1) [5 6 again 2]");
}

static void equal_and_idle_nodes_do_not_run(void **state)
{
    static const node nodes[] = {
        {0},
        {"matmul", {0, 0}},
        {"matmul", {0, 0}},
        {"exp", ONE(0)},
        {"identity", ONE(2)},
        {"matmul", {1, 4}},
    };

    (void)state;
    assert_steps(nodes, FP_COUNT_OF(nodes), (fp_plan_options){0}, "1(0 0) 5(1 1)");
}

static int lacks_node(void *id, const fp_fusion *candidate)
{
    for (size_t i = 0; i < candidate->node_count; i++)
        if (candidate->nodes[i] == *(const uint64_t *)id)
            return 0;
    return 1;
}

static void what_the_framework_cannot_run_is_not_chosen(void **state)
{
    fp_plan_options options = {.target = GENERIC_TARGET, .can_run = lacks_node, &(uint64_t){3}};

    (void)state;
    assert_steps(shared_value, FP_COUNT_OF(shared_value), options, "2(0) 3(2 0) 4(3 1) [5 6]");
}

static void a_step_past_the_last_is_an_error(void **state)
{
    fp_step step = {sizeof step};
    fp_error error;
    fp_plan *plan;

    (void)state;
    assert_ok(plan_nodes(NULL, shared_value, 3, (fp_plan_options){0}, &plan));
    assert_int_equal(fp_plan_get_step(plan, 1, &step, &error), FP_ERR_ARGUMENT);
    assert_string_equal(error.message, "there is no step 1: the plan has 1");
    assert_int_equal(fp_plan_get_step(plan, 0, NULL, NULL), FP_ERR_ARGUMENT);
    assert_int_equal(fp_plan_count_steps(NULL, &(size_t){0}, NULL), FP_ERR_ARGUMENT);
    fp_plan_free(plan);
}

/* Marks the step's results, after checking that its operands are there. Gives its copies. */
static size_t run_step(const fp_plan *plan, size_t index, bool *is_made)
{
    fp_step step = {sizeof step};
    fp_fusion fusion = {sizeof fusion};

    assert_ok(fp_plan_get_step(plan, index, &step, NULL));

    fp_value result = (fp_value)step.node;

    if (step.fusion == FP_NO_FUSION)
        fusion = (fp_fusion){.operands = step.operands, step.operand_count, &result, 1};
    else
        assert_ok(fp_plan_get_fusion(plan, step.fusion, &fusion, NULL));
    for (size_t i = 0; i < fusion.operand_count; i++)
        assert_true(is_made[fusion.operands[i]]);
    for (size_t i = 0; i < fusion.result_count; i++) {
        assert_false(is_made[fusion.results[i]]);
        is_made[fusion.results[i]] = true;
    }
    return fusion.recomputed_count;
}

static void each_step_reads_only_what_is_already_made(void **state)
{
    enum { NODES = 24, INPUTS = 2, UNARY = 5 };
    static const char *const ops[] = {"neg", "relu", "identity", "transpose", "softmax",
                                      "add", "mul",  "matmul",   "matmul"};
    size_t copies = 0, steps;

    (void)state;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        fp_plan_options options = {.target = round % 2 ? "torch" : "cpu",
                                   .flags = FP_PLAN_RECOMPUTE | (round % 2) * FP_PLAN_GENERATE};
        bool is_made[NODES] = {true, true};
        node nodes[NODES] = {0};
        fp_plan *plan;

        for (uint32_t i = INPUTS; i < NODES; i++) {
            uint32_t op = random_below(&seed, FP_COUNT_OF(ops));

            nodes[i] = (node){ops[op], {i - 1 - random_below(&seed, 2), random_below(&seed, i)}};
            if (op < UNARY)
                nodes[i].operands[1] = FP_NO_VALUE;
        }
        assert_ok(plan_nodes(NULL, nodes, NODES, options, &plan));
        assert_ok(fp_plan_count_steps(plan, &steps, NULL));
        for (size_t i = 0; i < steps; i++)
            copies += run_step(plan, i, is_made);
        assert_true(is_made[NODES - 1]);
        fp_plan_free(plan);
    }
    assert_true(copies > 0);
}

static fp_status list_steps(const fp_allocator *allocator, void *context)
{
    fp_plan_options options = {
        .target = GENERIC_TARGET, .flags = FP_PLAN_RECOMPUTE, .can_run = lacks_node, context};
    fp_plan *plan;
    size_t count;
    fp_status status =
        plan_nodes(allocator, shared_value, FP_COUNT_OF(shared_value), options, &plan);

    if (status == FP_OK)
        status = fp_plan_count_steps(plan, &count, NULL);
    fp_plan_free(plan);
    return status;
}

static void running_out_of_memory_is_an_error(void **state)
{
    (void)state;
    fail_each_allocation(list_steps, &(uint64_t){0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fusions_and_lone_nodes_come_in_running_order),
        cmocka_unit_test(a_framework_gets_copies_only_if_it_asks),
        cmocka_unit_test(equal_and_idle_nodes_do_not_run),
        cmocka_unit_test(what_the_framework_cannot_run_is_not_chosen),
        cmocka_unit_test(a_step_past_the_last_is_an_error),
        cmocka_unit_test(each_step_reads_only_what_is_already_made),
        cmocka_unit_test(running_out_of_memory_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
