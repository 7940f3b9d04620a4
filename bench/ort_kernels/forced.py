"""Writes a case as the runtime's own fused operator."""

import json
import subprocess
from pathlib import Path

from bench.ort_kernels.cases import Case
from bench.planning.measure import TOOL


def as_operator(case: Case, parts: Path) -> Path:
    """Write the case with its kernel, whether or not the `ort` target has that."""
    target = json.loads(subprocess.check_output([TOOL, "targets", "ort"]))
    target["kernels"] = {case.kernel: {}}
    target_path, fused = parts.with_name("target.json"), parts.with_name("fused.onnx")
    target_path.write_text(json.dumps(target))
    options: list[str | Path] = [parts, "--target", target_path, "--strategy", "all"]
    if not json.loads(
        subprocess.check_output(
            [TOOL, "plan", *options, "--format", "json"], stderr=subprocess.DEVNULL
        )
    )["fusions"]:
        raise RuntimeError(f"{case.name}: the graph has no {case.kernel} to fuse")
    subprocess.run([TOOL, "fuse", *options, "-o", fused], check=True, capture_output=True)
    return fused
