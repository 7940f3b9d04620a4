"""Scores the planner's decisions against measured times, and fails if a goal is missed."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from bench.decisions import cpu, h100, promises, report
from bench.decisions.cases import DataError
from bench.goals import exit_status
from bench.zoo.cache import REPOSITORY

# Each has `studies(directory)`, and `misses(study)` for its goals.
SOURCES = {"h100": h100, "cpu": cpu}
PARTS = [*SOURCES, "promises"]


def _run(parts: list[str], directory: Path, output: Path) -> list[str]:
    studies, misses = [], []
    output.mkdir(parents=True, exist_ok=True)
    for source in (SOURCES[name] for name in parts if name in SOURCES):
        for study in source.studies(directory):
            studies.append(study)
            misses += source.misses(study)
            print(report.table(study), flush=True)
            report.plot(study, output / f"{study.name}.png")
    tables, document = [*map(report.table, studies)], report.document(studies)
    if "promises" in parts:
        held = promises.hold_to_all(cpu.calibration(directory), directory)
        misses += promises.misses(held)
        tables.append(promises.table(held))
        document["promises"] = [*map(asdict, held)]
        promises.plot(held, output / "promises.png")
        print(tables[-1])
    (output / "decisions.md").write_text("\n".join(tables), encoding="utf-8")
    (output / "decisions.json").write_text(json.dumps(document) + "\n")
    print(f"The tables, the JSON and the plots are in {output}")
    return misses


def main() -> int:
    """Run the benchmark, and return the exit status."""
    parser = argparse.ArgumentParser(prog="./dev bench decisions", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="one source of times")
    parser.add_argument(
        "-o", "--output", type=Path, default=REPOSITORY / "build" / "decisions", help="a directory"
    )
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as directory:
            misses = _run(arguments.only or PARTS, Path(directory), arguments.output)
    except (DataError, OSError) as error:
        sys.exit(f"bench decisions: {error}")
    return exit_status(misses)


if __name__ == "__main__":
    sys.exit(main())
