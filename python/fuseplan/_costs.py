"""The cost of each node."""

import ctypes
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from fuseplan import _header as fp
from fuseplan._arguments import (
    Dims,
    Model,
    Objective,
    ProfilePaths,
    Profiles,
    Shapes,
    Sizes,
    Source,
    StrPath,
    TorchModel,
    by_name,
    choice,
    lasting_target,
    traced,
)
from fuseplan._calls import Scope, collect, run
from fuseplan._reports import CostRecord, NodeRecord, Report


class Cost(Report):
    """What `fuseplan.cost` returns. A symbolic count is a string, and an unknown one is None."""

    __module__ = "fuseplan"

    def __init__(
        self, source: Source, target: bytes, convention: int, profiles: Profiles, sizes: Sizes
    ) -> None:
        def write(scope: Scope) -> list[str]:
            size = ctypes.sizeof(fp.CostOptions)
            options = fp.CostOptions(size, target, sizes.options(), scope.warning_sink, convention)
            options.profiles = profiles.options()
            costs = scope.create("fp_costs_create", "fp_costs_free", scope.open(source), options)
            forms = fp.FORMAT_TEXT, fp.FORMAT_JSON
            return [collect("fp_costs_write", costs, form).decode() for form in forms]

        super().__init__(*run(write))
        self._question = source, target, convention, profiles

    @property
    def total(self) -> CostRecord:
        """The cost of the counted nodes, and in `uncounted` how many it leaves out."""
        total: CostRecord = self._members["total"]
        return total

    @property
    def nodes(self) -> list[NodeRecord]:
        """Each node's cost, in the file's order."""
        return list(self._members["nodes"])

    def evaluate(self, inputs: Mapping[str, object]) -> "Cost":
        """Cost the model again at the shapes of these inputs: arrays, tensors or tuples of sizes.

        They take the place of the sizes that were given before.
        """
        shapes = {name: _shape_of(name, value) for name, value in by_name("inputs", inputs).items()}
        return Cost(*self._question, Sizes.of(None, shapes))


def _shape_of(name: str, value: object) -> Sequence[Any]:
    if isinstance(value, numbers.Number):
        return ()
    if isinstance(value, tuple | list):
        return value
    if not hasattr(value, "shape"):
        raise TypeError(
            f"input {name!r} is a {type(value).__name__}; give an array, a tensor or a shape"
        )
    # It is a method of ONNX Runtime's OrtValue.
    return tuple(value.shape() if callable(value.shape) else value.shape)


def cost(
    model: "Model | TorchModel",
    target: StrPath = "cpu",
    *,
    inputs: object = None,
    count: Literal["kernel", "onnx"] = "kernel",
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    profile: ProfilePaths = None,
    objective: Objective = "median",
    hardware: str | None = None,
) -> Cost:
    """Count each node's FLOPs, bytes moved and time. Sizes that are not bound stay symbolic.

    The model may be an ExportedProgram, or a PyTorch module with example `inputs`.
    """
    convention = choice("count", count, fp.CONVENTIONS)
    profiles = Profiles.of(profile, objective, hardware)
    source = Source.of(traced(model, inputs))
    return Cost(source, lasting_target(target), convention, profiles, Sizes.of(dims, shapes))
