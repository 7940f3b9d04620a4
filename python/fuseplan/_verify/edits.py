"""Copies of a model that show, replace or disturb the values inside it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fuseplan._verify.runtime import Subject, graphs, subgraphs

Dtypes = Mapping[str, np.dtype[Any]]
OWN = "\x01own"  # Ends the name of a node's own result, once its readers get another value.
# After this opset ONNX Runtime has no RandomUniformLike, and a table of so many draws repeats.
LAST_RANDOM_OPSET, DRAWS = 21, 4099


def _reads(node: onnx.NodeProto) -> list[str]:
    """Return a node's operands, and every name that its bodies use."""
    bodies = [graph for body in subgraphs(node) for graph in graphs(body)]
    inner = (name for graph in bodies for each in graph.node for name in each.input)
    return [*node.input, *inner, *(value.name for graph in bodies for value in graph.output)]


class Wiring:
    """Which node of a model's main graph makes each value, and from what."""

    def __init__(self, subject: Subject) -> None:
        nodes = subject.proto.graph.node
        self.makers = {name: node for node in nodes for name in node.output if name}
        self._outputs = [value.name for value in subject.outputs]
        self._inputs = [value.name for value in subject.inputs]

    def upstream(self, names: Iterable[str], stops: Collection[str] = ()) -> set[str]:
        """Return what these values are computed from, up to and with the first of the `stops`."""
        found, pending = set[str](), list(names)
        while pending:
            node = self.makers.get(pending.pop())
            fresh = set() if node is None else {*_reads(node)} - found
            found |= fresh
            pending += (name for name in fresh if name not in stops)
        return found

    def computed(self) -> list[str]:
        """Return the values on a path from an input to an output, each after its operands."""
        needed = self.upstream(self._outputs) | {*self._outputs}
        readers: dict[str, list[str]] = {}
        waits: dict[str, int] = {}
        for name, node in self.makers.items():
            operands = {*_reads(node)} if name in needed else set()
            waits[name] = len(operands & self.makers.keys())
            for operand in operands:
                readers.setdefault(operand, []).append(name)
        varying = {reader for name in self._inputs for reader in readers.get(name, ())}
        order = [name for name, count in waits.items() if not count]
        for name in order:
            for reader in readers.get(name, ()):
                waits[reader] -= 1
                order += [] if waits[reader] else [reader]
            if name in varying:
                varying.update(readers.get(name, ()))
        return [name for name in order if name in varying]


def flags(subject: Subject, inputs: Mapping[str, object]) -> tuple[tuple[str, bool], ...]:
    """Return the inputs that choose a branch of the main graph, with their values."""
    names = {node.input[0] for node in subject.proto.graph.node if node.op_type == "If"}
    return tuple(
        (name, bool(np.asarray(inputs[name]).all())) for name in sorted(names & inputs.keys())
    )


def flattened(subject: Subject, chosen: Mapping[str, bool]) -> Subject:
    """Replace each If on one of these inputs by the branch that it takes."""
    if not chosen:
        return subject
    copy = subject.copy()
    graph = copy.proto.graph
    used = {name for node in graph.node for name in node.output}
    used.update(value.name for value in (*graph.input, *graph.initializer))
    del graph.node[:]
    for node in subject.proto.graph.node:
        if node.op_type != "If" or node.input[0] not in chosen:
            graph.node.append(node)
            continue
        word = "then_branch" if chosen[node.input[0]] else "else_branch"
        branch = next(attribute.g for attribute in node.attribute if attribute.name == word)
        pairs = [(v.name, name) for v, name in zip(branch.output, node.output, strict=True)]
        made = {name for each in branch.node for name in each.output if name}
        made.update(tensor.name for tensor in branch.initializer)
        if (made & used) - {inner for inner, outer in pairs if inner == outer}:
            graph.node.append(node)
            continue
        used |= made
        graph.node.extend(branch.node)
        graph.node.extend(helper.make_node("Identity", [a], [b]) for a, b in pairs if b not in made)
        graph.initializer.extend(branch.initializer)
        graph.sparse_initializer.extend(branch.sparse_initializer)
    for node in graph.node:  # Names need only be unique within one graph.
        node.doc_string, node.name = node.name, ""
    return copy


def _add_outputs(subject: Subject, names: Iterable[str]) -> None:
    declared = {value.name for value in subject.outputs}
    subject.probes = [name for name in names if name not in declared]
    subject.proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in subject.probes)


def _set_aside(subject: Subject, names: Collection[str]) -> None:
    """Rename these values where they are made, so that their readers can be given others."""
    graph = subject.proto.graph
    for node in graph.node:
        node.output[:] = [name + OWN if name in names else name for name in node.output]
    for value in graph.value_info:
        value.name += OWN * (value.name in names)


def exposed(subject: Subject, names: Sequence[str]) -> Subject:
    """Make these values outputs too."""
    copy = subject.copy()
    _add_outputs(copy, names)
    return copy


def forced(subject: Subject, cuts: Dtypes) -> Subject:
    """Make these values inputs. What the model itself makes of each is the output NAME + OWN."""
    copy = subject.copy()
    _set_aside(copy, cuts)
    for value in copy.outputs:
        value.name += OWN * (value.name in cuts)
    _add_outputs(copy, [name + OWN for name in cuts])
    copy.proto.graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in cuts.items()
    )
    return copy


def _noise(
    model: onnx.ModelProto, like: str, name: str, share: float, seed: int
) -> list[onnx.NodeProto]:
    """Return nodes that draw an f32 within that share of 1, for each element of a value."""
    opset = max((o.version for o in model.opset_import if o.domain in {"", "ai.onnx"}), default=0)
    if opset <= LAST_RANDOM_OPSET:
        draw: dict[str, Any] = {"low": 1.0 - share, "high": 1.0 + share, "seed": float(seed)}
        return [helper.make_node("RandomUniformLike", [like], [name], dtype=1, **draw)]
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *operands: str, **attributes: Any) -> str:  # noqa: ANN401
        nodes.append(helper.make_node(op, operands, [f"{name}{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    table = np.random.default_rng(seed).uniform(1 - share, 1 + share, DRAWS).astype(np.float32)
    zero, one, period = (add("Constant", value_int=number) for number in (0, 1, DRAWS))
    places = add("Mod", add("Range", zero, add("Size", like), one), period)
    drawn = add("Gather", add("Constant", value=numpy_helper.from_array(table)), places)
    shape = add("Shape", like)
    return [*nodes, helper.make_node("Reshape", [drawn, shape], [name], allowzero=1)]


def shaken(subject: Subject, shares: Mapping[str, float], dtypes: Dtypes, seed: int) -> Subject:
    """Move each element of these values at random, by up to that share of itself."""
    copy = subject.copy()
    _set_aside(copy, shares)
    for position, (name, share) in enumerate(shares.items()):
        own, noise, factor = (name + OWN * count for count in (1, 2, 3))
        dtype = helper.np_dtype_to_tensor_dtype(dtypes[name])
        copy.proto.graph.node.extend(
            [
                *_noise(copy.proto, own, noise, share, seed * len(shares) + position),
                helper.make_node("Cast", [noise], [factor], to=dtype),
                helper.make_node("Mul", [own, factor], [name]),
            ]
        )
    return copy
