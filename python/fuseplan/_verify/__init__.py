"""Compares two models in ONNX Runtime. Only the submodules import the optional packages."""

import math
from collections.abc import Mapping
from pathlib import Path

from fuseplan._arguments import Dims, Model, Shapes, Sizes, Source, StrPath, whole_number
from fuseplan._errors import ArgumentError, require
from fuseplan._verify.report import Verification

__all__ = ["Verification", "verify"]


def verify(
    a: Model,
    b: Model,
    /,
    *,
    inputs: Mapping[str, object] | StrPath | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    runs: int | None = None,
    kernels: StrPath | None = None,
) -> Verification:
    """Run two models in ONNX Runtime, compare their outputs, and time them.

    `inputs` holds arrays by name, or is an .npz file; those that it leaves out are generated from
    `seed`. The result is true when the models differ only by rounding. With `tolerance`, a share
    of each output's largest finite magnitude in `a`, it is true when the outputs are within that.
    `kernels` is the generated library of either model. Each is timed `runs` times, or by default
    for a few seconds at most.
    """
    sizes = Sizes.of(dims, shapes)
    seed = whole_number("seed", seed)
    runs = None if runs is None else whole_number("runs", runs)
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ArgumentError(f"tolerance cannot be {tolerance}; give a number from 0, such as 1e-3")
    sources = Source.of(a), Source.of(b)
    require("verify", "numpy", "onnx", "onnxruntime")
    from fuseplan._verify.runtime import Subject, share_kernels
    from fuseplan._verify.trials import compare_models, given_inputs

    subjects = Subject(sources[0], "A"), Subject(sources[1], "B")
    if kernels is not None:
        share_kernels(subjects, Path(kernels))
    given = given_inputs(inputs)
    return Verification(
        compare_models(*subjects, given, sizes, seed=seed, tolerance=tolerance, runs=runs)
    )
