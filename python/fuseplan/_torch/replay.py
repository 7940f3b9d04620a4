"""Replays a program as a CUDA graph where launching takes longer than the kernels.

Callers see no difference. Results are fresh tensors. An input is read where it lies for as long as
it stays there, as a weight does, and is otherwise copied in. Sizes are captured once they recur.
"""

import math
import operator
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx

from fuseplan._errors import warn
from fuseplan._torch.capture import Capture, can_capture, memory_of
from fuseplan._torch.constants import constant_nodes
from fuseplan._torch.device import Device, Program
from fuseplan._torch.gpu import Gpu
from fuseplan._torch.nodes import fake, is_tensor, is_view, results
from fuseplan._torch.private import cudnn_flags
from fuseplan._torch.runtime import is_ordinary
from fuseplan._torch.sizes import example_of
from fuseplan._torch.steps import Fused, Step, Steps
from fuseplan._torch.updates import split_outputs

# Assumed times of the host: to launch a step, and to copy a tensor into or out of a graph.
_STEP_NS, _COPY_NS = 6000, 3000
_SHARE_OF_MEMORY = 16  # Graphs hold at most one part in so many of a device's memory.
_CALLS_TO_SETTLE, _FEW_INPUTS = 4, 4  # So few are not worth a new capture.
_MOST_KEYS, _MOST_CAPTURES = 1024, 32  # For each program.


@dataclass
class _History:
    """Of the calls with one set of sizes."""

    places: list[object]  # Of the inputs, in the last call.
    # Libraries set themselves up for a thread in its first call, which a capture does not allow.
    threads: set[int]
    capture: Capture | None = None
    calls: int = 0
    moving: set[int] = field(default_factory=set)  # The inputs that are copied in.
    lately_moved: set[int] = field(default_factory=set)


def _place(value: object) -> object:
    is_memory = isinstance(value, Tensor)
    return (value.data_ptr(), value.untyped_storage().nbytes()) if is_memory else None  # type: ignore[attr-defined]


def _traced_bytes(node: fx.Node) -> int:
    value = fake(node)
    return (
        math.prod(map(example_of, value.shape)) * int(value.element_size())
        if is_tensor(node)
        else 0
    )


def launched_steps(plan: Steps) -> list[Step]:
    """Return those that give the device work on each call."""
    constants = set(constant_nodes(plan)) - plan.exposed
    return [
        step
        for step in plan.steps
        if isinstance(step, Fused)
        or (
            step.op == "call_function"
            and step.target is not operator.getitem
            and not is_view(step)
            and step not in constants
        )
    ]


def _made_by(step: Step) -> list[fx.Node]:
    return step.results if isinstance(step, Fused) else results(step)


