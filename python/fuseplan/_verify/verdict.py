"""Decides whether what two models differ by is rounding."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fuseplan._errors import ModelError
from fuseplan._verify.compare import Difference, compare_all
from fuseplan._verify.edits import flags, flattened, shaken
from fuseplan._verify.parts import (
    ALIKE,
    Inspection,
    Parting,
    Values,
    compare_parts,
    is_fused,
)
from fuseplan._verify.runtime import Session, Subject

SHAKES = 3
LEAST_NOISE = 2e-5  # Well above rounding, so that it tips over whatever rounding may.


@dataclass(frozen=True)
class Group:
    """The sets of inputs that take the same branches, and A with just those branches."""

    a: Subject
    sets: list[Values]
    found: Inspection


@dataclass(frozen=True)
class Verdict:
    """Whether two models match, and on what grounds."""

    match: bool
    parts: int | None = None  # How many values were compared alone.
    parting: Parting | None = None
    notes: list[str] = field(default_factory=list)


def _groups(a: Subject, b: Subject, sets: Sequence[Values]) -> list[Group]:
    by_flags: dict[tuple[tuple[str, bool], ...], list[Values]] = {}
    for inputs in sets:
        by_flags.setdefault(flags(a, inputs), []).append(inputs)
    groups = []
    for chosen, alike in by_flags.items():
        first, second = (flattened(subject, dict(chosen)) for subject in (a, b))
        groups.append(Group(first, alike, compare_parts(first, second, alike)))
    return groups


def _shake(group: Group, seed: int) -> dict[str, Difference]:
    """Return how far A's outputs move, when it is disturbed where B's parts round otherwise."""
    dtypes = group.found.dtypes
    shares = {
        name: min(max(gap, LEAST_NOISE), 1)
        for name, gap in group.found.gaps.items()
        if name in dtypes and dtypes[name].kind == "f"
    }
    try:
        session = Session(shaken(group.a, shares, dtypes, seed))
        results = [session.run(inputs) for inputs in group.sets]
    except ModelError:
        return {}
    return compare_all(group.found.outputs, results, math.inf)


def _not_amplified(groups: Sequence[Group], failed: Mapping[str, Difference]) -> list[str]:
    """Return the outputs that differ by more than A makes of rounding."""
    left = dict(failed)
    for seed in range(SHAKES):
        for group in groups:
            for name, own in (_shake(group, seed) if left else {}).items():
                if name in left and left[name].distance <= ALIKE * own.distance:
                    del left[name]
    return list(left)


def judge(
    a: Subject,
    b: Subject,
    sets: Sequence[Values],
    differences: Mapping[str, Difference],
    *,
    by_outputs: bool,
) -> Verdict:
    """Weigh the differences of the outputs. With `by_outputs`, the parts only locate a fault."""
    failed = {name: difference for name, difference in differences.items() if difference.problem}
    if by_outputs and not failed:
        return Verdict(match=True)
    try:
        groups = _groups(a, b, sets)
    except ModelError as error:
        return Verdict(
            not failed, notes=[f"only the outputs were compared: cut into parts, {error}"]
        )
    outputs = {value.name for value in a.outputs}
    parts = len(outputs.union(*(group.found.dtypes for group in groups)))
    parting = next(filter(None, (group.found.parting for group in groups)), None)

    if not failed and parting and not is_fused(b):
        note = f"the outputs match, but the value {parting.value!r} does not: {parting.problem}"
        return Verdict(True, parts, notes=[] if parting.value in outputs else [note])
    if parting and parts == len(outputs):
        note = "the models share no name of an inner value, so their parts cannot be compared alone"
        return Verdict(False, parts, parting, [note] * (len(a.proto.graph.node) > parts))
    if parting or not failed:
        return Verdict(parting is None, parts, parting)
    if by_outputs:
        note = "each part matches alone, so the outputs may be past --tolerance by rounding only"
        return Verdict(False, parts, notes=[note])
    if left := _not_amplified(groups, failed):
        note = (
            f"each part matches alone, but rounding does not move output {left[0]!r} this far in A"
        )
        return Verdict(False, parts, notes=[note])
    note = (
        "each part matches alone, and A's own outputs move about as far when its last digits change"
    )
    return Verdict(True, parts, notes=[f"the outputs differ by rounding that A amplifies: {note}"])
