"""Runs whole processes, and reads their plans."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bench.zoo.cache import REPOSITORY

TOOL = REPOSITORY / "build" / "release" / "fuseplan"

Command = Sequence[str | Path]
Key = TypeVar("Key", bound=Hashable)

_CREATE_SESSION = """
import sys, time, onnxruntime as ort
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
wall, cpu = time.perf_counter(), time.process_time()
session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


@dataclass(frozen=True)
class Usage:
    """What one process took. Times are in seconds."""

    wall: float
    cpu: float
    peak_bytes: int = 0


def plan_command(model: Path, *options: str | Path) -> Command:
    """Return the command that plans a model."""
    return [TOOL, "plan", model, "--target", "cpu", *options]


def _run(command: Command) -> Usage:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed: {messages.decode()}")
    return Usage(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def measure(commands: Mapping[Key, Command], repeats: int) -> dict[Key, Usage]:
    """Run the commands in turn, `repeats` times over; keep the least times and the most memory."""
    runs: dict[Key, list[Usage]] = {key: [] for key in commands}
    for _ in range(repeats):
        for key, command in commands.items():
            runs[key].append(_run(command))
    return {
        key: Usage(
            min(run.wall for run in usages),
            min(run.cpu for run in usages),
            max(run.peak_bytes for run in usages),
        )
        for key, usages in runs.items()
    }


def create_session(model: Path) -> Usage:
    """Time the creation of a fully optimised ONNX Runtime session, less Python's start-up."""
    output = subprocess.check_output([sys.executable, "-c", _CREATE_SESSION, model], text=True)
    wall, cpu = map(float, output.split())
    return Usage(wall, cpu)


@dataclass(frozen=True)
class Quality:
    """Each figure is a share of the estimated time of the `optimal` strategy's plan."""

    gap: float
    greedy_loss: float
    all_loss: float


def judge(model: Path, *options: str | Path) -> Quality:
    """Plan a model by each strategy."""

    def plan(strategy: str) -> Any:  # noqa: ANN401 - JSON
        command = plan_command(model, *options, "--strategy", strategy, "--format", "json")
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    optimal = plan("optimal")
    best = optimal["after"]["time_ns"]
    losses = (plan(strategy)["after"]["time_ns"] / best - 1 for strategy in ("greedy", "all"))
    return Quality(1 - optimal["lower_bound_ns"] / best, *losses)
