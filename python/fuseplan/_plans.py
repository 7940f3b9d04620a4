"""Planning and fusing."""

import ctypes
import html
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, TypedDict, Unpack, overload

from fuseplan import _header as fp
from fuseplan._arguments import (
    Dims,
    Model,
    Node,
    Objective,
    ProfilePaths,
    Profiles,
    Shapes,
    Sizes,
    Source,
    StrPath,
    TorchModel,
    c_array,
    c_node,
    c_path,
    choice,
    lasting_target,
    traced,
)
from fuseplan._calls import Scope, call, collect, run
from fuseplan._errors import ArgumentError, require
from fuseplan._graph import Graph
from fuseplan._reports import CostRecord, FusionRecord, Report

if TYPE_CHECKING:
    import onnx

Strategy: TypeAlias = Literal["optimal", "greedy", "all", "none"]
Pins: TypeAlias = Iterable[str | Iterable[Node]]


class Choices(TypedDict, total=False):
    """The keywords of `plan` that `fuse` takes too."""

    dims: Dims | None
    shapes: Shapes | None
    strategy: Strategy
    pins: Pins
    bans: Iterable[Node]
    cache: StrPath | None
    profile: ProfilePaths
    objective: Objective
    hardware: str | None


@dataclass(frozen=True)
class Question:
    """All that decides a plan, so that asking again gives the same one."""

    source: Source
    target: bytes | None
    sizes: Sizes
    strategy: int
    pins: list[bytes]
    bans: list[bytes]
    cache: bytes | None
    profiles: Profiles
    flags: int = 0

    @classmethod
    def of(cls, model: Model | Graph, target: StrPath | None, choices: Choices) -> Self:
        """Check and copy a caller's arguments."""
        if unknown := choices.keys() - Choices.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        pins, bans, cache = choices.get("pins", ()), choices.get("bans", ()), choices.get("cache")
        return cls(
            Source.of(model),
            None if target is None else lasting_target(target),
            Sizes.of(choices.get("dims"), choices.get("shapes")),
            choice("strategy", choices.get("strategy", "optimal"), fp.STRATEGIES),
            [b",".join(_nodes(pin)) for pin in ([pins] if isinstance(pins, str) else pins)],
            _nodes(bans),
            None if cache is None else c_path(cache),
            Profiles.of(
                choices.get("profile"), choices.get("objective", "median"), choices.get("hardware")
            ),
        )

    def plan(self, scope: Scope, **more: object) -> ctypes.c_void_p:
        """Make the fp_plan. `more` are other members of its options."""
        options = fp.PlanOptions(
            size=ctypes.sizeof(fp.PlanOptions),
            target=self.target,
            sizes=self.sizes.options(),
            warnings=scope.warning_sink,
            pins=c_array(ctypes.c_char_p, self.pins),
            pin_count=len(self.pins),
            bans=c_array(ctypes.c_char_p, self.bans),
            ban_count=len(self.bans),
            cache=self.cache,
            strategy=self.strategy,
            flags=self.flags,
            profiles=self.profiles.options(),
            **more,
        )
        return scope.create("fp_plan_create", "fp_plan_free", scope.open(self.source), options)


def _nodes(nodes: Node | Iterable[Node]) -> list[bytes]:
    return [c_node(node) for node in ([nodes] if isinstance(nodes, str | int) else nodes)]


class Plan(Report):
    """What `fuseplan.plan` returns."""

    __module__ = "fuseplan"

    def __init__(self, question: Question, *, quiet: bool = False) -> None:
        def write(scope: Scope) -> list[str]:
            handle = question.plan(scope)
            forms = fp.FORMAT_TEXT, fp.FORMAT_JSON
            return [collect("fp_plan_write", handle, form).decode() for form in forms]

        super().__init__(*run(write, quiet=quiet))
        self._question = replace(question, cache=None)

    @property
    def fusions(self) -> list[FusionRecord]:
        """The chosen fusions, in topological order."""
        return list(self._members["fusions"])

    @property
    def before(self) -> CostRecord:
        """The totals of the graph unfused."""
        totals: CostRecord = self._members["before"]
        return totals

    @property
    def after(self) -> CostRecord:
        """The totals with the chosen fusions."""
        totals: CostRecord = self._members["after"]
        return totals

    def explain(self, node: Node, other: Node | None = None) -> str:
        """Say why a node, or a pair, is or is not fused. A node is a name, an output or an id.

        An op type, such as "MatMul", sums up all nodes of that type.
        """
        nodes = c_node(node), None if other is None else c_node(other)

        def write(scope: Scope) -> bytes:
            return collect("fp_plan_explain", self._question.plan(scope), *nodes, fp.FORMAT_TEXT)

        return run(write, quiet=True).decode().rstrip("\n")

    def to_html(self) -> str:
        """Return the report as one page that needs no other file."""
        return self._written(fp.FORMAT_HTML)

    def to_dot(self) -> str:
        """Return the graph for Graphviz, with a cluster around each fusion."""
        return self._written(fp.FORMAT_DOT)

    def _repr_html_(self) -> str:
        # The sandbox keeps the page and the notebook from reaching each other.
        return (
            f'<iframe title="fuseplan report" sandbox="allow-scripts" '
            f'srcdoc="{html.escape(self.to_html())}" '
            f'style="width: 100%; height: 760px; border: 0"></iframe>'
        )

    def _written(self, form: int) -> str:
        def write(scope: Scope) -> bytes:
            return collect("fp_plan_write", self._question.plan(scope), form)

        return run(write, quiet=True).decode()


