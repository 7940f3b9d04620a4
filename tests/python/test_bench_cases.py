"""CI runs no benchmark, so this is what keeps their graphs valid."""

import onnx
import pytest

from bench.kernels import single
from bench.ort_kernels import cases
from bench.ort_kernels.forced import as_operator
from support import run_onnx


@pytest.mark.parametrize("case", [*single.CASES, *cases.CASES], ids=lambda case: case.name)
def test_a_case_runs_on_its_own_inputs(case, tmp_path):
    model, inputs = case.build(*case.sizes[0])
    assert run_onnx(model, inputs)[0].size > 0
    if case.kernel:
        onnx.save(model, tmp_path / "parts.onnx")
        assert run_onnx(onnx.load(as_operator(case, tmp_path / "parts.onnx")), inputs)[0].size > 0
