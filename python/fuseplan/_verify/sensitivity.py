"""Weighs a difference against how far rounding alone moves the first model."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, Context

import onnx

from fuseplan._verify.compare import Results, compare_all
from fuseplan._verify.runtime import graphs, subgraphs

ALIKE = 2  # A difference within this factor of the runtime's own may have the same cause.
MOST_ROUNDING = 0.1  # A tolerance past this would let gross faults through.
QUANTISERS = {
    "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "QuantizeLinear",
}  # fmt: skip


def _quantiser(graph: onnx.GraphProto, output: str) -> str | None:
    """Name an op on the way to this output that quantises a computed value."""
    makers = {name: node for g in graphs(graph) for node in g.node for name in node.output if name}
    pending = [output]
    unseen = dict(makers)
    while pending:
        if (node := unseen.pop(pending.pop(), None)) is None:
            continue
        source = makers.get(node.input[0]) if node.op_type in QUANTISERS else None
        if source is not None and source.op_type != "Constant":
            return str(node.op_type)
        pending += [*node.input, *(value.name for g in subgraphs(node) for value in g.output)]
    return None


def _rounded_up(share: float) -> float:
    return float(Context(prec=1, rounding=ROUND_CEILING).create_decimal(repr(share)))


def rounding_notes(
    graph: onnx.GraphProto, failed: Sequence[str], plain: Results, optimised: Results, b: Results
) -> Iterator[str]:
    """Say whether A's own sensitivity accounts for every one of the `failed` outputs.

    `plain` and `optimised` are A's results without and with the runtime's optimisations.
    """
    gaps, own = compare_all(plain, b, math.inf), compare_all(plain, optimised, math.inf)
    # What no tolerance lets pass, such as a NaN or an integer, is not rounding.
    if any(gap.problem or gap.relative == math.inf for gap in gaps.values()):
        return
    if not all(0 < own[name].relative < math.inf for name in failed):
        return
    ratio, name = max((gaps[name].relative / own[name].relative, name) for name in failed)
    among = ", the most of those that differ" if failed[1:] else ""
    yield (
        f"output {name!r} differs by {gaps[name].relative:.2g} of its largest value, and ONNX "
        f"Runtime's own optimisations move it by {own[name].relative:.2g} in A. So B's change is "
        f"{float(f'{ratio:.2g}'):g}× the runtime's{among}"
    )
    if ratio > ALIKE:
        yield "that is more than A's own sensitivity on these inputs explains, so suspect a fault"
        return
    if quantiser := _quantiser(graph, name):
        yield (
            f"A quantises values as it runs ({quantiser}), which turns a change in the last digit "
            "into a whole step"
        )
    # One tolerance replaces those of all outputs, so it must cover those that match too.
    tolerance = _rounded_up(max(gap.relative for gap in gaps.values()))
    if tolerance > MOST_ROUNDING:
        yield "A is too sensitive on these inputs to tell rounding from a fault; try other --inputs"
    else:
        yield (
            "rounding alone can do this, though a fault as small would look the same. If you "
            f"accept the runtime's change, add --tolerance {tolerance:g} to accept B's"
        )
