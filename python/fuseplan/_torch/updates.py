"""Inputs that a graph changes, such as a decoder's cache.

AOTAutograd computes each one's new value, and copies that in at the end. A scatter into the input
would so copy all of it twice, and is done in place instead. So is an elementwise kernel.
"""

import collections
from collections.abc import Callable
from typing import Any

from torch import Tensor, fx

from fuseplan._torch.nodes import CHANGED, aten, back_to_storage, fake, mutates, source
from fuseplan._torch.sizes import Layout
from fuseplan._torch.steps import Step, Steps


def _into_slice(whole: Tensor, part: Tensor, *bounds: Any, **named: Any) -> Tensor:
    aten.slice.Tensor(whole, *bounds, **named).copy_(part)
    return whole


def _into_selection(whole: Tensor, part: Tensor, axis: int, index: int) -> Tensor:
    whole.select(axis, index).copy_(part)
    return whole


IN_PLACE: dict[object, Callable[..., Tensor]] = {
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
        source(update).meta[CHANGED] = True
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


def _may_overwrite(step: Step, changed: fx.Node, value: fx.Node) -> bool:
    if isinstance(step, fx.Node):
        others: list[fx.Node] = []
        fx.map_arg((step.args[1:], step.kwargs), others.append)
        return step.target in IN_PLACE and step.args[0] is changed and changed not in others
    return (
        changed in step.operands
        and bool(step.overwritable)
        and bool(step.overwritable[step.results.index(value)] >> step.operands.index(changed) & 1)
        and Layout.of(fake(changed)) == Layout.of(fake(value))
    )


def updates_in_place(plan: Steps) -> dict[fx.Node, fx.Node]:
    """Return the new values that may be written straight into their inputs, each with that."""
    outputs, updates = split_outputs(plan)
    last_readers: dict[fx.Node, Step] = {}

    def owner(node: fx.Node) -> fx.Node:
        return list(back_to_storage(plan.actual(node)))[-1]

    for step in plan.steps if updates else ():
        if step is not plan.graph.output_node():
            last_readers |= dict.fromkeys(map(owner, plan.reads(step)), step)
    given = (*outputs, *(value for _, value in updates)) if updates else ()
    shown = collections.Counter(owner(node) for node in given if isinstance(node, fx.Node))
    found = {}
    for changed, value in updates:
        step = plan.makers.get(value, value)
        # Nothing else may see the old elements from this step on, or the new ones as its own.
        if last_readers.get(changed) is not step or shown[changed] or shown[value] != 1:
            continue
        if [*map(owner, plan.reads(step))].count(changed) == 1 and _may_overwrite(
            step, changed, value
        ):
            found[value] = changed
    return found
