"""Times generated kernels on bf16 and f16 against eager PyTorch, and fails if one is slower."""

import argparse
import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench import zoo
from bench.goals import exit_status
from bench.timing import interleave
from fuseplan._torch.backend import backend

LEAST_GAIN = 0.97
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}
ROWS, WIDTH, SEQUENCE = 2048, 1024, 128


def _rms_norm(x: Tensor, _: Tensor, scale: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * scale


# Each takes two matrices and a row.
GROUPS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "scale and shift": lambda x, y, row: x * row + y,
    "bias and GELU": lambda x, _, row: functional.gelu(x + row),
    "SwiGLU": lambda x, y, _: functional.silu(x) * y,
    "Snake": lambda x, _, row: x + (x * row).sin() ** 2 / row,
    "RMS norm": _rms_norm,
    "residual and layer norm": lambda x, y, row: functional.layer_norm(x + y, [WIDTH], row, row),
    "masked softmax": lambda x, _, row: (x * 0.125 + row).softmax(-1),
}


def _gain(function: Callable[..., Tensor], inputs: list[Any], seconds: float) -> float:
    torch.compiler.reset()
    runs = [
        functools.partial(f, *inputs) for f in (function, torch.compile(function, backend=backend))
    ]
    expected, found = (run() for run in runs)
    torch.testing.assert_close(found, expected, rtol=0, atol=0.05 * expected.abs().max().item())
    eager, ours = interleave(runs, seconds, 6)
    return eager / ours


def _work(name: str, dtype: torch.dtype) -> tuple[Callable[..., Tensor], list[Any]]:
    if name in GROUPS:
        inputs = torch.randn(ROWS, WIDTH), torch.randn(ROWS, WIDTH), torch.rand(WIDTH) + 1
        return GROUPS[name], [each.to(dtype) for each in inputs]
    entry = zoo.entry(f"{name}-dynamo", "full")
    module = entry.module().to(dtype)
    given = module.arguments(entry.inputs(1, SEQUENCE))
    return module, [each.to(dtype) if each.is_floating_point() else each for each in given]


def main() -> int:
    """Print the table of docs/benchmarks.md, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench torch.halves", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(GROUPS), help="or models of the zoo")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each ratio")
    given, misses = parser.parse_args(), []
    torch.set_num_threads(given.threads)
    torch.set_grad_enabled(False)
    print(f"| Work | {' | '.join(given.dtypes)} |\n|---|{'--:|' * len(given.dtypes)}")
    for name in given.names:
        gains = [_gain(*_work(name, DTYPES[dtype]), given.seconds) for dtype in given.dtypes]
        print(f"| {name} | {' | '.join(f'{gain:.2f}×' for gain in gains)} |", flush=True)
        if min(gains) < LEAST_GAIN:
            misses.append(f"{name} runs at {min(gains):.3f}× of eager")
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
