"""How near a calibrated plan's time is to the time that a real model takes in ONNX Runtime."""

import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import fuseplan
from bench import zoo
from bench.ort_timing import session

TARGET = "ort"
PLAIN, GENERAL, OWN = "plain formula", "calibrated", "calibrated on the model"
LEAST_RUNS, RUN_SECONDS, OWN_SECONDS = 5, 1.5, 3
MOST_MEDIAN_ERROR = 0.2


@dataclass(frozen=True)
class Prediction:
    """One model's time, as measured and as predicted in each way. All are in milliseconds."""

    model: str
    measured_ms: float
    predicted_ms: dict[str, float]

    def error(self, way: str) -> float:
        """Return how far above the measured time a prediction is, as a share of it."""
        return self.predicted_ms[way] / self.measured_ms - 1


def _best_ms(model: Path, entry: zoo.Entry) -> float:
    """Return the least time, since a profile too is of the machine at ease."""
    loaded, inputs = session(model), entry.inputs()
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < RUN_SECONDS:
        start = time.thread_time()
        loaded.run(None, inputs)
        times.append(time.thread_time() - start)
    return 1e3 * min(times)


def predict(entry: zoo.Entry, general: Path, directory: Path) -> Prediction:
    """Fuse a model under the `general` profile and run it, and calibrate it on its own too."""
    print(f"zoo: {entry.name}", file=sys.stderr)
    path, dims = entry.path(), entry.dims()
    fused, own = directory / "fused.onnx", directory / "own.json"
    fuseplan.fuse(path, TARGET, output=fused, dims=dims, profile=general)
    fuseplan.calibrate(path, TARGET, output=own, dims=dims, seconds=OWN_SECONDS)
    predicted = {
        way: fuseplan.plan(path, TARGET, dims=dims, profile=profile).after["time_ns"] / 1e6
        for way, profile in {PLAIN: None, GENERAL: general, OWN: own}.items()
    }
    return Prediction(entry.name, _best_ms(fused, entry), predicted)


def predict_all(general: Path, directory: Path) -> list[Prediction]:
    """Predict and run every full-size model."""
    return [predict(entry, general, directory) for entry in zoo.entries("full")]


def _median_error(predictions: Sequence[Prediction], way: str) -> float:
    return statistics.median(abs(one.error(way)) for one in predictions)


def table(predictions: Sequence[Prediction]) -> str:
    """Return each prediction's error as Markdown."""
    ways = PLAIN, GENERAL, OWN
    rows = [["Model", "Measured, ms", *map(str.capitalize, ways)], ["---", *["--:"] * 4]]
    rows += [
        [one.model, f"{one.measured_ms:.1f}", *(f"{one.error(way):+.0%}" for way in ways)]
        for one in predictions
    ]
    rows.append(["Median error", "", *(f"{_median_error(predictions, way):.1%}" for way in ways)])
    return "The zoo's predicted times\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def misses(predictions: Sequence[Prediction]) -> Iterator[str]:
    """Yield the goals that the calibrations miss."""
    for way in (GENERAL, OWN):
        if (error := _median_error(predictions, way)) > MOST_MEDIAN_ERROR:
            yield f"the zoo, {way}: the median error is {error:.1%}, above {MOST_MEDIAN_ERROR:.0%}"
