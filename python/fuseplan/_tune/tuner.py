"""The steps of a tuning: plan, time each fusion, plan again, verify, race and save."""

import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from fuseplan import _header as fp
from fuseplan._arguments import Sizes, Source, StrPath, c_node
from fuseplan._errors import ModelError
from fuseplan._plans import Question
from fuseplan._session import temporary_folder
from fuseplan._tune.builds import Build, build, fusions_of, save
from fuseplan._tune.duels import Duel, fight
from fuseplan._tune.race import Outcome, race, shares_by_op
from fuseplan._tune.report import Tuning
from fuseplan._verify.report import parting_line
from fuseplan._verify.runtime import Session, Subject, generated_domains, seed_alike
from fuseplan._verify.trials import Search, compare_models, given_inputs

# How the time is shared out: each fusion alone, the builds against each other, the final race.
DUELS, HEATS, FINAL = 0.25, 0.3, 0.45
FINAL_LOADS = 2

Json = dict[str, Any]


def _describe_duel(duel: Duel, chosen: Build | None) -> Json:
    first, outcome = duel.fusions[0], duel.outcome
    before_ns = statistics.median(outcome.reference_ns) if outcome else 0
    return {
        "kind": first["kind"],
        "count": len(duel.fusions),
        "first": first["names"][-1],
        "nodes": [node for fusion in duel.fusions for node in fusion["nodes"]],
        "speedup": outcome and outcome.speedup,
        "before_ns": outcome and round(before_ns),
        "after_ns": outcome and round(before_ns / outcome.speedup),
        "kept": chosen is not None and _gist([first])[0] in _gist(chosen.fusions),
    }


def _gist(fusions: list[Json]) -> list[object]:
    return [(fusion["kind"], fusion["nodes"], fusion.get("generated")) for fusion in fusions]


