"""Both cost conventions, on ONNX operators. The numbers are those of docs/costs.md."""

import itertools
import math
import re

import pytest

from support import cost_json, run

X = "float[4,8]"
IMAGE = "float[1,3,8,8]"
QKV = "float[1,4,8,16] float[1,2,8,16] float[1,2,8,16]"


def single(node, inputs, constants=""):
    """Returns a model of one node, whose inputs a, b, c... have the types listed in `inputs`."""
    declared = ", ".join(f"{kind} {'abcd'[i]}" for i, kind in enumerate(inputs.split()))
    body = node if re.match(r"[\w, ]+=", node) else f"y = {node}"
    return f"""<ir_version: 11, opset_import: ["" : 24, "com.microsoft" : 1, "other" : 1]>
        g ({declared}) => (y) {f"<{constants}>" if constants else ""} {{ {body} }}"""


def ints(**lists):
    """Returns initializers of int64 vectors."""
    return ", ".join(
        f"int64[{len(values)}] {name} = {{{', '.join(map(str, values))}}}"
        for name, values in lists.items()
    )


def recurrent(op, gates, directions=1):
    """Returns a recurrent node with 5 steps, batch 2, 8 inputs and 16 hidden units."""
    direction = "bidirectional" if directions == 2 else "forward"
    rows = f"{directions},{16 * gates}"
    return (
        f'{op}<hidden_size=16, direction="{direction}">(a, b, c)',
        f"float[5,2,8] float[{rows},8] float[{rows},16]",
    )


UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor HardSigmoid
    HardSwish LeakyRelu Log Mish Neg Not Relu Round Selu Shrink Sign Sin Sinh Softplus Softsign
    Sqrt Tan Tanh ThresholdedRelu Clip Reciprocal IsNaN IsInf BitwiseNot Gelu Swish Trilu Transpose
    Flatten ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin ReduceProd ReduceSum ReduceSumSquare"""
BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Mod Mul Or Pow Sub Xor Min Max Sum"""

