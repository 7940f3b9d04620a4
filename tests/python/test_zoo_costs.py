"""Costs of real models: nothing is uncounted, and the contractions agree with PyTorch."""

import onnx
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from support import cost_json, dim_options

COUNTS = ["kernel", "onnx"]


@pytest.fixture
def stripped(model_file):
    """`stripped(path)` saves a copy of a model without any shape annotation but its inputs'."""

    def strip(path):
        model = onnx.load(path)
        del model.graph.value_info[:]
        for value in model.graph.output:
            value.type.tensor_type.ClearField("shape")
        return model_file(model)

    return strip


def uncounted(report):
    """Returns the nodes that have no count."""
    return [(node["op"], node["name"]) for node in report["nodes"] if node["flops"] is None]


@pytest.mark.parametrize("count", COUNTS)
def test_an_export_is_fully_counted(zoo_entry, stripped, count):
    model = stripped(zoo_entry.path())
    symbolic = cost_json(model, "--count", count)
    assert uncounted(symbolic) == []

    dims = zoo_entry.dims(batch=3, sequence=17)
    concrete = cost_json(model, "--count", count, *dim_options(dims))
    for field in ["flops", "bytes", "overhead_ns"] if count == "kernel" else ["flops"]:
        assert eval(str(symbolic["total"][field]), dict(dims)) == concrete["total"][field] > 0


@pytest.mark.parametrize("count", COUNTS)
def test_a_published_model_is_fully_counted(published, stripped, count):
    report = cost_json(stripped(published.path()), "--count", count)
    assert uncounted(report) == []
    assert report["total"]["flops"] is not None


def contraction_flops(report, graph):
    """Sums the matmuls and convolutions, less Gemm's bias, which PyTorch's counter leaves out."""
    total = 0
    for node, source in zip(report["nodes"], graph.node, strict=True):
        if source.op_type in {"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum"}:
            total += node["flops"]
        if source.op_type == "Gemm" and len(source.input) == 3:
            rows, columns = node["outputs"][0]["shape"]
            total -= rows * columns
    return total


def test_contractions_agree_with_pytorch(zoo_entry):
    module = zoo_entry.module()
    arguments = module.arguments(zoo_entry.inputs(batch=3, sequence=17))
    # The counter has no formula for the CPU's fused attention, so that must be spelled out.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        module(*arguments)

    path = zoo_entry.path()
    report = cost_json(path, "--count", "onnx", *dim_options(zoo_entry.dims(batch=3, sequence=17)))
    assert contraction_flops(report, onnx.load(path).graph) == counter.get_total_flops() > 0
