"""One token of each decoder with generated kernels, against ONNX Runtime and the memory's speed."""

import argparse
import functools
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

import fuseplan
from bench.goals import exit_status
from bench.kernels.sessions import generate, load, options_for, pin_caller
from bench.timing import interleave
from bench.zoo.decoders import Decoder, decoders
from bench.zoo.inputs import Inputs

LEAST_MEANS = {127: 1.4, 1023: 1.7}  # Of the quantised ones, by the cached tokens.
PROMPT = 128


def _bytes_of_weights(decoder: Decoder) -> int:
    """Return how many a step reads: all but the tables that it looks tokens up in."""
    graph = onnx.load(Decoder(decoder.architecture, decoder.precision, "full").path()).graph
    read = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(len(weight.raw_data) for weight in graph.initializer if weight.name in read)


def _traffic(weights: int, inputs: Inputs) -> Callable[[], object]:
    """Return a run that only reads so many bytes and copies the cache, on one thread."""
    streams = np.ones((weights // 4096, 1024), np.float32)
    cache = np.ones(sum(value.nbytes for value in inputs.values()), np.uint8)
    copy = cache.copy()
    return lambda: (streams @ streams[0], np.copyto(copy, cache))


def _measure(decoder: Decoder, fused: Path, threads: int, seconds: float) -> Iterator[list[float]]:
    """Yield the seconds of the original, the fused model and the traffic; then a prompt's two."""
    sessions = [load(path, options_for(threads)) for path in (decoder.path(), fused)]
    weights = _bytes_of_weights(decoder)
    for sequence, past in [*((1, past) for past in LEAST_MEANS), (PROMPT, 0)]:
        inputs = decoder.inputs(sequence=sequence, past=past)
        runs: list[Callable[[], object]] = [
            functools.partial(s.run, None, inputs) for s in sessions
        ]
        runs += [_traffic(weights, inputs)] if past else []
        for run in runs:
            run()
        yield interleave(runs, seconds, 3)


def _verify(decoder: Decoder, fused: Path) -> None:
    library, dims = fused.with_suffix(".so"), {"sequence": 1, "past": 127}
    if not (verdict := fuseplan.verify(decoder.path(), fused, dims=dims, runs=0, kernels=library)):
        raise RuntimeError(f"{decoder.name}: {verdict}")


def _report(fused: dict[Decoder, Path], threads: int, seconds: float) -> Iterator[str]:
    """Print the table, and yield each missed goal."""
    columns = "".join(
        f" After {past:,}: runtime, ms | Gain | Memory allows |" for past in LEAST_MEANS
    )
    print(f"\n| {threads} thread{'s' * (threads > 1)} |{columns} Prompt of {PROMPT} |")
    print(f"|---|{'--:|' * (3 * len(LEAST_MEANS) + 1)}")
    quantised = []
    for decoder, path in fused.items():
        *steps, prompt = _measure(decoder, path, threads, seconds)
        cells = "".join(
            f" {theirs * 1e3:.1f} | {theirs / ours:.2f}× | {theirs / traffic:.1f}× |"
            for theirs, ours, traffic in steps
        )
        print(f"| {decoder.name} |{cells} {prompt[0] / prompt[1]:.2f}× |", flush=True)
        if decoder.precision != "f32":
            quantised.append([theirs / ours for theirs, ours, _ in steps])
    means: Sequence[float] = [statistics.geometric_mean(c) for c in zip(*quantised, strict=True)]
    print(f"| Quantised, geometric mean |{''.join(f' | {mean:.2f}× | |' for mean in means)} |")
    for (past, least), mean in zip(LEAST_MEANS.items(), means, strict=False):
        if mean < least:
            yield f"quantised decoders gain {mean:.2f} after {past} tokens on {threads} threads"


def main() -> int:
    """Measure the decoders that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench decoding", description=__doc__)
    parser.add_argument("models", nargs="*", help="only those whose names end like this")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2, help="for each ratio")
    parser.add_argument("--no-verify", action="store_true", help="only time them")
    given = parser.parse_args()
    chosen = [d for d in decoders("full") if d.name.endswith(tuple(given.models or [""]))]
    if not chosen:
        parser.error(f"the zoo has {', '.join(decoder.name for decoder in decoders('full'))}")
    pin_caller()
    with tempfile.TemporaryDirectory() as folder:
        fused = {decoder: Path(folder, f"{decoder.name}.onnx") for decoder in chosen}
        for decoder, path in fused.items():
            generate(decoder.path(), path)
            if not given.no_verify:
                _verify(decoder, path)
        misses = [miss for count in given.threads for miss in _report(fused, count, given.seconds)]
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
