"""Asks the library for a plan, and loads what it takes to run that."""

import ctypes
import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from torch import fx

from fuseplan import _header as fp
from fuseplan._arguments import c_path
from fuseplan._calls import Scope, call, collect, run
from fuseplan._errors import DependencyError, ModelError
from fuseplan._plans import Choices, Question
from fuseplan._torch import fused_operators
from fuseplan._torch.lower import Lowering
from fuseplan._torch.schedule import Fused
from fuseplan._torch.sizes import Symbols


@dataclass(frozen=True)
class Outcome:
    """The fusions that can run, the nodes that they take in, and the plan's report."""

    fusions: list[Fused]
    members: set[fx.Node]
    report: bytes | None


def _runnable(target: bytes) -> bytes:
    """Leave a target only the kernels that PyTorch has, and those that can be generated."""
    given, own = (json.loads(collect("fp_write_target", name, None)) for name in (target, b"torch"))
    given["writes"] = own["writes"]
    given["kernels"] = {
        kind: kernel
        for kind, kernel in given.get("kernels", {}).items()
        if kind in own["kernels"] or kind.startswith("generated_")
    }
    return json.dumps(given).encode()


def _fusions_of(plan: ctypes.c_void_p) -> list[fp.Fusion]:
    summary = fp.PlanSummary(size=ctypes.sizeof(fp.PlanSummary))
    call("fp_plan_get_summary", plan, summary)
    fusions = [fp.Fusion(size=ctypes.sizeof(fp.Fusion)) for _ in range(summary.fusion_count)]
    for index, fusion in enumerate(fusions):
        call("fp_plan_get_fusion", plan, index, fusion)
    return fusions


def _load_kernels(plan: ctypes.c_void_p) -> ctypes.CDLL:
    # Loaded code outlives its file.
    with tempfile.TemporaryDirectory(prefix="fuseplan-") as folder:
        path = Path(folder) / "kernels.so"
        call("fp_plan_build_kernels", plan, c_path(path), None)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise DependencyError(f"cannot load the kernels ({error}); check TMPDIR") from error


def _as_kernel(fusion: fp.Fusion, library: ctypes.CDLL, nodes: dict[int, fx.Node]) -> Fused:
    function = library[fusion.kernel.decode()]
    function.argtypes = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint
    return Fused(
        function,
        [nodes[value] for value in fusion.operands[: fusion.operand_count]],
        [nodes[value] for value in fusion.results[: fusion.result_count]],
        [name.decode() for name in fusion.symbols[: fusion.symbol_count]],
    )


def _as_operator(fusion: fp.Fusion, nodes: dict[int, fx.Node]) -> Fused | None:
    slots = fusion.op_operands[: fusion.op_operand_count]
    values = [value for value in slots if value != fp.NO_VALUE]
    if not fusion.op or not all(value in nodes for value in values):
        return None
    is_given = [value != fp.NO_VALUE for value in slots]
    function = fused_operators.find(fusion.op.decode(), fusion.params.decode(), is_given)
    if not function:
        return None
    return Fused(function, [nodes[value] for value in values], [nodes[fusion.results[0]]])


def _check_shapes(warnings: list[bytes]) -> None:
    """Fail if the library ignored a type that it infers differently, and with it the strides."""
    for warning in warnings:
        if b"is annotated as" in warning:
            raise ModelError(warning.decode(errors="replace"))


def make_plan(
    lowering: Lowering,
    symbols: Symbols,
    target: str | Path,
    choices: Choices,
    *,
    generates: bool,
    report_format: int | None,
) -> Outcome:
    """Plan at the sizes that were traced. A compiler that fails is a DependencyError."""
    used = b" ".join(value.type for value in lowering.graph.values if value.kind == fp.VALUE_INPUT)
    dims = {name: size for name, size in symbols.examples.items() if name.encode() in used}
    question = Question.of(lowering.graph, target, choices | {"dims": dims})

    def work(scope: Scope) -> Outcome:
        flags = generates * fp.PLAN_GENERATE
        plan = replace(question, target=_runnable(question.target), flags=flags).plan(scope)
        _check_shapes(scope.warnings)
        described, fusions, members = _fusions_of(plan), [], set()
        library = _load_kernels(plan) if any(fusion.kernel for fusion in described) else None
        for fusion in described:
            if library and fusion.kernel:
                fusions.append(_as_kernel(fusion, library, lowering.node_of_value))
            elif fused := _as_operator(fusion, lowering.node_of_value):
                fusions.append(fused)
            else:
                continue
            members |= {lowering.node_of_op[op] for op in fusion.nodes[: fusion.node_count]}
        report = None if report_format is None else collect("fp_plan_write", plan, report_format)
        return Outcome(fusions, members, report)

    return run(work, quiet=True)
