"""From a model to a session that runs it with generated kernels."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from fuseplan._arguments import Model, StrPath
from fuseplan._errors import require
from fuseplan._plans import Choices, fuse

if TYPE_CHECKING:
    import onnxruntime


def session(
    model: Model,
    options: "onnxruntime.SessionOptions | None" = None,
    *,
    target: StrPath = "ort",
    weights: StrPath | None = None,
    **choices: Unpack[Choices],
) -> "onnxruntime.InferenceSession":
    """Fuse a model, compile its kernels, and load both into ONNX Runtime's CPU provider.

    `options` are the runtime's own, and the kernels are registered with them. The runtime takes
    each library once, so a second session of one model needs options of its own. The other
    keywords are those of `fuse`.
    """
    require("session()", "onnxruntime")
    import onnxruntime

    from fuseplan._onnxruntime import load

    if options is None:
        options = onnxruntime.SessionOptions()
    elif not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"options are a SessionOptions, not {type(options).__name__}")
    name = os.fsdecode(model) if isinstance(model, str | os.PathLike) else "the model"
    # Loaded code and mapped weights outlive their files.
    with tempfile.TemporaryDirectory(prefix="fuseplan-") as folder:
        fused, kernels = Path(folder) / "model.onnx", Path(folder) / "kernels.so"
        fuse(model, target, output=fused, weights=weights, kernels=kernels, **choices)
        return load(name, str(fused), options, kernels)
