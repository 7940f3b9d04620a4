#include "support.h"

#include <math.h>

#include "ir/build.h"
#include "ir/verify.h"

/* Tensor 0 is the input; node i computes tensor i + 1 from tensor reads[i]. */
static fp_status build_relus(fp_model *model, const uint32_t *reads, uint32_t count,
                             fp_error *error)
{
    static const char *const names[] = {"x", "a", "b", "c", "d"};
    uint32_t id;

    for (uint32_t i = 0; i < FP_COUNT_OF(names); i++)
        FP_TRY(fp_add_tensor(model, model->graph, names[i], i ? FP_ROLE_RESULT : FP_ROLE_INPUT,
                             NULL, &id));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t output = i + 1;
        fp_node_spec spec = {.op = FP_OP_RELU, .operands = {&reads[i], 1}, .outputs = {&output, 1}};

        FP_TRY(fp_add_node(model, model->graph, &spec, error));
    }
    FP_TRY(fp_graph_sort(&model->arena, model->graph, error));
    return fp_verify(model, error);
}

static void expect_fault(const uint32_t *reads, uint32_t count, const char *message)
{
    fp_model *model = fp_model_create(NULL);
    fp_error error;

    assert_int_equal(build_relus(model, reads, count, &error), FP_ERR_INVALID_GRAPH);
    assert_contains(error.message, message);
    fp_model_release(model);
}

static void faults_name_the_node(void **state)
{
    (void)state;
    expect_fault((uint32_t[]){3, 3, 2}, 3, "cycle: node 'b' (#1)");
    expect_fault((uint32_t[]){0, 2}, 2, "cycle: node 'b' (#1)");
    expect_fault((uint32_t[]){0, 4}, 2, "node 'b' (#1) reads 'd', which nothing defines");
    expect_fault((uint32_t[]){FP_NONE}, 1, "node 'a' (#0) omits an operand");
}

static fp_status sort_and_clone(const fp_allocator *allocator, void *context)
{
    fp_model *model = fp_model_create(allocator);

    (void)context;
    FP_TRY_ALLOC(model);

    fp_status status = build_relus(model, (uint32_t[]){3, 0, 2}, 3, NULL);
    fp_model *clone = status == FP_OK ? fp_model_clone(model) : NULL;

    fp_model_release(model);
    FP_TRY(status);
    FP_TRY_ALLOC(clone);
    assert_memory_equal(clone->graph->order, ((uint32_t[]){1, 2, 0}), 3 * sizeof(uint32_t));
    fp_model_release(clone);
    return FP_OK;
}

static void nodes_are_sorted_and_a_clone_outlives_its_parent(void **state)
{
    (void)state;
    fail_each_allocation(sort_and_clone, NULL);
}

static void equal_params_share_an_address(void **state)
{
    fp_model *model = fp_model_create(NULL);
    fp_transpose_params first = {{(int64_t[]){1, 0}, 2}}, second = {{(int64_t[]){1, 0}, 2}};

    (void)state;
    assert_ptr_equal(fp_intern_params(model, FP_OP_TRANSPOSE, &first),
                     fp_intern_params(model, FP_OP_TRANSPOSE, &second));
    assert_ptr_not_equal(fp_intern_params(model, FP_OP_TRANSPOSE, &first),
                         fp_intern_params(model, FP_OP_TRANSPOSE, NULL));
    fp_model_release(model);
}

static void every_half_rounds_to_itself(void **state)
{
    (void)state;
    for (unsigned bits = 0; bits < 0x7C00; bits++) {
        double value;

        assert_true(fp_dtype_load_real(FP_DTYPE_F16, (uint8_t[]){bits, bits >> 8}, 0, &value));
        assert_true(fp_dtype_round(FP_DTYPE_F16, value * (1 + 1e-4)) == value);
    }
    assert_true(fp_dtype_round(FP_DTYPE_F16, 65519) == 65504);
    assert_true(isinf(fp_dtype_round(FP_DTYPE_F16, 65520)));
    assert_true(fp_dtype_round(FP_DTYPE_F32, 0.1) == 0.1F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_name_the_node),
        cmocka_unit_test(nodes_are_sorted_and_a_clone_outlives_its_parent),
        cmocka_unit_test(equal_params_share_an_address),
        cmocka_unit_test(every_half_rounds_to_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
