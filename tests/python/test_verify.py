"""`verify` passes equal models and catches small faults."""

import json
import os

import ml_dtypes
import numpy as np
import onnx
import pytest

import fuseplan
from fuseplan._verify.compare import compare
from fuseplan._verify.trials import Search
from support import EXAMPLE, output, parse_model, run

NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


def verify(a, b=None, opset=17, **keywords):
    models = [parse_model(m, opset) if isinstance(m, str) else m for m in (a, b or a)]
    return fuseplan.verify(*models, **{"runs": 0, **keywords})


def unary(body, x="float[n, 8]", y="float[n, 8]"):
    return f"g ({x} x) => ({y} y) {{ {body} }}"


@pytest.fixture
def fed(monkeypatch):
    """`fed(model)` is the sets of inputs on which the model was compared with itself."""

    def inputs_of(model, **keywords):
        found, original = [], Search.trials

        def recording(search, seed):
            found.extend(original(search, seed))
            return found

        with monkeypatch.context() as patch:
            patch.setattr(Search, "trials", recording)
            report = verify(model, **keywords).to_dict()
        assert (report["match"], report["notes"]) == (True, [])
        return [trial.inputs for trial in found]

    return inputs_of


@pytest.mark.parametrize(
    ("expected", "found", "matches"),
    [
        (f32(100, 0), f32(100, 0.009), True),
        (f32(100, 0), f32(100, 0.011), False),
        (f32(1e-9, 0), f32(1e-9, 1e-12), False),
        (f32(0), f32(1e-30), False),
        (f32(0), f32(-0.0), True),
        (f32(INF, 1), f32(INF, 1.001), False),
        (f32(NAN, INF, -INF), f32(NAN, INF, -INF), True),
        (f32(NAN, 1), f32(1, NAN), False),
        (f32(INF), f32(-INF), False),
        (f32(INF), f32(NAN), False),
        (f32(3e38), f32(-3e38), False),
        (f32(1), f32(1).astype(np.float64), False),
        (f32(1), f32(1).reshape(()), False),
        (f32(1).reshape(()), f32(2).reshape(()), False),
        (f32(), f32(), True),
        (np.array([1e300]), np.array([1.001e300]), False),
        (np.float16([1]), np.float16([1.009]), True),
        (np.float16([1]), np.float16([1.02]), False),
        (np.array([1], ml_dtypes.bfloat16), np.array([1.008], ml_dtypes.bfloat16), True),
        (np.array([1], ml_dtypes.bfloat16), np.array([1.02], ml_dtypes.bfloat16), False),
        (np.array([2**62]), np.array([2**62 + 1]), False),
        (np.array(True), np.array(False), False),
        (np.array(["a"], object), np.array(["a"], object), True),
        (np.array(["a"], object), np.array(["b"], object), False),
        ([f32(1e6), f32(1)], [f32(1e6), f32(1.01)], False),
        ([f32(1)], [f32(1), f32(1)], False),
        ([f32(1)], f32(1), False),
        ([{1: 0.5, 2: 0.25}], [{2: 0.25, 1: 0.5}], True),
        ([{1: 0.5, 2: 0.25}], [{1: 0.25, 2: 0.5}], False),
        (None, None, True),
        (None, f32(), False),
    ],
)
def test_what_matches(expected, found, matches):
    assert (compare(expected, found).problem is None) == matches


def test_every_exported_model_matches_its_fused_self(zoo_entry):
    result = verify(zoo_entry.path(), fuseplan.fuse(zoo_entry.path(), "cpu")).to_dict()
    assert (result["match"], result["trials"], result["notes"]) == (True, 3, [])


def test_every_published_model_matches_its_fused_self(published):
    path = published.path()
    result = verify(path, fuseplan.fuse(path, "cpu")).to_dict()
    assert (result["match"], result["trials"]) == (True, 3)
    assert all("random" in note for note in result["notes"])


def test_one_changed_bias_is_caught():
    model = onnx.load(EXAMPLE)
    bias = next(t for t in model.graph.initializer if t.name.endswith("output.dense.bias"))
    values = onnx.numpy_helper.to_array(bias).copy()
    values[0] += 0.01
    bias.CopyFrom(onnx.numpy_helper.from_array(values, bias.name))
    result = verify(EXAMPLE, model)
    assert not result
    assert verify(EXAMPLE, model, tolerance=2 * result.outputs[0].relative)
    assert not verify(EXAMPLE, model, tolerance=result.outputs[0].relative / 2)


