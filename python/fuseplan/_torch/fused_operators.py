"""PyTorch's own operator for each fused op of the IR that it has one for.

A function takes the op's operands by position and its params by name. An op whose params or
operands do not fit the function's is left as its parts.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fuseplan._torch.nodes import aten


def _matmul(a: Tensor, b: Tensor, /, *, trans_a: bool = False, trans_b: bool = False) -> Tensor:
    return (a.mT if trans_a else a) @ (b.mT if trans_b else b)


def _linear(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    /,
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    alpha: float = 1,
    beta: float = 1,
    activation: str | None = None,
    in_place: bool = False,
) -> Tensor:
    a, b = a.mT if trans_a else a, b.mT if trans_b else b
    if activation:
        assert bias is not None
        if a.is_cuda:  # cuBLASLt's epilogue. On the CPU this operator has another GELU.
            return aten._addmm_activation(bias, a, b, use_gelu=activation == "gelu_tanh")  # type: ignore[no-any-return]
        return _FUNCTIONS.get(activation, torch.relu)(torch.addmm(bias, a, b))
    if residual is not None:  # It may be added to a reshape of the product.
        batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # type: ignore[no-untyped-call]
        residual = residual.reshape(*batch, a.shape[-2], b.shape[-1])
        if in_place:  # `addmm` would first copy the residual into its result.
            return residual.addmm_(a, b, alpha=alpha)
    if bias is None:
        bias, residual, beta = residual, None, 1
    assert bias is not None
    if a.dim() == b.dim() == 2 and bias.dim() <= 2:
        result = torch.addmm(bias, a, b, beta=beta, alpha=alpha)
    elif a.dim() == b.dim() == 3 and len(a) == len(b) and bias.dim() <= 3:
        result = torch.baddbmm(bias, a, b, beta=beta, alpha=alpha)
    else:
        result = torch.add(bias * beta, a @ b, alpha=alpha)
    return result if residual is None else result + residual


def _over_rows(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, /, *, axis: int = -1, flatten: bool = False) -> Tensor:
        return function(x.flatten(axis), -1).view(x.shape) if flatten else function(x, axis)

    return apply


def _along(x: Tensor, axis: int, vector: Tensor | None) -> Tensor | None:
    """Give a scale or a shift exactly the shape of a row."""
    if vector is None or vector.shape == x.shape[axis:]:
        return vector
    return vector.expand((1,) * (axis % x.dim()) + x.shape[axis:]).reshape(x.shape[axis:])


def _layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    vectors = _along(x, axis, scale), _along(x, axis, shift)
    return functional.layer_norm(x, x.shape[axis:], *vectors, epsilon)


def _rms_norm(
    x: Tensor,
    scale: Tensor | None = None,
    /,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: str = "f32",
) -> Tensor:
    del stash_type  # PyTorch works in f32 or wider by itself.
    return functional.rms_norm(x, list(x.shape[axis:]), _along(x, axis, scale), epsilon)


def _cross_entropy(
    scores: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    /,
    *,
    reduction: str = "mean",
    ignore_index: int,
) -> Tensor:
    return functional.cross_entropy(
        scores, labels, weights, reduction=reduction, ignore_index=ignore_index
    )


def _attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    /,
    *,
    scale: float,
    mask_dtype: str = "",
    mask_values: Sequence[float] = (),
    mask_hides: Sequence[int] = (0,),
) -> Tensor:
    del mask_dtype, mask_values  # `_masks_alike` has seen to these.
    if mask is not None:
        mask = (~mask if mask_hides[0] else mask)[(None,) * (queries.dim() - mask.dim())]
    is_grouped = queries.shape[1] != keys.shape[1]
    result = functional.scaled_dot_product_attention(
        queries, keys, values, mask, scale=scale, enable_gqa=is_grouped
    )
    if mask is None:
        return result
    # PyTorch's operator gives 0 for a query that sees no key, where a softmax gives NaN.
    is_hidden = ~mask if mask.dtype == torch.bool else mask == -math.inf
    return result.masked_fill(is_hidden.all(-1, keepdim=True), math.nan)


def _masks_alike(mask: Tensor, values: object) -> bool:
    if mask.dtype == torch.bool:
        return values == [-math.inf]
    # CUDA's kernels scale a mask, which turns the lowest float into -Inf.
    return values == [1] and mask.device.type == "cpu"


def _has_epilogue(slots: list[Tensor | None], named: Mapping[str, Any]) -> bool:
    ranks = [slot is not None and slot.dim() for slot in slots]
    is_plain = ranks == [2, 2, 1] and not named.keys() & {"alpha", "beta"}
    return is_plain and named["activation"] in {"relu", "gelu_tanh"}


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "flash_attn": _attention,
    "fused_linear": _linear,
    "gelu": lambda x, /: functional.gelu(x),
    "gelu_tanh": lambda x, /: functional.gelu(x, approximate="tanh"),
    "hard_swish": lambda x, /: functional.hardswish(x),
    "layer_norm": _layer_norm,
    "log_softmax": _over_rows(torch.log_softmax),
    "matmul": _matmul,
    "relu_clip": lambda x, /, *, min=0, max=6: x.clamp(min, max),  # noqa: A006 - the IR's names.
    "rms_norm": _rms_norm,
    "silu": lambda x, /: functional.silu(x),
    "softmax": _over_rows(torch.softmax),
    "softmax_cross_entropy": _cross_entropy,
}


def can_accumulate(op: str, named: Mapping[str, Any], traced: Sequence[Tensor | None]) -> bool:
    """Say whether it is a product of matrices and a residual, whose function takes `in_place`."""
    ranks = [None if slot is None else slot.dim() for slot in traced]
    is_plain = op == "fused_linear" and "activation" not in named
    return is_plain and ranks[:3] == [2, 2, None] and any(ranks[3:])


def find(
    op: str, named: Mapping[str, Any], traced: Sequence[Tensor | None]
) -> Callable[..., Tensor] | None:
    """Return a function of the operands that are given, or None if PyTorch has no such operator."""
    slots = list(traced)
    while slots[-1] is None:
        slots.pop()
    try:
        bound = inspect.signature(_FUNCTIONS[op]).bind(*slots, **named).arguments
    except (KeyError, TypeError):
        return None
    if "mask" in bound and not _masks_alike(bound["mask"], named.get("mask_values")):
        return None
    if "activation" in named and not _has_epilogue(slots, named):
        return None
    function = functools.partial(_FUNCTIONS[op], **named)
    is_given = [slot is not None for slot in slots]

    def with_gaps(*operands: Tensor, **more: Any) -> Tensor:
        remaining = iter(operands)
        return function(*(next(remaining) if given else None for given in is_given), **more)

    return function if all(is_given) else with_gaps
