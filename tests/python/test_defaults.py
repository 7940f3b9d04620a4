"""With no target, `plan` shows what `tune` would build, and `fuse` writes a portable model."""

import json

import onnx
import pytest

import fuseplan
from support import EXAMPLE, REPOSITORY, output, plan_json

GENERATED = "--target", "ort", "--kernels", "unwritten.so"
TEXT_MODEL = REPOSITORY / "examples/layer.fuseplan"
FORMATS = REPOSITORY / "tests/formats"


def by_default(*args):
    return output(*args, target=None)


@pytest.mark.parametrize(
    "words",
    [
        ("plan", EXAMPLE),
        ("plan", EXAMPLE, "--format", "json"),
        ("plan", EXAMPLE, "--dim", "sequence=1..4"),
        ("explain", EXAMPLE, "#20"),
    ],
)
def test_an_onnx_model_is_planned_for_onnx_runtime_with_kernels(words):
    assert by_default(*words) == output(*words, *GENERATED)


def test_a_named_target_has_no_generated_kernels_unasked():
    for options, expected in (((), True), (("--target", "ort"), False)):
        fusions = plan_json(EXAMPLE, *options, target=None)["fusions"]
        assert any(fusion.get("generated") for fusion in fusions) == expected


def test_the_text_ir_is_planned_for_cpu():
    for words in (("plan", TEXT_MODEL), ("fuse", TEXT_MODEL, "-o", "-", "--format", "text")):
        assert by_default(*words) == output(*words, "--target", "cpu")
    assert fuseplan.plan(TEXT_MODEL).to_dict()["target"] == "cpu"


@pytest.mark.parametrize(
    ("backend", "driver", "planned", "fused"),
    [
        ("ort", "", "ort", "onnx"),
        ("cpu", "onnxruntime 1.32.0, threads=1", "ort", "onnx"),
        ("onnx", "onnxruntime 1.32.0, threads=1", "ort", "onnx"),
        ("cpu", "runtime 1.0", "cpu", "cpu"),
    ],
)
def test_only_a_profile_of_another_runtime_changes_the_default(
    backend, driver, planned, fused, tmp_path
):
    profile = json.loads((FORMATS / "profile-v1.json").read_text())
    profile["devices"][0]["backend"], profile["devices"][0]["hardware"]["driver"] = backend, driver
    options = "--profile", "-", "--hardware", "any"
    piped = {"target": None, "input": json.dumps(profile)}
    plan = plan_json(EXAMPLE, *options, **piped)
    assert (plan["target"], plan["after"]["basis"]) == (planned, "scaled")

    output("fuse", EXAMPLE, "-o", tmp_path / "fused.onnx", *options, **piped)
    domains = {node.domain for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert domains == ({""} if fused == "onnx" else {"", "fuseplan"})


def test_fuse_writes_standard_operators_only(tmp_path):
    by_default("fuse", EXAMPLE, "-o", tmp_path / "fused.onnx")
    original, fused = onnx.load(EXAMPLE), onnx.load(tmp_path / "fused.onnx")
    onnx.checker.check_model(fused, full_check=True)
    assert len(fused.graph.node) < len(original.graph.node)
    assert {node.domain for node in fused.graph.node} == {""}
    assert (fused.opset_import, list(fused.functions)) == (original.opset_import, [])
    assert fuseplan.fuse(EXAMPLE) == fused


def test_python_plans_as_the_command_does():
    expected = json.loads(by_default("plan", EXAMPLE, "--format", "json"))
    for model in (EXAMPLE, EXAMPLE.read_bytes(), onnx.load(EXAMPLE)):
        assert fuseplan.plan(model).to_dict() == expected
    assert fuseplan.plan(EXAMPLE, kernels=True).to_dict() == expected
    assert fuseplan.plan(EXAMPLE, kernels=False).to_dict() == plan_json(EXAMPLE, target="onnx")
    assert fuseplan.plan(EXAMPLE).explain(20) + "\n" == by_default("explain", EXAMPLE, "#20")


def test_python_fuses_for_onnx_runtime_when_given_a_library(tmp_path):
    fused = fuseplan.fuse(EXAMPLE, kernels=tmp_path / "kernels.so")
    assert any(node.domain.startswith("fuseplan.kernels.") for node in fused.graph.node)
