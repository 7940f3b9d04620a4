"""Finds inputs that the first model runs on, and puts both models through them."""

import math
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import onnx

from fuseplan._arguments import Sizes, StrPath, by_name
from fuseplan._errors import ArgumentError, FileError, ModelError
from fuseplan._verify.compare import (
    Difference,
    Results,
    agreement,
    are_alike,
    compare,
    compare_all,
    is_float,
    tensors,
    unsteady,
)
from fuseplan._verify.roles import Flow
from fuseplan._verify.runtime import Session, Subject, generated_domains, seed_alike
from fuseplan._verify.sizes import Guess, Sizer, guesses, tensor_type, typical_guesses, unknown
from fuseplan._verify.timing import measure, summarise
from fuseplan._verify.values import Generator, Mood
from fuseplan._verify.verdict import judge

TRIALS = 3
UNPADDED_TURN = 2  # That in which the first row of a mask has no padding.
MOST_ELEMENTS = 1 << 26  # Of a guess, in all its inputs, unless the first guess has more.


@dataclass(frozen=True)
class Trial:
    """One set of inputs, and the first model's outputs."""

    inputs: dict[str, object]
    roles: dict[str, str]
    expected: dict[str, object]


def _type_name(value: onnx.ValueInfoProto) -> str:
    """Name a type without its sizes, which two models may spell differently."""
    kind = (value.type.WhichOneof("value") or "tensor").removesuffix("_type")
    return f"{kind}({onnx.TensorProto.DataType.Name(tensor_type(value).elem_type).lower()})"


def _check_signatures(a: Subject, b: Subject) -> None:
    for word, ours, theirs in (("input", a.inputs, b.inputs), ("output", a.outputs, b.outputs)):
        first, second = ({value.name: value for value in side} for side in (ours, theirs))
        for name in sorted(first.keys() ^ second.keys())[:1]:
            has, lacks = (a, b) if name in first else (b, a)
            raise ModelError(
                f"{has.name} has the {word} {name!r} and {lacks.name} does not; only models with "
                "the same inputs and outputs can be compared"
            )
    types = {value.name: _type_name(value) for value in b.inputs}
    for value in a.inputs:
        if _type_name(value) != types[value.name]:
            raise ModelError(
                f"input {value.name!r} is {_type_name(value)} in {a.name} and "
                f"{types[value.name]} in {b.name}; they cannot take the same inputs"
            )


def _read_inputs(path: StrPath) -> dict[str, object]:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123 - np.load may leave its own file open.
            return dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
    except OSError as error:
        raise FileError(f"{path}: cannot read: {error.strerror}; check the path") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise FileError(
            f"{path}: not an .npz file of plain arrays; write one with numpy.savez"
        ) from error


def given_inputs(inputs: Mapping[str, object] | StrPath | None) -> dict[str, object]:
    """Return a caller's inputs by name, from an .npz file if that is what they are."""
    if isinstance(inputs, str | os.PathLike):
        return _read_inputs(inputs)
    return by_name("inputs", inputs)


def _convert(value: onnx.ValueInfoProto, given: object) -> object:
    """Give a caller's tensor its input's dtype, unless that would change its kind or an integer."""
    if not value.type.HasField("tensor_type"):
        return given
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    array = np.asarray(given)
    if array.dtype.kind == "V" and array.dtype.name.startswith("void"):
        # An .npz file keeps only the bits of a type such as bfloat16.
        array = array.view(dtype) if array.itemsize == dtype.itemsize else array
    is_text = array.dtype.kind in "OUS"
    if is_text and dtype.kind == "O":
        return array.astype(str).astype(object)
    if not is_text and dtype.kind != "O" and not array.dtype.name.startswith(("void", "complex")):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        if is_float(dtype) or np.array_equal(converted, array):
            return converted
    raise ArgumentError(f"input {value.name!r} is {_type_name(value)}; {array.dtype} does not fit")


def _finite_share(value: object) -> float:
    arrays = [array for array in tensors(value) if is_float(array.dtype)]
    size = sum(array.size for array in arrays)
    return sum(int(np.isfinite(array).sum()) for array in arrays) / size if size else 1.0


def _least_finite(trial: Trial) -> float:
    return min(map(_finite_share, trial.expected.values()), default=1.0)


