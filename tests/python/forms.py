"""Graphs at the edge of each operator that `fuse` writes, and what each target makes of them."""

from dataclasses import dataclass

import numpy as np
import onnx

from support import parse_model


@dataclass(frozen=True)
class Form:
    """`signature` and `body` are ONNX text. An input in capitals becomes a seeded weight.

    A target's outcome is the operators written, views aside, or "!" and the reason of a refusal.
    The target `ort+` is `ort` with the kernels that it leaves out for being slow.

    A runtime does not hold inputs to the names of their sizes. Unless `names_alone`, the graph gets
    an unused product for each repeated name, which only runs if the two sizes are equal.
    """

    name: str
    signature: str
    body: str
    outcomes: dict
    opset: int = 18
    dtype: str = "float"
    specials: tuple = (np.nan, np.inf, -np.inf)
    names_alone: bool = False

    def model(self):
        text = f"g {self.signature} {{ {self.body} }}"
        if self.opset < 13:
            text = text.replace("(e, last)", "<axes=[-1]>(e)")
        element = onnx.helper.tensor_dtype_to_np_dtype(
            getattr(onnx.TensorProto, self.dtype.upper())
        )
        model = parse_model(text.replace("T[", f"{self.dtype}["), self.opset)
        graph, rng = model.graph, np.random.default_rng(0)
        constants = {
            name: np.array(value, element) for name, value in NUMBERS.items() if name in text
        }
        constants |= {name: np.array(value, np.int64) for name, value in INTEGERS.items()}
        for value in [value for value in graph.input if value.name.isupper()]:
            shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            drawn = rng.uniform(0.5, 2, shape) if value.name == "VAR" else rng.normal(size=shape)
            constants[value.name] = drawn.astype(element)
            graph.input.remove(value)
        if not self.names_alone:
            graph.node.extend(ties(graph))
        used = {name for node in graph.node for name in node.input}
        graph.initializer.extend(
            onnx.numpy_helper.from_array(constants[name], name)
            for name in sorted(used & set(constants))
        )
        return model


def ties(graph):
    make, first = onnx.helper.make_node, {}
    for value in graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            own = value.name, axis
            if not dim.dim_param or first.setdefault(dim.dim_param, own) == own:
                continue
            tie = f"tie_{value.name}_{axis}"
            for side, (name, at) in enumerate([first[dim.dim_param], own]):
                yield make("Shape", [name], [f"{tie}_size{side}"], start=at, end=at + 1)
                yield make("ConstantOfShape", [f"{tie}_size{side}"], [f"{tie}_{side}"])
            yield make("MatMul", [f"{tie}_0", f"{tie}_1"], [tie])


NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "minus_one": -1,
    "minus_three": -3,
    "zero": 0,
    "eps": 1e-5,
    "root2": 2**0.5,
    "cubic": 0.044715,
    "root_2_by_pi": 0.7978845608,
    "quick": 1.702,
    "inf": np.inf,
    "minus_inf": -np.inf,
}
INTEGERS = {
    "last": [-1],
    "inner": [1],
    "last_two": [1, 2],
    "around": [0, 0, 1, 0, 0, 0, 1, 1],
    "at0": [0],
    "at4": [4],
    "at8": [8],
    "at12": [12],
    "by2": [2],
    "split_heads": [0, 0, 2, 4],
    "join_heads": [0, 0, 8],
    "split_wide": [0, 0, 2, 12],
    "join_wide": [0, 0, 24],
    "pairs": [0, 0, 0, 8],
    "rows_of_5": [-1, 5],
}
NUMBERS = {f"c_{name}": value for name, value in NUMBERS.items()}

MAP = "(T[n,8] x) => (T[n,8] y)"
CUBE = "(T[n,3,8] x) => (T[n,3,8] y)"
GELU = "d = Div(x, c_root2) e = Erf(d) s = Add(e, c_one) p = Mul(x, s) y = Mul(p, c_half)"
GELU_TANH = """c = Pow(x, c_three) k = Mul(c, c_cubic) s = Add(x, k) a = Mul(s, c_root_2_by_pi)
    t = Tanh(a) u = Add(t, c_one) h = Mul(x, c_half) y = Mul(h, u)"""
