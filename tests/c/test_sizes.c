#include "support.h"

#include <inttypes.h>

#include "passes/sizes.h"
#include "passes/sweep.h"

#define DIMS(...)                                                                                  \
    .dims = (fp_dim_binding[]){__VA_ARGS__},                                                       \
    .dim_count = FP_COUNT_OF(((fp_dim_binding[]){__VA_ARGS__}))
#define SHAPE(name, ...)                                                                           \
    .shapes = &(fp_shape_binding){name, (uint64_t[]){__VA_ARGS__},                                 \
                                  FP_COUNT_OF(((uint64_t[]){__VA_ARGS__}))},                       \
    .shape_count = 1

/* The matmul proves that `inner` is `width`. */
static const char product[] = "input x: f32[batch, sequence, width]; input w: f32[inner, 8]\n"
                              "y = matmul(x, w); output y";

typedef fp_status binder(const fp_model *, const fp_size_options *, fp_model **, fp_sizes *,
                         fp_error *);

/* `expected` is the type of y and the bound sizes, with ~ for an assumed one; or part of an error.
 */
static void expect(binder *bind, const char *text, fp_size_options given, const char *expected)
{
    fp_model *model = inferred_model(text), *fork;
    const fp_type *original = tensor_named(model, "y")->type;
    fp_error error = {0};
    fp_sizes sizes;
    fp_status status = bind(model, &given, &fork, &sizes, &error);
    fp_text found = {.arena = &fork->arena};

    if (status == FP_OK) {
        fp_type_print(fork->exprs, tensor_named(fork, "y")->type, FP_SPELL_PYTHON, &found);
        for (uint32_t i = 0; i < sizes.dims.count; i++)
            fp_text_format(&found, " %s%s%" PRIu64, sizes.dims.items[i].name,
                           sizes.dims.items[i].assumed ? "~" : "=", sizes.dims.items[i].value);
        assert_string_equal(fp_text_string(&found), expected);
    } else {
        assert_int_equal(status, FP_ERR_ARGUMENT);
        assert_contains(error.message, expected);
    }
    assert_ptr_equal(tensor_named(model, "y")->type, original);
    fp_model_release(fork);
    fp_model_release(model);
}

static void counting_leaves_the_rest_symbolic(void **state)
{
    (void)state;
    expect(fp_specialise, product, (fp_size_options){0}, "f32[batch, sequence, 8]");
    expect(fp_specialise, product, (fp_size_options){DIMS({"batch", 0})},
           "f32[0, sequence, 8] batch=0");
    expect(fp_specialise, "input x: f32[n]; y = non_zero(x)",
           (fp_size_options){DIMS({"y_dim1", 3})}, "i64[1, 3] y_dim1=3");
    /* Which axes a squeeze drops shows only once the sizes are numbers. */
    expect(fp_specialise, "input x: f32[n, 4]; y = squeeze(x)", (fp_size_options){DIMS({"n", 1})},
           "f32[4] n=1");
}

static void planning_assumes_the_rest_and_keeps_the_types(void **state)
{
    (void)state;
    expect(fp_assume_sizes, "input y: f32[batch, sequence, heads]",
           (fp_size_options){DIMS({"heads", 4})},
           "f32[batch, sequence, heads] batch~1 sequence~128 heads=4");
    expect(fp_assume_sizes, "input x: f32[batch, m, n]; weight w: f32[5, 1, 7]; y = add(x, w)",
           (fp_size_options){0}, "f32[5, m, 7] batch~1 m~128 n~7");
}

static void a_decoder_gets_one_new_token(void **state)
{
    static const char step[] = "input y: i64[batch, new]; input mask: i64[batch, total]\n"
                               "input past_key: f32[batch, 2, past, 8]";
    static const struct {
        const char *text;
        fp_dim_binding given[2];
        const char *expected;
    } cases[] = {
        {step, {{0}}, "i64[batch, new] batch~1 new~1 total~129 past~128"},
        {step, {{"new", 16}}, "i64[batch, new] batch~1 new=16 total~144 past~128"},
        {step, {{"past", 0}}, "i64[batch, new] batch~1 new~1 total~1 past=0"},
        {step, {{"total", 512}}, "i64[batch, new] batch~1 new~1 total=512 past~511"},
        {step, {{"total", 20}, {"past", 16}}, "i64[batch, new] batch~1 new~4 total=20 past=16"},
        {step, {{"total", 4}, {"new", 9}}, "i64[batch, new] batch~1 new=9 total=4 past~128"},
        {"input y: i64[b, 1]; input mask: i64[b, total]; input k_cache: f32[b, past, 8]\n"
         "input encoder_states: f32[b, source, 8]; input past_v: f32[b, past, 8]",
         {{0}},
         "i64[b, 1] b~1 total~129 past~128 source~128"},
        {"input y: i64[b, n]; input mask: i64[b, m]; input past_key: f32[b, 2, 40, 8]",
         {{0}},
         "i64[b, n] b~1 n~1 m~41"},
        {"input y: i64[b, n]; input mask: i64[b, m]", {{0}}, "i64[b, n] b~1 n~128 m~128"},
        {"input y: f32[b, frames, 80]; input cache: f32[b, kept, 8]",
         {{0}},
         "f32[b, frames, 80] b~1 frames~128 kept~128"},
    };

    (void)state;
    for (size_t i = 0; i < FP_COUNT_OF(cases); i++) {
        const fp_dim_binding *dims = cases[i].given;
        size_t count = (dims[0].name != NULL) + (dims[1].name != NULL);

        expect(fp_assume_sizes, cases[i].text, (fp_size_options){dims, count}, cases[i].expected);
    }
}

