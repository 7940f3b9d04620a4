"""Whatever runs as the original runs as the fused model, with its result.

That holds too where the model, or its caller, does not keep to what the model declares.
"""

import json
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

from fusing import assert_match, check_model, fuse
from kernel_support import LEVELS, build, eager_target, kernel_nodes, without_original_nodes
from support import cost_json, output, parse_model, save_model

pytestmark = pytest.mark.usefixtures("quiet_runtime")

FAR = 2**63 - 1
CHAIN = "a = Add(p, p)  c = Tanh(a)  y = Mul(c, p)"


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def load(path, library=None, level=LEVELS.ORT_DISABLE_ALL, weights=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    for name, value in (weights or {}).items():
        options.add_initializer(name, value)
    if library:
        options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(path, options)


class Pair:
    """A model, fused for each built-in way of writing it."""

    def __init__(self, model, folder, opset=19):
        self.original = save_model(folder, model, opset=opset)
        self.plain = [
            fuse(self.original, folder / f"{target}.onnx", "--target", target)
            for target in ("cpu", "onnx", "ort")
        ]
        options = "--target", eager_target(folder), "--strategy", "all"
        self.generated, self.library = build(self.original, folder, *options)
        self.kernels = kernel_nodes(self.generated)

    def check(self, *feeds, compare=assert_match, **options):
        """Returns the original's last results."""
        original = load(self.original, **options)
        fused = [load(path, **options) for path in [*self.plain, self.generated]]
        fused.append(load(self.generated, self.library, **options))
        for feed in feeds:
            expected = original.run(None, feed)
            for session in fused:
                compare(session.run(None, feed), expected)
        return expected

    def kernels_alone(self):
        return load(without_original_nodes(self.generated).SerializeToString(), self.library)


def assert_same_bits(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert repr(a.tolist()) == repr(b.tolist())


# ---- Sizes on which the runtime departs from the specification ----------------------------------


@pytest.mark.parametrize(
    ("node", "shape", "expected"),
    [
        ("MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)", (1, 8, 1, 200), [1, 8, 1, 100]),
        (
            'MaxPool<kernel_shape=[3,3], dilations=[2,2], auto_pad="SAME_UPPER">(x)',
            (1, 8, 9, 10),
            [1, 8, 7, 8],
        ),
        ("Slice(x, from, to, axis, back)", (1, 8, 30, 64), [1, 8, 4, 64]),
    ],
    ids=["window_larger_than_the_image", "same_with_dilations", "backwards_to_the_largest_end"],
)
def test_a_size_is_the_runtimes(node, shape, expected, tmp_path):
    text = f"""g (float[1, 8, h, w] x) => (int64[4] z, float[1, 8, ?, ?] y)
        <int64[1] from = {{3}}, int64[1] to = {{{FAR}}}, int64[1] axis = {{2}},
         int64[1] back = {{-1}}> {{ p = {node}  {CHAIN}  z = Shape(a) }}"""
    pair = Pair(text, tmp_path)
    z, y = pair.check({"x": floats(*shape)})

    assert z.tolist() == list(y.shape) == expected
    assert pair.kernels
    assert_match(pair.kernels_alone().run(None, {"x": floats(*shape)}), [z, y])


def test_a_zero_in_the_target_of_a_reshape_copies(tmp_path):
    text = f"""g (float[n, m, k] x) => (y) <int64[3] order = {{2, 0, 1}}> {{
        sizes = Shape(x)  target = Gather(sizes, order)  q = Neg(x)  p = Reshape(q, target)
        {CHAIN} }}"""
    pair = Pair(text, tmp_path)
    (y,) = pair.check({"x": floats(2, 3, 4)}, {"x": floats(0, 3, 0)})

    assert y.shape == (0, 3, 3)
    assert pair.kernels


def test_a_slope_may_have_more_axes_than_its_input(model_file, tmp_path):
    original = model_file(f"""g (float[n] x, float[m, k] slope) => (y, z) {{
        p = PRelu(x, slope)  {CHAIN}  z = Shape(a) }}""")
    feed = {"x": floats(1), "slope": floats(3, 2)}
    y, z = load(fuse(original, tmp_path / "fused.onnx")).run(None, feed)

    assert cost_json(original)["nodes"][0]["outputs"][0]["shape"] is None
    assert z.tolist() == [3, 2]
    assert_match([y, z], load(original).run(None, feed))


def test_a_size_that_f32_rounds(tmp_path):
    text = """g (bool[n] x) => (z) <float third = {0.33333334}> {
        a = Not(x)  b = And(a, x)  c = Xor(b, x)  sizes = Shape(b)  real = Cast<to = 1>(sizes)
        scaled = Mul(real, third)  whole = Floor(scaled)  z = Cast<to = 7>(whole) }"""
    size = 3 * 2**23 - 1
    (z,) = Pair(text, tmp_path).check({"x": np.zeros(size, bool)})

    assert z.tolist() != [size // 3]


# ---- Annotations --------------------------------------------------------------------------------

RESHAPED = """g (float[n, m] x, int64[2] s) => (float[?, ?] y, z) <float[2, 33] p> {{
    p = Reshape(x, s)  {} }}"""


def test_a_stale_annotation_is_no_constant_of_a_kernel(tmp_path):
    pair = Pair(RESHAPED.format(f"{CHAIN} z = Identity(s)"), tmp_path)
    feed = {"x": floats(4, 33), "s": np.array([4, 33])}
    y, z = pair.check(feed)

    assert y.shape == (4, 33)
    assert_match(pair.kernels_alone().run(None, feed), [y, z])


@pytest.mark.parametrize(
    "nodes",
    [
        f"{CHAIN} z = Shape(a)",
        f"{CHAIN} wide = Constant<value_ints = [2, 33]>() z = Expand(y, wide)",
        f"""{CHAIN} from = Constant<value_ints = [0]>() to = Constant<value_ints = [2]>()
        z = Slice(y, from, to)""",
        f"""{CHAIN} count = Size(a) all = Constant<value_int = 66>() same = Equal(count, all)
        z = If(same) <then_branch = t () => (float[?, ?] u) {{ u = Neg(x) }},
                      else_branch = e () => (float[?, ?] v) {{ v = Abs(x) }}>""",
    ],
    ids=["fold", "expand", "slice", "branch"],
)
def test_a_stale_annotation_proves_nothing(nodes, tmp_path):
    shapes = [(2, 33), (1, 33)] + [(5, 33)] * ("Expand" not in nodes)
    feeds = [{"x": floats(*shape), "s": np.array(shape)} for shape in shapes]
    Pair(RESHAPED.format(nodes), tmp_path).check(*feeds)


def test_an_annotation_does_not_stand_in_for_the_bounds_of_a_slice(tmp_path):
    text = f"""g (float[8, 64] x, int64[1] to) => (y) <int64[1] from = {{0}}, float[4, 64] p> {{
        q = Neg(x)  p = Slice(q, from, to)  {CHAIN} }}"""
    (y,) = Pair(text, tmp_path).check({"x": floats(8, 64), "to": np.array([7])})

    assert y.shape == (7, 64)


def test_the_annotation_of_an_unknown_operator_may_be_stale(tmp_path):
    text = f"""<ir_version: 9, opset_import: ["": 19, "com.microsoft": 1]>
        g (float[n, n] x) => (y, z) <float[3, 3] p> {{
        p = com.microsoft.Inverse(x)  {CHAIN}  z = Shape(c) }}"""
    pair = Pair(text, tmp_path)
    _, z = pair.check({"x": floats(3, 3)}, {"x": floats(5, 5)})

    assert z.tolist() == [5, 5]
    assert pair.kernels


def test_the_runtime_is_not_left_to_believe_a_wrong_shape_of_a_kernel(tmp_path):
    text = f"""g (float[n, 64] p, float[64, 8] w) => (z) <float[n, 32] y> {{
        {CHAIN}  z = MatMul(y, w) }}"""
    original = save_model(tmp_path, text)
    fused, library = build(original, tmp_path)
    feed = {"p": floats(3, 64), "w": floats(64, 8)}

    assert kernel_nodes(fused)
    assert_match(load(fused, library).run(None, feed), load(original).run(None, feed))


# ---- Names of sizes -----------------------------------------------------------------------------


@pytest.mark.parametrize(
    "nodes",
    [
        f"p = Add(x, r)  {CHAIN}  z = Shape(a)",
        f"sizes = Shape(r)  p = Expand(x, sizes)  {CHAIN}  z = Identity(sizes)",
        f"p = Neg(x)  {CHAIN}  inner = IsNaN(r)  outer = Not(inner)  z = Shape(inner)",
        f"p = Neg(x)  {CHAIN}  own = Shape(x)  other = Shape(r)  z = Equal(own, other)",
        "q = MatMul(x, w)  y = Add(q, r)  z = Shape(q)",
        f"""q = Neg(x)  rows = Shape<end = 1>(r)  rest = Constant<value_ints = [-1]>()
        target = Concat<axis = 0>(rows, rest)  p = Reshape(q, target)  {CHAIN}  z = Neg(r)""",
    ],
    ids=["broadcast", "expand", "apart", "compared", "residual", "reshape"],
)
def test_inputs_that_share_a_name_need_not_agree(nodes, tmp_path):
    text = f"g (float[n, 64] x, float[n, 64] r, float[64, 64] w) => (y, z) {{ {nodes} }}"
    rows = [(4, 4), (1, 4), (4, 1), (4, 4)]
    feeds = [{"x": floats(a, 64), "r": floats(b, 64), "w": floats(64, 64)} for a, b in rows]
    Pair(text, tmp_path).check(*feeds)


def test_a_size_need_not_be_the_sum_that_it_is_named(tmp_path):
    model = parse_model(f"""g (float[past] x, float[new] r, float[total] p) => (y, z) {{
        {CHAIN}  z = Shape(a) }}""")
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "past + new"
    _, z = Pair(model, tmp_path).check({"x": floats(2), "r": floats(3), "p": floats(9)})

    assert z.tolist() == [9]


def test_a_scalar_input_may_be_given_axes(tmp_path):
    pair = Pair(f"g (float[64] x, float k) => (y) {{ p = Mul(x, k)  {CHAIN} }}", tmp_path)
    (y,) = pair.check({"x": floats(64), "k": floats(3, 1)})

    assert y.shape == (3, 64)


SUM = f"g (float[n, 64] x, float[n, 64] r) => (float[?, 64] y) {{ p = Add(x, r)  {CHAIN} }}"


def test_the_original_nodes_run_only_when_they_have_to(tmp_path):
    pair = Pair(SUM, tmp_path)
    bare, feed = pair.kernels_alone(), {"x": floats(4, 64), "r": floats(4, 64)}

    assert_match(bare.run(None, feed), pair.check(feed))
    with pytest.raises(Exception, match="do not fit those that the model declares"):
        bare.run(None, {**feed, "x": floats(1, 64)})
    with pytest.raises(Exception, match="while running Add node"):
        load(pair.generated, pair.library).run(None, {**feed, "x": floats(3, 64)})
    check_model(pair.generated)


def test_runs_that_overlap_can_all_fall_back(tmp_path):
    pair = Pair(SUM, tmp_path)
    feed = {"x": floats(1, 64), "r": floats(4, 64)}
    session, found = load(pair.generated, pair.library), []
    threads = [
        threading.Thread(target=lambda: found.append(session.run(None, feed))) for _ in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert_match(found, [pair.check(feed)] * len(threads))


def test_a_loss_may_have_fewer_labels_than_rows(tmp_path):
    text = """g (float[n, 16] x, int64[m] labels) => (y, z) {
        a = Tanh(x)  z = Shape(a)  b = LogSoftmax(a)  y = NegativeLogLikelihoodLoss(b, labels) }"""
    _, z = Pair(text, tmp_path).check({"x": floats(5, 16), "labels": np.array([1, 2])})

    assert z.tolist() == [5, 16]


# ---- Weights that the session replaces ----------------------------------------------------------


@pytest.mark.parametrize(
    ("stored", "nodes", "given"),
    [
        ("float[1] w = {2}", "a = Mul(x, w)  b = Add(a, x)  y = Tanh(b)", np.float32([-5])),
        ("float[1] w = {2}", "a = Abs(x)  b = Pow(a, w)  y = Tanh(b)", np.float32([0.3])),
        ("float[1] w = {2}", "v = Neg(w)  a = Mul(x, v)  y = Tanh(a)", np.float32([-5])),
        (
            "float[2, 1] v = {1, 1}, float[2, 1] w = {1, 1}",
            "a = Mul(x, v)  b = Mul(x, w)  y = Sub(a, b)",
            np.float32([[3], [4]]),
        ),
        (
            "int64[1] v = {0}, int64[1] w = {0}",
            "a = Gather(x, v)  b = Gather(x, w)  y = Sub(a, b)",
            np.int64([1]),
        ),
    ],
    ids=["factor", "exponent", "folded", "equal_to_another", "index"],
)
@pytest.mark.parametrize("level", [LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL], ids=["as", "on"])
def test_a_session_may_replace_a_weight(stored, nodes, given, level, tmp_path):
    pair = Pair(f"g (float[2, 256] x) => (y) <{stored}> {{ {nodes} }}", tmp_path)
    feed, weights = {"x": floats(2, 256)}, {"w": onnxruntime.OrtValue.ortvalue_from_numpy(given)}
    (replaced,) = pair.check(feed, level=level, weights=weights)
    (usual,) = pair.check(feed, level=level)

    assert pair.kernels
    # The runtime's own optimiser folds with the stored values.
    is_folded = "Neg(w)" in nodes and level == LEVELS.ORT_ENABLE_ALL
    assert np.array_equal(replaced, usual) == is_folded


# ---- Values at the edges ------------------------------------------------------------------------


def test_where_keeps_the_zeros_that_the_runtime_does(tmp_path):
    shapes = {"full": "n, m", "rows": "n, 1", "one": "1", "unit": "1, 1"}
    inputs = [f"bool[{dims}] c_{name}, float[{dims}] x_{name}" for name, dims in shapes.items()]
    picks = [(c, a, b) for c in shapes for a in shapes for b in shapes]
    nodes = [f"{c}_{a}_{b} = Where(c_{c}, x_{a}, x_{b})" for c, a, b in picks]
    outputs = ", ".join(map("_".join, picks))
    pair = Pair(f"g ({', '.join(inputs)}) => ({outputs}) {{ {' '.join(nodes)} }}", tmp_path)
    feeds = [
        {f"c_{name}": np.full(shape, test) for name, shape in sizes.items()}
        | {f"x_{name}": np.full(shape, -0.0, np.float32) for name, shape in sizes.items()}
        for n, m in [(3, 20), (3, 1), (1, 20), (1, 1)]
        for sizes in [{"full": (n, m), "rows": (n, 1), "one": (1,), "unit": (1, 1)}]
        for test in (True, False)
    ]

    assert pair.kernels
    pair.check(*feeds, compare=assert_same_bits)


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
def test_a_nan_in_a_row_has_the_effect_that_it_has_in_the_runtime(operator, tmp_path):
    text = f"g (float[40, 40] x) => (y) {{ a = Neg(x)  b = {operator}<axes = [1]>(a)  y = Abs(b) }}"
    x = floats(40, 40)
    np.fill_diagonal(x, np.nan)
    pair = Pair(text, tmp_path, opset=17)

    assert len(pair.kernels) == 1
    pair.check({"x": x}, compare=assert_same_bits)


def test_a_sum_of_constants_rounds_as_in_the_runtime(tmp_path):
    terms = ", ".join(["1e8", *["1"] * 30, "-1e8"])
    text = f"g () => (y) {{ k = Constant<value = float[32] {{{terms}}}>()  y = ReduceSum(k) }}"
    Pair(text, tmp_path).check({}, compare=assert_same_bits)


def test_the_tail_of_a_silu_that_divides_is_kept(tmp_path):
    text = """g (float[64] x) => (y) <float one = {1}> {
        a = Neg(x)  b = Exp(a)  c = Add(b, one)  y = Div(x, c) }"""
    (y,) = Pair(text, tmp_path).check({"x": np.full(64, -30, np.float32)})

    assert (y < 0).all()


def test_a_row_with_an_infinity_less_its_log_sum_exp(tmp_path):
    x = floats(4, 64)
    x[:, 3] = np.inf
    text = "g (float[4, 64] x) => (y) { total = ReduceLogSumExp<axes = [1]>(x)  y = Sub(x, total) }"
    (y,) = Pair(text, tmp_path, opset=17).check({"x": x})

    assert (y[:, 0] == -np.inf).all()


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize("last", ["y = Identity(s)", "e = Softmax(s)  y = MatMul(e, v)"])
def test_a_scale_still_keeps_a_product_finite(last, opset, tmp_path):
    text = f"""g (float[1, 1, 8, 64] q, float[1, 1, 8, 64] k, float[1, 1, 8, 64] v) => (y)
        <float small = {{0.01}}> {{
        t = Transpose<perm = [0, 1, 3, 2]>(k)  a = Mul(q, small)  b = Mul(t, small)
        s = MatMul(a, b)  {last} }}"""
    large = floats(1, 1, 8, 64) * np.float32(1e19)
    (y,) = Pair(text, tmp_path, opset).check({"q": large, "k": large, "v": floats(1, 1, 8, 64)})

    assert np.isfinite(y).all()


def test_padding_still_meets_weights_that_are_not_finite(tmp_path):
    text = """g (float[1, 1, 6] x) => (y)
        <int64[6] pads = {0, 0, 1, 0, 0, 1}, float[1, 1, 3] w = {inf, 1, 1}> {
        p = Pad(x, pads)  y = ConvTranspose<pads = [1, 1]>(p, w) }"""
    (y,) = Pair(text, tmp_path).check({"x": floats(1, 1, 6)})

    assert np.isnan(y).any()


# ---- Attributes ---------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("attributes", "is_generated", "is_counted"),
    [
        ("scale = 0.25", True, True),
        ("is_causal = 1", True, True),
        ("right_window_size = -1", True, True),
        ("right_window_size = 1", False, False),
        ("left_window_size = 1", False, True),
        ("softcap = 0.5", False, True),
        ("softmax_precision = 1", False, True),
        ("scale = 0.0", False, False),
    ],
)
def test_attention_is_generated_only_as_it_is(attributes, is_generated, is_counted, tmp_path):
    text = f"""g (float[1, 2, 48, 16] q, float[1, 2, 64, 16] k) => (y) {{
        y = Attention<{attributes}>(q, k, k) }}"""
    target = json.loads(output("targets", "ort"))
    target["kernels"]["generated_flash_attn"] = {"efficiency": 4}
    (tmp_path / "target.json").write_text(json.dumps(target))
    original = save_model(tmp_path, text, opset=25)
    fused, library = build(original, tmp_path, "--target", tmp_path / "target.json")
    feed = {"q": floats(1, 2, 48, 16), "k": floats(1, 2, 64, 16)}

    assert bool(kernel_nodes(fused)) == is_generated
    assert (cost_json(original)["total"]["uncounted"] == 0) == is_counted
    if is_generated:
        assert_match(load(fused, library).run(None, feed), load(original).run(None, feed))


# ---- The rest of the file -----------------------------------------------------------------------

PLAIN = f"g (float[8, 64] p) => (float[8, 64] y) {{ {CHAIN} }}"


def all_fused(model, folder):
    pair = Pair(model, folder)
    pair.check({"p": floats(8, 64)})
    assert pair.kernels
    return [onnx.load(path) for path in [*pair.plain, pair.generated]]


def defined_in(graph):
    results = {name for node in graph.node for name in node.output}
    return results | {value.name for value in [*graph.input, *graph.initializer]}


def store(graph, **weights):
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()
    )


@pytest.mark.parametrize("imported", ["", "ai.onnx"])
def test_the_default_domain_may_be_spelled_out(imported, tmp_path):
    model = parse_model(PLAIN, 19)
    model.opset_import[0].domain = imported
    for node in model.graph.node:
        node.domain = "ai.onnx"
    all_fused(model, tmp_path)


@pytest.mark.parametrize("norm", ["LayerNormalization", "SimplifiedLayerNormalization"])
def test_a_norm_of_the_runtimes_own_loads_inside_a_function(norm, tmp_path):
    text = f"g (float[8, 64] x, float[64] scale) => (y) {{ p = {norm}(x, scale)  {CHAIN} }}"
    pair = Pair(text, tmp_path, opset=14)
    pair.check({"x": floats(8, 64), "scale": floats(64)})

    assert norm in {
        node.op_type for each in onnx.load(pair.plain[0]).functions for node in each.node
    }


def test_quantisation_annotations_name_what_is_there(tmp_path):
    model = parse_model(PLAIN.replace("{ a", "{ zero = Constant<value_int = 0>()  a"), 19)
    store(model.graph, y_scale=0.1, a_scale=0.1)
    for tensor, named in [("y", ["y_scale", "zero"]), ("a", ["a_scale"])]:
        annotation = model.graph.quantization_annotation.add(tensor_name=tensor)
        for key, value in zip(["SCALE_TENSOR", "ZERO_POINT_TENSOR"], named, strict=False):
            annotation.quant_parameter_tensor_names.add(key=key, value=value)

    for fused in all_fused(model, tmp_path):
        graph = fused.graph
        assert graph.quantization_annotation[0] == model.graph.quantization_annotation[0]
        assert graph.output == model.graph.output
        for annotation in graph.quantization_annotation:
            named = {entry.value for entry in annotation.quant_parameter_tensor_names}
            assert named | {annotation.tensor_name} <= defined_in(graph)


def test_training_still_has_its_values_and_its_weights(tmp_path):
    model = parse_model(
        """g (float[8, 64] p) => (float[8, 64] y) {
        low = Relu(p)  q = Clip(low, floor, cap)  a = Add(q, q)  c = Tanh(a)  y = Mul(c, p) }""",
        19,
    )
    store(model.graph, floor=0, cap=6, rate=0.1)
    training = model.training_info.add()
    algorithm = (
        "step () => (float next) { mean = ReduceMean<keepdims = 0>(a) next = Mul(mean, rate) }"
    )
    training.algorithm.CopyFrom(onnx.parser.parse_graph(algorithm))
    training.update_binding.add(key="cap", value="next")

    for fused in all_fused(model, tmp_path):
        assert fused.training_info == model.training_info
        assert (fused.graph.input, fused.graph.output) == (model.graph.input, model.graph.output)
        assert {"a", "rate", "cap"} <= defined_in(fused.graph)
        assert any("cap" in node.input for node in fused.graph.node)


def test_sharding_specs_name_their_nodes_values(tmp_path):
    model = parse_model(
        """g (float[8, 64] p) => (float[8, 64] y) {
        first = Neg(p)  again = Neg(p)  a = Add(again, first)  c = Sigmoid(a)  y = Mul(c, a) }""",
        23,
    )
    model.configuration.add(name="pair", num_devices=2)
    for node in model.graph.node[2:]:
        placed = node.device_configurations.add(configuration_id="pair")
        for name in (node.input[0], node.output[0]):
            placed.sharding_spec.add(tensor_name=name, device=[0, 1])

    for fused in all_fused(model, tmp_path):
        nodes = [*fused.graph.node, *(node for each in fused.functions for node in each.node)]
        placed = [node for node in nodes if node.device_configurations]
        assert fused.configuration == model.configuration
        assert sorted(node.op_type for node in placed) == ["Add", "Mul", "Sigmoid"]
        for node in placed:
            specs = node.device_configurations[0].sharding_spec
            assert [spec.tensor_name for spec in specs] == [node.input[0], node.output[0]]
