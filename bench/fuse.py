"""Prints the tables of docs/benchmarks.md on `fuse --target ort`, and fails if a goal is missed."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import zoo
from bench.goals import exit_status
from bench.ort_timing import race, session
from bench.planning.measure import TOOL, Command, measure

LEAST_LEAD = 10
MOST_SLOWDOWN = 1.03
MOST_BARE_SLOWDOWN = 1.02

Model = zoo.Entry | zoo.Published


def _fuse(model: Model, out: Path) -> Command:
    return [TOOL, "fuse", model.path(), "--target", "ort", "-o", out]


def _writing(models: Sequence[Model], out: Path, repeats: int) -> Iterator[str]:
    print("\n| Model | MB | `fuse`, ms | Copy, ms | onnxslim, ms | Lead | Copy's lead |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    slim: Command = [sys.executable, "-m", "onnxslim"]
    leads, copy_leads = [], []
    for model in models:
        commands: list[Command] = [
            _fuse(model, out),
            ["dd", f"if={model.path()}", f"of={out}", "bs=4M", "conv=fsync"],
            [*slim, model.path(), out],
        ]
        times = [float("inf")] * len(commands)
        for _ in range(repeats):
            for index, command in enumerate(commands):
                times[index] = min(times[index], measure({0: command}, 1)[0].wall)
                out.unlink()
        fusing, copying, slimming = times
        leads.append(slimming / fusing)
        copy_leads.append(slimming / copying)
        cells = " | ".join(
            f"{n:,.0f}" for n in (model.path().stat().st_size / 1e6, *(t * 1e3 for t in times))
        )
        print(f"| {model.name} | {cells} | {leads[-1]:.1f}× | {copy_leads[-1]:.1f}× |", flush=True)
    lead, copy_lead = map(statistics.geometric_mean, (leads, copy_leads))
    print(f"| Geometric mean | | | | | {lead:.1f}× | {copy_lead:.1f}× |")
    if lead < LEAST_LEAD:
        yield f"fuse is only {lead:.1f} times as fast as onnxslim"


def _running(models: Sequence[Model], out: Path, seconds: float) -> Iterator[str]:
    print("\n| Model | Original, ms | Fused, ms | Ratio |\n|---|--:|--:|--:|")
    for model in models:
        measure({0: _fuse(model, out)}, 1)
        before, after = race([session(model.path()), session(out)], model.inputs(), seconds)
        ratio = after / before
        print(
            f"| {model.name} | {before * 1e3:.1f} | {after * 1e3:.1f} | {ratio:.3f} |", flush=True
        )
        if ratio > MOST_SLOWDOWN:
            yield f"{model.name} runs {ratio - 1:.1%} slower once fused"


def _running_bare(models: Sequence[Model], out: Path, seconds: float) -> Iterator[str]:
    print("\n| Model | Original, ms | Without its library, ms | Ratio |\n|---|--:|--:|--:|")
    for model in models:
        measure({0: [*_fuse(model, out), "--kernels", out.with_suffix(".so")]}, 1)
        # Where its weights land in memory can make one session a few percent slower than its twin.
        sessions = [session(path) for path in (model.path(), out, out, model.path())]
        times = race(sessions, model.inputs(), seconds)
        before, after = (times[0] + times[3]) / 2, (times[1] + times[2]) / 2
        ratio = after / before
        print(
            f"| {model.name} | {before * 1e3:.1f} | {after * 1e3:.1f} | {ratio:.3f} |", flush=True
        )
        if ratio > MOST_BARE_SLOWDOWN:
            yield f"{model.name} runs {ratio - 1:.1%} slower without its library"


def main() -> int:
    """Run the parts that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench fuse", description=__doc__)
    parser.add_argument("models", nargs="*", help="only those whose names start like this")
    parser.add_argument("--only", choices=["writing", "running", "bare"])
    parser.add_argument("--repeats", type=int, default=3, help="of each command that writes")
    parser.add_argument("--seconds", type=float, default=5, help="to run each pair of models")
    arguments = parser.parse_args()
    every: list[Model] = [*zoo.entries("full"), *zoo.PUBLISHED.values()]
    models = [m for m in every if m.name.startswith(tuple(arguments.models or [""]))]
    if not models:
        parser.error(f"the zoo has {', '.join(model.name for model in every)}")
    misses: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "fused.onnx"
        if arguments.only in (None, "writing"):
            misses += _writing(models, out, arguments.repeats)
        if arguments.only in (None, "running"):
            misses += _running(models, out, arguments.seconds)
        if arguments.only in (None, "bare"):
            misses += _running_bare(models, out, arguments.seconds)
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
