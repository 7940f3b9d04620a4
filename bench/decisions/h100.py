"""The H100's measured cases, each predicted from other shapes alone."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from pathlib import Path

from bench.decisions.cases import (
    H100_CASES,
    Case,
    extreme_cases,
    random_folds,
    read_cases,
    read_patterns,
)
from bench.decisions.planner import Estimate, Json, Planner
from bench.decisions.study import Study
from bench.fit.model import Model
from bench.fit.samples import Sample, case_samples
from bench.fit.terms import fit_target

FOLDS = 5
EXTREMES_AT_EACH_END = 3
FITTED = "fitted target"
MOST_MEAN_REGRET, MOST_REGRET, MOST_MEDIAN_ERROR = 0.01, 1.0, 0.1

_HARDWARE = {"device": "NVIDIA H100 80GB HBM3"}
# Each time is a median of 21 runs, and a profile's cell needs this many.
_RUNS = 5


def write_profile(planner: Planner, target: Json, samples: Sequence[Sample]) -> Path:
    """Import measured launches as the telemetry that `calibrate` would have recorded."""
    header = {
        "format": "fuseplan.telemetry",
        "version": 1,
        "hardware": _HARDWARE,
        "backend": target["name"],
    }
    lines = (json.dumps(header | {"kernel": one.kernel, "ns": one.ns}) + "\n" for one in samples)
    telemetry = planner.directory / "telemetry.jsonl"
    telemetry.write_text("".join(line * _RUNS for line in lines))
    return planner.save("profile", json.loads(planner.run("profile", "import", telemetry)))


class _Trials:
    def __init__(self, cases: Sequence[Case], planner: Planner) -> None:
        self._cases = cases
        self._planner = planner
        self._target = planner.target("h100")
        self._model = Model(planner.directory)
        self._samples = case_samples(planner, self._target, cases)

    def _policies(self, training: Sequence[Sample]) -> dict[str, Sequence[str | Path]]:
        formula = {field: value for field, value in self._target.items() if field != "device"}
        plain = "--target", self._planner.save("plain", formula)
        fit = fit_target(self._model, self._target, training)
        fitted = "--target", self._planner.save("fitted", fit)
        profile = "--profile", write_profile(self._planner, self._target, training)
        return {
            "plain formula": plain,
            FITTED: fitted,
            "profile over the formula": (*plain, *profile),
            "profile over the fit": (*fitted, *profile),
        }

    def study(self, name: str, title: str, splits: Sequence[Sequence[bool]]) -> Study:
        """For each split, learn from the unmarked cases and predict the marked ones."""
        cases, estimates = list[Case](), defaultdict[str, list[Estimate]](list)
        for number, is_tested in enumerate(splits, 1):
            print(f"{name}: fit {number} of {len(splits)}", file=sys.stderr)
            tested = list(compress(self._cases, is_tested))
            training = chain.from_iterable(compress(self._samples, (not t for t in is_tested)))
            for policy, options in self._policies(list(training)).items():
                estimates[policy] += self._planner.estimates(tested, *options)
            cases += tested
        return Study(name, title, cases, estimates)


def studies(directory: Path) -> Iterator[Study]:
    """Yield a cross-validation, and a trial on shapes that lie outside those of the fit."""
    patterns = read_patterns()
    cases = read_cases(H100_CASES, patterns)
    trials = _Trials(cases, Planner(patterns, directory))
    folds = random_folds(cases, FOLDS)
    splits = [[own == fold for own in folds] for fold in range(FOLDS)]
    yield trials.study("h100", f"H100, {FOLDS}-fold cross-validation", splits)
    title = "H100, the smallest and largest shapes from the others"
    yield trials.study("h100-extremes", title, [extreme_cases(cases, EXTREMES_AT_EACH_END)])


def misses(study: Study) -> Iterator[str]:
    """Yield the goals that the cross-validated target misses."""
    score = study.scores()[FITTED]
    for what, value, most in (
        ("mean regret", score.mean_regret, MOST_MEAN_REGRET),
        ("worst regret", score.worst_regret, MOST_REGRET),
        ("median error", score.median_error or 0, MOST_MEDIAN_ERROR),
    ):
        if study.name == "h100" and value > most:
            yield f"{study.title}: the {what} is {value:.1%}, above {most:.0%}"
