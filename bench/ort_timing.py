"""Times models against one another in ONNX Runtime, on one thread."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

import onnxruntime as ort

from bench.timing import interleave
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
    """Return each session's time in seconds, as `interleave` does, by this thread's CPU time."""
    runs = [functools.partial(each.run, None, inputs) for each in sessions]
    for run in runs:
        run()
    return interleave(runs, seconds, LEAST_ROUNDS, time.thread_time)
