/* Following small values, and telling which nodes are only arithmetic on sizes. */
#include "shape_support.h"

static const shape_case integers_follow_movement[] = {
    {"input x: f32[b, s, 8]\ny = shape(x, start=-2)", "i64[2] = s, 8"},
    {"input x: f32[b, s, 8]\ny = size(x)", "i64[] = 8*b*s"},
    {"input x: f32[b, s]\nd = shape(x)\ny = index_select(d, -1)", "i64[] = s"},
    {"input x: f32[b, s]\nd = shape(x)\ninput n: i64[1]\ny = concat(d, n)", "i64[3] = b, s, ?"},
    {"input x: f32[b, s]\nd = shape(x)\nt = tile(d, [2])\n_, y = split(t, [1, 3])",
     "i64[3] = s, b, s"},
    {"input x: f32[b, s]\nd = shape(x)\ny = expand(d, [2, 1])", "i64[2, 2] = b, s, b, s"},
    /* How exporters turn PyTorch's pads into ONNX's. */
    {"input x: f32[b, s]\n"
     "d = shape(x)\n"
     "z = full([2], 0)\n"
     "c = concat(d, z)\n"
     "r = reshape(c, [-1, 2])\n"
     "f = slice(r, [-1], [-9223372036854775807], [0], [-1])\n"
     "t = transpose(f)\n"
     "y = reshape(t, [-1])",
     "i64[4] = 0, b, 0, s"},
    {"y = range(5, 0, -2)", "i64[3] = 5, 3, 1"},
    {"overridable w: i64[1] = [4]\ny = identity(w)", "i64[1]"},
};

static const shape_case integers_follow_arithmetic[] = {
    {"input x: f32[b, s]\nd = shape(x)\ny = reduce_prod(d)", "i64[1] = b*s"},
    {"y = div([-7, 7], [2, -2])", "i64[2] = -3, -3"},
    {"y = rem([-7, 7], [2, -2])", "i64[2] = 1, -1"},
    {"y = rem([-7, 7], [2, -2], fmod=true)", "i64[2] = -1, 1"},
    {"y = div([1], [0])", "i64[1]"},
    {"y = mul([4611686018427387904], [2])", "i64[1]"},
    {"y = cast([127, 128], to=i8)", "i8[2] = 127, ?"},
    {"input x: f32[b, s]\nd = shape(x)\ny = cast(d, to=u8)", "u8[2]"},
    {"input x: f32[b, s]\nd = shape(x)\ny = gt(d, [0, -1])", "bool[2] = min(b, 1), 1"},
    /* A tensor's size is never -1, whatever its expression. */
    {"input x: f32[h - 2]\nd = shape(x)\ne = equal(d, -1)\ny = where(e, 1, d)", "i64[1] = h - 2"},
};

static const shape_case floats_are_rounded_or_exact[] = {
    {"input x: f32[b, 32]\n"
     "d = shape(x, start=1)\n"
     "f = cast(d, to=f32)\n"
     "r = sqrt(f)\n"
     "q = div(f32(1.0), r)\n"
     "y = sqrt(q)",
     "f32[1] = 0.420448214"},
    {"y = add(f16(2048.0), f16(1.0))", "f16[] = 2048"},
    {"input x: f32[b, s]\n"
     "d = shape(x)\n"
     "f = cast(d, to=f32)\n"
     "m = mul(f, f32(1.5))\n"
     "y = floor(m)",
     "f32[2] = b + b//2, s + s//2"},
    {"input x: f32[b, s]\n"
     "d = shape(x)\n"
     "f = cast(d, to=f32)\n"
     "q = div(f, f32(3.0))\n"
     "y = cast(q, to=i64)",
     "i64[2] = b//3, s//3"},
    /* Each of these rounds before the floor. */
    {"input x: f32[b, s]\n"
     "d = shape(x)\n"
     "f = cast(d, to=f32)\n"
     "q = div(f, f32(3.0))\n"
     "m = mul(q, f32(3.0))\n"
     "y = floor(m)",
     "f32[2]"},
    {"input x: f32[b, s]\nd = shape(x)\nf = cast(d, to=f16)\ny = cast(f, to=i64)", "i64[2]"},
};

static const char stages[] = "input x: f32[b, s]\n"
                             "weight w: f32[512, 512]\n"
                             "weight packed: i8[512]\n"
                             "overridable o: f32[2]\n"
                             "constant_transpose = transpose(w)\n"
                             "constant_full = full([100, 100])\n"
                             "constant_shape = shape(w)\n"
                             "size_shape = shape(x)\n"
                             "size_item = index_select(size_shape, 1)\n"
                             "constant_rank = shape(size_shape)\n"
                             "constant_ones = full(constant_rank, 1)\n"
                             "constant_of_overridable = shape(o)\n"
                             "data_range = range(0, size_item, 1)\n"
                             "data_full = full(size_shape)\n"
                             "data_expand = expand(1, size_shape)\n"
                             "data_slice = slice([1, 2, 3], [0], size_item)\n"
                             "size_scale = cast(size_item, to=f32)\n"
                             "data_large = mul(w, size_scale)\n"
                             "data_dequantize = dequantize(packed, f32(2.0))\n"
                             "data_random = random_normal(shape=[1])\n"
                             "data_overridable = neg(o)";

/* Each result's name starts with its stage. */
static void assert_stages(const fp_model *model)
{
    static const char *const words[] = {
        [FP_STAGE_DATA] = "data_", [FP_STAGE_SIZE] = "size_", [FP_STAGE_CONSTANT] = "constant_"};

    for (uint32_t i = 0; i < model->graph->nodes.count; i++) {
        const fp_tensor *result = fp_output(model->graph, &model->graph->nodes.items[i], 0);

        assert_contains(result->name, words[result->stage]);
    }
}

static void stages_do_not_depend_on_bound_sizes(void **state)
{
    fp_model *model = infer_statements(stages);

    (void)state;
    assert_stages(model);
    bind_and_infer(model, "b", 2);
    bind_and_infer(model, "s", 3);
    assert_string_equal(describe(model, "data_range", true), "i64[3] = 0, 1, 2");
    assert_stages(model);
    fp_model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_of_values(integers_follow_movement),
        test_of_values(integers_follow_arithmetic),
        test_of_values(floats_are_rounded_or_exact),
        cmocka_unit_test(stages_do_not_depend_on_bound_sizes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
