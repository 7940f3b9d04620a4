"""Inferred types against the outputs of the node tests that ship in the `onnx` package."""

import itertools
import math
import re
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from node_tests import node_tests
from support import RELEASE_TOOL, REPOSITORY, TOOL, cost_json, save_model

SMALL = 64
OLDEST_OPSET = 7
# In the order of TensorProto.DataType.
DTYPES = re.findall(r'FP_DTYPE\(\w+, +"(.*)"', (REPOSITORY / "ir/dtypes.def").read_text())


@dataclass(frozen=True)
class Verdict:
    output: str
    operator: str  # of the node test that is not expanded into a function body
    exact: bool
    fault: str | None


def as_tensor(value, info):
    """The test's value as a TensorProto; None for a sequence or an optional."""
    if not info.type.HasField("tensor_type"):
        return None
    if isinstance(value, onnx.TensorProto):
        return value
    return numpy_helper.from_array(np.asarray(value))


def strip_types(graph):
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                strip_types(attribute.g)


def without_types(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    strip_types(model.graph)
    # A test names the opset of its operator's last change, which for a few is very old.
    for opset in model.opset_import:
        if not opset.domain:
            opset.version = max(opset.version, OLDEST_OPSET)
    model.ir_version = max(model.ir_version, 4)
    return model


def store_small_inputs(model, values, wanted):
    graph = model.graph
    for info, value in list(zip(graph.input, values, strict=False)):
        tensor = as_tensor(value, info)
        if tensor is not None and math.prod(tensor.dims) <= SMALL and wanted(tensor):
            graph.initializer.append(tensor)
            graph.initializer[-1].name = info.name
            graph.input.remove(info)


def with_constants(case):
    model = without_types(case)
    store_small_inputs(model, case.data_sets[0][0], lambda _: True)
    return model, {}


def with_symbols(case):
    """Names each size of each input, and keeps only integers and scalars as constants."""
    model = without_types(case)
    store_small_inputs(
        model, case.data_sets[0][0], lambda t: t.data_type == onnx.TensorProto.INT64 or not t.dims
    )
    sizes, names = {}, (f"s{number}" for number in itertools.count())
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim:
            if dim.HasField("dim_value"):
                name = next(names)
                sizes[name] = dim.dim_value
                dim.dim_param = name
    return model, sizes


def evaluate(size, sizes):
    """A number, or None if it is unknown or depends on data."""
    try:
        return eval(size, dict(sizes)) if isinstance(size, str) else size
    except NameError:
        return None


def judge(found, expected, sizes):
    """Returns whether the type is exact, and what is wrong with it."""
    dtype, dims = DTYPES[expected.data_type], list(expected.dims)
    shape = None if found["shape"] is None else [evaluate(size, sizes) for size in found["shape"]]
    fits = shape is None or (
        len(shape) == len(dims) and all(a in (None, b) for a, b in zip(shape, dims, strict=True))
    )
    if not fits or found["dtype"] not in (dtype, None, "?"):
        return False, f"{found['dtype']}{found['shape']} with {sizes} is really {dtype}{dims}"
    return (found["dtype"], shape) == (dtype, dims), None


def check(case, operator, prepare, folder, tool):
    model, sizes = prepare(case)
    report = cost_json(save_model(folder, model, f"{case.name}.onnx"), tool=tool)
    found = {
        output["name"]: output for node in report["nodes"] for output in node["outputs"] if output
    }
    verdicts = []
    for info, value in zip(case.model.graph.output, case.data_sets[0][1], strict=True):
        expected = as_tensor(value, info)
        if expected is not None:
            verdict = judge(found[info.name], expected, sizes)
            verdicts.append(Verdict(f"{case.name}: {info.name}", operator, *verdict))
    return verdicts


@pytest.fixture(scope="module")
def check_all(tmp_path_factory):
    cases = node_tests()
    assert len(cases) > 1500

    def operator_of(case):
        plain = cases.get(re.sub("_expanded.*", "", case.name), case)
        return plain.model.graph.node[-1].op_type

    def run(prepare):
        folder = tmp_path_factory.mktemp(prepare.__name__)
        # The sanitizers take most of a run's time to start, so they watch only a sample.
        tools = itertools.cycle([TOOL] + [RELEASE_TOOL] * 15)

        def check_one(case, tool):
            return check(case, operator_of(case), prepare, folder, tool)

        return list(itertools.chain.from_iterable(map(check_one, cases.values(), tools)))

    return run


@pytest.fixture(scope="module")
def verdicts(check_all):
    return check_all(with_constants)


def faults(verdicts):
    return [f"{verdict.output}: {verdict.fault}" for verdict in verdicts if verdict.fault]


def test_no_inferred_type_is_wrong(verdicts):
    assert faults(verdicts) == []


def test_nearly_all_types_are_exact(verdicts):
    assert sum(verdict.exact for verdict in verdicts) >= 0.95 * len(verdicts)


def test_the_docs_list_the_operators_that_are_not_exact(verdicts):
    page = (REPOSITORY / "docs/shapes.md").read_text()
    section = page.split("## Operators that are not exact")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row)}
    assert listed == {verdict.operator for verdict in verdicts if not verdict.exact}


def test_symbolic_shapes_evaluate_to_the_real_ones(check_all):
    verdicts = check_all(with_symbols)
    assert faults(verdicts) == []
    assert sum(verdict.exact for verdict in verdicts) >= 0.9 * len(verdicts)
