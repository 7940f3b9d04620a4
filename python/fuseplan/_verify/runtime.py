"""A model in ONNX Runtime."""

import copy
import ctypes
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto
from onnx import external_data_helper as external

from fuseplan._arguments import Source
from fuseplan._calls import run
from fuseplan._errors import FileError, ModelError
from fuseplan._libraries import memory_file
from fuseplan._onnxruntime import ADVICE, Kernels, load, quiet_options, short_reason

RANDOM_OPS = {
    "Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform",
    "RandomUniformLike",
}  # fmt: skip
GENERATED_DOMAIN = "fuseplan.kernels."
PLAIN_TYPE = re.compile(r"tensor\((bool|u?int(8|16|32|64)|float16|float|double)\)")
# The domain of the library that `fuse` writes for a model in which it generates nothing.
NO_KERNELS = "fuseplan.kernels.412f1275e10017f3"


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """Return the bodies of an If, a Loop or a Scan."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yield a graph and every body within it."""
    pending = [graph]
    for each in pending:
        pending += (body for node in each.node for body in subgraphs(node))
        yield each


class Subject:
    """One of the two models."""

    def __init__(self, source: Source, letter: str) -> None:
        self.source, self.folder = source, source.folder
        self.name = source.name or f"model {letter}"
        data = Path(source.path()).read_bytes() if source.data is None else source.data
        try:
            self.proto = onnx.load_model_from_string(data)
        except Exception:  # noqa: BLE001 - each protobuf backend has its own.
            self.proto = onnx.ModelProto()
        if not self.proto.HasField("graph"):
            run(lambda scope: scope.open(source), quiet=True)  # It knows many other formats.
            raise ModelError(f"{self.name}: not an ONNX model; only those can be run")
        values = [*self.proto.graph.input, *self.proto.graph.output]
        names = [value.name for value in values]
        names += (size.dim_param for value in values for size in value.type.tensor_type.shape.dim)
        if not all(isinstance(name, str) for name in names):  # Protobuf gives those as bytes.
            raise ModelError(
                f"{self.name}: the name of an input, output or size is not UTF-8; rename it"
            )
        stored = {tensor.name for tensor in self.proto.graph.initializer}
        stored.update(tensor.values.name for tensor in self.proto.graph.sparse_initializer)
        self.inputs = [value for value in self.proto.graph.input if value.name not in stored]
        self.outputs = list(self.proto.graph.output)
        self.probes: list[str] = []  # Inner values that were made outputs too.
        self.is_edited = False
        self.kernels: Kernels | None = None
        self.served: set[str] = set()  # The domains that those have.
        self._follow_links()

    def _external(self) -> list[onnx.TensorProto]:
        """Return the tensors whose values are in another file."""
        attributes = [attribute for node in self._nodes() for attribute in node.attribute]
        bodies = [self.proto.graph, *(attribute.g for attribute in attributes)]
        sparse = [tensor for graph in bodies for tensor in graph.sparse_initializer]
        sparse += (attribute.sparse_tensor for attribute in attributes)
        tensors = [tensor for graph in bodies for tensor in graph.initializer]
        tensors += (tensor for each in attributes for tensor in (each.t, *each.tensors))
        tensors += (tensor for each in sparse for tensor in (each.values, each.indices))
        return [*filter(external.uses_external_data, tensors)]

    def _follow_links(self) -> None:
        """Name the real files, where the model and its weights are links into one folder.

        So it is in a Hugging Face cache. The runtime follows such links only from a model's path.
        """
        if not self.folder or not Path(self.source.absolute).is_symlink():
            return
        real = Path(self.source.absolute).resolve().parent
        places = [e for each in self._external() for e in each.external_data if e.key == "location"]
        files = [Path(os.path.realpath(Path(self.folder, str(place.value)))) for place in places]
        if all(file.is_relative_to(real) for file in files):
            self.folder = str(real)
            for place, file in zip(places, files, strict=True):
                place.value = str(file.relative_to(real))

    def copy(self) -> Self:
        """Return a subject whose graph can be edited."""
        twin = copy.copy(self)
        twin.proto, twin.is_edited = copy.deepcopy(self.proto), True
        twin.outputs = list(twin.proto.graph.output)
        return twin

    def runnable(self, *, as_deployed: bool) -> tuple[str | bytes, str]:
        """Return what the runtime is to load, and the folder of its weights if that is bytes."""
        source, keeps_functions = self.source, as_deployed or not self.served
        if not self.is_edited and keeps_functions:
            return source.path() if source.data is None else source.data, ""
        if keeps_functions:
            return self.proto.SerializeToString(), self.folder
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        # The runtime would silently run a function in place of a kernel that it lacks.
        del proto.functions[:]
        proto.functions.extend(f for f in self.proto.functions if f.domain not in self.served)
        return proto.SerializeToString(), self.folder

    def _nodes(self) -> list[onnx.NodeProto]:
        nodes = [node for function in self.proto.functions for node in function.node]
        roots = [self.proto.graph, *(body for node in nodes for body in subgraphs(node))]
        return nodes + [node for root in roots for graph in graphs(root) for node in graph.node]

    def domains(self) -> set[str]:
        """Return those that nodes use. A model that the runtime saved imports all that it knew."""
        return {str(node.domain) for node in self._nodes()}

    def random_nodes(self) -> list[onnx.NodeProto]:
        """Return the nodes that may draw random numbers."""
        return [
            node
            for node in self._nodes()
            if node.domain in {"", "ai.onnx"}
            and node.output
            and (node.op_type in RANDOM_OPS or (node.op_type == "Dropout" and any(node.input[2:])))
        ]


