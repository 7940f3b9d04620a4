"""Fits the numbers of a target's device to measured cases.

The target given says which routines exist, what work each takes, its tiles, and which terms it
has. Their values are found afresh. A routine without measurements takes those of its relatives,
and keeps its own if they have none either.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bench.decisions.planner import Json
from bench.fit.model import Array, Model
from bench.fit.samples import Sample
from bench.fit.solver import Problem, solve

# For each term: a first guess that suits no routine in particular, and its physical bounds.
_TERMS = {
    "launch_ns": (2000, 100, 1e5),
    "block_ns": (300, 1, 1e5),
    "step_ns": (200, 0.1, 1e5),
    "run_ns": (10, 0.05, 1000),
    "miss_ns": (100, 0.1, 2000),
    "blocks_per_unit": (4, 1, 32),
    "compute_efficiency": (0.6, 0.005, 1),
    "memory_efficiency": (0.9, 0.05, 1.1),
    "unit_bytes_per_ns": (100, 1, 1e4),
    "split_ns": (2000, 10, 1e5),
    "rereads": (0.3, 0.01, 4),
    "copies": (0.3, 0.01, 8),
    "epilogue_passes": (1, 0.01, 16),
}
_CLASS_TERMS: dict[tuple[str, ...], tuple[float, float, float]] = {
    # A Winograd convolution does 2.25 times fewer FLOPs than are counted.
    ("conv", "compute_efficiency"): (0.6, 0.005, 2.25),
    # A step is two products and a softmax.
    ("attention", "step_ns"): (3000, 0.1, 1e5),
}
# Routines are fitted together as far as they agree on these fields, and then each on its own.
_KINSHIPS = (("classes", "dtypes"), ("classes", "dtypes", "ops", "max_m"), ("name",))
_PULL_TO_GUESS, _PULL_TO_RELATIVES = 0.03, 0.05
_DIGITS = 3


@dataclass(frozen=True)
class _Unknown:
    """One number, which every one of `holders` takes as its `field`."""

    holders: Sequence[Json]
    field: str
    prior: float
    least: float
    most: float

    def set(self, value: float) -> None:
        for holder in self.holders:
            holder[self.field] = value


def _rounded(value: float) -> float:
    rounded = float(f"{value:.{_DIGITS}g}")
    return int(rounded) if rounded.is_integer() else rounded


class _Fit:
    def __init__(self, model: Model, target: Json, samples: Iterable[Sample]) -> None:
        self.model = model
        self.target = target
        self.data: dict[str, tuple[Array, Array]] = {}
        by_routine = defaultdict(list)
        for sample in samples:
            by_routine[sample.routine].append(sample)
        for name, own in by_routine.items():
            # A launch that several cases share counts once.
            grids = model.grids(target, [sample.kernel for sample in own])
            distinct, which = np.unique(grids, axis=0, return_inverse=True)
            logs = np.bincount(which, np.log([sample.ns for sample in own])) / np.bincount(which)
            self.data[name] = distinct, logs

    def measured(self, routines: Iterable[Json]) -> list[Json]:
        return [routine for routine in routines if routine["name"] in self.data]

    def _errors(self, routine: Json) -> Array:
        grids, logs = self.data[routine["name"]]
        return np.asarray(np.log(self.model.times(self.target, routine, grids)) - logs)

    def find(self, unknowns: Sequence[_Unknown], routines: Sequence[Json], pull: float) -> None:
        def errors(point: Array) -> Array:
            for unknown, value in zip(unknowns, np.exp(point).tolist(), strict=True):
                unknown.set(value)
            return np.concatenate([self._errors(routine) for routine in routines])

        if unknowns and routines:
            prior, least, most = np.log([(u.prior, u.least, u.most) for u in unknowns]).T
            best = solve(Problem(errors, prior, least, most, pull))
            for unknown, value in zip(unknowns, np.exp(best).tolist(), strict=True):
                unknown.set(_rounded(value))


def _terms(target: Json, relatives: Sequence[Json], *, afresh: bool) -> list[_Unknown]:
    """List the terms that the routines share, starting from a guess or from their values."""
    unknowns = []
    for term, usual in _TERMS.items():
        holders = [routine for routine in relatives if term in routine]
        if not holders:
            continue
        guess, least, most = _CLASS_TERMS.get((*holders[0].get("classes", ()), term), usual)
        if term == "launch_ns":
            least = min(max(least, target.get("overhead_ns", 0)), most)
        unknowns.append(_Unknown(holders, term, guess if afresh else holders[0][term], least, most))
    return unknowns


def _cache_terms(target: Json) -> list[_Unknown]:
    unknowns, rate = [], target["bytes_per_ns"]
    for cache in target["device"].get("caches", []):
        size = cache["bytes"]
        unknowns += [
            _Unknown([cache], "kept_bytes", size / 2, size / 16, size * 0.99),
            _Unknown([cache], "bytes_per_ns", 2 * rate, rate, 100 * rate),
        ]
    return unknowns


def _families(routines: Iterable[Json], kinship: Sequence[str]) -> list[list[Json]]:
    families = defaultdict(list)
    for routine in routines:
        families[str([routine.get(field) for field in kinship])].append(routine)
    return list(families.values())


def fit_target(model: Model, target: Json, samples: Iterable[Sample]) -> Json:
    """Return a copy of the target that is fitted to the samples."""
    fit = _Fit(model, copy.deepcopy(target), samples)
    routines = fit.target["device"]["routines"]
    # Elementwise kernels do little but move bytes, so they show the caches best.
    streaming = fit.measured(routine for routine in routines if routine.get("classes") == ["map"])
    own = [unknown for routine in streaming for unknown in _terms(target, [routine], afresh=True)]
    fit.find(_cache_terms(fit.target) + own, streaming, _PULL_TO_GUESS)
    for level, kinship in enumerate(_KINSHIPS):
        for relatives in _families(routines, kinship):
            pull = _PULL_TO_RELATIVES if level else _PULL_TO_GUESS
            fit.find(_terms(target, relatives, afresh=not level), fit.measured(relatives), pull)
    return fit.target
