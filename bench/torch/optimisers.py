"""Times a compiled step of AdamW against PyTorch's own fused one, and fails if it is slower."""

import argparse
import copy
import sys
from collections.abc import Callable

import torch

from bench import zoo
from bench.goals import exit_status
from bench.timing import interleave
from fuseplan._torch.backend import backend

LEAST_GAIN = 0.95  # Over fused=True.
MODELS = ["minilm", "resnet50", "vit"]


def _with_gradients(weights: list[torch.nn.Parameter]) -> list[torch.nn.Parameter]:
    torch.manual_seed(0)
    weights = copy.deepcopy(weights)
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return weights


def _steps(weights: list[torch.nn.Parameter]) -> list[Callable[[], object]]:
    """Return the fused step, the eager one and ours, each over weights of its own."""
    fused, eager, ours = (
        torch.optim.AdamW(_with_gradients(weights), fused=is_fused)
        for is_fused in (True, None, None)
    )
    torch.compiler.reset()
    steps: list[Callable[[], object]] = [
        fused.step,
        eager.step,
        torch.compile(ours.step, backend=backend),
    ]
    for step in 2 * steps:
        step()
    torch.testing.assert_close(ours.param_groups[0]["params"], eager.param_groups[0]["params"])
    return steps


def main() -> int:
    """Print the table of docs/benchmarks.md, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench torch.optimisers", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="architectures of the zoo")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=4, help="for each row of ratios")
    given, misses = parser.parse_args(), []
    print("| Model | Tensors | Elements | Threads | `fused=True`, ms | Eager | fuseplan |")
    print(f"|---|{'--:|' * 6}")
    for model in given.models:
        weights = list(zoo.entry(f"{model}-dynamo", "full").module().parameters())
        for threads in given.threads:
            torch.set_num_threads(threads)  # Dynamo compiles again for each number.
            fused, eager, ours = interleave(_steps(weights), given.seconds, 6)
            print(
                f"| {model} | {len(weights)} | {sum(map(torch.numel, weights)) / 1e6:.1f} M "
                f"| {threads} | {fused * 1e3:.1f} | {fused / eager:.2f}× | {fused / ours:.2f}× |",
                flush=True,
            )
            if fused / ours < LEAST_GAIN:
                misses.append(f"{model} steps at {fused / ours:.3f}× on {threads} threads")
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
