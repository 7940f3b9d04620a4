"""Puts channels last, where a device convolves images without reordering them."""

import operator

import torch
from torch import fx

from fuseplan._torch.device import Device
from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import (
    RELAID,
    aten,
    exposed,
    fake,
    has_effect,
    is_tensor,
    packet,
    results,
    source,
)
from fuseplan._torch.operators import rule_of
from fuseplan._torch.private import is_alias_of, statically_known_true
from fuseplan._torch.sizes import Layout, Symbols

# With the pointwise operators and those that the IR has, these take any layout.
_INDIFFERENT = {
    aten._adaptive_avg_pool2d,
    aten._adaptive_avg_pool2d_backward,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten.avg_pool2d_backward,
    aten.convolution_backward,
    aten.hardsigmoid_backward,
    aten.hardswish_backward,
    aten.hardtanh_backward,
    aten.max_pool2d_with_indices_backward,
    aten.native_batch_norm_backward,
    aten.native_layer_norm_backward,
    aten.select,
    aten.split,
    aten.split_with_sizes,
    aten.upsample_bilinear2d,
    aten.upsample_nearest2d,
}


def is_image_convolution(node: fx.Node, symbols: Symbols, device: Device) -> bool:
    """Say whether this is a 2-D convolution that wants channels last, or its gradient."""
    if node.target not in {aten.convolution.default, aten.convolution_backward.default}:
        return False
    value = fake(source(node))
    return (
        all(symbols.describes(fake(each)) for each in node.all_input_nodes if is_tensor(each))
        and all(fake(each) is None or symbols.describes(fake(each)) for each in results(node))
        and (value.dim(), value.device) == (4, device.where)
        and value.dtype in device.channels_last
        and statically_known_true(value.numel() > 0)
    )


class _Relayout:
    """Carries a change of layout from node to node, as far as it is harmless."""

    def __init__(self, graph: fx.Graph, symbols: Symbols, device: Device) -> None:
        self.edit, self.symbols, self.exposed = Editor(graph), symbols, exposed(graph)
        self.device = device
        self.traced: dict[fx.Node, object] = {}  # The former values of the nodes that changed.

    def _takes_any_layout(self, node: fx.Node) -> bool:
        if node.target is operator.getitem:
            return True
        known = rule_of(node) or packet(node) in _INDIFFERENT
        if has_effect(node) or not (
            known or torch.Tag.pointwise in getattr(node.target, "tags", ())
        ):
            return False
        # Group norm's kernel has to be told the layout of its operand.
        if node.target is aten.native_group_norm.default:
            return False
        if not all(
            fake(each) is None or self.symbols.describes(fake(each)) for each in results(node)
        ):
            return False
        if node.target not in {aten.view.default, aten._unsafe_view.default}:
            return True
        reshaped = self.edit.evaluate(aten.reshape.default, node.args, {})
        return bool(is_alias_of(reshaped, fake(source(node))))

    def _restored(self, node: fx.Node) -> fx.Node:
        traced = self.traced[node]
        assert isinstance(traced, torch.Tensor)
        return self.edit.copy_like(node, traced)

    def _turn_input(self, node: fx.Node) -> None:
        image = source(node)
        turned = self.edit(aten.clone.default, image, memory_format=torch.channels_last)
        if Layout.of(fake(turned)) != Layout.of(fake(image)):
            node.update_arg(0, turned)

    def visit(self, node: fx.Node) -> None:
        """Give the node the layout that its operands now lead to."""
        self.edit.place = node
        changed = [operand for operand in node.all_input_nodes if operand in self.traced]
        if is_tensor(node) and is_image_convolution(node, self.symbols, self.device):
            self._turn_input(node)
        elif not changed or packet(node) in {aten.sym_size, aten.sym_numel}:
            return
        elif not self._takes_any_layout(node):
            for operand in changed:
                node.replace_input_with(operand, self._restored(operand))
            return
        before = fake(node)
        node.meta[RELAID] = True
        node.meta["val"] = self.edit.evaluate(node.target, node.args, node.kwargs)
        if before is None or (is_tensor(node) and Layout.of(before) == Layout.of(fake(node))):
            return
        self.traced[node] = before
        if is_tensor(node) and node in self.exposed:
            self.edit.place, users = node.next, set(node.users)
            node.replace_all_uses_with(self._restored(node), users.__contains__)


def put_channels_last(graph: fx.Graph, symbols: Symbols, device: Device) -> None:
    """Keep images channels-last from each convolution on. Outputs keep their strides."""
    if any(is_image_convolution(node, symbols, device) for node in graph.nodes):
        relayout = _Relayout(graph, symbols, device)
        for node in list(graph.nodes):
            relayout.visit(node)