SILU = "s = Sigmoid(x) y = Mul(x, s)"
HARD_SWISH = "s = Add(x, c_three) c = Clip(s, c_zero, c_six) p = Mul(x, c) y = Div(p, c_six)"


def everywhere(outcome):
    return dict.fromkeys(["cpu", "h100", "onnx", "ort"], outcome)


def biased(activation):
    return "x = Add(B, z) " + activation


ACTIVATIONS = [
    Form("gelu", MAP, GELU, everywhere("Gelu"), 20),
    Form("gelu_f16", MAP, GELU, {"onnx": "Gelu"}, 20, "float16"),
    Form("gelu_19", MAP, GELU, {"cpu": "gelu", "onnx": "!opset", "ort": "ms.Gelu"}, 19),
    Form("gelu_tanh", MAP, GELU_TANH, everywhere("Gelu"), 20),
    Form("gelu_tanh_f64", MAP, GELU_TANH, {"onnx": "!dtype", "ort": "!dtype"}, 20, "double"),
    Form("gelu_tanh_13", MAP, GELU_TANH, {"onnx": "!opset", "ort": "ms.FastGelu"}, 13),
    Form("gelu_tanh_scalar", "(float x) => (float y)", GELU_TANH, {"ort": "!rank"}),
    Form("silu", MAP, SILU, {"cpu": "silu", "onnx": "!opset", "ort": "ms.QuickGelu"}, 23),
    Form("silu_24", MAP, SILU, {"cpu": "Swish", "onnx": "Swish", "ort": "ms.QuickGelu"}, 24),
    Form(
        "quick_gelu",
        MAP,
        "a = Mul(x, c_quick) s = Sigmoid(a) y = Mul(x, s)",
        {"onnx": "Swish", "ort": "ms.QuickGelu"},
        24,
    ),
    Form("hard_swish", MAP, HARD_SWISH, {"cpu": "HardSwish", "onnx": "HardSwish"}, 14),
    Form("hard_swish_13", MAP, HARD_SWISH, {"cpu": "hard_swish", "onnx": "!opset"}, 13),
    Form("bias_gelu", "(T[n,8] z, T[1,8] B) => (T[n,8] y)", biased(GELU), {"ort": "ms.BiasGelu"}),
    Form(
        "bias_gelu_tanh",
        "(T[n,8] z, T[8] B) => (T[n,8] y)",
        biased(GELU_TANH),
        {"ort": "ms.FastGelu", "onnx": "Add Gelu"},
        20,
    ),
    Form(
        "bias_gelu_by_row",
        "(T[8,8] z, T[8,1] B) => (T[8,8] y)",
        biased(GELU),
        {"ort": "Add ms.Gelu"},
    ),
    Form("relu6", MAP, "r = Relu(x) y = Clip(r, c_minus_one, c_six)", everywhere("Clip")),
    Form(
        "clip_below_0", MAP, "c = Clip(x, c_minus_three, c_minus_one) y = Relu(c)", {"onnx": "Clip"}
    ),
    Form("clip_no_max", MAP, "r = Relu(x) y = Clip(r, c_half)", {"onnx": "Clip", "ort": "Clip"}),
    Form("clip_inf_max", MAP, "r = Relu(x) y = Clip(r, c_half, c_inf)", {"onnx": "Clip"}),
    Form("clip_attributes", MAP, "r = Relu(x) y = Clip<max=2.0>(r)", everywhere("Clip"), 9),
    Form("clip_attribute_no_max", MAP, "r = Relu(x) y = Clip<min=0.5>(r)", {"onnx": "Clip"}, 9),
]


def softmax(axes="[-1]", name="last", end="y = Div(e, t)"):
    return f"m = ReduceMax<axes={axes}>(x) s = Sub(x, m) e = Exp(s) t = ReduceSum(e, {name}) {end}"


