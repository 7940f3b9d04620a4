"""Tells which of two models is faster, on a machine that is doing other things too."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

# Unless a number of runs is asked for, timing ends at whichever of these comes first.
MOST_RUNS, MOST_SECONDS = 50, 10
RISK = 0.025  # Of the true median lying beyond one end of the range.
MANY = 20  # From this many ratios on, their middle half runs no more than that risk.

Work = Callable[[], object]
Round = tuple[int, int]  # The nanoseconds of A, and of B.


def _cpu_ns(work: Work) -> int:
    # This clock stands still while other programs have the core.
    start = time.thread_time_ns()
    work()
    return max(time.thread_time_ns() - start, 1)


def measure(a: Work, b: Work, runs: int | None) -> list[Round]:
    """Run two pieces of one thread's work in turn. Neither runs twice in a row, on warm caches."""
    start = time.monotonic()
    rounds: list[Round] = []
    while len(rounds) <= (runs or MOST_RUNS):
        rounds.append((_cpu_ns(a), _cpu_ns(b)))
        after_another = (time.monotonic() - start) * (1 + 1 / len(rounds))
        if runs is None and after_another > MOST_SECONDS:
            break
    return rounds[1:] or rounds  # The first warms up, unless it is all that there was time for.


def _range(ratios: Sequence[float]) -> list[float] | None:
    """Bound the median as the sign test does, or return None if the ratios are too few.

    The range is never less than their middle half. Two loads of one model differ a little by where
    their memory lies, and enough runs would prove that a gain.
    """
    count, ordered = len(ratios), sorted(ratios)
    for beyond in range(count // 4, -1, -1):
        if count >= MANY or sum(math.comb(count, n) for n in range(beyond + 1)) <= RISK * 2**count:
            return [ordered[beyond], ordered[-1 - beyond]]
    return None


def summarise(rounds: Sequence[Round]) -> dict[str, Any]:
    """Return the report's `times`. A ratio is of one round, where a slow spell falls on both."""
    a_ns, b_ns = (round(statistics.median(side)) for side in zip(*rounds, strict=True))
    ratios = [a / b for a, b in rounds]
    return {
        "a_ns": a_ns,
        "b_ns": b_ns,
        "runs": len(rounds),
        "speedup": statistics.median(ratios),
        "speedup_range": _range(ratios),
    }
