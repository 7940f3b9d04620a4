"""Times patterns in ONNX Runtime, on one thread of this CPU."""

import math
import random
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx.version_converter import convert_version

import fuseplan
from bench.decisions.cases import Case, DataError, pattern_model
from bench.decisions.planner import Planner
from fuseplan._calibrate.onnx_runtime import OnnxRuntime, in_blocked_layout, values_of
from fuseplan._calibrate.pieces import Cutter, Piece, model_like
from fuseplan._calibrate.spread import rounded
from fuseplan._calibrate.timing import Runs, Timer, interleave

Dims = dict[str, int]

# The first whose Attention takes the heads on an axis of their own.
OPSET = 23
BATCH, ROUNDS = 22, 21
WEIGHTS = ("w", "b")
MOST_FLOPS, MOST_ELEMENTS = 2**29, 2**22

# The least and the most of each size, and its step.
_ROWS = {"R": (1, 2**16, 1), "C": (8, 2**17, 4)}
_PRODUCT = {"M": (1, 4096, 1), "K": (16, 4096, 8), "N": (16, 4096, 8)}
_RANGES = {
    "matmul_bias": _PRODUCT,
    "matmul_bias_relu": _PRODUCT,
    "attention": {
        "B": (1, 4, 1), "H": (1, 16, 1), "S": (1, 1024, 1), "L": (16, 4096, 1), "D": (32, 128, 32),
    },
    "conv_relu": {"B": (1, 4, 1), "C": (16, 512, 16), "S": (7, 112, 1), "F": (16, 512, 16)},
}  # fmt: skip


def _fits(dims: Dims) -> bool:
    if "F" in dims:
        return 18 * dims["S"] * math.prod(dims.values()) <= MOST_FLOPS
    if "L" in dims:
        cache = math.prod(dims.values()) // dims["S"]
        return 4 * dims["S"] * cache <= MOST_FLOPS and cache <= MOST_ELEMENTS
    if "K" in dims:
        volume = math.prod(dims.values())
        return 2 * volume <= MOST_FLOPS and volume // min(dims.values()) <= MOST_ELEMENTS
    return 2**10 <= math.prod(dims.values()) <= MOST_ELEMENTS


def _is_never_calibrated(dims: Dims) -> bool:
    """Apart from a count of rows, `calibrate` picks only sizes that it has rounded."""
    return any(size != rounded(size) for name, size in dims.items() if name != "R")


def _shapes(pattern: str, seed: int) -> Iterator[Dims]:
    generator = random.Random(f"{seed} {pattern}")
    while True:
        dims = {
            name: step * round(least * (most / least) ** generator.random() / step)
            for name, (least, most, step) in _RANGES.get(pattern, _ROWS).items()
        }
        if _fits(dims) and _is_never_calibrated(dims):
            yield dims


def draw_shapes(patterns: Iterable[str], count: int, seed: int) -> list[tuple[str, Dims]]:
    """Return so many log-uniform shapes of each pattern, none of which `calibrate` times."""
    streams = {pattern: _shapes(pattern, seed) for pattern in patterns}
    return [(pattern, next(shapes)) for _ in range(count) for pattern, shapes in streams.items()]


def _with_values(model: onnx.ModelProto, noise: np.ndarray) -> Piece:
    """Return a pattern with inputs, and with its weights stored, as in a real model."""
    values = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value for dim in tensor.shape.dim]
        is_labels = tensor.elem_type == onnx.TensorProto.INT64
        values[value.name] = np.zeros(shape, np.int64) if is_labels else np.resize(noise, shape)
    weights = [onnx.numpy_helper.from_array(values.pop(n), n) for n in WEIGHTS if n in values]
    return Piece(model_like(model, model.graph.node, values, ["y"], weights), values)


def _in_a_row(whole: Piece) -> Piece:
    """Return the nodes unfused. A convolution gets the layout that it has when fused."""
    first, *rest = whole.model.graph.node
    if first.op_type != "Conv":
        return whole
    blocked = in_blocked_layout(Cutter(whole).cut([0], values_of(whole, first.input)))
    blocked.model.graph.node[-1].output[0] = first.output[0]
    blocked.model.graph.node.extend(rest)
    return blocked


class NewerPlanner(Planner):
    """Plans the cases in the opset that they are measured in."""

    def save_model(self, cases: Sequence[Case]) -> Path:
        """Write one model that holds the cases side by side, over the one before."""
        path = super().save_model(cases)
        onnx.save(convert_version(onnx.load(path), OPSET), path)
        return path


class Bench:
    """Measures cases, fused as `target` writes them."""

    def __init__(self, patterns: Mapping[str, str], target: Path) -> None:
        self._patterns = patterns
        self._target = target
        self._runtime = OnnxRuntime()
        self._noise = np.random.default_rng(1).standard_normal(65521, np.float32)

    def _timers(self, pattern: str, dims: Dims) -> list[Timer]:
        model = convert_version(pattern_model(self._patterns[pattern], "f32", dims), OPSET)
        whole = _with_values(model, self._noise)
        fused = Piece(fuseplan.fuse(whole.model, self._target, strategy="all"), whole.inputs)
        work = dict(fuseplan.cost(whole.model).total)
        timers = [self._runtime.timer(piece, work) for piece in (_in_a_row(whole), fused)]
        if None in timers:
            raise DataError(f"ONNX Runtime cannot run {pattern} at {dims}")
        return [*filter(None, timers)]

    def measure(self, shapes: Sequence[tuple[str, Dims]]) -> list[Case]:
        """Time each pattern's nodes in a row, and its fused kernel."""
        measured: list[list[Runs]] = []
        for first in range(0, len(shapes), BATCH):
            batch = [self._timers(*one) for one in shapes[first : first + BATCH]]
            interleave([timer for timers in batch for timer in timers], ROUNDS)
            measured += [[timer.runs for timer in timers] for timers in batch]
        at_ease, cases = self._runtime.gauge.at_ease(), []
        for (pattern, dims), runs in zip(shapes, measured, strict=True):
            parts_us, fused_us = (statistics.median(one.samples(at_ease)) / 1e3 for one in runs)
            cases.append(Case(pattern, "f32", dims, parts_us, fused_us, {}))
        return cases