def plan(
    model: "Model | TorchModel",
    target: StrPath | None = None,
    *,
    inputs: object = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    strategy: Strategy = "optimal",
    pins: Pins = (),
    bans: Iterable[Node] = (),
    cache: StrPath | None = None,
    profile: ProfilePaths = None,
    objective: Objective = "median",
    hardware: str | None = None,
    candidates: bool = False,
    kernels: bool | None = None,
) -> Plan:
    """Choose the fusions of a model: a path, bytes or an onnx.ModelProto.

    It may also be an ExportedProgram, or a PyTorch module with example `inputs`.
    Each of `pins` lists nodes that must be one fusion. Each of `bans` is a fused kind, or a node,
    that is never fused. With `candidates`, the report lists every candidate that was not chosen.
    `profile` is one file of measured times, or several; `hardware` names the device that they are
    of, or is "any". With `kernels`, the plan counts on generated kernels, as `session` does.

    With no target, an ONNX model is planned for "ort" with generated kernels, or with
    `kernels=False` for "onnx", as `fuse` does. Any other model is planned for "cpu", as is one
    whose profile is not of ONNX Runtime, and a module with `kernels` for "torch".
    """
    choices = Choices(
        dims=dims,
        shapes=shapes,
        strategy=strategy,
        pins=pins,
        bans=bans,
        cache=cache,
        profile=profile,
        objective=objective,
        hardware=hardware,
    )
    source = traced(model, inputs, kernels=bool(kernels))
    if target is None and kernels and isinstance(source, Graph):
        target = "torch"
    aim = fp.PLAN_FASTEST if kernels is None else fp.PLAN_GENERATE if kernels else fp.PLAN_PORTABLE
    flags = aim | bool(candidates) * fp.PLAN_ALL_CANDIDATES
    return Plan(replace(Question.of(source, target, choices), flags=flags))


def _check_library(kernels: StrPath, source: Source, output: StrPath | None) -> None:
    if isinstance(kernels, bool):
        raise TypeError("kernels is the path of the library to write, such as 'model.so'")
    if source.is_at(kernels) or (output and Path(output).resolve() == Path(kernels).resolve()):
        raise ArgumentError(f"kernels={kernels} would overwrite a model; give it its own name")


def write_options(scope: Scope, weights: StrPath | None) -> fp.WriteOptions:
    """Return the options for a model without its kernels."""
    return fp.WriteOptions(
        size=ctypes.sizeof(fp.WriteOptions),
        weight_folder=None if weights is None else c_path(weights),
        warnings=scope.warning_sink,
    )


@overload
def fuse(
    model: Model,
    target: StrPath | None = ...,
    *,
    output: None = None,
    weights: StrPath | None = ...,
    kernels: StrPath | None = ...,
    **choices: Unpack[Choices],
) -> "onnx.ModelProto": ...
@overload
def fuse(
    model: Model,
    target: StrPath | None = ...,
    *,
    output: StrPath,
    weights: StrPath | None = ...,
    kernels: StrPath | None = ...,
    **choices: Unpack[Choices],
) -> None: ...
def fuse(
    model: Model,
    target: StrPath | None = None,
    *,
    output: StrPath | None = None,
    weights: StrPath | None = None,
    kernels: StrPath | None = None,
    **choices: Unpack[Choices],
) -> "onnx.ModelProto | None":
    """Return the fused model, or save it as the ONNX file `output`, which can be of any size.

    With no target it has only standard operators, unless `kernels` names a shared library
    to generate and compile for ONNX Runtime. `weights` is a folder, besides the model's
    own, from which external data may be read. The other keywords are those of `plan`: dims,
    shapes, strategy, pins, bans, cache, profile, objective and hardware.
    """
    if output is None:
        require("fuse() without output=PATH", "onnx")
    flags = fp.PLAN_PORTABLE if kernels is None else fp.PLAN_GENERATE
    question = replace(Question.of(model, target, choices), flags=flags)
    if kernels is not None:
        _check_library(kernels, question.source, output)

    def write(scope: Scope) -> bytes | None:
        options, chosen = write_options(scope, weights), question.plan(scope)
        fused = scope.create("fp_plan_apply", "fp_model_free", chosen)
        if kernels is not None:
            options.library_path, options.kernels = c_path(kernels), scope.compile(chosen)
        if output is None:
            return collect("fp_model_write", fused, options)
        call("fp_model_save", fused, options, c_path(output))
        return None

    if (data := run(write)) is None:
        return None
    import onnx

    return onnx.load_model_from_string(data)
