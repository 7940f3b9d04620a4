"""A node that reads only constants keeps its result in `fuse`, whatever numbers they hold."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import output, run_onnx

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int32, np.int64]
YES = np.array([True])


NO_WORK = {"Identity", "Constant"}


def edges(dtype):
    """Each as a tensor of one element."""
    if dtype in FLOATS:
        numbers = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -2.5, np.finfo(dtype).max]
    else:
        info = np.iinfo(dtype)
        # A double rounds the last to halfway between two floats.
        numbers = [info.min, info.max, -7, 0, 1, 3, 39, 2**53 + 1, 2**60 + 2**36 + 1]
        numbers = [number for number in numbers if number <= info.max]
    return [np.array([number], dtype) for number in numbers]


def cases(dtype):
    """An operator, its operands, and its attributes."""
    is_float = dtype in FLOATS
    for a in edges(dtype):
        unary = ["Neg", "Abs", "Sign", "Clip"]
        unary += ["Relu", "Sqrt", "Reciprocal", "Floor", "Ceil", "Round"] * is_float
        yield from ((op, [a], {}) for op in unary)
        for to in [*FLOATS, *INTEGERS, np.uint8, np.bool_]:
            yield "Cast", [a], {"to": helper.np_dtype_to_tensor_dtype(np.dtype(to))}
    for a, b in itertools.product(edges(dtype), repeat=2):
        binary = ["Add", "Sub", "Mul", "Pow", "Max", "Min", "Equal", "Less"]
        binary += ["Div"] * (is_float or b.item() != 0)
        yield from ((op, [a, b], {}) for op in binary)
        for op in ["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"]:
            yield op, [np.concatenate([a, b])], {}
        yield "Clip", [a, b[0]], {}
        yield "Clip", [a, None, b[0]], {}
        yield "Where", [YES, a, b], {}
        yield "Where", [~YES, a, b], {}


def model_of(listed):
    nodes, constants = [], []
    for i, (op, operands, attributes) in enumerate(listed):
        named = {f"c{i}_{slot}": value for slot, value in enumerate(operands)}
        constants += [
            helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))
            for name, value in named.items()
            if value is not None
        ]
        inputs = ["" if value is None else name for name, value in named.items()]
        nodes.append(helper.make_node(op, inputs, [f"y{i}"], **attributes))
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    graph = helper.make_graph(constants + nodes, "constants", [], outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS])
def test_results_at_the_edges_of_a_dtype(dtype, model_file, tmp_path):
    listed = list(cases(dtype))
    model, fused = model_of(listed), tmp_path / "fused.onnx"
    output("fuse", model_file(model), "-o", fused)

    kept = [node for node in onnx.load(fused).graph.node if node.op_type not in NO_WORK]
    assert len(kept) < len(listed) / 2
    for case, found, expected in zip(listed, run_onnx(fused, {}), run_onnx(model, {}), strict=True):
        # As text, the zeros differ and all NaNs are alike.
        assert repr(found.tolist()) == repr(expected.tolist()), case
