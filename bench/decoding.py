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
import onnxruntime as ort
import torch

import fuseplan
from bench.goals import exit_status
from bench.kernels.sessions import generate, load, options_for, pin_caller
from bench.timing import interleave
from bench.zoo.decoders import Decoder, decoders
from bench.zoo.inputs import Inputs

LEAST_MEANS = {127: 1.4, 1023: 1.7}  # Of the quantised ones, by the cached tokens.
WITH_GOALS = {"llama", "neox"}
PROMPT, CAPACITY, WHISPER_POSITIONS = 128, 2048, 448
EXPORTED, GENAI = (Decoder(each, "int4-int8", "full") for each in ("llama", "genai"))

Run = Callable[[], object]


def _bytes_of_weights(decoder: Decoder) -> int:
    """Return how many a step reads: all but the tables that it looks tokens up in."""
    graph = onnx.load(Decoder(decoder.architecture, decoder.precision, "full").path()).graph
    read = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(len(weight.raw_data) for weight in graph.initializer if weight.name in read)


def _traffic(weights: int, inputs: Inputs) -> Run:
    """Return a run that only reads the weights and inputs and copies the past, on one thread."""
    past = sum(value.nbytes for name, value in inputs.items() if name.startswith("past"))
    read = weights + sum(value.nbytes for value in inputs.values()) - past
    only_read = torch.ones(read // 4)
    cache = torch.ones(past // 4)
    copy = cache.clone()

    def run() -> None:
        only_read.sum()
        copy.copy_(cache)

    torch.set_num_threads(1)
    return run


def _time(runs: list[Run], seconds: float) -> list[float]:
    for run in runs:
        run()
    return interleave(runs, seconds, 3)


def _runs(sessions: Sequence[ort.InferenceSession], inputs: Inputs) -> list[Run]:
    return [functools.partial(session.run, None, inputs) for session in sessions]


def _with_shared_cache(session: ort.InferenceSession, inputs: Inputs) -> Run:
    """Return a run as GenAI makes it: past and present are one buffer, with room to grow."""
    binding, caches = session.io_binding(), []
    binding.bind_output("logits")
    for name, value in inputs.items():
        if not name.startswith("past"):
            binding.bind_cpu_input(name, value)
            continue
        room = [(0, 0), (0, 0), (0, CAPACITY - value.shape[2]), (0, 0)]
        cache = ort.OrtValue.ortvalue_from_numpy(np.pad(value, room))
        binding.bind_ortvalue_input(name, cache)
        binding.bind_ortvalue_output(name.replace("past", "present"), cache)
        caches.append(cache)  # The binding does not keep its memory alive.
    return lambda: (session.run_with_iobinding(binding), caches)


def _sessions(decoder: Decoder, fused: Path, threads: int) -> list[ort.InferenceSession]:
    return [load(path, options_for(threads)) for path in (decoder.path(), fused)]


def _verify(decoder: Decoder, fused: Path) -> None:
    library, dims = fused.with_suffix(".so"), {"sequence": 1, "past": 127}
    if not (verdict := fuseplan.verify(decoder.path(), fused, dims=dims, runs=0, kernels=library)):
        raise RuntimeError(f"{decoder.name}: {verdict}")


def _row(decoder: Decoder, fused: Path, threads: int, seconds: float) -> list[float]:
    """Print a decoder's row, and return its gains by the cached tokens."""
    sessions, weights = _sessions(decoder, fused, threads), _bytes_of_weights(decoder)
    cells, gains = "", []
    for past in LEAST_MEANS:
        if decoder.architecture == "whisper" and past >= WHISPER_POSITIONS:
            cells += " | | |"
            continue
        inputs = decoder.inputs(past=past)
        theirs, ours, traffic = _time(
            [*_runs(sessions, inputs), _traffic(weights, inputs)], seconds
        )
        cells += f" {theirs * 1e3:.1f} | {theirs / ours:.2f}× | {theirs / traffic:.1f}× |"
        gains.append(theirs / ours)
    theirs, ours = _time(_runs(sessions, decoder.inputs(sequence=PROMPT, past=0)), seconds)
    print(f"| {decoder.name} |{cells} {theirs / ours:.2f}× |", flush=True)
    return gains


def _report(fused: dict[Decoder, Path], threads: int, seconds: float) -> Iterator[str]:
    """Print the table, and yield each missed goal."""
    columns = "".join(
        f" After {past:,}: runtime, ms | Gain | Memory allows |" for past in LEAST_MEANS
    )
    print(f"\n| {threads} thread{'s' * (threads > 1)} |{columns} Prompt of {PROMPT} |")
    print(f"|---|{'--:|' * (3 * len(LEAST_MEANS) + 1)}")
    gains = {decoder: _row(decoder, path, threads, seconds) for decoder, path in fused.items()}
    quantised = [
        own for d, own in gains.items() if d.precision != "f32" and d.architecture in WITH_GOALS
    ]
    means: Sequence[float] = [statistics.geometric_mean(c) for c in zip(*quantised, strict=True)]
    print(f"| Quantised, geometric mean |{''.join(f' | {mean:.2f}× | |' for mean in means)} |")
    for (past, least), mean in zip(LEAST_MEANS.items(), means, strict=False):
        if mean < least:
            yield f"quantised decoders gain {mean:.2f} after {past} tokens on {threads} threads"


def _report_genai(fused: dict[Decoder, Path], threads: int, seconds: float) -> None:
    """Print the speed-ups of one Llama's two graphs over the exported one."""
    exported, genai = (_sessions(each, fused[each], threads) for each in (EXPORTED, GENAI))
    print(f"\n| {threads} thread{'s' * (threads > 1)} | Exported, ms | Fused | GenAI's | Fused |")
    print(f"|---|{'--:|' * 4}")
    for past in LEAST_MEANS:
        shared = [_with_shared_cache(session, GENAI.inputs(past=past)) for session in genai]
        first, *others = _time(_runs(exported, EXPORTED.inputs(past=past)) + shared, seconds)
        cells = " | ".join(f"{first / other:.2f}×" for other in others)
        print(f"| After {past:,} | {first * 1e3:.1f} | {cells} |", flush=True)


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
        for count in given.threads if {EXPORTED, GENAI} <= fused.keys() else ():
            _report_genai(fused, count, given.seconds)
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
