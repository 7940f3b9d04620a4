"""How near a plan's speed-up is to the measured one, on architectures that no fit saw."""

import functools
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import fuseplan
from bench.decisions import unseen
from bench.kernels.sessions import load, options_for
from bench.timing import interleave
from bench.zoo.inputs import Inputs

STATIC, GENERAL, OWN = "no calibration", "calibrated", "calibrated on the model"
# The most that the error may be, on average and at worst.
GOALS = {STATIC: (0.05, 0.12), GENERAL: (0.03, 0.08), OWN: (0.03, 0.08)}
LEAST_ROUNDS, RACE_SECONDS, OWN_SECONDS = 9, 2, 3


@dataclass(frozen=True)
class Promise:
    """One model's speed-up over the runtime alone, for each way to plan it."""

    model: str
    promised: dict[str, float]
    measured: dict[str, float]

    def error(self, way: str) -> float:
        """Return how far above the measured speed-up the promised one is, as a share of it."""
        return self.promised[way] / self.measured[way] - 1


def _race(original: Path, fused: Path, inputs: Inputs) -> float:
    sessions = [load(path, options_for(1)) for path in (original, fused)]
    runs = [functools.partial(session.run, None, inputs) for session in sessions]
    for run in runs * 2:
        run()
    before, after = interleave(runs, RACE_SECONDS, LEAST_ROUNDS, time.thread_time)
    return before / after


def _hold_to(name: str, path: Path, inputs: Inputs, general: Path, directory: Path) -> Promise:
    print(f"promises: {name}", file=sys.stderr)
    shapes = {input_: array.shape for input_, array in inputs.items()}
    own, fused = directory / "own.json", directory / "fused.onnx"
    fuseplan.calibrate(path, output=own, shapes=shapes, seconds=OWN_SECONDS, kernels=True)
    promise, raced = Promise(name, {}, {}), dict[str, float]()
    for way, profile in {STATIC: None, GENERAL: general, OWN: own}.items():
        plan = fuseplan.plan(path, shapes=shapes, profile=profile)
        promise.promised[way] = plan.to_dict()["baseline"]["time_ns"] / plan.after["time_ns"]
        gist = str([fusion["nodes"] for fusion in plan.fusions])
        if gist not in raced:
            library = fused.with_suffix(".so")
            fuseplan.fuse(path, output=fused, kernels=library, shapes=shapes, profile=profile)
            raced[gist] = _race(path, fused, inputs)
        promise.measured[way] = raced[gist]
    return promise


def hold_to_all(general: Path, directory: Path) -> list[Promise]:
    """Plan, build and race each model. `general` is a calibration without a model."""
    return [_hold_to(*model, general, directory) for model in unseen.models()]


def _errors(promises: Sequence[Promise], way: str) -> tuple[float, float]:
    errors = [abs(one.error(way)) for one in promises]
    return statistics.mean(errors), max(errors)


def table(promises: Sequence[Promise]) -> str:
    """Return each promise's error as Markdown."""
    rows = [["Model", "Measured", "Promised", *map(str.capitalize, GOALS)], ["---", *["--:"] * 5]]
    for one in promises:
        speedups = (f"{side[STATIC]:.2f}×" for side in (one.measured, one.promised))
        rows.append([one.model, *speedups, *(f"{one.error(way):+.1%}" for way in GOALS)])
    for index, title in enumerate(("Mean error", "Worst")):
        rows.append([title, "", "", *(f"{_errors(promises, way)[index]:.1%}" for way in GOALS)])
    return "Promised speed-ups\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def plot(promises: Sequence[Promise], path: Path) -> None:
    """Draw promised against measured for each way, with the band that the worst error may fill."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.4 * len(GOALS), 3.6), layout="constrained")
    most = 1.1 * max(
        x for one in promises for x in [*one.measured.values(), *one.promised.values()]
    )
    ends = 0.9, most
    panels = figure.subplots(1, len(GOALS), sharex=True, sharey=True)
    for axes, (way, (_, worst)) in zip(panels, GOALS.items(), strict=True):
        band = ([end * (1 + sign * worst) for end in ends] for sign in (-1, 1))
        axes.fill_between(ends, *band, color="0.9", label=f"within {worst:.0%}")
        axes.plot(ends, ends, color="black", linewidth=0.6)
        axes.scatter(
            [one.measured[way] for one in promises], [one.promised[way] for one in promises], 14
        )
        axes.set(title=way, xlabel="measured speed-up", xlim=ends, ylim=ends)
        axes.legend(loc="upper left")
    panels[0].set(ylabel="promised speed-up")
    figure.savefig(path, dpi=90)


def misses(promises: Sequence[Promise]) -> Iterator[str]:
    """Yield the goals that are missed."""
    for way, goals in GOALS.items():
        for what, error, goal in zip(("mean", "worst"), _errors(promises, way), goals, strict=True):
            if error > goal:
                yield f"promised speed-ups, {way}: {what} error {error:.1%}, above {goal:.0%}"
