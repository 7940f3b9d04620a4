"""On a GPU, in bf16: whole models and single kernels, interleaved with eager and Inductor."""

import argparse
import functools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from bench.timing import interleave
from bench.zoo import recipes
from bench.zoo.modules import build
from fuseplan._torch.backend import backend

_BERT = recipes.FULL["minilm"].resized(
    num_hidden_layers=12, hidden_size=768, num_attention_heads=12, intermediate_size=3072
)
_EFFICIENTNET = recipes.Recipe(
    "EfficientNetForImageClassification",
    {"image_size": 224, "width_coefficient": 1, "depth_coefficient": 1, "hidden_dim": 1280},
)
# The recipe, the batch, the sequence, and whether it trains.
MODELS = {
    "bert-1x128": (_BERT, 1, 128, False),
    "bert-32x512": (_BERT, 32, 512, False),
    "llama-prompt": (recipes.FULL["llama"], 1, 2048, False),
    "efficientnet": (_EFFICIENTNET, 32, 0, False),
    "gpt2-training": (recipes.FULL["gpt2-loss"], 8, 1024, True),
    "llama-training": (recipes.FULL["llama"], 8, 1024, True),
}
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


def _step(model: Any, forward: Any, inputs: list[torch.Tensor], trains: bool) -> torch.Tensor:
    torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
    model.zero_grad()
    with torch.set_grad_enabled(trains):
        result: torch.Tensor = forward(*inputs)
    if trains:
        torch.autograd.backward(result.mean())
    return result.detach()


def _planned_seconds(folder: Path) -> float:
    plans = (json.loads(path.read_text()) for path in folder.glob("plan*.json"))
    return float(sum(plan["after"]["time_ns"] for plan in plans)) / 1e9


def time_model(name: str, device: str, seconds: float, folder: Path) -> list[float]:
    """Return our speed over eager's and two of Inductor's, theirs to compile, and the plan's."""
    recipe, batch, sequence, trains = MODELS[name]
    model = build(recipe).to(device, torch.bfloat16).train(trains)
    given = model.arguments(recipe.inputs(batch, sequence, 0))
    inputs = [x.to(device, torch.bfloat16 if x.is_floating_point() else None) for x in given]
    torch.compiler.reset()
    torch.compile(model, backend="aot_eager")(*inputs)  # Whoever came first would import it all.
    forwards = [
        torch.compile(model, backend=backend, options={"report": str(folder / "plan.json")}),
        model,
        torch.compile(model),
        torch.compile(model, mode="reduce-overhead"),
    ]
    steps = [functools.partial(_step, model, each, inputs, trains) for each in forwards]
    runs, first_calls = [_finished(device, step) for step in steps], []
    for run in runs:
        start = time.perf_counter()
        run()
        first_calls.append(time.perf_counter() - start)
        for _ in range(3):
            run()
    found, expected = ((torch.manual_seed(0), step().float())[1] for step in steps[:2])
    torch.testing.assert_close(found, expected, rtol=0, atol=0.05 * expected.abs().max().item())
    ours, *others = interleave(runs, seconds, 6)
    return [
        *(t / ours for t in others),
        first_calls[2] / first_calls[0],
        _planned_seconds(folder) / ours,
    ]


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


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(prog="./dev bench gpu.speed", description=__doc__)
    parser.add_argument("names", nargs="*", default=["kernels", *MODELS], metavar="kernels|MODEL")
    parser.add_argument("--seconds", type=float, default=1, help="for each row")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    for name in KERNELS if "kernels" in options.names else ():
        share = time_kernel(name, "cuda", options.seconds, (32768, 4096))
        print(f"{name}: {share:.0%} of a copy's speed", flush=True)
    print("\n| Model | Over eager | Inductor | reduce-overhead | Compiling | Planned time |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = []
    for name in (name for name in options.names if name != "kernels"):
        with tempfile.TemporaryDirectory() as folder:
            for cache in ("FUSEPLAN_KERNEL_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
                os.environ[cache] = f"{folder}/{cache}"
            rows.append(time_model(name, "cuda", options.seconds, Path(folder)))
        print(f"| {name} | {' | '.join(f'{ratio:.2f}×' for ratio in rows[-1])} |", flush=True)
    if rows:
        mean = statistics.geometric_mean(min(row[1:3]) for row in rows)
        print(f"\nOver the better mode of Inductor, as a geometric mean: {mean:.2f}×")


if __name__ == "__main__":
    main()
