"""`options={"check": True}`: each kernel against PyTorch's operators, on the call's own data."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx

from fuseplan._errors import Error
from fuseplan._torch.lower import module_path
from fuseplan._torch.nodes import aten, fake, packet
from fuseplan._torch.operators import COMPARISONS
from fuseplan._torch.steps import Fused, Steps

# Of the result's largest element. Sums differ by their order, and a 16-bit float that is rounded
# the other way carries that on.
_TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 1e-4}
_SHARE_AT_EDGES = 0.002  # Of the elements, where a kernel compares or rounds floats of its own.


def _differences(found: torch.Tensor, expected: torch.Tensor, least_exact: float) -> torch.Tensor:
    if not expected.is_floating_point() or not expected.numel():
        return found != expected
    margin = least_exact * expected.nan_to_num(0, 0, 0).abs().max().item()
    return ~torch.isclose(found.float(), expected.float(), rtol=0, atol=margin, equal_nan=True)


def _is_an_edge(node: fx.Node, computed: Mapping[fx.Node, Any]) -> bool:
    """Say whether the last digit of a float that the kernel makes can change this by much."""
    is_step = packet(node) in {*COMPARISONS, aten.ceil, aten.floor, aten.round}
    return is_step and any(
        n in computed and fake(n).is_floating_point() for n in node.all_input_nodes
    )


class Checker:
    """Checks the results of one kernel."""

    def __init__(self, plan: Steps, fused: Fused) -> None:
        self._plan, self._fused = plan, fused

    def __call__(self, results: list[torch.Tensor], variables: Mapping[str, Any]) -> None:
        """Raise an Error if one differs. `variables` are the program's, after the kernel."""
        own = {node.name for node in self._fused.results}
        known = {name: value for name, value in variables.items() if name not in own}
        computed: dict[fx.Node, Any] = {}

        def argument(given: Any) -> Any:
            if isinstance(given, torch.SymInt):
                return eval(self._plan.symbols.spell(given), {}, known)
            return value_of(self._plan.actual(given)) if isinstance(given, fx.Node) else given

        def value_of(node: fx.Node) -> Any:
            if node.name not in known:
                args, kwargs = fx.node.map_aggregate((node.args, node.kwargs), argument)
                known[node.name] = node.target(*args, **kwargs)  # type: ignore[operator]
                computed[node] = known[node.name]
            return known[node.name]

        wanted = [value_of(node) for node in self._fused.results]
        tolerance = max(
            _TOLERANCES.get(getattr(v, "dtype", torch.bool), 0) for v in computed.values()
        )
        has_edges = any(_is_an_edge(node, computed) for node in computed)
        for node, found, expected in zip(self._fused.results, results, wanted, strict=True):
            wrong = _differences(found, expected, tolerance)
            if wrong.sum() > has_edges * (1 + wrong.numel() * _SHARE_AT_EDGES):
                first = tuple(wrong.nonzero()[0].tolist())
                name = "/".join(filter(None, [module_path(node), node.name]))
                raise Error(
                    f"the kernel for {name} differs from its parts in {wrong.sum()} of "
                    f"{wrong.numel()} elements; at {list(first)} it gives {found[first].item()}, "
                    f"and they give {expected[first].item()}"
                )