def rms(x="x", axes="[-1]", end="y = Div({x}, d)"):
    return f"""q = Pow({x}, c_two) v = ReduceMean<axes={axes}>(q) w = Add(v, c_eps) d = Sqrt(w)
        {end.format(x=x)}"""


def layer_norm(axes="[-1]", end="y = Div({x}, d)"):
    return f"m = ReduceMean<axes={axes}>(x) c = Sub(x, m) " + rms("c", axes, end)


def at_18(body):
    return body.replace("<axes=[-1]>(q)", "(q, last)")


SCALED = "u = Div({x}, d) z = Mul(u, G) y = Add(z, B)"
SCALED = "u = Div({x}, d) y = Mul(u, G)"
LN = "LayerNormalization"
RESIDUAL = "(T[n,3,8] a, T[n,3,8] r, T[8] G, T[8] B, T[8] C) => (T[n,3,8] y, T[n,3,8] x)"
LOSS = "l = LogSoftmax<axis=1>(x) y = NegativeLogLikelihoodLoss"

ROWS = [
    Form("softmax", CUBE, softmax(), everywhere("Softmax"), 13),
    Form("softmax_f64", CUBE, softmax(), {"onnx": "Softmax"}, 13, "double"),
    Form("softmax_11", CUBE, softmax(), everywhere("Softmax"), 11),
    Form("softmax_inner", CUBE, softmax("[1]", "inner"), {"onnx": "Softmax"}, 13),
    Form(
        "softmax_inner_11",
        CUBE,
        softmax("[1]").replace("(e, last)", "<axes=[1]>(e)"),
        {"onnx": "!opset", "cpu": "softmax"},
        11,
    ),
    Form("softmax_two_axes", CUBE, softmax("[1,2]", "last_two"), {"onnx": "Softmax"}, 13),
    Form(
        "softmax_two_axes_11",
        CUBE,
        softmax("[1,2]").replace("(e, last)", "<axes=[1,2]>(e)"),
        everywhere("Softmax"),
        11,
    ),
    Form(
        "log_softmax", CUBE, softmax(end="l = Log(t) y = Sub(s, l)"), everywhere("LogSoftmax"), 13
    ),
    Form(
        "log_softmax_f64",
        CUBE,
        softmax(end="l = Log(t) y = Sub(s, l)"),
        {"onnx": "!dtype"},
        13,
        "double",
    ),
    Form(
        "layer_norm",
        "(T[n,3,8] x, T[8] G, T[1,1,8] B) => (T[n,3,8] y)",
        layer_norm(end=SCALED),
        everywhere(LN),
        17,
    ),
    Form(
        "layer_norm_16", CUBE, layer_norm(), {"cpu": "layer_norm", "onnx": "!opset", "ort": LN}, 16
    ),
    Form("layer_norm_bare", CUBE, layer_norm(), {"cpu": "layer_norm", "onnx": LN}, 17),
    Form("layer_norm_two_axes", CUBE, layer_norm("[1,2]"), {"onnx": LN}, 17),
    Form("layer_norm_of_one", "(T[n,1] x) => (T[n,1] y)", layer_norm(), {"onnx": LN}, 17),
    Form(
        "layer_norm_any_row",
        "(T[3,n] x) => (T[3,n] y)",
        layer_norm(),
        {"onnx": "!unproven_dim"},
        17,
    ),
    Form("layer_norm_f16", CUBE, layer_norm(), {"onnx": "!cast"}, 17, "float16"),
    Form("layer_norm_f64", CUBE, layer_norm(), {"onnx": "!dtype"}, 17, "double"),
    Form(
        "layer_norm_one_scale",
        "(T[n,3,8] x, T[1] G, T[8] B) => (T[n,3,8] y)",
        layer_norm(end=SCALED),
        {"onnx": LN},
        17,
    ),
    Form(
        "layer_norm_scale_broadcast",
        "(T[n,3,8] x, T[3,1] G) => (T[n,3,8] y)",
        layer_norm("[1,2]", SCALED),
        {"onnx": f"{LN} Mul"},
        17,
    ),
    Form(
        "rms_norm",
        "(T[n,3,8] x, T[8] G) => (T[n,3,8] y)",
        at_18(rms(end=SCALED)),
        everywhere("RMSNormalization"),
        23,
    ),
    Form("rms_norm_17", CUBE, rms(), {"onnx": "!opset", "ort": f"Simplified{LN}"}, 17),
    Form(
        "rms_norm_f16_in_f32",
        "(T[n,3,8] x, T[8] G) => (T[n,3,8] y)",
        """f = Cast<to=1>(x) q = Mul(f, f) v = ReduceMean(q, last) k = Constant<value_float=1e-6>()
        w = Add(v, k) d = Sqrt(w) u = Div(f, d) h = Cast<to=10>(u) y = Mul(h, G)""",
        everywhere("RMSNormalization"),
        23,
        "float16",
    ),
    Form(
        "layer_norm_in_f64",
        CUBE,
        f"""f = Cast<to=11>(x) g = Constant<value=double[8] {{1,1,1,1,1,1,1,1}}>()
        u = {LN}(f, g) y = Cast<to=1>(u)""",
        {"onnx": "!cast", "ort": "!cast", "cpu": "layer_norm"},
        specials=(1e25,),
    ),
    Form(
        "add_layer_norm",
        RESIDUAL,
        f"b = Add(a, C) x = Add(b, r) y = {LN}(x, G, B)",
        {"ort+": f"ms.Skip{LN}", "ort": "!unsupported", "onnx": "!unsupported"},
    ),
    Form(
        "add_layer_norm_no_shift",
        RESIDUAL.replace(", T[n,3,8] x", ""),
        f"b = Add(a, C) x = Add(b, r) y = {LN}(x, G)",
        {"ort+": f"ms.Skip{LN}"},
    ),
    Form(
        "add_layer_norm_rank_4",
        RESIDUAL.replace("n,3,8", "n,2,3,8"),
        f"x = Add(a, r) y = {LN}(x, G)",
        {"ort+": "!rank"},
    ),
    Form(
        "add_rms_norm",
        RESIDUAL,
        "b = Add(a, C) x = Add(b, r) " + rms(end=SCALED),
        {"ort+": f"ms.SkipSimplified{LN}"},
        17,
    ),
    Form(
        "loss",
        "(T[6,5] x, int64[6] t, T[5] VAR) => (float y)",
        LOSS + "<ignore_index=2>(l, t, VAR)",
        {"cpu": "SoftmaxCrossEntropyLoss", "onnx": "SoftmaxCrossEntropyLoss"},
    ),
    Form(
        "loss_of_each_pixel",
        "(T[2,5,3] x, int64[2,3] t) => (T[2,3] y)",
        LOSS + '<reduction="none">(l, t)',
        {"onnx": "SoftmaxCrossEntropyLoss"},
    ),
    Form(
        "loss_of_any_batch",
        "(T[n,5] x, int64[n] t) => (float y)",
        LOSS + "(l, t)",
        {"onnx": "!unproven_dim"},
    ),
    Form(
        "loss_through_a_view",
        "(T[2,3,5] x, int64[6] t) => (float y)",
        """k = LogSoftmax(x) l = Reshape(k, rows_of_5)
        y = NegativeLogLikelihoodLoss<reduction="sum">(l, t)""",
        {"onnx": "SoftmaxCrossEntropyLoss"},
    ),
    Form(
        "loss_by_gather",
        "(T[n,5] x, int64[n,1] t) => (T[n,1] y)",
        "l = LogSoftmax(x) p = GatherElements<axis=1>(l, t) y = Neg(p)",
        {"onnx": "!loss", "cpu": "softmax_cross_entropy"},
    ),
]

