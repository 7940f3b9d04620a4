"""What `fuse` keeps, drops and adds in an ONNX file."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from fusing import TARGETS, assert_costs_as_planned, assert_match, check_model, fuse
from support import EXAMPLE, REPOSITORY, cost_json, output, parse_model, plan_json, run, run_onnx
from text_models import LINEAR, save_text

CHAIN = "g (float[n, 4] x) => (float[n, 4] y) { a = Exp(x)  b = Neg(a)  y = Tanh(b) }"
X = {"x": np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)}
IMAGE = {"x": np.linspace(-2, 2, 32, dtype=np.float32).reshape(1, 2, 4, 4)}
CONV_WEIGHTS = """
    float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2] scale = {2, 3}, float[2] shift = {1, -1},
    float[2] mean = {0.5, 0}, float[2] variance = {1, 4}"""
every_target = pytest.mark.parametrize("target", TARGETS)


@pytest.fixture
def fused(model_file, tmp_path):
    """`fused(model, inputs, *options)` checks the result against the original, and loads it."""

    def make(model, inputs, *options, opset=17, target="cpu"):
        source = model_file(model, opset)
        out = fuse(source, tmp_path / "fused.onnx", "--target", target, *options)
        check_model(out, target)
        assert_match(run_onnx(out, inputs), run_onnx(source, inputs))
        return onnx.load(out)

    return make


def operators(model):
    return [(node.domain, node.op_type) for node in model.graph.node]


def imports(model):
    return {entry.domain: entry.version for entry in model.opset_import}


def names(items):
    return [item.name for item in items]


def test_a_fusion_is_a_function_with_the_original_nodes(fused):
    model = fused(CHAIN, X, opset=13)

    assert operators(model) == [("fuseplan", "generic")]
    assert [node.op_type for node in model.functions[0].node] == ["Exp", "Neg", "Tanh"]
    assert imports(model) == {"": 13, "fuseplan": 1}
    assert model.ir_version == 8
    assert model.graph.input == parse_model(CHAIN).graph.input
    assert model.graph.output == parse_model(CHAIN).graph.output


def test_a_model_with_nothing_to_fuse_keeps_its_bytes(model_file, tmp_path):
    source = model_file(CHAIN, 13)
    out = fuse(source, tmp_path / "out.onnx", "--strategy", "none")
    assert out.read_bytes() == source.read_bytes()


def test_equal_layers_share_a_function_and_others_do_not(fused):
    text = """g (float[3, 4] x) => (float[3, 4] y) {
        a1 = Exp(x)  b1 = LeakyRelu<alpha = 0.5>(a1)
        h1 = Hardmax(b1)  a2 = Exp(h1)  b2 = LeakyRelu<alpha = 0.5>(a2)
        h2 = Hardmax(b2)  a3 = Exp(h2)  y = LeakyRelu<alpha = 0.25>(a3) }"""
    source = parse_model(text)
    for number, node in enumerate(source.graph.node):
        node.name = node.doc_string = f"node {number}"
    model = fused(source, X)

    assert [name for domain, name in operators(model) if domain] == ["generic"] * 2 + ["generic_1"]
    assert names(model.functions) == ["generic", "generic_1"]


def other_values(graph):
    for node in graph.node:
        yield from node.output
        for attribute in node.attribute:
            yield from other_values(attribute.g)
    yield from names(graph.initializer)


@every_target
def test_l4_new_names_avoid_those_of_every_scope(fused, target):
    """The second model's subgraph owns each name that was made for the first."""
    text = """g (float[1, 2, height, 4] x, bool c) => (int64[4] s, float[1, 2, height, 4] z)
        <{weights}> {{
        p = Conv(x, w)  s = Shape(p)  y = BatchNormalization(p, scale, shift, mean, variance)
        z = If(c) <then_branch = t () => (float[1, 2, height, 4] u) {{ {owned} u = Neg(y) }},
                   else_branch = e () => (float[1, 2, height, 4] v) {{ v = Abs(y) }}> }}"""
    inputs = {**IMAGE, "c": np.array(True)}

    def new_names(owned):
        nodes = " ".join(f"{name} = Relu(y)" for name in owned)
        source = parse_model(text.format(weights=CONV_WEIGHTS, owned=nodes))
        values = list(other_values(fused(source, inputs, target=target).graph))
        assert len(values) == len(set(values))
        return set(values) - set(other_values(source.graph))

    first = new_names([])
    assert first
    assert len(new_names(first)) == len(first)


