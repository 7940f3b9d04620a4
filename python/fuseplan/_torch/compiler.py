"""From one graph of ATen operators to the program that runs it."""

import functools
import os
from dataclasses import replace

from torch import fx

from fuseplan._calls import write_file
from fuseplan._errors import DependencyError, FileError, warn
from fuseplan._torch.device import Program
from fuseplan._torch.devices import device_of
from fuseplan._torch.layout import put_channels_last
from fuseplan._torch.nodes import REMARK
from fuseplan._torch.options import BudgetError, Options
from fuseplan._torch.planning import check_choices, make_plan, runnable
from fuseplan._torch.prepare import Prepared, copy_of, prepare
from fuseplan._torch.private import (
    make_boxed_func,
    mark_boxed,
)
from fuseplan._torch.program import write_program
from fuseplan._torch.replay import with_replay
from fuseplan._torch.sizes import Symbols
from fuseplan._torch.updates import detach_updates, only_updates

_warned: set[str] = set()


def _warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        warn(message)


def give_up(error: Exception) -> None:
    """Let a graph that we fail on run as it is, unless the user wants to see the failure."""
    if os.environ.get("FUSEPLAN_STRICT"):
        raise error
    warn(f"fuseplan leaves a graph as it is: {type(error).__name__}: {error}")


def restate(module: fx.GraphModule, stage: str, *, generates: bool) -> Prepared:
    """Return a copy of the graph that is ready to plan."""
    graph, device = copy_of(module.graph), device_of(module.graph)
    updates = detach_updates(graph)
    if stage == "inference":
        put_channels_last(graph, Symbols(graph), device)
    prepared = prepare(graph, device, generates=generates)
    return replace(prepared, updates=updates, remark=module.meta.get(REMARK))


def _compile(
    module: fx.GraphModule,
    target: str,
    options: Options,
    stage: str,
    *,
    generates: bool,
    trusts_inputs: bool,
) -> Program:
    prepared = restate(module, stage, generates=generates)
    device = prepared.device
    steps, report = make_plan(
        prepared, target, options.choices, generates=generates, report_format=options.report_format
    )
    if options.report and report is not None:
        write_file(options.report, report)
    if stage == "inference":
        options.check_budget(steps.peak_bytes)
    program = write_program(module, steps, device, trusts_inputs=trusts_inputs, options=options)
    if options.replay is not False and not options.check:
        program = with_replay(
            program, steps, device, is_forced=bool(options.replay), trusts_inputs=trusts_inputs
        )
    program = device.enter(program)
    mark_boxed(program)
    return program


def compile_graph(
    module: fx.GraphModule, _: object, *, options: Options, stage: str, trusts_inputs: bool
) -> Program:
    """Compile one graph of AOTAutograd's: of the "inference", "forward" or "backward" stage."""
    as_traced: Program = make_boxed_func(module.forward)
    # AOTAutograd leaves few of these, such as a change of an input's storage.
    if not only_updates(module.graph):
        return as_traced
    target, can_generate = runnable(options.target, device_of(module.graph))
    attempt = functools.partial(_compile, module, target, options, stage)
    try:
        if can_generate:
            try:
                return attempt(generates=True, trusts_inputs=trusts_inputs)
            except DependencyError as error:
                _warn_once("compiler", f"fuseplan uses only PyTorch's operators: {error}")
        return attempt(generates=False, trusts_inputs=trusts_inputs)
    except (BudgetError, FileError):
        raise
    except Exception as error:  # noqa: BLE001 - the graph can still run, whatever it holds.
        check_choices(target, options.choices)
        give_up(error)
        return as_traced
