"""One model's measurements, each made in a process of its own."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config as inductor_config

from bench import zoo
from bench.timing import interleave
from bench.torch.decoding import step_of
from fuseplan._torch.backend import backend

BACKENDS: dict[str, Any] = {"inductor": "inductor", "fuseplan": backend}
SEQUENCE = 128

Run = Callable[[], torch.Tensor]


def _load(architecture: str, batch: int) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    entry = zoo.entry(f"{architecture}-dynamo", "full")
    module = entry.module()
    return module, module.arguments(entry.inputs(batch, SEQUENCE))


def _processor_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def compiling(architecture: str, name: str, threads: int) -> float:
    """Return the processor seconds of a first call, with the compilers that it runs."""
    torch.set_num_threads(threads)
    module, inputs = _load(architecture, 1)
    with torch.no_grad():
        start = _processor_seconds()
        torch.compile(module, backend=BACKENDS[name])(*inputs)
        return _processor_seconds() - start


def _check(found: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * expected.abs().max().item())


def _frozen(module: torch.nn.Module, make_run: Callable[[Any], Run]) -> Run:
    """Return a run through Inductor, which takes the weights for constants and may pack them."""
    # The option keeps its code apart from plain Inductor's, and Dynamo looks only at the setting.
    run = make_run(torch.compile(module, options={"freezing": True}))
    with inductor_config.patch(freezing=True):
        run()
    return run


def _race(
    module: torch.nn.Module, make_run: Callable[[Any], Run], others: list[Any], seconds: float
) -> list[float]:
    with torch.no_grad():
        runs = [make_run(module), _frozen(module, make_run)]
        runs += [make_run(torch.compile(module, backend=each)) for each in others]
        first = [run() for run in runs]
        _check(first[-1], first[0])
        return interleave(runs, seconds, 6)


def inference(architecture: str, batch: int, threads: int, seconds: float) -> list[float]:
    """Return the seconds of a call in eager PyTorch, frozen Inductor, Inductor and fuseplan."""
    torch.set_num_threads(threads)
    module, inputs = _load(architecture, batch)
    return _race(
        module, lambda model: functools.partial(model, *inputs), [*BACKENDS.values()], seconds
    )


def decoding(architecture: str, cache: str, threads: int, seconds: float) -> list[float]:
    """Return the seconds of one token in eager PyTorch, frozen Inductor and fuseplan."""
    torch.set_num_threads(threads)
    module = zoo.entry(f"{architecture}-dynamo", "full").module().model
    return _race(module, lambda model: step_of(module, model, cache), [backend], seconds)


def training(architecture: str, batch: int, threads: int, seconds: float) -> list[float]:
    """Return the seconds of a step of SGD in eager PyTorch, and through fuseplan."""
    torch.set_num_threads(threads)
    module, inputs = _load(architecture, batch)
    optimiser = torch.optim.SGD(module.train().parameters(), lr=1e-6)

    def step(model: Callable[..., torch.Tensor]) -> None:
        optimiser.zero_grad()
        torch.autograd.backward(model(*inputs).square().mean())
        optimiser.step()

    runs = [functools.partial(step, m) for m in (module, torch.compile(module, backend=backend))]
    for run in runs:
        run()
    return interleave(runs, seconds, 4)
