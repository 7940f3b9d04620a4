"""Facts about the nodes of an ATen graph."""

import operator
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx

from fuseplan._torch.private import OpOverload, schema_of, statically_known_true

aten = torch.ops.aten

# In the `meta` of a node whose operands have another layout than they have in eager.
RELAID = "fuseplan_relaid"

# In the `meta` of a node or a module: a sentence for the reports. Of a node: the bytes that it
# needs while it runs. Of an input: that the program frees it, since nothing else holds it.
REMARK, WORKSPACE, HANDED_OVER = "fuseplan_remark", "fuseplan_workspace", "fuseplan_handed_over"

CHANGED = "fuseplan_changed"  # In that of an input that gets a new value.

RESHAPES = {
    aten.view.default,
    aten._unsafe_view.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
}
# Views whose elements lie where their strides say, counted from their operand's first element.
PLAIN_VIEWS = RESHAPES | {
    aten.alias.default,
    aten.detach.default,
    aten.expand.default,
    aten.permute.default,
    aten.slice.Tensor,
    aten.t.default,
    aten.transpose.int,
}
_SELECTIONS = {aten.select, aten.split, aten.split_with_sizes, aten.unbind}
# These copy their first operand's whole storage, and start where it does.
_KEEPS_OFFSET = {aten.diagonal_scatter, aten.select_scatter, aten.slice_scatter}
# These are no views, but what they give depends on more of their operand than its elements.
_READS_STORAGE = {
    aten._has_same_storage_numel,
    aten._reshape_alias_copy,
    aten.as_strided_copy,
    aten.as_strided_scatter,
    aten.is_set_to,
    aten.resize,
    aten.resize_as,
    aten.set,
    aten.sym_storage_offset,
    aten.sym_stride,
    aten.view_as_complex_copy,
    aten.view_copy,
}


def fake(node: fx.Node) -> Any:
    """Return the value that the node had while it was traced."""
    return node.meta.get("val")


def is_tensor(node: object) -> bool:
    """Say whether this is a node that gives one tensor."""
    return isinstance(node, fx.Node) and isinstance(fake(node), torch.Tensor)


def packet(node: fx.Node) -> Any:
    """Return the node's operator whatever its overload, or None if it calls none."""
    return getattr(node.target, "overloadpacket", None)


def arguments(node: fx.Node) -> Any:
    """Return an operator's arguments as attributes, under the names of its schema."""
    assert isinstance(node.target, OpOverload)
    named = {each.name: each.default_value for each in schema_of(node.target).arguments}
    return SimpleNamespace(**named | dict(zip(named, node.args, strict=False)) | node.kwargs)


def source(node: fx.Node) -> fx.Node:
    """Return the node's first operand."""
    first = node.args[0]
    assert isinstance(first, fx.Node)
    return first


def picks(node: fx.Node) -> dict[int, fx.Node]:
    """Return the nodes that take results out of the tuple that this one gives, by position."""
    users = [user for user in node.users if user.target is operator.getitem]
    return {user.args[1]: user for user in users if isinstance(user.args[1], int)}


def results(node: fx.Node) -> list[fx.Node]:
    """Return the nodes that stand for what this one gives."""
    return list(picks(node).values()) if isinstance(fake(node), tuple | list) else [node]


def is_builtin(node: fx.Node) -> bool:
    """Say whether the node calls one of PyTorch's own operators."""
    return isinstance(node.target, OpOverload) and node.target.namespace in {"aten", "prims"}


def is_view(node: fx.Node) -> bool:
    """Say whether the node's value shares the storage of its first operand."""
    if node.target is operator.getitem:
        return is_view(source(node))
    if not isinstance(node.target, OpOverload):
        return False
    return node.target.is_view or node.target in PLAIN_VIEWS


def mutates(node: fx.Node) -> bool:
    """Say whether the node writes to one of its operands."""
    return isinstance(node.target, OpOverload) and schema_of(node.target).is_mutable


def is_random(node: fx.Node) -> bool:
    """Say whether the node draws random numbers. Attention does so only for its dropout."""
    tags = node.target.tags if isinstance(node.target, OpOverload) else ()
    is_seeded = torch.Tag.nondeterministic_seeded in tags
    return is_seeded and bool(getattr(arguments(node), "dropout_p", True))


def has_effect(node: fx.Node) -> bool:
    """Say whether the node may do more than give a value, so that it runs once and in its turn."""
    target = node.target
    if node.op != "call_function" or target is operator.getitem:
        return False
    if not isinstance(target, OpOverload):
        return not isinstance(fake(node), torch.SymInt | torch.SymFloat | torch.SymBool)
    return is_random(node) or not is_builtin(node) or not schema_of(target).returns


def back_to_storage(node: fx.Node) -> Iterator[fx.Node]:
    """Yield the node, and then each that it is a view or a part of."""
    yield node
    # The gradient of a product with a complex number takes a view of that number.
    while (is_view(node) or node.target is operator.getitem) and isinstance(node.args[0], fx.Node):
        node = source(node)
        yield node


def _reads_storage(node: fx.Node) -> bool:
    """Any view may, as `view(dtype)` needs an aligned offset. So may an operator from outside."""
    if node.op != "call_function" or node.target is operator.getitem:
        return node.op == "output"
    if is_view(node):
        return node.target not in PLAIN_VIEWS and packet(node) not in _SELECTIONS
    return packet(node) in _READS_STORAGE or not is_builtin(node)


def _back_to_offset(node: fx.Node) -> Iterator[fx.Node]:
    """Yield what back_to_storage does, and go on through each copy that keeps an offset."""
    while True:
        links = list(back_to_storage(node))
        yield from links
        if packet(links[-1]) not in _KEEPS_OFFSET:
            return
        node = source(links[-1])
        if statically_known_true(fake(node).storage_offset() == 0):
            return


def exposed(graph: fx.Graph) -> set[fx.Node]:
    """Return the nodes whose storage shows: outputs, say, and whatever they are views of.

    Each has to own its storage, or share it, exactly as it did when traced.
    """
    return {
        link
        for reader in filter(_reads_storage, graph.nodes)
        for operand in reader.all_input_nodes
        for link in _back_to_offset(operand)
    }