LINEAR = "p = MatMul(x, W) y = Add(p, B)"
LAYER = "(T[n,8] x, T[8,4] W, T[4] B) => (T[n,4] y)"
BATCHED = "(T[n,s,8] x, T[8,4] W, T[1,1,4] B) => (T[n,s,4] y)"

PRODUCTS = [
    Form("gemm", LAYER, LINEAR, everywhere("Gemm"), 7),
    Form("gemm_f64", LAYER, LINEAR, {"onnx": "Gemm"}, dtype="double"),
    Form("gemm_f16", LAYER, LINEAR, {"onnx": "Gemm"}, dtype="float16"),
    Form("gemm_i32", LAYER, LINEAR, {"onnx": "!dtype", "cpu": "matmul_bias"}, dtype="int32"),
    Form(
        "gemm_any_depth",
        "(T[3,n] x, T[n,4] w, T[4] B) => (T[3,4] y)",
        LINEAR.replace("W", "w"),
        {"onnx": "Gemm"},
    ),
    Form("gemm_batched", BATCHED, LINEAR, {"cpu": "matmul_bias", "onnx": "Gemm"}, 14),
    Form("gemm_batched_13", BATCHED, LINEAR, {"onnx": "!opset"}, 13),
    Form("gemm_one_symbol_13", BATCHED.replace("n,s", "2,s"), LINEAR, {"onnx": "Gemm"}, 13),
    Form("gemm_of_a_vector", "(T[8] x, T[8,4] W, T[4] B) => (T[4] y)", LINEAR, {"onnx": "Gemm"}),
    Form(
        "gemm_of_stacks",
        "(T[2,3,8] x, T[2,8,4] W, T[4] B) => (T[2,3,4] y)",
        LINEAR,
        {"onnx": "!rank", "ort": "!rank"},
    ),
    Form(
        "gemm_residual",
        "(T[n,s,8] x, T[8,4] W, T[n,s,4] r) => (T[n,s,4] y)",
        "p = MatMul(x, W) y = Add(r, p)",
        {"onnx": "Gemm"},
    ),
    Form(
        "gemm_transposed",
        "(T[8,n] x, T[4,8] w) => (T[n,4] y)",
        "a = Transpose(x) b = Transpose(w) y = MatMul(a, b)",
        {"cpu": "Gemm", "onnx": "Gemm", "ort": "Gemm"},
    ),
    Form(
        "gemm_without_c_10",
        "(T[8,n] x, T[8,4] W) => (T[n,4] y)",
        "a = Transpose(x) y = MatMul(a, W)",
        {"onnx": "!opset"},
        10,
    ),
    Form(
        "gemm_keeps_alpha_and_beta",
        "(T[8,3] x, T[4,8] W, T[3,1] B) => (T[3,4] y)",
        "a = Transpose(x) y = Gemm<alpha=0.3, beta=2.0, transB=1>(a, W, B)",
        {"onnx": "Gemm"},
    ),
    *(
        Form(
            f"gemm_{activation}",
            LAYER,
            f"p = MatMul(x, W) s = Add(p, B) y = {activation}(s)",
            {"onnx": f"Gemm {activation}", "ort": "ms.FusedGemm"},
        )
        for activation in ["Relu", "Tanh", "Sigmoid"]
    ),
    Form("gemm_no_bias_relu", LAYER, "p = MatMul(x, W) y = Relu(p)", {"ort+": "ms.FusedGemm"}),
    Form(
        "gemm_any_depth_relu",
        "(T[3,n] x, T[n,4] w, T[4] B) => (T[3,4] y)",
        "p = MatMul(x, w) s = Add(p, B) y = Relu(s)",
        {"ort": "Gemm Relu"},
    ),
    Form(
        "stacks_transposed",
        "(T[n,3,8] x, T[n,5,8] k) => (T[n,3,5] y)",
        "b = Transpose<perm=[0,2,1]>(k) y = MatMul(x, b)",
        {"onnx": "!rank", "ort": "ms.FusedMatMul"},
        names_alone=True,
    ),
    Form(
        "scaled_scores",
        "(T[n,3,8] q, T[n,8,3] k) => (T[n,3,3] y)",
        "a = Mul(q, c_half) b = Div(k, c_three) y = MatMul(a, b)",
        {"onnx": "!unsupported", "ort": "!unsupported", "cpu": "scale_scores"},
    ),
    Form(
        "scaled_scores_of_one_scaled_twice",
        "(T[2,64,64] q) => (T[2,64,64] y)",
        "a = Mul(q, c_half) b = Div(a, c_three) y = MatMul(a, b)",
        {"cpu": "!operand", "ort": "!operand"},
    ),
    Form(
        "gemm_of_dequantised",
        "(uint8[n,8] q, T[8,4] W, T[4] B) => (T[n,4] y)",
        "x = DequantizeLinear(q, c_half) " + LINEAR,
        {"ort": "!runtime", "onnx": "DequantizeLinear Gemm"},
    ),
]

