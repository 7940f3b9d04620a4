"""Plans for an H100 with no GPU, on fake tensors, and keeps what would run."""

import contextlib
import ctypes
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any
from unittest import mock

from torch import fx

from fuseplan import _header as fp
from fuseplan._calls import Scope, call, collect
from fuseplan._torch import compiler, devices
from fuseplan._torch.device import Kernel, Program
from fuseplan._torch.gpu import Gpu
from fuseplan._torch.nodes import aten, fake, is_tensor, packet, results
from fuseplan._torch.replay import launched_steps
from fuseplan._torch.sizes import example_of
from fuseplan._torch.steps import Fused, Step, Steps

_LIBRARY_WORDS = ("mm", "convolution", "attention")
_GATHERS = {aten.embedding, aten.index, aten.index_select, aten.gather, aten.nll_loss_forward}


@dataclass
class Work:
    """The kernels of a model, besides its matmuls, convolutions and attention."""

    kernels: list[tuple[str, int]] = field(default_factory=list)  # A label, and the bytes moved.
    launches: int = 0  # Of each plan that has a generated kernel, matmuls included.
    sources: set[str] = field(default_factory=set)

    @property
    def bytes_moved(self) -> int:
        """Return the bytes of all the kernels."""
        return sum(size for _, size in self.kernels)


def is_library_call(name: str) -> bool:
    """Say whether an operator of this name is left to cuBLAS or cuDNN by any compiler."""
    return any(word in name for word in _LIBRARY_WORDS)


def _bytes_of(node: fx.Node) -> int:
    if not is_tensor(node):
        return 0
    value = fake(node)
    sizes = (
        example_of(n) for n, step in zip(value.shape, value.stride(), strict=True) if step != 0
    )
    return math.prod(sizes) * int(value.element_size())


def _bytes_read(node: fx.Node, reader: fx.Node) -> int:
    """Of a table, only the rows that are gathered."""
    is_table = packet(reader) in _GATHERS and reader.args[0] is node
    return sum(map(_bytes_of, results(reader))) if is_table else _bytes_of(node)


def _describe(step: Step) -> tuple[str, int] | None:
    if isinstance(step, Fused):
        if step.symbols is None:
            return None
        # The plan's count has the bytes that a schedule reads again.
        return " ".join(node.name for node in step.results), step.function()
    if is_library_call(str(step.target)):
        return None
    read = sum(_bytes_read(node, step) for node in step.all_input_nodes)
    written = sum(map(_bytes_of, results(step)))
    return (str(step.target), read + written) if written else None


@contextlib.contextmanager
def dry_run() -> Iterator[Work]:
    """Have the backend plan for an H100, whatever the tensors' device, and then run the graph."""
    work = Work()

    class DryGpu(Gpu):
        def properties(self) -> Any:
            return SimpleNamespace(name="H100")

        def load(self, scope: Scope, plan: ctypes.c_void_p) -> Callable[[int, str], Kernel]:
            options = fp.CudaOptions(ctypes.sizeof(fp.CudaOptions), fp.NO_DEVICE)
            kernels = scope.create("fp_cuda_kernels_create", "fp_cuda_kernels_free", plan, options)
            summary = fp.PlanSummary(size=ctypes.sizeof(fp.PlanSummary))
            call("fp_plan_get_summary", plan, summary)
            work.launches += summary.after.kernels

            def find(fusion: int, _name: str) -> Kernel:
                call("fp_cuda_count_sources", kernels, fusion, count := ctypes.c_size_t())
                for index in range(count.value):
                    work.sources.add(
                        collect("fp_cuda_write_source", kernels, fusion, index).decode()
                    )
                call("fp_plan_get_fusion", plan, fusion, own := fp.Fusion(ctypes.sizeof(fp.Fusion)))
                return Kernel(functools.partial(int, own.fused.bytes))

            return find

    def note(module: fx.GraphModule, steps: Steps, *_: Any, **__: Any) -> Program:
        work.kernels += filter(None, map(_describe, launched_steps(steps)))
        return lambda inputs: module(*inputs)

    with (
        mock.patch.dict(devices.KINDS, cpu=DryGpu, cuda=DryGpu),
        mock.patch.object(compiler, "write_program", note),
        mock.patch.object(compiler, "with_replay", lambda program, *_, **__: program),
    ):
        yield work
