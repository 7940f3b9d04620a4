"""Measured cases, in the format of data/README.md, and the models of their patterns."""

import functools
import json
import math
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

DATA = Path(__file__).with_name("data")
H100_CASES = DATA / "h100.jsonl"
PATTERNS_FILE = DATA / "patterns.json"
OPSET = 17

_ELEMENT_TYPES = {"f32": onnx.TensorProto.FLOAT, "f16": onnx.TensorProto.FLOAT16}


class DataError(Exception):
    """A file that the user gave cannot be used; the message says why."""


@dataclass(frozen=True)
class Case:
    """One pattern at one shape and dtype. Times are in microseconds."""

    pattern: str
    dtype: str
    dims: Mapping[str, int]
    parts_us: float
    fused_us: float
    node_us: Mapping[str, float]

    @property
    def shape(self) -> tuple[str, tuple[int, ...]]:
        """What the dtypes of one case share."""
        return self.pattern, tuple(self.dims.values())

    def __str__(self) -> str:
        sizes = " ".join(f"{name}={size}" for name, size in self.dims.items())
        return f"{self.pattern} {self.dtype} {sizes}"


def read_patterns(path: Path = PATTERNS_FILE) -> dict[str, str]:
    """Return each pattern's graph in ONNX's text syntax, with `T` for its element type."""
    return dict(json.loads(path.read_text()))


@functools.cache
def _size_names(pattern: str) -> frozenset[str]:
    graph = pattern_model(pattern, "f32").graph
    shapes = (value.type.tensor_type.shape for value in (*graph.input, *graph.output))
    return frozenset(dim.dim_param for shape in shapes for dim in shape.dim if dim.dim_param)


def _parse_case(line: str, patterns: Mapping[str, str]) -> Case:
    record = json.loads(line)
    case = Case(
        record["pattern"],
        record["dtype"],
        {name: int(size) for name, size in record["dims"].items()},
        float(record["parts_us"]),
        float(record["fused_us"]),
        {name: float(time) for name, time in record["node_us"].items()},
    )
    if case.pattern not in patterns:
        raise ValueError(f"the pattern '{case.pattern}' is none of {', '.join(patterns)}")
    if case.dtype not in _ELEMENT_TYPES:
        raise ValueError(f"the dtype '{case.dtype}' is none of {', '.join(_ELEMENT_TYPES)}")
    if unbound := _size_names(patterns[case.pattern]) - case.dims.keys():
        raise ValueError(f"dims lacks {', '.join(sorted(unbound))}")
    if not all(0 <= time < math.inf for time in case.node_us.values()):
        raise ValueError("each of node_us must be 0 or more")
    if not (0 < case.parts_us < math.inf and 0 < case.fused_us < math.inf):
        raise ValueError("parts_us and fused_us must be above 0")
    return case


def read_cases(path: Path, patterns: Mapping[str, str]) -> list[Case]:
    """Read a JSON Lines file of measurements."""
    cases = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        try:
            cases += [_parse_case(line, patterns)] if line.strip() else []
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise DataError(f"{path}:{number}: {cause}; see {DATA / 'README.md'}") from error
    if not cases:
        raise DataError(f"{path} holds no case; see {DATA / 'README.md'}")
    return cases


def pattern_model(text: str, dtype: str, dims: Mapping[str, int] | None = None) -> onnx.ModelProto:
    """Return a pattern as a model, whose sizes stay symbolic unless `dims` gives them."""
    graph = onnx.parser.parse_graph(re.sub(r"\bT\b", "float", text))
    element_type = _ELEMENT_TYPES[dtype]
    for value in (*graph.input, *graph.output):
        tensor = value.type.tensor_type
        if tensor.elem_type == onnx.TensorProto.FLOAT:
            tensor.elem_type = element_type
        for dim in tensor.shape.dim:
            if dims and dim.dim_param:
                dim.dim_value = dims[dim.dim_param]
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.t.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(attribute.t)
            converted = np.asarray(values, onnx.helper.tensor_dtype_to_np_dtype(element_type))
            attribute.t.CopyFrom(onnx.numpy_helper.from_array(converted))
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model_gen_version(graph, opset_imports=opsets)


def _shapes_by_pattern(cases: Sequence[Case]) -> list[list[tuple[str, tuple[int, ...]]]]:
    shapes = sorted({case.shape for case in cases})
    patterns = sorted({case.pattern for case in cases})
    return [[shape for shape in shapes if shape[0] == pattern] for pattern in patterns]


def random_folds(cases: Sequence[Case], count: int, seed: int = 0) -> list[int]:
    """Give each case a fold. Equal sizes share one, across dtypes and across patterns too.

    Patterns have nodes in common, so one pattern's case would give away another's.
    """
    sizes = sorted({case.shape[1] for case in cases})
    random.Random(seed).shuffle(sizes)
    fold_of = {size: index % count for index, size in enumerate(sizes)}
    return [fold_of[case.shape[1]] for case in cases]


def extreme_cases(cases: Sequence[Case], each_end: int) -> list[bool]:
    """Mark the shapes that lie outside the rest: the largest and smallest in each pattern."""
    extremes = set()
    for shapes in _shapes_by_pattern(cases):
        ordered = sorted(shapes, key=lambda shape: math.prod(shape[1]))
        extremes |= {shape[1] for shape in ordered[:each_end] + ordered[-each_end:]}
    return [case.shape[1] in extremes for case in cases]
