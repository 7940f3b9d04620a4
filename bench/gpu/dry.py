"""Plans for an H100 with no GPU, on fake tensors, and keeps what would run."""

import contextlib
import ctypes
import math
import re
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
from fuseplan._torch.lower import Lowering
from fuseplan._torch.nodes import aten, fake, is_tensor, packet, results
from fuseplan._torch.prepare import Prepared
from fuseplan._torch.replay import launched_steps
from fuseplan._torch.sizes import example_of
from fuseplan._torch.steps import Step, Steps

_LIBRARY_CALL = re.compile(r"mm(?![a-z])|convolution|attention")
_GATHERS = {aten.embedding, aten.index, aten.index_select, aten.gather, aten.nll_loss_forward}


@dataclass
class Work:
    """The kernels of a model, besides its matmuls, convolutions and attention."""

    kernels: list[tuple[str, int]] = field(default_factory=list)  # A label, and the bytes moved.
    # The bytes that kernels with a product move, beyond those that the library's call would.
    epilogue_bytes: int = 0
    launches: int = 0  # Of each plan that has a generated kernel, matmuls included.
    sources: set[str] = field(default_factory=set)

    @property
    def bytes_moved(self) -> int:
        """Return the bytes of all the kernels."""
        return self.epilogue_bytes + sum(size for _, size in self.kernels)


def is_library_call(name: str) -> bool:
    """Say whether an operator of this name is left to cuBLAS or cuDNN by any compiler."""
    return bool(_LIBRARY_CALL.search(name))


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


def _bytes_moved(node: fx.Node) -> int:
    read = sum(_bytes_read(operand, node) for operand in node.all_input_nodes)
    return read + sum(map(_bytes_of, results(node)))


def _count(work: Work, step: Step) -> None:
    """Add a step. A kernel that takes the place of a library's call is no kernel more."""
    if isinstance(step, fx.Node):
        if not is_library_call(str(step.target)) and any(map(_bytes_of, results(step))):
            work.kernels.append((str(step.target), _bytes_moved(step)))
    elif step.symbols is not None:
        members, size = step.function()  # That has the bytes that a schedule reads again.
        if calls := {node for node in members if is_library_call(str(node.target))}:
            work.epilogue_bytes += max(size - sum(map(_bytes_moved, calls)), 0)
        else:
            work.kernels.append((" ".join(node.name for node in step.results), size))


@contextlib.contextmanager
def dry_run() -> Iterator[Work]:
    """Have the backend plan for an H100, whatever the tensors' device, and then run the graph."""
    work, lower = Work(), Prepared.lower
    lowerings: list[Lowering] = []  # The one that is being planned.

    def keep_lowering(prepared: Prepared) -> Lowering:
        lowerings[:] = [lower(prepared)]
        return lowerings[0]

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
                members = [lowerings[0].node_of_op[op] for op in own.nodes[: own.node_count]]
                return Kernel(mock.Mock(return_value=(members, own.fused.bytes)))

            return find

    def note(module: fx.GraphModule, steps: Steps, *_: Any, **__: Any) -> Program:
        for step in launched_steps(steps):
            _count(work, step)
        return lambda inputs: module(*inputs)

    with (
        mock.patch.dict(devices.KINDS, cpu=DryGpu, cuda=DryGpu),
        mock.patch.object(Prepared, "lower", keep_lowering),
        mock.patch.object(compiler, "write_program", note),
        mock.patch.object(compiler, "with_replay", lambda program, *_, **__: program),
    ):
        yield work
