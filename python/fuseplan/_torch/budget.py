"""Chooses what a forward pass saves, so that a training step fits `memory_budget`.

PyTorch's partitioner proposes ever fewer saved tensors. Our plans of both passes say what each
proposal takes, in memory and in time.
"""

import collections
import math
from typing import Any

from torch import fx

from fuseplan._torch.compiler import restate
from fuseplan._torch.devices import device_of
from fuseplan._torch.nodes import (
    HANDED_OVER,
    REMARK,
    back_to_storage,
    fake,
    is_tensor,
    is_view,
    packet,
    results,
)
from fuseplan._torch.options import Options
from fuseplan._torch.partition import partition
from fuseplan._torch.planning import estimate, runnable
from fuseplan._torch.private import functorch_config
from fuseplan._torch.sizes import example_of

# Of the memory that the partitioner would save if left alone.
_SHARES = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.0)

Passes = tuple[fx.GraphModule, fx.GraphModule]


def _remark_on_recomputed(passes: Passes) -> None:
    """Have the backward pass's report say which operators of the forward pass it runs again."""
    forward = {node.name for node in passes[0].graph.nodes}
    names = collections.Counter(
        packet(node).__name__
        for node in passes[1].graph.nodes
        if node.name in forward and packet(node) and not is_view(node)
        if any(map(is_tensor, results(node)))
    )
    if names:
        listed = ", ".join(f"{name} ×{count}" for name, count in names.most_common())
        passes[1].meta[REMARK] = (
            f"To save less, this pass recomputes from the forward pass: {listed}."
        )


def _mark_saved(passes: Passes, own_outputs: int) -> int:
    """Mark what only the backward pass holds, and return the bytes that the caller does."""
    outputs: Any = passes[0].graph.output_node().args[0]

    def made(nodes: Any) -> dict[str, fx.Node]:
        owners = {n.name: list(back_to_storage(n))[-1] for n in nodes if is_tensor(n)}
        return {name: n for name, n in owners.items() if n.op == "call_function"}

    given, saved = made(outputs[:own_outputs]), made(outputs[own_outputs:])
    for node in passes[1].graph.find_nodes(op="placeholder"):
        if node.name in saved and node.name not in given:
            node.meta[HANDED_OVER] = True
    values = [
        fake(node) for node in outputs[:own_outputs] if is_tensor(node) and node.name in given
    ]
    sizes = (math.prod(map(example_of, each.shape)) * each.element_size() for each in values)
    return 2 * int(sum(sizes))  # Each has a gradient.


def _cost_of(passes: Passes, held: int, options: Options) -> tuple[float, int]:
    target, generates = runnable(options.target, device_of(passes[0].graph))
    forward, backward = (
        estimate(
            restate(module, stage, generates=generates),
            target,
            options.choices,
            generates=generates,
        )
        for module, stage in zip(passes, ("forward", "backward"), strict=True)
    )
    return forward.time_ns + backward.time_ns, max(forward.peak_bytes, backward.peak_bytes + held)


def partition_within(options: Options, joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Passes:
    """Return the forward and the backward pass. Under a budget, the fastest two that fit it."""
    if options.memory_budget is None:
        passes: Passes = partition(joint, *args, **kwargs)
        _mark_saved(passes, kwargs["num_fwd_outputs"])
        _remark_on_recomputed(passes)
        return passes
    fitting: list[tuple[float, Passes]] = []
    least = math.inf
    for share in _SHARES:
        with functorch_config.patch(activation_memory_budget=share):
            passes = partition(joint, *args, **kwargs)
        time, peak = _cost_of(passes, _mark_saved(passes, kwargs["num_fwd_outputs"]), options)
        least = min(least, peak)
        if peak <= options.memory_budget:
            fitting.append((time, passes))
        # Saving less is slower, unless a kernel recomputes a value for less than it costs to read.
        if len(fitting) > 1 and fitting[-1][0] >= fitting[-2][0]:
            break
    options.check_budget(int(least))
    passes = min(fitting, key=lambda each: each[0])[1]
    _remark_on_recomputed(passes)
    return passes
