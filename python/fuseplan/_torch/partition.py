"""Parts a joint graph into its forward and its backward pass."""

from typing import Any
from unittest import mock

from torch import fx
from torch._functorch import compile_utils
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils import _pytree as pytree

from fuseplan._torch.layout import put_channels_last
from fuseplan._torch.nodes import has_effect, is_random, mutates
from fuseplan._torch.simplify import remove_dead
from fuseplan._torch.sizes import Symbols


def _pin_backward_draws(graph: fx.Graph, forward_outputs: int) -> None:
    """Keep a random op that reads no gradient from moving to the forward pass."""
    outputs = pytree.tree_leaves(graph.output_node().args)
    forward = set(outputs[:forward_outputs])
    # By position, since the nodes of a custom Function's backward pass have no tag.
    for node in reversed(graph.nodes):
        if node in forward or node.meta.get("partitioner_tag") == "is_forward":
            return
        if is_random(node):
            node.meta["partitioner_tag"] = "must_be_in_backward"


def partition(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Leave it to PyTorch's partitioner, but see that each random op runs once and in its pass."""
    graph = joint.graph
    # Layouts are chosen first, so that what is saved keeps them.
    if not any(map(mutates, graph.nodes)):
        put_channels_last(graph, Symbols(graph))
        remove_dead(graph)
    _pin_backward_draws(graph, kwargs["num_fwd_outputs"])
    # It merges equal nodes unless they are on this list, which lacks randn_like among others.
    effects = {compile_utils.get_aten_target(node) for node in graph.nodes if has_effect(node)}
    with mock.patch.object(compile_utils, "rand_ops", [*compile_utils.rand_ops, *effects]):
        return min_cut_rematerialization_partition(joint, *args, **kwargs)
