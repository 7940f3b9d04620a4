"""Has Dynamo check on every call what a compiled graph takes for granted."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from fuseplan._torch.private import (
    GlobalStateSource,
    Guard,
    GuardBuilder,
    Source,
    TensorGuards,
    TracingContext,
    callback_handler,
    guard_names,
    install_guard,
    is_constant_source,
    is_in_forward_mode,
    is_traceable_wrapper_subclass,
    match_on_id_for_tensor,
    sources_of_attributes,
)
from fuseplan._torch.private import dynamo_config as config
from fuseplan._torch.runtime import is_ordinary

# With these, Dynamo skips a tensor that is still the same object. But Module.to() changes a
# parameter's dtype, device and strides in place. PyTorch 2.6 always skips it.
_SKIPS_TENSORS = "skip_tensor_guards_with_matching_dict_tags"
_SHORTCUTS = (_SKIPS_TENSORS, "use_recursive_dict_tags_for_guards")


def _take_no_shortcuts() -> None:
    """Turn them off until this frame's guards are built, which is after the backend returns."""
    patch = contextlib.ExitStack()
    patch.enter_context(config.patch({name: False for name in _SHORTCUTS if hasattr(config, name)}))

    def restore(*_: object) -> None:
        patch.close()
        # A new list, since Dynamo is going through the old one.
        handler = callback_handler
        handler.end_callbacks = [each for each in handler.end_callbacks if each is not restore]

    # First, so that nested patches end in the reverse of their order.
    callback_handler.end_callbacks.insert(0, restore)


def _unguarded(module: fx.GraphModule, context: TracingContext) -> list[Source]:
    """Return the tensors of which Dynamo may check only that they are the same object."""
    return [
        *(
            guard.originating_source
            for guard in context.guards_context.dynamo_guards
            if guard.inner_create_fn() is GuardBuilder.TENSOR_MATCH
            if match_on_id_for_tensor(guard) or not hasattr(config, _SKIPS_TENSORS)
        ),
        *(
            source
            for name, source in sources_of_attributes(module).items()
            if isinstance(getattr(module, name, None), torch.Tensor)
            if not is_constant_source(source)
        ),
    ]


def _match_tensors(builder: Any, _: Guard, *, sources: list[Source]) -> None:
    """Check the type, state, dtype, device and layout of them all, in one call."""
    layouts = builder.check_fn_manager.output_graph.input_source_to_sizes_strides
    names, found = guard_names(), {}
    for source in sources:
        code = source.make_guard(_match_tensors).name
        tensor = eval(code, builder.scope, names)  # Dynamo's own spelling of the way to it.
        layout = layouts.get(source) or {"size": tensor.shape, "stride": tensor.stride()}
        fixed = ([n if isinstance(n, int) else None for n in layout[k]] for k in ("size", "stride"))
        found[id(tensor)] = code, tensor, *fixed
    codes, tensors, sizes, strides = map(list, zip(*found.values(), strict=True))
    check = TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check
    builder.add_python_lambda_leaf_guard_to_root(
        [f"___match_tensors({', '.join(codes)})"],
        ["a weight has another dtype, device, layout or state"],
        closure_vars={**names, "___match_tensors": check},
    )


def guard_inputs(module: fx.GraphModule) -> bool:
    """Keep every tensor in the state and layout of its example. False if Dynamo is not at work."""
    context = TracingContext.try_get()
    if context is None:
        return False
    _take_no_shortcuts()
    install_guard(GlobalStateSource().make_guard(GuardBuilder.DUAL_LEVEL))
    if sources := _unguarded(module, context):
        match = functools.partial(_match_tensors, sources=sources)
        install_guard(GlobalStateSource().make_guard(match))
    return True


def needs_eager(examples: Sequence[object]) -> bool:
    """Say whether tracing would lose part of what a tensor means."""
    # Within forward-mode differentiation, any tensor may carry a tangent.
    return is_in_forward_mode() or not all(
        is_ordinary(each, each.device) or is_traceable_wrapper_subclass(each)
        for each in examples
        if isinstance(each, torch.Tensor) and not each.is_complex() and not each.is_quantized
    )
