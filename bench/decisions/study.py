"""What a source of measurements hands to the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.decisions.cases import Case
from bench.decisions.planner import Estimate
from bench.decisions.score import Score, score_choices, score_estimates


@dataclass(frozen=True)
class Study:
    """Measured cases, and for each policy the planner's estimates of them, in the same order."""

    name: str
    title: str
    cases: Sequence[Case]
    estimates: Mapping[str, Sequence[Estimate]]

    def scores(self) -> dict[str, Score]:
        """Score the two policies that need no planner, and then the others."""
        return {
            "always fuse": score_choices(self.cases, [True] * len(self.cases)),
            "never fuse": score_choices(self.cases, [False] * len(self.cases)),
        } | {policy: score_estimates(self.cases, own) for policy, own in self.estimates.items()}

    def of_pattern(self, pattern: str) -> "Study":
        """Return the part that is about one pattern."""
        kept = [index for index, case in enumerate(self.cases) if case.pattern == pattern]
        estimates = {policy: [own[i] for i in kept] for policy, own in self.estimates.items()}
        return Study(self.name, pattern, [self.cases[i] for i in kept], estimates)

    @property
    def patterns(self) -> list[str]:
        """In the order of their first cases."""
        return list(dict.fromkeys(case.pattern for case in self.cases))