@every_target
def test_l6_a_shared_weight_stays_and_an_unused_one_goes(fused, target):
    text = f"""g (float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y, float[1, 2, 4, 4] z)
        <{CONV_WEIGHTS}, float[1] unused = {{7}}> {{
        p = Conv(x, w)  y = BatchNormalization(p, scale, shift, mean, variance)
        r = Relu(x)  z = Conv(r, w) }}"""
    model = fused(text, IMAGE, target=target)
    weights = {weight.name: numpy_helper.to_array(weight) for weight in model.graph.initializer}

    assert weights["w"].ravel().tolist() == [1, 2, 3, 4]
    assert set(weights) <= {name for node in model.graph.node for name in node.input}


def test_l5_an_overridable_weight_stays_one(fused):
    text = """g (float[n, 4] x, float[4] b, float[1] idle) => (float[n, 4] y)
        <float[4] b = {1, 2, 3, 4}, float[1] idle = {0}> { a = Add(x, b)  y = Tanh(a) }"""
    fused(text, {**X, "b": np.zeros(4, np.float32)})
    model = fused(text, X)
    assert names(model.graph.input) == ["x", "b", "idle"]
    assert names(model.graph.initializer) == ["b", "idle"]


def test_the_value_info_of_a_vanished_value_goes(fused):
    text = "g (float[3, 4] x) => (float[3, 4] y) { a = Exp(x)  b = Neg(a)  y = Hardmax(b) }"
    source = onnx.shape_inference.infer_shapes(parse_model(text))
    assert names(source.graph.value_info) == ["a", "b"]
    assert names(fused(source, X).graph.value_info) == ["b"]


@every_target
def test_l25_no_operator_is_newer_than_the_opset(fused, target):
    text = """g (float[n, 4] x) => (float[n, 4] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
        d = Div(x, root)  e = Erf(d)  a = Add(e, one)  m = Mul(x, a)  y = Mul(m, half) }"""
    model = fused(text, X, opset=13, target=target)

    assert imports(model)[""] == 13
    assert ("", "Gelu") not in operators(model)
    assert {domain for domain, _ in operators(model)} <= set(imports(model))
    assert model.ir_version == (8 if model.functions else 7)


OLD = """<ir_version: 3, opset_import: ["" : 8]>
    g (float[n, 4] x, bool c, float[4] b, float[1] idle) => (float[n, 4] y, float[4] z)
    <float[4] b = {1, 2, 3, 4}, float[1] idle = {0}> {
    a = Add(x, b)  y = Tanh(a)
    z = If(c) <then_branch = t (float[4] k) => (float[4] u) <float[4] k = {1, 1, 1, 1}>
                   { u = Add(b, k) },
               else_branch = e () => (float[4] v) { v = Abs(b) }> }"""


def test_l25_initializers_leave_the_inputs_when_ir_3_is_raised(fused):
    model = fused(OLD, {**X, "c": np.array(True)})
    branch = next(node for node in model.graph.node if node.op_type == "If").attribute[0].g

    assert model.ir_version == 8
    assert names(model.graph.input) == ["x", "c"]
    assert (names(branch.input), names(branch.initializer)) == ([], ["k"])


def test_l25_ir_3_stays_when_nothing_needs_more(fused):
    model = fused(OLD, {**X, "c": np.array(True)}, "--strategy", "none")
    assert model.ir_version == 3
    assert names(model.graph.input) == ["x", "c", "b"]


def test_l28_nodes_come_out_sorted_and_an_omitted_input_keeps_its_place(model_file, tmp_path):
    source = model_file(
        'g (float[n, 4] x) => (float[n, 4] y) <float hi = {1}> { y = Clip(t, "", hi)  t = Relu(x) }'
    )
    for strategy in ("none", "optimal"):
        out = fuse(source, tmp_path / "out.onnx", "--strategy", strategy)
        check_model(out)
        assert_match(run_onnx(out, X), [np.clip(X["x"], 0, 1)])


def with_unknown_field(message, text):
    message.MergeFromString(bytes([0xBA, 0x3E, len(text)]) + text)  # field 999


