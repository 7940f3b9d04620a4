"""Times short pieces of work on a machine that is doing other things too."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

MIN_SAMPLES = 5  # What a profile's cell needs.
BEST_OF = 3
ROUNDS = MIN_SAMPLES * BEST_OF
# Work that is shorter than this is repeated within one call, to rise above the call's own cost.
SHORT_NS, MAX_REPEATS = 100_000, 32
# Work that is longer than this warms the caches by itself.
LONG_NS = 2_000_000
SHORTEST_NS = 10.0
# The share of a gauge's readings that are as fast as the machine at ease, or faster.
EASY_SHARE = 0.1

Clock = Callable[[], int]


def clock_for(threads: int) -> Clock:
    """Return a clock; that of one thread stands still while other programs have the core."""
    return time.thread_time_ns if threads == 1 else time.perf_counter_ns


def repeats_for(flops: int, size: int) -> int:
    """Guess how often a kernel of so many FLOPs and bytes should run in one call."""
    return max(1, min(MAX_REPEATS, int(SHORT_NS / (500 + max(flops / 100, size / 30)))))


def stopwatch(call: Callable[[], object], clock: Clock) -> Callable[[], float]:
    """Return a function that makes the call, and returns its nanoseconds."""

    def timed() -> float:
        start = clock()
        call()
        return clock() - start

    return timed


class Gauge:
    """Tells how fast the core is just now, by the time of one fixed piece of work.

    Another thread on the same core halves its speed for seconds on end, and no clock shows that.
    """

    def __init__(self, clock: Clock) -> None:
        values, results = np.ones((2, 2048), np.float32)
        self._timed = stopwatch(lambda: (np.tanh(values, results), sum(range(400))), clock)
        self._readings: list[float] = []

    def read(self) -> float:
        """Return the nanoseconds of the work, once it is back in the caches."""
        self._timed()
        self._readings.append(max(self._timed(), SHORTEST_NS))
        return self._readings[-1]

    def at_ease(self) -> float:
        """Return what it reads when nothing disturbs it, as far as it has seen."""
        return float(np.quantile(self._readings or [1.0], EASY_SHARE))


@dataclass
class Runs:
    """The times of one piece of work, each with what a gauge read at that moment."""

    taken: list[tuple[float, float]] = field(default_factory=list)

    def samples(self, at_ease: float) -> list[float]:
        """Return the best of each few runs that lie far apart, scaled to the machine at ease."""
        count = min(len(self.taken), max(MIN_SAMPLES, len(self.taken) // BEST_OF))
        best = (min(self.taken[first::count]) for first in range(count))
        return [ns * at_ease / reading for ns, reading in best]


@dataclass
class Timer:
    """One piece of work, which `timed` runs `repeats` times in a call that takes `overhead_ns`.

    It finds the caches warm, unless `evict` empties them.
    """

    timed: Callable[[], float]
    gauge: Gauge | None
    repeats: int = 1
    overhead_ns: float = 0
    evict: Callable[[], object] | None = None
    runs: Runs = field(default_factory=Runs)

    def _read(self) -> float:
        return self.gauge.read() if self.gauge else 1.0

    def run(self) -> None:
        """Time it once more."""
        before = self._read()
        if self.evict:
            self.evict()
        elif not self.runs.taken or self.runs.taken[-1][0] * self.repeats < LONG_NS:
            self.timed()
        ns = max((self.timed() - self.overhead_ns) / self.repeats, SHORTEST_NS)
        self.runs.taken.append((ns, min(before, self._read())))


def interleave(timers: Sequence[Timer], rounds: int = ROUNDS) -> None:
    """Run the timers in turn, so that a slow spell falls on them all."""
    for _ in range(rounds):
        for timer in timers:
            timer.run()


def least_ns(timed: Callable[[], float]) -> float:
    """Return the cost of a call that does nothing."""
    return min(timed() for _ in range(500))
