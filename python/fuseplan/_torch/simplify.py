"""Gives each thing one spelling, and removes copies that change nothing."""

from typing import Any

import torch
from torch import fx

from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import (
    PLAIN_VIEWS,
    arguments,
    aten,
    exposed,
    fake,
    has_effect,
    mutates,
    packet,
    picks,
    source,
)
from fuseplan._torch.sizes import Layout, Symbols, is_dense

_COPIES = {
    aten.clone.default,
    aten._to_copy.default,
    torch.ops.prims.convert_element_type.default,
}
# The number that each fills a tensor with. None: its argument says.
_FILLS = {
    aten._efficientzerotensor: 0,
    aten.full_like: None,
    aten.new_full: None,
    aten.new_ones: 1,
    aten.new_zeros: 0,
    aten.ones: 1,
    aten.ones_like: 1,
    aten.zeros: 0,
    aten.zeros_like: 0,
}
_SPLITS = {aten.split.Tensor, aten.split_with_sizes.default, aten.unbind.int}


def _inline_size(node: fx.Node, size: object) -> None:
    """Put the size itself where the node is used, so that no tensor is kept for its shape."""
    for user in list(node.users):
        user.args, user.kwargs = fx.map_arg(
            (user.args, user.kwargs),
            lambda each: size if each is node else each,  # type: ignore[arg-type,return-value]
        )


def _as_full(edit: Editor, node: fx.Node) -> None:
    value, fill = fake(node), _FILLS[packet(node)]
    fill = arguments(node).fill_value if fill is None else fill
    options = {"dtype": value.dtype, "device": value.device}
    node.replace_all_uses_with(edit(aten.full.default, list(value.shape), fill, **options))


def _select(edit: Editor, whole: fx.Node, axis: int, index: Any) -> fx.Node:
    return edit(aten.squeeze.dim, edit(aten.slice.Tensor, whole, axis, index, index + 1), axis)


def _as_slices(edit: Editor, node: fx.Node) -> None:
    whole, axis, start = source(node), arguments(node).dim, 0
    used = picks(node)
    for index, part in enumerate(fake(node)):
        is_unbound = node.target is aten.unbind.int
        end = start + (1 if is_unbound else part.shape[axis])
        if index in used:
            used[index].replace_all_uses_with(
                _select(edit, whole, axis, index)
                if is_unbound
                else edit(aten.slice.Tensor, whole, axis, start, end)
            )
        start = end


def _respell(edit: Editor, node: fx.Node, symbols: Symbols, is_exposed: bool) -> None:
    value = fake(node)
    edit.place = node
    if node.target is aten._assert_tensor_metadata.default:  # Tracing has checked it.
        node.graph.erase_node(node)
    elif isinstance(value, torch.SymInt) and symbols.knows(value):
        _inline_size(node, value)
    elif is_exposed or not all(symbols.describes(fake(each)) for each in node.all_input_nodes):
        return
    elif packet(node) in _FILLS and symbols.knows(*value.shape) and value.layout == torch.strided:
        if is_dense(Layout.of(value)):
            _as_full(edit, node)
    elif node.target in _SPLITS:
        _as_slices(edit, node)
    elif node.target is aten.select.int and isinstance(index := arguments(node).index, int):
        whole, axis = source(node), arguments(node).dim
        first = index + fake(whole).shape[axis] if index < 0 else index
        node.replace_all_uses_with(_select(edit, whole, axis, first))


def _changes_nothing(node: fx.Node, symbols: Symbols) -> bool:
    if node.target not in PLAIN_VIEWS and node.target not in _COPIES:
        return False
    before, after = fake(source(node)), fake(node)
    return (
        symbols.describes(before)
        and symbols.describes(after)
        and (before.dtype, before.device) == (after.dtype, after.device)
        and Layout.of(before) == Layout.of(after)
        and not node.kwargs.get("pin_memory")
    )


def remove_dead(graph: fx.Graph) -> None:
    """Erase the nodes that nothing needs."""
    for node in reversed(graph.nodes):
        if node.op in {"call_function", "get_attr"} and not (
            node.users or has_effect(node) or mutates(node)
        ):
            graph.erase_node(node)


def simplify(graph: fx.Graph, symbols: Symbols) -> None:
    """Simplify a functional graph in place."""
    edit, kept = Editor(graph), exposed(graph)
    for node in list(graph.nodes):
        _respell(edit, node, symbols, node in kept)
    for node in graph.nodes:
        if node not in kept and _changes_nothing(node, symbols):
            node.replace_all_uses_with(source(node))
    remove_dead(graph)
