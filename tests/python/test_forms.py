"""Each operator that `fuse` writes gives the original's results in ONNX Runtime, at its edges."""

import itertools
import json

import numpy as np
import onnx
import onnx.reference
import pytest

from forms import FORMS, IMAGE, NORM, Form
from fusing import attempt, fuse_in_process
from support import cost_json, dim_options, load_onnx, output, plan_json, run, run_onnx

OUTCOMES = [
    pytest.param(form, target, id=f"{form.name}-{target}")
    for form in FORMS
    for target in form.outcomes
]
PLANNED = {"n": 4, "s": 64}
SIZES = [{"n": 3, "s": 5}, {"n": 1, "s": 1}, {"n": 0, "s": 2}, {"n": 2, "s": 0}]
VIEWS = {"Reshape", "Shape", "Gather", "Concat", "Constant"}
# ONNX Runtime's own, which it keeps in the default domain.
UNCHECKED = {"LayerNormalization", "SimplifiedLayerNormalization"}


def form_named(name):
    return next(form for form in FORMS if form.name == name)


def planned_dims(model):
    names = {d.dim_param for value in model.graph.input for d in value.type.tensor_type.shape.dim}
    return dim_options({name: size for name, size in PLANNED.items() if name in names})


def operators(model):
    """The kernels of a model, sorted. A Concat that the original has too is one."""
    return sorted(
        ("ms." if node.domain == "com.microsoft" else "") + node.op_type
        for node in model.graph.node
        if node.op_type not in VIEWS or node.output[0] in {"cc", "ss"}
    )


def draw_inputs(model, sizes, rng):
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        drawn = rng.normal(0, 2, shape) if dtype.kind == "f" else rng.integers(0, 5, shape)
        inputs[value.name] = drawn.astype(dtype)
    return inputs


def hard_inputs(model, specials):
    """Ordinary inputs at each size; then ones far from 0, and ones with a NaN or an Inf."""
    rng = np.random.default_rng(1)
    for sizes in SIZES:
        yield str(sizes), draw_inputs(model, sizes, rng)
    inputs = draw_inputs(model, SIZES[0], rng)
    name, first = next(iter(inputs.items()))
    if first.dtype.kind != "f":
        return
    yield "offset", {**inputs, name: np.asarray(first + 100)}
    for special, count in itertools.product(specials, [1, *first.shape[-1:], first.size]):
        spoiled = first.copy()
        spoiled.flat[:count] = special
        yield f"{count} of {special}", {**inputs, name: spoiled}


def assert_results_match(expected, actual, what):
    for want, got in zip(expected, actual, strict=True):
        largest = np.abs(want[np.isfinite(want)].astype(float)).max(initial=0)
        tolerance = (1e-2 if want.dtype == np.float16 else 1e-4) * largest
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=what, strict=True)


def assert_same_function(original, fused, specials=()):
    ran = 0
    for what, inputs in hard_inputs(original, specials):
        try:
            expected = run_onnx(original, inputs)
        except Exception:  # noqa: BLE001 - what the original cannot run, the fused need not.
            continue
        assert_results_match(expected, run_onnx(fused, inputs), what)
        ran += 1
    assert ran >= 2


def target_with(name, kernels, folder):
    target = json.loads(output("targets", name))
    target["kernels"] |= kernels
    (folder / "target.json").write_text(json.dumps(target))
    return folder / "target.json"


def fuse(path, *options):
    fused = path.with_name("fused.onnx")
    return run("fuse", path, "-o", fused, *options), fused


@pytest.mark.parametrize(("form", "target"), OUTCOMES)
def test_form(form, target, model_file, tmp_path):
    original, outcome = form.model(), form.outcomes[target]
    is_ort = target.startswith("ort")
    if target == "ort+":
        slow = ["add_layer_norm", "add_rms_norm", "matmul_activation"]
        target = target_with("ort", {kind: {} for kind in slow}, tmp_path)
    path, options = model_file(original), ["--target", target, *planned_dims(original)]
    plan = plan_json(path, *options)
    result, fused_path = fuse(path, *options)
    assert result.returncode == 0, result.stderr
    fused = onnx.load(fused_path)

    if outcome.startswith("!"):
        assert outcome[1:] in {refusal["reason"] for refusal in plan["rejected"]}
    else:
        assert operators(fused) == sorted(outcome.split())
    assert [o.version for o in fused.opset_import if not o.domain] == [form.opset]
    if not is_ort or UNCHECKED.isdisjoint(operators(fused)):
        onnx.checker.check_model(fused, full_check=True)
    if is_ort or target == "onnx":
        assert not fused.functions
    assert_same_function(original, fused, form.specials)
    if not fused.functions:
        total = cost_json(fused_path, *options)["total"]
        for count in ["flops", "bytes", "overhead_ns", "time_ns"]:
            assert total[count] == plan["after"][count], count


