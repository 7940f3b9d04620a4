"""A graph described in Python, which the library's builder can make any number of times."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field

from fuseplan import _header as fp


@dataclass
class Graph:
    """Values and nodes, numbered from 0 as they are added. Strings are as in the text IR."""

    values: list[fp.ValueSpec] = field(default_factory=list)
    ops: list[fp.OpSpec] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def add_value(
        self, kind: int, type_: str, *, name: str | None = None, values: str | None = None
    ) -> int:
        """Add a value, and return its number."""
        strings = map(_encoded, (name, type_, values))
        self.values.append(fp.ValueSpec(ctypes.sizeof(fp.ValueSpec), kind, *strings))
        return len(self.values) - 1

    def add_op(
        self,
        op: str,
        params: str,
        operands: Sequence[int],
        results: Sequence[int],
        *,
        name: str,
        label: str,
        remark: str | None = None,
    ) -> int:
        """Add a node, and return its id."""
        spec = fp.OpSpec(
            size=ctypes.sizeof(fp.OpSpec),
            id=len(self.ops),
            op=_encoded(op),
            params=_encoded(params),
            operands=(ctypes.c_uint32 * len(operands))(*operands),
            operand_count=len(operands),
            results=(ctypes.c_uint32 * len(results))(*results),
            result_count=len(results),
            name=_encoded(name),
            label=_encoded(label),
            remark=_encoded(remark),
        )
        self.ops.append(spec)
        return len(self.ops) - 1


def _encoded(text: str | None) -> bytes | None:
    return text.encode(errors="replace") if text else None
