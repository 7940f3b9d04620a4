"""Checks Python arguments, and turns them into the library's."""

import ctypes
import operator
import os
import stat
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    cast,
)

from fuseplan import _header as fp
from fuseplan._errors import ArgumentError, FileError, ModelError
from fuseplan._graph import Graph

if TYPE_CHECKING:
    import torch


class Serializable(Protocol):
    """An onnx.ModelProto, described so that its package need not be installed."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802 - protobuf's name.


T = TypeVar("T")
StrPath: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = StrPath | bytes | bytearray | memoryview | Serializable
TorchModel: TypeAlias = "torch.nn.Module | torch.export.ExportedProgram"
Dims: TypeAlias = Mapping[str, SupportsIndex]
Shapes: TypeAlias = Mapping[str, Sequence[SupportsIndex]]
Node: TypeAlias = str | int
ProfilePaths: TypeAlias = StrPath | Iterable[StrPath] | None
Objective: TypeAlias = Literal["median", "p95"]


def _stamp(path: StrPath) -> tuple[int, ...] | None:
    try:
        facts = Path(path).stat()
    except OSError:
        return None
    return facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns


def traced(model: "Model | TorchModel", inputs: object, *, kernels: bool = False) -> Model | Graph:
    """Return the graph of a model of PyTorch's, and any other model as it is."""
    torch = sys.modules.get("torch")  # Without it, the caller can have no such model.
    if torch and isinstance(model, torch.nn.Module | torch.export.ExportedProgram):
        from fuseplan._torch.modules import graph_of

        return graph_of(model, inputs, kernels=kernels)
    if inputs is not None:
        raise ArgumentError("`inputs` are for a PyTorch module; for this model, give `shapes`")
    return cast("Model", model)


@dataclass(frozen=True)
class Source:
    """A model that can be read again later: its bytes, its graph, or else its file."""

    data: bytes | None = None
    name: str = ""
    absolute: str = ""
    stamp: tuple[int, ...] | None = None
    graph: Graph | None = None

    @classmethod
    def of(cls, model: Model | Graph) -> Self:
        """Take any form of a model."""
        if isinstance(model, Graph):
            return cls(graph=model)
        if isinstance(model, bytes | bytearray | memoryview):
            return cls(bytes(model))
        if isinstance(model, str | os.PathLike):
            return cls._of_file(os.fsdecode(c_path(model)))
        if (kind := type(model).__name__) != "ModelProto":
            advice = '; for PyTorch, use torch.compile(backend="fuseplan")' * callable(model)
            raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {kind}{advice}")
        try:
            return cls(model.SerializeToString())
        except Exception as error:  # Each protobuf backend has its own for a message too large.
            raise ModelError(
                f"the ModelProto cannot be serialised ({error}); from 2 GiB on, save it with "
                "external data and give its path"
            ) from error

    @classmethod
    def _of_file(cls, name: str) -> Self:
        path = Path(name)
        try:
            if stat.S_ISREG(path.stat().st_mode):
                return cls(None, name, str(path.absolute()), _stamp(name))
            return cls(path.read_bytes(), name)  # A pipe can be read only once.
        except OSError as error:
            raise FileError(f"{name}: cannot read: {error.strerror}; check the path") from error

    @property
    def folder(self) -> str:
        """Where the file is, with any external weights; empty if there is no file."""
        return str(Path(self.absolute).parent) if self.absolute else ""

    def is_at(self, path: StrPath) -> bool:
        """Say whether this path leads to the model's file."""
        return self.stamp is not None and _stamp(path) == self.stamp

    def path(self) -> str:
        """Return a path of the file, which must be as it was at first."""
        for path in (self.name, self.absolute):
            if self.is_at(path):
                return path
        raise FileError(f"{self.name}: the file has changed or gone; plan or cost it again")


def _without_nul(text: bytes) -> bytes:
    if b"\0" in text:
        raise ArgumentError(f"{text[:80]!r} holds a NUL character; take it out")
    return text


