"""Each ATen operator that the IR has, as one op of the IR.

A rule names the dtypes that it is right for, and raises UnsupportedError for any arguments with
which the two would differ in meaning.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import torch
from torch import fx

from fuseplan._torch.nodes import CHANGED, RESHAPES, arguments, aten, fake, is_tensor, packet, picks
from fuseplan._torch.sizes import Layout, UnsupportedError, size_of, slice_start


@dataclass(frozen=True)
class Literal:
    """A number, or a list of sizes, in the place of an operand."""

    values: object
    dtype: torch.dtype = torch.int64


@dataclass(frozen=True)
class Op:
    """An op of the IR, which gives the operator's results at these positions."""

    kind: str
    operands: Sequence[fx.Node | Literal | None]
    params: Mapping[str, object] = field(default_factory=dict)
    results: Sequence[int] = (0,)


Rule: TypeAlias = Callable[[fx.Node, Any], Op | list[Op]]

FLOATS = frozenset({torch.bfloat16, torch.float16, torch.float32, torch.float64})
_INTEGERS = frozenset({torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8})
_NUMBERS = FLOATS | _INTEGERS
_BITS = _INTEGERS | {torch.bool}
REALS = FLOATS | _BITS

# With the dtypes of the first tensor operand that each takes, or of the result if there is none.
_RULES: dict[object, tuple[Rule, frozenset[torch.dtype]]] = {}

# Elementwise operators that take their operands as they are, in any overload.
ARITHMETIC = {
    aten.abs: ("abs", _NUMBERS),
    aten.add: ("add", _NUMBERS),
    aten.bitwise_and: ("bitwise_and", _BITS),
    aten.bitwise_not: ("bitwise_not", _BITS),
    aten.bitwise_or: ("bitwise_or", _BITS),
    aten.ceil: ("ceil", FLOATS),
    aten.cos: ("cos", FLOATS),
    aten.div: ("div", FLOATS),
    aten.erf: ("erf", FLOATS),
    aten.exp: ("exp", FLOATS),
    aten.floor: ("floor", FLOATS),
    aten.hardswish: ("hard_swish", FLOATS),
    aten.log: ("log", FLOATS),
    aten.maximum: ("maximum", _NUMBERS),
    aten.minimum: ("minimum", _NUMBERS),
    aten.mish: ("mish", FLOATS),
    aten.mul: ("mul", _NUMBERS),
    aten.neg: ("neg", _NUMBERS),
    aten.reciprocal: ("recip", FLOATS),
    aten.relu: ("relu", _NUMBERS),
    aten.rsqrt: ("rsqrt", FLOATS),
    aten.sigmoid: ("sigmoid", FLOATS),
    aten.silu: ("silu", FLOATS),
    aten.sin: ("sin", FLOATS),
    aten.sqrt: ("sqrt", FLOATS),
    aten.sub: ("sub", _NUMBERS),
    aten.tanh: ("tanh", FLOATS),
}
COMPARISONS = {
    aten.eq: "equal",
    aten.ge: "ge",
    aten.gt: "gt",
    aten.le: "le",
    aten.lt: "lt",
    aten.ne: "ne",
}
_LOGIC = {
    aten.logical_and: "and",
    aten.logical_not: "not",
    aten.logical_or: "or",
    aten.logical_xor: "xor",
}
_PREDICATES = {aten.isinf: "is_inf", aten.isnan: "is_nan"}
_REDUCTIONS = {
    aten.amax: "reduce_max",
    aten.amin: "reduce_min",
    aten.mean: "reduce_mean",
    aten.sum: "reduce_sum",
}
_SOFTMAXES = {
    aten._softmax: "softmax",
    aten._log_softmax: "log_softmax",
    aten._softmax_backward_data: "softmax_backward",
    aten._log_softmax_backward_data: "log_softmax_backward",
}
_POWERS = {0.5: "sqrt", -0.5: "rsqrt"}  # PyTorch takes these as roots, and so gives NaN for -Inf.
_LOSS_REDUCTIONS = ("none", "mean", "sum")


def rule_of(node: fx.Node) -> Rule | None:
    """Return the rule for the node's operator and dtype, if there is one."""
    rule, dtypes = _RULES.get(node.target) or _RULES.get(packet(node)) or (None, ())
    first = next(filter(is_tensor, (*node.all_input_nodes, node)), None)
    return rule if first and fake(first).dtype in dtypes else None


