"""Reports as objects. The annotations describe the JSON of docs/json.md."""

import functools
import json
from typing import Any, TypeAlias

Count: TypeAlias = int | str | None
SHOWN_ROWS = 20


class Record(dict[str, Any]):
    """A JSON object whose members are also attributes."""

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401 - as JSON is.
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no member {name!r}; there are {', '.join(self)}") from None


class CostRecord(Record):
    flops: Count
    bytes: Count
    overhead_ns: float | None
    time_ns: float | None


class NodeRecord(CostRecord):
    id: int
    name: str
    op: str


class FusionRecord(Record):
    kind: str
    nodes: list[int]
    names: list[str]
    parts: CostRecord
    fused: CostRecord


class Report:
    """Prints as the command's text report, and holds its JSON."""

    def __init__(self, text: str, document: str) -> None:
        self._text = text.rstrip("\n")
        self._document = document

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report, as a new dict."""
        result: dict[str, Any] = json.loads(self._document)
        return result

    @functools.cached_property
    def _members(self) -> dict[str, Any]:
        members: Record = json.loads(self._document, object_hook=Record)
        return members

    def __repr__(self) -> str:
        return self._text


def table(heading: list[str], rows: list[list[str]]) -> list[str]:
    """Return the lines of a table of text, and an empty one after it."""
    shown = [heading, *rows[:SHOWN_ROWS]]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    if len(rows) > SHOWN_ROWS:
        lines.append(f"and {len(rows) - SHOWN_ROWS} more, which the JSON report lists")
    return [*lines, ""] if rows else []
