"""Scores decisions and predicted times against measured ones."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.decisions.cases import Case
from bench.decisions.planner import Estimate


@dataclass(frozen=True)
class Score:
    """Regret is the time of the choice made over that of the better one, less 1."""

    cases: int
    wrong: int
    mean_regret: float
    worst_regret: float
    worst_case: str | None
    # Of |predicted / measured - 1|, over the fused and the unfused times.
    median_error: float | None = None
    p90_error: float | None = None


def regret(case: Case, fuses: bool) -> float:
    """Return what one decision costs."""
    return (case.fused_us if fuses else case.parts_us) / min(case.fused_us, case.parts_us) - 1


def score_choices(cases: Sequence[Case], fuses: Sequence[bool]) -> Score:
    """Score a policy that predicts no times."""
    regrets = [regret(case, choice) for case, choice in zip(cases, fuses, strict=True)]
    worst = max(regrets)
    worst_case = str(cases[regrets.index(worst)]) if worst else None
    return Score(len(cases), sum(map(bool, regrets)), statistics.fmean(regrets), worst, worst_case)


def score_estimates(cases: Sequence[Case], estimates: Sequence[Estimate]) -> Score:
    """Score the planner."""
    errors = sorted(
        abs(ratio - 1)
        for case, estimate in zip(cases, estimates, strict=True)
        for ratio in (estimate.fused_us / case.fused_us, estimate.parts_us / case.parts_us)
    )
    choices = score_choices(cases, [estimate.fuses for estimate in estimates])
    return replace(
        choices, median_error=statistics.median(errors), p90_error=errors[len(errors) * 9 // 10]
    )
