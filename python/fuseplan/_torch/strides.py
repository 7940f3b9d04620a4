"""Corrects the strides that tracing gives an operator's results, where eager's are others.

Strides are part of a result. They also decide what `contiguous` and `reshape` were traced as, what
`as_strided` reads, and the order in which `rand_like` draws. So an operator whose strides are in
doubt is run once, on zeros. If tracing had it wrong, the graph is traced again, with a copy into
the right layout after it.

The stride of an axis of size 1 moves no element, but a convolution or a pooling reads from it
whether an image has its channels last, and it can order the axes of an outer sum or product.
A wrong one is corrected where it changes a later result.
"""

import functools
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from fuseplan._torch.nodes import aten, fake, is_tensor, is_view, mutates, picks
from fuseplan._torch.operators import rule_of
from fuseplan._torch.private import (
    OpOverload,
    no_autocast,
    no_modes,
    no_python_dispatcher,
    pytree,
    statically_known_true,
    suggest_memory_format,
)
from fuseplan._torch.queued import only_queues
from fuseplan._torch.sizes import Layout, example_of, is_dense, span

_ALWAYS_DENSE = {aten.addmm.default, aten.bmm.default, aten.mm.default}


class MistracedError(Exception):
    """Asks for the graph to be traced again, with these operators corrected."""

    def __init__(self, operators: Collection[OpOverload]) -> None:
        super().__init__()
        self.operators = operators


@dataclass(frozen=True)
class _Operand:
    layout: Layout
    dtype: torch.dtype
    device: torch.device

    def zeros(self) -> torch.Tensor:
        count = span(self.layout) if all(self.layout.shape) else 0
        storage = torch.zeros(int(count), dtype=self.dtype, device=self.device)
        return storage.as_strided(self.layout.shape, self.layout.strides)


def _as_traced(tensor: torch.Tensor) -> Layout:
    return Layout(tuple(map(example_of, tensor.shape)), tuple(map(example_of, tensor.stride())))


def _example(value: object) -> object:
    if isinstance(value, torch.Tensor):
        return _Operand(_as_traced(value), value.dtype, value.device)
    return value.node.hint if isinstance(value, torch.SymInt | torch.SymFloat) else value


