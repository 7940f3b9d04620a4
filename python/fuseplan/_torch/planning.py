"""Asks the library for a plan, and loads what it takes to run that."""

import ctypes
import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from torch import fx

from fuseplan import _header as fp
from fuseplan._arguments import StrPath
from fuseplan._calls import Scope, call, collect, run
from fuseplan._errors import ModelError
from fuseplan._graph import Graph
from fuseplan._plans import Choices, Question
from fuseplan._torch import fused_operators
from fuseplan._torch.device import Device, Kernel, read_target
from fuseplan._torch.lower import Lowering
from fuseplan._torch.nodes import fake
from fuseplan._torch.prepare import Prepared
from fuseplan._torch.residuals import seems_dead
from fuseplan._torch.steps import Fused, Steps, View

T = TypeVar("T")


def runnable(target: StrPath | None, device: Device) -> tuple[str, bool]:
    """Leave a target only PyTorch's kernels and generated ones, and say if it has the latter."""
    given = device.default_target() if target is None else read_target(target)
    own, kernels = read_target("torch"), given.get("kernels", {})
    generated = {kind for kind in kernels if kind.startswith("generated_") and device.generator}
    kinds = {kind.removeprefix("generated_") for kind in generated}
    operators = device.operators(set(own["kernels"]), kinds)
    given["kernels"] = {k: v for k, v in kernels.items() if k in operators | generated}
    given |= {name: own[name] for name in ("writes", "free_ops")}
    return json.dumps(given | {"generator": device.generator or "cpu"}), bool(generated)


def _summary_of(plan: ctypes.c_void_p) -> fp.PlanSummary:
    call("fp_plan_get_summary", plan, summary := fp.PlanSummary(size=ctypes.sizeof(fp.PlanSummary)))
    return summary


def _fusions_of(plan: ctypes.c_void_p) -> list[fp.Fusion]:
    summary = _summary_of(plan)
    if summary.overruled_types:  # Their strides are lost with them.
        raise ModelError("the planner infers other types than PyTorch has traced")
    fusions = [fp.Fusion(size=ctypes.sizeof(fp.Fusion)) for _ in range(summary.fusion_count)]
    for index, fusion in enumerate(fusions):
        call("fp_plan_get_fusion", plan, index, fusion)
    return fusions


def _as_kernel(fusion: fp.Fusion, kernel: Kernel, nodes: dict[int, fx.Node]) -> Fused:
    return Fused(
        kernel.function,
        [nodes[value] for value in fusion.operands[: fusion.operand_count]],
        [nodes[value] for value in fusion.results[: fusion.result_count]],
        [name.decode() for name in fusion.symbols[: fusion.symbol_count]],
        kernel.workspace,
        fusion.overwritable[: fusion.result_count],
    )


def _view(view: fp.StridedView) -> View:
    lists = (sizes[: view.rank] for sizes in (view.dims, view.strides) if sizes)
    return View(*(f"[{b', '.join(sizes).decode()}]" for sizes in lists))


def _value(param: fp.Param) -> Any:
    if param.word is not None:
        return param.word.decode()
    numbers = (param.integers or param.floats)[: param.count]
    return numbers if param.is_list else numbers[0]


def _as_operator(fusion: fp.Fusion, nodes: dict[int, fx.Node]) -> Fused | None:
    count = fusion.op_operand_count
    values = fusion.op_operands[:count]
    if not fusion.op or not all(value in nodes or value == fp.NO_VALUE for value in values):
        return None
    slots = [nodes.get(value) for value in values]
    seen = fusion.op_strided_views[: count + 1] if fusion.op_strided_views else [None] * (count + 1)
    params = {
        each.name.decode(): _value(each) for each in fusion.op_params[: fusion.op_param_count]
    }
    operands = [fake(node) if node else None for node in slots]
    function = fused_operators.find(fusion.op.decode(), params, operands)
    result = nodes[fusion.results[0]]
    views = [_view(v[0]) if v else None for n, v in zip([*slots, result], seen, strict=True) if n]
    if fusion.op == b"fused_linear":  # Its result may be a reshape of the product.
        views[-1] = views[-1] or View("None")
    given = [node for node in slots if node]
    residual = (
        given[-1] if fused_operators.can_accumulate(fusion.op.decode(), params, operands) else None
    )
    return function and Fused(function, given, [result], views=views, residual=residual)


