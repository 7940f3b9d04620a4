"""Operators that the IR lacks, in those that it has."""

import math
from typing import Any

import torch
from torch import fx
from torch.fx import Node

from fuseplan._torch.algebra import FLOATS, HALVES, KERNEL_DTYPES, Algebra, formula
from fuseplan._torch.nodes import CHANGED, REMARK, aten, fake, is_tensor, packet, picks
from fuseplan._torch.operators import ARITHMETIC, COMPARISONS, REALS
from fuseplan._torch.sizes import Layout

_NONE, _MEAN = 0, 1  # Of a loss's reductions.

# ---- Forward -------------------------------------------------------------------------------------


_WITH_WIDE_NUMBERS = {aten.add, aten.sub, aten.rsub, aten.mul, aten.div}


def _is_inexact(number: object) -> bool:
    """Say whether this is a number that some 16-bit float does not hold."""
    if not isinstance(number, int | float) or not number or not math.isfinite(number):
        return False
    digits, exponent = math.frexp(number)
    return not (digits * 2**8).is_integer() or not -13 <= exponent <= 16


def _takes_wide_scalar(node: Node) -> bool:
    """Say whether arithmetic in 16 bits takes a scalar as f32, and does not round it first."""
    if fake(node).is_cuda:
        return packet(node) in _WITH_WIDE_NUMBERS and any(
            _is_inexact(each) or isinstance(fx.map_arg(each, fake), torch.SymInt)
            for each in (*node.args, *node.kwargs.values())
        )
    # The CPU does so only for a second factor or a divisor, but also if that is a tensor.
    if packet(node) not in {aten.mul, aten.div} or node.kwargs.get("rounding_mode"):
        return False
    scalar = fx.map_arg(node.args[1], fake)
    if isinstance(scalar, torch.Tensor):
        return scalar.dtype != fake(node).dtype and set(Layout.of(scalar).shape) <= {1}
    return _is_inexact(scalar) or isinstance(scalar, torch.SymInt)


def _divides_by_number_on_cuda(node: Node, given: Any) -> bool:
    # There PyTorch multiplies by the inverse, and a `floor` after it shows the difference.
    if node.target not in {aten.div.Tensor, aten.div.Scalar} or not fake(node).is_cuda:
        return False
    divisor = fx.map_arg(given.other, fake)
    return is_tensor(given.self) and (
        isinstance(divisor, torch.SymInt) or (isinstance(divisor, int | float) and divisor != 0)
    )


def _has_kernels(e: Algebra, dtype: torch.dtype) -> bool:
    return dtype in (KERNEL_DTYPES - FLOATS) | e.device.floats


@formula(REALS, *ARITHMETIC, *COMPARISONS, aten.rsub, aten.pow, aten.where.self)
def _promoted(e: Algebra, node: Node, given: Any) -> Node | None:
    """Make explicit what PyTorch converts by itself."""
    first = 1 if node.target is aten.where.self else 0
    operands, dtype = list(node.args[first : first + 2]), fake(node).dtype
    if packet(node) in COMPARISONS:
        dtype = e.evaluate(torch.result_type, operands, {})
    # An int that is known only at run time becomes a tensor. These dtypes hold any.
    has_variable = (
        node.target in ON_TENSORS
        and getattr(given, "alpha", 1) == 1
        and dtype in FLOATS | {torch.int64}
        and isinstance(fx.map_arg(operands[1], fake), torch.SymInt)
    )
    is_mixed = any(is_tensor(each) and fake(each).dtype != dtype for each in operands)  # type: ignore[arg-type]
    inverts = _divides_by_number_on_cuda(node, given)
    is_wide = dtype in HALVES and (inverts or _takes_wide_scalar(node))
    if not _has_kernels(e, dtype) or not (is_mixed or has_variable or is_wide or inverts):
        return None
    for place, each in enumerate(operands):
        if isinstance(each, Node) and is_tensor(each):
            is_scalar = place == 1 and is_wide and not fake(node).is_cuda
            operands[place] = e.cast(each, torch.float32 if is_scalar else dtype)
    if is_wide:
        operands, dtype = list(map(e.wide, operands)), torch.float32
    if has_variable:
        variable = e(aten.scalar_tensor.default, operands[1], dtype=dtype, device=e.device.where)
        if inverts:
            return e.mul(operands[0], e(aten.reciprocal.default, variable))  # type: ignore[arg-type]
        return e(ON_TENSORS[node.target], operands[0], variable)
    if inverts:
        return e.mul(operands[0], 1 / given.other)  # type: ignore[arg-type]
    return e(node.target, *node.args[:first], *operands, *node.args[first + 2 :], **node.kwargs)  # type: ignore[arg-type]


