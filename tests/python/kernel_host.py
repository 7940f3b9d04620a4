"""Runs single generated kernels in tests/c/kernel_host.c."""

import contextlib
import math
import os
import subprocess

import numpy as np

from support import REPOSITORY

# Fresh scratch is all NaN, so a kernel that reads what it never wrote gives itself away.
SANITIZER_OPTIONS = "malloc_fill_byte=255:max_malloc_fill_size=100000000"


class KernelError(Exception):
    """What a kernel, or its library, told the runtime."""


def build_host(folder, compiler):
    """`compiler` is a list of words."""
    path = folder / "kernel_host"
    source = REPOSITORY / "tests/c/kernel_host.c"
    subprocess.run([*compiler, "-o", path, source, "-ldl", "-pthread"], check=True)
    return path


class Host:
    def __init__(self, process):
        self.process = process
        self.check_answer()

    def read(self, dtype, count):
        size = np.dtype(dtype).itemsize * count
        data = self.process.stdout.read(size)
        if len(data) < size:
            raise RuntimeError(f"the kernel crashed: {self.process.stderr.read().decode()}")
        return np.frombuffer(data, dtype)

    def read_tensor(self, dtype):
        shape = self.read(np.int64, self.read(np.int64, 1)[0])
        return self.read(dtype, math.prod(shape)).reshape(shape)

    def check_answer(self):
        if length := self.read(np.int64, 1)[0]:
            raise KernelError(self.read(np.uint8, length).tobytes().decode())

    def run(self, operator, inputs, output_types, threads=1):
        parts = [operator.encode().ljust(64, b"\0"), np.int64(threads).tobytes()]
        for value in inputs:
            parts += np.array([value.ndim, *value.shape], np.int64).tobytes(), value.tobytes()
        self.process.stdin.write(b"".join(parts))
        self.process.stdin.flush()
        self.check_answer()
        return [self.read_tensor(dtype) for dtype in output_types]


@contextlib.contextmanager
def hosting(command, library):
    """`command` starts the host, maybe through an emulator."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = {**os.environ, "ASAN_OPTIONS": SANITIZER_OPTIONS}
    with subprocess.Popen([*command, library], env=environment, **pipes) as process:
        yield Host(process)
        report = process.communicate()[1].decode()
    assert process.returncode == 0, report
