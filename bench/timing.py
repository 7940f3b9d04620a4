"""Times things against one another, on a noisy machine."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence


def _orders(count: int) -> Iterator[list[int]]:
    """Yield the order of each round: every rotation of one shuffle, then of the next.

    Rotation alone would give a run the same predecessor throughout. After one that leaves the
    caches cold and the workers asleep, a small kernel takes up to half as long again.
    """
    shuffler = random.Random(0)
    while True:
        order = shuffler.sample(range(count), count)
        yield from (order[first:] + order[:first] for first in range(count))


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
    orders = _orders(len(runs))
    end = time.monotonic() + seconds
    while len(times[0]) < least_rounds or time.monotonic() < end:
        for index in next(orders):
            start = clock()
            runs[index]()
            times[index].append(clock() - start)
    return [
        min(times[0]) * statistics.median(b / a for a, b in zip(times[0], own, strict=True))
        for own in times
    ]
