"""Sends cases through the real planner, as separate parts of one graph."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from bench.decisions.cases import Case, DataError, pattern_model
from bench.planning.measure import TOOL

Json = dict[str, Any]


@dataclass(frozen=True)
class Estimate:
    """What the planner makes of a whole pattern as one candidate. Times are in microseconds."""

    parts_us: float
    fused_us: float
    chosen: bool
    candidate: Json

    @property
    def fuses(self) -> bool:
        """Whether the candidate beats its nodes run one by one."""
        return self.fused_us < self.parts_us


def _owner(name: str) -> tuple[int, str]:
    """Split a name of the joint graph into its case's index and the pattern's own name."""
    index, _, own = name.partition("/")
    return int(index), own


def _whole(case: Case, candidates: Sequence[tuple[Json, bool]]) -> Estimate:
    timed = {name for name, us in case.node_us.items() if us > 0}
    whole = [
        (candidate, chosen)
        for candidate, chosen in candidates
        if "parts" in candidate and timed <= {_owner(name)[1] for name in candidate["names"]}
    ]
    if not whole:
        raise DataError(f"no candidate holds all of {case}; the target may lack its kernel")
    best, _ = min(whole, key=lambda one: (one[0]["kind"] == "generic", -len(one[0]["nodes"])))
    times = (best[side]["time_ns"] / 1e3 for side in ("parts", "fused"))
    return Estimate(next(times), next(times), any(chosen for _, chosen in whole), best)


class Planner:
    """Runs the tool, on files that it keeps in `directory`."""

    def __init__(self, patterns: Mapping[str, str], directory: Path, tool: Path = TOOL) -> None:
        self.directory = directory
        self._patterns = patterns
        self._tool = tool

    def run(self, *words: str | Path) -> str:
        """Return the tool's output."""
        result = subprocess.run([self._tool, *words], capture_output=True, text=True, check=False)
        if result.returncode:
            raise DataError(result.stderr.strip())
        return result.stdout

    def target(self, name_or_path: str | Path) -> Json:
        """Return a target's JSON."""
        return dict(json.loads(self.run("targets", name_or_path)))

    def save(self, name: str, document: Json) -> Path:
        """Write a target or a profile, over the one of that name before."""
        path = self.directory / f"{name}.json"
        path.write_text(json.dumps(document))
        return path

    def save_model(self, cases: Sequence[Case]) -> Path:
        """Write one model that holds the cases side by side, over the one before."""
        joint = pattern_model("cases () => () {}", "f32")
        for index, case in enumerate(cases):
            model = pattern_model(self._patterns[case.pattern], case.dtype, case.dims)
            joint.graph.MergeFrom(onnx.compose.add_prefix_graph(model.graph, f"{index}/"))
        path = self.directory / "cases.onnx"
        onnx.save(joint, path)
        return path

    def _report(self, command: str, cases: Sequence[Case], *options: str | Path) -> Json:
        model = self.save_model(cases)
        return dict(json.loads(self.run(command, model, "--format=json", *options)))

    def node_costs(self, cases: Sequence[Case], *options: str | Path) -> list[dict[str, Json]]:
        """Return each case's nodes as `cost` reports them, by the names of their outputs."""
        nodes: list[dict[str, Json]] = [{} for _ in cases]
        for node in self._report("cost", cases, *options)["nodes"]:
            index, name = _owner(node["outputs"][0]["name"])
            nodes[index][name] = node
        return nodes

    def estimates(self, cases: Sequence[Case], *options: str | Path) -> list[Estimate]:
        """Plan the cases, and read for each the candidate that holds all of its timed nodes."""
        plan = self._report("plan", cases, "--candidates", *options)
        candidates = defaultdict(list)
        for verdict in ("fusions", "rejected"):
            for candidate in plan[verdict]:
                index, _ = _owner(candidate["names"][0])
                candidates[index].append((candidate, verdict == "fusions"))
        return [_whole(case, candidates[index]) for index, case in enumerate(cases)]
