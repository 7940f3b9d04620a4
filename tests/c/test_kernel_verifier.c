/* The verifier of the kernel IR names each array that breaks a rule of kernel/array.h. */
#include "support.h"

#include "kernel/kernel.h"

/* Arrays 0 to 2 are operands: f32[2, 3], f32[3, 2] and i64[2, 3]. */
typedef struct {
    fp_model *model;
    fp_kernel kernel;
    const fp_array *wide, *tall, *positions;
} fixture;

static const fp_extents wide = {2, {FP_SMALL(2), FP_SMALL(3)}};
static const fp_extents tall = {2, {FP_SMALL(3), FP_SMALL(2)}};
static const fp_extents square = {2, {FP_SMALL(2), FP_SMALL(2)}};

static int set_up(void **state)
{
    fp_model *model = parse_model("input x: f32[1]; output x");
    fixture *f = FP_NEW(&model->arena, fixture, 1);

    assert_non_null(f);
    *f = (fixture){model, {&model->arena, model->exprs}};
    f->wide = fp_add_array(&f->kernel, (fp_array){FP_ARRAY_OPERAND, FP_DTYPE_F32, wide});
    f->tall = fp_add_array(&f->kernel, (fp_array){FP_ARRAY_OPERAND, FP_DTYPE_F32, tall});
    f->positions = fp_add_array(&f->kernel, (fp_array){FP_ARRAY_OPERAND, FP_DTYPE_I64, wide});
    *state = f;
    return 0;
}

static int tear_down(void **state)
{
    fp_model_release(((fixture *)*state)->model);
    return 0;
}

static void assert_fault(fixture *f, fp_array array, const char *fault)
{
    fp_error error = {0};

    fp_add_array(&f->kernel, array);
    assert_int_equal(fp_verify_kernel(&f->kernel, &error), FP_ERR_INTERNAL);
    assert_string_equal(error.message,
                        fp_arena_format(f->kernel.arena, "array 3 of a kernel %s", fault));
    f->kernel.arrays.count--;
}

static void what_the_builders_make_passes(void **state)
{
    fixture *f = *state;
    fp_kernel *k = &f->kernel;
    const fp_array *scaled = FP_MAP2(k, MUL, f->wide, fp_cast(k, f->positions, FP_DTYPE_F32));
    const fp_array *both = fp_concat(k, fp_reshape(k, scaled, &tall), f->tall, 0);

    fp_reduce(k, FP_REDUCE_SUM, fp_permute(k, both, (int[]){1, 0}), 1U << 1);
    fp_matmul(k, FP_MAP2(k, ADD, scaled, fp_f32(k, 1)), f->tall, &square);
    assert_null(k->obstacle);
    assert_ok(fp_verify_kernel(k, NULL));
}

static fp_array sum_of(fp_dtype dtype, const fp_array *first, const fp_array *second)
{
    return (fp_array){FP_ARRAY_MAP, dtype, wide, {first, second}, .primitive = FP_DO_ADD};
}

static void a_map_needs_operands_of_its_own_kind(void **state)
{
    fixture *f = *state;

    assert_fault(f, sum_of(FP_DTYPE_F32, f->wide, NULL), "has the wrong number of operands");
    assert_fault(f, sum_of(FP_DTYPE_F32, NULL, f->wide), "has the wrong number of operands");
    assert_fault(f, sum_of(FP_DTYPE_F32, f->positions, f->wide),
                 "has an operand of the wrong dtype");
    assert_fault(f, sum_of(FP_DTYPE_F32, f->wide, f->tall), "has an operand of another shape");
    assert_fault(f, sum_of(FP_DTYPE_I64, f->wide, f->wide), "has the wrong dtype");
}

static void shapes_follow_from_the_parts(void **state)
{
    fixture *f = *state;
    const fp_array misfits[] = {
        {FP_ARRAY_RESHAPE, FP_DTYPE_F32, square, {f->wide}},
        {FP_ARRAY_CONCAT, FP_DTYPE_F32, wide, {f->wide, f->tall}, .axis = 0},
        {FP_ARRAY_REDUCE, FP_DTYPE_F32, wide, {f->wide}, .axes = 1},
        {FP_ARRAY_MATMUL, FP_DTYPE_F32, wide, {f->wide, f->wide}},
        {FP_ARRAY_GATHER, FP_DTYPE_F32, wide, {f->wide, f->wide}},
        {FP_ARRAY_VIEW, FP_DTYPE_F32, wide, {f->wide}, (fp_axis_source[]){{0}, {2}}},
        {FP_ARRAY_STORED, FP_DTYPE_F32, tall, {f->wide}},
        {FP_ARRAY_SCATTER, FP_DTYPE_F32, wide, {f->wide, f->wide, f->positions}},
    };

    for (size_t i = 0; i < FP_COUNT_OF(misfits); i++)
        assert_fault(f, misfits[i], "has a shape that its parts do not give");
}

static void parts_come_first_and_keep_their_dtype(void **state)
{
    fixture *f = *state;
    fp_array stranger = *f->wide;

    assert_fault(f, (fp_array){FP_ARRAY_STORED, FP_DTYPE_F32, wide}, "has no part");
    assert_fault(f, (fp_array){FP_ARRAY_STORED, FP_DTYPE_F32, wide, {&stranger}},
                 "reads one that does not come before it");
    assert_fault(f, (fp_array){FP_ARRAY_STORED, FP_DTYPE_F32, wide, {f->positions}},
                 "has another dtype than its part");
}

static void a_store_keeps_its_dtype(void **state)
{
    fp_kernel *k = &((fixture *)*state)->kernel;
    fp_error error;

    fp_add_buffer(k, (fp_buffer){FP_BUFFER_RESULT, FP_DTYPE_F32});
    assert_ok(FP_PUSH(k->arena, &k->values, ((fp_loop_value){.dtype = FP_DTYPE_I64})));
    assert_ok(FP_PUSH(k->arena, &k->stores, ((fp_store){0})));
    assert_int_equal(fp_verify_kernel(k, &error), FP_ERR_INTERNAL);
    assert_string_equal(error.message, "value 0 of a kernel is stored as another dtype");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_the_builders_make_passes), TEST(a_map_needs_operands_of_its_own_kind),
        TEST(shapes_follow_from_the_parts),  TEST(parts_come_first_and_keep_their_dtype),
        TEST(a_store_keeps_its_dtype),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
