"""The result of a verification, and its text."""

import json
import math
from typing import Any

from fuseplan._errors import printable
from fuseplan._reports import Record, Report, table


class OutputRecord(Record):
    name: str
    match: bool
    difference: float
    relative: float | None
    tolerance: float
    problem: str | None
    cosine: float | None
    top1: float | None


class Verification(Report):
    """What `fuseplan.verify` returns. It is true when the models match."""

    __module__ = "fuseplan"

    def __init__(self, document: dict[str, Any]) -> None:
        super().__init__("\n".join(map(printable, _lines(document))), json.dumps(document))

    @property
    def outputs(self) -> list[OutputRecord]:
        """The largest difference of each output."""
        return list(self._members["outputs"])

    def __bool__(self) -> bool:
        return bool(self._members["match"])


def _input_row(entry: dict[str, Any]) -> list[str]:
    shapes = ("x".join(map(str, shape)) or "scalar" for shape in entry["shapes"])
    return [entry["name"], ", ".join(dict.fromkeys(shapes)), entry["role"]]


def _shown(number: float | None, spec: str) -> str:
    return "-" if number is None else format(number, spec)


def _output_row(entry: dict[str, Any], *, is_rounding: bool) -> list[str]:
    return [
        entry["name"],
        f"{entry['difference']:.2g}",
        _shown(entry["relative"], ".2g"),
        f"{entry['tolerance']:g}",
        _shown(entry["cosine"], ".6f"),
        _shown(entry["top1"], ".1%"),
        "match" if entry["match"] else "rounding" if is_rounding else entry["problem"],
    ]


def parting_line(parting: dict[str, Any]) -> str:
    """Say where two models first differ."""
    a, b = (f"{parting[key]['name']!r} ({parting[key]['op']})" for key in ("node_a", "node_b"))
    nodes = f"node {a}" if a == b else f"node {a} of A, which is {b} in B"
    return f"They first part at {nodes}: in {parting['value']!r}, {parting['problem']}."


def _speed(times: dict[str, Any]) -> str:
    if times["speedup_range"] is None:
        return "Too few runs to tell which is faster; try --runs 20."
    low, high = times["speedup_range"]
    low, high = math.floor(low * 100) / 100, math.ceil(high * 100) / 100
    span = f"{low:.2f}× to {high:.2f}×"
    if low <= 1 <= high:
        return f"Too close or too noisy to tell which is faster: B has {span} the speed of A."
    word = "faster" if low > 1 else "slower"
    return f"B is {word}: {times['speedup']:.2f}× the speed of A ({span})."


def _times(times: dict[str, Any] | None) -> list[str]:
    if times is None:
        return []
    a, b, runs = times["a_ns"] / 1e6, times["b_ns"] / 1e6, times["runs"]
    method = f"{runs} run{'s' * (runs != 1)} each on one thread, with ONNX Runtime's optimisations"
    return [f"Time: A {a:.3f} ms, B {b:.3f} ms ({method}).", _speed(times)]


def _lines(document: dict[str, Any]) -> list[str]:
    outputs = sorted(document["outputs"], key=lambda o: (o["match"], -(o["relative"] or 0)))
    trials = document["trials"]
    verdict = "match" if document["match"] else "DIFFER"
    return [
        *table(["input", "shapes", "values"], [_input_row(i) for i in document["inputs"]]),
        *table(
            ["output", "difference", "relative", "tolerance", "cosine", "top-1", "verdict"],
            [_output_row(output, is_rounding=document["match"]) for output in outputs],
        ),
        *(f"Note: {note}." for note in document["notes"]),
        *([parting_line(document["parting"])] if document["parting"] else []),
        *_times(document["times"]),
        f"The models {verdict}, on {trials} set{'s' * (trials != 1)} of inputs.",
    ]