def describe(node: fx.Node) -> list[Op]:
    """Return the ops that give the node's results."""
    found = rule_of(node)
    if not found:
        raise UnsupportedError
    ops = found(node, arguments(node))
    return ops if isinstance(ops, list) else [ops]


def _rule(dtypes: frozenset[torch.dtype], *operators: object) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(operators, (function, dtypes)))
        return function

    return register


def _need(condition: object) -> None:
    if not condition:
        raise UnsupportedError


def _typed(dtype: torch.dtype, *operands: object) -> list[fx.Node | Literal | None]:
    """Take operands that need no conversion: the IR promotes nothing."""
    for operand in operands:
        _need(
            not isinstance(operand, fx.Node)
            or (is_tensor(operand) and fake(operand).dtype == dtype)
        )
    return [o if o is None or isinstance(o, fx.Node) else Literal(o, dtype) for o in operands]


def _like_first(first: fx.Node, *others: object) -> list[fx.Node | Literal | None]:
    return _typed(fake(first).dtype, first, *others)


def _axes(node: fx.Node, axes: Iterable[int]) -> list[int]:
    _need(fake(node).dim() > 0)
    return [axis % fake(node).dim() for axis in axes]


def _number(value: object) -> float:
    if not isinstance(value, int | float) or math.isnan(value):
        raise UnsupportedError
    return float(value)


def _shape(node: fx.Node) -> Literal:
    return Literal(list(fake(node).shape))


# ---- Elementwise ---------------------------------------------------------------------------------


@_rule(REALS, *ARITHMETIC)
def _arithmetic(node: fx.Node, given: Any) -> Op:
    if getattr(given, "alpha", 1) != 1:
        _need(fake(node).dtype in FLOATS)
        factor = _number(given.alpha) * (-1 if packet(node) is aten.sub else 1)
        return Op("multiply_add", _typed(fake(node).dtype, given.other, factor, given.self))
    if (rounding := getattr(given, "rounding_mode", None)) is not None:
        _need(rounding == "trunc" and fake(node).dtype in _INTEGERS)
        return Op("div", _typed(fake(node).dtype, given.self, given.other))
    operands = [given.self, given.other] if hasattr(given, "other") else [given.self]
    kind, dtypes = ARITHMETIC[packet(node)]
    _need(fake(node).dtype in dtypes)
    return Op(kind, _typed(fake(node).dtype, *operands))


@_rule(_INTEGERS, aten.fmod, aten.remainder)
def _remainder(node: fx.Node, given: Any) -> Op:
    _need(fake(node).dtype in _INTEGERS)
    operands = _typed(fake(node).dtype, given.self, given.other)
    return Op("rem", operands, {"fmod": packet(node) is aten.fmod})


@_rule(_NUMBERS, aten.rsub)
def _reversed_sub(node: fx.Node, given: Any) -> Op:
    _need(given.alpha == 1)
    return Op("sub", _typed(fake(node).dtype, given.other, given.self))


@_rule(REALS, *COMPARISONS)
def _comparison(node: fx.Node, given: Any) -> Op:
    return Op(COMPARISONS[packet(node)], _like_first(given.self, given.other))


@_rule(frozenset({torch.bool}), *_LOGIC)
def _logic(node: fx.Node, _: Any) -> Op:
    return Op(_LOGIC[packet(node)], _typed(torch.bool, *node.args))


@_rule(FLOATS, *_PREDICATES)
def _predicate(node: fx.Node, given: Any) -> Op:
    return Op(_PREDICATES[packet(node)], [given.self])


@_rule(FLOATS, aten.round.default)
def _round(_: fx.Node, given: Any) -> Op:
    return Op("round", [given.self])


@_rule(FLOATS, aten.pow)
def _power(node: fx.Node, given: Any) -> Op:
    _need(fake(node).is_floating_point())
    if isinstance(given.exponent, float) and given.exponent in _POWERS:
        return Op(_POWERS[given.exponent], _typed(fake(node).dtype, given.self))
    return Op("pow", _typed(fake(node).dtype, given.self, given.exponent))


@_rule(REALS, aten.where.self)
def _where(node: fx.Node, given: Any) -> Op:
    choices = _typed(fake(node).dtype, given.self, given.other)
    return Op("where", _typed(torch.bool, given.condition) + choices)


@_rule(REALS, aten.masked_fill)
def _masked_fill(node: fx.Node, given: Any) -> Op:
    choices = _typed(fake(node).dtype, given.value, given.self)
    return Op("where", _typed(torch.bool, given.mask) + choices)


