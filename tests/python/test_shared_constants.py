"""A large constant is read once, however many matches ask what it holds."""

import numpy as np
from onnx import numpy_helper

from support import parse_model, plan_json

# Reading the constant again for each layer would take many minutes.
LAYERS = 4000
HANG_SECONDS = 60
SIDE = 2048


def kinds_planned(model_file, shape, layer, constants, stored=""):
    body = "\n".join(layer.format(i=i, next=i + 1) for i in range(LAYERS))
    signature = f"g (float[{shape}] x0) => (float[{shape}] x{LAYERS})"
    model = parse_model(f"{signature} {stored} {{ {body} }}")
    model.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in constants.items()
    )
    plan = plan_json(model_file(model), "--ban", "generic", timeout=HANG_SECONDS)
    return [fusion["kind"] for fusion in plan["fusions"]]


def test_each_shared_scale_keeps_its_own_verdict(model_file):
    even = np.full((SIDE, SIDE), 2, np.float32)
    uneven = even.copy()
    uneven[-1, -1] = 3
    layer = """a{i} = Div(x{i}, even) b{i} = Softmax(a{i})
        c{i} = Div(b{i}, uneven) x{next} = Softmax(c{i})"""
    kinds = kinds_planned(model_file, f"{SIDE},{SIDE}", layer, {"even": even, "uneven": uneven})
    assert kinds == ["masked_softmax"] * LAYERS


def test_layers_share_a_rotary_table(model_file):
    layer = """a{i} = Slice(x{i}, zero, one, last) b{i} = Slice(x{i}, one, two, last)
        n{i} = Neg(b{i}) t{i} = Concat<axis=-1>(n{i}, a{i})
        c{i} = Mul(x{i}, table) s{i} = Mul(t{i}, table) x{next} = Add(c{i}, s{i})"""
    stored = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1}>"
    table = np.arange(SIDE * SIDE, dtype=np.float32).repeat(2).reshape(-1, 2)
    kinds = kinds_planned(model_file, f"{len(table)},2", layer, {"table": table}, stored)
    assert kinds == ["rope"] * LAYERS
