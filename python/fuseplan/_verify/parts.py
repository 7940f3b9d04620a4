"""Compares two models part by part, so that a change in the last digit cannot spread.

Both graphs are cut at each value that has one name in both. Every part of B then runs on the values
that A computed at its inputs. A part may differ from A's by rounding, or by as much as A's own part
moves when the last digits of those inputs change.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fuseplan._errors import ModelError
from fuseplan._verify.compare import NARROW_TOLERANCE, are_alike, compare, is_float, unsteady
from fuseplan._verify.edits import OWN, Wiring, exposed, forced
from fuseplan._verify.runtime import Session, Subject

Values = Mapping[str, object]

# The gap that any part may have. Two right forms of a GELU or a SiLU differ by up to 1e-4 where
# they are near 0, and a scale that is off by 2% makes 1e-2.
ROUNDING = 2e-4
USUAL_ROWS = 0.9  # The rest count in a tensor's mean as no larger than these.
JITTER, JITTER_DRAWS = 2**-21, 3  # A few units in the last place of an f32.
ALIKE = 4  # A difference within this factor of A's own may have the same cause.
# Another tool's model may hold something else under a name, such as another mask. A value that is
# so far off is passed over this many times, to see whether the difference lasts.
GROSS, GROSS_ROUNDS = 0.5, 3


@dataclass(frozen=True)
class Parting:
    """The first value at which two models differ."""

    value: str
    node_a: dict[str, str]
    node_b: dict[str, str]
    problem: str


@dataclass
class Inspection:
    """What the parts of two models gave on some sets of inputs."""

    dtypes: dict[str, np.dtype[Any]] = field(default_factory=dict)  # Of the values that were cut.
    gaps: dict[str, float] = field(default_factory=dict)  # Of those that were not equal.
    problems: dict[str, str] = field(default_factory=dict)  # Of those beyond rounding.
    outputs: list[Values] = field(default_factory=list)  # A's, for each set.
    parting: Parting | None = None


def _gaps(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Return the gap of each element, in rows, as a share of its magnitude plus the mean one.

    The largest magnitude would let one outlier hide a fault in all the other rows.
    """
    wide: Any = np.float32 if a.itemsize <= 4 and is_float(a.dtype) else np.float64
    rows = (-1, max(a.shape[-1] if a.ndim else 1, 1))
    with np.errstate(all="ignore"):
        x, y = (array.reshape(rows).astype(wide, copy=False) for array in (a, b))
        sizes = np.where(np.isfinite(x), np.abs(x), 0)
        means = sizes.mean(axis=1, dtype=np.float64, keepdims=True)
        usual = np.minimum(means, np.quantile(means, USUAL_ROWS, method="lower")).mean()
        sizes += np.maximum(means, usual).astype(wide)
        gaps = np.nan_to_num(np.abs(x - y) / sizes, nan=math.inf, posinf=math.inf)
        is_equal = np.reshape(a == b, rows) | (np.isnan(x) & np.isnan(y))
    return np.where(is_equal, 0, np.maximum(gaps, np.finfo(wide).tiny))


def _rounding(dtype: np.dtype[Any]) -> float:
    return 0 if not is_float(dtype) else NARROW_TOLERANCE if dtype.itemsize <= 2 else ROUNDING


