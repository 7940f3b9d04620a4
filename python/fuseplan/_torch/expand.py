"""Spells operators that the IR lacks in those that it has, so that kernels can take them in.

Each operator stays in the graph beside its parts, and is put back if no kernel takes any.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.fx import Node

from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import arguments, aten, fake, is_tensor, packet, picks, results
from fuseplan._torch.operators import ARITHMETIC, COMPARISONS, REALS
from fuseplan._torch.sizes import Layout, Symbols

_F32 = frozenset({torch.float32})
_KERNEL_DTYPES = _F32 | {torch.int64, torch.int32, torch.bool}
_NONE, _MEAN = 0, 1  # Of a loss's reductions.


@dataclass(frozen=True)
class Expansion:
    """An operator, its parts, and the results that some of these took the place of."""

    whole: Node
    parts: list[Node]
    replaced: dict[Node, Node]


class Algebra(Editor):
    """Shorthand for the formulas below. An operand but the first may be a number."""

    def add(self, first: Node, second: object) -> Node:
        """Add."""
        return self(aten.add.Tensor, first, second)

    def sub(self, first: Node, second: object) -> Node:
        """Subtract."""
        return self(aten.sub.Tensor, first, second)

    def mul(self, first: Node, *others: object) -> Node:
        """Multiply, from the left."""
        for other in others:
            first = self(aten.mul.Tensor, first, other)
        return first

    def complement(self, node: Node) -> Node:
        """Subtract from 1."""
        return self(aten.rsub.Scalar, node, 1)

    def fill(self, node: Node, where: Node, number: object) -> Node:
        """Put a number in the place of some elements."""
        value = fake(node)
        other = self(aten.scalar_tensor.default, number, dtype=value.dtype, device=value.device)
        return self(aten.where.self, where, other, node)

    def mean(self, node: Node, axes: list[int]) -> Node:
        """Average over axes, and keep them."""
        return self(aten.mean.dim, node, axes, True)


# It gives the parts that stand for the results, by position; or None, having added nothing.
Formula: TypeAlias = Callable[[Algebra, Node, Any], Node | dict[int, Node] | None]

# With the dtypes that each takes, in every operand and result.
_FORMULAS: dict[object, tuple[Formula, frozenset[torch.dtype]]] = {}


def _formula(dtypes: frozenset[torch.dtype], *operators: object) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        _FORMULAS.update(dict.fromkeys(operators, (function, dtypes)))
        return function

    return register


# ---- Forward -------------------------------------------------------------------------------------


@_formula(REALS, *ARITHMETIC, *COMPARISONS, aten.rsub, aten.pow, aten.where.self)
def _promoted(e: Algebra, node: Node, given: Any) -> Node | None:
    """Make explicit what PyTorch converts by itself."""
    first = 1 if node.target is aten.where.self else 0
    operands, dtype = list(node.args[first : first + 2]), fake(node).dtype
    if packet(node) in COMPARISONS:
        dtype = e.evaluate(torch.result_type, operands, {})
    # An int that is known only at run time becomes a tensor. These two dtypes hold any.
    has_variable = (
        node.target in _ON_TENSORS
        and getattr(given, "alpha", 1) == 1
        and dtype in {torch.float32, torch.int64}
        and isinstance(fx.map_arg(operands[1], fake), torch.SymInt)
    )
    is_mixed = any(is_tensor(each) and fake(each).dtype != dtype for each in operands)  # type: ignore[arg-type]
    if dtype not in _KERNEL_DTYPES or not (is_mixed or has_variable):
        return None
    operands = [e.cast(each, dtype) if is_tensor(each) else each for each in operands]  # type: ignore[arg-type]
    if has_variable:
        variable = e(aten.scalar_tensor.default, operands[1], dtype=dtype, device="cpu")
        return e(_ON_TENSORS[node.target], operands[0], variable)
    return e(node.target, *node.args[:first], *operands, *node.args[first + 2 :], **node.kwargs)  # type: ignore[arg-type]


_ON_TENSORS: dict[object, Any] = {
    getattr(operator, overload): operator.Tensor
    for operator in (aten.add, aten.sub, aten.mul, aten.div)
    for overload in ("Tensor", "Scalar")
}


def _past_the_end(e: Algebra, indices: Node, size: object, ignored: int | None = None) -> Node:
    """Send negative indices out of range, so that a kernel fails on them as PyTorch does."""
    is_bad = e(aten.lt.Scalar, indices, 0)
    if ignored is not None:
        is_bad = e(aten.logical_and.default, is_bad, e(aten.ne.Scalar, indices, ignored))
    return e.fill(indices, is_bad, size)


@_formula(_KERNEL_DTYPES, aten.embedding.default)
def _embedding(e: Algebra, _: Node, given: Any) -> Node:
    indices = _past_the_end(e, given.indices, fake(given.weight).shape[0])
    return e(aten.embedding.default, given.weight, indices)


@_formula(_KERNEL_DTYPES, aten.index_select.default, aten.gather.default)
def _gather(e: Algebra, node: Node, given: Any) -> Node | None:
    if fake(given.self).dim() == 0:
        return None
    indices = _past_the_end(e, given.index, fake(given.self).shape[given.dim])
    return e(node.target, given.self, given.dim, indices)  # type: ignore[arg-type]


@_formula(_F32, aten._safe_softmax.default)
def _safe_softmax(e: Algebra, node: Node, given: Any) -> Node | None:
    if fake(given.self).dtype != fake(node).dtype or fake(node).dim() == 0:
        return None
    peak = e(aten.amax.default, given.self, [given.dim], True)
    weights = e(aten._softmax.default, given.self, given.dim, False)
    return e.fill(weights, e(aten.eq.Scalar, peak, -math.inf), 0)


def _takes_rows(given: Any) -> bool:
    return (
        fake(given.self).dim() == 2
        and given.weight is None
        and fake(given.target).dtype == torch.int64
    )


@_formula(_F32 | {torch.int64}, aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def _loss(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    if fake(given.self).dim() < 2 or fake(given.target).dtype != torch.int64:
        return None
    labels = _past_the_end(e, given.target, fake(given.self).shape[1], given.ignore_index)
    loss = e(node.target, given.self, labels, *node.args[2:])  # type: ignore[arg-type]
    if 1 not in picks(node):
        return {0: e.pick(loss, 0)}
    if not _takes_rows(given) or given.reduction == _NONE:
        return {0: e.pick(loss, 0), 1: e.pick(loss, 1)}
    counts = e.cast(e(aten.ne.Scalar, given.target, given.ignore_index), torch.float32)
    return {0: e.pick(loss, 0), 1: e(aten.sum.default, counts)}


# ---- Backward ------------------------------------------------------------------------------------


@_formula(_F32 | {torch.int64}, aten.nll_loss_backward.default)
def _loss_backward(e: Algebra, _: Node, given: Any) -> Node | None:
    if not _takes_rows(given):
        return None
    gradient = e(aten.neg.default, given.grad_output)
    if given.reduction == _MEAN:
        gradient = e(aten.div.Tensor, gradient, given.total_weight)
    elif given.reduction == _NONE:
        gradient = e(aten.unsqueeze.default, gradient, 1)
    labels = e(aten.unsqueeze.default, given.target, 1)
    gradient = e.fill(gradient, e(aten.eq.Scalar, labels, given.ignore_index), 0)
    classes = e(aten.arange.default, fake(given.self).shape[1], device="cpu")
    return e.fill(gradient, e(aten.ne.Tensor, labels, classes), 0)


@_formula(_F32, aten.native_layer_norm_backward.default)
def _layer_norm_backward(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    used = picks(node)
    if 0 not in used or not given.output_mask[0]:
        return None
    axes = list(range(-len(given.normalized_shape), 0))
    normal = e.mul(e.sub(given.input, given.mean), given.rstd)
    scaled = e.mul(given.grad_out, given.weight) if given.weight else given.grad_out
    along = e.mul(normal, e.mean(e.mul(scaled, normal), axes))
    parts = {0: e.mul(e.sub(e.sub(scaled, e.mean(scaled, axes)), along), given.rstd)}
    if len(used) > 1:  # The scale's and the shift's are sums down the columns.
        rest = e(
            aten.native_layer_norm_backward.default,
            *node.args[:-1],
            [False, *given.output_mask[1:]],
        )
        parts |= {position: e.pick(rest, position) for position in used if position}
    return parts


@_formula(_F32, aten.threshold_backward.default)
def _relu_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.fill(given.grad_output, e(aten.le.Scalar, given.self, given.threshold), 0)


@_formula(_F32, aten.hardtanh_backward.default)
def _clamp_backward(e: Algebra, _: Node, given: Any) -> Node:
    above = e(aten.gt.Scalar, given.self, given.min_val)
    below = e(aten.lt.Scalar, given.self, given.max_val)
    is_outside = e(aten.logical_not.default, e(aten.logical_and.default, above, below))
    return e.fill(given.grad_output, is_outside, 0)


@_formula(_F32, aten.leaky_relu_backward.default)
def _leaky_relu_backward(e: Algebra, _: Node, given: Any) -> Node:
    leaked = e.mul(given.grad_output, given.negative_slope)
    return e(aten.where.self, e(aten.gt.Scalar, given.self, 0), given.grad_output, leaked)


@_formula(_F32, aten.sigmoid_backward.default)
def _sigmoid_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.mul(given.grad_output, e.complement(given.output), given.output)


@_formula(_F32, aten.tanh_backward.default)
def _tanh_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.mul(given.grad_output, e.complement(e.mul(given.output, given.output)))


@_formula(_F32, aten.silu_backward.default)
def _silu_backward(e: Algebra, _: Node, given: Any) -> Node:
    gate = e(aten.sigmoid.default, given.self)
    return e.mul(given.grad_output, gate, e.add(e.mul(given.self, e.complement(gate)), 1))


@_formula(_F32, aten.gelu_backward.default)
def _gelu_backward(e: Algebra, _: Node, given: Any) -> Node:
    x, square = given.self, e.mul(given.self, given.self)
    if given.approximate == "tanh":
        slope, cubic = math.sqrt(2 / math.pi), 0.044715
        step = e(aten.tanh.default, e.mul(x, e.add(e.mul(square, slope * cubic), slope)))
        inner = e.add(e.mul(square, 1.5 * slope * cubic), slope / 2)
        density = e.mul(e.complement(e.mul(step, step)), inner)
    else:
        step = e(aten.erf.default, e.mul(x, math.sqrt(0.5)))
        density = e.mul(e(aten.exp.default, e.mul(square, -0.5)), (2 * math.pi) ** -0.5)
    return e.mul(given.grad_output, e.add(e.mul(e.add(step, 1), 0.5), e.mul(x, density)))


@_formula(_F32 | {torch.bool}, aten.native_dropout_backward.default)
def _dropout_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.mul(given.grad_output, e.cast(given.mask, torch.float32), given.scale)


# ---- The pass ------------------------------------------------------------------------------------


def _is_for_kernels(node: Node, dtypes: frozenset[torch.dtype], symbols: Symbols) -> bool:
    values = [fake(each) for each in (*node.all_input_nodes, *results(node))]
    if node.target in _ON_TENSORS:
        values = [value for value in values if not isinstance(value, torch.SymInt)]
    return all(
        symbols.describes(value)
        and value.device.type == "cpu"
        and value.dtype in dtypes
        and not any(isinstance(size, int) and size == 0 for size in value.shape)
        for value in values
    )


def _expand(e: Algebra, node: Node, formula: Formula) -> Expansion | None:
    e.place, e.added = node, []
    parts = formula(e, node, arguments(node))
    if parts is None:
        return None
    pairs = (
        [(parts, node)]
        if isinstance(parts, Node)
        else [(parts[i], r) for i, r in picks(node).items()]
    )
    replaced = {}
    for part, result in pairs:
        fits = Layout.of(fake(part)).agrees_with(Layout.of(fake(result)))
        stand_in = part if fits else e.copy_like(part, fake(result))
        if fits:  # It may differ in the strides of axes of size 1, and an output must not.
            stand_in.meta["val"] = fake(result)
        result.replace_all_uses_with(stand_in)
        replaced[stand_in] = result
    return Expansion(node, e.added, replaced)


def expand(graph: fx.Graph, symbols: Symbols) -> list[Expansion]:
    """Put parts in the place of every operator that has a formula, and leave it without users."""
    e, expansions = Algebra(graph), []
    for node in list(graph.nodes):
        found = _FORMULAS.get(node.target) or _FORMULAS.get(packet(node))
        if found and _is_for_kernels(node, found[1], symbols):
            expansions.append(_expand(e, node, found[0]))
    return [expansion for expansion in expansions if expansion]
