"""Formulas for what PyTorch traces on CUDA, and for what only a GPU's kernels do well."""

import functools
import itertools
import math
from typing import Any

import torch
from torch.fx import Node

from fuseplan._torch.algebra import FLOATS, KERNEL_DTYPES, Algebra, formula
from fuseplan._torch.nodes import aten, fake, picks, results
from fuseplan._torch.sizes import Layout, is_dense

_LARGEST_WINDOW = 9
_on_gpu = functools.partial(formula, on="cuda")


def _is_mixed(node: Node) -> bool:
    values = [fake(each) for each in (*node.all_input_nodes, *results(node)[:1])]
    return len({value.dtype for value in values}) > 1


def _named(name: str) -> list[object]:
    """Return an operator, if this PyTorch has it."""
    return [getattr(aten, name).default] if hasattr(aten, name) else []


# ---- Operators that convert as they go, as they do under autocast --------------------------------


@_on_gpu(FLOATS, aten._softmax.default, aten._log_softmax.default, widens=True)
def _softmax(e: Algebra, node: Node, given: Any) -> Node | None:
    return e(node.target, given.self, given.dim, False) if _is_mixed(node) else None  # type: ignore[arg-type]


@_on_gpu(
    FLOATS,
    aten._softmax_backward_data.default,
    aten._log_softmax_backward_data.default,
    widens=True,
)
def _softmax_backward(e: Algebra, node: Node, given: Any) -> Node | None:
    if not _is_mixed(node):
        return None
    return e(node.target, given.grad_output, given.output, given.dim, torch.float32)  # type: ignore[arg-type]


@_on_gpu(KERNEL_DTYPES, aten.sum, aten.mean)
def _reduction(e: Algebra, node: Node, given: Any) -> Node | None:
    if fake(node).dtype != torch.float32 or not _is_mixed(node):
        return None
    return e(node.target, e.cast(given.self, torch.float32), *node.args[1:], **node.kwargs)  # type: ignore[arg-type]


@_on_gpu(FLOATS, aten.cat.default)
def _concat(e: Algebra, node: Node, given: Any) -> Node | None:
    parts = [e.cast(part, fake(node).dtype) for part in given.tensors]
    return e(aten.cat.default, parts, given.dim) if _is_mixed(node) else None


@_on_gpu(KERNEL_DTYPES, aten.index.Tensor)
def _index(e: Algebra, _: Node, given: Any) -> Node | None:
    """Make one index of those on the first axes, and one axis of those axes."""
    table, count = fake(given.self), len(given.indices)
    if not all(each and fake(each).dtype == torch.int64 for each in given.indices):
        return None
    if count > 1 and not is_dense(Layout.of(table)):
        return None
    flat, is_bad = given.indices[0], None
    for axis, index in enumerate(given.indices):
        size = e(
            aten.scalar_tensor.default, table.shape[axis], dtype=torch.int64, device=table.device
        )
        own = e(aten.where.self, e(aten.lt.Scalar, index, 0), e.add(index, size), index)
        outside = e(
            aten.logical_or.default, e(aten.lt.Scalar, own, 0), e(aten.ge.Tensor, own, size)
        )
        flat = e.add(e.mul(flat, size), own) if axis else own
        is_bad = e(aten.logical_or.default, is_bad, outside) if is_bad else outside
    assert is_bad
    rows, rest = math.prod(table.shape[:count]), list(table.shape[count:])
    source = e(aten.view.default, given.self, [rows, *rest]) if count > 1 else given.self
    listed = e(aten.view.default, e.dense(e.fill(flat, is_bad, rows)), [fake(flat).numel()])
    picked = e.dense(e(aten.index_select.default, source, 0, listed))
    return e(aten.view.default, picked, [*fake(flat).shape, *rest])