@pytest.mark.parametrize("fault", ["Sub(one, mask)", "Mul(mask, zero)", "Max(mask, one)"])
def test_a_wrong_mask_is_caught(fault):
    model = onnx.load(EXAMPLE)
    for node in model.graph.node:
        node.input[:] = ["wrong" if name == "attention_mask" else name for name in node.input]
    extra = parse_model(f"""
        g () => (wrong) <int64 one = {{1}}, int64 zero = {{0}}> {{
            wrong = {fault.replace("mask", "attention_mask")}
        }}""").graph
    model.graph.node.insert(0, extra.node[0])
    model.graph.initializer.extend(extra.initializer)
    assert not verify(EXAMPLE, model)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        # Equal wherever the first is a number.
        ("y = Sqrt(x)", "t = Abs(x) y = Sqrt(t)"),
        ("t = Log(x) y = Exp(t)", "y = Identity(x)"),
        # NaN for both on most normal values.
        ("t = Log(x) y = ReduceSum(t)", "t = Log(x) y = ReduceMean(t)"),
        ("t = Acos(x) y = ReduceSum(t)", "t = Asin(x) y = ReduceSum(t)"),
    ],
)
def test_nan_hides_no_fault(a, b):
    y = "float[?, ?]"
    assert not verify(unary(a, y=y), unary(b, y=y))


def test_an_output_that_is_never_a_number_is_noted():
    result = verify(unary("z = Sub(x, x) y = Div(z, z)"))
    assert "all NaN" in str(result)


def test_both_branches_of_a_flag_are_compared():
    def model(otherwise):
        return f"""g (bool flag, float[4] x) => (float[4] y) {{
            y = If <then_branch = a () => (float[4] t) {{ t = Relu(x) }},
                    else_branch = b () => (float[4] e) {{ e = {otherwise}(x) }}> (flag) }}"""

    assert verify(model("Tanh"))
    assert not verify(model("Tanh"), model("Sigmoid"))


@pytest.mark.parametrize("kind", ["bfloat16", "float16", "double", "int32", "int8", "int4"])
def test_every_dtype_crosses_both_ways(kind):
    def model(op):
        number = getattr(onnx.TensorProto, kind.upper())
        body = f"t = Cast <to = 1> (x) u = {op}(t) y = Cast <to = {number}> (u)"
        return unary(body, f"{kind}[n, 8]", f"{kind}[n, 8]")

    assert verify(model("Abs"), opset=21)
    assert not verify(model("Abs"), model("Identity"), opset=21)
    assert verify(model("Abs"), model("Identity"), opset=21, inputs={"x": [[*range(8)]]})
    assert not verify(model("Abs"), model("Identity"), opset=21, inputs={"x": [[0] * 7 + [-1]]})


def test_sequences_and_strings():
    pick = (
        "g (seq(float[2]) x) => (seq(float[2]) y) <int64 i = {{{}}}> {{ y = SequenceErase(x, i) }}"
    )
    assert verify(pick.format(0))
    assert not verify(pick.format(0), pick.format(1))
    case = 'y = StringNormalizer <case_change_action = "{}", locale = "C.UTF-8"> (x)'
    lower, upper = (unary(case.format(c), "string[n]", "string[m]") for c in ("LOWER", "UPPER"))
    assert verify(lower)
    assert not verify(lower, upper)
    assert not verify(lower, upper, inputs={"x": np.array(["word"])})


def test_random_ops_get_the_same_seeds_wherever_they_stand():
    a = unary("r = RandomNormalLike(x) s = RandomNormalLike(x) y = Sub(r, s)")
    b = unary("c = Identity(x) s = RandomNormalLike(c) r = RandomNormalLike(c) y = Sub(r, s)")
    assert "same seeds" in str(verify(a, b))
    assert verify(a, b)
    assert verify(a, unary("p = RandomNormalLike(x) q = RandomNormalLike(x) y = Sub(p, q)"))
    assert not verify(a, unary("r = RandomNormalLike(x) y = Sub(r, r)"))


