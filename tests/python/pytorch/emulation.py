"""Sends CPU tensors through the CUDA back end, on tests/emulator.

As a program, this is `./dev emulate SCRIPT [ARGS]`.
"""

import atexit
import contextlib
import ctypes
import functools
import hashlib
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from fuseplan._torch import devices
from fuseplan._torch.gpu import Gpu

REPOSITORY = Path(__file__).parents[3]
SOURCES = REPOSITORY / "tests" / "emulator"
H100 = SimpleNamespace(name="NVIDIA H100", total_memory=80 << 30)
Recorder = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)


@functools.cache
def _digest():
    files = [*sorted(SOURCES.iterdir()), *sorted(REPOSITORY.glob("backends/cuda/vendor.*"))]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]


@functools.cache
def library_path():
    """Builds the emulator, unless it is there."""
    path = REPOSITORY / "build" / "emulator" / f"libemulator-{_digest()}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            flags = ["-O2", "-shared", "-fPIC", "-fcf-protection=none", "-Wall", "-Werror"]
            made = Path(folder) / path.name
            command = ["gcc", *flags, *SOURCES.glob("*.c"), "-o", made, "-pthread", "-lm"]
            subprocess.run(command, check=True)
            made.replace(path)
    return path


@functools.cache
def emulator():
    return ctypes.CDLL(str(library_path()), ctypes.RTLD_LOCAL)


def counter(name):
    return ctypes.c_uint64.in_dll(emulator(), f"emulator_{name}").value


def compile_command(edit=""):
    """Under AddressSanitizer, kernels are checked by it too. It cannot follow a fibre's stack."""
    flags = ["-O1", "-fsanitize=alignment,bounds,signed-integer-overflow,integer-divide-by-zero"]
    flags += ["-fsanitize-undefined-trap-on-error"]
    if hasattr(ctypes.CDLL(None), "__asan_init"):
        flags += ["-fsanitize=address", "--param=asan-stack=0", "--param=asan-use-after-return=0"]
    words = [SOURCES / "compile.sh", library_path(), *flags]
    return f"FUSEPLAN_EMULATOR_EDIT={shlex.quote(edit)} {shlex.join(map(str, words))}"


def _zeros_like(tensor):
    blank = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
    blank.untyped_storage().fill_(0)
    return blank


class _Recording(TorchDispatchMode):
    """A CUDA graph: the same work on the same addresses, whatever is there by then."""

    def __init__(self):
        super().__init__()
        self.steps, self.memory = [], []

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operator.is_view or "empty" in str(operator) or "_unsafe_view" in str(operator):
            return operator(*args, **kwargs)
        # Nothing runs yet, so an operator sees zeros, and changes only those.
        blanks = pytree.tree_map_only(torch.Tensor, _zeros_like, (args, kwargs))
        result = operator(*blanks[0], **blanks[1])
        kept = None if operator._schema.is_mutable else result  # noqa: SLF001
        self.steps.append(functools.partial(self._redo, operator, *self._pin((args, kwargs, kept))))
        return args[0] if isinstance(result, torch.Tensor) and kept is None else result

    def _pin(self, values):
        """Views of the same memory, which later changes to a tensor's storage do not reach."""

        def pinned(tensor):
            self.memory.append(tensor.untyped_storage())
            return tensor.detach().as_strided(tensor.shape, tensor.stride())

        return pytree.tree_map_only(torch.Tensor, pinned, values)

    @staticmethod
    def _redo(operator, args, kwargs, result):
        fresh = pytree.tree_leaves(operator(*args, **kwargs))
        for old, new in zip(pytree.tree_leaves(result), fresh, strict=False):
            if isinstance(old, torch.Tensor):
                old.copy_(new)

    def add_launch(self, address, size):
        self.steps.append(
            functools.partial(emulator().emulator_run, ctypes.string_at(address, size))
        )

    def replay(self):
        EmulatedGpu.replays += 1
        for step in self.steps:
            step()


class EmulatedGpu(Gpu):
    stream, captures, replays = 0, 0, 0
    recording = None

    def properties(self):
        return H100

    def libraries(self):
        return library_path(), library_path()

    def allocator(self):
        def allocate(shape, strides, dtype):
            tensor = torch.empty_strided(shape, strides, dtype=dtype)
            storage = tensor.untyped_storage()
            ctypes.memset(storage.data_ptr(), 0xFF, storage.nbytes())  # NaN in every float.
            if EmulatedGpu.recording:
                EmulatedGpu.recording.memory.append(storage)
            return tensor

        return allocate

    def stream_getter(self):
        return lambda: EmulatedGpu.stream

    def enter(self, program):
        return program

    def finish_stream(self):
        self.synchronize()

    def synchronize(self):
        """Its launches are not queued."""

    def is_capturing(self):
        return EmulatedGpu.recording is not None

    def capture(self, work):
        EmulatedGpu.captures += 1
        recording = EmulatedGpu.recording = _Recording()
        recorder = Recorder(recording.add_launch)
        hook = ctypes.c_void_p.in_dll(emulator(), "emulator_recorder")
        hook.value = ctypes.cast(recorder, ctypes.c_void_p).value
        try:
            with torch.random.fork_rng(devices=[]), recording:
                return recording.replay, work()
        finally:
            EmulatedGpu.recording = hook.value = None


@contextlib.contextmanager
def emulating(edit=""):
    """`edit` is a script for sed, which changes each kernel's text."""
    emulator()
    kind, command = devices.KINDS["cpu"], os.environ.get("FUSEPLAN_EMULATOR_COMPILE", "")
    devices.KINDS["cpu"], os.environ["FUSEPLAN_EMULATOR_COMPILE"] = (
        EmulatedGpu,
        compile_command(edit),
    )
    try:
        yield
    finally:
        devices.KINDS["cpu"], os.environ["FUSEPLAN_EMULATOR_COMPILE"] = kind, command


def _run_script(script, *arguments):
    if not metadata.entry_points(group="torch_dynamo_backends", name="fuseplan"):
        from fuseplan._torch.backend import backend

        torch._dynamo.register_backend(backend, "fuseplan")  # noqa: SLF001
    sys.argv, sys.path[0] = [script, *arguments], str(Path(script).absolute().parent)
    atexit.register(lambda: print(f"{counter('launches')} kernels emulated", flush=True))
    with emulating(os.environ.get("FUSEPLAN_EMULATOR_EDIT", "")):
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    _run_script(*sys.argv[1:])
