"""`torch.compile(model, backend="fuseplan")`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from fuseplan._errors import ArgumentError, FileError
from fuseplan._torch.budget import partition_within
from fuseplan._torch.compiler import compile_graph, give_up
from fuseplan._torch.device import Program
from fuseplan._torch.devices import device_of
from fuseplan._torch.guards import guard_inputs, needs_eager
from fuseplan._torch.layout import put_channels_last
from fuseplan._torch.losses import fuse_losses
from fuseplan._torch.options import Options
from fuseplan._torch.partition import DECOMPOSITIONS, forward_nodes, keeping_random_ops
from fuseplan._torch.private import (
    OpOverload,
    RestartAnalysis,
    aot_autograd,
    is_traceable_wrapper_subclass,
)
from fuseplan._torch.simplify import remove_dead
from fuseplan._torch.sizes import Symbols
from fuseplan._torch.strides import MistracedError, check_strides, with_eager_strides
from fuseplan._torch.updates import only_updates


def _takes_gradients(module: fx.GraphModule, inputs: Sequence[Any]) -> bool:
    # A graph may turn them on itself.
    given = (*inputs, *module.parameters()) if torch.is_grad_enabled() else ()
    made = (n.meta.get("example_value") for n in module.graph.output_node().all_input_nodes)
    return any(getattr(each, "requires_grad", False) for each in (*given, *made))


@dataclass
class _Compilers:
    """What AOTAutograd calls for one graph of Dynamo's."""

    options: Options
    trusts_inputs: bool
    corrections: dict[OpOverload, Callable[..., Any]] = field(default_factory=dict)

    def inference(self, module: fx.GraphModule, inputs: object) -> Program:
        check_strides(list(module.graph.nodes), self.corrections)
        if only_updates(module.graph):
            fuse_losses(module, set(module.graph.nodes))
        return self.forward(module, inputs, "inference")

    def forward(self, module: fx.GraphModule, inputs: object, stage: str = "forward") -> Program:
        return compile_graph(
            module, inputs, options=self.options, stage=stage, trusts_inputs=self.trusts_inputs
        )

    def backward(self, module: fx.GraphModule, inputs: object) -> Program:
        options = self.options.for_backward()
        return compile_graph(module, inputs, options=options, stage="backward", trusts_inputs=False)

    def partition(self, joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        forward = forward_nodes(joint.graph, kwargs["num_fwd_outputs"])
        check_strides(forward, self.corrections)
        # Layouts are chosen first, so that what is saved keeps them.
        if only_updates(joint.graph):
            fuse_losses(joint, set(forward))
            put_channels_last(joint.graph, Symbols(joint.graph), device_of(joint.graph))
            remove_dead(joint.graph)
        return partition_within(self.options, joint, *args, **kwargs)

    def compile(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        takes_gradients = _takes_gradients(module, inputs)
        while True:
            compiler = aot_autograd(
                inference_compiler=self.inference,
                fw_compiler=self.forward,
                bw_compiler=self.backward,
                partition_fn=self.partition,
                decompositions=DECOMPOSITIONS | self.corrections,
                keep_inference_input_mutations=not takes_gradients,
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
        give_up(error)
        return module.forward
