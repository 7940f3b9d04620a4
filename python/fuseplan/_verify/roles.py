"""Finds what an input stands for, by following it to the operators that read it."""

import contextlib
import enum
import math
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.inliner
from onnx import NodeProto, TensorProto

from fuseplan._costs import cost
from fuseplan._errors import Error
from fuseplan._verify.compare import is_float
from fuseplan._verify.runtime import graphs, subgraphs
from fuseplan._verify.sizes import Shapes, tensor_type


class Kind(enum.IntEnum):
    """When an input has several roles, the first of these wins."""

    INDEX = enum.auto()
    LABEL = enum.auto()
    COUNT = enum.auto()
    LENGTH = enum.auto()
    DIVISOR = enum.auto()
    ADDED_MASK = enum.auto()
    MASK = enum.auto()
    POSITIVE = enum.auto()
    ANY = enum.auto()


@dataclass(frozen=True, order=True)
class Role:
    """What values an input may take."""

    kind: Kind
    limit: float = math.inf  # How many rows, classes or positions there are, if that is known.
    ignored: tuple[int, ...] = ()  # The label that a loss leaves out.


SMALL = 1024  # Elements: larger weights decide no shape.
# Operators whose first output holds the values of their first input.
CARRIERS = {
    "Cast", "CastLike", "Compress", "Dropout", "Expand", "Flatten", "Gather", "GatherElements",
    "GatherND", "Identity", "Pad", "Reshape", "SequenceAt", "Slice", "Split", "Squeeze", "Tile",
    "Transpose", "Unsqueeze",
}  # fmt: skip
# Operators that keep positive floats positive, from any input.
SIGN_KEEPERS = {
    "Add", "Div", "Max", "Mean", "Min", "Mul", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum",
    "Relu", "Sum",
}  # fmt: skip
COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
# The role of an operand, by operator and position.
OPERANDS = {
    (op, position): kind
    for kind, operands in {
        Kind.COUNT: {
            "ConstantOfShape": [0], "Expand": [1], "Loop": [0], "OneHot": [1], "Pad": [1],
            "Range": [1, 2], "Reshape": [1], "Resize": [2, 3], "Tile": [1], "TopK": [1],
        },
        Kind.DIVISOR: {"Div": [1], "Mod": [1], "Reciprocal": [0]},
        Kind.MASK: {"Attention": [3], "MultiHeadAttention": [4], "EmbedLayerNormalization": [7]},
        Kind.POSITIVE: {
            "BatchNormalization": [4], "DequantizeLinear": [1], "Log": [0], "QuantizeLinear": [1],
            "ReduceLogSum": [0], "Sqrt": [0],
        },
    }.items()
    for op, positions in operands.items()
    for position in positions
}  # fmt: skip
# An operand that counts along another: its kind, the other's position, the attribute that names
# the axis, and that attribute's default. With no default, every axis bounds it.
BOUNDED: dict[tuple[str, int], tuple[Kind, int, str, int | None]] = {
    ("Gather", 1): (Kind.INDEX, 0, "axis", 0),
    ("GatherBlockQuantized", 1): (Kind.INDEX, 0, "gather_axis", 0),
    ("GatherElements", 1): (Kind.INDEX, 0, "axis", 0),
    ("GatherND", 1): (Kind.INDEX, 0, "", None),
    ("Scatter", 1): (Kind.INDEX, 0, "axis", 0),
    ("ScatterElements", 1): (Kind.INDEX, 0, "axis", 0),
    ("ScatterND", 1): (Kind.INDEX, 0, "", None),
    ("RotaryEmbedding", 3): (Kind.INDEX, 1, "", 0),
    ("com.microsoft.RotaryEmbedding", 1): (Kind.INDEX, 2, "", 0),
    ("com.microsoft.EmbedLayerNormalization", 0): (Kind.INDEX, 2, "", 0),
    ("com.microsoft.EmbedLayerNormalization", 1): (Kind.INDEX, 4, "", 0),
    ("NegativeLogLikelihoodLoss", 1): (Kind.LABEL, 0, "", 1),
    ("SoftmaxCrossEntropyLoss", 1): (Kind.LABEL, 0, "", 1),
    ("GRU", 4): (Kind.LENGTH, 0, "layout", 0),
    ("LSTM", 4): (Kind.LENGTH, 0, "layout", 0),
    ("RNN", 4): (Kind.LENGTH, 0, "layout", 0),
    ("ReverseSequence", 1): (Kind.LENGTH, 0, "time_axis", 0),
}


