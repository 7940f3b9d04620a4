"""Finds the distinct kernels of a model: its nodes, and those that its candidates would become."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ctypes import c_void_p
from dataclasses import dataclass, replace
from typing import Any

import onnx

from fuseplan import _header as fp
from fuseplan._arguments import Profiles, Sizes, Source, c_path
from fuseplan._calibrate.onnx_runtime import values_of
from fuseplan._calibrate.pieces import Arrays, Cutter, Piece
from fuseplan._calls import Scope, call, collect, run, target_facts
from fuseplan._errors import ArgumentError, IllegalFusionError, ModelError
from fuseplan._libraries import memory_file
from fuseplan._onnxruntime import Kernels
from fuseplan._plans import Question, write_options
from fuseplan._session import temporary_folder
from fuseplan._verify.runtime import GENERATED_DOMAIN

Json = dict[str, Any]
FUSED_DOMAIN = "fuseplan"


@dataclass(frozen=True)
class Kernel:
    """What to run, and the line of telemetry that its time goes into."""

    piece: Piece
    record: Json


def _record(plan: c_void_p, node: int, hardware: fp.Hardware) -> Json | None:
    """Return None for a node that is not exactly one kernel."""
    try:
        return dict(json.loads(collect("fp_plan_record", plan, node, 1.0, hardware)))
    except ModelError:
        return None


def _as_operators(target: bytes) -> bytes:
    """Return the target with its generated kernels as operators of ONNX Runtime, and no others."""
    facts = target_facts(target)
    if "microsoft" in facts.get("writes", ()):
        return target
    kernels = {
        kind: row for kind, row in facts.get("kernels", {}).items() if kind.startswith("generated_")
    }
    return json.dumps(facts | {"writes": ["standard", "microsoft"], "kernels": kernels}).encode()


class Finder:
    """Yields each kernel once, however many models have it."""

    def __init__(self, target: bytes, hardware: fp.Hardware) -> None:
        self._target = target
        self._hardware = hardware
        self._seen: set[str] = set()

    def _question(
        self, source: Source, inputs: Arrays, strategy: str, pin: Sequence[bytes] = ()
    ) -> Question:
        return Question(
            source,
            self._target,
            Sizes({}, {name: array.shape for name, array in inputs.items()}),
            fp.STRATEGIES.index(strategy),
            pins=[b",".join(pin)] if pin else [],
            bans=[],
            cache=None,
            profiles=Profiles(),
            flags=fp.PLAN_ALL_CANDIDATES,
        )

    def _is_new(self, record: Json | None) -> bool:
        count = len(self._seen)
        if record:
            self._seen.add(json.dumps(record["kernel"]))
        return len(self._seen) > count

    def _new_nodes(self, whole: Piece, source: Source) -> dict[int, Json]:
        def describe(scope: Scope) -> list[Json | None]:
            plan = self._question(source, whole.inputs, "none").plan(scope)
            return [
                _record(plan, node, self._hardware) for node in range(len(whole.model.graph.node))
            ]

        records = enumerate(run(describe, quiet=True))
        return {node: record for node, record in records if record and self._is_new(record)}

    def _candidates(self, whole: Piece, source: Source) -> list[list[int]]:
        """Return the chosen fusions, then the named ones that lost; one of each price."""

        def write(scope: Scope) -> bytes:
            plan = self._question(source, whole.inputs, "optimal").plan(scope)
            return collect("fp_plan_write", plan, fp.FORMAT_JSON)

        plan = json.loads(run(write, quiet=True))
        lost = [one for one in plan["rejected"] if "fused" in one and one["kind"] != "generic"]
        distinct: dict[str, list[int]] = {}
        for one in plan["fusions"] + lost:
            # Pieces are cut from the main graph alone.
            if max(one["nodes"]) < len(whole.model.graph.node):
                price = json.dumps([one["kind"], one["parts"], one["fused"]])
                distinct.setdefault(price, one["nodes"])
        return list(distinct.values())

    def _fused(self, parts: Piece, pin: Sequence[int]) -> Iterator[Kernel]:
        def write(scope: Scope) -> tuple[bytes, Json | None]:
            nodes = [b"#%d" % node for node in pin]
            plan = self._question(Source.of(parts.model), parts.inputs, "none", nodes).plan(scope)
            fused = scope.create("fp_plan_apply", "fp_model_free", plan)
            return collect("fp_model_write", fused, None), _record(plan, pin[-1], self._hardware)

        data, record = run(write, quiet=True)
        fused = Piece(onnx.load_model_from_string(data), parts.inputs)
        if all(node.domain != FUSED_DOMAIN for node in fused.model.graph.node):
            yield from self._of(fused, Source(data), [])
        elif record and self._is_new(record):
            yield Kernel(fused, record)

    def _of(self, whole: Piece, source: Source, groups: list[list[int]]) -> Iterator[Kernel]:
        cutter = Cutter(whole)
        nodes = self._new_nodes(whole, source)
        closed = [cutter.close(members) for members in groups]
        wanted = [*([node] for node in nodes), *closed]
        values = values_of(whole, {name for one in wanted for name in cutter.operands(one)})
        for node, record in sorted(nodes.items(), key=lambda item: -_effort(item[1])):
            if values.keys() >= {*cutter.operands([node])}:
                yield Kernel(cutter.cut([node], values), record)
        for members, group in zip(groups, closed, strict=True):
            # Out of its surroundings, a candidate may lack what proved it legal, or fold away.
            with suppress(ArgumentError, IllegalFusionError, ModelError):
                if values.keys() >= {*cutter.operands(group)}:
                    pin = [group.index(member) for member in members]
                    yield from self._fused(cutter.cut(group, values), pin)

    def generated(self, whole: Piece, source: Source) -> Iterator[Kernel]:
        """Yield the plan's generated kernels, which are compiled as one library."""
        question = self._question(source, whole.inputs, "optimal")
        question = replace(question, target=_as_operators(self._target), flags=fp.PLAN_GENERATE)
        nodes, records = whole.model.graph.node, dict[str, Json]()

        def write(scope: Scope) -> bytes | None:
            plan = question.plan(scope)
            for fusion in json.loads(collect("fp_plan_write", plan, fp.FORMAT_JSON))["fusions"]:
                if fusion.get("generated") and max(fusion["nodes"]) < len(nodes):
                    record = _record(plan, fusion["nodes"][-1], self._hardware)
                    if record and self._is_new(record):
                        records.update(
                            {name: record for n in fusion["nodes"] for name in nodes[n].output}
                        )
            if not records:
                return None
            fused = scope.create("fp_plan_apply", "fp_model_free", plan)
            call("fp_model_save", fused, write_options(scope, None), c_path(path))
            return collect("fp_kernels_write", scope.compile(plan))

        with temporary_folder() as folder:
            path = folder / "fused.onnx"
            if (code := run(write, quiet=True)) is None:
                return
            library = Kernels("the generated library", memory_file(code))
            fused = Piece(
                onnx.load(path, load_external_data=False), whole.inputs, str(folder), library
            )
            cutter = Cutter(fused)
            calls = {
                index: records[node.output[0]]
                for index, node in enumerate(cutter.nodes)
                if node.domain.startswith(GENERATED_DOMAIN) and node.output[0] in records
            }
            values = values_of(fused, {name for n in calls for name in cutter.operands([n])})
        for index, record in calls.items():
            if values.keys() >= {*cutter.operands([index])}:
                yield Kernel(cutter.cut([index], values), record)

    def kernels(self, whole: Piece, source: Source) -> Iterator[Kernel]:
        """Yield the nodes, the costliest first, and then the fused kernels."""
        return self._of(whole, source, self._candidates(whole, source))


def _effort(record: Json) -> int:
    return int(record["kernel"].get("flops", 0) + 10 * record["kernel"].get("bytes", 0))
