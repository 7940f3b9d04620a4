"""Adds nodes to a traced graph, each with the value that tracing would have given it."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from fuseplan._torch.nodes import aten, fake
from fuseplan._torch.private import detect_fake_mode, enable_python_dispatcher, no_autocast
from fuseplan._torch.sizes import Layout, example_of, is_dense

# These say where a node came from, and in a joint graph to which pass it belongs.
_INHERITED = (
    "nn_module_stack",
    "fwd_nn_module_stack",
    "partitioner_tag",
    "recompute",
    "ac_graph_id",
)


class Editor:
    """Inserts nodes just before `place`."""

    def __init__(self, graph: fx.Graph) -> None:
        self.graph = graph
        self.place: fx.Node = graph.output_node()
        self.added: list[fx.Node] = []
        tensors = (fake(node) for node in graph.nodes if isinstance(fake(node), torch.Tensor))
        self._mode: Any = getattr(next(tensors, None), "fake_mode", None) or detect_fake_mode()

    def evaluate(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Return the traced value of a call."""
        args, kwargs = fx.map_arg((args, kwargs), fake)
        with self._mode, enable_python_dispatcher(), torch.no_grad(), no_autocast():
            return op(*args, **kwargs)

    def __call__(self, op: Callable[..., object], *args: Any, **kwargs: Any) -> fx.Node:
        """Add a call."""
        value = self.evaluate(op, args, kwargs)
        with self.graph.inserting_before(self.place):
            node = self.graph.call_function(op)
        node.args, node.kwargs = args, kwargs  # FX warns if a node is created with a SymInt.
        node.meta = {key: self.place.meta[key] for key in _INHERITED if key in self.place.meta}
        node.meta["val"] = value
        self.added.append(node)
        return node

    def pick(self, node: fx.Node, index: int) -> fx.Node:
        """Take one result of several."""
        return self(operator.getitem, node, index)

    def cast(self, node: fx.Node, dtype: torch.dtype) -> fx.Node:
        """Convert a tensor, unless it has that dtype."""
        return node if fake(node).dtype == dtype else self(aten._to_copy.default, node, dtype=dtype)

    def dense(self, node: fx.Node) -> fx.Node:
        """Copy a tensor into row-major order, unless it is in that order."""
        if is_dense(Layout.of(fake(node))):
            return node
        return self(aten.clone.default, node, memory_format=torch.contiguous_format)

    def copy_like(self, node: fx.Node, model: torch.Tensor) -> fx.Node:
        """Copy a tensor so that its axes lie in the order of the model's."""
        if is_dense(Layout.of(model)):
            return self(aten.clone.default, node, memory_format=torch.contiguous_format)
        order = sorted(range(model.dim()), key=lambda axis: -example_of(model.stride()[axis]))
        turned = self(aten.permute.default, node, order)
        copied = self(aten.clone.default, turned, memory_format=torch.contiguous_format)
        back = [order.index(axis) for axis in range(model.dim())]
        return self.as_fresh(self(aten.permute.default, copied, back))

    def as_fresh(self, view: fx.Node) -> fx.Node:
        """Hide that a tensor is a view, since autograd forbids changing an output that is one."""
        return self(aten.detach.default, view)
