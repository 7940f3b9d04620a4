"""Asks the library for a plan, and loads what it takes to run that."""

import ctypes
import json
import re
from dataclasses import dataclass, replace

from torch import fx

from fuseplan import _header as fp
from fuseplan._arguments import StrPath, lasting_target
from fuseplan._calls import Scope, call, collect, run
from fuseplan._errors import ModelError
from fuseplan._graph import Graph
from fuseplan._libraries import load_functions
from fuseplan._plans import Choices, Question
from fuseplan._torch import fused_operators
from fuseplan._torch.lower import Lowering
from fuseplan._torch.nodes import fake
from fuseplan._torch.schedule import Fused, View
from fuseplan._torch.sizes import Symbols


@dataclass(frozen=True)
class Outcome:
    """The fusions that can run, the nodes that they take in, and the plan's report."""

    fusions: list[Fused]
    members: set[fx.Node]
    report: bytes | None


def runnable(target: StrPath) -> tuple[str, bool]:
    """Leave a target only PyTorch's kernels and generated ones, and say if it has the latter."""
    names = lasting_target(target), b"torch"
    given, own = run(lambda _: [json.loads(collect("fp_write_target", n, None)) for n in names])
    given["writes"], kernels = own["writes"], given.get("kernels", {})
    generated = {kind for kind in kernels if kind.startswith("generated_")}
    given["kernels"] = {k: v for k, v in kernels.items() if k in own["kernels"] or k in generated}
    return json.dumps(given), bool(generated)


def _fusions_of(plan: ctypes.c_void_p) -> list[fp.Fusion]:
    summary = fp.PlanSummary(size=ctypes.sizeof(fp.PlanSummary))
    call("fp_plan_get_summary", plan, summary)
    fusions = [fp.Fusion(size=ctypes.sizeof(fp.Fusion)) for _ in range(summary.fusion_count)]
    for index, fusion in enumerate(fusions):
        call("fp_plan_get_fusion", plan, index, fusion)
    return fusions


def _load_kernels(scope: Scope, plan: ctypes.c_void_p) -> ctypes.CDLL:
    return load_functions(collect("fp_kernels_write", scope.compile(plan)))


def _as_kernel(fusion: fp.Fusion, library: ctypes.CDLL, nodes: dict[int, fx.Node]) -> Fused:
    function = library[fusion.kernel.decode()]
    function.argtypes = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_uint
    return Fused(
        function,
        [nodes[value] for value in fusion.operands[: fusion.operand_count]],
        [nodes[value] for value in fusion.results[: fusion.result_count]],
        [name.decode() for name in fusion.symbols[: fusion.symbol_count]],
    )


def _view(type_: bytes | None) -> View | None:
    """Take the lists out of a type such as f32[n, 8] strides[1, n]."""
    lists = re.findall(r"\[.*?\]", type_.decode()) if type_ else []
    return View(*lists) if lists else None


def _as_operator(fusion: fp.Fusion, nodes: dict[int, fx.Node]) -> Fused | None:
    count = fusion.op_operand_count
    values = fusion.op_operands[:count]
    if not fusion.op or not all(value in nodes or value == fp.NO_VALUE for value in values):
        return None
    slots = [nodes.get(value) for value in values]
    types = fusion.op_views[: count + 1] if fusion.op_views else [None] * (count + 1)
    traced = [fake(node) if node else None for node in slots]
    function = fused_operators.find(fusion.op.decode(), fusion.params.decode(), traced)
    if not function or any(type_ and b"broadcast" in type_ for type_ in types):
        return None
    result = nodes[fusion.results[0]]
    views = [_view(type_) for node, type_ in zip([*slots, result], types, strict=True) if node]
    return Fused(function, [node for node in slots if node], [result], views=views)


def _check_shapes(warnings: list[bytes]) -> None:
    """Fail if the library ignored a type that it infers differently, and with it the strides."""
    for warning in warnings:
        if b"is annotated as" in warning:
            raise ModelError(warning.decode(errors="replace"))


def check_choices(target: str, choices: Choices) -> None:
    """Raise the error of a wrong option, which shows on any graph."""
    graph = Graph()
    graph.outputs = [graph.add_value(fp.VALUE_INPUT, "f32[1]")]
    run(Question.of(graph, target, choices).plan, quiet=True)


def make_plan(
    lowering: Lowering,
    symbols: Symbols,
    target: str,
    choices: Choices,
    *,
    generates: bool,
    report_format: int | None,
) -> Outcome:
    """Plan at the sizes that were traced. A compiler that fails is a DependencyError."""
    used = set(re.findall(rb"\w+", b" ".join(value.type for value in lowering.graph.values)))
    dims = {name: size for name, size in symbols.examples.items() if name.encode() in used}
    question = Question.of(lowering.graph, target, choices | {"dims": dims})

    def work(scope: Scope) -> Outcome:
        plan = replace(question, flags=generates * fp.PLAN_GENERATE).plan(scope)
        _check_shapes(scope.warnings)
        described, fusions, members = _fusions_of(plan), [], set()
        library = _load_kernels(scope, plan) if any(fusion.kernel for fusion in described) else None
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
