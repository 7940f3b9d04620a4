"""One CUDA graph of a program, with the copies into it and out of it."""

import operator
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, fx

from fuseplan._torch.device import Program
from fuseplan._torch.gpu import Gpu
from fuseplan._torch.nodes import PLAIN_VIEWS, aten, fake, is_builtin, packet
from fuseplan._torch.operators import rule_of
from fuseplan._torch.private import copy_each
from fuseplan._torch.steps import Steps

# Besides pointwise operators and those that the IR has, these never wait for the GPU.
_CAPTURABLE = """
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _fused_rms_norm _fused_rms_norm_backward
    _native_batch_norm_legit_functional _safe_softmax _scaled_dot_product_cudnn_attention_backward
    _scaled_dot_product_efficient_attention_backward all any argmax argmin avg_pool2d_backward
    baddbmm convolution_backward cumsum embedding_dense_backward empty empty_like empty_strided flip
    full_like hardsigmoid_backward hardswish_backward hardtanh_backward lift_fresh_copy
    max_pool2d_with_indices_backward native_batch_norm_backward native_dropout
    native_dropout_backward native_group_norm_backward native_layer_norm_backward new_ones new_zeros
    nll_loss_backward ones ones_like rand rand_like randn randn_like roll select select_backward
    slice_backward slice_scatter select_scatter split split_with_sizes stack unbind zeros zeros_like
"""
_KNOWN = {getattr(aten, name, None) for name in _CAPTURABLE.split()} - {None}


def _is_capturable(node: fx.Node) -> bool:
    if node.op != "call_function" or node.target is operator.getitem or node.target in PLAIN_VIEWS:
        return True
    if not is_builtin(node) or node.kwargs.get("generator"):
        return False
    if packet(node) is aten.index:  # A mask would have to be counted.
        return all(
            fake(each).dtype not in {torch.bool, torch.uint8} for each in node.all_input_nodes[1:]
        )
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or rule_of(node) is not None or packet(node) in _KNOWN


def can_capture(plan: Steps, where: torch.device) -> bool:
    """Say whether each step is known only to queue work on that device, at sizes known ahead."""
    values = [fake(node) for node in plan.graph.nodes if isinstance(fake(node), Tensor)]
    return all(plan.symbols.describes(v) and v.device == where for v in values) and all(
        _is_capturable(step) for step in plan.steps if isinstance(step, fx.Node)
    )


def _memory_of(tensor: Tensor) -> Tensor:
    """Return the elements from its first to its last, in one row."""
    last = sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.as_strided((last + 1 if tensor.numel() else 0,), (1,))


class Capture:
    """Call it with inputs of the same sizes, which lie where they did unless they are `moving`."""

    def __init__(
        self, program: Program, inputs: list[Any], moving: Collection[int], gpu: Gpu
    ) -> None:
        self._moving = sorted(moving)
        self._buffers = [torch.empty_like(each) for each in self._sources(inputs)]
        copy_each(self._buffers, self._sources(inputs))
        own = list(inputs)
        for i, buffer in zip(self._moving, self._buffers, strict=True):
            own[i] = buffer.as_strided(inputs[i].shape, inputs[i].stride())
        self._replay, outputs = gpu.capture(lambda: program(list(own)))
        self._storages: list[Tensor] = []  # What the graph writes its results to, as bytes.
        self._known: dict[int, int] = {}
        self._outputs = [self._describe(each, own) for each in outputs]

    def _sources(self, inputs: list[Any]) -> list[Tensor]:
        return [_memory_of(inputs[i]) for i in self._moving]

    def _describe(self, output: Any, inputs: list[Any]) -> tuple[Any, ...]:
        """Say how to make an output: as what, from which, and with what layout."""
        if not isinstance(output, Tensor):
            return "number", output, None
        for i, given in enumerate(inputs):
            if given is output:
                return "input", i, None
        storage, layout = output.untyped_storage(), (output.dtype, output.shape, output.stride())
        for i, given in enumerate(inputs):
            if isinstance(given, Tensor) and given.untyped_storage() is storage:
                return "view", i, (*layout, output.storage_offset() - given.storage_offset())
        if id(storage) not in self._known:
            self._known[id(storage)] = len(self._storages)
            self._storages.append(output.new_empty(0, dtype=torch.uint8).set_(storage))
        return "result", self._known[id(storage)], (*layout, output.storage_offset())

    def __call__(self, inputs: list[Any]) -> tuple[Any, ...]:
        """Run it, and return results that no later call changes."""
        copy_each(self._buffers, self._sources(inputs))
        self._replay()
        fresh = [torch.empty_like(each) for each in self._storages]
        copy_each(fresh, self._storages)
        outputs = []
        for kind, which, layout in self._outputs:
            if layout is None:
                outputs.append(inputs[which] if kind == "input" else which)
                continue
            dtype, shape, strides, offset = layout
            if kind == "view":
                first = inputs[which].storage_offset() + offset
                outputs.append(inputs[which].as_strided(shape, strides, first))
            else:
                empty = fresh[which].new_empty(0, dtype=dtype)
                outputs.append(empty.set_(fresh[which].untyped_storage(), offset, shape, strides))
        inputs.clear()
        return tuple(outputs)
