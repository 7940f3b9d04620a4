"""Times each distinct fusion alone, against what the runtime makes of the same nodes by itself."""

import json
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from fuseplan._arguments import Source
from fuseplan._calibrate.pieces import Arrays, Cutter, Piece
from fuseplan._errors import ModelError
from fuseplan._tune.builds import Build
from fuseplan._tune.race import Outcome, race
from fuseplan._verify.edits import Wiring, exposed
from fuseplan._verify.runtime import Session, Subject

MOST_ROUNDS = 100
LOSS = 0.98  # A fusion is left out when its speed-up is clearly below this.

Json = dict[str, Any]


@dataclass
class Duel:
    """Fusions of one kind and size. There is no outcome if they could not be timed."""

    fusions: list[Json]
    outcome: Outcome | None = None

    @property
    def is_lost(self) -> bool:
        """Whether the runtime does better by itself."""
        return self.outcome is not None and self.outcome.speedup_range[1] < LOSS


class Side:
    """One of the two models, from which pieces are cut."""

    def __init__(self, subject: Subject, inputs: Arrays) -> None:
        self._subject, self._inputs = subject, inputs
        self.cutter, self.wiring = Cutter(Piece(subject.proto, inputs)), Wiring(subject)
        self._values: Arrays = {}
        self._shapes: dict[str, list[int | str | None]] = {}

    def compute(self, groups: Sequence[list[int]]) -> None:
        """Run the model once, for all that these groups of nodes read."""
        names = {name for group in groups for name in self.cutter.operands(group)}
        made = sorted(names & self.wiring.makers.keys())
        session = Session(exposed(self._subject, made))
        results, self._shapes = session.run(self._inputs), session.known_shapes()
        self._values = {name: x for name, x in results.items() if isinstance(x, np.ndarray)}
        for tensor in self._subject.proto.graph.initializer:
            if tensor.name in names:
                loaded = onnx.TensorProto()  # Reading external data would change the model's own.
                loaded.CopyFrom(tensor)
                self._values[tensor.name] = onnx.numpy_helper.to_array(loaded, self._subject.folder)
        self._values |= self._inputs

    def making(self, results: Collection[str], stops: Collection[str]) -> list[int]:
        """Return the nodes that compute these values from the `stops`, sizes and weights."""
        pending, made = [*results], set[str]()
        for name in pending:
            if name not in made and name in self.cutter.data and name in self.wiring.makers:
                made.add(name)
                pending += (each for each in self.wiring.makers[name].input if each not in stops)
        return [n for n, node in enumerate(self.cutter.nodes) if not made.isdisjoint(node.output)]

    def piece(self, group: list[int]) -> tuple[Subject, Mapping[str, object]]:
        """Return these nodes as a model, with its inputs."""
        if not group or not self._values.keys() >= {*self.cutter.operands(group)}:
            raise ModelError("the nodes read something that is no plain tensor")
        piece = self.cutter.cut(group, self._values)
        # Knowing more sizes than in the whole model, the runtime would make other fusions.
        for value in piece.model.graph.input:
            known, tensor = self._shapes.get(value.name, []), value.type.tensor_type
            shape = known if len(known) == len(tensor.shape.dim) else None
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.elem_type, shape))
        subject = Subject(Source(piece.model.SerializeToString()), "")
        subject.served, subject.kernels = self._subject.served, self._subject.kernels
        return subject, piece.inputs


def _distinct(fusions: Sequence[Json]) -> list[Duel]:
    """Group the fusions that cost the same, those with the most time at stake first."""
    alike: dict[str, list[Json]] = {}
    for fusion in fusions:
        key = json.dumps([fusion["kind"], fusion["parts"], fusion["fused"]])
        alike.setdefault(key, []).append(fusion)
    order = sorted(alike.values(), key=lambda some: -len(some) * (some[0]["parts"]["time_ns"] or 0))
    return [Duel(some) for some in order]


def fight(
    original: Subject,
    fused: Build,
    inputs: Mapping[str, object],
    threads: int,
    seconds: float,
    say: Callable[[str], object],
) -> list[Duel]:
    """Time as many of the build's fusions as fit in `seconds`, on the values that they meet."""
    duels = _distinct(fused.fusions)
    if not all(isinstance(value, np.ndarray) for value in inputs.values()):
        return duels
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    before, after = Side(original, arrays), Side(fused.subject, arrays)
    shared = before.cutter.data & after.cutter.data
    cuts = []
    for duel in duels:
        members = duel.fusions[0]["nodes"]
        if max(members) < len(before.cutter.nodes):  # The others are inside a body.
            made = {name for n in members for name in before.cutter.nodes[n].output} & shared
            cuts.append((duel, before.making(made, shared), after.making(made, shared)))
    try:
        before.compute([parts for _, parts, _ in cuts])
        after.compute([whole for _, _, whole in cuts])
    except ModelError:  # Verifying says why, if the fused model does not run.
        return duels

    end = time.monotonic() + seconds
    for position, (duel, parts, whole) in enumerate(cuts):
        if position and time.monotonic() > end:
            break
        say(f"timing fusion {position + 1} of {len(cuts)}: {duel.fusions[0]['kind']}")
        share = (end - time.monotonic()) / (len(cuts) - position)
        with suppress(ModelError):
            entrants = [before.piece(parts), after.piece(whole)]
            (duel.outcome,) = race(entrants, threads, share, most_rounds=MOST_ROUNDS)
    return duels