@_rule(
    _NUMBERS,
    aten.clamp.default,
    aten.clamp_min.default,
    aten.clamp_max.default,
    aten.hardtanh.default,
)
def _clamp(node: fx.Node, given: Any) -> Op:
    bounds = [getattr(given, end, getattr(given, f"{end}_val", None)) for end in ("min", "max")]
    for bound in bounds:
        _number(0 if bound is None else bound)
    return Op("clamp", _typed(fake(node).dtype, given.self, *bounds))


@_rule(FLOATS, aten.gelu.default)
def _gelu(_: fx.Node, given: Any) -> Op:
    return Op("gelu_tanh" if given.approximate == "tanh" else "gelu", [given.self])


@_rule(FLOATS, aten.hardsigmoid.default)
def _hard_sigmoid(_: fx.Node, given: Any) -> Op:
    return Op("hard_sigmoid", [given.self], {"alpha": 1 / 6, "beta": 0.5})


@_rule(FLOATS, aten.leaky_relu.default)
def _leaky_relu(_: fx.Node, given: Any) -> Op:
    return Op("leaky_relu", [given.self], {"alpha": _number(given.negative_slope)})


@_rule(FLOATS, aten.elu.default)
def _elu(_: fx.Node, given: Any) -> Op:
    _need(given.input_scale == 1)
    return Op("selu", [given.self], {"alpha": _number(given.alpha), "gamma": _number(given.scale)})


@_rule(FLOATS, aten.softplus.default)
def _softplus(_: fx.Node, given: Any) -> Op:
    _need(given.beta == 1 and _number(given.threshold) >= 20)  # There the two sides round alike.
    return Op("softplus", [given.self])


@_rule(REALS, aten._to_copy.default, torch.ops.prims.convert_element_type.default)
def _cast(node: fx.Node, _: Any) -> Op:
    operand = node.all_input_nodes[0]
    if fake(operand).dtype == fake(node).dtype:
        return Op("copy", [operand])
    return Op("cast", [operand], {"to": fake(node).dtype})


# ---- Movement ------------------------------------------------------------------------------------


@_rule(REALS, aten.alias.default, aten.detach.default)
def _identity(_: fx.Node, given: Any) -> Op:
    return Op("identity", [given.self])


@_rule(REALS, aten.clone.default)
def _clone(node: fx.Node, given: Any) -> Op:
    # torch.matmul copies an operand only to fold its batch axes, which no pattern should see.
    is_folding = bool(node.users) and all(
        view.target is aten._unsafe_view.default
        and all(user.target is aten.bmm.default for user in view.users)
        for view in node.users
    )
    return Op("identity" if is_folding else "copy", [given.self])


@_rule(REALS, *RESHAPES)
def _reshape(node: fx.Node, given: Any) -> Op:
    return Op("reshape", [given.self, _shape(node)], {"allowzero": True})


@_rule(REALS, aten.expand.default)
def _expand(node: fx.Node, given: Any) -> Op:
    return Op("expand", [given.self, _shape(node)])


@_rule(REALS, aten.permute.default)
def _permute(node: fx.Node, given: Any) -> Op:
    return Op("transpose", [given.self], {"perm": _axes(node, given.dims)})


@_rule(REALS, aten.t.default, aten.transpose.int)
def _transpose(node: fx.Node, given: Any) -> Op:
    first, second = _axes(node, [getattr(given, "dim0", 0), getattr(given, "dim1", -1)])
    order = list(range(fake(node).dim()))
    order[first], order[second] = second, first
    return Op("transpose", [given.self], {"perm": order})


@_rule(REALS, aten.slice.Tensor)
def _slice(node: fx.Node, given: Any) -> Op:
    _need(isinstance(given.step, int))
    start, count = slice_start(node), size_of(fake(node).shape[given.dim])
    bounds = start, start + count * given.step, *_axes(node, [given.dim]), given.step
    return Op("slice", [given.self, *(Literal([bound]) for bound in bounds)])


@_rule(REALS, aten.cat.default)
def _concat(node: fx.Node, given: Any) -> Op:
    _need(all(fake(part).dim() == fake(node).dim() for part in given.tensors))
    return Op("concat", _typed(fake(node).dtype, *given.tensors), {"axis": given.dim})


@_rule(REALS, aten.constant_pad_nd.default)
def _pad(node: fx.Node, given: Any) -> Op:
    _need(all(isinstance(width, int) and width >= 0 for width in given.pad))
    widths = [*given.pad, *[0] * (2 * fake(node).dim() - len(given.pad))]
    operand, fill = _like_first(given.self, given.value)
    return Op("pad", [operand, Literal(widths[-2::-2] + widths[::-2]), fill])