def test_l29_what_fuseplan_does_not_change_survives(fused):
    text = """<ir_version: 10, opset_import: ["" : 17, "own" : 1], producer_name: "me",
        doc_string: "model", metadata_props: ["key" : "value"]>
        g (float[n, 4] x, bool c) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}> {
        a = Add(x, w)  b = Relu(a)  t = own.Twice(b)
        y = If(c) <then_branch = t () => (float[n, 4] u) { e = Exp(t)  u = Neg(e) },
                   else_branch = e () => (float[n, 4] v) { v = Abs(t) }> }
        <domain: "own", opset_import: ["" : 17]> Twice (p) => (q) { q = Add(p, p) }
        <domain: "own", opset_import: ["" : 17]> Unused (p) => (q) { q = Neg(p) }"""
    source = parse_model(text)
    graph = source.graph
    graph.doc_string = graph.node[2].doc_string = "kept"
    graph.node[2].metadata_props.add(key="line", value="7")
    marked = [source, graph, graph.initializer[0], graph.input[0], source.functions[0], *graph.node]
    marked += [graph.node[3].attribute[0], graph.node[3].attribute[0].g]
    for number, message in enumerate(marked):
        with_unknown_field(message, b"mark %02d" % number)
    model = fused(source, {**X, "c": np.array(True)}, "--ban", "t", "--ban", "y")
    written = model.SerializeToString()

    assert [written.count(b"mark %02d" % number) for number in range(len(marked))] == [1] * 11
    assert list(model.graph.node[1:]) == list(graph.node[2:])
    assert list(model.functions[:2]) == list(source.functions)
    assert model.graph.initializer == graph.initializer
    assert (model.doc_string, model.graph.doc_string) == ("model", "kept")
    assert (model.producer_name, model.metadata_props) == ("me", source.metadata_props)


@every_target
def test_a_subgraph_still_finds_a_value_that_was_merged_away(fused, target):
    text = """g (float[n, 4] x, bool c) => (float[n, 4] y) {
        a = Exp(x)  twin = Exp(x)  copy = Identity(twin)  b = Neg(a)
        y = If(c) <then_branch = t () => (float[n, 4] u) { u = Add(copy, b) },
                   else_branch = e () => (float[n, 4] v) { v = Abs(twin) }> }"""
    for condition in (True, False):
        fused(text, {**X, "c": np.array(condition)}, target=target)


@pytest.mark.parametrize("reader", ["Mul(x, three)", "Mul(y, three)"])
def test_a_merged_result_of_a_kept_node_has_one_name(fused, reader):
    text = f"""g (float[n, 4] x, bool c) => (float[n, 4] y, float[n, 4] z)
        <float[2] pair = {{2, 3}}, float[1] twin = {{2}}> {{
        a = Add(x, twin)  two, three = Split(pair)
        y = If(c) <then_branch = t () => (float[n, 4] u) {{ u = Add(a, two) }},
                   else_branch = e () => (float[n, 4] v) {{ v = Abs(a) }}>
        z = {reader} }}"""
    fused(text, {**X, "c": np.array(True)})


SQUEEZE_IF_ONE = """y = If(is_one) <
    then_branch = t () => (u) { u = Squeeze(r, axis) }, else_branch = e () => (v) { v = Neg(r) }>"""


@pytest.mark.parametrize(
    "choice",
    [
        SQUEEZE_IF_ONE,
        f"""y = If(c) <else_branch = f () => (w) {{ w = Abs(r) }},
            then_branch = s () => (z) {{ {SQUEEZE_IF_ONE.replace("y =", "z =")} }}>""",
    ],
    ids=["outermost", "nested"],
)
def test_folding_does_not_expose_a_branch_that_cannot_run(model_file, tmp_path, choice):
    source = model_file(f"""g (float[3, 4] x, bool c) => (y)
        <int64[1] axis = {{1}}, int64[1] one = {{1}}> {{
        s = Shape(x)  size = Mul(s, one)  hidden = Abs(size)  r = Reshape(x, hidden)
        width = Gather(s, axis)  is_one = Equal(width, one)  {choice} }}""")
    inputs = {**X, "c": np.array(True)}
    assert_match(run_onnx(fuse(source, tmp_path / "out.onnx"), inputs), run_onnx(source, inputs))


@pytest.mark.parametrize("dtype", ["FLOAT16", "FLOAT", "DOUBLE", "INT8", "UINT16", "INT64", "BOOL"])
def test_a_folded_constant_keeps_its_elements(fused, dtype):
    numbers = [0, 1, 100, -0.0] + [2**-20, -0.333, np.inf, np.nan] * ("INT" not in dtype)
    values = np.array(numbers).astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, dtype)))
    name = dtype.lower()
    source = parse_model(f"g () => ({name}[{2 * len(values)}] y) {{ y = Concat<axis = 0>(k, k) }}")
    constant = helper.make_node("Constant", [], ["k"], value=numpy_helper.from_array(values))
    source.graph.node.insert(0, constant)
    model = fused(source, {})

    assert operators(model) == [("", "Identity")]
    assert model.graph.initializer[0].raw_data == 2 * values.tobytes()