class Tuner:
    """One tuning of one model."""

    def __init__(
        self,
        source: Source,
        inputs: Mapping[str, object] | StrPath | None,
        sizes: Sizes,
        threads: int,
        say: Callable[[str], object],
    ) -> None:
        self._given, self._sizes, self._threads, self._say = (
            given_inputs(inputs),
            sizes,
            threads,
            say,
        )
        self._original = Subject(source, "A")
        self._original.name = source.name or "the model"
        if generated_domains(self._original):
            raise ModelError(f"{self._original.name}: it has generated kernels; tune its original")
        say("finding inputs")
        self._trial = Search(self._original, Session(self._original), self._given, sizes).typical()
        required = {value.name for value in self._original.inputs}
        self._shapes = {
            name: value.shape
            for name, value in self._trial.inputs.items()
            if name in required and isinstance(value, np.ndarray)
        }
        question = Question.of(source.data or source.path(), "ort", {"shapes": self._shapes})
        self._question = replace(question, flags=fp.PLAN_GENERATE)

    def _builds(self, folder: Path, seconds: float) -> tuple[list[Build], list[Duel]]:
        """Build the plan, the plan without the fusions that lose, and one without kernels.

        A fusion can win alone and still keep the runtime from a better one, so all are raced.
        """
        builds: list[Build] = []

        def add(question: Question, words: str) -> None:
            fusions = fusions_of(question, quiet=bool(builds))
            if fusions and all(_gist(fusions) != _gist(other.fusions) for other in builds):
                self._say(f"building {words}: {len(fusions)} fusions")
                builds.append(build(question, fusions, folder / f"{len(builds)}.onnx"))
                seed_alike(self._original, builds[-1].subject, 0)

        add(self._question, "the plan")
        if not builds:
            return [], []
        inputs = self._trial.inputs
        duels = fight(self._original, builds[0], inputs, self._threads, seconds, self._say)
        lost = [fusion for duel in duels if duel.is_lost for fusion in duel.fusions]
        bans = [c_node(node) for fusion in lost for node in fusion["nodes"]]
        add(replace(self._question, bans=bans), "the plan without the fusions that lose")
        add(replace(self._question, flags=0), "the plan of the runtime's own operators")
        return builds, duels

    def _entrants(self, *subjects: Subject) -> list[tuple[Subject, Mapping[str, object]]]:
        return [(subject, self._trial.inputs) for subject in subjects]

    def _fastest(self, builds: list[Build], seconds: float) -> Build:
        self._say(f"racing {len(builds)} builds")
        others = race(self._entrants(*(each.subject for each in builds)), self._threads, seconds)
        speedups = [1, *(outcome.speedup for outcome in others)]
        return builds[speedups.index(max(speedups))]

    def _verify(self, fused: Build) -> Json:
        self._say("verifying")
        subjects = self._original, fused.subject
        found = compare_models(*subjects, self._given, self._sizes, runs=0, also=self._trial)
        if not found["match"]:
            where = parting_line(found["parting"]) if found["parting"] else f"{found['notes'][-1]}."
            raise ModelError(
                f"{self._original.name}: the fused model gives other results, so nothing was "
                f"written. {where}"
            )
        return found

    def _ops(self, fused: Build | None, outcome: Outcome, folder: Path) -> list[Json]:
        """Share out the measured times by what the runtime's profiler saw."""
        self._say("profiling")
        before_ns = statistics.median(outcome.reference_ns)
        sides = {"before": (self._original, before_ns)}
        sides |= {"after": (fused.subject, before_ns / outcome.speedup)} if fused else {}
        rows: dict[str, Json] = {}
        for side, (subject, total_ns) in sides.items():
            shares = shares_by_op(subject, self._trial.inputs, self._threads, folder)
            for op, (count, share) in shares.items():
                row = rows.setdefault(op, {"op": op, "before": None, "after": None})
                row[side] = {"kernels": count, "ns": round(share * total_ns)}
        for row in () if fused else rows.values():
            row["after"] = row["before"]
        return sorted(
            rows.values(), key=lambda row: -max(row[side]["ns"] for side in sides if row[side])
        )

    def run(self, seconds: float, output: Path, library: Path) -> Tuning:
        """Find the fastest build, and save it, or else the original."""
        with temporary_folder() as folder:
            builds, duels = self._builds(folder, DUELS * seconds)
            if len(builds) > 1:
                builds = [self._fastest(builds, HEATS * seconds)]
            verification = self._verify(builds[0]) if builds else None
            if builds:
                # Anew, since the winner of the heats owes some of its lead to luck.
                self._say("racing the result against the original")
                pair = self._entrants(self._original, builds[0].subject)
                (outcome,) = race(
                    pair, self._threads, FINAL * seconds, loads=FINAL_LOADS, decides=True
                )
            else:
                alone = self._entrants(self._original, self._original)
                (outcome,) = race(alone, self._threads, 0)
            chosen = builds[0] if builds and outcome.is_faster else None
            ops = self._ops(chosen, outcome, folder)
        question = chosen.question if chosen else self._question
        self._say(f"writing {output}")
        save(question, output, library, is_fused=chosen is not None)

        before_ns = statistics.median(outcome.reference_ns)
        document = {
            "format": "fuseplan.tune",
            "version": 1,
            "model": self._original.name,
            "output": str(output),
            "kernels": str(library),
            "needs_kernels": bool(chosen and chosen.subject.served),
            "fusions": dict(Counter(fusion["kind"] for fusion in chosen.fusions) if chosen else {}),
            "speedup": outcome.speedup if chosen else 1.0,
            "match": True,
            "runtime": f"ONNX Runtime {onnxruntime.__version__}",
            "threads": self._threads,
            "shapes": self._shapes,
            "before_ns": round(before_ns),
            "after_ns": round(before_ns / outcome.speedup if chosen else before_ns),
            "race": {
                "speedup": outcome.speedup,
                "speedup_range": outcome.speedup_range,
                "runs": len(outcome.own_ns),
            }
            if builds
            else None,
            "candidates": [_describe_duel(duel, chosen) for duel in duels],
            "ops": ops,
            "verification": verification,
        }
        return Tuning(document, question)
