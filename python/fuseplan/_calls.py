"""Runs the library. No handle outlives a call, so nothing needs closing or locking."""

import ctypes
import errno
import io
import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ctypes import c_void_p
from typing import Any, TypeVar

from fuseplan import _header as fp
from fuseplan._arguments import Source, StrPath, c_path
from fuseplan._errors import (
    ArgumentError,
    DependencyError,
    Error,
    FileError,
    IllegalFusionError,
    ModelError,
    warn,
)
from fuseplan._graph import Graph

T = TypeVar("T")

_EXCEPTIONS: dict[int, type[Exception]] = {
    fp.ERR_NOMEM: MemoryError,
    fp.ERR_ARGUMENT: ArgumentError,
    fp.ERR_IO: FileError,
    fp.ERR_ILLEGAL_FUSION: IllegalFusionError,
    fp.ERR_INTERNAL: Error,
    fp.ERR_COMPILER: DependencyError,
    fp.ERR_DEVICE: DependencyError,
}


def call(function: str, *arguments: object) -> None:
    """Call a function whose last parameter is an fp_error, and raise its failure."""
    error = fp.Error()
    status = getattr(fp.library(), function)(*arguments, error)
    if status != fp.OK:
        raise _EXCEPTIONS.get(status, ModelError)(error.message.decode(errors="replace"))


def _sink(take: Callable[[bytes], object]) -> fp.Sink:
    def write(_context: int, start: int, size: int) -> int:
        try:
            take(ctypes.string_at(start, size))
        except MemoryError:
            return errno.ENOMEM
        return 0

    return fp.Sink(fp.Write(write))


def collect(function: str, *arguments: object) -> bytes:
    """Return what a function writes to its sink."""
    buffer = io.BytesIO()
    call(function, *arguments, _sink(buffer.write))
    return buffer.getvalue()


class Scope(ExitStack):
    """Owns the handles, and gathers the warnings, of one piece of work."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[bytes] = []
        self.is_abandoned = False
        self.warning_sink = _sink(self.warnings.append)
        self._borrowed: list[bytes] = []  # A model points into its bytes until it is freed.

    def create(self, function: str, free: str, *arguments: object) -> c_void_p:
        """Call a function that makes a handle."""
        handle = c_void_p()
        self.callback(getattr(fp.library(), free), handle)
        call(function, *arguments, handle)
        return handle

    def open(self, source: Source) -> c_void_p:
        """Read a model."""
        if source.graph:
            return self._build(source.graph)
        if source.data is None:
            return self.create("fp_model_open", "fp_model_free", c_path(source.path()), None)
        data = source.data
        self._borrowed.append(data)
        return self.create("fp_model_open_bytes", "fp_model_free", data, len(data), None)

    def compile(self, plan: c_void_p) -> c_void_p:
        """Make the fp_kernels. The compiler stops if the caller is interrupted."""
        should_stop = fp.StopCallback(lambda _: self.is_abandoned)
        return self.create("fp_kernels_create", "fp_kernels_free", plan, should_stop, None)

    def _build(self, graph: Graph) -> c_void_p:
        builder = self.create("fp_builder_create", "fp_builder_free", None)
        for value in graph.values:
            call("fp_builder_add_value", builder, value, ctypes.c_uint32())
        for op in graph.ops:
            call("fp_builder_add_op", builder, op)
        for output in graph.outputs:
            call("fp_builder_add_output", builder, output)
        return self.create("fp_builder_finish", "fp_model_free", builder)


def _await(future: Future[T]) -> T:
    """Wait in slices: a signal just before a wait, or to another thread, does not end that wait."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=0.1)
    return future.result()


def run(work: Callable[[Scope], T], *, quiet: bool = False) -> T:
    """Do work with the library, then free its handles and, unless `quiet`, issue its warnings."""
    scope = Scope()

    def work_and_free() -> T:
        with scope:
            return work(scope)

    # Signal handlers run on the main thread only. There, ctypes would swallow a KeyboardInterrupt
    # raised inside a sink, and with it a piece of the output.
    with ThreadPoolExecutor(1, "fuseplan") as worker:
        try:
            result = _await(worker.submit(work_and_free))
        except Error as error:
            raise error.with_traceback(None) from None  # The worker's frames would tell nothing.
        finally:
            scope.is_abandoned = True
    for message in () if quiet else scope.warnings:
        warn(message.decode(errors="replace"))
    return result


def write_file(path: StrPath, data: bytes) -> None:
    """Write a file that appears whole or not at all."""

    def produce(_context: int, address: int, _error: int) -> int:
        sink = fp.Sink.from_address(address)
        return fp.ERR_IO if sink.write(sink.context, data, len(data)) else fp.OK

    run(lambda _: call("fp_write_file", c_path(path), fp.Producer(produce), None))


def target_facts(name: bytes) -> dict[str, Any]:
    """Return the JSON of a target, given as the C API takes it."""
    return run(lambda _: dict(json.loads(collect("fp_write_target", name, None))))