class _Replayer:
    def __init__(
        self, program: Program, plan: Steps, gpu: Gpu, is_forced: bool, trusts_inputs: bool
    ) -> None:
        self._program, self._gpu, self._stream = program, gpu, gpu.stream_getter()
        self._is_forced, self._trusts_inputs = is_forced, trusts_inputs
        inputs = plan.graph.find_nodes(op="placeholder")
        launched = launched_steps(plan)
        outputs = {n for n in split_outputs(plan)[0] if isinstance(n, fx.Node)} - set(inputs)
        # Dynamo has checked the rest.
        self._varying = [
            i
            for i, node in enumerate(inputs)
            if not (trusts_inputs and is_tensor(node))
            or not all(isinstance(n, int) for n in (*fake(node).shape, *fake(node).stride()))
        ]
        names = ", ".join(node.name for node in inputs)
        ratios = (
            f"{code} / {max(plan.symbols.examples[s], 1)}"
            for s, code in plan.symbols.sources.items()
        )
        self._growth: Callable[..., float] = eval(f"lambda {names}: {' * '.join(ratios) or 1}")
        self._spared_ns: float = _STEP_NS * len(launched) - _COPY_NS * len(outputs)
        self._made_bytes = sum(_traced_bytes(node) for step in launched for node in _made_by(step))
        self._output_bytes = sum(map(_traced_bytes, outputs))
        self._bytes_per_ns = gpu.default_target()["bytes_per_ns"]
        # The plan has no time for an operator that it does not know.
        self._working_ns = max(
            plan.planned_ns - plan.launching_ns, 2 * self._made_bytes / self._bytes_per_ns
        )
        self._spared_ns -= plan.launching_ns
        self._changed = {inputs.index(changed) for changed, _ in split_outputs(plan)[1]}
        self._histories: dict[Hashable, _History] = {}
        self._captures_left = _MOST_CAPTURES

    def _key(self, inputs: list[Any]) -> Hashable | None:
        key: list[Hashable] = [self._stream(), torch.is_inference_mode_enabled(), *cudnn_flags()]
        for value in map(inputs.__getitem__, self._varying):
            if not isinstance(value, Tensor):
                key.append(value)
            elif self._trusts_inputs or is_ordinary(value, self._gpu.where):
                key += value.shape, value.stride(), value.dtype
            else:
                return None
        return tuple(key)

    def _bytes_if_worthwhile(self, inputs: list[Any], moving: set[int]) -> int | None:
        """Return the most memory that a graph would hold, unless it is not to be captured."""
        growth, copied = self._growth(*inputs), sum(memory_of(inputs[i]).nbytes for i in moving)
        held = int(growth * self._made_bytes) + copied
        copies_ns = 2 * (copied + growth * self._output_bytes) / self._bytes_per_ns
        pays = (
            growth * self._working_ns + copies_ns + _COPY_NS * len(moving) + _STEP_NS
            < self._spared_ns
        )
        room = self._gpu.properties().total_memory // _SHARE_OF_MEMORY - self._gpu.replay_bytes
        return held if (pays or self._is_forced) and held <= room else None

    def _capture(self, inputs: list[Any], history: _History) -> None:
        held = self._bytes_if_worthwhile(inputs, history.moving)
        if held is None or self._changed & history.moving:
            return
        self._captures_left -= 1
        try:
            history.capture = Capture(self._program, inputs, history.moving, self._gpu)
        except RuntimeError as error:  # Nothing has run, and the plain program shows a real fault.
            warn(f"fuseplan cannot capture a CUDA graph, and launches its steps instead: {error}")
            self._captures_left = 0
            return
        self._gpu.replay_bytes += held
        weakref.finalize(history.capture, _give_back, self._gpu, held)

    def _find_capture(self, key: Hashable, inputs: list[Any]) -> Capture | None:
        places, history = list(map(_place, inputs)), self._histories.get(key)
        if history is None:
            if len(self._histories) < _MOST_KEYS:
                self._histories[key] = _History(places, {threading.get_ident()})
            return None
        moved = {i for i, old in enumerate(history.places) if places[i] != old}
        history.places = places
        history.calls += 1
        history.lately_moved |= moved
        if not moved <= history.moving:
            history.moving, history.capture = history.moving | moved, None
        elif history.calls % _CALLS_TO_SETTLE == 0:
            # Weights that were loaded anew have moved once, and can be read in place again.
            settled, history.lately_moved = history.moving - history.lately_moved, set()
            if settled and (history.capture is None or len(settled) > _FEW_INPUTS):
                history.moving, history.capture = history.moving - settled, None
        if (
            history.capture is None
            and self._captures_left > 0
            and threading.get_ident() in history.threads
        ):
            self._capture(inputs, history)
        history.threads.add(threading.get_ident())
        return history.capture

    def __call__(self, inputs: list[Any]) -> Any:
        # Some deterministic algorithms wait for the GPU.
        is_plain = torch.is_grad_enabled() or torch.are_deterministic_algorithms_enabled()
        is_plain = is_plain or self._gpu.is_capturing()
        if not is_plain and (key := self._key(inputs)) is not None:
            with self._gpu.replay_lock:
                if capture := self._find_capture(key, inputs):
                    return capture(inputs)
        return self._program(inputs)


def _give_back(gpu: Gpu, held: int) -> None:
    gpu.replay_bytes -= held


def with_replay(
    program: Program, plan: Steps, device: Device, *, is_forced: bool, trusts_inputs: bool
) -> Program:
    """Return the program, or one that replays it. `is_forced` skips asking whether that pays."""
    if not isinstance(device, Gpu) or not can_capture(plan, device.where):
        return program
    # Too few steps never pay.
    if len(launched_steps(plan)) < (1 if is_forced else 4):
        return program
    return _Replayer(program, plan, device, is_forced, trusts_inputs)
