"""A spelled-out graph for each kernel, as exporters write it, in sizes that models have."""

from dataclasses import dataclass

import numpy as np
import onnx

from bench.zoo.inputs import Inputs

Sizes = tuple[tuple[int, int], ...]

TOKENS: Sizes = ((1, 768), (128, 384), (128, 3072), (2048, 768))
IMAGES: Sizes = ((56, 64), (14, 256), (28, 24))
HEADS: Sizes = ((16, 12), (128, 12), (512, 6))

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "eps": 1e-5}
NUMBERS |= {"root2": 2**0.5, "cubic": 0.044715, "slope": 0.7978845608}
INTEGERS = {"last": [-1], "at0": [0], "at32": [32], "at64": [64]}
INTEGERS |= {"split_heads": [0, 0, -1, 64], "join_heads": [0, 0, -1]}


@dataclass(frozen=True)
class Case:
    """ONNX text, in which N and D are the two sizes and H is 64 D. Capitals are weights."""

    name: str
    kernel: str
    inputs: str
    body: str
    sizes: Sizes = TOKENS
    opset: int = 17

    def build(self, n: int, d: int) -> tuple[onnx.ModelProto, Inputs]:
        """Return the model, whose batch `b` is symbolic, and inputs with a batch of 1."""
        sizes = str.maketrans({"N": str(n), "D": str(d), "H": str(64 * d)})
        inputs = ", ".join(
            f"float[{dims.translate(sizes)}] {name}"
            for name, dims in (word.split(":") for word in self.inputs.split())
        )
        header = f'<ir_version: 10, opset_import: ["" : {self.opset}]>'
        model = onnx.parser.parse_model(f"{header} g ({inputs}) => (y) {{ {self.body} }}")
        rng, graph = np.random.default_rng(0), model.graph
        arrays: Inputs = {name: np.array(value, np.float32) for name, value in NUMBERS.items()}
        arrays |= {name: np.array(value, np.int64) for name, value in INTEGERS.items()}
        data: Inputs = {}
        for value in list(graph.input):
            shape = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
            drawn = rng.standard_normal(shape, np.float32)
            if value.name.isupper():
                arrays[value.name] = np.abs(drawn) / np.float32(d)
                graph.input.remove(value)
            elif value.name == "labels":
                value.type.tensor_type.elem_type = onnx.TensorProto.INT64
                data[value.name] = rng.integers(d, size=shape)
            else:
                data[value.name] = drawn
        used = sorted({name for node in graph.node for name in node.input} & set(arrays))
        graph.initializer.extend(onnx.numpy_helper.from_array(arrays[name], name) for name in used)
        return onnx.shape_inference.infer_shapes(model), data


X = "x:b,N,D"
NORMED = "G:D B:D"
GELU = "d = Div(x, root2) e = Erf(d) s = Add(e, one) p = Mul(x, s) y = Mul(p, half)"
GELU_TANH = """h = Mul(x, half) c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) a = Mul(s, slope)
    t = Tanh(a) u = Add(t, one) y = Mul(h, u)"""
SHIFTED = "m = ReduceMax<axes=[-1]>(x) s = Sub(x, m) e = Exp(s) t = ReduceSum(e, last)"
DEVIATION = "q = Pow(c, two) v = ReduceMean<axes=[-1]>(q) w = Add(v, eps) d = Sqrt(w)"
LAYER_NORM = f"""m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) {DEVIATION}
    u = Div(c, d) z = Mul(u, G) y = Add(z, B)"""
RMS_NORM = f"{DEVIATION} i = Reciprocal(d) u = Mul(c, i) y = Mul(G, u)"
SILU = "s = Sigmoid(x) y = Mul(x, s)"
LINEAR = "p = MatMul(x, W) s = Add(p, B)"
CONV = "Conv<pads=[1,1,1,1]>"
BLOCK = "x:b,D,N,N W:D,D,3,3 G:D B:D"
ROPE = """cc = Concat<axis=-1>(cos, cos) ss = Concat<axis=-1>(sin, sin)
    a = Slice(x, at0, at32, last) b = Slice(x, at32, at64, last) m = Neg(b)
    t = Concat<axis=-1>(m, a) l = Mul(x, cc) h = Mul(t, ss) y = Add(l, h)"""
