"""Activations and affine maps, spelled out."""

from legality import Case
from spelling import graph, near_miss, whole

ERF = "u = Div(x, root2); c = Erf(u); "
TANH = "k = Pow(x, three); w = Mul(k, weight); s = Add(x, w); u = Mul(s, slope); c = Tanh(u); "
PRODUCTS = {
    "half_last": "a = Add(c, one); m = Mul(x, a); y = Mul(m, half)",
    "half_first": "a = Add(one, c); m = Mul(half, x); y = Mul(m, a)",
    "x_last": "a = Add(c, one); m = Mul(half, a); y = Mul(x, m)",
    "divided_last": "a = Add(c, one); m = Mul(a, x); y = Div(m, two)",
    "x_divided": "a = Add(c, one); m = Div(x, two); y = Mul(a, m)",
    "chance": "a = Mul(c, half); m = Add(half, a); y = Mul(m, x)",
    "multiplied_out": "a = Mul(x, c); m = Add(x, a); y = Mul(half, m)",
}
TANH_ARGUMENTS = {
    "cube_by_muls": "q = Mul(x, x); k = Mul(x, q); w = Mul(weight, k); s = Add(w, x); "
    "u = Mul(slope, s)",
    "weight_first": "w = Mul(weight, x); q = Mul(w, x); k = Mul(q, x); s = Add(x, k); "
    "u = Mul(s, slope)",
    "factored": "w = Mul(weight, x); q = Mul(w, x); f = Add(one, q); s = Mul(x, slope); "
    "u = Mul(s, f)",
    "slope_outside": "q = Pow(x, two); w = Mul(q, weight); f = Add(w, one); s = Mul(x, f); "
    "u = Mul(slope, s)",
    "slope_inside": "q = Mul(x, x); w = Mul(both, q); f = Add(slope, w); u = Mul(x, f)",
}
GELU = ERF + PRODUCTS["half_last"]
SILU = "s = Sigmoid(x); y = Mul(x, s)"
RAMP = "a = Add(x, three); c = Clip(a, zero, six); "
AFFINE = "m = Mul(x, three); y = Add(m, half)"
TWO_INPUTS = "float[2,8] x, float[2,8] z"
FOUR = {"inputs": "float[4] x", "result": "float[4] y"}
BIAS = "float[8] b = {1, -2, 3, -4, 0.5, 0.25, -1, 2}"
F32_ONLY = {kind: {"dtypes": ["f32"]} for kind in ("generic", "relu_clip", "matmul_bias")}
CUSTOM = '<ir_version: 8, opset_import: ["" : 18, "custom" : 1]>\n'