STATISTICS = "T[4] G, T[4] B, T[4] MEAN, T[4] VAR"
NORM = "BatchNormalization<epsilon=0.01>(c, G, B, MEAN, VAR)"
IMAGE = f"(T[n,4,5,5] x, T[4,2,3,3] W, T[4] C, T[4,1,1] K, {STATISTICS}) => (T[n,4,a,b] y)"
CONV = "c = Conv<group=2>(x, W, C) "

WINDOWS = [
    Form("conv_bn", IMAGE, f"{CONV} y = {NORM}", everywhere("Conv")),
    Form("conv_bn_f16", IMAGE, f"{CONV} y = {NORM}", everywhere("Conv"), dtype="float16"),
    Form("conv_bn_no_bias", IMAGE, f"c = Conv<group=2>(x, W) y = {NORM}", everywhere("Conv"), 9),
    Form("conv_bias", IMAGE, "c = Conv<group=2>(x, W) y = Add(c, K)", everywhere("Conv")),
    Form("conv_second_bias", IMAGE, f"{CONV} y = Add(c, K)", everywhere("Conv")),
    Form("conv_one_bias", IMAGE, "c = Conv<group=2>(x, W) y = Add(c, c_six)", {"onnx": "Conv"}),
    Form("conv_scale", IMAGE, "c = Conv<group=2>(x, W) y = Mul(c, c_six)", everywhere("Conv")),
    Form("conv_scale_shift", IMAGE, f"{CONV} m = Mul(c, K) y = Add(m, K)", {"onnx": "Conv"}),
    Form(
        "conv_transpose_bn",
        IMAGE,
        f"c = ConvTranspose<group=2, strides=[2,2], output_padding=[1,0]>(x, W, C) y = {NORM}",
        everywhere("ConvTranspose"),
    ),
    Form(
        "conv_pad_bn",
        IMAGE,
        f"p = Pad(x, around) c = Conv<group=2, pads=[1,0,0,1], strides=[2,1]>(p, W) y = {NORM}",
        everywhere("Conv"),
    ),
    Form(
        "conv_same_bn",
        IMAGE,
        f'c = Conv<group=2, auto_pad="SAME_LOWER", strides=[2,2]>(x, W) y = {NORM}',
        {"onnx": "Conv"},
    ),
    Form(
        "conv_shares_its_weights",
        IMAGE.replace("y)", "y, T[n,4,a,b] z)"),
        f"{CONV} y = {NORM} z = Conv<group=2>(x, W)",
        everywhere("Conv Conv"),
    ),
    Form(
        "conv_computed_weights",
        IMAGE,
        f"w = Neg(W) c = Conv<group=2>(x, w) y = {NORM}",
        {"onnx": "!constant"},
    ),
    *(
        Form(
            f"conv_bn_{activation}",
            IMAGE,
            f"{CONV} u = {NORM} y = {activation}{rest}",
            {"onnx": f"Conv {activation}", "ort": "ms.FusedConv", "cpu": f"conv_bn_{kind}"},
        )
        for activation, kind, rest in [
            ("Relu", "relu", "(u)"),
            ("LeakyRelu", "leaky_relu", "<alpha=0.3>(u)"),
            ("HardSigmoid", "hard_sigmoid", "<alpha=0.1, beta=0.4>(u)"),
            ("Clip", "clamp", "(u, c_minus_one, c_two)"),
            ("Tanh", "tanh", "(u)"),
            ("Sigmoid", "sigmoid", "(u)"),
        ]
    ),
    Form("conv_open_clip", IMAGE, f"{CONV} y = Clip(c, c_half)", {"ort": "!clip_bounds"}),
    Form(
        "conv_bn_residual",
        IMAGE,
        f"c = Conv<group=2, pads=[1,1,1,1]>(x, W) u = {NORM} s = Add(x, u) y = Relu(s)",
        {"cpu": "conv_bn_residual_relu", "onnx": "Conv Add Relu", "ort": "Conv Add Relu"},
    ),
    Form(
        "pad_pool",
        IMAGE,
        "p = Pad(x, around, c_minus_inf) y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(p)",
        {"onnx": "!unsupported", "ort": "!unsupported", "cpu": "pad_pool", "h100": "pad_pool"},
    ),
    *(
        Form(
            f"conv_transpose_pad_height_{height}",
            IMAGE.replace("n,4,5,5", f"n,4,{height},5"),
            "p = Pad(x, around) y = ConvTranspose<group=2, pads=[1,0,1,1]>(p, W)",
            {"onnx": outcome},
        )
        for height, outcome in [(5, "ConvTranspose"), ("s", "!unproven_dim")]
    ),
    Form(
        "conv_pad_any_height",
        IMAGE.replace("n,4,5,5", "n,4,s,5"),
        "p = Pad(x, around) y = Conv<group=2, pads=[1,0,0,0]>(p, W)",
        {"onnx": "Conv"},
    ),
]

