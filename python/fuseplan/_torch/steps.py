"""A plan's steps in PyTorch's terms, with the views that they need in between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any, TypeAlias

from torch import fx

from fuseplan._torch.nodes import PLAIN_VIEWS, arguments, aten, exposed, fake, is_view, source
from fuseplan._torch.sizes import Size, Symbols, UnsupportedError, size_of, slice_start


@dataclass(frozen=True)
class View:
    """Python lists that say how an operator sees a tensor's elements, taken in row-major order."""

    shape: str
    strides: str | None = None


@dataclass(frozen=True, eq=False)
class Fused:
    """A fusion that can run: one of PyTorch's operators, or with `symbols` a generated kernel."""

    function: Callable[..., Any]
    operands: list[fx.Node]
    results: list[fx.Node]
    symbols: list[str] | None = None
    workspace: Callable[..., int] | None = None  # See Kernel.
    overwritable: Sequence[int] = ()  # Of a kernel: see fp_fusion.
    views: Sequence[View | None] = ()  # Of an operator: for each operand, then for its result.
    residual: fx.Node | None = None  # Of a product, which with `in_place=True` is added into it.


Step: TypeAlias = fx.Node | Fused


class Steps:
    """What runs, in its order. A view runs nothing, so it is made only where PyTorch needs it."""

    def __init__(self, graph: fx.Graph, symbols: Symbols, updates: int) -> None:
        self.graph, self.symbols, self.exposed = graph, symbols, exposed(graph)
        self.stand_ins: dict[fx.Node, fx.Node] = {}  # Some nodes take the value of another.
        self.makers: dict[fx.Node, Fused] = {}
        self.steps: dict[Step, None] = {}
        self.updates = updates  # See detach_updates.
        self.peak_bytes = 0
        self.planned_ns = self.launching_ns = 0.0  # In all, and that part of it; as traced.

    def add(self, step: Step) -> None:
        """Add the plan's next step."""
        if isinstance(step, Fused):
            self._run(step)
            # A view whose storage shows has to be taken of its real owner.
            made = (node for node in step.results if not (node in self.exposed and is_view(node)))
            self.makers |= dict.fromkeys(made, step)
        elif not is_view(step):
            self._run(step)

    def _run(self, step: Step) -> None:
        for node in self.reads(step):
            if node not in self.makers and node not in self.steps:
                assert is_view(node) or node.op != "call_function" or node.target is getitem, node
                self._run(node)
        self.steps[step] = None

    def actual(self, node: fx.Node) -> fx.Node:
        """Return the node that gives this one's value."""
        return self.stand_ins.get(node, node)

    def storage(self, node: fx.Node) -> tuple[fx.Node, Size]:
        """Return the tensor that holds a value's elements, and how many come before them.

        The views in between are never made: a kernel needs only an address, and PyTorch can take
        the last view in one step.
        """
        node, offset = self.actual(node), 0
        while node.target in PLAIN_VIEWS and node not in self.makers:
            viewed = fake(source(node))
            if not self.symbols.describes(viewed):
                break
            if node.target is aten.slice.Tensor:
                try:
                    offset += slice_start(node) * size_of(viewed.stride(arguments(node).dim))
                except UnsupportedError:
                    break
            node = self.actual(source(node))
        return node, offset

    def is_shortcut(self, node: fx.Node) -> bool:
        """Say whether a node is a view that can be taken straight from its storage."""
        return (
            node.target in PLAIN_VIEWS
            and node not in self.exposed
            and self.symbols.describes(fake(node))
            and self.storage(node)[0] is not node
        )

    def reads(self, step: Step) -> list[fx.Node]:
        """Return the values that have to exist while a step runs."""
        if isinstance(step, fx.Node):
            if self.is_shortcut(step):
                return [self.storage(step)[0]]
            return [self.actual(node) for node in step.all_input_nodes]
        if step.symbols is None:
            return [self.actual(node) for node in step.operands]
        return [self.storage(node)[0] for node in step.operands]
