"""What it means for two results to match."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
NARROW_TOLERANCE = 1e-2  # For floats of 16 bits or fewer.

Results = Sequence[Mapping[str, object]]  # The outputs by name, for each set of inputs.


@dataclass(frozen=True)
class Difference:
    """How far a result is from its reference. They match when there is no `problem`."""

    problem: str | None = None
    largest: float = 0.0
    relative: float = 0.0  # Of the reference's largest finite magnitude.
    tolerance: float = 0.0
    is_measured: bool = True  # Not if a shape, a string or the place of a NaN has changed.

    @property
    def distance(self) -> float:
        """The relative difference, or infinity for one that has no size."""
        return self.relative if self.is_measured else math.inf


def worst(differences: Iterable[Difference]) -> Difference:
    """Return the one that matters most."""
    return max(
        differences,
        key=lambda d: (d.problem is not None, d.distance, d.relative, d.tolerance),
        default=Difference(),
    )


def is_float(dtype: np.dtype[Any]) -> bool:
    """Tell whether this is a float, be it NumPy's own or one such as bfloat16."""
    return "float" in dtype.name


def tensors(value: object) -> Iterator[NDArray[Any]]:
    """Yield the tensors of a result, which may be a sequence, a map or an empty optional."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item)
    elif value is not None:
        yield np.asarray(value)


def compare(expected: object, found: object, tolerance: float | None = None) -> Difference:
    """Compare two results as ONNX Runtime returns them."""
    if _kind(expected) != _kind(found):
        return Difference(f"{_kind(expected)} became {_kind(found)}", is_measured=False)
    if isinstance(expected, dict) and isinstance(found, dict):
        if expected.keys() != found.keys():
            return Difference("the keys differ", is_measured=False)
        return compare(
            np.array([*expected.values()]), np.array([*map(found.get, expected)]), tolerance
        )
    if isinstance(expected, list) and isinstance(found, list):
        items = [compare(*pair, tolerance) for pair in zip(expected, found, strict=True)]
        return worst(
            replace(item, problem=item.problem and f"item {position}: {item.problem}")
            for position, item in enumerate(items)
        )
    if expected is None:
        return Difference()
    a, b = np.asarray(expected), np.asarray(found)
    if not is_float(a.dtype):
        return _compare_exactly(a, b)
    default = NARROW_TOLERANCE if a.itemsize <= 2 else TOLERANCE
    return _compare_floats(a, b, default if tolerance is None else tolerance)


def compare_all(
    expected: Results, found: Results, tolerance: float | None
) -> dict[str, Difference]:
    """Return each output's worst difference."""
    pairs = list(zip(expected, found, strict=True))
    return {
        name: worst(compare(a[name], b[name], tolerance) for a, b in pairs) for name in expected[0]
    }


def are_alike(a: object, b: object) -> bool:
    """Tell whether two results are tensors of numbers, with one dtype and shape."""
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return False
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.dtype.kind not in "OU"


def unsteady(first: NDArray[Any], again: NDArray[Any]) -> NDArray[np.bool_]:
    """Return the rows in which two runs of one model differ by more than rounding."""
    if not is_float(first.dtype):
        return np.asarray(first != again)
    with np.errstate(all="ignore"):
        x, y = first.astype(np.float64), again.astype(np.float64)
        typical = np.median(np.abs(x[np.isfinite(x)])) if np.isfinite(x).any() else 0
        moved = np.asarray(~np.isclose(x, y, NARROW_TOLERANCE, TOLERANCE * typical, equal_nan=True))
    # Memory that nothing wrote can hold the same number twice, but hardly a whole row of them.
    return moved | moved.any(axis=-1, keepdims=True) if moved.ndim > 1 else moved


def _like_floats(pairs: Iterable[tuple[object, object]]) -> Iterator[tuple[NDArray[Any], ...]]:
    for expected, found in pairs:
        for a, b in zip(tensors(expected), tensors(found), strict=False):
            if a.shape == b.shape and a.size and is_float(a.dtype) and is_float(b.dtype):
                is_finite = np.isfinite(a) & np.isfinite(b)
                yield tuple(np.where(is_finite, array.astype(np.float64), 0) for array in (a, b))


def agreement(pairs: Iterable[tuple[object, object]]) -> tuple[float | None, float | None]:
    """Return the least cosine similarity of these results, and their top-1 agreement.

    That is the share of rows, along the last axis, whose largest element stays in its place.
    """
    cosines, agreed, rows = [], 0, 0
    for a, b in _like_floats(pairs):
        if a.any() and b.any():
            x, y = (array.ravel() / np.abs(array).max() for array in (a, b))
            cosines.append(min(float(x @ y / math.sqrt((x @ x) * (y @ y))), 1.0))
        if a.ndim and a.shape[-1] > 1:
            agreed += int(np.count_nonzero(a.argmax(axis=-1) == b.argmax(axis=-1)))
            rows += a.size // a.shape[-1]
    return min(cosines, default=None), agreed / rows if rows else None


def _kind(value: object) -> str:
    if value is None:
        return "no value"
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'map'} of {len(value)}"
    array = np.asarray(value)
    return f"{'string' if array.dtype.kind in 'OU' else array.dtype.name}{list(array.shape)}"


def _describe(a: NDArray[Any], b: NDArray[Any], where: NDArray[Any]) -> str:
    place = np.unravel_index(np.argmax(where), a.shape)
    old, new = (repr(v) if isinstance(v, str) else str(v) for v in (a[place], b[place]))
    return f"{old} became {new} at {[int(index) for index in place]}"


def _compare_exactly(a: NDArray[Any], b: NDArray[Any]) -> Difference:
    unequal = np.asarray(a != b)
    if not unequal.any():
        return Difference()
    if a.dtype.kind not in "iub":
        return Difference(_describe(a, b, unequal), is_measured=False)
    gaps = np.abs(a[unequal].astype(object) - b[unequal].astype(object))
    largest, magnitude = float(gaps.max()), float(np.abs(a.astype(np.float64)).max())
    return Difference(_describe(a, b, unequal), largest, _share(largest, magnitude))


def _share(largest: float, magnitude: float) -> float:
    return largest / magnitude if magnitude else math.inf if largest else 0.0


def _compare_floats(a: NDArray[Any], b: NDArray[Any], tolerance: float) -> Difference:
    wide = np.result_type(np.float32, a.dtype if a.dtype.kind == "f" else np.float32)
    with np.errstate(all="ignore"):
        x, y = a.astype(wide, copy=False), b.astype(wide, copy=False)
        finite = np.isfinite(x) & np.isfinite(y)
        moved = np.asarray(~finite & (x != y) & ~(np.isnan(x) & np.isnan(y)))
        gaps = np.where(finite, np.abs(x - y), 0)
    largest = min(float(gaps.max(initial=0)), sys.float_info.max)
    relative = _share(largest, float(np.abs(x).max(initial=0, where=np.isfinite(x))))
    problem = None
    if moved.any() or relative > tolerance:
        problem = _describe(a, b, moved if moved.any() else gaps)
    return Difference(problem, largest, relative, tolerance, not moved.any())