@_on_gpu(KERNEL_DTYPES, aten.slice_backward.default, aten.select_backward.default)
def _unslice(e: Algebra, node: Node, given: Any) -> Node | None:
    axis, gradient = given.dim % fake(node).dim(), given.grad_output
    if node.target is aten.select_backward.default:
        gradient = e(aten.unsqueeze.default, gradient, axis)
    start = getattr(given, "index", getattr(given, "start", 0)) or 0
    size, count = fake(node).shape[axis], fake(gradient).shape[axis]
    if getattr(given, "step", 1) != 1 or not all(isinstance(n, int) for n in (start, size, count)):
        return None
    before = max(start + size, 0) if start < 0 else start
    widths = [*[0, 0] * (fake(node).dim() - 1 - axis), before, size - before - count]
    return e(aten.constant_pad_nd.default, gradient, widths)


# ---- Norms ---------------------------------------------------------------------------------------


@_on_gpu(FLOATS, aten.native_layer_norm.default, widens=True)
def _layer_norm(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    statistics = {fake(each).dtype for position, each in picks(node).items() if position}
    if not _is_mixed(node) and statistics <= {torch.float32}:
        return None
    operands = given.input, given.normalized_shape, given.weight, given.bias, given.eps
    whole = e(aten.native_layer_norm.default, *operands)
    return {position: e.pick(whole, position) for position in picks(node)}


@_on_gpu(FLOATS, *_named("_fused_rms_norm"), widens=True)
def _rms_norm(e: Algebra, _: Node, given: Any) -> dict[int, Node]:
    x, axes = given.input, list(range(-len(given.normalized_shape), 0))
    epsilon = torch.finfo(torch.float32).eps if given.eps is None else given.eps
    inverse = e(aten.rsqrt.default, e.add(e.mean(e.mul(x, x), axes), epsilon))
    return {0: e.mul(x, inverse, *filter(None, [given.weight])), 1: inverse}


@_on_gpu(FLOATS, *_named("_fused_rms_norm_backward"), widens=True)
def _rms_norm_backward(e: Algebra, _: Node, given: Any) -> dict[int, Node]:
    axes = list(range(-len(given.normalized_shape), 0))
    normal = e.mul(given.input, given.rstd)
    scaled = e.mul(given.grad_out, *filter(None, [given.weight]))
    along = e.mul(normal, e.mean(e.mul(scaled, normal), axes))
    rows = list(range(fake(normal).dim() - len(axes)))
    return {
        0: e.mul(e.sub(scaled, along), given.rstd),
        1: e.sum(e.mul(given.grad_out, normal), rows),
    }


class _Channels:
    """Moves between an image and the vectors that have an element for each of its channels."""

    def __init__(self, e: Algebra, image: Node) -> None:
        self._e, shape = e, fake(image).shape
        self.axes = [0, *range(2, len(shape))]
        self.count = math.prod(shape[axis] for axis in self.axes)

    def spread(self, vector: Node) -> Node:
        return self._e(aten.view.default, vector, [-1, *[1] * (len(self.axes) - 1)])

    def mean(self, image: Node) -> Node:
        return self._e(aten.mean.dim, image, self.axes)

    def normalised(self, centred: Node, inverse: Node, given: Any) -> Node:
        scale = self._e.mul(inverse, *filter(None, [given.weight]))
        scaled = self._e.mul(centred, self.spread(scale))
        return self._e.add(scaled, self.spread(given.bias)) if given.bias else scaled


@_on_gpu(FLOATS, aten._native_batch_norm_legit_no_training.default, widens=True)
def _batch_norm(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    if picks(node).keys() != {0} or (given.weight and given.bias and not _is_mixed(node)):
        return None
    channels = _Channels(e, given.input)
    centred = e.sub(given.input, channels.spread(given.running_mean))
    inverse = e(aten.rsqrt.default, e.add(given.running_var, given.eps))
    return {0: channels.normalised(centred, inverse, given)}


@_on_gpu(FLOATS, aten._native_batch_norm_legit_functional.default, widens=True)
def _batch_norm_in_training(e: Algebra, _: Node, given: Any) -> dict[int, Node] | None:
    channels = _Channels(e, given.input)
    if not given.training or not isinstance(channels.count, int) or channels.count < 2:
        return None
    # The sweep that sums the squares also measures the mean's error, so equal numbers give 0.
    rough = channels.mean(given.input)
    deviations = e.sub(given.input, channels.spread(rough))
    error, squares = channels.mean(deviations), channels.mean(e.mul(deviations, deviations))
    mean = e.add(rough, error)
    variance = e(aten.clamp_min.default, e.sub(squares, e.mul(error, error)), 0)
    inverse = e(aten.rsqrt.default, e.add(variance, given.eps))
    unbiased = e.mul(variance, channels.count / (channels.count - 1))

    def updated(running: Node, latest: Node) -> Node:
        return e.add(e.mul(running, 1 - given.momentum), e.mul(latest, given.momentum))

    result = channels.normalised(e.sub(given.input, channels.spread(mean)), inverse, given)
    running = updated(given.running_mean, mean), updated(given.running_var, unbiased)
    return dict(enumerate([result, mean, inverse, *running]))


@_on_gpu(FLOATS, aten.native_batch_norm_backward.default, widens=True)
def _batch_norm_backward(e: Algebra, _: Node, given: Any) -> dict[int, Node] | None:
    channels = _Channels(e, given.input)
    if not given.train or not isinstance(channels.count, int):
        return None
    gradient, inverse, spread = given.grad_out, given.save_invstd, channels.spread
    centred = e.sub(given.input, spread(given.save_mean))
    of_bias = e.sum(gradient, channels.axes)
    of_weight = e.mul(e.sum(e.mul(gradient, centred), channels.axes), inverse)
    along = e.mul(centred, spread(e.mul(of_weight, inverse, 1 / channels.count)))
    rest = e.sub(e.sub(gradient, spread(e.mul(of_bias, 1 / channels.count))), along)
    scale = e.mul(inverse, *filter(None, [given.weight]))
    return {0: e.mul(rest, spread(scale)), 1: of_weight, 2: of_bias}


# ---- Windows -------------------------------------------------------------------------------------


@_on_gpu(FLOATS, aten.convolution.default)
def _convolution(e: Algebra, node: Node, given: Any) -> Node | None:
    """PyTorch adds the bias in a kernel of its own, which the next ones can take in."""
    if given.bias is None:
        return None
    product = e(aten.convolution.default, given.input, given.weight, None, *node.args[3:])
    return e.add(product, _Channels(e, product).spread(given.bias))


def _window(e: Algebra, node: Node, given: Any, fill: float) -> list[Node] | None:
    """Return a view of the padded image for each place in the window."""
    lists = given.kernel_size, given.stride or given.kernel_size, given.padding
    if fake(given.self).dim() != 4 or not all(isinstance(n, int) for each in lists for n in each):
        return None
    sizes, strides, pads = (list(each) * (2 // len(each)) for each in lists)
    if given.ceil_mode or math.prod(sizes) > _LARGEST_WINDOW:
        return None
    image, counts = given.self, fake(results(node)[0]).shape[2:]
    if not all(isinstance(count, int) for count in counts):
        return None
    if any(pads):
        image = e(aten.constant_pad_nd.default, image, [pads[1], pads[1], pads[0], pads[0]], fill)

    def view(*starts: int) -> Node:
        seen: Node = image
        for axis, start, step, count in zip((2, 3), starts, strides, counts, strict=True):
            seen = e(aten.slice.Tensor, seen, axis, start, start + (count - 1) * step + 1, step)
        return seen

    return list(itertools.starmap(view, itertools.product(*map(range, sizes))))


@_on_gpu(FLOATS, aten.max_pool2d_with_indices.default)
def _max_pool(e: Algebra, node: Node, given: Any) -> dict[int, Node] | None:
    is_plain = picks(node).keys() == {0} and set(given.dilation) == {1}
    views = _window(e, node, given, -math.inf) if is_plain else None
    return (
        {0: functools.reduce(functools.partial(e, aten.maximum.default), views)} if views else None
    )


@_on_gpu(FLOATS, aten.avg_pool2d.default, widens=True)
def _average_pool(e: Algebra, node: Node, given: Any) -> Node | None:
    counts_all = given.count_include_pad or not any(given.padding)
    views = _window(e, node, given, 0) if counts_all else None
    if not views:
        return None
    return e(aten.div.Tensor, functools.reduce(e.add, views), given.divisor_override or len(views))
