"""`torch.compile(model, backend="fuseplan")`."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from fuseplan._calls import write_file
from fuseplan._errors import ArgumentError, DependencyError, FileError, warn
from fuseplan._torch.device import Program
from fuseplan._torch.devices import device_of
from fuseplan._torch.guards import guard_inputs, needs_eager
from fuseplan._torch.layout import put_channels_last
from fuseplan._torch.nodes import mutates
from fuseplan._torch.options import Options
from fuseplan._torch.partition import DECOMPOSITIONS, forward_nodes, keeping_random_ops, partition
from fuseplan._torch.planning import check_choices, make_plan, runnable
from fuseplan._torch.prepare import copy_of, prepare
from fuseplan._torch.private import (
    OpOverload,
    RestartAnalysis,
    aot_autograd,
    is_traceable_wrapper_subclass,
    make_boxed_func,
    mark_boxed,
)
from fuseplan._torch.program import write_program
from fuseplan._torch.replay import with_replay
from fuseplan._torch.simplify import remove_dead
from fuseplan._torch.sizes import Symbols
from fuseplan._torch.strides import MistracedError, check_strides, with_eager_strides

_warned: set[str] = set()


def _warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        warn(message)


def _give_up(error: Exception) -> None:
    """Let a graph that we fail on run as it is, unless the user wants to see the failure."""
    if os.environ.get("FUSEPLAN_STRICT"):
        raise error
    warn(f"fuseplan leaves a graph as it is: {type(error).__name__}: {error}")


def _compile(
    module: fx.GraphModule,
    target: str,
    options: Options,
    stage: str,
    *,
    generates: bool,
    trusts_inputs: bool,
) -> Program:
    graph, device = copy_of(module.graph), device_of(module.graph)
    if stage == "inference":
        put_channels_last(graph, Symbols(graph), device)
    prepared = prepare(graph, device, generates=generates)
    steps, report = make_plan(
        prepared, target, options.choices, generates=generates, report_format=options.report_format
    )
    if options.report and report is not None:
        write_file(options.report, report)
    program = write_program(
        module, steps, device, trusts_inputs=trusts_inputs, checks=options.check
    )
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
    if any(map(mutates, module.graph.nodes)):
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
    except FileError:
        raise
    except Exception as error:  # noqa: BLE001 - the graph can still run, whatever it holds.
        check_choices(target, options.choices)
        _give_up(error)
        return as_traced


@dataclass
class _Compilers:
    """What AOTAutograd calls for one graph of Dynamo's."""

    options: Options
    trusts_inputs: bool
    corrections: dict[OpOverload, Callable[..., Any]] = field(default_factory=dict)

    def inference(self, module: fx.GraphModule, inputs: object) -> Program:
        check_strides(module.graph.nodes, self.corrections)
        return self.forward(module, inputs, "inference")

    def forward(self, module: fx.GraphModule, inputs: object, stage: str = "forward") -> Program:
        return compile_graph(
            module, inputs, options=self.options, stage=stage, trusts_inputs=self.trusts_inputs
        )

    def backward(self, module: fx.GraphModule, inputs: object) -> Program:
        options = self.options.for_backward()
        return compile_graph(module, inputs, options=options, stage="backward", trusts_inputs=False)

    def partition(self, joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        check_strides(forward_nodes(joint.graph, kwargs["num_fwd_outputs"]), self.corrections)
        # Layouts are chosen first, so that what is saved keeps them.
        if not any(map(mutates, joint.graph.nodes)):
            put_channels_last(joint.graph, Symbols(joint.graph), device_of(joint.graph))
            remove_dead(joint.graph)
        return partition(joint, *args, **kwargs)

    def compile(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        while True:
            compiler = aot_autograd(
                inference_compiler=self.inference,
                fw_compiler=self.forward,
                bw_compiler=self.backward,
                partition_fn=self.partition,
                decompositions=DECOMPOSITIONS | self.corrections,
            )
            try:
                with keeping_random_ops(module.graph):
                    return compiler(module, inputs)
            except MistracedError as error:
                self.corrections |= {op: with_eager_strides(op) for op in error.operators}


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compile one graph of Dynamo's."""
    own, is_guarded = Options.of(options or {}, mode), guard_inputs(module)
    if needs_eager(example_inputs):
        return module.forward
    # AOTAutograd hands over the tensors inside a subclass, which may be in any state.
    compilers = _Compilers(
        own, is_guarded and not any(map(is_traceable_wrapper_subclass, example_inputs))
    )
    try:
        return compilers.compile(module, example_inputs)
    except (ArgumentError, FileError, RestartAnalysis):
        raise
    except Exception as error:  # noqa: BLE001 - eager runs some graphs that AOTAutograd refuses.
        _give_up(error)
        return module.forward