ON_TENSORS: dict[object, Any] = {
    getattr(operator, overload): operator.Tensor
    for operator in (aten.add, aten.sub, aten.mul, aten.div)
    for overload in ("Tensor", "Scalar")
}


@formula(frozenset({torch.int64, torch.int32}), aten.floor_divide, aten.div, on="cpu")
def _floor_divide(e: Algebra, node: Node, given: Any) -> Node | None:
    """Take 1 from a quotient that was rounded up, which its remainder's sign shows."""
    if packet(node) is aten.div and getattr(given, "rounding_mode", None) != "floor":
        return None
    divisor, is_variable = given.other, is_tensor(given.other)
    if not is_variable and divisor == -1:
        return None
    if is_variable:  # Outside a kernel, truncating traps on the least integer over -1.
        negates = e(aten.eq.Scalar, divisor, -1)
        divisor = e.fill(divisor, negates, 1)
    quotient = e(aten.div.Tensor_mode, given.self, divisor, rounding_mode="trunc")
    rest = e.sub(given.self, e.mul(quotient, divisor))
    if is_variable:
        signs = (e(compare, rest, 0) for compare in (aten.gt.Scalar, aten.lt.Scalar))
        is_high = e(aten.where.self, e(aten.lt.Scalar, divisor, 0), *signs)
        quotient = e(aten.where.self, negates, e(aten.neg.default, quotient), quotient)
    else:
        is_high = e(aten.gt.Scalar if divisor < 0 else aten.lt.Scalar, rest, 0)
    return e.sub(quotient, e.cast(is_high, fake(quotient).dtype))


@formula(FLOATS, aten.addcmul.default, aten.addcdiv.default, widens=True)
def _add_product(e: Algebra, node: Node, given: Any) -> Node:
    scaled = given.tensor1 if given.value == 1 else e.mul(given.tensor1, given.value)
    second = aten.mul.Tensor if node.target is aten.addcmul.default else aten.div.Tensor
    return e.add(given.self, e(second, scaled, given.tensor2))


@formula(FLOATS, aten.lerp.Scalar, widens=True)
def _between(e: Algebra, _: Node, given: Any) -> Node:
    """Start from the nearer end, so that a weight of 1 gives that end exactly."""
    span = e.sub(given.end, given.self)
    if abs(given.weight) < 0.5:
        return e(aten.add.Tensor, given.self, span, alpha=given.weight)
    return e(aten.add.Tensor, given.end, span, alpha=given.weight - 1)


@formula(FLOATS, *filter(None, [getattr(torch.ops.prims, "fma", None)]), widens=True)
def _multiply_add(e: Algebra, _: Node, given: Any) -> Node | None:
    first, factor, addend = vars(given).values()
    return e(aten.add.Tensor, addend, first, alpha=factor) if type(factor) is float else None


@formula(KERNEL_DTYPES, aten.copy.default)
def _copy(e: Algebra, node: Node, given: Any) -> Node | None:
    is_alike = (Layout.of(fake(given.src)).shape, fake(given.src).dtype) == (
        Layout.of(fake(node)).shape,
        fake(node).dtype,
    )
    return e.copy_like(given.src, fake(node)) if is_alike else None


def _past_the_end(e: Algebra, indices: Node, size: object, ignored: int | None = None) -> Node:
    """Send negative indices out of range, so that a kernel fails on them as PyTorch does."""
    is_bad = e(aten.lt.Scalar, indices, 0)
    if ignored is not None:
        is_bad = e(aten.logical_and.default, is_bad, e(aten.ne.Scalar, indices, ignored))
    return e.fill(indices, is_bad, size)


@formula(KERNEL_DTYPES, aten.embedding.default)
def _embedding(e: Algebra, _: Node, given: Any) -> Node:
    indices = _past_the_end(e, given.indices, fake(given.weight).shape[0])
    return e(aten.embedding.default, given.weight, indices)


@formula(KERNEL_DTYPES, aten.index_select.default, aten.gather.default)
def _gather(e: Algebra, node: Node, given: Any) -> Node | None:
    if fake(given.self).dim() == 0:
        return None
    indices = _past_the_end(e, given.index, fake(given.self).shape[given.dim])
    return e(node.target, given.self, given.dim, indices)  # type: ignore[arg-type]


@formula(KERNEL_DTYPES, aten.index_copy.default, on="cuda")
def _write(e: Algebra, _: Node, given: Any) -> Node | None:
    is_single = fake(given.self).dim() > 0 and Layout.of(fake(given.index)).shape == (1,)
    if not is_single or CHANGED not in given.self.meta:
        return None
    index = _past_the_end(e, given.index, fake(given.self).shape[given.dim])
    return e(aten.index_copy.default, given.self, given.dim, index, given.source)


