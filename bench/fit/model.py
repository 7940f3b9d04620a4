"""The planner's model of a launch, compiled from its own source and called in bulk."""

import ctypes
import itertools
import math
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.decisions.planner import Json
from bench.zoo.cache import REPOSITORY

Array = NDArray[np.float64]

_CLASSES = ("map", "reduce", "rows", "matmul", "conv", "attention")
_MATRIX_CLASSES = _CLASSES[3:]
_SIZES = "output", "rows", "row_length", "batch", "m", "n", "k"
_FIELDS = "flops", "bytes", "operations", "run", *_SIZES, "bias", "activation"
_LEFT_OUT = -1


def _grid(target: Json, kernel: Json) -> tuple[float, ...]:
    matrix_rates = target["device"].get("matrix_flops_per_ns", {})
    rates = matrix_rates if kernel["class"] in _MATRIX_CLASSES else {}
    dtype = kernel["dtype"]
    bits = re.search(r"\d+", dtype)
    return (
        _CLASSES.index(kernel["class"]),
        *(kernel.get(field, 0) for field in _FIELDS),
        math.ceil(int(bits[0]) / 8) if bits else 1,
        float(rates.get(dtype) or target["flops_per_ns"]),
    )


class Model:
    """cost/device/launch.c, built into `directory`."""

    def __init__(self, directory: Path) -> None:
        library = directory / "model.so"
        sources = Path(__file__).with_name("model.c"), REPOSITORY / "cost/device/launch.c"
        includes = [f"-I{REPOSITORY / folder}" for folder in (".", "include")]
        flags = "-std=c11", "-O2", "-fno-math-errno", "-ffp-contract=off", "-shared", "-fPIC"
        compiler = os.environ.get("CC", "cc")
        subprocess.run([compiler, *flags, *includes, *sources, "-o", library, "-lm"], check=True)
        self._library = ctypes.CDLL(str(library))
        self._library.term_name.restype = ctypes.c_char_p
        names = itertools.takewhile(bool, map(self._library.term_name, itertools.count()))
        self.terms = [name.decode() for name in names]

    @staticmethod
    def grids(target: Json, kernels: Iterable[Json]) -> Array:
        """Lay out kernels, as telemetry has them, for `times`."""
        return np.array([_grid(target, kernel) for kernel in kernels], float)

    def times(self, target: Json, routine: Json, grids: Array) -> Array:
        """Return the nanoseconds that a routine takes for each row of `grids`."""
        caches = target["device"].get("caches", [])
        chip = [target["device"].get("units", 1), target["bytes_per_ns"], len(caches)]
        for cache in caches:
            chip += cache.get("kept_bytes", cache["bytes"]), cache["bytes"], cache["bytes_per_ns"]
        behaviour = [
            routine.get("max_split", 1),
            routine.get("workspace_bytes", 0),
            len(routine["tiles"]),
            *itertools.chain.from_iterable(routine["tiles"]),
            *(routine.get(term, _LEFT_OUT) for term in self.terms),
        ]
        arrays = [np.ascontiguousarray(values, float) for values in (chip, behaviour, grids)]
        times = np.empty(len(grids))
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, times)]
        self._library.time_launches(*pointers[:3], len(grids), pointers[3])
        return times