# FLOPs, the node, the types of its inputs, and any initializers.
ONNX_COUNTS = [
    (32, "PRelu(a, b)", f"{X} float[8]"),
    (32, 'BitShift<direction="LEFT">(a, b)', "uint8[4,1] uint8[8]"),
    (96, "Sigmoid(a)", X),
    (96, "Softmax(a)", X),
    (96, "LogSoftmax(a)", X),
    (2048, "MatMul(a, b)", "float[2,4,8] float[2,8,16]"),
    (3072, "MatMul(a, b)", f"{X} float[3,8,16]"),
    (256, "MatMul(a, b)", "float[8] float[8,16]"),
    (64, "MatMul(a, b)", f"{X} float[8]"),
    (16, "MatMul(a, b)", "float[8] float[8]"),
    (1088, "Gemm(a, b, c)", f"{X} float[8,16] float[16]"),
    (1024, "Gemm(a, b)", f"{X} float[8,16]"),
    (1024, "Gemm<transA=1, transB=1, alpha=2.0>(a, b)", "float[8,4] float[16,8]"),
    (7776, "Conv(a, b, c)", f"{IMAGE} float[4,3,3,3] float[4]"),
    (1728, "ConvTranspose<strides=[2,2]>(a, b)", "float[1,3,4,4] float[3,2,3,3]"),
    (192, "MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)", IMAGE),
    (432, "AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(a)", IMAGE),
    (192, "GlobalAveragePool(a)", IMAGE),
    (192, "GlobalMaxPool(a)", IMAGE),
    (384, "BatchNormalization(a, b, b, b, b)", f"{IMAGE} float[3]"),
    (192, "LayerNormalization(a, b)", f"{X} float[8]"),
    (1152, "GroupNormalization<num_groups=3>(a, b, b)", f"{IMAGE} float[3]"),
    (1152, "InstanceNormalization(a, b, b)", f"{IMAGE} float[3]"),
    (30720, *recurrent("LSTM", 4)),
    (23040, *recurrent("GRU", 3)),
    (7680, *recurrent("RNN", 1)),
    (61440, *recurrent("LSTM", 4, directions=2)),
    (32, "Cast<to=10>(a)", X),
    (32, "CastLike(a, b)", f"{X} int8[1]"),
    (64, "Concat<axis=0>(a, a)", X),
    (3, "Constant<value_ints=[1,2,3]>()", X),
    (32, "ConstantOfShape(s)", X, ints(s=[4, 8])),
    (64, "Expand(a, s)", X, ints(s=[2, 1, 1])),
    (16, "Gather(a, b)", f"{X} int64[2]"),
    (16, "GatherElements(a, b)", f"{X} int64[2,8]"),
    (16, "GatherND(a, b)", f"{X} int64[2,1]"),
    (20, "OneHot(a, d, b)", "int64[4] float[2]", ints(d=[5])),
    (40, "Pad(a, p)", X, ints(p=[0, 1, 0, 1])),
    (32, "ScatterElements(a, b, c)", f"{X} int64[1,8] float[1,8]"),
    (32, "ScatterND(a, b, c)", f"{X} int64[1,1] float[1,8]"),
    (8, "Slice(a, s, e)", X, ints(s=[0], e=[1])),
    (32, "y, z = Split<num_outputs=2>(a)", X),
    (96, "Tile(a, r)", X, ints(r=[3, 1])),
    (3, "Reshape(a, s)", X, ints(s=[2, 2, 8])),
    (1, "Squeeze(a)", "float[1,8]"),
    (3, "Unsqueeze(a, s)", X, ints(s=[0])),
    (2, "Shape(a)", X),
    (0, "Identity(a)", X),
    # The extensions.
    (32, "Where(a, b, b)", f"bool[8] {X}"),
    (32, "CumSum(a, b)", f"{X} int64"),
    (768, "Resize(a, , , s)", IMAGE, ints(s=[1, 3, 16, 16])),
    (192, "SpaceToDepth<blocksize=2>(a)", IMAGE),
    (32, "QuantizeLinear(a, b)", f"{X} float"),
    (32, "DequantizeLinear(a, b)", "int8[4,8] float"),
    (32, "y, s, z = DynamicQuantizeLinear(a)", X),
    (64, "Max(a, a, a)", X),
    (96, "Mean(a, a, a)", X),
    (128, "RMSNormalization(a, b)", f"{X} float[8]"),
    (256, "RotaryEmbedding(a, b, b)", "float[1,2,4,8] float[1,4,4]"),
    (1024, 'Einsum<equation="ik,kj->ij">(a, b)', f"{X} float[8,16]"),
    (32, 'Einsum<equation="ij->i">(a)', X),
    (1024, "MatMulInteger(a, b, c, c)", "uint8[4,8] uint8[8,16] uint8"),
    (7776, "ConvInteger(a, b, c, c)", "uint8[1,3,8,8] uint8[4,3,3,3] uint8"),
    (0, "Size(a)", X),
    (0, "Dropout(a)", X),
    (0, "SplitToSequence(a)", X),
    (32, "NonZero(a)", X),
    (32, "RandomNormalLike(a)", X),
    (256 * (64 + 4), "Attention(a, b, c)", QKV),
    (256 * (64 + 5), "Attention(a, b, c, d)", f"{QKV} bool[8,8]"),
    (12, "NegativeLogLikelihoodLoss(a, b)", f"{X} int64[4]"),
    (96 + 12, "SoftmaxCrossEntropyLoss(a, b)", f"{X} int64[4]"),
    (32, "com.microsoft.Gelu(a)", X),
    (64, "com.microsoft.FastGelu(a, b)", f"{X} float[8]"),
    (64, "com.microsoft.BiasGelu(a, b)", f"{X} float[8]"),
    (160, "com.microsoft.QuickGelu(a)", X),
    (224, "com.microsoft.SkipLayerNormalization(a, a, b)", "float[1,4,8] float[8]"),
    (1152, 'com.microsoft.FusedGemm<activation="Relu">(a, b, c)', f"{X} float[8,16] float[16]"),
    (
        2048 + 128 + 256,
        "com.microsoft.FusedMatMul<alpha=0.5, transB=1>(a, b)",
        "float[2,4,8] float[2,16,8]",
    ),
    (
        4096,
        "com.microsoft.MatMulNBits<K=64, N=16, bits=4, block_size=32>(a, b, c)",
        "float[1,2,64] uint8[16,2,16] float[32]",
    ),
]

# FLOPs, bytes, and then as above.
KERNEL_COUNTS = [
    (
        2 * 4 * 8 * 16 + 2 * 64,
        32 + 128 + 64 + 3 * (4 + 1),
        "QLinearMatMul(a, c, d, b, c, d, c, d)",
        "uint8[4,8] uint8[8,16] float uint8",
    ),
    (
        2 * 144 * 27 + 2 * 144,
        192 + 108 + 144 + 3 * (4 + 1),
        "QLinearConv(a, c, d, b, c, d, c, d)",
        "uint8[1,3,8,8] uint8[4,3,3,3] float uint8",
    ),
    (544, 256, 'Gelu<approximate="tanh">(a)', X),
    (352, 256, "Swish(a)", X),
    (64, 264, "Clip(a, b, b)", f"{X} float"),
    (1024, 896, "Gemm(a, b)", f"{X} float[8,16]"),
    (1088, 960, "Gemm(a, b, c)", f"{X} float[8,16] float[16]"),
    (1152, 960, "Gemm<alpha=2.0>(a, b, c)", f"{X} float[8,16] float[16]"),
    (0, 288, "Gather(a, b)", "float[100,8] int64[4]"),
    (456, 164, "SoftmaxCrossEntropyLoss(a, b)", f"{X} int64[4]"),
    (20224, 6144, "Attention(a, b, c)", QKV),
    (128, 288, "SimplifiedLayerNormalization(a, b)", f"{X} float[8]"),
    (
        2048,
        (64 + 256 + 128) * 4,
        "com.microsoft.FusedMatMul<transA=1, transBatchA=1>(a, b)",
        "float[8,2,4] float[2,8,16]",
    ),
    (
        20224,
        8192,
        "com.microsoft.MultiHeadAttention<num_heads=4>(a, b, c)",
        "float[1,8,64] float[1,8,64] float[1,8,64]",
    ),
    (
        6144,
        1280,
        "com.microsoft.MatMulNBits<K=64, N=16, bits=4, block_size=32>(a, b, c)",
        "float[1,2,64] uint8[16,2,16] float[32]",
    ),
    (
        5120,
        1216,
        "com.microsoft.MatMulBnb4<K=64, N=16, block_size=64, quant_type=1>(a, b, c)",
        "float[1,2,64] uint8[512] float[16]",
    ),
]


