"""Writes a case as the runtime's own fused operator."""

import json
import subprocess
from pathlib import Path

import onnx
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

from bench.ort_kernels.cases import Case
from bench.planning.measure import TOOL


def as_operator(case: Case, parts: Path) -> Path:
    """Write the case with its kernel, whether or not the `ort` target has that."""
    target = json.loads(subprocess.check_output([TOOL, "targets", "ort"]))
    target["kernels"] = {case.kernel: {}}
    target_path, fused = parts.with_name("target.json"), parts.with_name("fused.onnx")
    target_path.write_text(json.dumps(target))
    # Some operators need equal batches, which a shared name does not prove.
    model, fixed = onnx.load(parts), parts.with_name("fixed.onnx")
    make_dim_param_fixed(model.graph, "b", 1)
    onnx.save(model, fixed)
    for source in (parts, fixed):
        options: list[str | Path] = [source, "--target", target_path, "--strategy", "all"]
        plan = [TOOL, "plan", *options, "--format", "json"]
        if json.loads(subprocess.check_output(plan, stderr=subprocess.DEVNULL))["fusions"]:
            subprocess.run([TOOL, "fuse", *options, "-o", fused], check=True, capture_output=True)
            return fused
    raise RuntimeError(f"{case.name}: the graph has no {case.kernel} to fuse")
