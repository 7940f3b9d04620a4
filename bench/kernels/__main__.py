"""Prints the tables of docs/benchmarks.md on generated kernels, and fails if a goal is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import zoo
from bench.goals import exit_status
from bench.kernels import models, single
from bench.kernels.sessions import pin_caller


def main() -> int:
    """Run the parts that the command line names, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench kernels", description=__doc__)
    parser.add_argument("models", nargs="*", help="only those whose names start like this")
    parser.add_argument("--only", choices=["kernels", "zoo"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--seconds", type=float, default=2, help="for each ratio of a model")
    given = parser.parse_args()
    entries = [e for e in zoo.entries("full") if e.name.startswith(tuple(given.models or [""]))]
    if not entries:
        parser.error(f"the zoo has {', '.join(entry.name for entry in zoo.entries('full'))}")
    pin_caller()
    misses: list[str] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if given.only != "zoo":
            misses += single.report(folder, given.threads, given.seconds / 5)
        if given.only != "kernels":
            misses += models.report(entries, folder, given.threads, given.batches, given.seconds)
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
