"""Robust least squares for a few bounded, positive unknowns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.fit.model import Array

# Errors past this (as a logarithm) count linearly, so one odd measurement cannot bend a fit.
_HUBER = 0.1
_STEP = 1e-3
_ITERATIONS = 25
_PROBES, _SPREAD, _DESCENTS = 150, 1.5, 4


@dataclass(frozen=True)
class Problem:
    """The unknowns are logarithms. `pull` draws them to `prior` where the data says little."""

    errors: Callable[[Array], Array]
    prior: Array
    least: Array
    most: Array
    pull: float

    def residuals(self, point: Array) -> Array:
        """Return numbers whose sum of squares is the loss."""
        errors = self.errors(point)
        robust = errors * np.sqrt(2 / (1 + np.sqrt(1 + (errors / _HUBER) ** 2)))
        return np.concatenate([robust, self.pull * (point - self.prior)])


def _descend(problem: Problem, point: Array) -> tuple[float, Array]:
    """Levenberg-Marquardt, with each step clipped to the bounds."""
    residuals, damping, identity = problem.residuals(point), 0.1, np.eye(len(point))
    for _ in range(_ITERATIONS):
        nudged = np.array([problem.residuals(point + _STEP * axis) for axis in identity])
        slopes = (nudged - residuals) / _STEP
        gradient, loss = slopes @ residuals, residuals @ residuals
        slopes[(point <= problem.least) & (gradient > 0)] = 0
        slopes[(point >= problem.most) & (gradient < 0)] = 0
        while damping < 1e4:
            step = np.linalg.solve(slopes @ slopes.T + damping * identity, -slopes @ residuals)
            moved = np.clip(point + step, problem.least, problem.most)
            after = problem.residuals(moved)
            if after @ after < loss:
                point, residuals, damping = moved, after, damping / 4
                break
            damping *= 4
        if residuals @ residuals > loss * (1 - 1e-3):
            break
    return float(residuals @ residuals), point


def solve(problem: Problem) -> Array:
    """Return the best of several descents: from the prior, and from the best of seeded probes."""
    offsets = np.random.default_rng(0).normal(0, _SPREAD, (_PROBES, len(problem.prior)))
    probes = list(np.clip(problem.prior + offsets, problem.least, problem.most))
    probes.sort(key=lambda point: float(np.linalg.norm(problem.residuals(point))))
    starts = [np.clip(problem.prior, problem.least, problem.most), *probes[:_DESCENTS]]
    return min((_descend(problem, point) for point in starts), key=lambda result: result[0])[1]