@formula(FLOATS, aten._safe_softmax.default, widens=True)
def _safe_softmax(e: Algebra, node: Node, given: Any) -> Node | None:
    if fake(node.all_input_nodes[0]).dtype != fake(node).dtype or fake(node).dim() == 0:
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


@formula(FLOATS | {torch.int64}, aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def _loss(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    if fake(given.self).dim() < 2 or fake(given.target).dtype != torch.int64:
        return None
    labels = _past_the_end(e, given.target, fake(given.self).shape[1], given.ignore_index)
    loss = e(node.target, given.self, labels, *node.args[2:])  # type: ignore[arg-type]
    loss.meta[REMARK] = node.meta.get(REMARK)
    if 1 not in picks(node):
        return {0: e.pick(loss, 0)}
    if not _takes_rows(given) or given.reduction == _NONE:
        return {0: e.pick(loss, 0), 1: e.pick(loss, 1)}
    counts = e.cast(e(aten.ne.Scalar, given.target, given.ignore_index), torch.float32)
    return {0: e.pick(loss, 0), 1: e(aten.sum.default, counts)}


# ---- Backward ------------------------------------------------------------------------------------


@formula(FLOATS | {torch.int64}, aten.nll_loss_backward.default, widens=True)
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
    classes = e(aten.arange.default, fake(given.self).shape[1], device=e.device.where)
    return e.fill(gradient, e(aten.ne.Tensor, labels, classes), 0)


@formula(FLOATS, aten.native_layer_norm_backward.default, widens=True)
def _layer_norm_backward(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    used = picks(node)
    if 0 not in used or not given.output_mask[0]:
        return None
    axes = list(range(-len(given.normalized_shape), 0))
    normal = e.mul(e.sub(given.input, given.mean), given.rstd)
    scaled = e.mul(given.grad_out, given.weight) if given.weight else given.grad_out
    along = e.mul(normal, e.mean(e.mul(scaled, normal), axes))
    parts = {0: e.mul(e.sub(e.sub(scaled, e.mean(scaled, axes)), along), given.rstd)}
    rows = list(range(fake(given.input).dim() - len(axes)))
    # The scale's and the shift's are sums down the columns.
    if e.device.generator == "cuda":
        parts |= {1: e.sum(e.mul(given.grad_out, normal), rows), 2: e.sum(given.grad_out, rows)}
    elif len(used) > 1:
        rest = e(
            aten.native_layer_norm_backward.default,
            *node.args[:-1],
            [False, *given.output_mask[1:]],
        )
        parts |= {position: e.pick(rest, position) for position in used if position}
    return parts


@formula(FLOATS, aten.threshold_backward.default, widens=True)
def _relu_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.fill(given.grad_output, e(aten.le.Scalar, given.self, given.threshold), 0)


@formula(FLOATS, aten.hardtanh_backward.default, widens=True)
def _clamp_backward(e: Algebra, node: Node, given: Any) -> Node:
    if fake(node).is_cuda:  # It lets the gradient through at a NaN, and the CPU does not.
        ends = (
            e(aten.le.Scalar, given.self, given.min_val),
            e(aten.ge.Scalar, given.self, given.max_val),
        )
        return e.fill(given.grad_output, e(aten.logical_or.default, *ends), 0)
    above = e(aten.gt.Scalar, given.self, given.min_val)
    below = e(aten.lt.Scalar, given.self, given.max_val)
    is_outside = e(aten.logical_not.default, e(aten.logical_and.default, above, below))
    return e.fill(given.grad_output, is_outside, 0)


@formula(FLOATS, aten.leaky_relu_backward.default, widens=True)
def _leaky_relu_backward(e: Algebra, _: Node, given: Any) -> Node:
    leaked = e.mul(given.grad_output, given.negative_slope)
    return e(aten.where.self, e(aten.gt.Scalar, given.self, 0), given.grad_output, leaked)


@formula(FLOATS, aten.sigmoid_backward.default, widens=True)
def _sigmoid_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.mul(given.grad_output, e.complement(given.output), given.output)


@formula(FLOATS, aten.tanh_backward.default, widens=True)
def _tanh_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.mul(given.grad_output, e.complement(e.mul(given.output, given.output)))


@formula(FLOATS, aten.silu_backward.default, widens=True)
def _silu_backward(e: Algebra, _: Node, given: Any) -> Node:
    gate = e(aten.sigmoid.default, given.self)
    return e.mul(given.grad_output, gate, e.add(e.mul(given.self, e.complement(gate)), 1))


@formula(FLOATS, aten.gelu_backward.default, widens=True)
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


@formula(FLOATS | {torch.bool}, aten.native_dropout_backward.default, widens=True)
def _dropout_backward(e: Algebra, _: Node, given: Any) -> Node:
    return e.mul(given.grad_output, e.cast(given.mask, torch.float32), given.scale)