def c_path(path: StrPath) -> bytes:
    """Encode a path."""
    if not (encoded := os.fsencode(path)):
        raise ArgumentError("a path is empty; give the name of a file")
    return _without_nul(encoded)


def c_name(name: str) -> bytes:
    """Encode the name of a size, an input or a node."""
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not {type(name).__name__}")
    return _without_nul(name.encode(errors="surrogateescape"))


def c_node(node: Node) -> bytes:
    """Encode a node's name or id."""
    return c_name(node if isinstance(node, str) else f"#{operator.index(node)}")


def c_array(kind: Any, items: Iterable[object]) -> Any:  # noqa: ANN401 - ctypes is untyped here.
    """Make an array, which keeps what its items point to alive."""
    listed = list(items)
    return (kind * len(listed))(*listed)


def lasting_target(target: StrPath) -> bytes:
    """Encode a target so that it means the same from another working directory."""
    name = os.fsdecode(c_path(target))
    is_word = not any(mark in name for mark in "./")
    is_file = not isinstance(target, str) or not (is_word or name.lstrip().startswith("{"))
    return c_path(Path(name).absolute() if is_file else name)


def choice(parameter: str, value: str, choices: Sequence[str]) -> int:
    """Return the position of a word among the choices."""
    if value not in choices:
        raise ArgumentError(f"{parameter} cannot be {value!r}; use {', '.join(choices)}")
    return choices.index(value)


def by_name(parameter: str, given: Mapping[str, T] | None) -> dict[str, T]:
    """Copy a mapping that may be left out."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{parameter} is a dict by name, not {type(given).__name__}")
    return dict(given or {})


def whole_number(what: str, value: SupportsIndex) -> int:
    """Return a number that can be a size."""
    try:
        number = operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number < 2**63:
        raise ArgumentError(f"{what} cannot be {value!r}; give a whole number from 0, below 2^63")
    return number


@dataclass(frozen=True)
class Sizes:
    """Numbers for symbolic sizes, and for whole inputs."""

    dims: dict[str, int]
    shapes: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, dims: Dims | None, shapes: Shapes | None) -> Self:
        """Check and copy a caller's."""
        return cls(
            {
                name: whole_number(f"size {name!r}", size)
                for name, size in by_name("dims", dims).items()
            },
            {
                name: tuple(whole_number(f"a size of input {name!r}", size) for size in shape)
                for name, shape in by_name("shapes", shapes).items()
            },
        )

    def options(self) -> fp.SizeOptions:
        """Return them as the library takes them."""
        dims = [fp.DimBinding(c_name(name), size) for name, size in self.dims.items()]
        shapes = [
            fp.ShapeBinding(c_name(name), c_array(ctypes.c_uint64, shape), len(shape))
            for name, shape in self.shapes.items()
        ]
        return fp.SizeOptions(
            c_array(fp.DimBinding, dims), len(dims), c_array(fp.ShapeBinding, shapes), len(shapes)
        )


@dataclass(frozen=True)
class Profiles:
    """The measurements that correct a target's times. By default there are none."""

    paths: tuple[bytes, ...] = ()
    objective: int = 0
    hardware: bytes | None = None

    @classmethod
    def of(cls, profile: ProfilePaths, objective: str, hardware: str | None) -> Self:
        """Check and copy a caller's, so that they mean the same from another working directory."""
        paths = [profile] if isinstance(profile, str | os.PathLike) else profile or ()
        return cls(
            tuple(c_path(Path(path).absolute()) for path in paths),
            choice("objective", objective, fp.OBJECTIVES),
            None if hardware is None else c_name(hardware),
        )

    def options(self) -> fp.ProfileChoice:
        """Return them as the library takes them."""
        paths = c_array(ctypes.c_char_p, self.paths)
        return fp.ProfileChoice(self.objective, paths, len(self.paths), self.hardware)
