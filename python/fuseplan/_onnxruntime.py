"""Loads models into ONNX Runtime's CPU provider. The runtime is optional, so `require` it first."""

import re
from pathlib import Path

import onnxruntime

from fuseplan._errors import ArgumentError, ModelError

_FATAL_ONLY = 4  # Failures arrive as exceptions too, and many are expected.


def short_reason(error: Exception) -> str:
    """Shorten the runtime's message to one line, without its codes and source locations."""
    text = " ".join(str(error).split())
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (Load model from .*? failed: ?)?", "", text)
    text = re.sub(r"Non-zero status code returned while running |Status Message: ", "", text)
    return re.sub(r"\S+\.(cc|h):\d+ ", "", text)[:400].rstrip(".")


def quiet_options(*, optimised: bool, folder: str = "") -> onnxruntime.SessionOptions:
    """Return options that log nothing. `folder` has the external weights of a model in bytes."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, folder)
    return options


def load(
    name: str, model: str | bytes, options: onnxruntime.SessionOptions, kernels: Path | None = None
) -> onnxruntime.InferenceSession:
    """Load a model, with a generated library if it has one. `name` is what an error calls it."""
    try:
        if kernels:
            options.register_custom_ops_library(str(kernels))
        return onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except MemoryError:
        raise
    except Exception as error:  # The runtime's exceptions have no base of their own.
        if kernels and "Domain already set" in str(error):
            raise ArgumentError(
                f"the options already hold the kernels of {name}; give each session its own"
            ) from error
        raise ModelError(f"{name}: ONNX Runtime cannot load it: {short_reason(error)}") from error
