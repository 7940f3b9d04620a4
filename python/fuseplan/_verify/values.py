"""Seeded values that suit a role."""

import math
import re
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from fuseplan._verify.compare import is_float
from fuseplan._verify.roles import Kind, Role
from fuseplan._verify.sizes import tensor_type

POSITIONS = re.compile(r"position|pos_ids", re.IGNORECASE)
LENGTHS = re.compile(r"length|lens?$", re.IGNORECASE)
WORDS = np.array(["", "a", "The", "cat", "sat", "on the mat", "naïve", "7"], object)
SEQUENCE_LENGTH = 3
LARGEST_INTEGER = 8
MASKED_SCORE = -10_000


@dataclass(frozen=True)
class Mood:
    """What differs from one set of inputs to the next."""

    seed: int
    turn: int
    signed: bool = False  # Negative floats even where they give NaN, whose places must match too.
    tame: bool = False  # Only what nearly any operator accepts.


@dataclass(frozen=True)
class Generator:
    """Makes the inputs of one run."""

    mood: Mood
    past: int  # The length of the KV cache.
    longest: int  # What a length can be, where the graph does not show it.

    def make(
        self, value: onnx.ValueInfoProto, shape: tuple[int, ...], role: Role
    ) -> tuple[object, str]:
        """Return a value for an input, and a few words about it."""
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor_type(value).elem_type)
        # By name, so that giving one input leaves the others as they were.
        rng = np.random.default_rng(
            [self.mood.seed, self.mood.turn, zlib.crc32(value.name.encode())]
        )
        kind = (
            value.type.optional_type.elem_type
            if value.type.HasField("optional_type")
            else value.type
        )
        is_sequence = kind.HasField("sequence_type")
        made = [
            self._tensor(rng, value.name, dtype, shape, role)
            for _ in range(SEQUENCE_LENGTH if is_sequence else 1)
        ]
        arrays = [np.asarray(array).astype(dtype).reshape(shape) for array, _ in made]
        return (arrays, f"sequence of {made[0][1]}") if is_sequence else (arrays[0], made[0][1])

    def _tensor(
        self,
        rng: np.random.Generator,
        name: str,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        role: Role,
    ) -> tuple[NDArray[Any], str]:
        if dtype.kind == "O":
            return WORDS[rng.integers(len(WORDS), size=math.prod(shape))], "words"
        if math.prod(shape) == 1 and (dtype.kind == "b" or role.kind == Kind.MASK):
            return np.array(self.mood.turn != 1), "true, then false"
        if role.kind == Kind.MASK and shape:
            return self._mask(rng, shape), "mask of 0 and 1"
        if role.kind == Kind.ADDED_MASK and shape:
            return np.where(self._mask(rng, shape), 0, MASKED_SCORE), "additive mask"
        if dtype.kind == "b":
            return rng.integers(2, size=shape), "booleans"
        if is_float(dtype) and role.kind not in {Kind.INDEX, Kind.LABEL, Kind.LENGTH}:
            return self._floats(rng, shape, role)
        largest = np.iinfo(dtype).max if dtype.kind in "iu" else LARGEST_INTEGER - 1
        if role.kind in {Kind.INDEX, Kind.LABEL}:
            return self._indices(rng, name, shape, role, largest)
        return self._integers(rng, name, dtype, shape, role)

    def _mask(self, rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[Any]:
        """Pad rows on the left, on the right and not at all, in turn."""
        length = shape[-1]
        rows = math.prod(shape[:-1])
        turns = (np.arange(rows)[:, None] + self.mood.turn) % 3
        most = max(length // 2, 1) if length > 1 and not self.mood.tame else 0
        padding = rng.integers(min(most, 1), most, (rows, 1), endpoint=True)
        places = np.arange(length)
        padded = (turns == 0) & (places < padding) | (turns == 1) & (places >= length - padding)
        return np.where(padded, 0, 1)

    def _floats(
        self, rng: np.random.Generator, shape: tuple[int, ...], role: Role
    ) -> tuple[NDArray[Any], str]:
        if self.mood.tame:
            return rng.uniform(0.1, 0.9, shape), "between 0 and 1"
        # A lone number tends to be a scale or a temperature.
        is_positive = role.kind != Kind.ANY or math.prod(shape) == 1
        if role.kind == Kind.COUNT or (is_positive and not self.mood.signed):
            return rng.uniform(0.5, 1.5, shape), "positive"
        values = rng.standard_normal(shape)
        if role.kind == Kind.DIVISOR:  # One huge quotient would hide every other difference.
            values = values + np.copysign(0.5, values)
        return values, "normal"

    def _indices(
        self, rng: np.random.Generator, name: str, shape: tuple[int, ...], role: Role, largest: int
    ) -> tuple[NDArray[Any], str]:
        unknown = 1 if self.mood.tame else 2
        limit = unknown if role.limit == math.inf else max(min(int(role.limit), largest + 1), 1)
        if POSITIONS.search(name) and shape and role.limit != math.inf:
            return self._positions(shape) % limit, f"positions below {limit}"
        values = rng.integers(1 if self.mood.tame else limit, size=shape)
        if role.kind == Kind.INDEX:
            return values, f"indices below {limit}"
        if role.ignored and values.size > 1:
            values.flat[1::4] = role.ignored[0]
        return values, f"labels below {limit}"

    def _positions(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return np.broadcast_to(self.past + np.arange(shape[-1]), shape)

    def _integers(
        self,
        rng: np.random.Generator,
        name: str,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        role: Role,
    ) -> tuple[NDArray[Any], str]:
        if role.kind == Kind.LENGTH or (role.kind == Kind.ANY and LENGTHS.search(name)):
            limit = int(self.longest if role.limit == math.inf else role.limit)
            lengths = rng.integers(min(limit, 1), max(limit, 0), shape, endpoint=True)
            # The padded length is usually that of the longest row.
            if lengths.size > 1 or self.mood.turn == 0 or self.mood.tame:
                lengths.flat[:1] = limit
            return lengths, f"lengths up to {limit}"
        if POSITIONS.search(name) and shape:
            return self._positions(shape), "positions"
        if self.mood.tame:
            return np.ones(shape), "ones"
        if role.kind == Kind.COUNT:
            return rng.integers(1, 3, shape, endpoint=True), "small counts"
        if role.kind == Kind.ANY and dtype.kind in "iu" and dtype.itemsize == 1:
            bounds = np.iinfo(dtype)
            return rng.integers(bounds.min, bounds.max, shape, endpoint=True), "any byte"
        # Never 0, which a division that the roles missed could not take.
        values = rng.integers(1, LARGEST_INTEGER, shape)
        if role.kind == Kind.ANY and dtype.name.startswith("int") and self.mood.turn > 0:
            values = values * rng.choice([-1, 1], shape)
        return values, "small integers"
