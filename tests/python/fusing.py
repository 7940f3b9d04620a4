"""Fuses models, and checks what every fused model must satisfy."""

import copy
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import fuseplan
from fuseplan._verify.compare import compare
from support import TOOL, cost_json, dim_options, output, plan_json, run

# `torch` describes PyTorch's kernels, and ONNX is not written for it.
TARGETS = [
    target["name"]
    for target in json.loads(output("targets", "--format", "json"))["targets"]
    if target["name"] != "torch"
]
COUNTS = ("flops", "bytes", "overhead_ns", "time_ns")
# The first opset in which each is standard. ONNX Runtime has them in the default domain all along.
RUNTIME_OPERATORS = {"SimplifiedLayerNormalization": np.inf, "LayerNormalization": 17}


def fuse(model, out, *options, tool=TOOL):
    """Runs `fuseplan fuse`, which must succeed, and returns `out`."""
    result = run("fuse", model, "-o", out, *options, tool=tool)
    assert result.returncode == 0, result.stderr
    return out


def fuse_in_process(path, target, **choices):
    """Returns the fused ModelProto. For a small model, this is far quicker than the tool."""
    with warnings.catch_warnings(action="ignore", category=fuseplan.ModelWarning):
        return fuseplan.fuse(path, target, **choices)


def attempt(function, *args):
    """What the function returns, or None if ONNX or its runtime cannot take the model."""
    try:
        return function(*args)
    except Exception:  # noqa: BLE001 - their exceptions have no base class in common.
        return None


def assert_match(found, expected):
    """Compares outputs of ONNX Runtime, or lists of them, as `fuseplan verify` does."""
    problem = compare(expected, found).problem
    assert problem is None, problem


def random_inputs(model, size):
    """Every symbolic size is `size`. Integers are 0 or 1, which suits masks and indices alike."""
    rng = np.random.default_rng(size)
    stored = {weight.name for weight in model.graph.initializer}
    inputs = {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [dim.dim_value if dim.HasField("dim_value") else size for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind == "f":
            inputs[info.name] = rng.standard_normal(shape).astype(dtype)
        elif info.name not in stored:
            inputs[info.name] = np.asarray(rng.integers(2, size=shape), dtype)
    return {
        name: value for name, value in inputs.items() if model.ir_version > 3 or name not in stored
    }


def all_nodes(graph):
    """Those of its subgraphs too."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def check_model(source, target="cpu"):
    """Runs onnx.checker in full. For `ort`, that runtime's own operators count as foreign ones."""
    model = copy.deepcopy(source) if isinstance(source, onnx.ModelProto) else onnx.load(source)
    names = [node.name for node in model.graph.node if node.name]
    assert len(names) == len(set(names))
    opset = max((entry.version for entry in model.opset_import if not entry.domain), default=0)
    foreign = [
        node
        for node in all_nodes(model.graph)
        if target == "ort" and not node.domain and opset < RUNTIME_OPERATORS.get(node.op_type, 0)
    ]
    for node in foreign:
        node.domain = "runtime"
    if foreign:
        model.opset_import.add(domain="runtime", version=1)
    onnx.checker.check_model(model, full_check=True)


def assert_costs_as_planned(model, fused, pricing=(), planning=(), tool=TOOL):
    """`pricing` holds the target and the sizes, and `planning` the plan's other options."""
    plan = plan_json(model, *pricing, *planning, tool=tool)
    again = plan_json(fused, *pricing, "--strategy", "none", tool=tool)
    total = cost_json(fused, *pricing, *dim_options(assumed_dims(again)), tool=tool)["total"]
    assert_same_totals(plan, again["before"], total)


def assert_costs_as_planned_in_process(model, fused, target, shapes, strategy):
    with warnings.catch_warnings(action="ignore", category=fuseplan.ModelWarning):
        plan = fuseplan.plan(model, target, shapes=shapes, strategy=strategy).to_dict()
        again = fuseplan.plan(fused, target, shapes=shapes, strategy="none").to_dict()
        total = fuseplan.cost(fused, target, shapes=shapes, dims=assumed_dims(again)).total
    if total["time_ns"] > plan["after"]["time_ns"] and keeps_weights(
        model, target, shapes, strategy
    ):
        # A plan reads no weights, so it cannot know that these will not fold.
        assert plan["after"]["time_ns"] <= total["time_ns"] <= plan["before"]["time_ns"]
    else:
        assert_same_totals(plan, again["before"], total)


def keeps_weights(model, target, shapes, strategy):
    if Path(model).suffix != ".onnx":
        return False
    with warnings.catch_warnings(record=True, action="always") as caught:
        fuseplan.fuse(model, target, shapes=shapes, strategy=strategy)
    return any("keeps its weights as they are" in str(warning.message) for warning in caught)


def assumed_dims(plan):
    return {name: plan["dims"][name] for name in plan["assumed_dims"]}


def assert_same_totals(plan, before, total):
    """`before` is from a plan of the fused model, and `total` from its costs."""
    after = {count: plan["after"][count] for count in COUNTS}
    # A second canonical form can find more to drop: merged nodes now share the sizes that they
    # find in data, and two spellings of one thing are now written as the same operator.
    if before["kernels"] < plan["after"]["kernels"]:
        assert all(before[count] <= after[count] for count in COUNTS)
    else:
        assert {count: before[count] for count in COUNTS} == after
        assert before["kernels"] == plan["after"]["kernels"]
    # A schedule's operations depend on which sizes are known to be equal, and a file can say more.
    is_scheduled = any(fusion.get("generated") for fusion in plan["fusions"])
    for count in COUNTS:
        share = 1e-4 if is_scheduled and count == "time_ns" else 1e-12
        assert total[count] == pytest.approx(after[count], rel=share), count
