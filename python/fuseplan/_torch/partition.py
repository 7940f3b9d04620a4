"""Parts a joint graph into its forward and its backward pass.

PyTorch's partitioner decides what is saved. Left alone, it may merge, repeat, move or drop a random
op, and a seed would no longer give eager's numbers.
"""

import itertools
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import fx

from fuseplan._torch.nodes import aten, fake, has_effect, is_random, is_tensor, is_view, source
from fuseplan._torch.private import (
    OpOverload,
    must_recompute,
    partitioner_with,
    pytree,
    tracing_with,
)


def forward_nodes(joint: fx.Graph, forward_outputs: int) -> list[fx.Node]:
    """Go by position, since the nodes of a custom Function's backward pass have no tag."""
    outputs = set(pytree.tree_leaves(joint.output_node().args)[:forward_outputs])

    def is_later(node: fx.Node) -> bool:
        return node not in outputs and node.meta.get("partitioner_tag") != "is_forward"

    return list(itertools.dropwhile(is_later, reversed(joint.nodes)))[::-1]


def _compares_floats(node: fx.Node) -> bool:
    is_equality = node.target in {aten.eq.Tensor, aten.ne.Tensor}
    return is_equality and fake(source(node)).is_floating_point()


def _with_unrepeatable(
    joint: fx.Graph, forward: set[fx.Node], saved: list[fx.Node]
) -> list[fx.Node]:
    """Add to `saved` what the backward pass would make again, but not make the same.

    That is the result of an effect. It is also a float that is tested for equality, as a maximum's
    gradient does to find it: a kernel and PyTorch's operator may differ in its last digit.
    """
    kept, needed = dict.fromkeys(saved), set(joint.nodes) - forward - {joint.output_node()}
    compared: set[fx.Node] = set()
    for node in reversed(joint.nodes):
        if node not in needed or node in kept:
            continue
        maker = source(node) if node.target is operator.getitem else node
        # A checkpoint restores the generator's state before it draws again.
        runs_once = has_effect(maker) and not must_recompute(maker)
        is_exact = node in compared and node.op == "call_function" and not is_view(node)
        if (runs_once or is_exact) and maker in forward and is_tensor(node):
            kept[node] = None
            continue
        needed.update(node.all_input_nodes)
        if node in compared or (node not in forward and _compares_floats(node)):
            compared.update(node.all_input_nodes)
    return list(kept)


def _drop_all(x: torch.Tensor, p: float, train: bool | None) -> Any:
    """Tracing turns `dropout` into `native_dropout`, which unlike it draws even for a p of 1."""
    if train is False or not (isinstance(p, int | float) and p == 1):
        return NotImplemented
    return x * 0, torch.zeros_like(x, dtype=torch.bool)


DECOMPOSITIONS: dict[OpOverload, Callable[..., Any]] = {aten.native_dropout.default: _drop_all}


def keeping_random_ops(graph: fx.Graph) -> AbstractContextManager[None]:
    """Have AOTAutograd keep each draw in a graph of Dynamo's: dropping one shifts later ones."""
    takes_gradients = any(node.target is torch.autograd.grad for node in graph.nodes)
    return tracing_with(is_random, takes_gradients=takes_gradients)


def partition(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Return the two passes. Each random op runs once, in its pass and in its turn."""
    forward = set(forward_nodes(joint.graph, kwargs["num_fwd_outputs"]))
    later_draws = [node for node in joint.graph.nodes if is_random(node) and node not in forward]
    for node in later_draws:  # One that reads no gradient would move to the forward pass.
        node.meta["partitioner_tag"] = "must_be_in_backward"

    def keep_order(backward: fx.GraphModule) -> fx.GraphModule:
        for node in reversed(backward.graph.nodes):
            is_own = node.meta.get("partitioner_tag") == "must_be_in_backward"
            if is_random(node) and not node.users and not is_own:
                backward.graph.erase_node(node)
        backward.recompile()
        return backward

    # Its own list of operators not to merge lacks randn_like, among others.
    effects = list(filter(has_effect, joint.graph.nodes))
    with partitioner_with(effects, _with_unrepeatable, keep_order if later_draws else None) as cut:
        return cut(joint, *args, **kwargs)