HEADED = "(T[3,2,3,4] q, T[3,2,5,4] k, T[3,2,5,4] v, T[3,5] mask) => (T[3,2,3,4] y)"
PACKED = "(T[n,3,8] a, T[n,5,8] b, T[n,5,8] c) => (T[n,3,8] y)"
SCORES = "t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(q, t) s = Mul(p, c_half) "
ATTENTION = SCORES + "w = Softmax(s) y = MatMul(w, v)"
PACKED_ATTENTION = """a4 = Reshape(a, split_heads) q = Transpose<perm=[0,2,1,3]>(a4)
    b4 = Reshape(b, split_heads) t = Transpose<perm=[0,2,3,1]>(b4)
    c4 = Reshape(c, split_heads) v = Transpose<perm=[0,2,1,3]>(c4)
    p = MatMul(q, t) s = Div(p, c_three) w = Softmax(s) o = MatMul(w, v)
    j = Transpose<perm=[0,2,1,3]>(o) y = Reshape(j, join_heads)"""
HALVES = """a = Slice(x, at0, at4, last) b = Slice(x, at4, at8, last)
    ac = Mul(a, cos) bs = Mul(b, sin) bc = Mul(b, cos) as = Mul(a, sin)
    l = Sub(ac, bs) h = Add(bc, as) y = Concat<axis=-1>(l, h)"""
