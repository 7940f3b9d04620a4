"""Fits the polynomials of backends/cpu/runtime/functions.h, and prints them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.float64]

POINTS = 4000
ROUNDS = 400


def _nodes(low: float, high: float) -> Reals:
    angles = np.pi * (np.arange(POINTS) + 0.5) / POINTS
    return np.asarray(low + (high - low) * (1 - np.cos(angles)) / 2)


def _fit(t: Reals, wanted: Reals, first: float, above: int, below: int) -> tuple[Reals, Reals]:
    """Find P and Q of those degrees, with P(0) = first and Q(0) = 1, so that P / Q is `wanted`.

    Least squares, with each point weighted again and again by its error, tends to the fit whose
    largest relative error is least.
    """
    reach = np.abs(t).max()
    powers = (t[:, None] / reach) ** np.arange(1, max(above, below) + 1)
    terms = np.hstack([powers[:, :above], -wanted[:, None] * powers[:, :below]])
    weights, divisor = np.ones_like(t), np.ones_like(t)
    for _ in range(ROUNDS):
        scale = np.sqrt(weights) / (wanted * divisor)
        found = np.linalg.lstsq(terms * scale[:, None], (wanted - first) * scale, rcond=None)[0]
        divisor = 1 + powers[:, :below] @ found[above:]
        errors = np.abs((first + powers[:, :above] @ found[:above]) / divisor / wanted - 1)
        weights *= np.sqrt(errors) + 1e-9
        weights /= weights.max()
    print(f"  relative error {errors.max():.2g}")
    found /= reach ** np.concatenate([np.arange(1, above + 1), np.arange(1, below + 1)])
    return np.append(first, found[:above]), np.append(1.0, found[above:])


def _show(*polynomials: Reals) -> None:
    for coefficients in polynomials:
        print("  " + ", ".join(f"{np.float32(c):.9g}F" for c in coefficients))


def _odd(name: str, exact: Callable[[float], float], slope: float, end: float, below: int) -> None:
    print(f"{name}(x) = x P(x²) / Q(x²), up to {end}")
    x = _nodes(0, end)
    _show(*_fit(x * x, np.vectorize(exact)(x) / x, slope, 4, below))


def main() -> None:
    """Print each function's coefficients, lowest power first."""
    print("exp(r) = P(r), within half of log 2")
    r = _nodes(-0.3467, 0.3467)
    _show(_fit(r, np.exp(r), 1, 5, 0)[0])
    _odd("tanh", math.tanh, 1, 9, 4)
    _odd("erf", math.erf, 2 / math.sqrt(math.pi), 3.9, 5)


if __name__ == "__main__":
    main()
