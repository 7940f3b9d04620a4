"""Sizes and strides as expressions. Comparing PyTorch's symbolic integers would add guards."""

import functools
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import sympy
import torch
from torch import fx

from fuseplan._torch.nodes import arguments, fake
from fuseplan._torch.private import is_zero_tensor, statically_known_true
from fuseplan._torch.private import size_functions as functions

Size: TypeAlias = Any  # An int, or one of SymPy's expressions.

_MOST_AXES = 16
_OPERATORS = (
    (sympy.Add, " + "),
    (sympy.Mul, " * "),
    (functions.FloorDiv, " // "),
    (functions.Mod | functions.PythonMod, " % "),
)
_FUNCTIONS = ((sympy.Max | functions.Max, "max"), (sympy.Min | functions.Min, "min"))


class UnsupportedError(Exception):
    """The IR cannot say this, so the node is left to PyTorch."""


def size_of(number: Any) -> Size:
    """Return a number as an expression."""
    size = number.node.expr if isinstance(number, torch.SymInt) else number
    return int(size) if isinstance(size, sympy.Integer) else size


def example_of(number: int | torch.SymInt) -> int:
    """Return what a size was while it was traced. It may choose a way, but proves nothing."""
    return int(number.node.hint) if isinstance(number, torch.SymInt) else number


def _are_equal(first: Size, second: Size) -> bool:
    if first == second or (isinstance(first, int) and isinstance(second, int)):
        return bool(first == second)
    return bool(sympy.expand(first - second) == 0)


@dataclass(frozen=True)
class Layout:
    """Where the elements of a tensor lie."""

    shape: tuple[Size, ...]
    strides: tuple[Size, ...]

    @classmethod
    def of(cls, tensor: torch.Tensor) -> Self:
        """Take a traced tensor's."""
        return cls(tuple(map(size_of, tensor.shape)), tuple(map(size_of, tensor.stride())))

    def agrees_with(self, other: "Layout") -> bool:
        """Say whether the two differ at most in the strides of axes of size 1."""
        return self.shape == other.shape and all(
            size == 1 or _are_equal(own, others)
            for size, own, others in zip(self.shape, self.strides, other.strides, strict=True)
        )


@functools.lru_cache(4096)
def is_dense(layout: Layout) -> bool:
    """Say whether the elements lie side by side, in row-major order."""
    strides: list[Size] = []
    step = 1
    for size in reversed(layout.shape):
        strides.insert(0, step)
        step *= size
    return layout.agrees_with(Layout(layout.shape, tuple(strides)))


@functools.lru_cache(4096)
def span(layout: Layout) -> Size:
    """Return how many elements of storage a tensor takes, if it has any."""
    steps = zip(layout.shape, layout.strides, strict=True)
    return sympy.expand(1 + sum((size - 1) * stride for size, stride in steps))


def slice_start(node: fx.Node) -> Size:
    """Return the position at which a slice starts, unless it is empty."""
    given = arguments(node)
    start, size = given.start or 0, fake(given.self).shape[given.dim]
    if isinstance(start, fx.Node):
        raise UnsupportedError
    if statically_known_true(start >= 0):
        return size_of(start)
    if statically_known_true(start < 0) and statically_known_true(size + start >= 0):
        return size_of(size + start)
    raise UnsupportedError


class Symbols:
    """The symbolic sizes that a graph's inputs give away."""

    def __init__(self, graph: fx.Graph) -> None:
        self.sources: dict[str, str] = {}  # Python that reads each from an input.
        self.examples: dict[str, int] = {}
        self._spelled: dict[Size, str] = {}
        for node in graph.find_nodes(op="placeholder"):
            value = fake(node)
            self._bind(value, node.name)
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                for axis in range(value.dim()):
                    self._bind(value.size(axis), f"{node.name}.size({axis})")
                    self._bind(value.stride(axis), f"{node.name}.stride({axis})")

    def _bind(self, number: object, code: str) -> None:
        # A size that depends on data has no example.
        if not isinstance(number, torch.SymInt) or number.node.hint is None:
            return
        symbol = size_of(number)
        # The IR's symbols are never negative, but an int that the user passes may be.
        if isinstance(symbol, sympy.Symbol) and statically_known_true(number >= 0):
            self.sources.setdefault(symbol.name, code)
            self.examples[symbol.name] = int(number.node.hint)

    def spell(self, number: object) -> str:
        """Write a size so that both Python and the text IR can read it."""
        size = size_of(number)
        if isinstance(size, int):
            return str(int(size))
        if size not in self._spelled:
            self._spelled[size] = self._spell_expression(size)
        return self._spelled[size]

    def _spell_expression(self, size: Size) -> str:
        if isinstance(size, sympy.Symbol) and size.name in self.sources:
            return str(size.name)
        if isinstance(size, sympy.Pow | functions.PowByNatural):
            base, exponent = size.args
            if exponent.is_Integer and exponent > 0:
                return f"({self.spell(base)} ** {exponent})"
        for kind, sign in _OPERATORS:
            if isinstance(size, kind):
                return f"({sign.join(map(self.spell, size.args))})"
        for kind, name in _FUNCTIONS:
            if isinstance(size, kind):
                parts = map(self.spell, size.args)
                return functools.reduce(f"{name}({{}}, {{}})".format, parts)
        raise UnsupportedError

    def knows(self, *numbers: object) -> bool:
        """Say whether all of these follow from the inputs' sizes."""
        try:
            for number in numbers:
                self.spell(number)
        except UnsupportedError:
            return False
        return True

    def describes(self, value: object) -> bool:
        """Say whether this is an ordinary tensor, whose layout follows from the inputs' sizes."""
        return (
            isinstance(value, torch.Tensor)
            and value.layout == torch.strided
            and not (value.is_neg() or value.is_conj() or value.is_nested or value.is_quantized)
            and not is_zero_tensor(value)
            and value.dim() <= _MOST_AXES
            and self.knows(*value.shape, *value.stride())
        )
