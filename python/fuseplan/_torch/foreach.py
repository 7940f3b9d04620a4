"""Spells an operator over lists, as optimisers use, as one for each tensor."""

from typing import Any

from torch import fx

from fuseplan._torch.device import Device
from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import aten, fake, is_tensor, packet, picks
from fuseplan._torch.sizes import Layout, Symbols

_NAMES = (
    "abs add addcdiv addcmul div exp lerp maximum minimum mul neg pow reciprocal rsqrt sqrt sub"
)
_SINGLE = {getattr(aten, f"_foreach_{name}", None): name for name in _NAMES.split()}


def _overload(name: str, operands: list[Any]) -> Any:
    """Return the operator that takes these tensors and numbers, or None."""
    tensors, single = [is_tensor(each) for each in operands], getattr(aten, name)
    if name == "pow":
        return (
            single.Scalar
            if not tensors[0]
            else single.Tensor_Tensor
            if tensors[1]
            else single.Tensor_Scalar
        )
    if name in {"add", "div", "lerp", "mul", "sub"}:
        return single.Tensor if name != "lerp" or tensors[2] else single.Scalar
    fits = all(tensors[:3]) and not any(tensors[3:])
    return single.default if fits else None


def _unroll(edit: Editor, node: fx.Node, name: str) -> None:
    edit.place = node
    for index, result in picks(node).items():
        operands: list[Any] = [
            each[index] if isinstance(each, list | tuple) else each for each in node.args
        ]
        if not (single := _overload(name, operands)):
            return
        # A tensor full of one number would be read from memory.
        for place, operand in enumerate(operands[1:], 1):
            if getattr(operand, "target", None) is aten.full.default:
                value = fake(operand)
                operands[place] = edit(
                    aten.full.default, [], operand.args[1], dtype=value.dtype, device=value.device
                )
        named = dict(node.kwargs)
        if name.startswith("addc") and len(operands) > 3:
            named["value"] = operands.pop()
        part = edit(single, *operands, **named)
        if (Layout.of(fake(part)), fake(part).dtype) == (
            Layout.of(fake(result)),
            fake(result).dtype,
        ):
            result.replace_all_uses_with(part)


def unroll_lists(graph: fx.Graph, symbols: Symbols, device: Device) -> bool:
    """Do so where kernels take every tensor, and say whether they do anywhere."""
    edit = Editor(graph)
    found = [
        node
        for node in graph.nodes
        if packet(node) and packet(node) in _SINGLE
        if all(
            symbols.describes(value)
            and value.device == device.where
            and value.dtype in device.floats
            for value in map(fake, node.all_input_nodes)
        )
    ]
    for node in found:
        _unroll(edit, node, _SINGLE[packet(node)])
    return bool(found)
