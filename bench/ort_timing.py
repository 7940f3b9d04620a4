"""Times models against one another in ONNX Runtime, on one thread."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import onnxruntime as ort

from bench.zoo.inputs import Inputs

LEAST_ROUNDS = 20


def session(
    model: Path, *, optimise: bool = True, save_as: Path | None = None
) -> ort.InferenceSession:
    """Load a model with all of the runtime's optimisations, or none."""
    options = ort.SessionOptions()
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimise else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if save_as:
        options.optimized_model_filepath = str(save_as)
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def race(sessions: Sequence[ort.InferenceSession], inputs: Inputs, seconds: float) -> list[float]:
    """Run the sessions in turn for this long, and return each one's time in seconds.

    The first one's is its least. Each other's is that times the median ratio within a round, so a
    busy spell on the machine slows both sides of a ratio. The clock is this thread's CPU time.
    """
    times: list[list[float]] = [[] for _ in sessions]
    order = list(range(len(sessions)))
    for each in sessions:
        each.run(None, inputs)
    end = time.monotonic() + seconds
    while len(times[0]) < LEAST_ROUNDS or time.monotonic() < end:
        for index in order:
            start = time.thread_time()
            sessions[index].run(None, inputs)
            times[index].append(time.thread_time() - start)
        order = order[1:] + order[:1]
    return [
        min(times[0]) * statistics.median(b / a for a, b in zip(times[0], own, strict=True))
        for own in times
    ]