def _steps_of(
    plan: ctypes.c_void_p,
    fusions: list[fp.Fusion],
    find_kernel: Callable[[int, str], Kernel] | None,
    lowering: Lowering,
    steps: Steps,
) -> None:
    nodes, count = lowering.node_of_value, ctypes.c_size_t()
    total = _summary_of(plan).after
    steps.peak_bytes = total.peak_bytes
    steps.planned_ns, steps.launching_ns = total.time_ns, total.estimate.overhead_ns
    call("fp_plan_count_steps", plan, count)
    for index in range(count.value):
        call("fp_plan_get_step", plan, index, step := fp.Step(size=ctypes.sizeof(fp.Step)))
        if step.fusion == fp.NO_FUSION:
            op = lowering.graph.ops[step.node]
            pairs = zip(
                op.operands[: op.operand_count], step.operands[: op.operand_count], strict=True
            )
            steps.stand_ins |= {nodes[own]: nodes[other] for own, other in pairs if own != other}
            steps.add(lowering.node_of_op[step.node])
            continue
        fusion = fusions[step.fusion]
        fused = (
            _as_kernel(fusion, find_kernel(step.fusion, fusion.kernel.decode()), nodes)
            if find_kernel and fusion.kernel
            else _as_operator(fusion, nodes)
        )
        assert fused
        steps.add(fused)
    steps.add(steps.graph.output_node())


def check_choices(target: str, choices: Choices) -> None:
    """Raise the error of a wrong option, which shows on any graph."""
    graph = Graph()
    graph.outputs = [graph.add_value(fp.VALUE_INPUT, "f32[1]")]
    run(Question.of(graph, target, choices).plan, quiet=True)


def _with_plan(
    prepared: Prepared,
    target: str,
    choices: Choices,
    generates: bool,
    use: Callable[[Scope, ctypes.c_void_p, list[fp.Fusion], Lowering], T],
) -> T:
    """Plan at the sizes that were traced, until no expanded operator is left unfused."""
    flags = fp.PLAN_RECOMPUTE | generates * fp.PLAN_GENERATE

    def work(scope: Scope) -> tuple[T] | set[fx.Node]:
        def can_run(_context: int, address: int) -> bool:
            fusion = fp.Fusion.from_address(address)
            fused = _as_operator(fusion, lowering.node_of_value)
            if fused and fusion.kind == b"matmul_residual":
                return prepared.device.takes_residual(
                    fake(fused.results[0]).dtype, is_dead=seems_dead(fused)
                )
            return bool(fused)

        asking = fp.FusionFilter(can_run)
        plan = replace(question, flags=flags).plan(scope, can_run=asking)
        fusions = _fusions_of(plan)
        members = {lowering.node_of_op[op] for f in fusions for op in f.nodes[: f.node_count]}
        if any(members.isdisjoint(each.parts) for each in prepared.expansions):
            return members
        return (use(scope, plan, fusions, lowering),)

    while True:
        lowering = prepared.lower()
        question = Question.of(lowering.graph, target, choices | {"dims": lowering.sizes})
        if not isinstance(outcome := run(work, quiet=True), set):
            return outcome[0]
        prepared.restore_unless_fused(outcome)


def estimate(prepared: Prepared, target: str, choices: Choices, *, generates: bool) -> fp.Totals:
    """Return the plan's totals, and compile nothing."""
    totals: fp.Totals = _with_plan(
        prepared, target, choices, generates, lambda _, plan, *__: _summary_of(plan).after
    )
    return totals


def make_plan(
    prepared: Prepared, target: str, choices: Choices, *, generates: bool, report_format: int | None
) -> tuple[Steps, bytes | None]:
    """Plan, compile and report. A failing compiler is a DependencyError."""

    def load(
        scope: Scope, plan: ctypes.c_void_p, fusions: list[fp.Fusion], lowering: Lowering
    ) -> tuple[Steps, bytes | None]:
        steps = Steps(prepared.graph, prepared.symbols, prepared.updates)
        has_kernels = any(fusion.kernel for fusion in fusions)
        find_kernel = prepared.device.load(scope, plan) if has_kernels else None
        _steps_of(plan, fusions, find_kernel, lowering, steps)
        if report_format is None:
            return steps, None
        return steps, collect("fp_plan_write", plan, report_format)

    return _with_plan(prepared, target, choices, generates, load)
