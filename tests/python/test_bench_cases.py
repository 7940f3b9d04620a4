"""CI runs no benchmark, so this is what keeps their graphs valid."""

import pytest

from bench.kernels import single
from bench.ort_kernels import cases
from support import run_onnx


@pytest.mark.parametrize("case", [*single.CASES, *cases.CASES], ids=lambda case: case.name)
def test_a_case_runs_on_its_own_inputs(case):
    model, inputs = case.build(*case.sizes[0])
    assert run_onnx(model, inputs)[0].size > 0
