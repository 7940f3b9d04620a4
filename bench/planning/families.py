"""Synthetic graphs of any size: those that models resemble, and those that break planners."""

import hashlib
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench.planning import writer
from bench.planning.writer import Graph
from bench.zoo.cache import cached, zoo_directory

ROWS, WIDTH, HEADS = 16, 4, 2
UNARY = ("Relu", "Tanh", "Sigmoid", "Neg", "Exp")
BINARY = ("Add", "Mul", "Sub")


def _linear(g: Graph, x: bytes) -> bytes:
    return g.op("Add", g.op("MatMul", x, g.weight(WIDTH, WIDTH)), g.weight(WIDTH))


def _layer_norm(g: Graph, x: bytes) -> bytes:
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
    variance = g.op("ReduceMean", g.op("Pow", centred, g.weight(fill=2)), axes=[-1])
    normal = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.weight(fill=1e-5))))
    return g.op("Add", g.op("Mul", normal, g.weight(WIDTH)), g.weight(WIDTH))


def _gelu(g: Graph, x: bytes) -> bytes:
    erf = g.op("Erf", g.op("Div", x, g.weight(fill=2**0.5)))
    return g.op("Mul", g.op("Mul", x, g.op("Add", erf, g.weight(fill=1))), g.weight(fill=0.5))


def _attention(g: Graph, x: bytes, mask: bytes) -> bytes:
    def heads(*perm: int) -> bytes:
        split = g.op("Reshape", _linear(g, x), g.integers(1, ROWS, HEADS, WIDTH // HEADS))
        return g.op("Transpose", split, perm=perm)

    scores = g.op("Mul", g.op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1)), g.weight(fill=0.5))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), heads(0, 2, 1, 3))
    return g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), g.integers(1, ROWS, WIDTH))


def _repeat(g: Graph, size: int, step: Callable[[bytes], bytes]) -> None:
    x = g.input(1, ROWS, WIDTH)
    while len(g.nodes) < size:
        x = step(x)
    g.output(x)


def _unary(g: Graph, x: bytes) -> bytes:
    return g.op(UNARY[len(g.nodes) % len(UNARY)], x)


def _chain(g: Graph, size: int) -> None:
    x = g.input(ROWS, WIDTH)
    while len(g.nodes) < size:
        x = g.op("Add", g.op("Relu", _linear(g, x)), g.weight(WIDTH))
    g.output(x)


def _elementwise(g: Graph, size: int) -> None:
    _repeat(g, size, lambda x: _unary(g, g.op("Mul", _unary(g, x), g.weight(WIDTH))))


def _residual(g: Graph, size: int) -> None:
    _repeat(g, size, lambda x: g.op("Add", x, _linear(g, _gelu(g, _linear(g, _layer_norm(g, x))))))


def _transformer(g: Graph, size: int) -> None:
    mask = g.input(1, 1, ROWS, ROWS)

    def layer(x: bytes) -> bytes:
        x = g.op("Add", x, _linear(g, _attention(g, _layer_norm(g, x), mask)))
        normal = _layer_norm(g, x)
        gate = _linear(g, normal)
        gated = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), _linear(g, normal))
        return g.op("Add", x, _linear(g, gated))

    _repeat(g, size, layer)


def _running_sum(g: Graph, size: int) -> None:
    """Residual Adds in one long run, each fed by a MatMul of the same input."""
    shared = g.input(1, ROWS, WIDTH)
    _repeat(g, size, lambda x: g.op("Add", x, g.op("MatMul", shared, g.weight(WIDTH, WIDTH))))


def _fan_out(g: Graph, size: int) -> None:
    shared = g.op("Tanh", g.input(ROWS, WIDTH))
    while len(g.nodes) < size:
        g.output(g.op("Relu", g.op("Add", shared, g.weight(WIDTH))))


