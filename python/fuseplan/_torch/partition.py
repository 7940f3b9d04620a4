"""Parts a joint graph into its forward and its backward pass.

PyTorch's partitioner decides what is saved. Left alone, it may merge, repeat, move or drop a random
op, and a seed would no longer give eager's numbers.
"""

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx
from torch._functorch import compile_utils, partitioners
from torch._functorch import config as functorch_config
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from fuseplan._torch.nodes import aten, fake, has_effect, is_random, is_tensor, is_view, source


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
        runs_once = has_effect(maker) and not partitioners.must_recompute(maker)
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


@contextlib.contextmanager
def keeping_random_ops(graph: fx.Graph) -> Iterator[None]:
    """Have AOTAutograd take a graph of Dynamo's with all of its random ops."""
    # This pass refuses one in a checkpoint, even where no gradient is taken.
    name = "remat_using_tags_for_fwd_loss_bwd_graph"
    takes_gradients = any(node.target is torch.autograd.grad for node in graph.nodes)
    changes = {name: False} if hasattr(functorch_config, name) and not takes_gradients else {}
    is_impure = fx.Node.is_impure

    def must_run(node: fx.Node, *args: Any, **kwargs: Any) -> bool:
        # Dropping a draw whose result is unused would shift every later one.
        return is_random(node) or is_impure(node, *args, **kwargs)

    with functorch_config.patch(changes), _replaced(fx.Node, "is_impure", must_run):
        yield


@contextlib.contextmanager
def _replaced(module: object, name: str, value: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)


def partition(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Return the two passes. Each random op runs once, in its pass and in its turn."""
    forward = set(forward_nodes(joint.graph, kwargs["num_fwd_outputs"]))
    later_draws = [node for node in joint.graph.nodes if is_random(node) and node not in forward]
    for node in later_draws:  # One that reads no gradient would move to the forward pass.
        node.meta["partitioner_tag"] = "must_be_in_backward"
    choose = partitioners.choose_saved_values_set
    reorder = partitioners.reordering_to_mimic_autograd_engine

    def choose_saved(graph: fx.Graph, info: Any, *args: Any, **kwargs: Any) -> list[fx.Node]:
        saved = choose(graph, info, *args, **kwargs)
        return _with_unrepeatable(graph, set(info.required_fw_nodes), saved)

    def keep_order(backward: fx.GraphModule) -> fx.GraphModule:
        for node in reversed(backward.graph.nodes):
            is_own = node.meta.get("partitioner_tag") == "must_be_in_backward"
            if is_random(node) and not node.users and not is_own:
                backward.graph.erase_node(node)
        backward.recompile()
        return backward

    # It merges equal nodes unless they are on this list, which lacks randn_like among others.
    effects = {compile_utils.get_aten_target(n) for n in joint.graph.nodes if has_effect(n)}
    with (
        _replaced(compile_utils, "rand_ops", [*compile_utils.rand_ops, *effects]),
        _replaced(partitioners, "choose_saved_values_set", choose_saved),
        _replaced(
            partitioners,
            "reordering_to_mimic_autograd_engine",
            keep_order if later_draws else reorder,
        ),
    ):
        return partitioners.min_cut_rematerialization_partition(joint, *args, **kwargs)