def test_a_fused_softmax_is_priced_without_the_scale_before_it(model_file, tmp_path):
    source = model_file("""
        g (float[4, 4] q, float[4, 4] k) => (float[4, 4] y)
        <float a = {0.6}, float b = {0.7}, float c = {0.3}, float[1, 1] mask = {0.9}> {
            t = Transpose(k)  left = Mul(q, a)  right = Mul(t, b)  scores = MatMul(left, right)
            masked = Add(scores, mask)  scaled = Mul(masked, c)  y = Softmax(scaled)
        }""")
    pricing = ["--target", "h100"]
    kinds = {fusion["kind"] for fusion in plan_json(source, *pricing)["fusions"]}
    assert kinds == {"scale_scores", "masked_softmax"}
    assert_costs_as_planned(source, fuse(source, tmp_path / "out.onnx", *pricing), pricing)


def test_a_scale_folded_into_a_convolution_is_priced_as_no_bias(model_file, tmp_path):
    source = model_file("""
        g (float[3, 2, 5] x) => (float[3, 2, 5] y)
        <float[2, 2, 1] w = {1, 2, 3, 4}, float scale = {0.6}> {
            c = Conv(x, w)  y = Mul(c, scale)
        }""")
    pricing = ["--target", "h100"]
    assert [fusion["kind"] for fusion in plan_json(source, *pricing)["fusions"]] == ["conv_bn"]
    assert_costs_as_planned(source, fuse(source, tmp_path / "out.onnx", *pricing), pricing)


def test_a_size_that_is_a_number_costs_the_same_once_folded(model_file, tmp_path):
    source = model_file("""g (float[30, 40] x) => (float[30, 40] y) <float one = {1}> {
        s = Shape(x)  ones = Expand(one, s)  mask = Trilu(ones)  y = Mul(x, mask) }""")
    out = fuse(source, tmp_path / "out.onnx")
    assert_costs_as_planned(source, out)


def test_the_summary_is_one_line_and_the_output_repeats(tmp_path):
    result = run("fuse", EXAMPLE, "-o", tmp_path / "a.onnx")
    with (tmp_path / "b.onnx").open("wb") as piped:
        output("fuse", EXAMPLE, "-o", "-", stdout=piped)

    assert (result.returncode, result.stdout) == (0, "")
    assert len(result.stderr.splitlines()) == 1
    assert "fusions for target cpu" in result.stderr
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_text_warns_of_the_weights_that_it_leaves_out(model_file, tmp_path):
    source = parse_model("g (float[2, 65] x) => (float[2, 65] y) { y = MatMul(x, w) }")
    source.graph.initializer.append(numpy_helper.from_array(np.eye(65, dtype=np.float32), "w"))
    lossy = run("fuse", model_file(source), "-o", tmp_path / "out.fp")
    whole = run("fuse", model_file(CHAIN), "-o", "-", "--format", "text")

    assert "only the type of 1 weight" in lossy.stderr
    assert "weight w: f32[65, 65]\n" in (tmp_path / "out.fp").read_text()
    assert "warning" not in whole.stderr
    assert whole.stdout.startswith("fuseplan 1\n")


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["-o", "out.onnx"], 1, "write the text IR"),
        ([], 2, "add -o"),
        (["-o", "out.json"], 2, "end the name with .onnx or .fp"),
        (["-o", "out", "--format", "csv"], 2, "onnx|text"),
        (["-o", "missing/out.fp"], 1, "missing/out.fp: cannot write"),
        (["-o", "out.fp", "--dim", "batch=1..9"], 2, "one number"),
    ],
)
def test_a_refusal_says_what_to_do_and_writes_nothing(tmp_path, options, status, cause):
    source = save_text(tmp_path, LINEAR)
    result = run("fuse", source, *options, cwd=tmp_path)

    assert result.returncode == status
    assert cause in result.stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["fused-v1.onnx", "fused-v1.fp"])
def test_a_fused_model_of_version_1_is_still_read(name):
    nodes = cost_json(REPOSITORY / "tests/formats" / name, "--dim", "n=64")["nodes"]
    # Two biased products of [64, 4] by [4, 4], each with a relu and one launch.
    assert [(node["flops"], node["overhead_ns"]) for node in nodes] == [(2560, 100)] * 2


@every_target
def test_a_known_value_of_a_symbolic_shape_is_no_weight(fused, target):
    model = """g (float[n, m] x) => (float[n, m] y)
        <float[2] pair = {2, 3}, float[2] sines = {3.7, 1.2}> {
        lengths = Asinh(sines)  size = Cast<to = 7>(lengths)
        factor = Reshape(pair, size)  y = Mul(x, factor) }"""
    fused(model, {"x": np.ones((2, 1), np.float32)}, target=target)
