"""Times models against each other, as they are deployed: with the runtime's optimisations on."""

import json
import math
import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fuseplan._calibrate.timing import clock_for, stopwatch
from fuseplan._verify.runtime import Session, Subject, generated_domains

LEAST_ROUNDS, MOST_ROUNDS = 4, 2000  # For each load.
LEAST_GAIN = 1.01
PROFILED_RUNS = 6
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


def _rounds(timers: Sequence[Callable[[], float]], seconds: float, most: int) -> list[list[float]]:
    """Run each in turn, so that none runs twice in a row, on warm caches."""
    for timer in [*timers] * 2:  # The runtime lays out its memory in the first two runs.
        timer()
    end = time.monotonic() + seconds
    rounds: list[list[float]] = []
    while len(rounds) < LEAST_ROUNDS or (len(rounds) < most and time.monotonic() < end):
        rounds.append([max(timer(), 1) for timer in timers])
    return rounds


def race(
    entrants: Sequence[tuple[Subject, Mapping[str, object]]],
    threads: int,
    seconds: float,
    *,
    loads: int = 1,
    most_rounds: int = MOST_ROUNDS,
) -> list[Outcome]:
    """Time each model on its inputs, and return the outcome of each but the first against that.

    Two loads of one model differ a little by where their memory lies, so more `loads` are fairer.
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
        rounds += (times[::step] for times in _rounds(timers, seconds / loads, most_rounds))
        timers.clear()
    reference, *others = map(list, zip(*rounds, strict=True))
    return [Outcome(reference, own) for own in others]


def shares_by_op(
    subject: Subject, inputs: Mapping[str, object], threads: int, folder: Path
) -> dict[str, tuple[int, float]]:
    """Return how many kernels of each operator one run has, and their share of its time."""
    session = Session(subject, optimised=True, threads=threads, trace=folder / "trace")
    for _ in range(PROFILED_RUNS):
        session.run(inputs)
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
        count = max(len(durations) // PROFILED_RUNS, 1)
        counts[name] += count
        # The profiler's clock runs on while another program has the core.
        times[name] += count * sorted(durations)[len(durations) // PROFILED_RUNS]
    total = max(times.total(), 1)
    return {name: (counts[name], times[name] / total) for name in counts}
