"""At the edges of each shape rule, fusing keeps the shapes that ONNX Runtime gives."""

import os
import random
import re
import warnings

import numpy as np
import pytest

import fuseplan
from edge_nodes import MAKERS
from fusing import attempt, fuse_in_process
from support import load_onnx, parse_model

FIRST, END = map(int, os.environ.get("FUSEPLAN_EDGES", "0..25").split(".."))
TRIALS = 12
CONSTANT = re.compile(r"\b(?:int64|int32|float|double|bool)(?:\[\d+\])?\{[^}]*\}")


def draw(make, seed, trial):
    """The node of that seed, with the shapes of that trial. Sizes often repeat, so that it runs."""
    sizes = random.Random(f"{seed} {trial}")
    usual = sizes.randint(1, 2)

    def size(largest=9):
        return usual if largest <= 2 and sizes.random() < 0.6 else sizes.randint(0, largest)

    return make(random.Random(seed), size)


def model_of(node, spell):
    """Shows the shape of the result and of each input, as read from inside a fusion."""
    inputs = [
        f"{dtype}[{', '.join(spell(shape))}] x{number}".replace("[]", "")
        for number, (dtype, shape) in enumerate(typed_shapes(node))
    ]
    constants = {text: f"c{i}" for i, text in enumerate(CONSTANT.findall(node.text))}
    lines = [f"{name} = Constant<value = {text}>()" for text, name in constants.items()]
    lines.append(CONSTANT.sub(lambda match: constants[match[0]], node.text))
    shown = ["y", *(f"x{number}" for number in range(len(inputs)))]
    lines += [
        f"""{name}_real = Cast<to = 1>({name}) {name}_inner = Neg({name}_real)
            {name}_outer = Abs({name}_inner) {name}_shape = Shape({name}_inner)"""
        for name in shown
    ]
    outputs = [f"{name}_{part}" for name in shown for part in ("outer", "shape")]
    return parse_model(f"""
        <ir_version: 10, opset_import: ["": {node.opset}, "com.microsoft": 1, "ai.onnx.ml": 3]>
        edge ({", ".join(inputs)}) => ({", ".join(outputs)}) {{ {" ".join(lines)} }}""")


def typed_shapes(node):
    dtypes = [*node.dtypes, *["float"] * len(node.shapes)]
    return zip(dtypes, node.shapes, strict=False)


def numbers(shape):
    return map(str, shape)


def names(shape):
    """All inputs use the same few, which the runtime does not hold them to."""
    return [f"n{len(shape) - axis}" for axis in range(len(shape))]


def shapes_from(session, node):
    feed = {
        f"x{number}": np.zeros(shape, np.float32 if dtype == "float" else dtype)
        for number, (dtype, shape) in enumerate(typed_shapes(node))
    }
    results = session.run(None, feed)
    return [list(outer.shape) for outer in results[::2]], [read.tolist() for read in results[1::2]]


def counted_shape(model):
    with warnings.catch_warnings(action="ignore", category=fuseplan.ModelWarning):
        nodes = fuseplan.cost(model).to_dict()["nodes"]
    return next(out["shape"] for n in nodes for out in n["outputs"] if out and out["name"] == "y")


def check(nodes, spell):
    """Returns at how many of the sizes the original runs."""
    model = model_of(nodes[0], spell)
    original = attempt(load_onnx, model)
    runs = [(node, attempt(shapes_from, original, node)) for node in nodes if original]
    runs = [(node, expected) for node, expected in runs if expected]
    fused = load_onnx(fuse_in_process(model, "cpu", strategy="all")) if runs else None
    for node, expected in runs:
        assert shapes_from(fused, node) == expected, node
        if spell is numbers and (counted := counted_shape(model)) is not None:
            real = expected[0][0]
            assert len(counted) == len(real), node
            assert all(isinstance(a, str) or a == b for a, b in zip(counted, real, strict=True)), (
                node
            )
    return len(runs)


@pytest.mark.usefixtures("quiet_runtime")
@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_shapes_are_the_runtimes(make):
    ran = 0
    for seed in range(FIRST, END):
        nodes = [draw(make, seed, trial) for trial in range(TRIALS)]
        ran += check(nodes, names) + check(nodes[:1], numbers) + check(nodes[1:2], numbers)
    assert ran >= END - FIRST
