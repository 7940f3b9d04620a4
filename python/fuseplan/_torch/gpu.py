"""Generated kernels on an NVIDIA GPU, on the caller's stream."""

import ctypes
import functools
import gc
import importlib.util
import struct
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch

from fuseplan import _header as fp
from fuseplan._calls import Scope, call
from fuseplan._errors import Error
from fuseplan._torch import private
from fuseplan._torch.device import Device, Kernel, Program, read_target

_SUSTAINED = 0.9  # The share of its memory's nominal speed that an H100 reaches.


def find_nvrtc(major: str) -> Path | None:
    """Return the NVRTC of that CUDA from NVIDIA's wheel, which PyTorch's own depends on."""
    package = importlib.util.find_spec("nvidia")
    for folder in map(Path, (package and package.submodule_search_locations) or ()):
        for library in folder.glob(f"*/lib/libnvrtc.so.{major}"):
            # NVRTC opens this one by its name alone.
            for builtins in library.parent.glob(f"libnvrtc-builtins.so.{major}.*"):
                ctypes.CDLL(str(builtins))
            return library
    return None


def scaled_target(properties: Any) -> dict[str, Any]:
    """Return the H100's target, with the units, memory and cache of another GPU."""
    target = read_target("h100")
    if target["hardware"] in properties.name:
        return target
    model, (cache,) = target["device"], target["device"]["caches"]
    units = properties.multi_processor_count / model["units"]
    cached = properties.L2_cache_size / cache["bytes"]
    # In kHz and bits, with two transfers a cycle. An older PyTorch tells neither.
    clock, bus = (getattr(properties, f"memory_{n}", 0) for n in ("clock_rate", "bus_width"))
    speed = _SUSTAINED * clock * bus / 4e6 or units * target["bytes_per_ns"]
    model["units"] = properties.multi_processor_count
    model["matrix_flops_per_ns"] = {k: v * units for k, v in model["matrix_flops_per_ns"].items()}
    cache["bytes"], cache["kept_bytes"] = (
        round(cache[n] * cached) for n in ("bytes", "kept_bytes")
    )
    cache["bytes_per_ns"] = max(cache["bytes_per_ns"] * units, speed)
    return target | {
        "description": f"{properties.name}, scaled from an H100",
        "hardware": properties.name,
        "flops_per_ns": target["flops_per_ns"] * units,
        "bytes_per_ns": speed,
    }


def _record(graph: torch.cuda.CUDAGraph, stream: Any, pool: Any, work: Callable[[], Any]) -> Any:
    # The collector might destroy another graph, which a capture does not allow.
    collects = gc.isenabled()
    gc.disable()
    try:
        with torch.cuda.stream(stream):
            # The generator's state on the device is made here, and serves every later capture.
            with torch.inference_mode(False), torch.no_grad():
                graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                return work()
            finally:
                graph.capture_end()
    finally:
        if collects:
            gc.enable()


class _Handle(ctypes.c_void_p):
    """An fp_cuda_kernels that something can refer to weakly."""


