"""Spells operators that the IR lacks in those that it has, so that kernels can take them in.

Each operator stays in the graph beside its parts, and is put back if no kernel takes any.
"""

from dataclasses import dataclass

import torch
from torch import fx
from torch.fx import Node

from fuseplan._torch import formulas, gpu_formulas  # noqa: F401 - they fill FORMULAS.
from fuseplan._torch.algebra import FLOATS, FORMULAS, Algebra, Formula
from fuseplan._torch.device import Device
from fuseplan._torch.nodes import arguments, fake, is_view, packet, picks, results
from fuseplan._torch.sizes import Layout, Symbols


@dataclass(frozen=True)
class Expansion:
    """An operator, its parts, and the results that some of these took the place of."""

    whole: Node
    parts: list[Node]
    replaced: dict[Node, Node]


def _suits(formula: Formula, node: Node, symbols: Symbols, device: Device) -> bool:
    values = [fake(each) for each in (*node.all_input_nodes, *results(node))]
    if node.target in formulas.ON_TENSORS:
        values = [value for value in values if not isinstance(value, torch.SymInt)]
    # A formula that takes any dtype only converts, and asks about the one that it converts to.
    lacking = frozenset() if torch.float64 in formula.dtypes else FLOATS - device.floats
    return formula.generator in {None, device.generator} and all(
        symbols.describes(value)
        and value.device == device.where
        and value.dtype in formula.dtypes - lacking
        and not any(isinstance(size, int) and size == 0 for size in value.shape)
        for value in values
    )


def _stand_in(e: Algebra, part: Node, result: Node) -> Node:
    """Give a part the dtype and the layout of the result that it stands for."""
    part = e.cast(part, fake(result).dtype)
    fits = Layout.of(fake(part)).agrees_with(Layout.of(fake(result)))
    if not fits or part not in e.added or (is_view(part) and not is_view(result)):
        return e.copy_like(part, fake(result))
    # It may differ in the strides of axes of size 1, and an output must not.
    part.meta["val"] = fake(result)
    return part


def _expand(e: Algebra, node: Node, formula: Formula) -> Expansion | None:
    e.place, e.added = node, []
    given = arguments(node)
    if formula.widens:
        vars(given).update({name: e.wide(value) for name, value in vars(given).items()})
    parts, replaced = formula.function(e, node, given), {}
    made = {} if parts is None else {0: node} if isinstance(parts, Node) else picks(node)
    for position, result in made.items():
        stand_in = _stand_in(e, parts[position] if isinstance(parts, dict) else parts, result)  # type: ignore[arg-type]
        result.replace_all_uses_with(stand_in)
        replaced[stand_in] = result
    for part in reversed(list(e.added)):
        if not part.users and part not in replaced:
            e.added.remove(part)
            e.graph.erase_node(part)
    return Expansion(node, e.added, replaced) if replaced else None


def expand(graph: fx.Graph, symbols: Symbols, device: Device) -> list[Expansion]:
    """Put parts in the place of every operator that has a formula, and leave it without users."""
    e, expansions = Algebra(graph, device), []
    for node in list(graph.nodes):
        known = FORMULAS.get(node.target) or FORMULAS.get(packet(node), [])
        tried = (_expand(e, node, each) for each in known if _suits(each, node, symbols, device))
        expansions.append(next(filter(None, tried), None))
    return [expansion for expansion in expansions if expansion]
