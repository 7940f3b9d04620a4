"""One CUDA graph of a program, with the copies into it and out of it."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, fx

from fuseplan._torch.device import Program
from fuseplan._torch.gpu import Gpu
from fuseplan._torch.nodes import arguments, fake, is_builtin
from fuseplan._torch.private import copy_each
from fuseplan._torch.queued import only_queues
from fuseplan._torch.steps import Steps


def _is_capturable(node: fx.Node) -> bool:
    # A capture leaves the seed of attention's dropout on the GPU, and a plain backward pass would
    # read it on the host.
    return only_queues(node) and not (
        is_builtin(node) and getattr(arguments(node), "dropout_p", False)
    )


def can_capture(plan: Steps, where: torch.device) -> bool:
    """Say whether each step is known only to queue work on that device, at sizes known ahead."""
    values = [fake(node) for node in plan.graph.nodes if isinstance(fake(node), Tensor)]
    return all(plan.symbols.describes(v) and v.device == where for v in values) and all(
        _is_capturable(step) for step in plan.steps if isinstance(step, fx.Node)
    )


def memory_of(tensor: Tensor) -> Tensor:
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
        return [memory_of(inputs[i]) for i in self._moving]

    def _describe(self, output: Any, inputs: list[Any]) -> tuple[Any, ...]:
        """Say how to make an output: as what, from which, and with what layout."""
        if not isinstance(output, Tensor):
            return "number", output, None
        for i, given in enumerate(inputs):
            if given is output:
                return "input", i, None
        storage, layout = output.untyped_storage(), (output.dtype, output.shape, output.stride())
        for i, given in enumerate(inputs):
            if (
                isinstance(given, Tensor)
                and given.untyped_storage() is storage
                and given.dtype == output.dtype
            ):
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
