"""Prints the planning tables of docs/benchmarks.md, and fails if a goal is missed."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench.goals import exit_status
from bench.planning.families import FAMILIES, family_path
from bench.planning.measure import Quality, create_session, judge, measure, plan_command

SIZES = (1_000, 10_000, 100_000, 1_000_000)
QUALITY_SIZE = 10_000
CHAIN_SIZE = 20_000
BATCHES_AND_SEQUENCES = ((1, 128), (1, 1), (8, 512))
SMALL_KERNELS = ("--target", Path(__file__).with_name("small-kernels.json"))

LEAST_LEAD = 200
MOST_GROWTH = 12
MOST_BYTES_PER_NODE = 1000
MOST_COST_OF_KERNELS = 5

Misses = Iterator[str]


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    _row(*columns)
    print(f"|---|{'--:|' * (len(columns) - 1)}")


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.{1 if seconds < 0.1 else 0}f}"


def _shares(*qualities: Quality) -> list[str]:
    columns = zip(*((q.gap, q.greedy_loss, q.all_loss) for q in qualities), strict=True)
    return [f"{worst:.2%}" if worst else "0" for worst in map(max, columns)]


def _scaling(arguments: argparse.Namespace, title: str, *options: str | Path) -> Misses:
    *_, tenth, whole = SIZES
    columns = ("Growth", "Bytes a node", f"Wall, {whole:,}", f"Memo off, {tenth:,}")
    _heading(f"{title}: CPU time in ms", "Family", *(f"{size:,}" for size in SIZES), *columns)
    for family in arguments.family or FAMILIES:
        commands = {(n, True): plan_command(family_path(family, n), *options) for n in SIZES}
        commands[tenth, False] = [*commands[tenth, True], "--no-memo"]
        usage = measure(commands, arguments.repeats)
        largest = usage[whole, True]
        growth, per_node = largest.cpu / usage[tenth, True].cpu, largest.peak_bytes / whole
        _row(
            family,
            *(_ms(usage[size, True].cpu) for size in SIZES),
            f"{growth:.1f}×",
            f"{per_node:,.0f}",
            _ms(largest.wall),
            _ms(usage[tenth, False].cpu),
        )
        if growth > MOST_GROWTH:
            yield f"{title}: {family} takes {growth:.1f}× the time for 10× the nodes"
        if per_node > MOST_BYTES_PER_NODE:
            yield f"{title}: {family} takes {per_node:,.0f} bytes a node"


def _families(arguments: argparse.Namespace) -> Misses:
    return _scaling(arguments, "Target cpu")


def _limited(arguments: argparse.Namespace) -> Misses:
    return _scaling(arguments, "Target small-kernels, as JSON", *SMALL_KERNELS, "--format", "json")


def _quality(arguments: argparse.Namespace) -> Misses:
    columns = ("Gap", "`greedy` loses", "`all` loses")
    _heading(f"At {QUALITY_SIZE:,} nodes: cpu, then small-kernels", "Family", *columns, *columns)
    for family in arguments.family or FAMILIES:
        model = family_path(family, QUALITY_SIZE)
        qualities = judge(model), judge(model, *SMALL_KERNELS)
        _row(family, *(share for quality in qualities for share in _shares(quality)))
        if any(min(quality.greedy_loss, quality.all_loss) < 0 for quality in qualities):
            yield f"{family}: another strategy beats `optimal`"


def _zoo_models() -> Iterator[tuple[str, Path, list[list[str]]]]:
    """Yield each model's name, its file and the options that bind it to a few sizes."""
    from bench import zoo

    for entry in zoo.entries("full"):
        sizes = [entry.dims(*pair).items() for pair in BATCHES_AND_SEQUENCES]
        yield entry.name, entry.path(), [[f"--dim={k}={v}" for k, v in dims] for dims in sizes]
    for name, model in zoo.PUBLISHED.items():
        sizes_by_input = [model.inputs(*pair).items() for pair in BATCHES_AND_SEQUENCES]
        options = [
            [f"--shape={k}={'x'.join(map(str, v.shape))}" for k, v in inputs]
            for inputs in sizes_by_input
        ]
        yield name, model.path(), options


def _zoo(arguments: argparse.Namespace) -> Misses:
    columns = ("Wall", "CPU", "CPU, memo off", "Gap", "`greedy` loses", "`all` loses")
    _heading("The zoo, in ms", "Model", *columns)
    for name, model, sizes in _zoo_models():
        command = plan_command(model, *sizes[0])
        usage = measure({True: command, False: [*command, "--no-memo"]}, 3 * arguments.repeats)
        qualities = [judge(model, *options) for options in sizes]
        times = usage[True].wall, usage[True].cpu, usage[False].cpu
        _row(name, *map(_ms, times), *_shares(*qualities))
        if any(quality.gap for quality in qualities):
            yield f"{name}: the plan is not proven optimal"


def _session(arguments: argparse.Namespace) -> Misses:
    model = family_path("chain", CHAIN_SIZE)
    before = measure({"plan": plan_command(model)}, 3 * arguments.repeats)["plan"]
    session = create_session(model)
    after = measure({"plan": plan_command(model)}, 3 * arguments.repeats)["plan"]
    wall, cpu = min(before.wall, after.wall), min(before.cpu, after.cpu)
    _heading(f"A chain of {CHAIN_SIZE:,} nodes, in ms", "", "Wall", "CPU")
    _row("Creating an ONNX Runtime session", _ms(session.wall), _ms(session.cpu))
    _row("`fuseplan plan`", _ms(wall), _ms(cpu))
    _row("Ratio", f"{session.wall / wall:,.0f}×", f"{session.cpu / cpu:,.0f}×")
    if session.wall < LEAST_LEAD * wall:
        yield f"planning is only {session.wall / wall:.0f}× faster than creating a session"


def _kernels(arguments: argparse.Namespace) -> Misses:
    plain = plan_command(family_path("elementwise", CHAIN_SIZE), "--target", "ort")
    usage = measure({False: plain, True: [*plain, "--kernels", "unused.so"]}, 3 * arguments.repeats)
    ratio = usage[True].cpu / usage[False].cpu
    _heading(f"A chain of {CHAIN_SIZE:,} elementwise nodes, in ms", "", "CPU")
    _row("`plan --target ort`", _ms(usage[False].cpu))
    _row("With `--kernels`", _ms(usage[True].cpu))
    _row("Ratio", f"{ratio:.1f}×")
    if ratio > MOST_COST_OF_KERNELS:
        yield f"planning with kernels takes {ratio:.1f}× as long as without"


PARTS: dict[str, Callable[[argparse.Namespace], Misses]] = {
    "families": _families,
    "limited": _limited,
    "quality": _quality,
    "zoo": _zoo,
    "session": _session,
    "kernels": _kernels,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the benchmark, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench planning", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="default: all")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each command (default: 5)")
    arguments = parser.parse_args(argv)
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    misses = [miss for part in arguments.part or PARTS for miss in PARTS[part](arguments)]
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
