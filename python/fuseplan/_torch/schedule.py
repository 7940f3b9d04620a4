"""Decides where each value comes from, and in what order."""

import graphlib
import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

from torch import fx

from fuseplan._torch.nodes import (
    PLAIN_VIEWS,
    arguments,
    aten,
    exposed,
    fake,
    has_effect,
    is_view,
    source,
)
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
    views: Sequence[View | None] = ()  # Of an operator: for each operand, then for its result.


Step: TypeAlias = fx.Node | Fused


class Schedule:
    """The steps that a graph's outputs and effects need.

    A value comes from the fusion that has it as a result, and otherwise from its own operator. So
    the members of a fusion drop out only because nothing needs them.
    """

    def __init__(
        self,
        graph: fx.Graph,
        symbols: Symbols,
        fusions: Iterable[Fused],
        stand_ins: Mapping[fx.Node, fx.Node],
    ) -> None:
        """Order the steps. `stand_ins` gives some nodes another, whose value they take."""
        self._graph, self._symbols, self._stand_ins = graph, symbols, stand_ins
        self.exposed = {self.actual(node) for node in exposed(graph)}
        self.makers = {
            result: fused
            for fused in fusions
            for result in fused.results
            if not (result in self.exposed and is_view(result))
        }
        self.steps = self._order()

    def actual(self, node: fx.Node) -> fx.Node:
        """Return the node that gives this one's value."""
        return self._stand_ins.get(node, node)

    def storage(self, node: fx.Node) -> tuple[fx.Node, Size]:
        """Return the tensor that holds a value's elements, and how many come before them.

        The views in between are never made: a kernel needs only an address, and PyTorch can take
        the last view in one step.
        """
        node, offset = self.actual(node), 0
        while node.target in PLAIN_VIEWS and node not in self.makers:
            viewed = fake(source(node))
            if not self._symbols.describes(viewed):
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
            and self._symbols.describes(fake(node))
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

    def _needs(self) -> dict[Step, list[Step]]:
        turns = [node for node in self._graph.nodes if has_effect(node) or node.op == "output"]
        needs: dict[Step, list[Step]] = {}
        waiting: list[Step] = list(turns)
        while waiting:
            if (step := waiting.pop()) not in needs:
                needs[step] = [self.makers.get(node, node) for node in self.reads(step)]
                waiting += needs[step]
        for earlier, later in pairwise(turns):
            needs[later].append(earlier)
        return needs

    def _sorter(self) -> graphlib.TopologicalSorter[Step]:
        while True:
            sorter = graphlib.TopologicalSorter(self._needs())
            try:
                sorter.prepare()
            except graphlib.CycleError as error:
                # The planner saw through a view that here needs the fusion's own result.
                culprit = next(step for step in error.args[1] if isinstance(step, Fused))
                self.makers = {n: f for n, f in self.makers.items() if f is not culprit}
            else:
                return sorter

    def _order(self) -> list[Step]:
        """Keep to the graph's own order as far as the fusions allow."""
        sorter, nodes = self._sorter(), list(self._graph.nodes)
        places: dict[Step, int] = {self.makers.get(node, node): i for i, node in enumerate(nodes)}
        ready: list[int] = []
        steps = []
        while sorter.is_active():
            for step in sorter.get_ready():
                heapq.heappush(ready, places[step])
            node = nodes[heapq.heappop(ready)]
            steps.append(self.makers.get(node, node))
            sorter.done(steps[-1])
        return steps
