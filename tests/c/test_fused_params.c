/* The numbers that a fused norm or activation carries over from the nodes that it replaces. */
#include "plans.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "fusion/proposal.h"

#define GRAPH(x, nodes) "fuseplan 1\ninput x: " x "\n" nodes "output y\n"

/* The params of the plan's only fusion, which must be an `op`. */
static fp_any_params fused_params(const char *text, fp_op op)
{
    fp_any_params params = {0};
    test_plan made;

    make_plan(&made, text, NULL);
    assert_int_equal(made.plan.fusions.count, 1);

    const fp_proposal *proposal = made.plan.candidates[made.plan.fusions.items[0]].proposal;

    assert_non_null(proposal);
    assert_int_equal(proposal->nodes->node.op, op);
    memcpy(&params, proposal->nodes->node.params, fp_ops[op].schema->size);
    free_plan(&made);
    return params;
}

static double clip(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

static void check_relu_clip(int low, int high, bool relu_is_last)
{
    char text[256];

    snprintf(text, sizeof text,
             relu_is_last ? GRAPH("f32[4]", "c = clamp(x, f32(%d.0), f32(%d.0))\ny = relu(c)\n")
                          : GRAPH("f32[4]", "r = relu(x)\ny = clamp(r, f32(%d.0), f32(%d.0))\n"),
             low, high);

    fp_bounds_params bounds = fused_params(text, FP_OP_RELU_CLIP).bounds_params;

    for (int x = -3; x <= 3; x++)
        assert_true(clip(x, bounds.min, bounds.max) ==
                    (relu_is_last ? fmax(clip(x, low, high), 0) : clip(fmax(x, 0), low, high)));
}

static void relu_clip_equals_its_parts_whatever_the_bounds(void **state)
{
    (void)state;
    for (int low = -2; low <= 2; low++)
        for (int high = -2; high <= 2; high++) {
            check_relu_clip(low, high, false);
            check_relu_clip(low, high, true);
        }
}

static void a_norm_keeps_its_epsilon_axes_and_precision(void **state)
{
    (void)state;

    fp_norm_params wide = fused_params(GRAPH("f16[2, 3, 4]", "input r: f16[2, 3, 4]\n"
                                                             "s = add(x, r)\n"
                                                             "f = cast(s, to=f32)\n"
                                                             "q = sqr(f)\n"
                                                             "v = reduce_mean(q, [2, 1])\n"
                                                             "p = add(v, f32(0.25))\n"
                                                             "i = rsqrt(p)\n"
                                                             "n = mul(f, i)\n"
                                                             "y = cast(n, to=f16)\n"),
                                       FP_OP_ADD_RMS_NORM)
                              .norm_params;
    fp_norm_params bare = fused_params(GRAPH("f16[2, 4]", "q = sqr(x)\n"
                                                          "v = reduce_mean(q, [1])\n"
                                                          "i = rsqrt(v)\n"
                                                          "y = mul(x, i)\n"),
                                       FP_OP_RMS_NORM)
                              .norm_params;

    assert_true(wide.epsilon == 0.25 && wide.axis == -2 && wide.stash_type == FP_DTYPE_F32);
    assert_true(bare.epsilon == 0 && bare.axis == -1 && bare.stash_type == FP_DTYPE_F16);
}

#define SOFTMAX_OVER(axes)                                                                         \
    GRAPH("f32[2, 3, 4]", "m = reduce_max(x, " axes ")\nd = sub(x, m)\ne = exp(d)\n"               \
                          "s = reduce_sum(e, " axes ")\ny = div(e, s)\n")

static void a_softmax_keeps_its_axes(void **state)
{
    fp_softmax_params one = fused_params(SOFTMAX_OVER("[1]"), FP_OP_SOFTMAX).softmax_params;
    fp_softmax_params two = fused_params(SOFTMAX_OVER("[1, 2]"), FP_OP_SOFTMAX).softmax_params;

    (void)state;
    assert_true(one.axis == -2 && !one.flatten);
    assert_true(two.axis == -2 && two.flatten);
}

static void elementwise_kinds_keep_their_numbers(void **state)
{
    static const char affine[] = GRAPH("f32[4]", "m = mul(f32(3.0), x)\ny = add(f32(-0.0), m)\n");
    static const char quick_gelu[] =
        GRAPH("f32[4]", "a = mul(x, f32(1.75))\ns = sigmoid(a)\ny = mul(s, x)\n");
    static const char cube_gradient[] =
        GRAPH("f32[4]", "input g: f32[4]\nq = sqr(x)\nm = mul(g, f32(3.0))\ny = mul(m, q)\n");
    fp_affine_params line = fused_params(affine, FP_OP_AFFINE).affine_params;

    (void)state;
    assert_true(line.mul == 3 && line.add == 0 && signbit(line.add));
    assert_true(fused_params(quick_gelu, FP_OP_QUICK_GELU).alpha_params.alpha == 1.75);
    assert_int_equal(fused_params(cube_gradient, FP_OP_POWI_BACKWARD).powi_params.exp, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(relu_clip_equals_its_parts_whatever_the_bounds),
        cmocka_unit_test(a_norm_keeps_its_epsilon_axes_and_precision),
        cmocka_unit_test(a_softmax_keeps_its_axes),
        cmocka_unit_test(elementwise_kinds_keep_their_numbers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
