"""What `fuse` writes by default runs in another runtime, as the original does."""

import sys

import numpy as np
import onnx
import pytest

from support import EXAMPLE, output

TOKENS = 16


@pytest.fixture(scope="module")
def run_in_openvino():
    with pytest.MonkeyPatch.context() as patch:
        # Or importing OpenVINO would send usage statistics.
        patch.setitem(sys.modules, "openvino_telemetry", None)
        import openvino
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    return lambda path, inputs: core.compile_model(path, "CPU", settings)(inputs).to_tuple()


@pytest.fixture
def check(run_in_openvino, tmp_path):
    def fuse_and_compare(model, inputs):
        fused = tmp_path / "fused.onnx"
        output("fuse", model, "-o", fused, target=None)
        results = run_in_openvino(fused, inputs), run_in_openvino(model, inputs)
        for found, expected in zip(*results, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())
        return fused

    return fuse_and_compare


def test_the_example_runs(check):
    graph = onnx.load(EXAMPLE).graph
    fused = check(EXAMPLE, {info.name: np.ones((1, TOKENS), np.int64) for info in graph.input})
    assert len(onnx.load(fused).graph.node) < len(graph.node)


def test_an_exported_model_runs(zoo_entry, check):
    check(zoo_entry.path(), zoo_entry.inputs(sequence=TOKENS))