class Search:
    """Looks for inputs on which a model runs and gives numbers."""

    def __init__(
        self, subject: Subject, session: Session, given: Mapping[str, object], sizes: Sizes
    ) -> None:
        declared = {value.name: value for value in subject.proto.graph.input}
        required = {value.name for value in subject.inputs}
        for name in sorted(given.keys() - required - session.overridable):
            raise unknown("input", name, required)
        self._session = session
        self._given = {name: _convert(declared[name], value) for name, value in given.items()}
        self._missing = [value for value in subject.inputs if value.name not in given]
        for value in self._missing:
            if not tensor_type(value).elem_type:
                raise ModelError(f"no values can be made up for input {value.name!r}; give some")
        shapes = {
            name: array.shape
            for name, array in self._given.items()
            if name in required and isinstance(array, np.ndarray)
        }
        for name in sorted(shapes.keys() & sizes.shapes.keys()):
            if shapes[name] != sizes.shapes[name]:
                raise ArgumentError(f"input {name!r} is given values and another shape; drop one")
        self._sizer = Sizer(subject.inputs, Sizes(sizes.dims, sizes.shapes | shapes))
        self._dims = sizes.dims
        self._flow = Flow(subject.proto) if self._missing else None

    def trials(self, seed: int) -> Iterator[Trial]:
        """Yield a few different sets of inputs. A model that runs on none is an error."""
        yield self._find(Mood(seed, 0), [*guesses(empty_cache=False)])
        for turn in range(1, TRIALS if self._missing else 1):
            is_last = turn == TRIALS - 1
            # A decoder's kernels have other code for a few rows.
            one_token = [Guess(batch=size, length=1) for size in (3, 1)]
            sizes = one_token if is_last and self._sizer.has_cache else []
            try:
                mood = Mood(seed, turn, signed=is_last)
                yield self._find(mood, [*sizes, *guesses(empty_cache=turn == 1)])
            except ModelError:
                continue

    def typical(self) -> Trial:
        """Return inputs to time the model on: one row, with no padding."""
        return self._find(
            Mood(0, UNPADDED_TURN), [*typical_guesses(has_cache=self._sizer.has_cache)]
        )

    def _find(self, mood: Mood, sizes: Sequence[Guess]) -> Trial:
        failures: list[ModelError] = []
        trial = self._first_to_run(mood, sizes, failures)
        if trial is None or (_least_finite(trial) < 0.5 and not mood.signed):
            tame = self._first_to_run(replace(mood, tame=True), sizes, failures)
            trial = max(filter(None, (trial, tame)), key=_least_finite, default=None)
        if trial is None:
            advice = "; give sizes with --dim or --shape, or values with --inputs"
            if self._dims:
                bound = ", ".join(f"{name}={size}" for name, size in self._dims.items())
                advice = f"; that was at {bound}, so try other sizes, or give values with --inputs"
            raise ModelError(f"{failures[0]}{advice if self._missing else ''}")
        return trial

    def _first_to_run(
        self, mood: Mood, sizes: Sequence[Guess], failures: list[ModelError]
    ) -> Trial | None:
        tried: list[object] = []
        for guess in sizes:
            shapes, past = self._sizer.shapes(guess)
            elements = sum(map(math.prod, shapes.values()))
            if shapes in tried or (tried and elements > MOST_ELEMENTS):
                continue
            tried.append(shapes)
            inputs, words = dict(self._given), dict.fromkeys(self._given, "given")
            longest = next((shape[1] for shape in shapes.values() if len(shape) > 1), guess.length)
            generator = Generator(mood, past, longest)
            roles = self._flow.roles(self._missing, shapes) if self._flow else {}
            for value in self._missing:
                name = value.name
                try:
                    inputs[name], words[name] = generator.make(value, shapes[name], roles[name])
                except (ValueError, OverflowError) as error:
                    raise MemoryError(f"input {name!r} cannot be {list(shapes[name])}") from error
            try:
                return Trial(inputs, words, self._session.run(inputs))
            except ModelError as error:
                failures.append(error)
        return None


def _time(a: Subject, b: Subject, inputs: dict[str, object], runs: int | None) -> dict[str, Any]:
    first, second = (Session(subject, optimised=True, threads=1) for subject in (a, b))
    return summarise(measure(lambda: first.run(inputs), lambda: second.run(inputs), runs))


def _describe_input(name: str, trials: list[Trial]) -> dict[str, object]:
    shapes = [array.shape for trial in trials for array in [*tensors(trial.inputs[name])][:1]]
    return {"name": name, "role": trials[0].roles[name], "shapes": shapes}


def _describe_output(
    name: str, difference: Difference, expected: Results, found: Results
) -> dict[str, object]:
    cosine, top1 = agreement((a[name], b[name]) for a, b in zip(expected, found, strict=True))
    return {
        "name": name,
        "match": difference.problem is None,
        "difference": difference.largest,
        "relative": difference.relative if math.isfinite(difference.relative) else None,
        "tolerance": difference.tolerance,
        "problem": difference.problem,
        "cosine": cosine,
        "top1": top1,
    }


