"""Cuts nodes out of a model, as small models that run on the values that they had in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fuseplan._onnxruntime import Kernels
from fuseplan._verify.runtime import RANDOM_OPS, subgraphs

Arrays = dict[str, np.ndarray[Any, Any]]


@dataclass(frozen=True)
class Piece:
    """A model, and its inputs. `folder` holds its external weights, if it has any."""

    model: onnx.ModelProto
    inputs: Arrays
    folder: str = ""
    kernels: Kernels | None = None


def model_like(
    like: onnx.ModelProto,
    nodes: Iterable[onnx.NodeProto],
    inputs: Arrays,
    outputs: Iterable[str],
    weights: Iterable[onnx.TensorProto],
) -> onnx.ModelProto:
    """Return a model of these nodes, with the opsets and the functions of another."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_model(
        helper.make_graph(list(nodes), "piece", declared, results, list(weights)),
        ir_version=max(like.ir_version, 4),
        opset_imports=like.opset_import,
        functions=like.functions,
    )


class Cutter:
    """Knows which of a model's values are data, and who makes and reads them."""

    def __init__(self, whole: Piece) -> None:
        self._model, self._kernels = whole.model, whole.kernels
        self.nodes = list(whole.model.graph.node)
        self.data = set(whole.inputs)
        self._readers: dict[str, set[int]] = {v.name: {-1} for v in whole.model.graph.output}
        for index, node in enumerate(self.nodes):
            if node.op_type in {"Shape", "Size"}:
                continue
            if node.op_type in RANDOM_OPS or subgraphs(node) or self.data & {*node.input}:
                self.data.update(node.output)
            for name in node.input:
                self._readers.setdefault(name, set()).add(index)

    def close(self, members: Sequence[int]) -> list[int]:
        """Add the nodes between the members, such as an Identity that a plan does not list."""
        reached, after = set[str](), []
        for index in range(min(members), max(members) + 1):
            if index in members or reached & {*self.nodes[index].input}:
                after.append(index)
                reached.update(self.data & {*self.nodes[index].output})
        needed, closed = set[str](), []
        for index in reversed(after):
            if index in members or needed & {*self.nodes[index].output}:
                closed.append(index)
                needed.update(self.data & {*self.nodes[index].input})
        return closed[::-1]

    def operands(self, members: Sequence[int]) -> list[str]:
        """Return the values that the members read from outside."""
        made = {name for index in members for name in self.nodes[index].output}
        read = (name for index in members for name in self.nodes[index].input)
        return [name for name in dict.fromkeys(read) if name and name not in made]

    def cut(self, members: Sequence[int], values: Arrays) -> Piece:
        """Return the members alone. What follows from weights and sizes becomes a weight."""
        nodes, operands = [self.nodes[index] for index in members], self.operands(members)
        inputs = {name: values[name] for name in operands if name in self.data}
        if operands and not inputs:  # Such as a mask made from sizes, which must not be folded.
            largest = max(operands, key=lambda name: values[name].size)
            inputs[largest] = values[largest]
        weights = [numpy_helper.from_array(values[n], n) for n in operands if n not in inputs]
        made = [name for node in nodes for name in node.output if name]
        outputs = [name for name in made if self._readers.get(name, set()) - {*members}]
        model = model_like(self._model, nodes, inputs, outputs or made[-1:], weights)
        return Piece(model, inputs, kernels=self._kernels)
