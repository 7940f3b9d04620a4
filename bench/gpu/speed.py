"""On a GPU, in bf16: whole models and single kernels, interleaved with eager and Inductor."""

import argparse
import functools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import torch
import transformers
from torch.nn import functional

from bench.timing import interleave
from bench.torch import memory
from bench.zoo import recipes
from bench.zoo.inputs import labelled_tokens
from bench.zoo.modules import build
from fuseplan._torch.backend import backend

_BERT = recipes.FULL["minilm"].resized(
    num_hidden_layers=12, hidden_size=768, num_attention_heads=12, intermediate_size=3072
)
_EFFICIENTNET = recipes.Recipe(
    "EfficientNetForImageClassification",
    {"image_size": 224, "width_coefficient": 1, "depth_coefficient": 1, "hidden_dim": 1280},
)
_LLAMA = recipes.FULL["llama"]
_LLAMA_1B = _LLAMA.resized(  # The shape of Llama 3.2 1B.
    vocab_size=128256,
    num_hidden_layers=16,
    hidden_size=2048,
    num_attention_heads=32,
    num_key_value_heads=8,
    intermediate_size=8192,
)
_TOKENS = 64  # That a decoder is given in turn, between two resets of its cache.


@dataclass(frozen=True)
class Case:
    """A model and what is asked of it. A decoder's `sequence` is the length of its static cache."""

    recipe: recipes.Recipe
    batch: int
    sequence: int
    task: Literal["inference", "training", "decoding"] = "inference"


@dataclass(frozen=True)
class Row:
    """What one model gives. But for `read_bytes_per_second`, each is a ratio."""

    speeds: list[float]  # Ours over eager's, Inductor's and `reduce-overhead`'s.
    compiling: float  # Inductor's time over ours.
    planned: float  # The plan's time over the measured one.
    memory: float  # Our peak over Inductor's, with the weights.
    read_bytes_per_second: float | None  # Of a decoder's weights and cache.


MODELS = {
    "bert-1x128": Case(_BERT, 1, 128),
    "bert-32x512": Case(_BERT, 32, 512),
    "llama-prompt": Case(_LLAMA, 1, 2048),
    "llama-token": Case(_LLAMA_1B, 1, 1024, "decoding"),
    "efficientnet": Case(_EFFICIENTNET, 32, 0),
    "gpt2-training": Case(recipes.FULL["gpt2-loss"], 8, 1024, "training"),
    "llama-training": Case(
        replace(_LLAMA, output="loss", text_inputs=labelled_tokens), 8, 1024, "training"
    ),
}
PEERS: list[Callable[[Any], Any]] = [
    lambda model: model,
    torch.compile,
    functools.partial(torch.compile, mode="reduce-overhead"),
]
KERNELS: dict[str, tuple[Callable[..., Any], int]] = {  # With the tensors that each moves.
    "gelu and residual": (lambda x, y: functional.gelu(x) + y, 3),
    "residual and norm": (lambda x, y: functional.layer_norm(x + y, x.shape[1:]), 3),
    "softmax": (lambda x, _: (x * 0.125).softmax(-1), 2),
    "transpose": (lambda x, _: (x * 2).t().contiguous(), 2),
    "column sums": (lambda x, y: (x * y).sum(0), 2),
}


