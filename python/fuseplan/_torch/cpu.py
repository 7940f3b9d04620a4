"""Generated kernels on the CPU, on PyTorch's own threads."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from fuseplan import _header as fp
from fuseplan._calls import Scope, collect
from fuseplan._errors import Error
from fuseplan._libraries import load_functions
from fuseplan._torch.device import Device, Kernel
from fuseplan._torch.private import NATIVE_LIBRARY, empty_strided_cpu


@functools.cache
def _team() -> int | None:
    """Return the address of the GOMP_parallel that runs PyTorch's own threads, if there is one."""
    if not torch.backends.openmp.is_available():  # type: ignore[no-untyped-call]
        return None
    # In the order in which the dynamic linker looks.
    for library in (None, NATIVE_LIBRARY):
        if function := getattr(ctypes.CDLL(library), "GOMP_parallel", None):
            return ctypes.cast(function, ctypes.c_void_p).value
    return None


def _fail(status: int) -> NoReturn:
    """Raise what PyTorch would have, for a kernel's failure."""
    if status == fp.ERR_ARGUMENT:
        raise IndexError("index out of range in a kernel of fuseplan's")
    if status == fp.ERR_OVERFLOW:
        raise RuntimeError("ZeroDivisionError")
    if status == fp.ERR_NOMEM:
        raise MemoryError("a kernel of fuseplan's has no memory for its scratch space")
    if status == fp.ERR_UNSUPPORTED:
        raise Error("this CPU lacks the instructions that FUSEPLAN_ISA asked for; unset it")
    raise Error("the sizes of a kernel's operands do not fit one another")


class Cpu(Device):
    """Its kernels are the functions of a shared library."""

    generator = "cpu"
    floats = frozenset({torch.float32, torch.float16, torch.bfloat16})
    channels_last = frozenset({torch.float32})
    allocates_slowly = True
    prologue = "Threads = THREADS()"
    context = "TEAM, Threads"

    def names(self) -> dict[str, Any]:
        """See Device."""
        return {
            "ALLOCATE": empty_strided_cpu,
            "FAIL": _fail,
            "TEAM": _team(),
            "THREADS": torch.get_num_threads,
        }

    def load(self, scope: Scope, plan: ctypes.c_void_p) -> Callable[[int, str], Kernel]:
        """See Device."""
        library = load_functions(collect("fp_kernels_write", scope.compile(plan)))

        def find(_index: int, name: str) -> Kernel:
            function = library[name]
            function.argtypes = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint
            return Kernel(function)

        return find
