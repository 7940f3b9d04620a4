"""In a model, a thin product's weights and a KV cache come from main memory."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from fuseplan._calibrate.pieces import Piece
from fuseplan._calibrate.timing import MAX_REPEATS

THIN_ROWS, LEAST_BYTES, STREAMED_BYTES, EVICTED_BYTES = 23, 2**16, 2**23, 2**26


def copies_to_stream(piece: Piece, work: Mapping[str, Any]) -> int:
    """Return how many sets of cold operands one timed call should take, or 0 for warm ones."""
    is_thin = work.get("m", 0) <= THIN_ROWS
    if work.get("class") == "matmul":
        cold = is_thin * sum(tensor.ByteSize() for tensor in piece.model.graph.initializer)
    else:
        has_cache = work.get("appends") or (work.get("class") == "attention" and is_thin)
        cold = work["bytes"] if has_cache else 0
    if cold < LEAST_BYTES:
        return 0
    return max(1, min(MAX_REPEATS, STREAMED_BYTES // int(work["bytes"])))


@functools.cache
def _ballast() -> np.ndarray[Any, Any]:
    return np.ones(EVICTED_BYTES // 8, np.int64)


def evict() -> None:
    """Empty the caches."""
    _ballast()[::8].sum()
