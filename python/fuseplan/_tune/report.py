"""The result of a tuning: its text, its JSON and its page."""

import json
from pathlib import Path
from typing import Any

from fuseplan._calls import write_file
from fuseplan._errors import printable
from fuseplan._plans import Plan, Question
from fuseplan._reports import Report, table

REPORT_SUFFIXES = {"", ".txt", ".json", ".html"}
SHOWN_INPUTS, SHOWN_OPS = 4, 12
# The plan's page has this place for measurements. It escapes each "<" of a model's names.
MEASUREMENTS = '<script type="application/json" id="measurements">{}</script>'

Json = dict[str, Any]


class Tuning(Report):
    """What `fuseplan.tune` returns."""

    __module__ = "fuseplan"

    def __init__(self, document: Json, question: Question) -> None:
        super().__init__("\n".join(map(printable, _lines(document))), json.dumps(document))
        self._question = question

    @property
    def speedup(self) -> float:
        """The measured speed-up of the model that was written: 1 for the original graph."""
        return float(self._members["speedup"])

    def to_html(self) -> str:
        """Return the page of the plan that was written, or else tried, with the measurements."""
        data = json.dumps(_for_page(self.to_dict())).replace("<", "\\u003c")
        page = Plan(self._question, quiet=True).to_html()
        return page.replace(MEASUREMENTS.format("null"), MEASUREMENTS.format(data))

    def save(self, path: Path) -> None:
        """Write the report as JSON, a page or text, by the end of the file's name."""
        if path.suffix.lower() == ".json":
            text = json.dumps(self.to_dict(), indent=2)
        else:
            text = self.to_html() if path.suffix.lower() == ".html" else str(self)
        write_file(path, f"{text}\n".encode(errors="backslashreplace"))


def _time(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6)):
        if ns >= 0.9995 * size:
            return f"{ns / size:.3g} {unit}"
    return f"{ns / 1e3:.3g} µs"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _headline(document: Json) -> list[str]:
    race, before = document["race"], _time(document["before_ns"])
    threads = _count(document["threads"], "thread")
    where = f"{document['runtime']} with all its optimisations, on {threads}"
    kept = f"{document['output']} is the original graph"
    if race is None:
        return [f"{kept}: no fusion is expected to gain", f"It takes {before} in {where}."]
    span = "{:.2f}× to {:.2f}×".format(*race["speedup_range"])
    method = f"Measured in {where}: {race['runs']} runs each, {span} with 95% confidence."
    if not document["fusions"]:
        return [f"{kept}: the best fused one was not faster ({race['speedup']:.2f}×)", method]
    gain = f"{document['speedup']:.2f}× as fast as {document['model']}"
    return [f"{document['output']} runs {gain}: {before} → {_time(document['after_ns'])}", method]


def _inputs(document: Json) -> str:
    shapes = [
        f"{name}={'x'.join(map(str, shape)) or 'scalar'}"
        for name, shape in document["shapes"].items()
    ]
    more = f" and {len(shapes) - SHOWN_INPUTS} more" * (len(shapes) > SHOWN_INPUTS)
    return f"Inputs: {', '.join(shapes[:SHOWN_INPUTS]) or 'none'}{more} (set with --dim or --shape)"


def _op_row(name: str, ops: list[Json]) -> list[str]:
    row = [name]
    for side in ("before", "after"):
        kernels, ns = (sum(op[side][key] for op in ops if op[side]) for key in ("kernels", "ns"))
        row += [_time(ns), f"×{kernels}"] if kernels else ["-", ""]
    return row


def _ops(document: Json) -> list[str]:
    ops = document["ops"]
    rows = [_op_row(op["op"], [op]) for op in ops[:SHOWN_OPS]]
    if rest := ops[SHOWN_OPS:]:
        rows.append(_op_row(_count(len(rest), "other"), rest))
    return table(["where the time goes", "before", "", "after", ""], rows)


def _fusions(document: Json) -> list[str]:
    if not document["fusions"]:
        return []
    kinds = sorted(document["fusions"].items(), key=lambda item: -item[1])
    lines = [f"Fused: {', '.join(f'{count} {kind}' for kind, count in kinds)}."]
    timed = [each for each in document["candidates"] if each["speedup"] is not None]
    if lost := sum(each["count"] for each in timed if each["speedup"] < 1 and not each["kept"]):
        lines.append(f"Left out: {_count(lost, 'fusion')} that ONNX Runtime beats by itself.")
    found = document["verification"]
    cosines = [each["cosine"] for each in found["outputs"] if each["cosine"] is not None]
    similarity = f"; cosine similarity {min(cosines):.6f}" if cosines else ""
    lines.append(f"Verified on {_count(found['trials'], 'set')} of inputs{similarity}.")
    return [*lines, *(f"Note: {note}." for note in found["notes"]), ""]


def _loading(document: Json) -> list[str]:
    # Without a slash, the system would look among its own libraries.
    library = "./" * ("/" not in document["kernels"]) + document["kernels"]
    return [
        "# To load the model, in Python:",
        "import onnxruntime",
        "options = onnxruntime.SessionOptions()",
        f"options.intra_op_num_threads = {document['threads']}",
        *[f"options.register_custom_ops_library({library!r})"] * document["needs_kernels"],
        f"session = onnxruntime.InferenceSession({document['output']!r}, options)",
    ]


def _lines(document: Json) -> list[str]:
    opening = [*_headline(document), _inputs(document), ""]
    return [*opening, *_ops(document), *_fusions(document), *_loading(document)]


def _for_page(document: Json) -> Json:
    is_fused = bool(document["fusions"])
    shares = {
        side: [
            {"label": printable(op["op"]), "count": op[side]["kernels"], "ns": op[side]["ns"]}
            for op in document["ops"]
            if op[side]
        ]
        for side in ("before", "after")
    }
    return {
        "heading": [printable(line) for line in (*_headline(document), _inputs(document))],
        "shares": shares,
        "notes": [printable(line) for line in _fusions(document) if line],
        "loading": "\n".join(map(printable, _loading(document))),
        "plan_title": f"The plan that was {'written' if is_fused else 'tried'}, by its estimates",
        "timed": [
            {**each, "is_drawn": each["kept"] or not is_fused}
            for each in document["candidates"]
            if each["speedup"] is not None
        ],
    }
