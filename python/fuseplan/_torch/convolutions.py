"""Restates convolutions as matmuls where that copies less, so that kernels can take them.

A library's convolution copies its filters into a layout of its own, on every call. A matmul reads
them where they lie, but needs the image as a matrix of patches, with a row for each output pixel.
"""

import math
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from fuseplan._torch.editor import Editor
from fuseplan._torch.layout import is_image_convolution
from fuseplan._torch.nodes import arguments, aten, fake, source
from fuseplan._torch.sizes import Layout, Symbols, example_of, is_dense

_NHWC, _NCHW = [0, 2, 3, 1], [0, 3, 1, 2]
# An element of overlapping patches takes about as long to gather as this many of a filter to copy.
_GATHERING = 4


def _uncopied(image: fx.Node) -> fx.Node:
    return source(image) if image.target is aten.clone.default else image


def _pair(numbers: list[int]) -> list[int]:
    return list(numbers) * (2 // len(numbers))


def _tiles(edit: Editor, given: Any, pixels: Any, kernel: list[int]) -> fx.Node:
    """View an image as [batch, row, column, channel, y, x], for patches that do not overlap."""
    image = given.input if kernel == [1, 1] else _uncopied(given.input)
    batch, height, width = pixels
    for axis, count, size, stride in zip(
        (2, 3), pixels[1:], kernel, _pair(given.stride), strict=True
    ):
        if not statically_known_true(fake(image).shape[axis] == count * size):
            step = stride // size
            image = edit(aten.slice.Tensor, image, axis, 0, (count * size - 1) * step + 1, step)
    apart = [batch, fake(image).shape[1], height, kernel[0], width, kernel[1]]
    return edit(aten.permute.default, edit(aten.view.default, image, apart), [0, 2, 4, 1, 3, 5])


def _matrices(edit: Editor, node: fx.Node) -> tuple[fx.Node, fx.Node] | None:
    """Return the patches and the filters, each with one a row; or None to keep the convolution."""
    given = arguments(node)
    count, channels, *kernel = fake(given.weight).shape
    if given.groups != 1 or given.transposed or not all(isinstance(size, int) for size in kernel):
        return None
    pixels = [fake(node).shape[axis] for axis in (0, 2, 3)]
    rows, depth, filters = math.prod(pixels), channels * math.prod(kernel), given.weight
    has_few_rows = example_of(rows) < example_of(count)
    is_tight = not any(given.padding) and set(given.dilation) == {1}
    if is_tight and kernel in ([1, 1], _pair(given.stride)):
        patches = _tiles(edit, given, pixels, kernel)
        # Patches are quick to copy while their channels stay last, but the filters must follow.
        if kernel != [1, 1] and not has_few_rows and example_of(fake(patches).stride(3)) == 1:
            patches = edit(aten.permute.default, patches, [0, 1, 2, 4, 5, 3])
            filters = edit(aten.permute.default, filters, _NHWC)
    elif example_of(rows) * _GATHERING < example_of(count):
        window = kernel, *map(_pair, (given.dilation, given.padding, given.stride))
        columns = edit(aten.im2col.default, _uncopied(given.input), *window)
        patches = edit(aten.permute.default, columns, [0, 2, 1])
    else:
        return None
    patches = edit(aten.view.default, edit.dense(patches), [rows, depth])
    return patches, edit(aten.view.default, edit.dense(filters), [count, depth])


def _has_channels_last(image: torch.Tensor) -> bool:
    layout = Layout.of(image)
    shape, strides = (
        tuple(sizes[axis] for axis in _NHWC) for sizes in (layout.shape, layout.strides)
    )
    return is_dense(Layout(shape, strides))


def convolve_by_matmul(graph: fx.Graph, symbols: Symbols) -> bool:
    """Restate the channels-last convolutions that gain by it, and say whether there are any."""
    edit = Editor(graph)
    for node in [node for node in graph.nodes if is_image_convolution(node, symbols)]:
        edit.place, bias = node, arguments(node).bias
        if not _has_channels_last(fake(node)) or not (matrices := _matrices(edit, node)):
            continue
        operands = matrices[0], edit(aten.t.default, matrices[1])
        product = (
            edit(aten.addmm.default, bias, *operands) if bias else edit(aten.mm.default, *operands)
        )
        pixels = edit(aten.view.default, product, [fake(node).shape[axis] for axis in _NHWC])
        node.replace_all_uses_with(edit.as_fresh(edit(aten.permute.default, pixels, _NCHW)))
    return bool(edit.added)
