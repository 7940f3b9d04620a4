"""Loads generated libraries from memory, each once, for as long as something uses it.

A file would depend on its folder, which may be mounted noexec, and could change while in use.
"""

import ctypes
import hashlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from fuseplan._errors import DependencyError

T = TypeVar("T")

_MFD_CLOEXEC = 1
_system = ctypes.CDLL(None, use_errno=True)
_system.dlclose.argtypes = (ctypes.c_void_p,)
_serial_numbers = itertools.count(1)
_lock = threading.Lock()


class MemoryFile:
    """A file that has no folder. Equal contents share one, so `dlopen` maps them once."""

    def __init__(self, code: bytes, digest: str) -> None:
        # Some builds of Python lack os.memfd_create.
        descriptor = _system.memfd_create(f"{digest[:16]}-kernels.so".encode(), _MFD_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, os.close, descriptor).atexit = False
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(code)
        # dlopen knows a library by the text of its path, and a descriptor's number is used again.
        unique = "".join("./" if bit == "1" else "/" for bit in f"{next(_serial_numbers):b}")
        self.path = f"/proc/self/fd/{unique}{descriptor}"


def _open_functions(code: bytes, digest: str) -> ctypes.CDLL:
    file = MemoryFile(code, digest)
    library = ctypes.CDLL(file.path)
    # At exit, another thread may still be in a kernel.
    weakref.finalize(library, _system.dlclose, library._handle).atexit = False  # noqa: SLF001
    return library


_files: weakref.WeakValueDictionary[str, MemoryFile] = weakref.WeakValueDictionary()
_functions: weakref.WeakValueDictionary[str, ctypes.CDLL] = weakref.WeakValueDictionary()


def _shared(
    known: weakref.WeakValueDictionary[str, T], make: Callable[[bytes, str], T], code: bytes
) -> T:
    digest = hashlib.sha256(code).hexdigest()
    with _lock:
        if (found := known.get(digest)) is None:
            try:
                found = known[digest] = make(code, digest)
            except OSError as error:
                raise DependencyError(
                    f"cannot load the kernels ({error}); check CC, and that /proc is mounted"
                ) from error
        return found


def memory_file(code: bytes) -> MemoryFile:
    """Return a file for a runtime to load. Keep it while the runtime does."""
    return _shared(_files, MemoryFile, code)


def load_functions(code: bytes) -> ctypes.CDLL:
    """Load a library. It goes with the last of its function objects; an address keeps nothing."""
    return _shared(_functions, _open_functions, code)
