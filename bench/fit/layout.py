"""Writes a target for a person to read and edit."""

import json

from bench.decisions.planner import Json

_WIDTH = 100


def _members(value: Json) -> list[str]:
    return [f"{json.dumps(key)}: {json.dumps(item)}" for key, item in value.items()]


def _filled(value: Json, indent: str) -> str:
    """Put as many of an object's members on a line as fit."""
    lines: list[str] = []
    for member in _members(value):
        if lines and len(f"{indent} {lines[-1]}, {member}}},") <= _WIDTH:
            lines[-1] += f", {member}"
        else:
            lines.append(member)
    return "{" + f",\n{indent} ".join(lines) + "}"


def _laid_out(value: object, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values()):
        items = (f"{inner}{json.dumps(k)}: {_laid_out(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _filled(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)


def target_text(target: Json) -> str:
    """Return the target as JSON."""
    return _laid_out(target, "") + "\n"
