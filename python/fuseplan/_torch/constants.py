"""Works out once what reads no input, such as a mask or a range. The plan counts on that."""

import math
import operator
from typing import Any

import torch
from torch import fx

from fuseplan._torch.nodes import aten, fake, has_effect, is_tensor, is_view, packet
from fuseplan._torch.operators import rule_of
from fuseplan._torch.private import no_autocast, no_modes, no_python_dispatcher
from fuseplan._torch.steps import Steps

_LARGEST_BYTES, _MOST_BYTES = 4 << 20, 32 << 20  # Of a tensor, and of all that a graph has.
_MAY_FAIL = {aten.embedding, aten.gather, aten.index_select}  # That has to show in a call.


def _is_small(node: fx.Node) -> bool:
    shape: Any = fake(node).shape if is_tensor(node) else [None]
    is_fixed = all(isinstance(size, int) for size in shape)
    return is_fixed and math.prod(shape) * fake(node).element_size() <= _LARGEST_BYTES


def _has_only_numbers(node: fx.Node) -> bool:
    leaves: list[object] = []
    fx.node.map_aggregate((node.args, node.kwargs), leaves.append)
    return not any(isinstance(leaf, torch.SymInt | torch.SymFloat) for leaf in leaves)


def constant_nodes(plan: Steps) -> list[fx.Node]:
    """Return the nodes whose values are the same on every call. Exposed ones still run."""
    found: dict[fx.Node, None] = {}
    room = _MOST_BYTES
    for node in plan.graph.nodes:
        if (
            node.op == "call_function"
            and node.target is not operator.getitem
            and all(operand in found for operand in node.all_input_nodes)
            and rule_of(node)
            and not has_effect(node)
            and _is_small(node)
            and _has_only_numbers(node)
            and packet(node) not in _MAY_FAIL
        ):
            room -= 0 if is_view(node) else fake(node).numel() * fake(node).element_size()
            if room >= 0:
                found[node] = None
    return list(found)


def evaluate_constants(plan: Steps) -> dict[fx.Node, torch.Tensor]:
    """Return the value of each of those that need not run."""
    values: dict[fx.Node, torch.Tensor] = {}
    with (
        no_modes(),
        no_python_dispatcher(),
        no_autocast(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        for node in constant_nodes(plan):
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
    return {node: value for node, value in values.items() if node not in plan.exposed}
