"""Sessions that can be timed side by side."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import onnxruntime as ort

from bench.planning.measure import TOOL

CORES = sorted(os.sched_getaffinity(0))


def options_for(threads: int) -> ort.SessionOptions:
    """Return the runtime's defaults, with ORT_ENABLE_ALL, on that many threads."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Or one session's idle threads would spin through the other's run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if threads > 1:
        # The runtime counts cores from 1.
        cores = ";".join(str(CORES[index % len(CORES)] + 1) for index in range(1, threads))
        options.add_session_config_entry("session.intra_op_thread_affinities", cores)
    return options


def pin_caller() -> None:
    """Keep this thread off the workers' cores. Unpinned, a woken worker may share its core."""
    os.sched_setaffinity(0, CORES[:1])


def load(model: Path, options: ort.SessionOptions) -> ort.InferenceSession:
    """Load a model, and the library beside it if there is one."""
    if model.with_suffix(".so").exists():
        options.register_custom_ops_library(str(model.with_suffix(".so")))
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def generate(model: Path, out: Path) -> float:
    """Run `fuse --kernels` with an empty cache, and return the seconds that it took."""
    with tempfile.TemporaryDirectory() as cache:
        command: list[str | Path] = ["env", f"FUSEPLAN_KERNEL_CACHE={cache}", TOOL, "fuse", model]
        start = time.perf_counter()
        subprocess.run(
            [*command, "--target", "ort", "--kernels", out.with_suffix(".so"), "-o", out],
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - start
