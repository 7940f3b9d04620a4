"""Spends a budget of time on measuring, and keeps the profile up to date."""

import ctypes
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fuseplan import _header as fp
from fuseplan._arguments import Sizes, Source, StrPath, c_array, c_path
from fuseplan._calibrate.kernels import Finder, Json, Kernel
from fuseplan._calibrate.onnx_runtime import OnnxRuntime
from fuseplan._calibrate.pieces import Piece
from fuseplan._calibrate.spread import Reach, spread
from fuseplan._calibrate.timing import BEST_OF, MIN_SAMPLES, Gauge, Runs, Timer, interleave
from fuseplan._calls import collect, run, target_facts, write_file
from fuseplan._errors import ArgumentError, FileError, ModelError, require
from fuseplan._plans import plan
from fuseplan._verify.runtime import Session, Subject
from fuseplan._verify.trials import Search

# Reports and batches start short, so that an early interruption has something to keep.
FIRST_REPORT_SECONDS, REPORT_SECONDS = 1, 5
# Kernels that are timed in turn. More of them spread each one's runs over a longer time.
BATCH_KERNELS, BATCH_BYTES = 200, 2**27
MOST_ROUNDS = 100 * BEST_OF
# Compiling is slow, so only one pattern in so many is generated. It is prime to their number.
GENERATED_EVERY = 4
ASSUMED_BATCH, ASSUMED_SIZE = 1, 128


class Runtime(Protocol):
    """What runs the kernels."""

    name: str
    hardware: fp.Hardware
    reach: Reach
    gauge: Gauge

    def timer(self, piece: Piece, work: Mapping[str, Any]) -> Timer | None: ...


def choose_runtime(target: bytes, device: str, threads: int) -> Runtime:
    """Return PyTorch for its own target and for CUDA, else ONNX Runtime."""
    facts = target_facts(target)
    backend = facts.get("backend", facts["name"])
    if device == "cpu" and "hardware" in facts:
        raise ArgumentError(
            f"target {facts['name']!r} is for the device {facts['hardware']!r}, not for this "
            "CPU; add --device cuda, or calibrate --target ort"
        )
    if device == "cuda" and backend in {"cpu", "onnx", "ort"}:
        raise ArgumentError("on CUDA, kernels are timed in PyTorch; use --target torch")
    if device == "cpu" and backend != "torch":
        return OnnxRuntime(threads)
    require("calibrating PyTorch", "torch")
    from fuseplan._calibrate.torch_runtime import TorchRuntime

    return TorchRuntime(device, threads)


def runtime_of_kernels(target: bytes, runtime: Runtime, device: str, threads: int) -> Runtime:
    """Return what runs generated kernels. They are the same code under either runtime."""
    facts = target_facts(target)
    if device == "cuda":
        raise ArgumentError("generated kernels are timed only on the CPU; leave out --kernels")
    if not any(kind.lower().startswith("generated_") for kind in facts.get("kernels", ())):
        raise ArgumentError(
            f"target {facts['name']!r} has no generated kernels; use --target ort or torch"
        )
    if isinstance(runtime, OnnxRuntime):
        return runtime
    host = OnnxRuntime(threads)
    host.gauge = runtime.gauge
    return host


def with_inputs(source: Source, sizes: Sizes) -> Piece:
    """Return a model with inputs that it runs on, of the sizes that a plan would take."""
    model = source.data or source.path()
    bound = plan(model, "cpu", dims=sizes.dims, shapes=sizes.shapes).to_dict()
    subject = Subject(source, "")
    shapes = {
        value.name: tuple(
            dim.dim_value
            if dim.dim_value > 0
            else bound["dims"].get(dim.dim_param, ASSUMED_SIZE if axis else ASSUMED_BATCH)
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        )
        for value in subject.inputs
        if value.type.tensor_type.HasField("shape")
    }
    search = Search(subject, Session(subject), {}, Sizes({}, shapes | sizes.shapes))
    inputs = {name: np.asarray(value) for name, value in next(search.trials(0)).inputs.items()}
    return Piece(subject.proto, inputs, source.folder)


def _as_profile(telemetry: str) -> bytes:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".jsonl") as file:
        file.write(telemetry)
        file.flush()
        paths = c_array(ctypes.c_char_p, [c_path(file.name)])
        options = fp.ProfileOptions(ctypes.sizeof(fp.ProfileOptions), paths, 1)
        return run(lambda _: collect("fp_profile_import", options, None))


