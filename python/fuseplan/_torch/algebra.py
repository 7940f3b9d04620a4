"""What the formulas for operators are written in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.fx import Node

from fuseplan._torch.device import Device
from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import aten, fake

HALVES = frozenset({torch.float16, torch.bfloat16})
FLOATS = HALVES | {torch.float32}
KERNEL_DTYPES = FLOATS | {torch.int64, torch.int32, torch.bool}


class Algebra(Editor):
    """Shorthand for the formulas below. An operand but the first may be a number."""

    def __init__(self, graph: fx.Graph, device: Device) -> None:
        super().__init__(graph)
        self.device = device

    def wide(self, operand: Any) -> Any:
        """Convert a tensor of 16-bit floats to f32, in which operators compute."""
        is_half = isinstance(operand, Node) and getattr(fake(operand), "dtype", None) in HALVES
        return self.cast(operand, torch.float32) if is_half else operand

    def add(self, first: Node, second: object) -> Node:
        """Add."""
        return self(aten.add.Tensor, first, second)

    def sub(self, first: Node, second: object) -> Node:
        """Subtract."""
        return self(aten.sub.Tensor, first, second)

    def mul(self, first: Node, *others: object) -> Node:
        """Multiply, from the left."""
        for other in others:
            first = self(aten.mul.Tensor, first, other)
        return first

    def complement(self, node: Node) -> Node:
        """Subtract from 1."""
        return self(aten.rsub.Scalar, node, 1)

    def fill(self, node: Node, where: Node, number: object) -> Node:
        """Put a number in the place of some elements."""
        value = fake(node)
        other = self(aten.scalar_tensor.default, number, dtype=value.dtype, device=value.device)
        return self(aten.where.self, where, other, node)

    def mean(self, node: Node, axes: list[int]) -> Node:
        """Average over axes, and keep them."""
        return self(aten.mean.dim, node, axes, True)

    def sum(self, node: Node, axes: list[int]) -> Node:
        """Sum over axes, and drop them."""
        return self(aten.sum.dim_IntList, node, axes) if axes else node


# It gives the parts that stand for the results, by position; or None. A part in f32 may stand for
# a result in 16 bits.
Function: TypeAlias = Callable[[Algebra, Node, Any], Node | dict[int, Node] | None]


@dataclass(frozen=True)
class Formula:
    """A way to spell an operator in others."""

    function: Function
    dtypes: frozenset[torch.dtype]  # That it takes, in every operand and result.
    widens: bool  # Its function is given operands in f32.
    generator: str | None  # The only one that it suits, if it does not suit all.


FORMULAS: dict[object, list[Formula]] = {}  # The first that gives parts is taken.


def formula(
    dtypes: frozenset[torch.dtype], *operators: object, widens: bool = False, on: str | None = None
) -> Callable[[Function], Function]:
    """Register a function as the formula for these operators."""

    def register(function: Function) -> Function:
        for operator in operators:
            FORMULAS.setdefault(operator, []).append(Formula(function, dtypes, widens, on))
        return function

    return register
