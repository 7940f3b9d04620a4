"""Restates convolutions as matmuls where that copies less, so that kernels can take them.

A library's convolution copies its filters into a layout of its own, on every call. A matmul reads
them where they lie, but needs the image as a matrix of patches, with a row for each output pixel.
"""

import math
from typing import Any

import torch
from torch import fx

from fuseplan._torch.device import Device
from fuseplan._torch.editor import Editor
from fuseplan._torch.layout import is_image_convolution
from fuseplan._torch.nodes import arguments, aten, fake, picks, source
from fuseplan._torch.private import statically_known_true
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


def _kernel(given: Any) -> list[int] | None:
    """Return the size of an ordinary convolution's window."""
    kernel = list(fake(given.weight).shape[2:])
    is_ordinary = given.groups == 1 and not given.transposed
    return kernel if is_ordinary and all(isinstance(size, int) for size in kernel) else None


def _window(given: Any) -> tuple[Any, ...]:
    return _kernel(given), *map(_pair, (given.dilation, given.padding, given.stride))


def _is_tight(given: Any) -> bool:
    return not any(given.padding) and set(given.dilation) == {1}


def _pixels(image: fx.Node) -> list[Any]:
    return [fake(image).shape[axis] for axis in _NHWC[:3]]


def _as_rows(edit: Editor, tensor: fx.Node, rows: Any) -> fx.Node:
    return edit(aten.view.default, edit.dense(tensor), [rows, -1])


def _pixel_rows(edit: Editor, image: fx.Node) -> fx.Node:
    return _as_rows(edit, edit(aten.permute.default, image, _NHWC), math.prod(_pixels(image)))


def _as_image(edit: Editor, rows: fx.Node, like: fx.Node) -> fx.Node:
    pixels = edit(aten.view.default, rows, [fake(like).shape[axis] for axis in _NHWC])
    return edit.as_fresh(edit(aten.permute.default, pixels, _NCHW))


def _gathered(edit: Editor, given: Any, rows: Any) -> fx.Node:
    columns = edit(aten.im2col.default, _uncopied(given.input), *_window(given))
    return _as_rows(edit, edit(aten.permute.default, columns, [0, 2, 1]), rows)


def _forward(edit: Editor, node: fx.Node, given: Any, kernel: list[int]) -> None:
    rows, count, filters = math.prod(_pixels(node)), fake(node).shape[1], given.weight
    if _is_tight(given) and kernel in ([1, 1], _pair(given.stride)):
        patches = _tiles(edit, given, _pixels(node), kernel)
        # Patches are quick to copy while their channels stay last, but the filters must follow.
        is_turned = kernel != [1, 1] and example_of(fake(patches).stride(3)) == 1
        if is_turned and example_of(rows) >= example_of(count):
            patches = edit(aten.permute.default, patches, [0, 1, 2, 4, 5, 3])
            filters = edit(aten.permute.default, filters, _NHWC)
        patches = _as_rows(edit, patches, rows)
    elif example_of(rows) * _GATHERING < example_of(count):
        patches = _gathered(edit, given, rows)
    else:
        return
    operands = patches, edit(aten.t.default, _as_rows(edit, filters, count))
    product = (
        edit(aten.addmm.default, given.bias, *operands)
        if given.bias
        else edit(aten.mm.default, *operands)
    )
    node.replace_all_uses_with(_as_image(edit, product, node))


def _replace(edit: Editor, old: fx.Node, new: fx.Node) -> None:
    """Give each reader the layout that it expects. One that only copies may have it already."""
    layout = Layout.of(fake(new))
    if layout.agrees_with(Layout.of(fake(old))):
        old.replace_all_uses_with(new)
        return
    for user in list(old.users):
        if (
            user.target is aten.clone.default
            and len(old.users) == 1
            and layout.agrees_with(Layout.of(fake(user)))
        ):
            user.replace_all_uses_with(new)
    old.replace_all_uses_with(edit.copy_like(new, fake(old)))


def _backward(edit: Editor, node: fx.Node, given: Any, kernel: list[int]) -> None:
    used, pixels = picks(node), _pixels(given.grad_output)
    rows, count = math.prod(pixels), fake(given.weight).shape[0]
    is_pointwise = _is_tight(given) and kernel == [1, 1] == _pair(given.stride)
    # The library copies the filters both ways here, and so loses sooner than in the forward pass.
    if not is_pointwise and example_of(rows) >= example_of(count):
        return
    slopes = _pixel_rows(edit, given.grad_output)
    if 0 in used and given.output_mask[0]:
        spread = edit(aten.mm.default, slopes, _as_rows(edit, given.weight, count))
        if is_pointwise:
            _replace(edit, used[0], _as_image(edit, spread, given.input))
        else:
            stack = edit(aten.view.default, spread, [pixels[0], pixels[1] * pixels[2], -1])
            columns, size = (
                edit(aten.permute.default, stack, [0, 2, 1]),
                fake(given.input).shape[2:],
            )
            _replace(edit, used[0], edit(aten.col2im.default, columns, list(size), *_window(given)))
    if 1 in used and given.output_mask[1]:
        patches = _pixel_rows(edit, given.input) if is_pointwise else _gathered(edit, given, rows)
        flat = edit(aten.mm.default, edit(aten.t.default, slopes), patches)
        _replace(
            edit, used[1], edit(aten._unsafe_view.default, flat, list(fake(given.weight).shape))
        )
    if 2 in used and given.output_mask[2]:
        _replace(edit, used[2], edit(aten.sum.dim_IntList, slopes, [0]))


def _has_channels_last(image: torch.Tensor) -> bool:
    layout = Layout.of(image)
    shape, strides = (
        tuple(sizes[axis] for axis in _NHWC) for sizes in (layout.shape, layout.strides)
    )
    return is_dense(Layout(shape, strides))


def convolve_by_matmul(graph: fx.Graph, symbols: Symbols, device: Device) -> bool:
    """Restate the convolutions and their gradients that gain by it, and say if there are any."""
    edit = Editor(graph)
    for node in [node for node in graph.nodes if is_image_convolution(node, symbols, device)]:
        edit.place, given = node, arguments(node)
        if not (kernel := _kernel(given)):
            continue
        if node.target is aten.convolution_backward.default:
            _backward(edit, node, given, kernel)
        elif _has_channels_last(fake(node)):
            _forward(edit, node, given, kernel)
    return bool(edit.added)
