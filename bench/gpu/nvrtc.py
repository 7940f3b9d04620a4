"""What NVIDIA's compiler makes of a kernel. It needs no GPU."""

import ctypes
import functools
import re
from dataclasses import dataclass
from importlib import metadata

from fuseplan._torch.gpu import find_nvrtc

_OPTIONS = ("--std=c++17", "--fmad=false", "--ptxas-options=-v")


@dataclass(frozen=True)
class Compiled:
    """One kernel, for one architecture."""

    ptx: str
    registers: int
    spilled_bytes: int

    @property
    def loads(self) -> list[int]:
        """Return the bytes of each instruction that reads global memory."""
        loads = re.findall(r"ld\.global[\w.:]*?(?:\.v(\d))?\.[a-z](\d+)\s", self.ptx)
        return [int(count or 1) * int(bits) // 8 for count, bits in loads]

    @property
    def widest_load(self) -> int:
        """Return the most of those."""
        return max(self.loads, default=0)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(find_nvrtc(metadata.version("nvidia-cuda-nvrtc").partition(".")[0])))


def _read(program: ctypes.c_void_p, what: str) -> str:
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    getattr(_library(), f"nvrtcGet{what}")(program, text)
    return text.value.decode()


def compile_for(source: str, architecture: int) -> Compiled:
    """Compile a kernel. A warning is an error."""
    program = ctypes.c_void_p()
    options = [each.encode() for each in (f"--gpu-architecture=sm_{architecture}", *_OPTIONS)]
    _library().nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
    try:
        listed = (ctypes.c_char_p * len(options))(*options)
        failed = _library().nvrtcCompileProgram(program, len(options), listed)
        log = _read(program, "ProgramLog")
        if failed or "warning" in log:
            raise RuntimeError(log)
        (registers,) = re.findall(r"Used (\d+) registers", log)
        spills = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
        return Compiled(_read(program, "PTX"), int(registers), spills)
    finally:
        _library().nvrtcDestroyProgram(ctypes.byref(program))
