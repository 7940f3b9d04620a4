"""Lays convolutions out as the CPU runs them best: with channels last, and some as matmuls."""

import math
import operator

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fuseplan._torch.editor import Editor
from fuseplan._torch.nodes import (
    arguments,
    aten,
    exposed,
    fake,
    has_effect,
    is_tensor,
    packet,
    results,
    source,
)
from fuseplan._torch.operators import RULES
from fuseplan._torch.sizes import Layout, Symbols, is_dense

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
_NHWC, _NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


def _is_image_convolution(node: fx.Node, symbols: Symbols) -> bool:
    value = fake(node)
    return (
        node.target is aten.convolution.default
        and all(symbols.describes(fake(each)) for each in (node, *node.all_input_nodes))
        and (value.dim(), value.dtype, value.device.type) == (4, torch.float32, "cpu")
        and statically_known_true(value.numel() > 0)
    )


class _Relayout:
    """Carries a change of layout from node to node, as far as it is harmless."""

    def __init__(self, graph: fx.Graph, symbols: Symbols) -> None:
        self.edit, self.symbols, self.exposed = Editor(graph), symbols, exposed(graph)
        self.traced: dict[fx.Node, object] = {}  # The former values of the nodes that changed.

    def _takes_any_layout(self, node: fx.Node) -> bool:
        if node.target is operator.getitem:
            return True
        known = node.target in RULES or packet(node) in RULES or packet(node) in _INDIFFERENT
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
        return bool(torch._C._is_alias_of(reshaped, fake(source(node))))  # type: ignore[attr-defined]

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
        if _is_image_convolution(node, self.symbols):
            self._turn_input(node)
        elif not changed or packet(node) in {aten.sym_size, aten.sym_numel}:
            return
        elif not self._takes_any_layout(node):
            for operand in changed:
                node.replace_input_with(operand, self._restored(operand))
            return
        before = fake(node)
        node.meta["val"] = self.edit.evaluate(node.target, node.args, node.kwargs)
        if before is None or (is_tensor(node) and Layout.of(before) == Layout.of(fake(node))):
            return
        self.traced[node] = before
        if is_tensor(node) and node in self.exposed:
            self.edit.place, users = node.next, set(node.users)
            node.replace_all_uses_with(self._restored(node), users.__contains__)


def put_channels_last(graph: fx.Graph, symbols: Symbols) -> None:
    """Keep images channels-last from each convolution on. Outputs keep their strides."""
    if any(_is_image_convolution(node, symbols) for node in graph.nodes):
        relayout = _Relayout(graph, symbols)
        for node in list(graph.nodes):
            relayout.visit(node)


def _patches(edit: Editor, node: fx.Node) -> fx.Node | None:
    """Return a matrix with a row for each output pixel, if no two of them read one input pixel."""
    given = arguments(node)
    batch, _, height, width = fake(node).shape
    channels, *kernel = fake(given.weight).shape[1:]
    strides, image = list(given.stride) * (2 // len(given.stride)), given.input
    if given.groups != 1 or given.transposed or any(given.padding) or set(given.dilation) != {1}:
        return None
    if not all(isinstance(size, int) for size in kernel) or kernel not in ([1, 1], strides):
        return None
    for axis, count, size, stride in zip((2, 3), (height, width), kernel, strides, strict=True):
        if not statically_known_true(fake(image).shape[axis] == count * size):
            step = stride // size
            image = edit(aten.slice.Tensor, image, axis, 0, (count * size - 1) * step + 1, step)
    if kernel == [1, 1]:
        image = edit(aten.permute.default, image, _NHWC)
    else:
        apart = [batch, channels, height, kernel[0], width, kernel[1]]
        image = edit(
            aten.permute.default, edit(aten.view.default, image, apart), [0, 2, 4, 1, 3, 5]
        )
    rows = [batch * height * width, channels * math.prod(kernel)]
    return edit(aten.view.default, edit.dense(image), rows)


def convolve_by_matmul(graph: fx.Graph, symbols: Symbols) -> bool:
    """Restate the channels-last convolutions that are matmuls, and say whether there are any."""
    edit = Editor(graph)
    for node in [node for node in graph.nodes if _is_image_convolution(node, symbols)]:
        edit.place, given, layout = node, arguments(node), Layout.of(fake(node))
        turned = Layout(
            *(tuple(sizes[i] for i in _NHWC) for sizes in (layout.shape, layout.strides))
        )
        if not is_dense(turned) or (patches := _patches(edit, node)) is None:
            continue
        filters = edit(aten.view.default, edit.dense(given.weight), [fake(node).shape[1], -1])
        operands = patches, edit(aten.t.default, filters)
        product = (
            edit(aten.addmm.default, given.bias, *operands)
            if given.bias
            else edit(aten.mm.default, *operands)
        )
        pixels = edit(aten.view.default, product, [fake(node).shape[axis] for axis in _NHWC])
        node.replace_all_uses_with(edit.as_fresh(edit(aten.permute.default, pixels, _NCHW)))
    return bool(edit.added)
