"""Times short pieces of work on a machine that is doing other things too."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

MIN_SAMPLES = 5  # What a profile's cell needs.
BEST_OF = 3
ROUNDS = MIN_SAMPLES * BEST_OF
# Work that is shorter than this is repeated within one call, to rise above the call's own cost.
SHORT_NS, MAX_REPEATS = 100_000, 32
# Work that is longer than this warms the caches by itself.
LONG_NS = 2_000_000
SHORTEST_NS = 10.0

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


@dataclass
class Timer:
    """One piece of work, which `timed` runs `repeats` times in a call that takes `overhead_ns`."""

    timed: Callable[[], float]
    repeats: int = 1
    overhead_ns: float = 0
    runs: list[float] = field(default_factory=list)

    def run(self) -> None:
        """Time it once more."""
        if not self.runs or self.runs[-1] * self.repeats < LONG_NS:
            self.timed()
        self.runs.append(max((self.timed() - self.overhead_ns) / self.repeats, SHORTEST_NS))

    def samples(self) -> list[float]:
        """Return the best of each few runs that lie far apart, since noise only ever adds time."""
        count = min(len(self.runs), max(MIN_SAMPLES, len(self.runs) // BEST_OF))
        return [min(self.runs[first::count]) for first in range(count)]


def interleave(timers: Sequence[Timer], rounds: int = ROUNDS) -> None:
    """Run the timers in turn, so that a slow spell falls on them all."""
    for _ in range(rounds):
        for timer in timers:
            timer.run()


def least_ns(timed: Callable[[], float]) -> float:
    """Return the cost of a call that does nothing."""
    return min(timed() for _ in range(500))