CASES = [
    *(whole(f"L10_gelu_{name}", "gelu", ERF + tail) for name, tail in PRODUCTS.items()),
    *(whole(f"L10_gelu_tanh_{name}", "gelu_tanh", TANH + tail) for name, tail in PRODUCTS.items()),
    *(
        whole(f"L10_gelu_tanh_{name}", "gelu_tanh", f"{head}; c = Tanh(u); {PRODUCTS['x_last']}")
        for name, head in TANH_ARGUMENTS.items()
    ),
    whole("L7_gelu_by_the_inverse", "gelu", GELU.replace("Div(x, root2)", "Mul(root_half, x)")),
    whole("L7_gelu_with_five_digits", "gelu", GELU, root2=1.41421),
    near_miss("L7_gelu_with_1_4", "gelu", "constant", GELU, root2=1.4),
    near_miss("L7_gelu_with_0_51", "gelu", "constant", GELU, half=0.51),
    near_miss("L7_gelu_with_almost_a_half", "gelu", "constant", GELU, half=0.500001),
    near_miss(
        "L7_gelu_with_one_odd_element",
        "gelu",
        "constant",
        GELU.replace("half", "halves"),
        stored="float[8] halves = {0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.25}",
    ),
    near_miss("L7_gelu_tanh_squares", "gelu_tanh", "constant", TANH + PRODUCTS["x_last"], three=2),
    near_miss(
        "L5_gelu_constant_is_an_input",
        "gelu",
        "overridable",
        GELU,
        inputs="float[2,8] x, float root2",
    ),
    near_miss(
        "L10_gelu_divides_the_other_way",
        "gelu",
        "operand",
        GELU.replace("Div(x, root2)", "Div(root2, x)"),
    ),
    near_miss(
        "L10_gelu_of_two_values",
        "gelu",
        "operand",
        GELU.replace("Mul(x, a)", "Mul(z, a)"),
        inputs=TWO_INPUTS,
    ),
    near_miss(
        "L8_gelu_constant_adds_an_axis",
        "gelu",
        "broadcast",
        GELU.replace("half", "wide"),
        inputs="float[8] x",
        result="float[1,8] y",
        stored="float[1,1] wide = {0.5}",
    ),
    near_miss("L1_gelu_erf_escapes", "gelu", "escapes", GELU, result="float[2,8] y, float[2,8] c"),
    Case(
        "L10_gated_gelu_is_a_gelu",
        graph(GELU + "; out = Mul(y, z)", TWO_INPUTS, "float[2,8] out"),
        fused=(("gelu", "u c a m y"),),
    ),
    whole("L10_silu", "silu", SILU),
    whole("L10_silu_swapped", "silu", "s = Sigmoid(x); y = Mul(s, x)"),
    whole("L10_silu_by_exp", "silu", "n = Neg(x); e = Exp(n); a = Add(one, e); y = Div(x, a)"),
    whole("L7_quick_gelu", "silu", "a = Mul(k, x); s = Sigmoid(a); y = Mul(x, s)", k=1.702),
    near_miss(
        "L10_sigmoid_of_another_value",
        "silu",
        "operand",
        "s = Sigmoid(z); y = Mul(x, s)",
        inputs="float[4,4] x, float[4,4] z",
        result="float[4,4] y",
    ),
    Case(
        "L3_sigmoid_of_another_domain",
        CUSTOM + graph(SILU.replace("Sigmoid", "custom.Sigmoid"), **FOUR),
        refused=(("domain", "s y"),),
        never=("silu", "generic"),
    ),
    whole(
        "L10_swiglu", "swiglu", "s = Sigmoid(x); a = Mul(x, s); y = Mul(z, a)", inputs=TWO_INPUTS
    ),
    Case(
        "L8_scaled_silu_is_no_swiglu",
        graph("s = Sigmoid(x); a = Mul(x, s); y = Mul(a, b)", stored=BIAS),
        fused=(("silu", "s a"),),
        never=("swiglu",),
    ),
    near_miss(
        "L11_swiglu_of_two_lengths",
        "swiglu",
        "unproven_dim",
        "s = Sigmoid(x); a = Mul(x, s); y = Mul(z, a)",
        inputs="float[S,8] x, float[T,8] z",
        result="float[?,8] y",
    ),
    whole("L7_hard_swish", "hard_swish", "s = HardSigmoid<alpha=0.16666667>(x); y = Mul(x, s)"),
    whole("L7_hard_swish_divided_last", "hard_swish", RAMP + "m = Mul(x, c); y = Div(m, six)"),
    whole("L7_hard_swish_gate_first", "hard_swish", RAMP + "m = Mul(c, sixth); y = Mul(m, x)"),
    near_miss(
        "L7_default_hard_sigmoid", "hard_swish", "constant", "s = HardSigmoid(x); y = Mul(x, s)"
    ),
    near_miss(
        "L7_hard_swish_off_centre",
        "hard_swish",
        "constant",
        RAMP + "m = Mul(x, c); y = Div(m, six)",
        three=2,
    ),
    whole("L8_affine", "affine", AFFINE),
    near_miss(
        "L8_affine_constant_adds_an_axis",
        "affine",
        "broadcast",
        AFFINE.replace("three", "wide"),
        inputs="float[8] x",
        result="float[1,8] y",
        stored="float[1,1] wide = {3}",
    ),
    near_miss(
        "L5_affine_factor_is_an_input",
        "affine",
        "overridable",
        AFFINE,
        inputs="float[2,8] x, float three",
    ),
    whole("L16_times_zero_plus_zero_stay", "affine", "m = Mul(x, zero); y = Add(m, zero)", **FOUR),
    whole("L16_log_of_exp_stays", "generic", "e = Exp(x); y = Log(e)", **FOUR),
    whole("L15_truncation_stays", "generic", "i = Cast<to=6>(x); y = Cast<to=1>(i)", **FOUR),
    whole("L8_bias_relu", "bias_relu", "a = Add(b, x); y = Relu(a)", stored=BIAS),
    whole(
        "L8_bias_gelu", "bias_gelu", "x = Add(z, b); " + GELU, inputs="float[2,8] z", stored=BIAS
    ),
    near_miss(
        "L8_bias_enlarges_its_operand",
        "bias_relu",
        "broadcast",
        "a = Add(x, b); y = Relu(a)",
        inputs="float[2,1] x",
        stored=BIAS,
    ),
    whole("L20_relu_first", "relu_clip", "r = Relu(x); y = Clip(r, lo, six)", lo=-1, **FOUR),
    whole("L20_relu_last", "relu_clip", "c = Clip(x, lo, hi); y = Relu(c)", lo=-3, hi=-1, **FOUR),
    whole("L20_no_max", "relu_clip", "r = Relu(x); y = Clip(r, half)", **FOUR),
    Case(
        "L20_bounds_as_attributes",
        graph("r = Relu(x); y = Clip<max=6.0>(r)", **FOUR),
        opset=10,
        fused=(("relu_clip", "r y"),),
    ),
    near_miss(
        "L20_bound_is_data",
        "relu_clip",
        "clip_bounds",
        "r = Relu(x); y = Clip(r, zero, hi)",
        inputs="float[4] x, float hi",
        result="float[4] y",
    ),
    Case(
        "L14_f64_relu_clip",
        graph("r = Relu(x); y = Clip(r, zero, six)", "double[4] x", "double[4] y", "double"),
        refused=(("dtype", "r y"),),
        never=("relu_clip", "generic"),
        kernels=F32_ONLY,
    ),
    Case(
        "L14_f32_relu_clip",
        graph("r = Relu(x); y = Clip(r, zero, six)", **FOUR),
        fused=(("relu_clip", "r y"),),
        kernels=F32_ONLY,
    ),
    Case(
        "L14_int32_matmul_bias",
        graph(
            "p = MatMul(x, w); y = Add(p, b)",
            "int32[2,2] x",
            "int32[2,2] y",
            stored="int32[2,2] w = {1, 2, 3, 4}, int32[2] b = {5, -6}",
        ),
        refused=(("dtype", "p y"),),
        never=("matmul_bias",),
        kernels=F32_ONLY,
    ),
]