class Campaign:
    """One calibration. With a `host` for them, it times generated kernels too."""

    def __init__(
        self,
        runtime: Runtime,
        host: Runtime | None,
        target: bytes,
        output: StrPath,
        seconds: float,
        progress: Callable[[str], object] | None,
    ) -> None:
        if not Path(output).parent.is_dir() or Path(output).is_dir():
            raise FileError(f"{output}: cannot write there; name a file in a folder that exists")
        self._runtime, self._output, self._seconds = runtime, output, seconds
        self._host = host
        self._finder = Finder(target, runtime.hardware)
        self._say = progress or (lambda _: None)
        self._start = time.monotonic()
        self._next_report: float = FIRST_REPORT_SECONDS
        self._measured: list[tuple[Json, Runs]] = []
        self._skipped = 0

    def _elapsed(self) -> float:
        return time.monotonic() - self._start

    def _add(self, kernel: Kernel) -> list[Timer]:
        """Return the kernel's timer, if the runtime has that kernel."""
        runtime = self._host if self._host and kernel.piece.kernels else self._runtime
        timer = runtime.timer(kernel.piece, kernel.record["kernel"])
        if timer is None:
            self._skipped += 1
            return []
        self._measured.append((kernel.record, timer.runs))
        return [timer]

    def _find(self, whole: Piece, source: Source, *, generates: bool = True) -> Iterator[Kernel]:
        if generates and self._host:
            yield from self._finder.generated(whole, source)
        yield from self._finder.kernels(whole, source)

    def _kernels(self) -> str:
        return f"{sum(len(runs.taken) >= MIN_SAMPLES for _, runs in self._measured)} kernels"

    def _save(self) -> bool:
        at_ease = self._runtime.gauge.at_ease()
        lines = [
            json.dumps({**record, "ns": sample}) + "\n"
            for record, runs in self._measured
            for sample in runs.samples(at_ease)
        ]
        if lines:
            write_file(self._output, _as_profile("".join(lines)))
        return bool(lines)

    def _goes_on(self) -> bool:
        """Report and save now and then, so that even a kill loses little."""
        if self._elapsed() >= self._next_report:
            self._say(f"{self._elapsed():.0f} s of {self._seconds:g}: {self._kernels()}")
            if Path(self._output).is_file() or not Path(self._output).exists():
                self._save()
            self._next_report = self._elapsed() + min(self._elapsed(), REPORT_SECONDS)
        return self._elapsed() < self._seconds

    def _measure_spread(self) -> None:
        """Time the patterns batch by batch, and let go of each batch's memory."""
        batch: list[Timer] = []
        size = 0
        for index, piece in enumerate(spread(self._runtime.reach)):
            generates = index % GENERATED_EVERY == 1
            for kernel in self._find(piece, Source.of(piece.model), generates=generates):
                batch += self._add(kernel)
                size += kernel.record["kernel"].get("bytes", 0)
            is_last = not self._goes_on()
            most = min(BATCH_KERNELS, len(self._measured) - len(batch))
            if is_last or len(batch) >= most or size >= BATCH_BYTES:
                interleave(batch)
                batch, size = [], 0
            if is_last:
                return

    def _measure_model(self, source: Source, sizes: Sizes) -> None:
        """Give every kernel the samples that it needs, however long that takes; then add more."""
        timers: list[Timer] = []
        for kernel in self._find(with_inputs(source, sizes), source):
            timers += (added := self._add(kernel))
            interleave(added, MIN_SAMPLES)
            self._goes_on()
        for _ in range(MOST_ROUNDS):
            if not self._goes_on():
                return
            interleave(timers, 1)

    def run(self, source: Source | None, sizes: Sizes) -> None:
        """Measure, and save what there is also after an interruption."""
        self._say(f"timing kernels in {self._runtime.name}, for up to about {self._seconds:g} s")
        try:
            if source:
                self._measure_model(source, sizes)
            else:
                self._measure_spread()
        finally:
            if is_saved := self._save():
                skipped = (
                    f"; the runtime has no kernel for {self._skipped}" if self._skipped else ""
                )
                self._say(f"saved {self._kernels()} in {self._output}{skipped}")
        if not is_saved:
            raise ModelError("the model has no kernel that can be timed; see `fuseplan cost`")
