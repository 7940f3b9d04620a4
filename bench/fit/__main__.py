"""Fits a target's device to measurements. With no data, it remakes a built-in target."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from bench.decisions.cases import H100_CASES, DataError, read_cases, read_patterns
from bench.decisions.planner import Json, Planner
from bench.fit.layout import target_text
from bench.fit.measure import node_times, profiles
from bench.fit.model import Model
from bench.fit.samples import Sample, case_samples, profile_samples
from bench.fit.terms import fit_target
from bench.zoo.cache import REPOSITORY

MEASURED = REPOSITORY / "build" / "fit"


def _print_errors(model: Model, target: Json, samples: Sequence[Sample]) -> None:
    by_routine = defaultdict(list)
    for sample in samples:
        by_routine[sample.routine].append(sample)
    print(f"{'Routine':32}{'Launches':>9}{'Median error':>14}{'Worst':>8}", file=sys.stderr)
    for routine in target["device"]["routines"]:
        own = by_routine[routine["name"]]
        line = f"{routine['name']:32}{len(own):9}"
        if own:
            times = model.times(target, routine, model.grids(target, [s.kernel for s in own]))
            errors = abs(times / [sample.ns for sample in own] - 1)
            line += f"{statistics.median(errors):14.1%}{max(errors):8.0%}"
        print(line, file=sys.stderr)


def _shared_with_ort(planner: Planner, target: Json) -> list[Sample]:
    """Return ort's samples of the generated sweeps and attention, which both runtimes run."""
    return [
        one
        for path in profiles("ort", MEASURED)
        for one in profile_samples(planner, target, path)
        if one.kernel.get("operations") and one.kernel["class"] != "matmul"
    ]


def _fit(arguments: argparse.Namespace, directory: Path) -> Json:
    patterns = read_patterns()
    planner = Planner(patterns, directory)
    target = planner.target(arguments.target)
    if not target.get("device", {}).get("routines"):
        raise DataError("the target has no routines to fit; start from `fuseplan targets h100`")
    shared: list[Sample] = []
    if not arguments.profile and not arguments.cases and arguments.target in {"ort", "torch"}:
        target["device"] |= node_times() if "node_ns" in target["device"] else {}
        MEASURED.mkdir(parents=True, exist_ok=True)
        arguments.profile = [*profiles(arguments.target, MEASURED)]
        if arguments.target == "torch":
            shared = _shared_with_ort(planner, target)
    if arguments.profile:
        samples = shared + [
            one for path in arguments.profile for one in profile_samples(planner, target, path)
        ]
    else:
        cases = read_cases(arguments.cases or H100_CASES, patterns)
        samples = list(chain.from_iterable(case_samples(planner, target, cases)))
    if not samples:
        raise DataError("no routine of the target takes any of the measured launches")
    model = Model(directory)
    fitted = fit_target(model, target, samples)
    _print_errors(model, fitted, samples)
    return fitted


def main() -> None:
    """Write the fitted target, and print how well each routine fits."""
    parser = argparse.ArgumentParser(prog="./dev bench fit", description=__doc__)
    parser.add_argument("--target", default="h100", help="whose routines to fit (default: h100)")
    data = parser.add_mutually_exclusive_group()
    data.add_argument("--cases", type=Path, help="timed patterns")
    data.add_argument("--profile", type=Path, action="append", help="as from `fuseplan calibrate`")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the fitted target")
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as directory:
            arguments.output.write_text(target_text(_fit(arguments, Path(directory))))
    except (DataError, OSError) as error:
        sys.exit(f"bench fit: {error}")


if __name__ == "__main__":
    main()
