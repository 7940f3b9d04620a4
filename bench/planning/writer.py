"""Writes ONNX's wire format directly: the onnx package takes minutes over a million nodes."""

import struct
from collections.abc import Sequence

Shape = Sequence[int]

_IR_VERSION, _OPSET = 8, 17
_FLOAT, _INT64 = 1, 7
_ATTRIBUTE_INT, _ATTRIBUTE_INTS = 2, 7


def _varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _bytes(field: int, payload: bytes) -> bytes:
    if len(payload) < 0x80:
        return b"%c%c%b" % (field << 3 | 2, len(payload), payload)
    return _varint(field << 3 | 2) + _varint(len(payload)) + payload


def _attribute(name: str, value: int | Sequence[int]) -> bytes:
    if isinstance(value, int):
        body = _number(3, value) + _number(20, _ATTRIBUTE_INT)
    else:
        body = b"".join(_number(8, item) for item in value) + _number(20, _ATTRIBUTE_INTS)
    return _bytes(5, _bytes(1, name.encode()) + body)


def _float_value(name: bytes, shape: Shape | None) -> bytes:
    tensor = _number(1, _FLOAT)
    if shape is not None:
        tensor += _bytes(2, b"".join(_bytes(1, _number(1, size)) for size in shape))
    return _bytes(1, name) + _bytes(2, _bytes(1, tensor))


class Graph:
    """A float32 model under construction. Values go by their names."""

    def __init__(self) -> None:
        self.nodes: list[bytes] = []
        self._values: list[bytes] = []

    def input(self, *shape: int) -> bytes:
        """Add a graph input."""
        name = b"input_%d" % len(self._values)
        self._values.append(_bytes(11, _float_value(name, shape)))
        return name

    def output(self, name: bytes) -> None:
        """Make a value a graph output, leaving its shape to inference."""
        self._values.append(_bytes(12, _float_value(name, None)))

    def weight(self, *shape: int, fill: float | None = None) -> bytes:
        """Add a stored tensor. Without `fill` it differs from all others, so nothing merges it."""
        count = 1
        for size in shape:
            count *= size
        element = 1 + len(self._values) / (1 << 22) if fill is None else fill
        return self._store(_FLOAT, shape, struct.pack("<f", element) * count)

    def integers(self, *values: int) -> bytes:
        """Add a stored list of integers, such as a shape."""
        return self._store(_INT64, [len(values)], struct.pack(f"<{len(values)}q", *values))

    def op(self, kind: str, *operands: bytes, **attributes: int | Sequence[int]) -> bytes:
        """Add a node with one result."""
        index = len(self.nodes)
        result = b"value_%d" % index
        fields = [_bytes(1, operand) for operand in operands]
        fields += [_bytes(2, result), _bytes(3, b"node_%d" % index), _bytes(4, kind.encode())]
        fields += [_attribute(name, value) for name, value in attributes.items()]
        self.nodes.append(_bytes(1, b"".join(fields)))
        return result

    def serialise(self) -> bytes:
        """Return the model's file."""
        graph = b"".join([*self.nodes, _bytes(2, b"benchmark"), *self._values])
        return _number(1, _IR_VERSION) + _bytes(7, graph) + _bytes(8, _number(2, _OPSET))

    def _store(self, dtype: int, shape: Shape, data: bytes) -> bytes:
        name = b"weight_%d" % len(self._values)
        dims = b"".join(_number(1, size) for size in shape)
        self._values.append(_bytes(5, dims + _number(2, dtype) + _bytes(8, name) + _bytes(9, data)))
        return name
