"""The `options` of torch.compile."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fuseplan import _header as fp
from fuseplan._errors import ArgumentError
from fuseplan._plans import Choices

_CHOICES = ("profile", "hardware", "objective", "bans")
_NAMES = ("target", "report", "check", "replay", "memory_budget", *_CHOICES)
# Inductor's modes, and what each says of replay.
_MODES = {
    None: None,
    "default": None,
    "lite": None,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": False,
    "reduce-overhead": True,
}
_FORMATS = {
    ".txt": fp.FORMAT_TEXT,
    ".json": fp.FORMAT_JSON,
    ".csv": fp.FORMAT_CSV,
    ".dot": fp.FORMAT_DOT,
    ".html": fp.FORMAT_HTML,
}

# By report: the options of the torch.compile call that last asked for it, and its graphs so far.
_graphs_reported: dict[Path, tuple[object, int]] = {}


class BudgetError(ArgumentError):
    """No plan fits the `memory_budget`."""


@dataclass(frozen=True)
class Options:
    """The options for one graph of Dynamo's."""

    target: str | Path | None
    choices: Choices
    check: bool
    replay: bool | None  # None: where it pays.
    memory_budget: int | None
    report: Path | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any], mode: str | None = None) -> Self:
        """Check a caller's. Each call for the same ones gets another name for its report."""
        if unknown := given.keys() - _NAMES:
            raise ArgumentError(f"there is no option {min(unknown)!r}; use {', '.join(_NAMES)}")
        if mode not in _MODES:
            raise ArgumentError(f"there is no mode {mode!r}; use {', '.join(filter(None, _MODES))}")
        for name in ("check", "replay"):
            if not isinstance(given.get(name), bool | None):
                raise ArgumentError(f"{name}={given[name]!r} must be True or False")
        budget = given.get("memory_budget")
        if budget is not None and not (type(budget) in {int, float} and 0 <= budget < math.inf):
            raise ArgumentError(f"memory_budget={budget!r} must be a number of bytes")
        if type(budget) is float and 0 < budget <= 1:
            raise ArgumentError(f"memory_budget={budget} must be a number of bytes, not a share")
        if not isinstance(given.get("report"), str | os.PathLike | None):
            raise ArgumentError(f"report={given['report']!r} must be the path of a file to write")
        choices: Any = {name: given[name] for name in _CHOICES if name in given}
        own = cls(
            given.get("target"),
            choices,
            bool(given.get("check")),
            given.get("replay", _MODES[mode] if budget is None else False),
            budget and int(budget),
        )
        if given.get("report") is None:
            return own
        report = Path(given["report"]).absolute()
        if report.suffix.lower() not in _FORMATS:
            raise ArgumentError(f"report={report.name} must end in {', '.join(_FORMATS)}")
        owner, count = _graphs_reported.get(report, (None, 0))
        number = count + 1 if owner is given else 1
        _graphs_reported[report] = given, number
        return replace(own, report=_marked(report, number) if number > 1 else report)

    def for_backward(self) -> "Options":
        """Return the same, for the graph's backward pass."""
        return replace(self, report=self.report and _marked(self.report, "backward"))

    def check_budget(self, least_bytes: int) -> None:
        """Fail if the plan that needs the least memory needs too much."""
        if self.memory_budget is not None and least_bytes > self.memory_budget:
            raise BudgetError(
                f"no plan fits memory_budget={self.memory_budget}; the least that one needs is "
                f"{least_bytes} bytes"
            )

    @property
    def report_format(self) -> int | None:
        """The report's fp_format."""
        return _FORMATS[self.report.suffix.lower()] if self.report else None


def _marked(path: Path, mark: object) -> Path:
    return path.with_suffix(f".{mark}{path.suffix}")