ATTENTION = """q4 = Reshape(q, split_heads) qh = Transpose<perm=[0,2,1,3]>(q4)
    k4 = Reshape(k, split_heads) kh = Transpose<perm=[0,2,3,1]>(k4)
    v4 = Reshape(v, split_heads) vh = Transpose<perm=[0,2,1,3]>(v4)
    p = MatMul(qh, kh) s = Div(p, six) w = Softmax(s) o = MatMul(w, vh)
    j = Transpose<perm=[0,2,1,3]>(o) y = Reshape(j, join_heads)"""
LAYERS: Sizes = ((1, 768), (128, 64), (128, 384), (128, 768))

CASES = [
    Case("Gelu", "gelu", X, GELU),
    Case("FastGelu", "gelu_tanh", X, GELU_TANH),
    Case("BiasGelu", "bias_activation", "z:b,N,D B:D", f"x = Add(z, B) {GELU}"),
    Case("FastGelu with a bias", "bias_activation", "z:b,N,D B:D", f"x = Add(z, B) {GELU_TANH}"),
    Case("QuickGelu", "silu", X, SILU),
    Case(
        "HardSwish",
        "hard_swish",
        X,
        "s = Add(x, three) c = Clip(s, zero, six) p = Mul(x, c) y = Div(p, six)",
    ),
    Case("Clip", "relu_clip", X, "r = Relu(x) y = Clip(r, zero, six)"),
    Case("Softmax", "softmax", X, f"{SHIFTED} y = Div(e, t)"),
    Case("LogSoftmax", "log_softmax", X, f"{SHIFTED} l = Log(t) y = Sub(s, l)"),
    Case("LayerNormalization", "layer_norm", f"{X} {NORMED}", LAYER_NORM),
    Case("SimplifiedLayerNormalization", "rms_norm", "c:b,N,D G:D", RMS_NORM),
    Case(
        "SkipLayerNormalization",
        "add_layer_norm",
        f"{X} r:b,N,D {NORMED}",
        "s = Add(x, r) y = LayerNormalization(s, G, B)",
    ),
    Case(
        "SkipLayerNormalization with a bias",
        "add_layer_norm",
        f"{X} r:b,N,D C:D {NORMED}",
        "t = Add(x, C) s = Add(t, r) y = LayerNormalization(s, G, B)",
    ),
    Case(
        "SkipSimplifiedLayerNormalization",
        "add_rms_norm",
        f"{X} r:b,N,D G:D",
        "s = Add(x, r) y = RMSNormalization(s, G)",
        opset=23,
    ),
    Case("Gemm", "matmul_bias", f"{X} W:D,D B:D", f"{LINEAR} y = Identity(s)", LAYERS),
    Case(
        "Gemm with a residual",
        "matmul_residual",
        f"{X} W:D,D",
        "p = MatMul(x, W) y = Add(p, x)",
        LAYERS,
    ),
    Case("FusedGemm", "matmul_bias_activation", f"{X} W:D,D B:D", f"{LINEAR} y = Relu(s)", LAYERS),
    Case(
        "FusedGemm without a bias",
        "matmul_activation",
        f"{X} W:D,D",
        "p = MatMul(x, W) y = Relu(p)",
        LAYERS,
    ),
    Case(
        "FusedMatMul, transposing",
        "transposed_matmul",
        "q:1,D,N,64 k:1,D,N,64",
        "t = Transpose<perm=[0,1,3,2]>(k) y = MatMul(q, t)",
        HEADS,
    ),
    Case(
        "FusedConv",
        "conv",
        BLOCK,
        f"""c = {CONV}(x, W) n = BatchNormalization(c, G, B, B, G) r = Relu(n)
        e = {CONV}(r, W, B) s = Add(e, r) y = Relu(s)""",
        IMAGES,
    ),
    Case("RotaryEmbedding", "rope", "x:b,D,N,64 cos:N,32 sin:N,32", ROPE, HEADS),
    Case("MultiHeadAttention", "attention", "q:1,N,H k:1,N,H v:1,N,H", ATTENTION, HEADS),
    Case("Attention", "attention", "q:1,N,H k:1,N,H v:1,N,H", ATTENTION, HEADS, opset=23),
]