def generated_domains(subject: Subject) -> set[str]:
    """Return the domains of the generated libraries that a model was fused for."""
    return {domain for domain in subject.domains() if domain.startswith(GENERATED_DOMAIN)}


def share_kernels(subjects: Sequence[Subject], library: Path) -> None:
    """Give the library to its models. Without it they would run, and prove nothing about it."""
    try:
        code = library.read_bytes()
    except OSError as error:
        raise FileError(f"{library}: cannot read: {error.strerror}; check the path") from error
    offered = {name.decode() for name in re.findall(rb"fuseplan\.kernels\.[0-9a-f]{16}", code)}
    wanted = set().union(*map(generated_domains, subjects))
    if not offered & (wanted or {NO_KERNELS}):
        raise ModelError(f"{library}: these are the kernels of neither model; {ADVICE}")
    # From the bytes that were read: a library of that path may be loaded already, and be another.
    kernels = Kernels(str(library), memory_file(code))
    for subject in subjects:
        subject.served = offered & generated_domains(subject)
        subject.kernels = kernels if subject.served else None


def seed_alike(a: Subject, b: Subject, seed: int) -> int:
    """Give matching random nodes the same seed, and return how many of them `a` has.

    The runtime's own seed depends on a node's position. Here nodes match by the name of their
    output, or else by their order among the rest of their type.
    """
    found = [subject.random_nodes() for subject in (a, b)]
    shared = set.intersection(*({node.output[0] for node in nodes} for nodes in found))
    for subject, nodes in zip((a, b), found, strict=True):
        counts: dict[str, int] = {}
        for node in nodes:
            key = node.output[0] if node.output[0] in shared else f"\0{node.op_type}"
            counts[key] = counts.get(key, 0) + 1
            if all(attribute.name != "seed" for attribute in node.attribute):
                # 24 bits, since most of these ops take a float.
                number = zlib.crc32(f"{seed} {counts[key]} {key}".encode()) >> 8
                value = number if node.op_type == "Dropout" else float(number)
                node.attribute.append(onnx.helper.make_attribute("seed", value))
                subject.is_edited = True
    return len(found[0])


def _is_foreign(element_type: int) -> bool:
    """Tell whether NumPy lacks this type, so that it must cross as raw memory."""
    return element_type >= TensorProto.BFLOAT16


def _to_runtime(value: object, *, always: bool) -> object:
    if not isinstance(value, np.ndarray) or value.dtype.kind in "OU":
        return value
    element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    if not always and not _is_foreign(element_type):
        return value
    bits = np.require(value, requirements="C").view(f"u{value.itemsize}")
    if element_type > TensorProto.BFLOAT16:  # Types of 4 bits or fewer are packed in the runtime.
        packed = onnx.numpy_helper.from_array(value).raw_data.ljust(value.nbytes, b"\0")
        bits = np.frombuffer(packed, bits.dtype).reshape(value.shape)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)


def _from_runtime(value: Any) -> object:  # noqa: ANN401 - the runtime ships no types.
    if not _is_foreign(value.element_type()):
        return value.numpy()
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return onnx.numpy_helper.to_array(tensor)


class Session:
    """A subject, loaded. With 0 `threads`, the runtime chooses how many.

    With `trace`, the start of a file's path, the runtime's profiler records every run.
    """

    def __init__(
        self,
        subject: Subject,
        *,
        optimised: bool = False,
        threads: int = 0,
        trace: Path | None = None,
    ) -> None:
        self._name = subject.name
        self._outputs = [value.name for value in subject.outputs]
        self._is_raw = any(_is_foreign(v.type.tensor_type.elem_type) for v in subject.outputs)
        model, folder = subject.runnable(as_deployed=optimised)
        options = quiet_options(optimised=optimised, folder=folder)
        options.intra_op_num_threads = threads
        # Or one session's idle threads would take the cores from the other's run.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not optimised:
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if trace:
            options.enable_profiling, options.profile_file_prefix = True, os.fsencode(trace)
        self._session = load(self._name, model, options, subject.kernels)
        plain = {v.name for v in self._session.get_outputs() if PLAIN_TYPE.fullmatch(v.type)}
        self._outputs += (name for name in subject.probes if name in plain)
        self.overridable = {value.name for value in self._session.get_overridable_initializers()}

    def call(self, inputs: Mapping[str, object]) -> Callable[[], list[Any]]:
        """Return a function that runs the model on these inputs, and does nothing else."""
        run = self._session.run_with_ort_values if self._is_raw else self._session.run
        try:
            feeds = {name: _to_runtime(v, always=self._is_raw) for name, v in inputs.items()}
        except Exception as error:  # The runtime's exceptions have no base of their own.
            raise self._failure(error) from error

        def call() -> list[Any]:
            try:
                return list(run(self._outputs, feeds))
            except Exception as error:
                raise self._failure(error) from error

        return call

    def _failure(self, error: Exception) -> ModelError:
        return ModelError(f"{self._name}: does not run: {short_reason(error)}")

    def run(self, inputs: Mapping[str, object]) -> dict[str, object]:
        """Return the outputs by name."""
        results = self.call(inputs)()
        try:
            values = [*map(_from_runtime, results)] if self._is_raw else results
        except Exception as error:
            raise self._failure(error) from error
        return dict(zip(self._outputs, values, strict=True))

    def known_shapes(self) -> dict[str, list[int | str | None]]:
        """Return what the runtime knows, before a run, of the inputs' and outputs' shapes."""
        values = *self._session.get_inputs(), *self._session.get_outputs()
        return {value.name: value.shape for value in values}

    def trace(self) -> Path:
        """Stop the profiler, and return its file."""
        return Path(self._session.end_profiling())