NEIGHBOURS = (
    HALVES.replace("at0, at4, last", "at0, at8, last, by2")
    .replace("at4, at8, last", "inner, at8, last, by2")
    .replace(
        "y = Concat<axis=-1>(l, h)",
        "lu = Unsqueeze(l, last) hu = Unsqueeze(h, last) j = Concat<axis=-1>(lu, hu) "
        "y = Reshape(j, pairs)",
    )
)
TURNED = """cc = Concat<axis=-1>(cos, cos) ss = Concat<axis=-1>(sin, sin)
    a = Slice(x, at0, at4, last) b = Slice(x, at4, at8, last) m = Neg(b) t = Concat<axis=-1>(m, a)
    l = Mul(x, cc) h = Mul(t, ss) y = Add(l, h)"""
PARTIAL = "x = Slice(z, at0, at8, last) rest = Slice(z, at8, at12, last) " + HALVES.replace(
    "y = Concat<axis=-1>(l, h)", "r = Concat<axis=-1>(l, h) y = Concat<axis=-1>(r, rest)"
)


def rotated(x, table):
    return f"(T[{x}] x, T[{table}] cos, T[{table}] sin) => (T[{x}] y)"


ROPE = "RotaryEmbedding"

ATTENTIONS = [
    # On an H100, so small an attention is faster apart.
    Form("attention", HEADED, ATTENTION, dict.fromkeys(["cpu", "onnx", "ort"], "Attention"), 23),
    Form(
        "attention_any_batch",
        HEADED.replace("[3,2", "[n,2"),
        ATTENTION,
        {"onnx": "!unproven_dim"},
        23,
    ),
    Form("attention_22", HEADED, ATTENTION, {"onnx": "!opset", "ort": "!layout"}, 22),
    Form(
        "attention_packed",
        PACKED.replace("[n", "[2"),
        PACKED_ATTENTION,
        {"cpu": "Attention", "onnx": "Attention"},
        23,
    ),
    Form("attention_packed_18", PACKED, PACKED_ATTENTION, {"ort": "ms.MultiHeadAttention"}),
    Form(
        "attention_no_keys", HEADED.replace("2,5", "2,s"), ATTENTION, {"onnx": "!unproven_dim"}, 23
    ),
    Form(
        "attention_negative_scale",
        HEADED,
        ATTENTION.replace("c_half", "c_minus_one"),
        {"onnx": "!attention"},
        23,
    ),
    Form(
        "attention_masked",
        HEADED,
        SCORES + "m = Add(s, mask) w = Softmax(m) y = MatMul(w, v)",
        {"onnx": "!mask", "ort": "!mask", "cpu": "attention"},
        23,
    ),
    Form(
        "attention_guarded",
        HEADED,
        SCORES + "w = Softmax(s) i = IsNaN(w) g = Where(i, c_zero, w) y = MatMul(g, v)",
        {"onnx": "!mask"},
        23,
    ),
    Form(
        "attention_one_query_wide_values",
        "(T[n,1,8] a, T[n,5,8] b, T[n,5,24] c) => (T[n,1,24] y)",
        PACKED_ATTENTION.replace("c, split_heads", "c, split_wide").replace(
            "join_heads", "join_wide"
        ),
        {"ort": "ms.MultiHeadAttention"},
    ),
    Form(
        "attention_one_key_head",
        HEADED.replace("2,5", "1,5"),
        ATTENTION,
        {"onnx": "Attention"},
        23,
    ),
    Form("rope", rotated("n,2,s,8", "n,1,s,4"), HALVES, {"onnx": ROPE, "ort": ROPE}, 23),
    Form(
        "rope_tables_that_may_broadcast",
        rotated("n,2,s,8", "n,1,s,4"),
        HALVES,
        {"onnx": "!unproven_dim"},
        23,
        names_alone=True,
    ),
    Form("rope_packed", rotated("n,s,2,8", "n,s,1,4"), HALVES, {"onnx": ROPE}, 23),
    Form("rope_neighbours", rotated("n,2,3,8", "n,1,3,4"), NEIGHBOURS, {"onnx": ROPE}, 23),
    Form("rope_by_head", rotated("n,2,3,8", "n,2,3,4"), HALVES, {"onnx": "!broadcast"}, 23),
    Form("rope_shared_table_23", rotated("n,2,3,8", "3,4"), HALVES, {"onnx": "!broadcast"}, 23),
    Form("rope_shared_table", rotated("n,2,s,8", "s,4"), HALVES, {"ort": f"ms.{ROPE}"}),
    Form("rope_shared_packed", rotated("n,s,2,8", "s,1,4"), HALVES, {"ort": f"ms.{ROPE}"}),
    Form("rope_shared_neighbours", rotated("n,2,3,8", "3,4"), NEIGHBOURS, {"ort": f"ms.{ROPE}"}),
    Form(
        "rope_partial",
        rotated("n,2,s,12", "s,4").replace("] x", "] z"),
        PARTIAL,
        {"ort": f"ms.{ROPE}"},
    ),
    Form(
        "rope_partial_23",
        rotated("n,2,s,12", "n,1,s,4").replace("] x", "] z"),
        PARTIAL,
        {"onnx": ROPE},
        23,
    ),
    Form(
        "rope_wide_tables",
        rotated("n,2,s,8", "1,1,s,4"),
        TURNED,
        {"ort": f"Concat Concat Slice Slice ms.{ROPE}"},
    ),
]

FORMS = ACTIVATIONS + ROWS + PRODUCTS + WINDOWS + ATTENTIONS
