"""The steps from a traced graph to the planner's."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import fx

from fuseplan._torch.attention import group_queries
from fuseplan._torch.convolutions import convolve_by_matmul
from fuseplan._torch.device import Device
from fuseplan._torch.expand import Expansion, expand
from fuseplan._torch.foreach import unroll_lists
from fuseplan._torch.lower import Lowering
from fuseplan._torch.nodes import results
from fuseplan._torch.simplify import simplify
from fuseplan._torch.sizes import Symbols


@dataclass
class Prepared:
    """A graph that is ready to plan."""

    graph: fx.Graph
    symbols: Symbols
    device: Device
    expansions: list[Expansion]
    updates: int = 0  # See detach_updates.
    remark: str | None = None  # On the whole graph, for its reports.

    def lower(self, weights: Mapping[str, str] | None = None) -> Lowering:
        """Describe it to the planner. `weights` names its constant inputs."""
        spare = {node for each in self.expansions for node in (each.whole, *results(each.whole))}
        return Lowering(self.graph, self.symbols, spare, weights, self.remark)

    def restore_unless_fused(self, members: set[fx.Node]) -> None:
        """Put back each expanded operator of whose parts none is among these."""
        for each in [each for each in self.expansions if members.isdisjoint(each.parts)]:
            self.expansions.remove(each)
            for part, result in each.replaced.items():
                part.replace_all_uses_with(result)
            for part in reversed(each.parts):
                self.graph.erase_node(part)


def copy_of(graph: fx.Graph) -> fx.Graph:
    """Return a graph with nodes of its own."""
    copy = fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def prepare(graph: fx.Graph, device: Device, *, generates: bool) -> Prepared:
    """Restate a functional graph in place."""
    symbols, expansions = Symbols(graph), []
    simplify(graph, symbols)
    if generates:
        if unroll_lists(graph, symbols, device):
            simplify(graph, symbols)
        if device.generator == "cpu" and convolve_by_matmul(graph, symbols, device):
            simplify(graph, symbols)
        if device.generator == "cuda" and group_queries(graph, symbols):
            simplify(graph, symbols)
        expansions = expand(graph, symbols, device)
    return Prepared(graph, symbols, device, expansions)
