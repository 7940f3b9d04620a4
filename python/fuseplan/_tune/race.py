"""Times models against each other, as they are deployed: with the runtime's optimisations on."""

import json
import math
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fuseplan._calibrate.timing import clock_for, stopwatch
from fuseplan._verify.runtime import Session, Subject, generated_domains

LEAST_ROUNDS, MOST_ROUNDS = 4, 2000  # For each load.
LEAST_GAIN = 1.01
DECIDING_ROUNDS = 24  # In all. Among eight, one disturbed round leaves any gain in doubt.
PROFILED_RUNS, PROFILED_SECONDS = 6, 1
CONTROL_FLOW = {"If", "Loop", "Scan"}  # A trace has their bodies' nodes too.


@dataclass(frozen=True)
class Outcome:
    """The times of a model and of its reference, round by round."""

    reference_ns: list[float]
    own_ns: list[float]

    @property
    def _ratios(self) -> list[float]:
        """A ratio is of one round, where a slow spell falls on both."""
        return sorted(a / b for a, b in zip(self.reference_ns, self.own_ns, strict=True))

    @property
    def speedup(self) -> float:
        """The median ratio."""
        return statistics.median(self._ratios)

    @property
    def speedup_range(self) -> tuple[float, float]:
        """A 95% confidence interval of the median, by the sign test."""
        ratios = self._ratios
        beyond = max(math.floor((len(ratios) - 1 - 1.96 * math.sqrt(len(ratios))) / 2), 0)
        return ratios[beyond], ratios[-1 - beyond]

    @property
    def is_faster(self) -> bool:
        """Whether the gain is beyond doubt, and worth having."""
        return self.speedup >= LEAST_GAIN and self.speedup_range[0] > 1

    @property
    def is_in_doubt(self) -> bool:
        """Whether more rounds may well show a gain."""
        return self.speedup >= LEAST_GAIN and not self.is_faster


def _rounds(timers: Sequence[Callable[[], float]], step: int) -> Iterator[list[float]]:
    """Run each in turn, so that none runs twice in a row, on warm caches."""
    while True:
        yield [max(timer(), 1) for timer in timers][::step]


def _outcomes(rounds: Sequence[list[float]]) -> list[Outcome]:
    reference, *others = map(list, zip(*rounds, strict=True))
    return [Outcome(reference, own) for own in others]


def race(
    entrants: Sequence[tuple[Subject, Mapping[str, object]]],
    threads: int,
    seconds: float,
    *,
    loads: int = 1,
    most_rounds: int = MOST_ROUNDS,
    decides: bool = False,
) -> list[Outcome]:
    """Time each model on its inputs, and return the outcome of each but the first against that.

    Two loads of one model differ a little by where their memory lies, so more `loads` are fairer.
    A race that `decides` goes on past its time if it has too few rounds to settle a doubt.
    """
    rounds: list[list[float]] = []
    for load in range(loads):
        step = -1 if load % 2 else 1
        timers = [
            stopwatch(
                Session(one, optimised=True, threads=threads).call(inputs), clock_for(threads)
            )
            for one, inputs in entrants[::step]
        ]
        more = _rounds(timers, step)
        next(more), next(more)  # The runtime lays out its memory in the first two runs.
        end, first = time.monotonic() + seconds / loads, len(rounds)
        rounds += islice(more, LEAST_ROUNDS)
        while len(rounds) - first < most_rounds and time.monotonic() < end:
            rounds.append(next(more))
        if decides and load == loads - 1 and any(each.is_in_doubt for each in _outcomes(rounds)):
            rounds += islice(more, max(DECIDING_ROUNDS - len(rounds), 0))
        timers.clear()
    return _outcomes(rounds)


def shares_by_op(
    subject: Subject, inputs: Mapping[str, object], threads: int, folder: Path
) -> dict[str, tuple[int, float]]:
    """Return how many kernels of each operator one run has, and their share of its time."""
    session = Session(subject, optimised=True, threads=threads, trace=folder / "trace")
    runs, end = 0, time.monotonic() + PROFILED_SECONDS
    while runs < PROFILED_RUNS // 2 or (runs < PROFILED_RUNS and time.monotonic() < end):
        session.run(inputs)
        runs += 1
    events = json.loads(session.trace().read_text(errors="replace"), strict=False)
    kernels: dict[tuple[str, str], list[int]] = {}
    for event in events:
        if event["name"].endswith("_kernel_time") and event["args"]["op_name"] not in CONTROL_FLOW:
            kernels.setdefault((event["args"]["op_name"], event["name"]), []).append(event["dur"])
    domains = generated_domains(subject)
    generated = {each.name for each in subject.proto.functions if each.domain in domains}
    counts, times = Counter[str](), Counter[str]()
    for (op, _), durations in kernels.items():
        name = f"generated {re.sub(r'_[0-9]+$', '', op)}" if op in generated else op
        count = max(len(durations) // runs, 1)
        counts[name] += count
        # The profiler's clock runs on while another program has the core.
        times[name] += count * sorted(durations)[len(durations) // PROFILED_RUNS]
    total = max(times.total(), 1)
    return {name: (counts[name], times[name] / total) for name in counts}