@_rule(REALS, aten.repeat.default)
def _repeat(node: fx.Node, given: Any) -> Op:
    _need(fake(given.self).dim() == fake(node).dim() > 0)
    return Op("tile", [given.self, Literal(list(given.repeats))])


@_rule(REALS, aten.tril.default, aten.triu.default)
def _triangle(node: fx.Node, given: Any) -> Op:
    kind = "tril" if node.target is aten.tril.default else "triu"
    return Op(kind, [given.self, Literal(given.diagonal)])


@_rule(REALS, aten.full.default, aten.scalar_tensor.default)
def _full(node: fx.Node, given: Any) -> Op:
    fill = given.fill_value if node.target is aten.full.default else given.s
    _need(not isinstance(fill, fx.Node))
    return Op("full", [_shape(node), Literal([fill], fake(node).dtype)])


@_rule(frozenset({torch.int64}), aten.arange)
def _range(_: fx.Node, given: Any) -> Op:
    bounds = getattr(given, "start", 0), given.end, getattr(given, "step", 1)
    return Op("range", [Literal(bound) for bound in bounds])


# The IR counts a negative index from the end, where these raise an error. `expand` sees to that.
@_rule(REALS, aten.embedding.default)
def _embedding(_: fx.Node, given: Any) -> Op:
    return Op("index_select", [given.weight, given.indices])


@_rule(REALS, aten.index_select.default, aten.gather.default)
def _gather(node: fx.Node, given: Any) -> Op:
    _need(fake(given.index).dim() > 0 and fake(given.self).dim() > 0)
    kind = "gather" if node.target is aten.gather.default else "index_select"
    return Op(kind, [given.self, given.index], {"axis": given.dim})


@_rule(REALS, aten.index_copy.default, aten.index_put.default)
def _write(node: fx.Node, given: Any) -> Op:
    """Take only a write at one index of an input, as into a cache, since that is done in place."""
    if node.target is aten.index_copy.default:
        (axis,), index, source = _axes(node, [given.dim]), given.index, given.source
    else:
        *skipped, index = given.indices
        _need(index and not any(skipped) and not given.accumulate)
        axis, source = len(skipped), given.values
    shape = Layout.of(fake(node)).shape
    _need(CHANGED in given.self.meta and Layout.of(fake(index)).shape == (1,))
    own = (1,) * (len(shape) - fake(source).dim()) + Layout.of(fake(source)).shape
    _need(own == (*shape[:axis], 1, *shape[axis + 1 :]))
    base, written = _like_first(given.self, source)
    return Op("index_copy", [base, *_typed(torch.int64, index), written], {"axis": axis})


# ---- Rows ----------------------------------------------------------------------------------------


@_rule(_NUMBERS, *_REDUCTIONS)
def _reduce(node: fx.Node, given: Any) -> Op:
    axes = _axes(given.self, getattr(given, "dim", None) or range(fake(given.self).dim()))
    operands = [*_typed(fake(node).dtype, given.self), Literal(sorted(axes))]
    return Op(_REDUCTIONS[packet(node)], operands, {"keepdims": getattr(given, "keepdim", False)})


@_rule(FLOATS, aten.var.correction, aten.std.correction, aten.var_mean.correction)
def _variance(node: fx.Node, given: Any) -> Op:
    correction = 1 if given.correction is None else given.correction
    _need(isinstance(correction, int | float) and float(correction).is_integer())
    _need(is_tensor(node) or 0 in picks(node))
    axes = _axes(given.self, given.dim or range(fake(given.self).dim()))
    params = {
        "keepdims": given.keepdim,
        "correction": int(correction),
        "root": node.target is aten.std.correction,
    }
    return Op("reduce_variance", [given.self, Literal(sorted(axes))], params, range(2))


@_rule(FLOATS, *_SOFTMAXES)
def _softmax(node: fx.Node, given: Any) -> Op:
    operands = [given.output, given.grad_output] if hasattr(given, "output") else [given.self]
    (axis,) = _axes(node, [given.dim])
    return Op(_SOFTMAXES[packet(node)], _typed(fake(node).dtype, *operands), {"axis": axis})


@_rule(FLOATS, aten.native_layer_norm.default)
def _layer_norm(node: fx.Node, given: Any) -> Op:
    params = {"axis": -len(given.normalized_shape), "epsilon": _number(given.eps)}
    operands = _like_first(given.input, given.weight, given.bias)
    has_statistics = fake(node)[1].dtype == torch.float32  # The IR's are always f32.
    return Op("layer_norm", operands, params, range(3 if has_statistics else 1))


