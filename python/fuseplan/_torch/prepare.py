"""The steps from a traced graph to the planner's."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import fx

from fuseplan._torch.convolutions import convolve_by_matmul
from fuseplan._torch.expand import Expansion, expand
from fuseplan._torch.lower import Lowering
from fuseplan._torch.nodes import results
from fuseplan._torch.simplify import simplify
from fuseplan._torch.sizes import Symbols


@dataclass(frozen=True)
class Prepared:
    """A graph that is ready to plan."""

    symbols: Symbols
    expansions: list[Expansion]
    lowering: Lowering


def copy_of(graph: fx.Graph) -> fx.Graph:
    """Return a graph with nodes of its own."""
    copy = fx.Graph()
    copy.output(copy.graph_copy(graph, {}))
    return copy


def prepare(
    graph: fx.Graph, *, generates: bool, weights: Mapping[str, str] | None = None
) -> Prepared:
    """Restate a functional graph in place, and lower it. `weights` names its constant inputs."""
    symbols, expansions = Symbols(graph), []
    simplify(graph, symbols)
    if generates:
        if convolve_by_matmul(graph, symbols):
            simplify(graph, symbols)
        expansions = expand(graph, symbols)
    spare = {node for each in expansions for node in (each.whole, *results(each.whole))}
    return Prepared(symbols, expansions, Lowering(graph, symbols, spare, weights))