def _is_strided(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


@functools.lru_cache(4096, typed=True)
def _run(op: OpOverload, structure: Any, *leaves: object) -> list[Layout | None]:
    devices = {getattr(each, "device", each) for each in leaves}
    gpus = {each for each in devices if isinstance(each, torch.device) and each.type == "cuda"}
    with (
        no_modes(),
        no_python_dispatcher(),
        no_autocast(),
        torch.no_grad(),
        torch.random.fork_rng(devices=list(gpus)),
        warnings.catch_warnings(action="ignore"),
    ):
        operands = [each.zeros() if isinstance(each, _Operand) else each for each in leaves]
        args, kwargs = pytree.tree_unflatten(operands, pytree.treespec_loads(structure))
        found = pytree.tree_leaves(op(*args, **kwargs))
    return [Layout.of(each) if _is_strided(each) else None for each in found]


def _memory_format(layout: Layout) -> torch.memory_format:
    with no_modes():
        return suggest_memory_format(
            torch.empty_strided(layout.shape, layout.strides, device="meta")
        )


def _differences(op: OpOverload, given: object, traced: object) -> dict[int, tuple[Layout, Layout]]:
    """Return each of eager's layouts that is not as traced, with the traced one."""
    leaves, structure = pytree.tree_flatten(given)
    try:
        real = _run(op, pytree.treespec_dumps(structure), *map(_example, leaves))
        pairs = [
            (layout, layout and _is_strided(result) and _as_traced(result))
            for layout, result in zip(real, pytree.tree_leaves(traced), strict=True)
        ]
    except Exception:  # noqa: BLE001 - zeros may not suit it, and then tracing is all we have.
        return {}
    return {
        position: (own, other)
        for position, (own, other) in enumerate(pairs)
        if own and other and own.shape == other.shape and all(own.shape) and own != other
    }


def _tensors_at(node: fx.Node) -> list[torch.Tensor]:
    values = pytree.tree_leaves([fake(each) for each in (node, *node.all_input_nodes)])
    return [each for each in values if isinstance(each, torch.Tensor)]


def _may_try(node: fx.Node, op: OpOverload) -> bool:
    # A gradient's operator may trust a workspace that its forward pass filled.
    is_gradient = "backward" in str(op) and torch.Tag.pointwise not in op.tags
    if op.namespace != "aten" or is_gradient or mutates(node) or node.kwargs.get("generator"):
        return False
    tensors = _tensors_at(node)
    # On a GPU, an operator that zeros do not suit would end the process's use of it.
    is_safe = all(each.device.type == "cpu" for each in tensors) or only_queues(node)
    return is_safe and all(map(_is_strided, tensors))


def _is_plain(tensor: torch.Tensor) -> bool:
    layout = Layout.of(tensor)
    # Dense images of one channel or one pixel may have their channels last too.
    may_be_turned = tensor.dim() in {4, 5} and layout.strides[1] == 1
    return is_dense(layout) and not may_be_turned


def _is_in_doubt(node: fx.Node, op: OpOverload, *, is_exact: bool) -> bool:
    # A copy in the place of a view would share no storage.
    if op in _ALWAYS_DENSE or is_view(node):
        return False
    is_simple = rule_of(node) or torch.Tag.pointwise in op.tags
    return is_exact or not (is_simple and all(map(_is_plain, _tensors_at(node))))


def _long_axes(tensor: torch.Tensor) -> int:
    return sum(not statically_known_true(size == 1) for size in tensor.shape)


def _is_outer(node: fx.Node) -> bool:
    """Say whether the node stretches all its operands, and has an axis of size 1."""
    if torch.Tag.pointwise not in getattr(node.target, "tags", ()) or not is_tensor(node):
        return False
    result, *operands = map(_long_axes, _tensors_at(node))
    return 1 < result < fake(node).dim() and all(each < result for each in operands)


def _leading_to_outer(nodes: Sequence[fx.Node]) -> set[fx.Node]:
    found: set[fx.Node] = set()
    for node in reversed(nodes):
        if (node in found or _is_outer(node)) and node.target not in _ALWAYS_DENSE:
            found |= {node, *node.all_input_nodes}
    return found


def check_strides(nodes: Sequence[fx.Node], corrected: Collection[OpOverload]) -> None:
    """Raise MistracedError for the operators that need a correction, and lack it."""
    wrong: set[OpOverload] = set()
    exact = _leading_to_outer(nodes)
    # The results that are wrong only in their axes of size 1: as eager has each, and whose fault.
    known: dict[fx.Node, _Operand] = {}
    causes: dict[fx.Node, set[OpOverload]] = {}
    for node in nodes:
        if not isinstance(op := node.target, OpOverload) or not _may_try(node, op):
            continue
        blamed = {cause for each in node.all_input_nodes for cause in causes.get(each, ())}
        if not blamed and (op in corrected or not _is_in_doubt(node, op, is_exact=node in exact)):
            continue
        found = _differences(op, _arguments(node, known), fake(node))
        for position, (layout, traced) in found.items():
            result = node if is_tensor(node) else picks(node).get(position)
            if not layout.agrees_with(traced):
                wrong |= blamed or {op}
            elif result and (result in exact or _memory_format(layout) != _memory_format(traced)):
                known[result] = _Operand(layout, fake(result).dtype, fake(result).device)
                causes[result] = blamed or {op}
    if wrong:
        raise MistracedError(wrong)


def _arguments(node: fx.Node, known: Mapping[fx.Node, _Operand]) -> object:
    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [plain(each) for each in value]
        return known.get(value, fake(value)) if isinstance(value, fx.Node) else value

    return plain(node.args), {name: plain(value) for name, value in node.kwargs.items()}


def _order_in_memory(layout: Layout) -> list[int]:
    """Return the axes, outermost first. One of size 1 lies inside the one whose stride it has."""
    axes = range(len(layout.shape))
    return sorted(axes, key=lambda axis: (-layout.strides[axis], layout.shape[axis] == 1))


def with_eager_strides(op: OpOverload) -> Callable[..., Any]:
    """Return a decomposition of the operator into itself, and a copy where that is needed."""
    is_inside = False

    def decomposition(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_inside
        if is_inside:
            return NotImplemented
        is_inside = True
        try:
            results, structure = pytree.tree_flatten(op(*args, **kwargs))
            for position, (layout, _) in _differences(op, (args, kwargs), results).items():
                order = _order_in_memory(layout)
                turned = aten.permute.default(results[position], order)
                copy = aten.clone.default(turned, memory_format=torch.contiguous_format)
                back = aten.permute.default(copy, [order.index(i) for i in range(len(order))])
                results[position] = aten.detach.default(back)
        finally:
            is_inside = False
        return pytree.tree_unflatten(results, structure)

    return decomposition
