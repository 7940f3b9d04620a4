"""What the backend has to know of the device that a graph runs on."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import torch

from fuseplan._arguments import StrPath, lasting_target
from fuseplan._calls import Scope, target_facts

Program: TypeAlias = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Kernel:
    """A generated kernel. Its function takes its packed arguments first, and returns a status."""

    function: Callable[..., int]
    workspace: Callable[..., int] | None = None  # Its bytes, at given values of its symbols.


def read_target(target: StrPath) -> dict[str, Any]:
    """Return the JSON of a target that is given by its name, its path or its text."""
    return target_facts(lasting_target(target))


class Device:
    """One that has no generated kernels. Subclasses have them."""

    generator: ClassVar[str | None] = None
    floats: ClassVar[frozenset[torch.dtype]] = frozenset()  # That its kernels take.
    channels_last: ClassVar[frozenset[torch.dtype]] = frozenset()  # Convolved faster so.
    allocates_slowly: ClassVar[bool] = False  # Then a program passes buffers on.
    # Python for a program's first line, and for what a kernel takes after its arguments.
    prologue: ClassVar[str] = "pass"
    context: ClassVar[str] = ""

    def __init__(self, where: torch.device) -> None:
        self.where = where

    def default_target(self) -> dict[str, Any]:
        """Return the target that describes it."""
        return read_target("torch")

    def operators(self, usual: set[str], generated: set[str]) -> set[str]:
        """Return the kinds that may run as PyTorch's operators, beside those that are generated."""
        del generated
        return usual

    def takes_residual(self, dtype: torch.dtype, *, is_dead: bool) -> bool:
        """Say whether PyTorch's product may add a residual. Nothing reads a dead one later."""
        del dtype, is_dead
        return True

    def names(self) -> dict[str, Any]:
        """Return ALLOCATE, FAIL, and the other globals that a program's kernels need."""
        return {}

    def load(self, scope: Scope, plan: ctypes.c_void_p) -> Callable[[int, str], Kernel]:
        """Compile a plan's kernels. Return what finds one by its fusion's index and its name."""
        raise NotImplementedError

    def finish_stream(self) -> None:
        """Wait for the work that this thread has queued."""

    def enter(self, program: Program) -> Program:
        """Return a program that can be called whichever device is current."""
        return program
