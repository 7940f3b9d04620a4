"""A module or an ExportedProgram as a graph, for `fuseplan.plan` and `fuseplan.cost`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram

from fuseplan._errors import ArgumentError, ModelError
from fuseplan._graph import Graph
from fuseplan._torch.devices import device_of
from fuseplan._torch.layout import put_channels_last
from fuseplan._torch.prepare import copy_of, prepare
from fuseplan._torch.private import DispatchKey, uncompiled
from fuseplan._torch.sizes import Symbols


def _export(module: torch.nn.Module, inputs: object) -> ExportedProgram:
    if inputs is None:
        raise ArgumentError("a module needs example inputs; give inputs=(x, ...)")
    named: dict[str, Any] = dict(inputs) if isinstance(inputs, Mapping) else {}
    listed = tuple(inputs) if isinstance(inputs, tuple | list) else () if named else (inputs,)
    try:
        return torch.export.export(uncompiled(module), listed, named)
    except Exception as error:  # The module's own code may raise anything.
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise ModelError(f"torch.export cannot trace the module: {cause}") from error


def _in_aten(program: ExportedProgram) -> ExportedProgram:
    """Break up only the operators that AOTAutograd does, such as `linear`."""
    composite = DispatchKey.CompositeImplicitAutograd
    table: Any = torch.export.default_decompositions()
    kept = {op: parts for op, parts in table.items() if op.has_kernel_for_dispatch_key(composite)}
    result: ExportedProgram = program.run_decompositions(kept)
    return result


def graph_of(model: torch.nn.Module | ExportedProgram, inputs: object, *, kernels: bool) -> Graph:
    """Trace a model. With `kernels`, it is restated as the backend does."""
    if isinstance(model, ExportedProgram) and inputs is not None:
        raise ArgumentError("an ExportedProgram has its inputs; leave `inputs` out")
    program = _in_aten(model if isinstance(model, ExportedProgram) else _export(model, inputs))
    weights = {
        spec.arg.name: spec.target for spec in program.graph_signature.input_specs if spec.target
    }
    graph = copy_of(program.graph)
    device = device_of(graph)
    generates = kernels and device.generator is not None
    if generates:
        put_channels_last(graph, Symbols(graph), device)
    return prepare(graph, device, generates=generates).lower(weights).graph