def _finished(device: str, work: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        work()
        torch.get_device_module(device).synchronize()

    return run


def _step(model: Any, inputs: list[torch.Tensor], trains: bool, forward: Any) -> torch.Tensor:
    torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
    with torch.set_grad_enabled(trains):
        result: torch.Tensor = forward(*inputs)
    if trains:
        torch.autograd.backward(result.mean())
        model.zero_grad()
    return result.detach()


@torch.no_grad()
def _decode(cache: Any, tokens: list[torch.Tensor], forward: Any) -> torch.Tensor:
    cache.reset()
    for token in tokens:
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        logits: torch.Tensor = forward(token, past_key_values=cache, use_cache=True).logits
    return logits


def _workload(case: Case, device: str) -> tuple[Any, Callable[[Any], torch.Tensor], int, int]:
    """Return the model, what runs a compiled one, how often that calls it, and the bytes held."""
    model: Any = build(case.recipe).to(device, torch.bfloat16).train(case.task == "training")
    given = model.arguments(case.recipe.inputs(case.batch, case.sequence, 0))
    inputs = [x.to(device, torch.bfloat16 if x.is_floating_point() else None) for x in given]
    held = sum(each.nbytes for each in model.parameters())
    if case.task != "decoding":
        return model, functools.partial(_step, model, inputs, case.task == "training"), 1, held
    cache: Any = transformers.StaticCache(model.model.config, max_cache_len=case.sequence)
    tokens = [each.clone() for each in inputs[0][:, :_TOKENS].split(1, 1)]
    _decode(cache, tokens[:1], model.model)  # It allocates the cache.
    held += sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    return model.model, functools.partial(_decode, cache, tokens), len(tokens), held


def _peak_bytes(device: str, run: Callable[[], None]) -> int:
    if device == "cpu":
        return memory.peak_bytes(run)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return torch.cuda.max_memory_allocated() - before


def _planned_seconds(folder: Path) -> float:
    plans = (json.loads(path.read_text()) for path in folder.glob("plan*.json"))
    return float(sum(plan["after"]["time_ns"] for plan in plans)) / 1e9


def time_model(case: Case, device: str, seconds: float, folder: Path) -> Row:
    """Check our result against eager's, and time it beside the peers. `folder` gets the plans."""
    model, step, calls, held = _workload(case, device)
    torch.compiler.reset()
    step(torch.compile(model, backend="aot_eager"))  # Whoever came first would import it all.
    forwards = [
        torch.compile(model, backend=backend, options={"report": str(folder / "plan.json")}),
        *(peer(model) for peer in PEERS),
    ]
    runs = [_finished(device, functools.partial(step, each)) for each in forwards]
    first_calls, peaks = [], []
    for run in runs:
        start = time.perf_counter()
        run()
        first_calls.append(time.perf_counter() - start)
        # We capture in the second call. A later replay's memory would not count as allocated.
        peaks.append(held + _peak_bytes(device, run))
        for _ in range(2):
            run()
    found, expected = ((torch.manual_seed(0), step(each).float())[1] for each in forwards[:2])
    torch.testing.assert_close(found, expected, rtol=0, atol=0.05 * expected.abs().max().item())
    ours, *others = interleave(runs, seconds, 6)
    return Row(
        [each / ours for each in others],
        first_calls[2] / first_calls[0],
        _planned_seconds(folder) * calls / ours,
        peaks[0] / peaks[2],
        held * calls / ours if case.task == "decoding" else None,
    )


def measure_bandwidth(device: str, seconds: float, size: int) -> float:
    """Return the bytes that a copy of that size reads and writes in a second."""
    source, copy = (torch.zeros(size, dtype=torch.uint8, device=device) for _ in range(2))
    run = _finished(device, lambda: [copy.copy_(source) for _ in range(8)])
    return 8 * 2 * size / interleave([run], seconds, 6)[0]


def time_kernel(name: str, device: str, seconds: float, shape: tuple[int, int]) -> float:
    """Return the share of a copy's speed that a kernel reaches."""
    function, tensors = KERNELS[name]
    x, y, copy = (torch.randn(shape, device=device, dtype=torch.bfloat16) for _ in range(3))
    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, dynamic=False)
    works: list[Callable[[], object]] = [lambda: copy.copy_(x), lambda: compiled(x, y)]
    runs = [_finished(device, lambda work=work: [work() for _ in range(8)]) for work in works]  # type: ignore[misc]
    runs[1]()
    copying, ours = interleave(runs, seconds, 6)
    return tensors / ours / (2 / copying)


def print_models(names: list[str], device: str, seconds: float, bandwidth: float) -> None:
    """Print a row for each model, and their mean."""
    print("\n| Model | Over eager | Inductor | reduce-overhead | Compiling | Planned time ", end="")
    print("| Peak memory | Bandwidth |\n|---|--:|--:|--:|--:|--:|--:|--:|")
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            caches = "FUSEPLAN_KERNEL_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
            with mock.patch.dict(os.environ, {cache: f"{folder}/{cache}" for cache in caches}):
                rows.append(row := time_model(MODELS[name], device, seconds, Path(folder)))
        cells = [f"{ratio:.2f}×" for ratio in (*row.speeds, row.compiling, row.planned, row.memory)]
        share = f"{row.read_bytes_per_second / bandwidth:.0%}" if row.read_bytes_per_second else ""
        print(f"| {name} | {' | '.join(cells)} | {share} |", flush=True)
    mean = statistics.geometric_mean(min(row.speeds[1:]) for row in rows)
    print(f"\nOver the better mode of Inductor, as a geometric mean: {mean:.2f}×")


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(prog="./dev bench gpu.speed", description=__doc__)
    parts = ["kernels", "models"]
    parser.add_argument("names", nargs="*", default=parts, metavar="kernels|models|MODEL")
    parser.add_argument("--seconds", type=float, default=1, help="for each row")
    options = parser.parse_args()
    if unknown := set(options.names) - {*parts, *MODELS}:
        parser.error(f"there is no {min(unknown)}; use {', '.join([*parts, *MODELS])}")
    if not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU")
    bandwidth = measure_bandwidth("cuda", options.seconds, 1 << 30)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"A copy moves {bandwidth / 1e9:,.0f} GB/s.\n")
    for name in KERNELS if "kernels" in options.names else ():
        share = time_kernel(name, "cuda", options.seconds, (32768, 4096))
        print(f"{name}: {share:.0%} of a copy's speed", flush=True)
    if names := [name for name in MODELS if {name, "models"} & {*options.names}]:
        print_models(names, "cuda", options.seconds, bandwidth)


if __name__ == "__main__":
    main()