@pytest.mark.usefixtures("quiet_runtime")
@pytest.mark.parametrize("opset", range(24, onnx.defs.onnx_opset_version()))
def test_what_is_written_still_loads_at_a_later_opset(opset):
    """Operators get stricter, and the runtime lacks some kernels at some opsets."""
    models = [form.model() for form in FORMS]
    for model in models:
        model.opset_import[0].version = opset
    loading = [model for model in models if attempt(load_onnx, model)]
    assert len(loading) > len(models) / 2
    for model in loading:
        load_onnx(fuse_in_process(model, "onnx", strategy="all"))


def test_a_function_holds_the_folded_convolution(model_file):
    _, fused = fuse(model_file(form_named("conv_bn_residual").model()))
    (function,) = onnx.load(fused).functions
    assert [node.op_type for node in function.node] == ["Conv", "Add", "Relu"]


def test_norms_without_a_scale_share_their_ones(model_file):
    layer = """m{i} = ReduceMean<axes=[-1]>(x{i}) c{i} = Sub(x{i}, m{i}) s{i} = Mul(c{i}, c{i})
        v{i} = ReduceMean<axes=[-1]>(s{i}) e{i} = Add(v{i}, small) d{i} = Sqrt(e{i})
        x{next} = Div(c{i}, d{i})"""
    body = " ".join(layer.format(i=i, next=i + 1) for i in range(3))
    path = model_file(f"g (float[n,8] x0) => (float[n,8] x3) <float small = {{1e-5}}> {{ {body} }}")
    _, fused = fuse(path, "--target", "ort")
    graph = onnx.load(fused).graph
    assert [node.op_type for node in graph.node] == ["LayerNormalization"] * 3
    assert len(graph.initializer) == 1
    assert_same_function(onnx.load(path), fused)


def test_f64_weights_fold_in_f64(model_file):
    """ONNX Runtime has no f64 convolution, so the reference evaluator runs this one."""
    form = form_named("conv_bn")
    original = Form("f64", form.signature, form.body, {}, dtype="double").model()
    fused = onnx.load(fuse(model_file(original), "--target", "onnx")[1])
    inputs = draw_inputs(original, SIZES[0], np.random.default_rng(0))
    want, got = (onnx.reference.ReferenceEvaluator(m).run(None, inputs) for m in (original, fused))
    assert operators(fused) == ["Conv"]
    np.testing.assert_allclose(got[0], want[0], atol=1e-12)


def test_external_weights_are_read_only_to_fold_them(tmp_path):
    original, path = form_named("conv_bn").model(), tmp_path / "model.onnx"
    onnx.save(
        form_named("conv_bn").model(),
        path,
        save_as_external_data=True,
        location="w.bin",
        size_threshold=0,
    )
    fused = onnx.load(fuse(path, "--target", "onnx")[1])
    assert operators(fused) == ["Conv"]
    assert_same_function(original, fused)

    (tmp_path / "w.bin").unlink()
    assert [f["kind"] for f in plan_json(path, "--target", "onnx")["fusions"]] == ["conv_bn"]
    result, _ = fuse(path, "--target", "onnx")
    assert result.returncode == 1
    assert "w.bin" in result.stderr


@pytest.mark.parametrize("target", ["cpu", "onnx"])
@pytest.mark.parametrize(
    ("dtype", "name", "value"),
    [("float16", "G", 6e4), ("float16", "G", 6e-8), ("float", "VAR", -np.float32(0.01))],
)
def test_weights_that_would_not_survive_folding_stay(target, dtype, name, value, model_file):
    body = f"c = Conv<group=2>(x, W) y = {NORM}"
    original = Form("unfoldable", IMAGE, body, {}, dtype=dtype).model()
    tensor = next(t for t in original.graph.initializer if t.name == name)
    spoiled = np.full_like(onnx.numpy_helper.to_array(tensor), value)
    tensor.CopyFrom(onnx.numpy_helper.from_array(spoiled, name))
    result, fused = fuse(model_file(original), "--target", target)
    assert "keeps its weights as they are" in result.stderr
    assert_same_function(original, onnx.load(fused))


def test_a_kernel_with_its_own_speed_stays_a_function(model_file, tmp_path):
    """An operator would be costed at the target's plain rates, and not as the plan said."""
    target = target_with("cpu", {"softmax": {"efficiency": 0.99}}, tmp_path)
    _, fused = fuse(
        model_file(form_named("softmax").model()), "--target", target, "--ban", "generic"
    )
    assert operators(onnx.load(fused)) == ["softmax"]


def test_a_pin_without_an_operator_is_an_error(model_file):
    path = model_file(form_named("gelu_19").model())
    result = run("plan", path, "--target", "onnx", "--pin", "d,e,s,p,y")
    assert result.returncode == 1
    assert "opset" in result.stderr
