"""Generated matmuls, which the `torch` target has. ONNX Runtime serves as their host here."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import fuseplan
from fusing import assert_match
from kernel_support import keen_target
from support import run_onnx

# Depth and width: one panel, strips, strips with a rest, several slices, and the transposed way.
SIDES = [(5, 17), (40, 192), (33, 150), (520, 192), (515, 141)]
LAYERS = """
    gemm{i} = Gemm<transB=1, alpha=0.5>(flat{i}, turned{i}, bias{i})
    plain{i} = MatMul(x{i}, w{i})
    biased{i} = Add(plain{i}, bias{i})
    active{i} = Tanh(biased{i})
    y{i} = Add(active{i}, residual{i})
    again{i} = Transpose<perm=[1,0]>(turned{i})
    linear{i} = MatMul(x{i}, again{i})
    z{i} = Mul(linear{i}, residual{i})"""


def shapes_of(i, k, n):
    return {
        f"flat{i}": ("rows", k),
        f"x{i}": ("batch", "rows", k),
        f"residual{i}": ("batch", "rows", n),
        f"w{i}": (k, n),
        f"turned{i}": (n, k),
        f"bias{i}": (n,),
    }


SHAPES = {name: shape for i, kn in enumerate(SIDES) for name, shape in shapes_of(i, *kn).items()}


@pytest.fixture(scope="module")
def target():
    described = keen_target()
    described["kernels"] = {"generated_matmul": {"efficiency": 2}}
    return json.dumps(described)


@pytest.fixture(scope="module")
def model():
    inputs = ", ".join(f"float[{','.join(map(str, s))}] {name}" for name, s in SHAPES.items())
    outputs = ", ".join(f"{name}{i}" for i in range(len(SIDES)) for name in ("gemm", "y", "z"))
    body = "".join(LAYERS.format(i=i) for i in range(len(SIDES)))
    header = '<ir_version: 9, opset_import: ["" : 17]>'
    return onnx.shape_inference.infer_shapes(
        onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}")
    )


def test_each_product_takes_its_epilogue(model, target):
    fusions = fuseplan.plan(model, target, kernels=True, dims={"rows": 64}).to_dict()["fusions"]
    assert all(fusion["generated"] for fusion in fusions)
    assert sorted(len(fusion["nodes"]) for fusion in fusions) == sorted([1, 2, 4] * len(SIDES))


def test_a_few_rows_are_generated_too_but_for_the_shallowest_product(model, target):
    fusions = fuseplan.plan(model, target, kernels=True, dims={"rows": 4}).to_dict()["fusions"]
    fused = {name for fusion in fusions for name in fusion["names"]}
    assert {f"{name}{i}" for i in range(1, len(SIDES)) for name in ("gemm", "y", "z")} <= fused
    assert "gemm0" not in fused


def test_results_match_at_every_number_of_rows(model, target):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = fuseplan.session(model, options, target=target, dims={"rows": 64})
    rng = np.random.default_rng(0)
    for batch, rows in [(1, 1), (1, 8), (2, 25), (0, 3), (2, 0), (1, 256), (3, 197), (1, 530)]:
        sizes = {"batch": batch, "rows": rows}
        feed = {
            name: rng.standard_normal([sizes.get(size, size) for size in shape], np.float32) / 4
            for name, shape in SHAPES.items()
        }
        # Zeros may be skipped, but not where they meet an infinity.
        for i in range(len(SIDES) if rows == 25 else 0):
            feed[f"x{i}"][..., 3:] = feed[f"flat{i}"][..., 3:] = 0
            feed[f"w{i}"][-1, 0] = feed[f"turned{i}"][0, -1] = np.inf
        assert_match(session.run(None, feed), run_onnx(model, feed))
