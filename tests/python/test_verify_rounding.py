"""`verify` passes a model that amplifies rounding, and still finds a small fault in it."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import fuseplan
from fuseplan._verify import runtime
from support import EXAMPLE, parse_model, run

# The two sums differ in their last digits, and the quantiser makes whole steps of a few of those.
ONE_WAY, OTHER_WAY = "t = Add(x, up)  v = Add(t, down)", "v = Add(x, net)"
QUANTISED = "[quantise] q, s, o = DynamicQuantizeLinear(v)  d = DequantizeLinear(q, s, o)"
X = np.random.default_rng(0).standard_normal((4000, 256), np.float32)


def model(body, inputs="float[n, 256] x"):
    return parse_model(
        f"""g ({inputs}) => (y) <
            float up = {{10.33333}}, float down = {{-10.14286}}, float net = {{0.19047}},
            float bias = {{0.05}}, float off = {{0.051}}, float two = {{2}}, float half = {{0.5}},
            float big = {{1000}}, float low = {{-10000}}, float lower = {{-1e30}}
        > {{ {body} }}"""
    )


def verify(a, b, **keywords):
    models = (model(each) if isinstance(each, str) else each for each in (a, b))
    return fuseplan.verify(*models, **{"inputs": {"x": X}, "runs": 0, **keywords})


def parting(result):
    assert not result, result
    return result.to_dict()["parting"]


@pytest.mark.parametrize("opset", [17, 22])
def test_amplified_rounding_passes_unless_a_tolerance_is_given(opset):
    a, b = (model(f"{way} {QUANTISED} y = Add(d, bias)") for way in (ONE_WAY, OTHER_WAY))
    a.opset_import[0].version = b.opset_import[0].version = opset
    result = verify(a, b)
    (output,) = result.outputs

    assert result
    assert not output.match
    assert "rounding that A amplifies" in str(result)
    assert 0.999999 < output.cosine < 1
    assert not verify(a, b, tolerance=output.relative / 2)
    assert verify(a, b, tolerance=output.relative * 2)


def test_a_fault_below_one_step_is_found_and_named(model_file, tmp_path):
    a = model(f"{ONE_WAY} {QUANTISED} [shift] y = Add(d, bias)")
    b = model(f"{OTHER_WAY} {QUANTISED} [shifted] y = Add(d, off)")
    np.savez(tmp_path / "x.npz", x=X)
    result = run("verify", model_file(a), model_file(b), "--inputs", tmp_path / "x.npz", "--runs=0")

    assert result.returncode == 1
    assert "first part at node 'shift' (Add) of A, which is 'shifted' (Add) in B" in result.stdout


@pytest.mark.parametrize(("bias", "matches"), [("bias", True), ("off", False)])
def test_a_quantiser_inside_a_part_excuses_only_a_few_rows(bias, matches):
    a = f"{ONE_WAY} {QUANTISED} y = Add(d, bias)"
    b = f"""{OTHER_WAY}  q2, s2, o2 = DynamicQuantizeLinear(v)  d2 = DequantizeLinear(q2, s2, o2)
            y = Add(d2, {bias})"""

    assert bool(verify(a, b)) == matches


@pytest.mark.parametrize(("factor", "matches"), [("up", True), ("down", False)])
def test_a_part_that_amplifies_rounding_may_differ_that_much(factor, matches):
    a = "t = Mul(x, up)  u = Mul(t, big)  y = Sin(u)"
    b = f"v = Mul(x, big)  w = Mul(v, {factor})  y = Sin(w)"
    result = verify(a, b, inputs={"x": X[:40]})

    assert result.outputs[0].relative > 1e-3
    assert bool(result) == matches


def test_an_outlier_hides_no_fault():
    x = X[:50].copy()
    x[0, 0] = 1e5
    a, b = (f"[shift] v = Add(x, {bias})  y = Tanh(v)" for bias in ("bias", "off"))

    assert parting(verify(a, b, inputs={"x": x}))["node_a"] == {"name": "shift", "op": "Add"}


def test_a_name_may_mean_something_else_in_b():
    a = f"m = Mul(x, two)  w = Mul(m, half)  t = Add(w, up)  v = Add(t, down) {QUANTISED}"
    b = f"m = Mul(x, half)  w = Mul(m, two)  v = Add(w, net) {QUANTISED}"
    result = verify(f"{a} y = Neg(d)", f"{b} y = Neg(d)")

    assert result
    assert not result.outputs[0].match


def test_a_name_may_have_another_type_in_b():
    a = f"m = Cast<to=11>(x)  w = Cast<to=1>(m)  t = Add(w, up)  v = Add(t, down) {QUANTISED}"
    b = f"m = Transpose(x)  w = Transpose(m)  v = Add(w, net) {QUANTISED}"

    assert "rounding that A amplifies" in str(verify(f"{a} y = Neg(d)", f"{b} y = Neg(d)"))


def test_another_mask_is_no_fault():
    def masked(way, value):
        scores = f"k = Less(x, bias)  m = Where(k, {value}, bias)  z = Add(d, m)"
        return f"{way} {QUANTISED} {scores}  y = Softmax(z)"

    assert "rounding that A" in str(verify(masked(ONE_WAY, "low"), masked(OTHER_WAY, "lower")))


def test_of_several_faults_in_a_row_the_first_is_named():
    a, b = (f"r = Relu(x) u = Add(r, {c}) v = Add(u, {c}) y = Add(v, {c})" for c in ("bias", "off"))

    assert parting(verify(a, b))["value"] == "u"


def test_a_fault_that_these_inputs_hide_fails_a_fused_model_and_is_noted_in_another():
    a, b = (f"r = Sigmoid(x)  v = Mul(r, {c})  y = Ceil(v)" for c in ("bias", "off"))
    foreign, fused = verify(a, b), f"fuseplan_1 = Identity(x)  {b.replace('(x)', '(fuseplan_1)')}"

    assert foreign
    assert "the outputs match, but the value 'v' does not" in str(foreign)
    assert parting(verify(a, fused))["value"] == "v"


def test_matching_parts_excuse_no_more_than_a_makes_of_rounding(monkeypatch):
    """As if a kernel wrote over another value, which it cannot do when it runs alone."""
    real = runtime.Session.run

    def overwriting(session, inputs):
        results = real(session, inputs)
        is_b = session._name == "model B"  # noqa: SLF001
        return {"y": results["y"] * 2} if is_b and "y" in results else results

    monkeypatch.setattr(runtime.Session, "run", overwriting)
    result = verify(f"{ONE_WAY} y = Neg(v)", f"{OTHER_WAY} y = Neg(v)")

    assert not result
    assert "rounding does not move output 'y' this far" in str(result)


@pytest.mark.parametrize(("bias", "matches"), [("bias", True), ("off", False)])
def test_the_branches_of_a_flag_are_cut_too(bias, matches):
    def branching(way, shift):
        then = f"a () => (r) {{ {way} {QUANTISED} [shift] r = Add(d, {shift}) }}"
        body = f"y = If <then_branch = {then}, else_branch = b () => (e) {{ e = Neg(x) }}> (flag)"
        return model(body, "bool flag, float[n, 256] x")

    result = verify(branching(ONE_WAY, "bias"), branching(OTHER_WAY, bias))

    assert not result.outputs[0].match
    assert result if matches else parting(result)["node_a"]["name"] == "shift"


@pytest.mark.parametrize(("bias", "matches"), [("bias", True), ("off", False)])
def test_rows_in_which_a_differs_from_itself_are_left_out(bias, matches, monkeypatch):
    """Random numbers that `verify` does not know of stand for memory that nothing wrote."""
    monkeypatch.setattr(runtime, "RANDOM_OPS", set())
    noisy = "r = RandomNormalLike<seed={}.0>(x)  k = Greater(x, big)  w = Where(k, r, x)"
    x = X[:8].copy()
    x[:2] = 2000
    a, b = f"{noisy.format(1)} y = Add(w, bias)", f"{noisy.format(2)} y = Add(w, {bias})"
    result = verify(a, b, inputs={"x": x})

    assert bool(result) == matches
    assert "A differs from itself between two runs, in output 'y'; up to 25%" in str(result)


def test_cosine_and_top_1():
    x = np.zeros((4, 256), np.float32)
    x[:, :2] = [[3, 0], [3, 0], [3, 0], [3, -4]]
    (output,) = verify("y = Identity(x)", "y = Abs(x)", inputs={"x": x}).outputs

    assert (output.cosine, output.top1) == (pytest.approx(20 / 52), 0.75)


def test_a_model_matches_what_onnx_runtime_makes_of_it(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "b.onnx"), 4
    onnxruntime.InferenceSession(EXAMPLE, options)
    report = fuseplan.verify(EXAMPLE, tmp_path / "b.onnx", runs=0).to_dict()

    assert (report["match"], report["notes"]) == (True, [])
    assert report["parts"] > 10


@pytest.fixture(scope="module")
def quantised(zoo_path, tmp_path_factory):
    """A real model that quantises as it runs, its fused form, and the library of that."""
    folder, path = tmp_path_factory.mktemp("quantised"), zoo_path("xenova-minilm-quantized")
    arguments = "-o", folder / "fused.onnx", "--kernels", folder / "k.so", "--keep-source"
    assert run("fuse", path, *arguments).returncode == 0
    return path, folder / "fused.onnx", folder / "k.so"


def test_a_quantised_encoder_matches_its_fused_self(quantised):
    path, fused, library = quantised
    results = [fuseplan.verify(path, fused, kernels=library, seed=n, runs=0) for n in range(5)]

    assert all(results)
    assert max(result.outputs[0].relative for result in results) > 0.01


@pytest.mark.parametrize(
    ("weight", "node"),
    [
        ("encoder.layer.2.output.LayerNorm.weight", "/encoder/layer.2/output/LayerNorm/"),
        ("encoder.layer.4.intermediate.dense.bias", "/encoder/layer.4/intermediate/"),
    ],
)
def test_a_weight_of_a_quantised_encoder_is_off_by_2_percent(quantised, weight, node):
    path, fused, library = quantised
    wrong = onnx.load(fused)
    (tensor,) = (tensor for tensor in wrong.graph.initializer if tensor.name == weight)
    values = numpy_helper.to_array(tensor) * np.float32(1.02)
    tensor.CopyFrom(numpy_helper.from_array(values, weight))
    found = parting(fuseplan.verify(path, wrong, kernels=library, runs=0))

    assert found["node_a"]["name"].startswith(node)


def test_a_kernel_of_a_quantised_encoder_is_off_by_2_percent(quantised, tmp_path):
    path, fused, library = quantised
    source = library.with_suffix(".c").read_text()
    # Attention divides its scores by the root of 32.
    (tmp_path / "k.c").write_text(source.replace("(5.6568", "(5.7700"))
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "k.so", "k.c", "-lm"], cwd=tmp_path, check=True)
    found = parting(fuseplan.verify(path, fused, kernels=tmp_path / "k.so", runs=0))

    assert found["node_a"]["name"].startswith("/encoder/layer.0/attention/self/")


@pytest.mark.parametrize("test", ["Equal", "Greater"])
def test_a_decoder_is_off_only_for_one_token_or_only_for_a_prompt(test):
    inputs = "float[b, s, 4] x, float[b, p, 4] past_key"
    grown = "k = Concat<axis=1>(past_key, x)"
    shift = f"""n = Shape<start=1, end=2>(x)  one = Constant<value_int=1>()  c = {test}(n, one)
        shift = Where(c, off, bias)"""
    a = model(f"{grown} y = Mul(k, bias)", inputs)

    assert not verify(a, model(f"{grown} {shift} y = Mul(k, shift)", inputs), inputs={})