def test_random_ops_beside_external_weights(tmp_path):
    model = parse_model(unary("r = RandomNormalLike(x) y = Add(r, w)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(8, np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert verify(tmp_path / "m.onnx")


def test_indices_cover_their_table_and_no_more(fed):
    runs = fed("""
        <ir_version: 9, opset_import: ["" : 17, "local" : 1]>
        g (int64[b, s] p, int32[b, s] q, float[7, 2] table, float[b, 5] x) => (r1, r2)
        <int64 two = {2}> {
            shifted = Add(p, two)
            r1 = local.lookup(table, shifted)
            t = Relu(x)
            r2 = GatherElements <axis = -1> (t, q)
        }
        <domain: "local", opset_import: ["" : 17]>
        lookup (data, ids) => (rows) { rows = Gather(data, ids) }""")
    assert len(runs) == 3
    for name in "pq":
        assert set(runs[0][name].flat) == set(range(5))


def test_roles_come_from_use_and_not_from_names(fed):
    runs = fed("""
        g (float[b, 6, s] p, int64[b, s] q, int64[b, s] r, int64[b] t, float[b, s] u, int32[b] v)
            => (loss, kept, inside, logs, ratio)
        <int64 zero = {0}, int64 one = {1}, int64[1] at = {1}> {
            loss = SoftmaxCrossEntropyLoss <ignore_index = -100> (p, q)
            kept = Cast <to = 9> (r)
            shape = Shape(r)
            length = Gather(shape, one)
            places = Range(zero, length, one)
            column = Unsqueeze(t, at)
            inside = Less(places, column)
            logs = Log(u)
            ratio = Div(v, v)
        }""")
    first = runs[0]
    assert set(first["q"].flat) == {-100, *range(6)}
    assert [(row[0], row[-1]) for row in first["r"]] == [(0, 1), (1, 0), (1, 1)]
    assert first["t"].max() == first["r"].shape[1] > first["t"].min() > 0
    assert first["u"].min() > 0
    assert all(run["v"].all() for run in runs)


def test_a_mask_that_is_added_to_scores_is_very_negative(fed):
    runs = fed("""g (float[b, s] x, float[b, s] mask) => (y) { t = Add(x, mask) y = Softmax(t) }""")
    assert set(runs[0]["mask"].flat) == {0, -1e4}


@pytest.mark.parametrize("total", ["total_length", '"past_length + 1"', "anything"])
def test_a_kv_cache_is_tried_full_and_empty(fed, total):
    runs = fed(f"""
        g (float[b, s, 4] x, float[b, past_length, 4] past_key, int64[b, {total}] attention_mask,
           int64[b, s] position_ids) => (y, angles) <int64[1] last = {{2}}> {{
            keys = Concat <axis = 1> (past_key, x)
            weights = Cast <to = 1> (attention_mask)
            column = Unsqueeze(weights, last)
            y = Mul(keys, column)
            angles = Cast <to = 1> (position_ids)
        }}""")
    assert [run["past_key"].shape[1] for run in runs] == [5, 0, 5]
    assert [run["attention_mask"].shape[1] for run in runs] == [21, 16, 6]
    assert runs[0]["position_ids"][1].tolist() == list(range(5, 21))


def test_a_mask_covers_a_kv_cache_of_a_fixed_length(fed):
    model = """
        g (float[b, 1, s, 4] x, float[b, 1, 7, 4] past_key, int64[b, total] attention_mask) => (y)
        <int64[2] axes = {1, 3}> {
            keys = Concat <axis = 2> (past_key, x)
            weights = Cast <to = 1> (attention_mask)
            column = Unsqueeze(weights, axes)
            y = Mul(keys, column)
        }"""
    assert [run["attention_mask"].shape[1] for run in fed(model)[::2]] == [23, 8]
    assert fed(model, dims={"total": 10})[0]["x"].shape[2] == 3


def test_a_bound_size_that_does_not_run_is_named(fed):
    model = "g (float[n] x) => (y) <float[2] w = {1, 2}> { y = Add(x, w) }"
    with pytest.raises(fuseplan.ModelError, match="that was at n=5, so try other sizes"):
        fed(model, dims={"n": 5})


def test_sizes_are_searched_until_the_model_runs(fed):
    runs = fed("g (float[a, b] x, float[c, d] w) => (y) { y = Add(x, w) }")
    assert runs[0]["x"].shape == runs[0]["w"].shape == (3, 16)


def test_given_sizes_and_inputs_bind_the_rest(fed):
    model = "g (float[b, s] x, float[b, s] w) => (y) { y = Add(x, w) }"
    assert fed(model, dims={"s": 7})[0]["w"].shape == (3, 7)
    assert fed(model, shapes={"x": (2, 9)})[0]["w"].shape == (2, 9)
    given = fed(model, inputs={"x": [[1, 2]]})[0]
    assert (given["x"].tolist(), given["w"].shape) == ([[1, 2]], (1, 2))


def test_the_seed_decides_the_inputs(fed):
    first, again, other = (fed(unary("y = Relu(x)"), seed=seed)[0]["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


RELU = unary("y = Relu(x)")


@pytest.mark.parametrize(
    ("b", "keywords", "exception", "words"),
    [
        (RELU.replace("x", "z"), {}, fuseplan.ModelError, "model A has the input 'x'"),
        (RELU.replace("y", "w"), {}, fuseplan.ModelError, "model B has the output 'w'"),
        (RELU.replace("float", "double"), {}, fuseplan.ModelError, r"tensor\(double\)"),
        (RELU.replace("[n,", "[1,"), {}, fuseplan.ModelError, "model B: does not run"),
        (
            RELU.replace("Relu", "Nothing"),
            {},
            fuseplan.ModelError,
            "model B: .*cannot load.*Nothing",
        ),
        (b"fuseplan 1; input x: f32[2]", {}, fuseplan.ModelError, "not an ONNX model"),
        (RELU, {"dims": {"nn": 1}}, fuseplan.ArgumentError, "did you mean 'n'"),
        (RELU, {"shapes": {"x": (2, 9)}}, fuseplan.ArgumentError, r"must be \[2, 8\]"),
        (RELU, {"inputs": {"z": 1}}, fuseplan.ArgumentError, "no input 'z'"),
        (RELU, {"inputs": {"x": [["a"] * 8]}}, fuseplan.ArgumentError, "does not fit"),
        (RELU, {"inputs": EXAMPLE}, fuseplan.FileError, "not an .npz file"),
        (RELU, {"tolerance": NAN}, fuseplan.ArgumentError, "tolerance"),
    ],
)
def test_what_cannot_be_compared_is_an_error(b, keywords, exception, words):
    with pytest.raises(exception, match=words) as caught:
        verify(RELU, b, **keywords)
    assert "\n" not in str(caught.value)


def test_a_model_that_needs_true_inputs_asks_for_them():
    model = "g (float[7, 11] x, int64[2] shape) => (y) { y = Reshape(x, shape) }"
    with pytest.raises(fuseplan.ModelError, match=r"model A: does not run: .*--inputs"):
        verify(model)
    assert verify(model, inputs={"shape": [11, 7]})


def test_the_command_reports_and_times(model_file, tmp_path):
    a, b = model_file(RELU), model_file(unary("y = LeakyRelu <alpha = 0.001> (x)"))
    assert "The models match" in output("verify", a, b, "--tolerance=0.01", "--shape", "x=5x8")
    report = tmp_path / "report.json"
    result = run("--dim", "n=6", "verify", a, b, "--seed", "4", "--runs", "2", "-o", report)
    assert (result.returncode, result.stdout, result.stderr) == (1, "", "")
    found = json.loads(report.read_text())
    times = found.pop("times")
    assert min(times["a_ns"], times["b_ns"]) > times["runs"] == 2
    assert {**found, "times": None} == verify(a, b, dims={"n": 6}, seed=4).to_dict()


def test_the_command_takes_inputs_from_a_file(model_file, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.ones((2, 8)))
    a, b = model_file(RELU), model_file(unary("y = Identity(x)"))
    with a.open("rb") as stream:
        text = output("verify", "-", b, "--inputs", tmp_path / "in.npz", stdin=stream)
    assert "on 1 set of inputs" in text


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "an argument is missing"),
        ([EXAMPLE, "--tolerance", "-1"], 2, "--tolerance cannot be"),
        ([EXAMPLE, "--seed", "x"], 2, "--seed cannot be"),
        ([EXAMPLE, "--format", "csv"], 2, "text or json"),
        ([EXAMPLE, "--target", "cpu"], 2, "does not take"),
        ([EXAMPLE, "--dim", "seqence=4"], 2, "did you mean 'sequence'"),
        (["missing.onnx"], 1, "missing.onnx: cannot read"),
        ([EXAMPLE, "--runs", "0", "-o", "/no/folder/x"], 1, "cannot write"),
    ],
)
def test_the_command_fails_in_one_line(words, status, message):
    result = run("verify", EXAMPLE, *words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr


@pytest.mark.parametrize("change", [{"PYTHONPATH": ""}, {"FUSEPLAN_PYTHON": "/no/python"}])
def test_without_the_package_the_tool_says_what_to_install(tmp_path, change):
    (tmp_path / "fuseplan.py").write_text("print('from the current directory')")
    result = run("verify", EXAMPLE, EXAMPLE, env=os.environ | change, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "pip install" in result.stderr
