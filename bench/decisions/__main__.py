"""Scores the planner's decisions against measured times, and fails if a goal is missed."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from bench.decisions import h100, report
from bench.decisions.cases import DataError
from bench.zoo.cache import REPOSITORY

# Each has `studies(directory)`, and `misses(study)` for its goals.
SOURCES = {"h100": h100}


def _run(sources: list[str], output: Path) -> list[str]:
    studies, misses = [], []
    output.mkdir(parents=True, exist_ok=True)
    for source in (SOURCES[name] for name in sources):
        with tempfile.TemporaryDirectory() as directory:
            for study in source.studies(Path(directory)):
                studies.append(study)
                misses += source.misses(study)
                print(report.table(study), flush=True)
                report.plot(study, output / f"{study.name}.png")
    (output / "decisions.md").write_text("\n".join(map(report.table, studies)), encoding="utf-8")
    (output / "decisions.json").write_text(json.dumps(report.document(studies)) + "\n")
    print(f"The tables, the JSON and the plots are in {output}")
    return misses


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(prog="./dev bench decisions", description=__doc__)
    parser.add_argument("--only", choices=SOURCES, action="append", help="one source of times")
    parser.add_argument(
        "-o", "--output", type=Path, default=REPOSITORY / "build" / "decisions", help="a directory"
    )
    arguments = parser.parse_args()
    try:
        misses = _run(arguments.only or list(SOURCES), arguments.output)
    except (DataError, OSError) as error:
        sys.exit(f"bench decisions: {error}")
    if misses:
        sys.exit("\n".join(f"Missed: {miss}" for miss in misses))


if __name__ == "__main__":
    main()