class Gpu(Device):
    """All that touches CUDA itself is here, so that tests can put an emulator in its place."""

    generator = "cuda"
    channels_last = frozenset({torch.float16, torch.bfloat16})
    floats = channels_last | {torch.float32}
    prologue = "Stream = STREAM()"
    context = "{workspace}, Stream, ERROR"

    def __init__(self, where: torch.device) -> None:
        super().__init__(where)
        self.index = where.index or 0
        self.replay_lock = threading.Lock()
        self.replay_bytes = 0  # That its captured graphs hold.
        self._error = fp.Error()
        self._unused: list[int] = []
        self._pools: dict[int, tuple[torch.cuda.Stream, Any, weakref.WeakSet[Any]]] = {}

    def default_target(self) -> dict[str, Any]:
        """See Device."""
        return scaled_target(self.properties())

    def operators(self, usual: set[str], generated: set[str]) -> set[str]:
        """See Device."""
        # An operator rounds once where its parts round each, and a kernel rounds as they do.
        return usual - generated | {"matmul_bias_activation"}

    def takes_residual(self, dtype: torch.dtype, *, is_dead: bool) -> bool:
        """See Device."""
        # cuBLAS adds it before rounding to 16 bits. Copying a live one costs as much as adding it.
        return dtype == torch.float32 and is_dead

    def names(self) -> dict[str, Any]:
        """See Device."""
        return {
            "ALLOCATE": self.allocator(),
            "ERROR": ctypes.pointer(self._error),
            "FAIL": self._fail,
            "STREAM": self.stream_getter(),
        }

    def _fail(self, status: int) -> NoReturn:
        kind = IndexError if status == fp.ERR_ARGUMENT else Error
        raise kind(self._error.message.decode(errors="replace"))

    def load(self, scope: Scope, plan: ctypes.c_void_p) -> Callable[[int, str], Kernel]:
        """See Device."""
        self._free_unused()
        driver, nvrtc = (path and bytes(path) for path in self.libraries())
        options = fp.CudaOptions(ctypes.sizeof(fp.CudaOptions), self.index, 0, driver, nvrtc)
        options.should_stop = fp.StopCallback(lambda _: scope.is_abandoned)
        made = ctypes.c_void_p()
        call("fp_cuda_kernels_create", plan, options, made)
        handle = _Handle(made.value)
        # Unloading waits for the GPU, which would break a capture; so that is left until later.
        weakref.finalize(handle, self._unused.append, made.value or 0)

        def find(index: int, _name: str) -> Kernel:
            @functools.lru_cache(1024)
            def workspace(*symbols: int) -> int:
                packed, size = struct.pack(f"{len(symbols)}q", *symbols), ctypes.c_size_t()
                call("fp_cuda_workspace_size", handle, index, packed, size)
                return size.value

            return Kernel(functools.partial(fp.library().fp_cuda_launch, handle, index), workspace)

        return find

    def _free_unused(self) -> None:
        with self.replay_lock:
            if self._unused:
                self.synchronize()
            while self._unused:
                fp.library().fp_cuda_kernels_free(self._unused.pop())

    def enter(self, program: Program) -> Program:
        """See Device."""
        index = self.index

        def run(inputs: list[Any]) -> Any:
            if torch.cuda.current_device() == index:
                return program(inputs)
            with torch.cuda.device(index):
                return program(inputs)

        return run if torch.cuda.device_count() > 1 else program

    def properties(self) -> Any:
        """Return what PyTorch knows of it."""
        return torch.cuda.get_device_properties(self.index)

    def libraries(self) -> tuple[Path | None, Path | None]:
        """Return the paths of the driver and of NVRTC; None is the system's."""
        return None, find_nvrtc((torch.version.cuda or "").partition(".")[0])

    def allocator(self) -> Callable[..., torch.Tensor]:
        """Return what makes a tensor from a shape, strides and a dtype, on the current device."""
        return private.empty_strided_cuda  # type: ignore[no-any-return]

    def stream_getter(self) -> Callable[[], int]:
        """Return what gives the current CUstream."""
        return functools.partial(private.raw_stream_getter(), self.index)

    def finish_stream(self) -> None:
        """See Device."""
        torch.cuda.current_stream(self.index).synchronize()

    def synchronize(self) -> None:
        """Wait for all its work. That must not happen while any thread captures."""
        torch.cuda.synchronize(self.index)

    def is_capturing(self) -> bool:
        """Say whether the current stream records a CUDA graph."""
        return torch.cuda.is_current_stream_capturing()

    def capture(self, work: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        """Record the work, and return what replays it and its results.

        The graphs of one stream share their memory: a replay may overwrite the results of any.
        """
        key = self.stream_getter()()
        # A pool ends with its last graph.
        if key not in self._pools or not self._pools[key][2]:
            side = torch.cuda.Stream(self.index)  # type: ignore[no-untyped-call]
            self._pools[key] = side, torch.cuda.graph_pool_handle(), weakref.WeakSet()
        side, pool, graphs = self._pools[key]
        graph, alive = torch.cuda.CUDAGraph(), list(graphs)
        # Beginning a capture resets the generator's state on the device, which a replay reads.
        self.synchronize()
        try:
            results = _record(graph, side, pool, work)
        except RuntimeError:
            # A capture that CUDA has refused is not wound up, and PyTorch's allocator and generator
            # take it to be going on. Ending another one resets the generator.
            del self._pools[key]
            private.stop_allocating_to(self.index, pool)
            _record(torch.cuda.CUDAGraph(), side, None, lambda: torch.zeros(1, device=self.where))
            raise
        self.synchronize()
        graphs.update([graph, *alive])
        return graph.replay, results