def _fan_in(g: Graph, size: int, kind: str, **attributes: int) -> None:
    shared = g.op("Tanh", g.input(ROWS, WIDTH))
    branches = [g.op("Relu", g.op("Mul", shared, g.weight(WIDTH))) for _ in range(size // 2)]
    g.output(g.op(kind, *branches, **attributes))


def _tree(g: Graph, size: int) -> None:
    level = [g.op("Relu", g.input(ROWS, WIDTH)) for _ in range(size // 2)]
    while len(level) > 1:
        kind = BINARY[len(level) % len(BINARY)]
        paired = [g.op(kind, *level[i : i + 2]) for i in range(0, len(level) - 1, 2)]
        level = paired + level[2 * len(paired) :]
    g.output(level[0])


def _random(g: Graph, size: int, reach: int | None) -> None:
    """Operands come from the last `reach` values. A value that nothing reads is an output."""
    rng = random.Random(0)
    values = [g.input(ROWS, WIDTH)]
    unread: dict[bytes, None] = {}

    def operand() -> bytes:
        value = values[-1 - rng.randrange(min(reach or size, len(values)))]
        unread.pop(value, None)
        return value

    while len(g.nodes) < size:
        draw = rng.random()
        if draw < 0.15:
            result = g.op("MatMul", operand(), g.weight(WIDTH, WIDTH))
        elif draw < 0.55:
            result = g.op(rng.choice(UNARY), operand())
        else:
            result = g.op(rng.choice(BINARY), operand(), operand())
        values.append(result)
        unread[result] = None
    for value in unread:
        g.output(value)


def _all_outputs(g: Graph, size: int) -> None:
    x = g.input(ROWS, WIDTH)
    while len(g.nodes) < size:
        x = _unary(g, x)
        g.output(x)


def _distinct(g: Graph, size: int) -> None:
    """Each layer has one row more than the last, so no price repeats."""
    x, row = g.input(ROWS, WIDTH), g.input(1, WIDTH)
    while len(g.nodes) < size:
        x = g.op("Concat", g.op("Relu", _linear(g, x)), row, axis=0)
    g.output(x)


def _views(g: Graph, size: int) -> None:
    shapes = [g.integers(ROWS // 4, 4, WIDTH), g.integers(2, WIDTH, ROWS // 2)]

    def shuffle(x: bytes) -> bytes:
        for shape in shapes:
            x = g.op("Transpose", g.op("Reshape", x, shape), perm=[1, 0, 2])
        return x

    _repeat(g, size, shuffle)


def _unsorted(g: Graph, size: int) -> None:
    _residual(g, size)
    random.Random(0).shuffle(g.nodes)


FAMILIES: dict[str, Callable[[Graph, int], None]] = {
    "chain": _chain,
    "elementwise": _elementwise,
    "residual": _residual,
    "transformer": _transformer,
    "running-sum": _running_sum,
    "fan-out": _fan_out,
    "fan-concat": partial(_fan_in, kind="Concat", axis=0),
    "fan-sum": partial(_fan_in, kind="Sum"),
    "tree": _tree,
    "random-local": partial(_random, reach=8),
    "random-far": partial(_random, reach=None),
    "all-outputs": _all_outputs,
    "distinct": _distinct,
    "views": _views,
    "unsorted": _unsorted,
}


def _write(family: str, size: int, target: Path) -> None:
    graph = Graph()
    FAMILIES[family](graph, size)
    target.write_bytes(graph.serialise())


def family_path(family: str, size: int) -> Path:
    """Return the file of about `size` nodes, writing it if it is missing or out of date."""

    def write_in_child(target: Path) -> None:
        # A process's peak memory is passed on to its children, and would spoil their figures.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, family, size, target).result()

    sources = Path(__file__).read_bytes() + Path(writer.__file__).read_bytes()
    target = zoo_directory().parent / "families" / f"{family}-{size}.onnx"
    return cached(target, hashlib.sha256(sources).hexdigest(), write_in_child)
