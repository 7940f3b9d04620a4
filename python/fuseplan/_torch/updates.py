"""Inputs that a graph changes, such as a decoder's cache.

AOTAutograd computes each one's new value, and copies that in at the end. A scatter into the input
would so copy all of it twice, and is done in place instead.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor, fx

from fuseplan._torch.nodes import aten, back_to_storage, mutates, source
from fuseplan._torch.steps import Steps


def _into_slice(whole: Tensor, part: Tensor, *bounds: Any, **named: Any) -> Tensor:
    aten.slice.Tensor(whole, *bounds, **named).copy_(part)
    return whole


def _into_selection(whole: Tensor, part: Tensor, axis: int, index: int) -> Tensor:
    whole.select(axis, index).copy_(part)
    return whole


_IN_PLACE: dict[object, Callable[..., Tensor]] = {
    aten.index_add.default: aten.index_add_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_put.default: aten.index_put_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.select_scatter.default: _into_selection,
    aten.slice_scatter.default: _into_slice,
}


def _is_update(node: fx.Node) -> bool:
    return node.target is aten.copy_.default and source(node).op == "placeholder"


def only_updates(graph: fx.Graph) -> bool:
    """Say whether the graph changes nothing, but for inputs once it has done with them."""
    changed: set[fx.Node] = set()
    for node in graph.nodes:
        owners = {list(back_to_storage(each))[-1] for each in node.all_input_nodes}
        if (mutates(node) and not _is_update(node)) or (node.op != "output" and owners & changed):
            return False
        if _is_update(node):
            changed |= {source(node), node}
    return True


def detach_updates(graph: fx.Graph) -> int:
    """Make each changed input, and then its new value, an output. Return how many there are."""
    updates, output = list(filter(_is_update, graph.nodes)), graph.output_node()
    pairs = [operand for update in updates for operand in update.args[:2]]
    if updates:
        output.args = ((*output.args[0], *pairs),)  # type: ignore[misc]
    for update in updates:
        update.replace_all_uses_with(source(update))
        graph.erase_node(update)
    return len(updates)


def split_outputs(plan: Steps) -> tuple[Any, list[tuple[fx.Node, fx.Node]]]:
    """Return the graph's own outputs, and each changed input with its new value."""
    listed: Any = plan.graph.output_node().args[0]
    if not plan.updates:
        return listed, []
    pairs = listed[-2 * plan.updates :]
    return listed[: -2 * plan.updates], list(zip(pairs[::2], pairs[1::2], strict=True))


def scatters_in_place(plan: Steps) -> dict[fx.Node, Callable[..., Tensor]]:
    """Return the steps that may write into their input, each with a function that does."""
    outputs, updates = split_outputs(plan)
    turns, found = {step: turn for turn, step in enumerate(plan.steps)}, {}
    last_reads: dict[fx.Node, list[int]] = {}

    def owner(node: fx.Node) -> fx.Node:
        return list(back_to_storage(plan.actual(node)))[-1]

    for step, turn in turns.items():
        for node in () if step is plan.graph.output_node() else plan.reads(step):
            last_reads.setdefault(owner(node), []).append(turn)
    shown = [owner(n) for n in (*outputs, *(v for _, v in updates)) if isinstance(n, fx.Node)]
    for changed, value in updates:
        if value not in turns or value.target not in _IN_PLACE or value.args[0] is not changed:
            continue
        # Nothing else may see the old elements from this step on, or the new ones as its own.
        is_last = max(last_reads[changed]) == turns[value] and changed not in shown
        operands = [owner(node) for node in value.all_input_nodes]
        if (
            is_last
            and operands.count(changed) == shown.count(value) == 1
            and value.args.count(changed) == 1
        ):
            found[value] = _IN_PLACE[value.target]
    return found
