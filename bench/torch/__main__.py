"""Prints the tables of docs/benchmarks.md on torch.compile, and fails if a goal is missed."""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.goals import exit_status
from bench.zoo import recipes

LEAST_MEAN, LEAST_GAIN, LEAST_COMPILE_GAIN = 1.10, 0.97, 2
INFERRING = [name for name, recipe in recipes.FULL.items() if recipe.output != "loss"]
TRAINING = {"gpt2-loss": 1, "vit": 4, "resnet50": 4}  # With the size of a batch.


def _measure(given: argparse.Namespace, function: str, model: str, *arguments: object) -> Any:  # noqa: ANN401
    environment = os.environ | {
        "TORCHINDUCTOR_CACHE_DIR": str(given.caches / model / "inductor"),
        "FUSEPLAN_KERNEL_CACHE": str(given.caches / model / "fuseplan"),
        # The time of a pool's workers would not count as the process's own.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    code = f"from bench.torch import measure; print(measure.{function}{(model, *arguments)})"
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    return json.loads(printed.splitlines()[-1])


def _header(*columns: str) -> None:
    print(f"\n| Model | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def _compiling(given: argparse.Namespace, models: list[str]) -> Iterator[str]:
    _header("Inductor, s", "fuseplan, s", "Ratio")
    for model in models:
        shutil.rmtree(given.caches / model, ignore_errors=True)
        theirs, ours = (
            _measure(given, "compiling", model, name, given.threads[0])
            for name in ("inductor", "fuseplan")
        )
        print(f"| {model} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f}× |", flush=True)
        if theirs / ours < LEAST_COMPILE_GAIN:
            yield f"{model} compiles only {theirs / ours:.2f}× as quickly"


def _row(name: str, times: list[float]) -> float:
    """Print the speed-ups over the first, and return the last one's over the best of the others."""
    eager, *compiled = times
    gain = min(times[:-1]) / times[-1]
    cells = " | ".join(f"{each:.2f}×" for each in (*(eager / own for own in compiled), gain))
    print(f"| {name} | {eager * 1e3:.1f} | {cells} |", flush=True)
    return gain


def _inference(given: argparse.Namespace, models: list[str]) -> Iterator[str]:
    for batch, threads in itertools.product(given.batch, given.threads):
        setting = f"batch {batch}, {_threads(threads)}"
        _header(f"Eager, {setting}, ms", "Frozen", "Inductor", "fuseplan", "Against the fastest")
        gains = []
        for model in models:
            times = _measure(given, "inference", model, batch, threads, given.seconds)
            gains.append(_row(model, times))
            if times[0] / times[-1] < LEAST_GAIN:
                yield f"{model} runs at {times[0] / times[-1]:.3f}× of eager at {setting}"
        mean = statistics.geometric_mean(gains)
        print(f"| Geometric mean | | | | | {mean:.3f}× |")
        if mean < LEAST_MEAN:
            yield f"the zoo gains {mean:.3f}× at {setting}"


def _decoding(given: argparse.Namespace, models: list[str]) -> Iterator[str]:
    _header("Eager, ms", "Frozen", "fuseplan", "Against the faster")
    for model, cache, threads in itertools.product(models, ("static", "dynamic"), given.threads):
        name = f"{model}, {cache} cache, {_threads(threads)}"
        gain = _row(name, _measure(given, "decoding", model, cache, threads, given.seconds))
        if gain < LEAST_MEAN:
            yield f"{name}: a token gains {gain:.3f}×"


def _training(given: argparse.Namespace, models: list[str]) -> Iterator[str]:
    _header("Batch", *(c for n in given.threads for c in (f"Eager, {_threads(n)}, ms", "fuseplan")))
    for model in models:
        cells = []
        for threads in given.threads:
            eager, ours = _measure(
                given, "training", model, TRAINING[model], threads, given.seconds
            )
            cells.append(f"{eager * 1e3:.0f} | {eager / ours:.2f}×")
            if ours > eager:
                yield f"{model} trains at {eager / ours:.3f}× of eager on {_threads(threads)}"
        print(f"| {model} | {TRAINING[model]} | {' | '.join(cells)} |", flush=True)


def main() -> int:
    """Run the parts that the command line names, and return the exit status."""
    parts = {
        "compiling": (_compiling, INFERRING),
        "inference": (_inference, INFERRING),
        "decoding": (_decoding, ["llama"]),
        "training": (_training, list(TRAINING)),
    }
    parser = argparse.ArgumentParser(prog="./dev bench torch", description=__doc__)
    parser.add_argument("models", nargs="*", help="only these architectures")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8], help="for inference")
    parser.add_argument("--seconds", type=float, default=4, help="for each row of ratios")
    parser.add_argument("--caches", type=Path, help="a folder that keeps what was compiled")
    given = parser.parse_args()
    if set(given.models) - recipes.FULL.keys():
        parser.error(f"the zoo has {', '.join(recipes.FULL)}")
    misses: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        given.caches = (given.caches or Path(folder)).absolute()
        for name, (report, every) in parts.items():
            models = [model for model in every if model in (given.models or every)]
            if models and given.only in {None, name}:
                misses += report(given, models)
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