@_rule(FLOATS, aten.native_group_norm.default)
def _group_norm(_: fx.Node, given: Any) -> Op:
    _need(given.weight and given.bias)
    params = {"num_groups": given.group, "epsilon": _number(given.eps)}
    return Op("group_norm", _like_first(given.input, given.weight, given.bias), params)


@_rule(FLOATS, aten._native_batch_norm_legit_no_training.default)
def _batch_norm(_: fx.Node, given: Any) -> Op:
    _need(given.weight and given.bias)
    vectors = given.weight, given.bias, given.running_mean, given.running_var
    return Op("batch_norm", _like_first(given.input, *vectors), {"epsilon": _number(given.eps)})


@_rule(FLOATS, aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def _loss(_: fx.Node, given: Any) -> Op:
    _need(fake(given.self).dim() > 1 and isinstance(given.ignore_index, int))
    scores, weights = _like_first(given.self, given.weight)
    params = {"reduction": _LOSS_REDUCTIONS[given.reduction], "ignore_index": given.ignore_index}
    return Op("nll_loss", [scores, *_typed(torch.int64, given.target), weights], params)


# ---- Products and windows ------------------------------------------------------------------------


@_rule(FLOATS, aten.mm.default, aten.bmm.default)
def _matmul(_: fx.Node, given: Any) -> Op:
    return Op("matmul", _like_first(given.self, given.mat2))


@_rule(FLOATS, aten.addmm.default)
def _linear(_: fx.Node, given: Any) -> Op:
    _need(given.beta != 0)  # PyTorch then ignores even a NaN.
    params: dict[str, object] = {"alpha": _number(given.alpha), "beta": _number(given.beta)}
    return Op("fused_linear", _like_first(given.mat1, given.mat2, given.self), params)


def _window(rank: int, **lists: Sequence[int]) -> dict[str, object]:
    """Take lists that have a number for each spatial axis, or one for all."""
    _need(all(isinstance(number, int) for numbers in lists.values() for number in numbers))
    full = {name: list(given) * (rank // len(given)) for name, given in lists.items()}
    return {**full, "pads": 2 * full["pads"]}


@_rule(FLOATS, aten.convolution.default)
def _convolution(node: fx.Node, given: Any) -> Op:
    lists = {"strides": given.stride, "pads": given.padding, "dilations": given.dilation}
    if given.transposed:
        lists["output_padding"] = given.output_padding
    params = _window(fake(node).dim() - 2, **lists) | {"group": given.groups}
    operands = _like_first(given.input, given.weight, given.bias)
    return Op("conv_transpose" if given.transposed else "conv", operands, params)


@_rule(FLOATS, aten.max_pool2d_with_indices.default, aten.avg_pool2d.default)
def _pool(_: fx.Node, given: Any) -> Op:
    _need(fake(given.self).dim() == 4 and not given.ceil_mode)
    _need(getattr(given, "divisor_override", None) is None)
    strides = given.stride or given.kernel_size
    params = _window(2, kernel_shape=given.kernel_size, strides=strides, pads=given.padding)
    if hasattr(given, "dilation"):
        _need(set(given.dilation) == {1})
        return Op("max_pool", [given.self], params)
    return Op("average_pool", [given.self], params | {"count_include_pad": given.count_include_pad})


def _attention_parts(given: Any) -> tuple[list[fx.Node | Literal | None], dict[str, object]]:
    _need(given.dropout_p == 0 and given.scale != 0 and fake(given.query).dim() == 4)
    mask = getattr(given, "attn_mask", getattr(given, "attn_bias", None))
    params = {"scale": _number(given.scale or 0), "is_causal": given.is_causal}
    return _like_first(given.query, given.key, given.value, mask), params | {"zero_if_masked": True}


@_rule(
    FLOATS,
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
)
def _attention(_: fx.Node, given: Any) -> Op:
    return Op("flash_attn", *_attention_parts(given))


@_rule(
    FLOATS,
    aten._scaled_dot_product_flash_attention_backward.default,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
)
def _attention_backward(_: fx.Node, given: Any) -> list[Op]:
    (*heads, mask), params = _attention_parts(given)
    operands = [*heads, given.grad_out, mask]
    return [Op(f"flash_attn_backward_{of}", operands, params, [i]) for i, of in enumerate("qkv")]
