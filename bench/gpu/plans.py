"""For each model of the zoo in bf16: our plan beside Inductor's schedule, and NVRTC's verdict."""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import FakeTensorMode

from bench import zoo
from bench.gpu import nvrtc
from bench.gpu.dry import Work, dry_run
from bench.gpu.inductor import counting_backend
from bench.zoo import recipes
from fuseplan._torch.backend import backend

BATCH, SEQUENCE = 8, 512


def _run(architecture: str, trains: bool, compiler: Callable[..., Any]) -> None:
    entry = zoo.entry(f"{architecture}-dynamo", "full")
    module = entry.module().to(torch.bfloat16).train(trains)
    given = module.arguments(entry.inputs(BATCH, SEQUENCE))
    inputs = [x.to(torch.bfloat16) if x.is_floating_point() else x for x in given]

    def on_fakes(graph: torch.fx.GraphModule, examples: Any) -> Callable[..., Any]:
        compiled = compiler(graph, examples)

        def run(*real: Any) -> Any:
            return compiled(
                *(mode.from_tensor(x) if isinstance(x, torch.Tensor) else x for x in real)
            )

        return run

    torch.compiler.reset()
    mode = FakeTensorMode(allow_non_fake_inputs=True)
    with (
        torch.set_grad_enabled(trains),
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),  # noqa: SLF001
    ):
        torch.compile(module, backend=on_fakes, fullgraph=True, dynamic=False)(*inputs)


def compare(architecture: str, trains: bool) -> tuple[Work, Work]:
    """Return our work and Inductor's."""
    with dry_run() as ours:
        _run(architecture, trains, backend)
    _run(architecture, trains, counting_backend(theirs := Work()))
    return ours, theirs


def _list(work: Work) -> str:
    return "\n".join(f"    {size / 1e6:9.2f} MB  {label}" for label, size in work.kernels)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(prog="./dev bench gpu.plans", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(recipes.FULL), metavar="MODEL")
    parser.add_argument("--list", action="store_true", help="print each kernel")
    parser.add_argument("--no-nvrtc", action="store_true", help="leave out compiling")
    options = parser.parse_args()
    compiled = functools.cache(nvrtc.compile_for)
    print(
        "| Model | Pass | Kernels | Inductor's | MB | Inductor's | Sources | Registers | Spills |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for architecture in options.models:
        for trains in (False, True):
            ours, theirs = compare(architecture, trains)
            sources = () if options.no_nvrtc else ours.sources
            made = [compiled(source, sm) for source in sources for sm in (80, 90)]
            cells = [
                architecture,
                "training" if trains else "inference",
                *(len(work.kernels) for work in (ours, theirs)),
                *(f"{work.bytes_moved / 1e6:,.0f}" for work in (ours, theirs)),
                len(ours.sources),
                max((each.registers for each in made), default=""),
                sum(each.spilled_bytes > 0 for each in made),
            ]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            if options.list:
                print(f"  fuseplan:\n{_list(ours)}\n  Inductor:\n{_list(theirs)}")


if __name__ == "__main__":
    main()
