"""`torch.compile(model, backend="fuseplan")`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._inductor import config

from fuseplan._calls import write_file
from fuseplan._errors import ArgumentError, DependencyError, FileError, warn
from fuseplan._torch.layout import put_channels_last
from fuseplan._torch.lower import device_of
from fuseplan._torch.nodes import mutates
from fuseplan._torch.options import Options
from fuseplan._torch.partition import partition
from fuseplan._torch.planning import make_plan, runnable
from fuseplan._torch.prepare import copy_of, prepare
from fuseplan._torch.program import Program, write_program
from fuseplan._torch.schedule import Schedule
from fuseplan._torch.sizes import Symbols

_warned: set[str] = set()


def _warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        warn(message)


def _compile(
    module: fx.GraphModule, target: str, options: Options, stage: str, *, generates: bool
) -> Program:
    graph = copy_of(module.graph)
    if stage == "inference":
        put_channels_last(graph, Symbols(graph))
    prepared = prepare(graph, generates=generates)
    symbols = prepared.symbols
    outcome = make_plan(
        prepared.lowering,
        symbols,
        target,
        options.choices,
        generates=generates,
        report_format=options.report_format,
    )
    if options.report and outcome.report is not None:
        write_file(options.report, outcome.report)
    unused = (each for each in prepared.expansions if outcome.members.isdisjoint(each.parts))
    stand_ins = {part: result for each in unused for part, result in each.replaced.items()}
    schedule = Schedule(graph, symbols, outcome.fusions, stand_ins)
    # Dynamo guards the layouts of a forward pass's inputs.
    return write_program(module, graph, schedule, symbols, trusts_inputs=stage != "backward")


def compile_graph(module: fx.GraphModule, _: object, *, options: Options, stage: str) -> Program:
    """Compile one graph of AOTAutograd's: of the "inference", "forward" or "backward" stage."""
    as_traced: Program = make_boxed_func(module.forward)
    # AOTAutograd leaves few of these, such as a change of an input's storage.
    if any(map(mutates, module.graph.nodes)):
        return as_traced
    device = device_of(module.graph).type
    target, can_generate = runnable(options.target or ("h100" if device == "cuda" else "torch"))
    try:
        if can_generate and device == "cpu":
            try:
                return _compile(module, target, options, stage, generates=True)
            except DependencyError as error:
                _warn_once("compiler", f"fuseplan uses only PyTorch's operators: {error}")
        return _compile(module, target, options, stage, generates=False)
    except (ArgumentError, FileError):
        raise
    except Exception as error:  # noqa: BLE001 - the graph can still run, whatever it holds.
        warn(f"fuseplan leaves a graph as it is: {type(error).__name__}: {error}")
        return as_traced


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile one graph of Dynamo's."""
    if mode is not None:
        raise ArgumentError(f"mode={mode!r} is Inductor's; leave it out")
    own = Options.of(options or {})
    compiler = aot_autograd(
        inference_compiler=functools.partial(compile_graph, options=own, stage="inference"),
        fw_compiler=functools.partial(compile_graph, options=own, stage="forward"),
        bw_compiler=functools.partial(compile_graph, options=own.for_backward(), stage="backward"),
        partition_fn=partition,
    )
    # Else tracing drops a random op whose result is unused, which changes every later one.
    with config.patch(fallback_random=True):
        return compiler(module, example_inputs)