static void equal_symbols_are_bound_together(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++)
        expect(fp_specialise, product, (fp_size_options){DIMS({i ? "inner" : "width", 5})},
               "f32[batch, sequence, 8] width=5 inner=5");
    expect(fp_specialise, product, (fp_size_options){DIMS({"width", 5}, {"inner", 6})},
           "'inner' cannot be 6: it is width, which the other sizes given make 5");
    expect(fp_assume_sizes, "input x: f32[2, k]; weight w: f32[3, 4]; y = matmul(x, w)",
           (fp_size_options){DIMS({"k", 4})}, "'k' cannot be set to 4: in this model it is 3");
}

static void a_shape_binds_each_axis(void **state)
{
    (void)state;
    expect(fp_specialise, product, (fp_size_options){SHAPE("x", 2, 3, 4)},
           "f32[2, 3, 8] batch=2 sequence=3 width=4 inner=4");
    expect(fp_specialise, "input y: f32[a*b, a]", (fp_size_options){SHAPE("y", 6, 2)},
           "f32[6, 2] a=2 b=3");
    expect(fp_specialise, "input x: f32; y = relu(x)", (fp_size_options){SHAPE("x", 2, 3)},
           "f32[2, 3] x_dim0=2 x_dim1=3");
    expect(fp_assume_sizes, "input x: f32; y = relu(x)", (fp_size_options){SHAPE("x", 2, 3)},
           "f32[x_dim0, x_dim1] x_dim0=2 x_dim1=3");
}

static void mistakes_are_explained(void **state)
{
    (void)state;
    expect(fp_specialise, product, (fp_size_options){DIMS({"seq", 1})},
           "(the model has batch, sequence, width, inner); did you mean 'sequence'?");
    expect(fp_assume_sizes, "input y: f32[2]", (fp_size_options){DIMS({"n", 1})},
           "the model has none");
    expect(fp_assume_sizes, product, (fp_size_options){SHAPE("X", 1)}, "did you mean 'x'?");
    expect(fp_assume_sizes, product, (fp_size_options){SHAPE("w", 4)}, "'w' is f32[inner, 8]");
    expect(fp_specialise, product, (fp_size_options){SHAPE("w", 4, 9)}, "'w' is f32[inner, 8]");
    expect(fp_specialise, product, (fp_size_options){DIMS({"batch", 1}), SHAPE("x", 2, 3, 4)},
           "axis 0 of 'x' cannot be 2");
    expect(fp_specialise, "input y: f32[2*n]", (fp_size_options){SHAPE("y", 7)},
           "in this model it is 2*n");
    expect(fp_assume_sizes, "input y: f32[4, past + new]", (fp_size_options){SHAPE("y", 4, 10)},
           "would be -118; bind it too");
}

typedef struct {
    uint64_t flips[6];
    int calls;
} staircase;

static fp_status count_steps(void *context, uint64_t size, uint64_t *digest)
{
    staircase *stairs = context;

    stairs->calls++;
    for (*digest = 0; *digest < FP_COUNT_OF(stairs->flips) && stairs->flips[*digest] <= size;)
        ++*digest;
    return FP_OK;
}

static void a_sweep_finds_each_flip_exactly(void **state)
{
    fp_arena arena = fp_arena_make(NULL);
    uint64_t seed = 4;

    (void)state;
    for (int i = 0; i < 200; i++) {
        staircase stairs = {0};
        fp_size_vec starts = {0};
        uint64_t size = 1;

        for (size_t f = 0; f < FP_COUNT_OF(stairs.flips); f++)
            stairs.flips[f] = size += 1 + random_below(&seed, 1U << random_below(&seed, 20));
        assert_ok(fp_find_flips(1, size + i % 2, count_steps, &stairs, &arena, &starts));
        assert_int_equal(starts.count, 1 + FP_COUNT_OF(stairs.flips));
        assert_memory_equal(starts.items + 1, stairs.flips, sizeof stairs.flips);
        assert_in_range(stairs.calls, 1, 250);
    }
    fp_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counting_leaves_the_rest_symbolic),
        cmocka_unit_test(planning_assumes_the_rest_and_keeps_the_types),
        cmocka_unit_test(a_decoder_gets_one_new_token),
        cmocka_unit_test(equal_symbols_are_bound_together),
        cmocka_unit_test(a_shape_binds_each_axis),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(a_sweep_finds_each_flip_exactly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
