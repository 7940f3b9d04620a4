"""Measures kernels in a real runtime. Only the submodules import the optional packages."""

import math
from collections.abc import Callable
from typing import Literal

from fuseplan._arguments import (
    Dims,
    Model,
    Shapes,
    Sizes,
    Source,
    StrPath,
    choice,
    lasting_target,
    whole_number,
)
from fuseplan._errors import ArgumentError, require

__all__ = ["DEFAULT_SECONDS", "calibrate"]

DEFAULT_SECONDS = 60


def calibrate(
    model: Model | None = None,
    target: StrPath | None = None,
    *,
    output: StrPath,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    seconds: float = DEFAULT_SECONDS,
    device: Literal["cpu", "cuda"] = "cpu",
    threads: int = 1,
    kernels: bool = False,
    progress: Callable[[str], object] | None = None,
) -> None:
    """Time parts and fused kernels for about `seconds`, and save them as the profile `output`.

    With a model it times that model's own nodes and candidates, else a spread of patterns and
    sizes. With `kernels` it times generated ones too, and the target defaults to "ort", not "cpu".
    `progress` is given a line now and then. After a KeyboardInterrupt, the profile has what was
    measured by then.
    """
    sizes = Sizes.of(dims, shapes)
    choice("device", device, ("cpu", "cuda"))
    if not 0 < seconds < math.inf:
        raise ArgumentError(f"seconds cannot be {seconds}; give a number above 0")
    if whole_number("threads", threads) == 0:
        raise ArgumentError("threads cannot be 0; give the number that the model will run with")
    if model is None and (sizes.dims or sizes.shapes):
        raise ArgumentError("sizes belong to a model; give one, or leave them out")
    source = None if model is None else Source.of(model)
    if source and source.is_at(output):
        raise ArgumentError(f"output={output} would overwrite the model; give it its own name")
    require("calibrate", "numpy", "onnx", "onnxruntime")
    from fuseplan._calibrate.campaign import Campaign, choose_runtime, runtime_of_kernels

    name = lasting_target(("ort" if kernels else "cpu") if target is None else target)
    runtime = choose_runtime(name, device, threads)
    host = runtime_of_kernels(name, runtime, device, threads) if kernels else None
    Campaign(runtime, host, name, output, seconds, progress).run(source, sizes)
