"""Finds a last layer and its cross-entropy, in both passes, and puts `chunked_loss` in their place.

This comes before the passes are parted, and so before planning: the logits must not be saved.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.fx import Node

from fuseplan._torch.algebra import FLOATS, Algebra
from fuseplan._torch.chunked_loss import linear_cross_entropy, rows_of_a_chunk  # noqa: F401
from fuseplan._torch.devices import device_of
from fuseplan._torch.nodes import REMARK, WORKSPACE, arguments, aten, fake, packet, picks, source
from fuseplan._torch.private import must_recompute
from fuseplan._torch.simplify import remove_dead
from fuseplan._torch.sizes import Layout, Symbols, example_of

KIND = "linear_cross_entropy"
_NONE, _MEAN = 0, 1  # Of a loss's reductions.
_COPIES = {aten.alias, aten.clone, aten.detach}
_ROW_MOVES = {aten.view, aten._unsafe_view, aten.slice, aten.slice_backward}
_GRADIENT_OF = {"_log_softmax": "_log_softmax_backward_data", "tanh": "tanh_backward"}


@dataclass
class _Loss:
    """From a matmul to the loss, and from there to the matmuls of its gradient."""

    loss: Node
    nodes: list[Node] = field(default_factory=list)  # Those between, in order.
    chain: list[tuple[str, Any]] = field(default_factory=list)  # What they compute.
    product: Any = None
    backward: Node | None = None
    # Each gradient, with its place among the operator's and whether it is that one transposed.
    gradients: dict[Node, tuple[int, bool]] = field(default_factory=dict)


def _readers(node: Node) -> list[Node]:
    return [user for user in node.users if packet(user) is not aten.sym_size]


def _moves_rows(node: Node) -> bool:
    """Say whether it leaves each row of its operand whole."""
    if packet(node) not in _ROW_MOVES:
        return packet(node) in _COPIES
    before, after = (Layout.of(fake(each)).shape for each in (source(node), node))
    return before[-1:] == after[-1:]


def _steps_of(node: Node) -> list[tuple[str, Any]] | None:
    """Return what it does to each row, or None if that is no step of a chain."""
    name = getattr(packet(node), "__name__", "")
    given = arguments(node) if name else None
    if _moves_rows(node):
        return []
    if (
        name == "_to_copy"
        and fake(node).dtype in FLOATS
        and fake(node).device == fake(source(node)).device
    ):
        return [("cast", str(fake(node).dtype).removeprefix("torch."))]
    if name == "_log_softmax" and given and given.dim % fake(node).dim() == fake(node).dim() - 1:
        return [*[("cast", "float32")] * given.half_to_float, (name, None)]
    if name in {"mul", "div"} and type(node.args[1]) in {int, float} and not node.kwargs:
        return [(name, node.args[1])]
    return [(name, None)] if name in {"tanh", *_GRADIENT_OF.values()} else None


def _follow_forward(loss: Node) -> _Loss | None:
    found, node = _Loss(loss), source(loss)
    while (steps := _steps_of(node)) is not None:
        found.nodes.insert(0, node)
        found.chain[:0] = steps
        node = source(node)
    names = [name for name, _ in found.chain if name != "cast"]
    is_linear = node.target is aten.mm.default or (
        node.target is aten.addmm.default and not node.kwargs and fake(source(node)).dim() == 1
    )
    found.product = node
    is_loss = names[-1:] == ["_log_softmax"] and set(names[:-1]) <= {"mul", "div", "tanh"}
    return found if is_linear and is_loss and fake(node).dtype in FLOATS else None


def _unturned(node: Any) -> tuple[Node, bool]:
    """Return the matrix that this one is, and whether it is that one transposed."""
    is_turned = False
    while packet(node) in {aten.alias, aten.detach, aten.t}:
        node, is_turned = source(node), is_turned != (packet(node) is aten.t)
    return node, is_turned


def _follow_backward(found: _Loss, node: Node) -> set[Node] | None:
    """Return its nodes, if it is the chain's own gradient, which a custom Function's may not be."""
    nodes, chain = {node}, []
    while len(_readers(node)) == 1 and (steps := _steps_of(user := _readers(node)[0])) is not None:
        if source(user) is not node:
            return None
        nodes.add(node := user)
        chain += [step for step in steps if step[0] != "cast"]
    mirrored = [
        (_GRADIENT_OF.get(name, name), n) for name, n in found.chain[::-1] if name != "cast"
    ]
    if chain != mirrored or Layout.of(fake(node)).shape != Layout.of(fake(found.product)).shape:
        return None
    pending = [(node, False)]
    for gradient, is_turned in pending:
        for user in _readers(gradient):
            if user.target is aten.t.default:
                nodes.add(user)
                pending.append((user, not is_turned))
            elif user.target is aten.mm.default and user.args[0] is not user.args[1]:
                is_right = user.args[1] is gradient
                place = 1 + (is_turned != is_right)
                matrix, is_flipped = _unturned(found.product.args[-place])
                # The hidden state's gradient takes the weight transposed, unless it is on the left.
                if _unturned(user.args[not is_right]) != (
                    matrix,
                    is_flipped != (is_right != (place == 1)),
                ):
                    return None
                found.gradients[user] = place, is_right
            elif user.target is aten.sum.dim_IntList and user.args[1] == [int(is_turned)]:
                found.gradients[user] = 3, False
            else:
                return None
    return nodes


def _obstacle(found: _Loss, forward: set[Node]) -> str | None:
    """Say why all the logits are needed, if they are."""
    inside, seen = {found.product, *found.nodes}, [found.product]
    for node in seen:
        seen += [user for user in node.users if _moves_rows(user) or user in inside]
    readers = {user for node in seen for user in _readers(node)} - set(seen) - {found.loss}
    if any(reader.op == "output" for reader in readers):
        return "the caller keeps the logits. Compile a function that returns only the loss"
    starts = [node for node in readers if node.target is aten.nll_loss_backward.default]
    if readers & forward or len(starts) > 1:
        return "something else reads the logits too"
    found.backward = starts[0] if starts else None
    known = _follow_backward(found, starts[0]) if starts else set()
    if known is None or readers - known or any(map(must_recompute, inside)):
        return "their gradient is not the usual one"
    return None


def _size_of(e: Algebra, node: Node) -> Any:
    size = fake(node).shape[0]
    return size if isinstance(size, int) else e(aten.sym_size.int, node, 0)


def _chosen_rows(e: Algebra, found: _Loss, hidden: Node) -> Node | None:
    """Return which rows of the logits reach the loss, unless all do."""
    if not any(packet(node) is aten.slice for node in found.nodes):
        return None
    rows = e(aten.arange.default, _size_of(e, hidden), device=fake(hidden).device)
    rows = e(aten.unsqueeze.default, rows, 1)
    for node in found.nodes:
        if packet(node) is not aten.slice and packet(node) in _ROW_MOVES:
            rows = e(aten.view.default, e.dense(rows), [*node.args[1][:-1], 1])  # type: ignore[index,misc]
        elif packet(node) is aten.slice and (arguments(node).dim + 1) % fake(node).dim():
            rows = e(aten.slice.Tensor, rows, *node.args[1:])
    return e(aten.view.default, e.dense(rows), [-1])


def _replace(e: Algebra, old: Node, new: Node) -> None:
    new = e.cast(new, fake(old).dtype)
    fits = Layout.of(fake(new)).agrees_with(Layout.of(fake(old)))
    old.replace_all_uses_with(new if fits else e.copy_like(new, fake(old)))


def _rewrite(e: Algebra, found: _Loss) -> None:
    given, (*bias, hidden, weight) = arguments(found.loss), found.product.args
    wanted = [any(place == i for place, _ in found.gradients.values()) for i in (1, 2, 3)]
    # The gradients are taken while the logits are at hand, and scaled once their factor is known.
    # Without it, one in f16 would lose its small elements; and rows may have a factor each.
    is_early = given.reduction != _NONE and fake(hidden).dtype != torch.float16
    e.place = found.loss
    rows = _chosen_rows(e, found, hidden)

    def for_all_rows(values: Node, fill: int) -> Node:
        if not rows:
            return values
        options = {"dtype": fake(values).dtype, "device": fake(values).device}
        filled = e(aten.full.default, [_size_of(e, hidden)], fill, **options)
        return e(aten.scatter.src, filled, 0, rows, values)

    def call(slopes: Node | None, gradients: list[bool]) -> Node:
        settings = json.dumps(found.chain), given.ignore_index, gradients
        node = e(
            torch.ops.fuseplan.linear_cross_entropy.default,
            hidden,
            weight,
            *bias or [None],
            labels,
            slopes,
            *settings,
        )
        (width, words), size = fake(weight).shape, fake(weight).element_size()
        partial = width * (gradients[1] and fake(weight).dtype != torch.float32)
        node.meta[WORKSPACE] = (
            ((1 + any(gradients)) * rows_of_a_chunk(width) + partial) * words * size
        )
        return node

    labels = for_all_rows(given.target, given.ignore_index)
    whole = call(None, wanted if is_early else [False] * 3)
    losses = e.pick(whole, 0)
    counts = e.cast(e(aten.ne.Scalar, labels, given.ignore_index), torch.float32)
    count, loss = e(aten.sum.default, counts), e(aten.sum.default, losses)
    if given.reduction == _NONE:
        loss = e(aten.index_select.default, losses, 0, rows) if rows else losses
    elif given.reduction == _MEAN:
        loss = e(aten.div.Tensor, loss, count)
    _replace(e, picks(found.loss)[0], loss)
    if not found.backward:
        return
    e.place = found.backward
    factor = e.cast(source(found.backward), torch.float32)
    if given.reduction == _MEAN:  # With no label at all, the gradients are 0.
        factor = e(aten.div.Tensor, factor, e(aten.clamp_min.default, count, 1))
    if not is_early:
        is_each = given.reduction == _NONE
        whole = call(for_all_rows(factor, 0) if is_each else e.mul(counts, factor), wanted)
    for old, (place, is_turned) in found.gradients.items():
        e.place = old
        new = e.mul(e.wide(e.pick(whole, place)), factor) if is_early else e.pick(whole, place)
        new = e(aten.t.default, new) if is_turned else new
        _replace(e, old, e(aten.view.default, new, list(fake(old).shape)) if place == 3 else new)


def fuse_losses(module: fx.GraphModule, forward: set[Node]) -> None:
    """Fuse those that have several chunks of rows. `forward` has the nodes of that pass."""
    graph, device = module.graph, device_of(module.graph)
    for loss in graph.find_nodes(op="call_function", target=aten.nll_loss_forward.default):
        given, symbols = arguments(loss), Symbols(graph)
        is_plain = given.weight is None and fake(given.target).dtype == torch.int64
        is_plain &= fake(given.self).dim() == 2 and isinstance(given.ignore_index, int)
        found = (
            _follow_forward(loss) if is_plain and 0 in picks(loss) and device.generator else None
        )
        if not found or not all(
            symbols.describes(fake(each)) for each in (*found.product.args, given.target)
        ):
            continue
        width, words = fake(found.product.args[-1]).shape
        rows = example_of(fake(found.product).shape[0])
        # The logits have to outweigh the f32 gradient that each chunk adds to.
        if not isinstance(width * words, int) or rows < 2 * rows_of_a_chunk(width) or words < width:
            continue
        if obstacle := _obstacle(found, forward - {graph.output_node()}):
            loss.meta[REMARK] = f"The loss is not fused with the last layer as {KIND}: {obstacle}."
        else:
            _rewrite(Algebra(graph, device), found)
            remove_dead(graph)
            module.recompile()
