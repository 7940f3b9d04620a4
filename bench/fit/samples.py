"""Measured launches, each with the routine that the planner gives it to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.decisions.cases import Case, DataError
from bench.decisions.planner import Json, Planner


@dataclass(frozen=True)
class Sample:
    """`kernel` is as in telemetry."""

    routine: str
    kernel: Json
    ns: float


def case_samples(planner: Planner, target: Json, cases: Sequence[Case]) -> list[list[Sample]]:
    """For each case, ask the planner which launches it makes, fused and one node at a time."""
    options = "--target", planner.save("target", target)
    reports = planner.estimates(cases, *options), planner.node_costs(cases, *options)
    samples = []
    for case, estimate, nodes in zip(cases, *reports, strict=True):
        timed = [(estimate.candidate, case.fused_us)]
        # Nodes in a row, as a model runs them, share the cache that each had to itself when alone.
        in_a_row = case.parts_us / (sum(case.node_us.values()) or 1)
        timed += [(node, case.node_us.get(name, 0) * in_a_row) for name, node in nodes.items()]
        samples.append(
            [
                Sample(one["launch"]["routine"], one["launch"]["kernel"], 1e3 * us)
                for one, us in timed
                if "launch" in one and us > 0
            ]
        )
    return samples


def profile_samples(planner: Planner, target: Json, profile: Path) -> list[Sample]:
    """Return the cells of a profile, such as `fuseplan calibrate` writes."""
    options = "--target", planner.save("target", target), "--format=json"
    devices = json.loads(planner.run("profile", "show", profile, *options))["devices"]
    if len(devices) != 1:
        raise DataError(f"{profile} holds {len(devices)} devices, and a target describes one")
    return [
        Sample(cell["routine"], cell["kernel"], cell["median_ns"])
        for cell in devices[0]["cells"]
        if "routine" in cell
    ]