def _notes(a: Subject, b: Subject, trials: list[Trial]) -> Iterator[str]:
    """Say where a match proves less than it seems to."""
    if [value.name for value in a.outputs] != [value.name for value in b.outputs]:
        yield "the outputs are in another order, and were paired by name"
    for subject in (a, b):
        if generated_domains(subject) - subject.served:
            which = "some of its" if subject.served else "its"
            yield (
                f"{subject.name} ran without {which} generated kernels; give --kernels to test them"
            )
    for name in trials[0].expected:
        results = [trial.expected[name] for trial in trials]
        if not any(map(_finite_share, results)):
            yield f"output {name!r} was all NaN or Inf, so its match says little; give other inputs"
        elif not any(array.size for array in tensors(results)):
            yield f"output {name!r} was empty, so its match says little; give other inputs"


def _blank_unsteady(
    trials: list[Trial], again: Results, results: list[dict[str, object]]
) -> Iterator[str]:
    """Set to 0, in both models' outputs, what two runs of the first disagree on. Say so."""
    shares: dict[str, float] = {}
    for trial, second, found in zip(trials, again, results, strict=True):
        for name, a in trial.expected.items():
            if not compare(a, second[name]).problem:
                continue
            shares.setdefault(name, 0)
            if are_alike(a, second[name]) and are_alike(a, found[name]):
                blind = unsteady(np.asarray(a), np.asarray(second[name]))
                shares[name] = max(shares[name], float(blind.mean()))
                for side in (trial.expected, found):
                    side[name] = np.where(blind, np.zeros_like(side[name]), np.asarray(side[name]))
    for name in sorted(shares, key=shares.__getitem__)[-1:]:
        others_too = f" and {len(shares) - 1} more" * (len(shares) > 1)
        yield (
            f"A differs from itself between two runs, in output {name!r}{others_too}; up to "
            f"{shares[name]:.0%} of an output was left out for that"
        )


def _run_both(
    a: Subject, b: Subject, given: Mapping[str, object], sizes: Sizes, seed: int, also: Trial | None
) -> tuple[list[Trial], list[dict[str, object]], list[str]]:
    """Return the trials, the second model's outputs in each, and any notes."""
    notes = []
    random_nodes = seed_alike(a, b, seed)
    first, second = Session(a), Session(b)
    trials = list(Search(a, first, given, sizes).trials(seed))
    if also and given.keys() < also.inputs.keys():
        trials.append(replace(also, expected=first.run(also.inputs)))
    if random_nodes:
        # The search has drawn numbers from the first model's generators.
        first = Session(a)
        trials = [replace(trial, expected=first.run(trial.inputs)) for trial in trials]
        first = Session(a)
        again = [first.run(trial.inputs) for trial in trials]
        notes.append(f"random nodes ({random_nodes} in A) had the same seeds in both models")
    else:
        # Backwards, so that an operator that leaves memory unwritten finds other things in it.
        again = [first.run(trial.inputs) for trial in reversed(trials)][::-1]
    if lost := sorted(first.overridable - second.overridable):
        notes.append(f"B does not let a caller override the initializer {lost[0]!r}, as A does")
    results = [second.run(trial.inputs) for trial in trials]
    notes += _blank_unsteady(trials, again, results)
    return trials, results, notes


def compare_models(
    a: Subject,
    b: Subject,
    given: Mapping[str, object],
    sizes: Sizes,
    *,
    seed: int = 0,
    tolerance: float | None = None,
    runs: int | None = None,
    also: Trial | None = None,
) -> dict[str, Any]:
    """Return the JSON report. `also` is one more set of inputs to compare them on."""
    _check_signatures(a, b)
    trials, results, notes = _run_both(a, b, given, sizes, seed, also)
    expected, sets = [trial.expected for trial in trials], [trial.inputs for trial in trials]
    differences = compare_all(expected, results, tolerance)
    verdict = judge(a, b, sets, differences, by_outputs=tolerance is not None)
    notes += [*_notes(a, b, trials), *verdict.notes]
    try:
        times = _time(a, b, trials[0].inputs, runs) if runs != 0 else None
    except ModelError as error:
        times = None
        notes.append(f"nothing was timed, since with ONNX Runtime's optimisations on, {error}")
    return {
        "format": "fuseplan.verify",
        "version": 1,
        "match": verdict.match,
        "seed": seed,
        "trials": len(trials),
        "inputs": [_describe_input(name, trials) for name in trials[0].inputs],
        "outputs": [_describe_output(*item, expected, results) for item in differences.items()],
        "parts": verdict.parts,
        "parting": verdict.parting and asdict(verdict.parting),
        "times": times,
        "notes": notes,
    }