def _attribute(node: NodeProto, name: str) -> int | None:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), None)


def _is_small(tensor: TensorProto) -> bool:
    return math.prod(tensor.dims) <= SMALL and tensor.data_location != TensorProto.EXTERNAL


def _skeleton(model: onnx.ModelProto) -> onnx.ModelProto:
    """Copy a model with its functions inlined, and inputs in place of its large weights."""
    graph = model.graph
    large = [tensor for tensor in graph.initializer if not _is_small(tensor)]
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    inputs += (onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in large)
    outputs = [onnx.ValueInfoProto(name=value.name) for value in graph.output]
    small = [tensor for tensor in graph.initializer if _is_small(tensor)]
    copy = onnx.ModelProto(
        ir_version=max(model.ir_version, 4),
        opset_import=model.opset_import,
        functions=model.functions,
        graph=onnx.helper.make_graph(graph.node, "skeleton", inputs, outputs, small),
    )
    if copy.functions:
        # The runtime has loaded the model, so what onnx refuses only makes the roles vaguer.
        with contextlib.suppress(Exception):
            return onnx.inliner.inline_local_functions(copy)
    return copy


class Flow:
    """Who reads each value of a model, in its bodies too."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = _skeleton(model)
        self._readers: dict[str, list[tuple[NodeProto, int]]] = defaultdict(list)
        self._aliases: dict[str, list[str]] = defaultdict(list)
        self._constants: dict[str, TensorProto] = {}
        self._input_shapes: Shapes = {}
        self._shapes: dict[str, list[object]] | None = None
        for graph in graphs(self._model.graph):
            self._constants.update((tensor.name, tensor) for tensor in graph.initializer)
            for node in graph.node:
                self._add(node)

    def _add(self, node: NodeProto) -> None:
        for position, name in enumerate(node.input):
            self._readers[name].append((node, position))
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            self._constants[node.output[0]] = node.attribute[0].t
        for body in subgraphs(node):
            # A Loop's body has a counter for its first input, and a condition for its first output.
            first = int(node.op_type == "Loop")
            entering = zip(node.input[first:], body.input[first:], strict=False)
            for name, value in entering:
                self._aliases[name].append(value.name)
            for value, name in zip(body.output[first:], node.output, strict=False):
                self._aliases[value.name].append(name)

    def roles(self, inputs: list[onnx.ValueInfoProto], shapes: Shapes) -> dict[str, Role]:
        """Return each input's role, when the inputs have these shapes."""
        if shapes != self._input_shapes:
            self._input_shapes, self._shapes = shapes, None
        roles = {}
        for value in inputs:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor_type(value).elem_type)
            found = list(self._follow(value.name, floating=is_float(dtype)))
            if "mask" in value.name.lower():
                found.append(Role(Kind.MASK))
            else:  # Only its name tells such a mask from the scores.
                found = [role for role in found if role.kind != Kind.ADDED_MASK]
            role = min(found, default=Role(Kind.ANY))
            if role.kind == Kind.INDEX:  # It may be a label too.
                role = Role(role.kind, min(r.limit for r in found if r.kind <= Kind.LABEL))
            roles[value.name] = role
        return roles

    def _follow(self, start: str, *, floating: bool) -> Iterator[Role]:
        # What has been added to each value on the way; None once it has been computed with.
        offsets: dict[str, float | None] = {start: 0}
        pending = [start]
        for name in pending:
            offset = offsets[name]
            onward = dict.fromkeys(self._aliases[name], offset)
            for node, position in self._readers[name]:
                role = self._role(node, position, floating=floating)
                if role and offset is not None and (offset == 0 or role.kind != Kind.MASK):
                    yield Role(role.kind, role.limit - max(offset, 0), role.ignored)
                elif role and role.kind in {Kind.POSITIVE, Kind.DIVISOR, Kind.COUNT}:
                    yield Role(Kind.POSITIVE)
                onward |= self._onward(node, position, offset, floating=floating)
            fresh = {each: onward[each] for each in onward if each and each not in offsets}
            pending += fresh
            offsets |= fresh

    def _onward(
        self, node: NodeProto, position: int, offset: float | None, *, floating: bool
    ) -> dict[str, float | None]:
        op = node.op_type
        if (op in CARRIERS and position == 0) or op == "Concat" or (op == "Where" and position):
            return dict.fromkeys(node.output if op == "Split" else node.output[:1], offset)
        if op == "Add" and not floating and offset is not None:
            return {node.output[0]: offset + (self._scalar(node.input[1 - position]) or 0)}
        is_square = op == "Mul" and node.input[0] == node.input[1]
        if floating and op in SIGN_KEEPERS and not is_square:
            return {node.output[0]: None}
        return {}

    def _role(self, node: NodeProto, position: int, *, floating: bool) -> Role | None:
        op = node.op_type
        bounded = BOUNDED.get((f"{node.domain}.{op}", position)) or BOUNDED.get((op, position))
        if bounded:
            kind, table, attribute, default = bounded
            axis = _attribute(node, attribute)
            ignored = _attribute(node, "ignore_index")
            limit = self._size(node.input[table], default if axis is None else axis)
            return Role(kind, limit, () if ignored is None else (ignored,))
        if op == "OneHot" and position == 0:
            return Role(Kind.INDEX, self._scalar(node.input[1]) or math.inf)
        if op == "Pow" and position == 0 and floating:
            exponent = self._scalar(node.input[1])
            return None if exponent is not None and exponent % 1 == 0 else Role(Kind.POSITIVE)
        known = OPERANDS.get((op, position))
        if op == "Add" and any(r.op_type == "Softmax" for r, _ in self._readers[node.output[0]]):
            known = Kind.MASK if floating else None
        if known == Kind.MASK and floating:
            known = Kind.ADDED_MASK
        return Role(known) if known else self._guess(node, position, floating=floating)

    def _guess(self, node: NodeProto, position: int, *, floating: bool) -> Role | None:
        """Recognise the usual ways to spell out masks and lengths."""
        op = node.op_type
        if op == "Cast" and _attribute(node, "to") == TensorProto.BOOL:
            return Role(Kind.MASK)
        if op == "Gather" and floating and len(self._input_shapes.get(node.input[0], ())) == 1:
            # Settings that are picked one by one, such as a voice's speed and noise.
            return None if self._scalar(node.input[1]) is None else Role(Kind.POSITIVE)
        if len(node.input) != 2 or op not in {"Sub", "Equal", *COMPARISONS}:
            return None
        other = node.input[1 - position]
        constant = self._scalar(other)
        if op == "Sub":
            # A float is also taken from 1 in gates, so there only a large scale marks a mask.
            readers = self._readers[node.output[0]]
            scales = (self._scalar(name) or 0 for reader, _ in readers for name in reader.input)
            is_mask = constant == 1 and (not floating or any(abs(s) >= 1e3 for s in scales))
            return Role(Kind.MASK) if is_mask else None
        if op == "Equal":
            return Role(Kind.MASK) if constant in {0, 1} else None
        if floating or constant is not None:
            return None
        return Role(Kind.LENGTH, self._size(other, -1))

    def _scalar(self, name: str) -> float | None:
        tensor = self._constants.get(name)
        if tensor is None or math.prod(tensor.dims) != 1 or not _is_small(tensor):
            return None
        value = onnx.numpy_helper.to_array(tensor)
        return None if value.dtype.kind in "Oc" else float(value.astype(np.float64).item())

    def _size(self, name: str, axis: int | None) -> float:
        """Return the size of one axis of a value, or of its shortest; infinity if unknown."""
        shape: list[object] = [*self._constants[name].dims] if name in self._constants else []
        shape = shape or self._inferred().get(name, [])
        sizes = shape if axis is None else shape[axis:][:1]
        return min((size for size in sizes if isinstance(size, int)), default=math.inf)

    def _inferred(self) -> dict[str, list[object]]:
        if self._shapes is None:
            self._shapes = {
                value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
                for value in self._model.graph.input
            }
            self._shapes.update((name, [*shape]) for name, shape in self._input_shapes.items())
            inputs = [v.name for v in self._model.graph.input if v.type.HasField("tensor_type")]
            shapes = {
                name: self._input_shapes[name] for name in inputs if name in self._input_shapes
            }
            # Without these shapes, values are kept low enough for any table.
            with contextlib.suppress(Error), warnings.catch_warnings(action="ignore"):
                for node in cost(self._model, count="onnx", shapes=shapes).nodes:
                    self._shapes.update((o.name, o.shape or []) for o in node.outputs)
        return self._shapes