def _jittered(value: object, rng: np.random.Generator) -> object:
    """Change the last digits, but not of whole numbers: those are masks, sizes and positions."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    step = max(JITTER, float(np.finfo(value.dtype).eps))
    signs = rng.integers(2, size=value.shape, dtype=np.int8) * 2 - 1
    with np.errstate(all="ignore"):
        return np.where(value == np.rint(value), value, value + value * signs * step)


def _is_explained(gaps: NDArray[Any], own: Sequence[NDArray[Any]], rounding: float) -> bool:
    """Tell whether B's part is no further off than A's own is after jitter, and in no more rows.

    The rows matter in a part that quantises: jitter moves a few of them far, and a fault moves all.
    """
    moves = np.max([np.where(np.isfinite(each), each, 0) for each in own], axis=0)
    rows = np.count_nonzero(gaps.max(axis=1) > rounding)
    own_rows = np.count_nonzero(moves.max(axis=1) > rounding / ALIKE)
    return bool(gaps.max() <= rounding + ALIKE * moves.max() and rows <= own_rows)


def _describe(a: NDArray[Any], b: NDArray[Any], gaps: NDArray[Any]) -> str:
    place = np.unravel_index(np.argmax(gaps), a.shape)
    return f"{a[place]!s} became {b[place]!s} at {[int(index) for index in place]}"


class Inspector:
    """Runs the parts of both models, as they are cut at some of their shared values."""

    def __init__(self, a: Subject, b: Subject, names: Sequence[str]) -> None:
        self._a, self._b = a, b
        self._whole = Session(exposed(a, names))
        self._names = names
        self._outputs = [value.name for value in a.outputs]
        self._parts: dict[str, Session] = {}
        self.found = Inspection()

    def _run_parts(self, letter: str, feeds: Values) -> dict[str, object]:
        if letter not in self._parts:
            subject = self._a if letter == "A" else self._b
            self._parts[letter] = Session(forced(subject, self.found.dtypes))
        results = self._parts[letter].run(feeds)
        return {name.removesuffix(OWN): value for name, value in results.items()}

    def _own_moves(
        self, feeds: Values, expected: Values, names: Iterable[str]
    ) -> dict[str, tuple[NDArray[Any], list[NDArray[Any]]]]:
        """Return where each of A's parts differs from itself, and its gaps after jitter."""
        again, rng = self._run_parts("A", feeds), np.random.default_rng(0)
        moves = {}
        for name in names:
            a, b = np.asarray(expected[name]), again[name]
            blind = unsteady(a, np.asarray(b)) if are_alike(a, b) else np.zeros(a.shape, bool)
            moves[name] = blind, [_gaps(a, a)]
        for _ in range(JITTER_DRAWS):
            try:
                draw = self._run_parts("A", {n: _jittered(v, rng) for n, v in feeds.items()})
            except ModelError:
                continue
            for name, (_, own) in moves.items():
                if are_alike(again[name], draw[name]) and are_alike(expected[name], draw[name]):
                    own.append(_gaps(np.asarray(again[name]), np.asarray(draw[name])))
        return moves

    def _suspects(self, expected: Values, found: Values) -> dict[str, NDArray[Any]]:
        """Record each value's gap, and return the gaps that are more than plain rounding."""
        suspects = {}
        for name, b in found.items():
            a = expected[name]
            if not are_alike(a, b):
                if problem := compare(a, b).problem:
                    self.found.problems.setdefault(name, problem)
                    self.found.gaps[name] = math.inf
            elif not np.array_equal(a, b):  # type: ignore[arg-type]
                gaps = _gaps(np.asarray(a), np.asarray(b))
                if gap := float(gaps.max()):
                    self.found.gaps[name] = max(gap, self.found.gaps.get(name, 0))
                if gap > _rounding(np.asarray(a).dtype) and name not in self.found.problems:
                    suspects[name] = gaps
        return suspects

    def inspect(self, inputs: Values, random: set[str]) -> None:
        """Add one set of inputs. The parts that make the `random` values are held to rounding."""
        expected = self._whole.run(inputs)
        self.found.outputs.append({name: expected[name] for name in self._outputs})
        if not self._parts:
            arrays = ((name, expected.get(name)) for name in self._names)
            self.found.dtypes = {
                name: value.dtype
                for name, value in arrays
                if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
            }
        feeds = {**inputs, **{name: expected[name] for name in self.found.dtypes}}
        found = self._run_parts("B", feeds)
        suspects = self._suspects(expected, found)
        steady = suspects.keys() - random
        moves = self._own_moves(feeds, expected, steady) if steady else {}
        for name, gaps in suspects.items():
            a, b = np.asarray(expected[name]), np.asarray(found[name])
            if name in moves:
                blind, own = moves[name]
                gaps[blind.reshape(gaps.shape)] = 0
                if _is_explained(gaps, own, _rounding(a.dtype)):
                    continue
            self.found.problems[name] = _describe(a, b, gaps)


