"""Softmax and the norms, spelled out, and their gradients."""

import re

from legality import Case
from spelling import graph, near_miss, whole

WEIGHTS = "float[8] w = {1, -2, 3, -4, 0.5, 0.25, -1, 2}, float[8] b = {4, 3, 2, 1, -1, -2, -3, 5}"
SQUARE = {"inputs": "float[4,4] x", "result": "float[4,4] y"}
CUBE = {"inputs": "float[2,3,4] x", "result": "float[2,3,4] y"}
HALVES = {"inputs": "float16[2,8] x, float16[8] w", "result": "float16[2,8] y"}
RESIDUAL = {"inputs": "float[2,8] z, float[2,8] r", "stored": WEIGHTS}
GRADIENT = {"inputs": "float[2,8] x, float[2,8] g", "stored": WEIGHTS}

POWERS = "m = ReduceMax(x, last); d = Sub(x, m); e = Exp(d); s = ReduceSum(e, last); "
SOFTMAX = POWERS + "y = Div(e, s)"
NAIVE_SOFTMAX = "e = Exp(x); s = ReduceSum(e, last); y = Div(e, s)"

CENTRE = "m = ReduceMean(x, last); d = Sub(x, m); "
VARIANCE = "q = Pow(d, two); v = ReduceMean(q, last); p = Add(v, eps); "
DIVISIONS = {
    "divided": "s = Sqrt(p); y = Div(d, s)",
    "reciprocal": "s = Sqrt(p); i = Reciprocal(s); y = Mul(i, d)",
    "one_over": "s = Sqrt(p); i = Div(one, s); y = Mul(d, i)",
    "power": "i = Pow(p, minus_half); y = Mul(d, i)",
    "scaled_and_divided": "s = Pow(p, half); k = Mul(w, d); y = Div(k, s)",
    "scaled_inverse": "s = Sqrt(p); i = Reciprocal(s); k = Mul(i, w); y = Mul(d, k)",
    "scaled_after": "s = Sqrt(p); n = Div(d, s); y = Mul(w, n)",
}
LAYER_NORM = CENTRE + VARIANCE + DIVISIONS["divided"]


def uncentred(body):
    return body.replace("(d,", "(x,").replace(" d)", " x)")


RMS_NORM = uncentred(VARIANCE + DIVISIONS["divided"])
SCALED_RMS_NORM = uncentred(VARIANCE + DIVISIONS["scaled_after"])
SUMMED_RMS_NORM = RMS_NORM.replace("v = ReduceMean(q, last)", "t = ReduceSum(q, last); v = {}")
WIDE_RMS_NORM = (
    "f = Cast<to=1>(x); q = Mul(f, f); v = ReduceMean(q, last); p = Add(v, eps); s = Sqrt(p); "
    "n = Div(f, s); "
)

# How the dynamo exporter writes torch.var_mean.
TWO_MEANS = (
    "c = ReduceMean(x, second); e = Sub(x, c); q = Mul(e, e); v = ReduceMean(q, second); "
    "t = ReduceSum<keepdims=0>(x, last); u = Unsqueeze(t, last); m = Div(u, eight); "
    "d = Sub(x, m); p = Add(v, eps); " + DIVISIONS["reciprocal"]
)

NORMED = "s = Sqrt(p); i = Reciprocal(s); n = Mul(d, i); k = Mul(g, w); kn = Mul(k, n); "
PROJECTION = "a = ReduceMean(kn, last); j = Mul(n, a); "
LAYER_GRADIENT = (
    PROJECTION + "km = ReduceMean(k, last); l = Sub(k, km); t = Sub(l, j); y = Mul(t, i)"
)
SOFTMAX_GRADIENT = "p = Mul(g, x); s = ReduceSum(p, last); d = Sub(g, s); y = Mul(x, d)"
MAX_GRADIENT = (
    "m = ReduceMax(x, last); e = Equal(x, m); k = Cast<to=1>(e); c = ReduceSum(k, last); "
    "s = Div(g, c); y = Mul(s, k)"
)
POWER_GRADIENT = "p = Pow(x, two); m = Mul(three, p); y = Mul(g, m)"

