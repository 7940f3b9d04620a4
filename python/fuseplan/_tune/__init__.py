"""Fuses a model by measurement. Only the submodules import the optional packages."""

import math
import os
from collections.abc import Callable, Mapping
from itertools import combinations
from pathlib import Path

from fuseplan._arguments import Dims, Model, Shapes, Sizes, Source, StrPath, c_path, whole_number
from fuseplan._errors import ArgumentError, FileError, require
from fuseplan._tune.report import REPORT_SUFFIXES, Tuning

__all__ = ["DEFAULT_SECONDS", "Tuning", "tune"]

DEFAULT_SECONDS = 20


def _check_places(places: Mapping[str, Path], source: Source, inputs: object) -> None:
    """Find out now, and not after the measuring, that a file cannot be written."""
    for word, path in places.items():
        is_inputs = (
            isinstance(inputs, str | os.PathLike) and path.resolve() == Path(inputs).resolve()
        )
        if source.is_at(path) or is_inputs:
            raise ArgumentError(f"the {word} {path} would overwrite an input; give it its own name")
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"{path}: cannot write there; name a file in a folder that exists")
    for (word, path), (other, again) in combinations(places.items(), 2):
        if path.resolve() == again.resolve():
            raise ArgumentError(
                f"{path} is both the {word} and the {other}; give each its own name"
            )
    if "report" in places and places["report"].suffix.lower() not in REPORT_SUFFIXES:
        raise ArgumentError(f"{places['report']}: end a report's name with .txt, .json or .html")


def tune(
    model: Model,
    output: StrPath,
    *,
    inputs: Mapping[str, object] | StrPath | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    threads: int = 1,
    seconds: float = DEFAULT_SECONDS,
    kernels: StrPath | None = None,
    report: StrPath | None = None,
    progress: Callable[[str], object] | None = None,
) -> Tuning:
    """Save as `output` the fusion of an ONNX model that runs fastest here in ONNX Runtime.

    That is the original graph if nothing is measurably faster. A result that does not verify is a
    ModelError, and nothing is written. Its library goes to `kernels`, by default `output` with .so.
    `seconds` is spent on timing, with `threads` threads, at the sizes and on the `inputs` given.
    `report` is a file for the result, as text, JSON or a page. `progress` is told of each step.
    """
    sizes, source = Sizes.of(dims, shapes), Source.of(model)
    if not 0 < seconds < math.inf:
        raise ArgumentError(f"seconds cannot be {seconds}; give a number above 0")
    if whole_number("threads", threads) == 0:
        raise ArgumentError("threads cannot be 0; give the number that the model will run with")
    named = {"output": output, "library": kernels, "report": report}
    places = {
        word: Path(os.fsdecode(c_path(path))) for word, path in named.items() if path is not None
    }
    if kernels is None and not places["output"].is_dir():
        places["library"] = places["output"].with_suffix(".so")
    _check_places(places, source, inputs)
    require("tune", "numpy", "onnx", "onnxruntime")
    from fuseplan._tune.tuner import Tuner

    tuner = Tuner(source, inputs, sizes, threads, progress or (lambda _: None))
    result = tuner.run(seconds, places["output"], places["library"])
    if report is not None:
        result.save(places["report"])
    return result
