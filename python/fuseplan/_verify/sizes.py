"""Chooses shapes for a model's inputs.

A model rarely says which sizes it can run at, so this offers several guesses, the most telling
first, and the first that runs is used.
"""

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import onnx

from fuseplan._arguments import Sizes
from fuseplan._errors import ArgumentError

Shapes: TypeAlias = dict[str, tuple[int, ...]]

CACHE = re.compile(r"past|cache", re.IGNORECASE)


@dataclass(frozen=True)
class Guess:
    """Numbers for the sizes that nobody has bound."""

    batch: int = 3  # One row for each kind of padding.
    length: int = 16
    step: int = 0  # Between one symbol and the next: equal sizes hide a swapped axis.
    past: int = 5  # Of a KV cache.


def guesses(*, empty_cache: bool) -> Iterator[Guess]:
    """Yield guesses, the most telling first."""
    for past in (0, 5) if empty_cache else (5, 0):
        for batch in (3, 1):
            first = Guess(batch=batch, past=past)
            yield replace(first, step=8)
            yield from (replace(first, length=length) for length in (16, 1, 64, 224))
    yield from (Guess(batch=size, length=size, past=size) for size in (4, 16))
    yield Guess(batch=1, length=16000)  # A second of sound.


def typical_guesses(*, has_cache: bool) -> Iterator[Guess]:
    """Yield guesses at the sizes that a model is deployed at. A decoder gets one new token."""
    for length in (1, 128) if has_cache else (128, 224, 16000):
        yield Guess(batch=1, length=length, past=128)
    yield from guesses(empty_cache=False)


def tensor_type(value: onnx.ValueInfoProto) -> onnx.TypeProto.Tensor:
    """Return the type of a tensor, or of the tensors in a sequence or an optional."""
    kind = value.type
    while (field := kind.WhichOneof("value")) in {"sequence_type", "optional_type"}:
        kind = getattr(kind, field).elem_type
    return kind.tensor_type


def _declared(value: onnx.ValueInfoProto) -> list[int | str]:
    """Return an input's sizes, with a name that no model has for each unnamed one."""
    tensor = tensor_type(value)
    dims = tensor.shape.dim if tensor.HasField("shape") else [onnx.TensorShapeProto.Dimension()] * 2
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param or f"\0{axis}"
        for axis, dim in enumerate(dims)
    ]


def unknown(kind: str, name: str, names: Iterable[str]) -> ArgumentError:
    """Return the error for a name that the model does not have."""
    known = sorted(names)
    near = difflib.get_close_matches(name, known, 1)
    advice = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(known[:8]) or 'none'}"
    return ArgumentError(f"the model has no {kind} {name!r}; {advice}")


def _terms(symbol: str) -> list[str]:
    return [term.strip() for term in symbol.split("+")]


def _identifier(symbol: str) -> str:
    return re.sub(r"\W+", "_", symbol).strip("_")


class Sizer:
    """The inputs' declared sizes, and what the caller has said about them."""

    def __init__(self, inputs: list[onnx.ValueInfoProto], given: Sizes) -> None:
        self._inputs = {value.name: _declared(value) for value in inputs}
        symbols = [d for dims in self._inputs.values() for d in dims if isinstance(d, str)]
        self._symbols = list(dict.fromkeys(symbols))
        self._batches = {dims[0] for dims in self._inputs.values() if dims}
        fresh = {d for name, dims in self._inputs.items() if not CACHE.search(name) for d in dims}
        self._pasts = [s for s in self._symbols if s not in fresh and s not in self._batches]
        rows = (
            dims[-2]
            for name, dims in self._inputs.items()
            if "past" in name and "encoder" not in name and len(dims) >= 4
        )
        self._fixed_past = 0 if self._pasts else next((n for n in rows if isinstance(n, int)), 0)
        self._shapes = given.shapes
        self._bound = {self._symbol(name): size for name, size in given.dims.items()}
        ranked = {value.name for value in inputs if tensor_type(value).HasField("shape")}
        for name, shape in given.shapes.items():
            if name not in self._inputs:
                raise unknown("input", name, self._inputs)
            if name in ranked:
                self._bind(name, shape)

    @property
    def has_cache(self) -> bool:
        """Whether the inputs seem to hold a KV cache."""
        return bool(self._pasts or self._fixed_past)

    def _symbol(self, name: str) -> str:
        named = [symbol for symbol in self._symbols if not symbol.startswith("\0")]
        for symbol in sorted(named, key=lambda symbol: symbol != name):
            if name in {symbol, _identifier(symbol)}:
                return symbol
        raise unknown("size", name, named)

    def _bind(self, name: str, shape: tuple[int, ...]) -> None:
        declared = self._inputs[name]
        fits = len(shape) == len(declared)
        for dim, size in zip(declared, shape, strict=False):
            known = self._bound.setdefault(dim, size) if isinstance(dim, str) else dim
            fits &= known == size or str(dim).startswith("\0")
        if not fits:
            words = (str(self._bound.get(str(dim), dim)) for dim in declared)
            wanted = ", ".join("?" if word.startswith("\0") else word for word in words)
            raise ArgumentError(f"input {name!r} cannot be {list(shape)}; it must be [{wanted}]")

    def _is_total(self, symbol: str) -> bool:
        """Tell whether a size looks like that of a cache and the new positions together."""
        marked = CACHE.search(symbol) or "total" in symbol or "+" in symbol
        in_masks_only = all("mask" in name for name, dims in self._inputs.items() if symbol in dims)
        return self.has_cache and symbol not in self._pasts and (bool(marked) or in_masks_only)

    def _fitted(self, guess: Guess, lengths: list[str]) -> Guess:
        """Make the new and the past length add up to a total that the caller has bound."""
        totals = [
            size
            for symbol, size in self._bound.items()
            if self._is_total(symbol) and symbol not in self._batches
        ]
        if not totals or not lengths:
            return guess
        total = totals[0]
        past = self._bound.get(self._pasts[0]) if self._pasts else self._fixed_past
        new = min(guess.length, total) if past is None else total - past
        new = max(self._bound.get(lengths[0], new), 0)
        return replace(guess, length=new, past=max(total - new, 0))

    def shapes(self, guess: Guess) -> tuple[Shapes, int]:
        """Return each input's shape, and the length of the KV cache."""
        sizes = dict(self._bound)
        free = [s for s in self._symbols if s not in self._batches and s not in self._pasts]
        lengths = [s for s in free if "+" not in s and not self._is_total(s)]
        guess = self._fitted(guess, lengths)
        for position, symbol in enumerate(lengths):
            sizes.setdefault(symbol, guess.length + guess.step * (position % 4))
        new = sizes[lengths[0]] if lengths else 1
        for symbol in self._pasts:
            sizes.setdefault(
                symbol, max(guess.length, guess.past) if "encoder" in symbol else guess.past
            )
        # A cache of a fixed size may also be a buffer that is still empty.
        fixed_past = self._fixed_past if guess.past else 0
        past = sizes[self._pasts[0]] if self._pasts else fixed_past
        for symbol in self._symbols:
            if symbol in self._batches and "+" not in symbol:
                sizes.setdefault(symbol, guess.batch)
        for symbol in self._symbols:
            terms = (int(t) if t.isdecimal() else sizes.get(t, new) for t in _terms(symbol))
            # Some exporters write "past + 1" and mean any number of new positions.
            sizes.setdefault(symbol, past + new if self._is_total(symbol) else sum(terms))
        shapes = {
            name: tuple(sizes[dim] if isinstance(dim, str) else dim for dim in dims)
            for name, dims in self._inputs.items()
        }
        return shapes | self._shapes, past