CASES = [
    whole("L12_softmax", "softmax", SOFTMAX),
    whole("L12_softmax_of_columns", "softmax", SOFTMAX.replace("last", "first")),
    whole(
        "L12_softmax_of_two_axes",
        "softmax",
        SOFTMAX.replace("last", "axes"),
        stored="int64[2] axes = {1, 2}",
        **CUBE,
    ),
    near_miss(
        "L12_softmax_of_axes_apart",
        "softmax",
        "axes",
        SOFTMAX.replace("last", "axes"),
        stored="int64[2] axes = {0, 2}",
        **CUBE,
    ),
    near_miss(
        "L12_softmax_maximum_of_columns", "softmax", "axes", SOFTMAX.replace("last", "first", 1)
    ),
    near_miss("L16_softmax_without_the_maximum", "softmax", "numerics", NAIVE_SOFTMAX),
    Case(
        "L16_capped_softmax_needs_no_maximum",
        graph("t = Tanh(z); x = Mul(t, cap); " + NAIVE_SOFTMAX, "float[2,8] z", cap=30),
        fused=(("softmax", "e s y"),),
    ),
    near_miss(
        "L16_cap_is_too_high",
        "softmax",
        "numerics",
        "t = Tanh(z); x = Mul(t, cap); " + NAIVE_SOFTMAX,
        inputs="float[2,8] z",
        cap=89,
    ),
    whole("L10_log_softmax", "log_softmax", POWERS + "l = Log(s); y = Sub(d, l)"),
    whole("L10_less_the_sum", "log_softmax", POWERS + "l = Log(s); t = Add(m, l); y = Sub(x, t)"),
    whole("L10_less_log_sum_exp", "log_softmax", "l = ReduceLogSumExp(x, last); y = Sub(x, l)"),
    Case(
        "L10_maximum_is_not_added_back",
        graph(POWERS + "l = Log(s); y = Sub(x, l)"),
        never=("log_softmax",),
    ),
    *(
        Case(
            f"L13_softmax_of_opset_{opset}",
            graph("s = Softmax(x); y = Mul(s, three)", **CUBE),
            opset=opset,
            kernels={"generic": {"max_row": 11}},
            **expected,
        )
        for opset, expected in [
            (11, {"refused": (("limit", "s y"),), "never": ("generic",)}),
            (13, {"fused": (("generic", "s y"),)}),
        ]
    ),
    *(
        whole(f"L10_layer_norm_{name}", "layer_norm", CENTRE + VARIANCE + tail, stored=WEIGHTS)
        for name, tail in DIVISIONS.items()
    ),
    *(
        whole(f"L10_rms_norm_{name}", "rms_norm", uncentred(VARIANCE + tail), stored=WEIGHTS)
        for name, tail in DIVISIONS.items()
    ),
    whole(
        "L10_layer_norm_of_keras",
        "layer_norm",
        CENTRE + VARIANCE + "s = Sqrt(p); i = Reciprocal(s); k = Mul(i, w); a = Mul(x, k); "
        "c = Mul(m, k); o = Sub(b, c); y = Add(a, o)",
        stored=WEIGHTS,
    ),
    whole(
        "L8_shift_without_scale",
        "layer_norm",
        CENTRE + VARIANCE + "s = Sqrt(p); n = Div(d, s); y = Add(b, n)",
        stored=WEIGHTS,
    ),
    whole(
        "L8_scale_after_a_norm_of_ones",
        "layer_norm",
        "n = LayerNormalization(x, ones); k = Mul(n, w); y = Add(k, b)",
        stored=WEIGHTS + ", float[8] ones = {1, 1, 1, 1, 1, 1, 1, 1}",
    ),
    Case(
        "L8_second_scale",
        graph("n = LayerNormalization(x, b); y = Mul(n, w)", stored=WEIGHTS),
        never=("layer_norm",),
    ),
    Case(
        "L8_scale_of_one_plus_weight",
        graph("k = Add(one, w); " + SCALED_RMS_NORM.replace("(w,", "(k,"), stored=WEIGHTS),
        fused=(("rms_norm", "q v p s n y"),),
    ),
    Case(
        "L8_scale_along_the_rows",
        graph(SCALED_RMS_NORM, stored="float[4,1] w = {1, -2, 3, 4}", **SQUARE),
        fused=(("rms_norm", "q v p s n"),),
        refused=(("broadcast", "n y"),),
    ),
    near_miss(
        "L8_epsilon_adds_an_axis",
        "rms_norm",
        "broadcast",
        RMS_NORM.replace("eps", "wide"),
        inputs="float[8] x",
        result="float[1,8] y",
        stored="float[1,1] wide = {0.01}",
    ),
    near_miss("L7_rms_norm_of_cubes", "rms_norm", "constant", RMS_NORM, two=3),
    near_miss(
        "L7_epsilon_after_the_root",
        "rms_norm",
        "constant",
        "q = Mul(x, x); v = ReduceMean(q, last); s = Sqrt(v); p = Add(s, eps); y = Div(x, p)",
    ),
    near_miss(
        "L7_epsilon_varies",
        "rms_norm",
        "constant",
        RMS_NORM.replace("eps", "each"),
        stored="float[2,1] each = {0.01, 0.5}",
    ),
    whole("L7_sum_over_the_length", "rms_norm", SUMMED_RMS_NORM.format("Div(t, eight)")),
    whole("L7_sum_times_the_inverse", "rms_norm", SUMMED_RMS_NORM.format("Mul(eighth, t)")),
    near_miss(
        "L7_unbiased_variance",
        "rms_norm",
        "constant",
        SUMMED_RMS_NORM.format("Div(t, eight)"),
        eight=7,
    ),
    Case(
        "L11_length_read_from_the_shape",
        graph(
            "h = Shape<start=1>(x); n = Cast<to=1>(h); " + SUMMED_RMS_NORM.format("Div(t, n)"),
            "float[2,N] x",
            "float[2,N] y",
        ),
        fused=(("rms_norm", "q t v p s y"),),
    ),
    near_miss(
        "L11_length_is_a_guess",
        "rms_norm",
        "unproven_dim",
        SUMMED_RMS_NORM.format("Div(t, eight)"),
        inputs="float[2,N] x",
        result="float[2,N] y",
    ),
    near_miss(
        "L5_epsilon_is_an_input",
        "layer_norm",
        "overridable",
        LAYER_NORM,
        inputs="float[2,8] x, float eps",
    ),
    whole(
        "L5_scale_may_be_an_input",
        "rms_norm",
        SCALED_RMS_NORM,
        inputs="float[2,8] x, float[8] w",
        stored=WEIGHTS,
    ),
    Case(
        "L10_mean_less_x",
        graph(LAYER_NORM.replace("Sub(x, m)", "Sub(m, x)"), **SQUARE),
        refused=(("operand", "m d y"),),
        never=("layer_norm", "rms_norm"),
    ),
    near_miss(
        "L12_keepdims_is_0",
        "layer_norm",
        "axes",
        LAYER_NORM.replace("ReduceMean", "ReduceMean<keepdims=0>"),
        **SQUARE,
    ),
    near_miss("L12_columns", "layer_norm", "axes", LAYER_NORM.replace("last", "first"), **SQUARE),
    near_miss(
        "L12_axes_differ", "layer_norm", "axes", LAYER_NORM.replace("last", "first", 1), **SQUARE
    ),
    whole("L12_variance_has_its_own_mean", "layer_norm", TWO_MEANS),
    near_miss(
        "L12_its_own_mean_is_of_columns",
        "layer_norm",
        "axes",
        TWO_MEANS.replace("second", "first", 1),
    ),
    whole("L12_1_and_minus_1", "layer_norm", LAYER_NORM.replace("last", "second", 1), **SQUARE),
    *(
        make(
            f"L12_axis_restored_{axis}",
            "rms_norm",
            *reason,
            RMS_NORM.replace(
                "v = ReduceMean(q, last)",
                f"t = ReduceMean<keepdims=0>(q, last); v = Unsqueeze(t, {axis})",
            ),
            **SQUARE,
        )
        for axis, make, reason in [("last", whole, ()), ("first", near_miss, ("broadcast",))]
    ),
    near_miss(
        "L13_no_axes_and_the_flag",
        "rms_norm",
        "opset_semantics",
        RMS_NORM.replace("ReduceMean(q, last)", "ReduceMean<noop_with_empty_axes=1>(q)"),
    ),
    whole("L13_no_axes_means_all", "rms_norm", RMS_NORM.replace("(q, last)", "(q)")),
    Case(
        "L13_axes_as_attributes",
        graph(LAYER_NORM.replace(", last)", ")").replace("ReduceMean", "ReduceMean<axes=[-1]>")),
        opset=11,
        fused=(("layer_norm", "m d q v p s y"),),
    ),
    whole(
        "L15_f16_norm_done_in_f32",
        "rms_norm",
        WIDE_RMS_NORM + "h = Cast<to=10>(n); y = Mul(w, h)",
        **HALVES,
    ),
    Case(
        "L15_scaled_before_rounding",
        graph(
            WIDE_RMS_NORM + "k = Mul(n, w); y = Cast<to=10>(k)",
            "float16[2,8] x",
            "float16[2,8] y",
            stored=WEIGHTS,
        ),
        fused=(("rms_norm", "q v p s n k"),),
        refused=(("cast", "f y"),),
    ),
    Case(
        "L15_norm_of_integers",
        graph(WIDE_RMS_NORM + "y = Cast<to=6>(n)", "int32[2,8] x", "int32[2,8] y"),
        fused=(("rms_norm", "q v p s n"),),
        refused=(("cast", "f y"),),
    ),
    whole("L8_add_layer_norm", "add_layer_norm", "x = Add(z, r); " + LAYER_NORM, **RESIDUAL),
    *(
        whole(
            f"L8_bias_{name}_residual",
            "add_layer_norm",
            f"a = Add(z, {one}); x = Add({other}, a); y = LayerNormalization(x, w, b)",
            **RESIDUAL,
        )
        for name, one, other in [("before", "b", "r"), ("after", "r", "b")]
    ),
    whole(
        "L1_the_sum_is_written_too",
        "add_rms_norm",
        "x = Add(z, r); " + SCALED_RMS_NORM,
        result="float[2,8] y, float[2,8] x",
        **RESIDUAL,
    ),
    near_miss(
        "L11_residual_of_another_length",
        "add_layer_norm",
        "unproven_dim",
        "x = Add(z, r); y = LayerNormalization(x, w, b)",
        inputs="float[B,S,8] z, float[B,T,8] r",
        result="float[B,?,8] y",
        stored=WEIGHTS,
    ),
    near_miss(
        "L8_residual_is_shared_by_the_batch",
        "add_layer_norm",
        "broadcast",
        "x = Add(z, r); y = LayerNormalization(x, w, b)",
        inputs="float[2,3,8] z, float[1,3,8] r",
        result="float[2,3,8] y",
        stored=WEIGHTS,
    ),
    whole("L11_no_rows", "layer_norm", LAYER_NORM, inputs="float[0,8] x", result="float[0,8] y"),
    whole("L10_softmax_backward", "softmax_backward", SOFTMAX_GRADIENT, **GRADIENT),
    near_miss(
        "L10_softmax_backward_negated",
        "softmax_backward",
        "operand",
        SOFTMAX_GRADIENT.replace("Sub(g, s)", "Sub(s, g)"),
        **GRADIENT,
    ),
    whole(
        "L10_log_softmax_backward",
        "log_softmax_backward",
        "e = Exp(x); s = ReduceSum(g, last); p = Mul(s, e); y = Sub(g, p)",
        **GRADIENT,
    ),
    whole(
        "L10_layer_norm_backward",
        "layer_norm_backward",
        CENTRE + VARIANCE + NORMED + LAYER_GRADIENT,
        **GRADIENT,
    ),
    whole(
        "L7_layer_norm_backward_by_sums",
        "layer_norm_backward",
        re.sub(
            r"(\w+) = ReduceMean(\(.*?\))",
            r"\1s = ReduceSum\2; \1 = Mul(eighth, \1s)",
            CENTRE + VARIANCE + NORMED + LAYER_GRADIENT,
        ),
        **GRADIENT,
    ),
    Case(
        "L1_backward_reads_the_forward_pass",
        graph(
            CENTRE + VARIANCE + NORMED + LAYER_GRADIENT,
            result="float[2,8] y, float[2,8] n, float[2,1] i",
            **GRADIENT,
        ),
        kernels={"layer_norm_backward": {}},
        fused=(("layer_norm_backward", "k kn a j km l t y"),),
    ),
    near_miss(
        "L12_backward_mean_of_columns",
        "layer_norm_backward",
        "axes",
        CENTRE + VARIANCE + NORMED + LAYER_GRADIENT.replace("(k, last)", "(k, first)"),
        **GRADIENT,
    ),
    whole(
        "L10_rms_norm_backward",
        "rms_norm_backward",
        uncentred(VARIANCE + NORMED) + PROJECTION + "t = Sub(k, j); y = Div(t, s)",
        **GRADIENT,
    ),
    whole(
        "L10_reduce_max_to_backward",
        "reduce_max_to_backward",
        MAX_GRADIENT,
        inputs="float[2,8] x, float[2,1] g",
    ),
    near_miss(
        "L12_ties_counted_along_columns",
        "reduce_max_to_backward",
        "broadcast",
        MAX_GRADIENT.replace("(k, last)", "(k, first)"),
        inputs="float[2,8] x, float[2,1] g",
    ),
    whole("L7_powi_backward", "powi_backward", POWER_GRADIENT, **GRADIENT),
    Case(
        "L7_factor_is_not_the_next_power",
        graph(POWER_GRADIENT, three=4, **GRADIENT),
        never=("powi_backward",),
    ),
]
