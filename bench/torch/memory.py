"""The peak memory and the time of a Llama's training step on the CPU, beside Inductor's."""

import argparse
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from bench.timing import interleave
from bench.zoo import modules, recipes
from fuseplan._torch.backend import backend

WORDS, TOKENS = 128_256, 4096


def peak_bytes(work: Callable[[], object]) -> int:
    """Return the most memory of the CPU that PyTorch has allocated at once during the work."""
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    profiler: Any = profile.profiler
    events = [each for each in profiler.kineto_results.events() if each.name() == "[memory]"]
    events.sort(key=lambda each: each.start_ns())
    return int(max(itertools.accumulate(each.nbytes() for each in events)))


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(prog="./dev bench torch.memory", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    model = modules.build(recipes.SMALL["llama"].resized(vocab_size=WORDS)).model.train()
    tokens = torch.randint(WORDS, (8, TOKENS // 8))

    def step(loss_of: Callable[[], Any]) -> None:
        model.zero_grad()
        loss_of().backward()

    backends: dict[str, Any] = {"Inductor": "inductor", "fuseplan": backend}
    losses = [
        torch.compile(lambda: model(tokens, labels=tokens).loss, backend=b)
        for b in backends.values()
    ]
    steps = [functools.partial(step, each) for each in losses]
    peaks = []
    for run in steps:
        run()
        model.zero_grad()
        peaks.append(peak_bytes(run))
    print("| Backend | Peak memory | Time |\n|---|--:|--:|")
    for name, peak, seconds in zip(backends, peaks, interleave(steps, 0, rounds), strict=True):
        print(f"| {name} | {peak / 1e6:,.0f} MB | {seconds:.1f} s |")


if __name__ == "__main__":
    main()