@pytest.mark.parametrize(
    ("operators", "operands", "inputs"),
    [(UNARY, "a", X), (BINARY, "a, b", "float[4,1] float[8]")],
    ids=["unary", "binary"],
)
def test_onnx_counts_one_for_each_element(model_file, operators, operands, inputs):
    nodes = "\n".join(f"{op.lower()} = {op}({operands})" for op in operators.split())
    model = model_file(single(f"{nodes}\ny = Identity(a)", inputs))
    report = cost_json(model, "--count", "onnx")
    found = {node["op"]: node["flops"] for node in report["nodes"][:-1]}
    assert found == dict.fromkeys(operators.split(), 32)


@pytest.mark.parametrize("case", ONNX_COUNTS, ids=lambda case: case[1])
def test_onnx_count(model_file, case):
    flops, *node = case
    total = cost_json(model_file(single(*node)), "--count", "onnx")["total"]
    assert (total["flops"], total["uncounted"]) == (flops, 0)


@pytest.mark.parametrize("case", KERNEL_COUNTS, ids=lambda case: case[2])
def test_kernel_count(model_file, case):
    flops, moved, *node = case
    total = cost_json(model_file(single(*node)))["total"]
    assert (total["flops"], total["bytes"], total["uncounted"]) == (flops, moved, 0)


@pytest.mark.parametrize("count", ["kernel", "onnx"])
@pytest.mark.parametrize("node", ["other.Relu(a)", "Det(a)", "t = other.F(a)\ny = Slice(t, s, s)"])
def test_an_unknown_is_not_zero(model_file, node, count):
    report = cost_json(model_file(single(node, "float[4,4]", ints(s=[1]))), "--count", count)
    assert [node["flops"] for node in report["nodes"]] == [None] * len(report["nodes"])
    assert report["total"]["uncounted"] == len(report["nodes"])


@pytest.mark.parametrize("count", ["kernel", "onnx"])
def test_overflow_names_the_node(model_file, count):
    model = model_file(single("huge = MatMul(a, a)\ny = Relu(huge)", f"float[{2**22},{2**22}]"))
    result = run("cost", model, "--count", count)
    assert (result.returncode, result.stdout) == (1, "")
    assert "overflow" in result.stderr
    assert "'huge'" in result.stderr


def attention_block(scale_scores):
    """Returns Softmax((Q cq) @ (K^T ck)) @ V, or the same with one scale on the scores."""
    scores = (
        "raw = MatMul(q, kt)\nscores = Mul(raw, c)"
        if scale_scores
        else "qs = Mul(q, c)\nks = Mul(kt, c)\nscores = MatMul(qs, ks)"
    )
    return f"""g (float[b,s,d] q, float[b,s,d] k, float[b,s,d] v) => (y) <float c = {{0.35}}> {{
        kt = Transpose<perm=[0,2,1]>(k)
        {scores}
        weights = Softmax(scores)
        y = MatMul(weights, v)
    }}"""


def test_the_attention_block(model_file):
    models = [model_file(attention_block(scale_scores)) for scale_scores in (False, True)]

    def totals(*options):
        return [cost_json(model, "--count", "onnx", *options)["total"]["flops"] for model in models]

    sizes = ["--dim", "b=2", "--dim", "d=64", "--dim"]
    assert totals(*sizes, "s=64") == [2_146_304, 2_138_112]
    assert totals(*sizes, "s=256") == [34_045_952, 34_111_488]

    before, after = totals()
    for b, s, d in itertools.product([1, 3], [0, 64, 128], [5, 64]):
        assert eval(f"{before} - ({after})", {"b": b, "s": s, "d": d}) == b * s * (2 * d - s)


def test_weights_in_constant_nodes_are_parameters(model_file):
    weights = ", ".join(["0.5"] * 128)
    nodes = f"""w = Constant<value = float[8,16] {{{weights}}}>()
        two = Constant<value_float = 2.0>()
        p = MatMul(a, w)
        y = Mul(p, two)"""
    assert cost_json(model_file(single(nodes, X)))["parameter_bytes"] == 512


def test_a_local_function_costs_its_body(model_file):
    model = model_file(
        single("other.Gate(a)", X)
        + """<domain: "other", opset_import: ["" : 24]>
        Gate (x) => (y) { s = Sigmoid(x) y = Mul(x, s) }"""
    )
    assert cost_json(model, "--count", "onnx")["total"]["flops"] == 96 + 32
    total = cost_json(model)["total"]
    assert (total["flops"], total["bytes"], total["overhead_ns"]) == (352, 640, 100)
    assert math.isclose(total["time_ns"], 164)
