"""Times things against one another, on a noisy machine."""

import statistics
import time
from collections.abc import Callable, Sequence


def interleave(
    runs: Sequence[Callable[[], object]],
    seconds: float,
    least_rounds: int,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Call each in turn for this long, and return each one's time in seconds.

    The first one's is its least. Each other's is that times the median ratio within a round, so a
    busy spell on the machine slows both sides of a ratio.
    """
    times: list[list[float]] = [[] for _ in runs]
    order = list(range(len(runs)))
    end = time.monotonic() + seconds
    while len(times[0]) < least_rounds or time.monotonic() < end:
        for index in order:
            start = clock()
            runs[index]()
            times[index].append(clock() - start)
        order = order[1:] + order[:1]
    return [
        min(times[0]) * statistics.median(b / a for a, b in zip(times[0], own, strict=True))
        for own in times
    ]