def _alike_in_both(a: Subject, b: Subject, names: Sequence[str], inputs: Values) -> list[str]:
    """Keep the values that have one dtype and shape in both models."""
    first, second = (Session(exposed(subject, names)).run(inputs) for subject in (a, b))
    return [name for name in names if are_alike(first.get(name), second.get(name))]


def _after_random(a: Subject, wiring: Wiring, names: Sequence[str]) -> set[str]:
    """Return the values whose part in A draws random numbers."""
    drawn = {name for node in a.random_nodes() for name in node.output}
    cuts, asked = set(names), [*names, *(value.name for value in a.outputs)]
    if not drawn:
        return set()
    if drawn - wiring.makers.keys():  # In a body or a function, which may be any of them.
        calls = {function.name for function in a.proto.functions} | {"If", "Loop", "Scan"}
        drawn |= {name for name, node in wiring.makers.items() if node.op_type in calls}
    return {name for name in asked if drawn & ({name} | wiring.upstream([name], cuts) - cuts)}


def _inspect(a: Subject, b: Subject, names: Sequence[str], sets: Sequence[Values]) -> Inspection:
    inspector, random = Inspector(a, b, names), _after_random(a, Wiring(a), names)
    for inputs in sets:
        inspector.inspect(inputs, random)
    return inspector.found


def _node(wiring: Wiring, value: str) -> dict[str, str]:
    if (node := wiring.makers.get(value)) is None:
        return {"name": value, "op": "no node"}
    return {"name": str(node.name or node.doc_string or node.output[0]), "op": str(node.op_type)}


def is_fused(subject: Subject) -> bool:
    """Tell whether `fuse` wrote a model, so that each name in it means what it did before."""
    names = (name for node in subject.proto.graph.node for name in node.input)
    return any(str(word).startswith("fuseplan") for word in (*subject.domains(), *names))


def compare_parts(a: Subject, b: Subject, sets: Sequence[Values]) -> Inspection:
    """Compare the parts on these sets of inputs. A model that cannot be cut is a ModelError."""
    first, second = Wiring(a), Wiring(b)
    in_b, outputs = set(second.computed()), [value.name for value in a.outputs]
    order = [name for name in first.computed() if name in in_b and isinstance(name, str)]
    try:
        found = _inspect(a, b, names := order, sets)
    except ModelError:
        found = _inspect(a, b, names := _alike_in_both(a, b, order, sets[0]), sets)

    problems, gross_rounds = dict(found.problems), 0 if is_fused(b) else GROSS_ROUNDS
    while True:
        # If A's value puts B's next part out too, the name may mean something else in B, as after
        # folding a batch norm. Both are then compared as one part.
        doubted = second.upstream(found.problems, found.dtypes)
        if gross_rounds > 0:
            doubted.update(name for name, gap in found.gaps.items() if gap > GROSS)
        if not (doubted := (doubted & found.problems.keys()) - {*outputs}):
            break
        names, gross_rounds = [name for name in names if name not in doubted], gross_rounds - 1
        found = _inspect(a, b, names, sets)
        problems = found.problems | problems

    if found.problems:
        behind = second.upstream(found.problems, found.dtypes) - found.dtypes.keys()
        value = next(
            name
            for name in (*order, *outputs)
            if name in problems and (name in behind or name in found.problems)
        )
        found.parting = Parting(value, _node(first, value), _node(second, value), problems[value])
    return found
