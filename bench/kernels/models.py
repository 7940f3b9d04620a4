"""Whole models with generated kernels, against the originals."""

import functools
import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnxruntime as ort

from bench import zoo
from bench.kernels.sessions import generate, load, options_for
from bench.timing import interleave
from bench.zoo.inputs import Inputs
from fuseplan._verify.compare import compare

LEAST_GAIN, MOST_SECONDS = 0.97, 5
PRODUCTS = {"Conv", "FusedConv", "FusedGemm", "FusedMatMul", "Gemm", "MatMul"}


def least_mean() -> float:
    """Return the goal for this CPU."""
    return 1.15 if "avx512f" in Path("/proc/cpuinfo").read_text() else 1.08


def _ceiling(session: ort.InferenceSession, inputs: Inputs) -> float:
    """Return the gain if all but matmuls and convolutions were free, and end the profiling."""
    session.run(None, inputs)
    session.run(None, inputs)
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {e["name"]: e for e in events if e["name"].endswith("_kernel_time")}.values()
    kept = sum(e["dur"] for e in nodes if e["args"]["op_name"] in PRODUCTS)
    return float(sum(e["dur"] for e in nodes) / kept)


def _measure(
    model: zoo.Entry, fused: Path, threads: int, batches: Sequence[int], seconds: float
) -> tuple[float, list[float]]:
    """Return the ceiling at the first batch size, and the gain at each."""
    options = options_for(threads)
    options.enable_profiling, options.profile_file_prefix = True, str(fused.with_name("profile"))
    sessions = [load(model.path(), options), load(fused, options_for(threads))]
    ceiling, gains = _ceiling(sessions[0], model.inputs(batch=batches[0], sequence=128)), []
    for batch in batches:
        inputs = model.inputs(batch=batch, sequence=128)
        runs = [functools.partial(session.run, None, inputs) for session in sessions]
        if problem := compare(runs[0](), runs[1]()).problem:
            raise RuntimeError(f"{model.name}: {problem}")
        before, after = interleave(runs, seconds, 3)
        gains.append(before / after)
    return ceiling, gains


def report(
    models: Sequence[zoo.Entry],
    folder: Path,
    threads: Sequence[int],
    batches: Sequence[int],
    seconds: float,
) -> Iterator[str]:
    """Print the table, and yield each missed goal."""
    settings = [f"{t} thread{'s' * (t > 1)}, batch {b}" for t in threads for b in batches]
    print(f"\n| Model | Cold `fuse`, s | Ceiling | {' | '.join(settings)} |")
    print(f"|---|--:|--:|{'--:|' * len(settings)}")
    rows = []
    for model in models:
        fused = folder / "model.onnx"
        cold = generate(model.path(), fused)
        found = [_measure(model, fused, count, batches, seconds) for count in threads]
        rows.append([found[0][0], *(gain for _, gains in found for gain in gains)])
        cells = " | ".join(f"{gain:.2f}×" for gain in rows[-1])
        print(f"| {model.name} | {cold:.1f} | {cells} |", flush=True)
        if cold > MOST_SECONDS:
            yield f"{model.name} takes {cold:.1f} s to fuse"
        if min(rows[-1][1:]) < LEAST_GAIN:
            yield f"{model.name} gains only {min(rows[-1][1:]):.3f}"
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print(f"| Geometric mean | | {' | '.join(f'{mean:.3f}×' for mean in means)} |")
    for setting, mean in zip(settings, means[1:], strict=True):
        if mean < least_mean():
            yield f"the zoo gains {mean:.3f} on {setting}"
