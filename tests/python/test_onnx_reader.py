"""What the tool makes of the different ways to write an ONNX model."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import EXAMPLE, REPOSITORY, cost_json, output, parse_model, run, run_onnx


def with_imports(text, opset=18, ir_version=8):
    domains = '"com.microsoft" : 1, "ai.onnx.ml" : 3, "custom" : 1'
    return parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}, {domains}]>{text}')


def shapes(path):
    nodes = cost_json(path)["nodes"]
    return {out["name"]: out["shape"] for node in nodes for out in node["outputs"] if out}


def uncounted(path):
    return cost_json(path)["total"]["uncounted"]


def assert_shapes_as_in_runtime(model_file, model):
    """Every output must have the shape that ONNX Runtime gives it on inputs of ones."""
    for info in model.graph.output:
        info.ClearField("type")
    inputs = {
        info.name: np.ones(
            [dim.dim_value for dim in info.type.tensor_type.shape.dim],
            helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type),
        )
        for info in model.graph.input
    }
    found = shapes(model_file(model))
    expected = [list(value.shape) for value in run_onnx(model, inputs)]
    assert [found[info.name] for info in model.graph.output] == expected


# ---- Operators ----------------------------------------------------------------------------------


def test_every_standard_operator_has_a_row_from_its_first_opset():
    table = (REPOSITORY / "formats/onnx/operators.def").read_text()
    first = {}
    for name, since in re.findall(r"ROW\(DEFAULT, (\w+), +(\d+)", table):
        first[name] = min(int(since), first.get(name, 99))
    expected = {"SimplifiedLayerNormalization": 7, "LayerNormalization": 7}  # ONNX Runtime's
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            expected[schema.name] = min(max(schema.since_version, 7), expected.get(schema.name, 99))
    # A model that holds only operators which never changed may still import their first opset.
    for schema in onnx.defs.get_all_schemas():
        if not schema.domain and schema.since_version < 7:
            expected[schema.name] = schema.since_version
    assert first == expected


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (12, "y = ReduceSum<axes = [1, -1], keepdims = 0>(x)"),
        (17, "y = ReduceMean<axes = [2]>(x)"),
        (12, "y = Squeeze<axes = [0]>(x)"),
        (12, "y = Unsqueeze<axes = [0, 3]>(x)"),
        (9, "y = Slice<starts = [1, -3], ends = [9, -1], axes = [1, 3]>(x)"),
        (9, "y = Slice<starts = [0, 1], ends = [1, 2]>(x)"),
        (12, "y, z = Split<axis = 3, split = [1, 5]>(x)"),
        (10, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 4], value = 1.5>(x)"),
        (10, "y = Clip<max = 6.0>(x)"),
        (9, "y, z = TopK<k = 2, axis = 2>(x)"),
        (8, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
        (9, "s = Constant<value = float[4] {1, 1, 2, 3}>()  y = Upsample(x, s)"),
        (10, "s = Constant<value = float[4] {1, 1, 0.5, 2}>()  y = Resize(x, s)"),
        (10, "y, z = Dropout<ratio = 0.1>(x)"),
        (7, 'y = MaxPool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)'),
        (12, "s = Constant<value_ints = [4, -1]>()  y = Reshape(x, s)"),
        (12, "i = Constant<value_int = 1>()  y = Gather<axis = 1>(x, i)"),
        (13, 's = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>()  y = Resize(x, "", s)'),
        (13, 'y = Constant<value_strings = ["a", "b", "c"]>()  z = Constant<value_string = "">()'),
        (18, "y = GlobalLpPool(x)"),
        (18, "r = RandomUniform<shape = [1, 5]>()  y = MaxRoiPool<pooled_shape = [2, 3]>(x, r)"),
        (18, "f = Flatten<axis = 2>(x)  y = Multinomial<sample_size = 5>(f)"),
    ],
)
def test_old_and_rare_spellings(model_file, opset, nodes):
    outputs = "y, z" if re.search(r"\bz\b", nodes) else "y"
    text = f"g (float[1, 3, 4, 6] x) => ({outputs}) {{ {nodes} }}"
    assert_shapes_as_in_runtime(model_file, parse_model(text, opset))


OPERANDS = """g (float[2, 5, 8] x, uint8[2, 5, 8] q, uint8[1, 8] row, uint8[1, 2, 4, 4] image,
    uint8[8, 24] w, float[24] bias, float[8] gamma, float[8, 24] wf, float[3, 8] m, int32[2, 5] ids,
    float[9, 8] table, uint8[6, 16] packed, float[6, 2] scales) => (y)
    <float s = {0.5}, uint8 z = {1}> { %s }"""


@pytest.mark.parametrize(
    "call",
    [
        "com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, m)",
        'com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.1>(m, wf, bias)',
        "com.microsoft.SkipLayerNormalization(x, x, gamma)",
        "com.microsoft.Attention<num_heads = 2>(x, wf, bias)",
        "com.microsoft.QAttention<num_heads = 2>(q, w, bias, s, s)",
        'com.microsoft.EmbedLayerNormalization(ids, "", table, table, "", gamma, gamma)',
        "com.microsoft.DynamicQuantizeMatMul(x, w, s)",
        "com.microsoft.MatMulIntegerToFloat(q, w, s, s)",
        "com.microsoft.QGemm(row, s, z, w, s, z)",
        "com.microsoft.QLinearAdd(row, s, z, q, s, z, s, z)",
        "com.microsoft.QLinearSigmoid(q, s, z, s, z)",
        "com.microsoft.QLinearConcat<axis = 1>(s, z, q, s, z, q, s, z)",
        "com.microsoft.QLinearGlobalAveragePool<channels_last = 0>(image, s, z, s, z)",
        "com.microsoft.QLinearAveragePool<kernel_shape = [2, 3]>(image, s, z, s, z)",
        "com.microsoft.GatherBlockQuantized<block_size = 16>(packed, ids, scales)",
        "SimplifiedLayerNormalization(x, gamma)",
        "ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(m)",
        "ai.onnx.ml.OneHotEncoder<cats_int64s = [1, 2, 3]>(m)",
        "ai.onnx.ml.LinearRegressor<coefficients = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]>(m)",
    ],
)
def test_operators_of_other_domains(model_file, call):
    outputs = "y, lengths" if "Embed" in call else "y"
    assert_shapes_as_in_runtime(model_file, with_imports(OPERANDS % f"{outputs} = {call}"))


@pytest.mark.parametrize(
    ("domain", "count"), [("", 0), ("ai.onnx", 0), ("custom", 1), ("com.microsoft", 1)]
)
def test_l3_the_domain_matters(model_file, domain, count):
    model = with_imports("g (float[4] x) => (float[4] y) { s = Sigmoid(x)  y = Mul(x, x) }")
    model.graph.node[0].domain = domain
    assert uncounted(model_file(model)) == count


@pytest.mark.parametrize(("opset", "count"), [(19, 1), (20, 0)])
def test_l13_an_operator_exists_from_its_opset(model_file, opset, count):
    assert uncounted(model_file("g (float[4] x) => (y) { y = Gelu(x) }", opset)) == count


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("y = Relu<slope = 0.1>(x)", "'slope'"),
        ("y = ReduceSum<axes = [0]>(x)", "'axes'"),
        ("y = Softmax<axis = 1.0>(x)", "'axis'"),
        ('y = Gelu<approximate = "sigmoid">(x)', "'approximate'"),
        ('y = Pad<mode = "mirror">(x, x)', "'mode'"),
        ("y = Cast<to = 99>(x)", "'to'"),
        ("y = Concat(x, x)", "'axis'"),
        ("y = Add(x)", "inputs"),
        ("y = Conv(x, x, x, x)", "inputs"),
        ('y = Add("", x)', "omits"),
        ("y, z = Relu(x)", "outputs"),
        ("y = If<then_branch = t () => (x) {}>(x)", "'else_branch'"),
    ],
)
def test_a_node_that_does_not_fit_its_operator_is_opaque(model_file, node, reason):
    path = model_file(f"g (float[4, 4] x) => (y) {{ {node} }}", 20)
    result = run("cost", path, "--format", "json")
    assert json.loads(result.stdout)["total"]["uncounted"] == 1
    assert reason in result.stderr


def test_a_newer_opset_is_read_with_a_warning(model_file):
    path = model_file(with_imports("g (float[4] x) => (y) { y = Relu(x) }", opset=99))
    assert "opset 99" in run("cost", path).stderr
    assert uncounted(path) == 0


# ---- Graphs -------------------------------------------------------------------------------------


def test_l28_nodes_keep_their_ids_in_any_order(model_file):
    text = 'g (float[4] x, float hi) => (y) { y = Clip(t, "", hi)  t = Relu(x) }'
    nodes = cost_json(model_file(text))["nodes"]
    assert {node["id"]: node["op"] for node in nodes} == {0: "Clip", 1: "Relu"}
    assert all(node["outputs"][0]["shape"] == [4] for node in nodes)


@pytest.mark.parametrize(("ir_version", "known"), [(3, True), (4, False)])
def test_l5_an_initializer_that_is_an_input(model_file, ir_version, known):
    text = "g (float[6] x, int64[2] s) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }"
    model = with_imports(text, 8, ir_version)
    assert (shapes(model_file(model))["y"] == [2, 3]) == known


def test_functions_with_defaults_overloads_and_omitted_arguments(model_file):
    model = with_imports(
        """g (float[2, 3, 4] x) => (a, b, c) {
            a = custom.Outer(x)  b = custom.Outer<at = 2>(x)  c = custom.Inner:swapped(x)
        }
        <domain: "custom", opset_import: ["custom" : 1]>
        Outer<at: int = 0>(v, low) => (w) { w = custom.Inner<cut: int = @at>(v, low) }
        <domain: "custom", opset_import: ["" : 18]>
        Inner<cut>(v, low) => (w) { u = Clip(v, low)  w = Flatten<axis: int = @cut>(u) }
        <domain: "custom", overload: "swapped", opset_import: ["" : 18]>
        Inner(v) => (w) { w = Transpose(v) }""",
        ir_version=10,
    )
    assert shapes(model_file(model)) == {"a": [1, 24], "b": [6, 4], "c": [4, 3, 2]}


def test_a_pipe():
    with subprocess.Popen(["cat", EXAMPLE], stdout=subprocess.PIPE) as source:
        piped = output("cost", "/dev/stdin", "--format", "json", stdin=source.stdout)
    assert json.loads(piped)["total"] == cost_json(EXAMPLE)["total"]


# ---- Sizes --------------------------------------------------------------------------------------


def input_sizes(model_file, *dims):
    """What each size of an input is taken to be."""
    info = helper.make_tensor_value_info("x", TensorProto.FLOAT, dims)
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", [info], [])
    graph.output.add(name="y")
    return shapes(model_file(helper.make_model(graph)))["y"]


def test_l11_unnamed_sizes_differ_and_zero_is_a_size(model_file):
    found = input_sizes(model_file, None, -1, "?", "?", 0, "n", "n")
    assert found == ["x_dim0", "x_dim1", "x_dim2", "x_dim3", 0, "n", "n"]


def test_a_made_up_name_avoids_those_of_the_model(model_file):
    unnamed, named = input_sizes(model_file, None, "x_dim0")
    assert named == "x_dim0" != unnamed


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("past + seq", "past + seq"),
        ("2*seq", "2*seq"),
        ("(seq - 1)//2 + 1", "(seq + 1)//2"),
        ("seq + other", "seq_other"),
        ("batch size", "batch_size"),
        ("seq +", "seq_2"),
    ],
)
def test_a_name_is_arithmetic_only_over_other_names(model_file, name, expected):
    assert input_sizes(model_file, name, "past", "seq")[0] == expected


def test_the_mask_of_a_decoder_covers_all_new_tokens(model_file):
    names = ["past_sequence_length + 1", "past_sequence_length"]
    assert input_sizes(model_file, *names)[0] == "past_sequence_length + 1"
    found = input_sizes(model_file, *names, "sequence_length")[0]
    assert found == "past_sequence_length + sequence_length"


def test_a_hint_knows_only_the_names_of_inputs(model_file):
    text = "g (float[n] x) => (float[n, m, m] y) { y = custom.Op(x) }"
    first, second, third = shapes(model_file(with_imports(text)))["y"]
    assert first == "n"
    assert len({second, third, "m"}) == 3


# ---- Tensors ------------------------------------------------------------------------------------


def cast_to_shape(initializer):
    """A model whose output has the elements of the tensor `t` as its shape."""
    model = parse_model("g () => (y) { s = Cast<to = 7>(t)  a = Abs(s)  y = ConstantOfShape(a) }")
    sparse = isinstance(initializer, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if sparse else model.graph.initializer).append(initializer)
    return model


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "dtype",
    ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16"]
    + [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)],
)
def test_small_tensors_in_each_encoding(model_file, dtype, raw):
    code = TensorProto.DataType.Value(dtype)
    values = np.array([3, 2 if dtype[0] == "U" else -2, 7], helper.tensor_dtype_to_np_dtype(code))
    tensor = helper.make_tensor("t", code, [3], values.tobytes() if raw else values, raw=raw)
    assert shapes(model_file(cast_to_shape(tensor)))["y"] == [3, 2, 7]


@pytest.mark.parametrize("indices", [[0, 2], [[0], [2]]])
def test_sparse_tensors(model_file, indices):
    values = numpy_helper.from_array(np.array([5, 6], np.int32), "t")
    tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [3])
    assert shapes(model_file(cast_to_shape(tensor)))["y"] == [5, 0, 6]


def test_data_of_the_wrong_length_is_not_used(model_file):
    tensor = TensorProto(name="t", data_type=TensorProto.INT64, dims=[2], raw_data=bytes(24))
    path = model_file(cast_to_shape(tensor))
    assert "does not fit its shape" in run("cost", path).stderr
    assert 0 not in shapes(path)["y"]


class TestExternalData:
    """L26. The model is in `snapshot`, as a symlink into `blobs`."""

    DATA = np.array([9, 2, 3], np.int64).tobytes()

    @pytest.fixture
    def reads(self, tmp_path):
        for folder in ("snapshot/sub", "blobs", "snapshot2"):
            (tmp_path / folder).mkdir(parents=True)
        path = tmp_path / "snapshot/model.onnx"
        path.symlink_to("../blobs/model")

        def reads(location):
            tensor = TensorProto(name="t", data_type=TensorProto.INT64, dims=[2])
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=location)
            tensor.external_data.add(key="offset", value="8")
            path.write_bytes(cast_to_shape(tensor).SerializeToString())
            known = shapes(path)["y"] == [2, 3]
            assert known or "weight file" in run("cost", path).stderr
            return known

        return reads

    @pytest.mark.parametrize(
        ("location", "allowed"),
        [
            ("w.bin", True),
            ("sub/w.bin", True),
            ("sub/../w..bin", True),
            ("../w.bin", False),
            ("../blobs/w.bin", False),
            ("../snapshot2/w.bin", False),
        ],
    )
    def test_paths(self, tmp_path, reads, location, allowed):
        (tmp_path / "snapshot" / location).write_bytes(self.DATA)
        assert reads(location) == allowed

    @pytest.mark.parametrize(("target", "allowed"), [("blobs/w", True), ("w", False)])
    def test_symlinks(self, tmp_path, reads, target, allowed):
        (tmp_path / target).write_bytes(self.DATA)
        (tmp_path / "snapshot/w.bin").symlink_to(tmp_path / target)
        assert reads("w.bin") == allowed

    def test_missing_short_and_absolute(self, tmp_path, reads):
        weights = tmp_path / "snapshot/w.bin"
        assert not reads("w.bin")
        weights.write_bytes(self.DATA[:-1])
        assert not reads("w.bin")
        weights.write_bytes(self.DATA)
        assert not reads(str(weights))
