"""Loads models into ONNX Runtime's CPU provider. The runtime is optional, so `require` it first."""

import re
import weakref
from typing import NamedTuple

import onnxruntime

from fuseplan._errors import ArgumentError, ModelError
from fuseplan._libraries import MemoryFile

ADVICE = "make the model and its library with one `fuseplan fuse --kernels`"
_FATAL_ONLY = 4  # Failures arrive as exceptions too, and many are expected.
# The runtime keeps a library loaded for these options and sessions, so an equal one can share it.
_users: weakref.WeakKeyDictionary[object, list[MemoryFile]] = weakref.WeakKeyDictionary()


class Kernels(NamedTuple):
    """A generated library, and what an error calls it."""

    name: str
    file: MemoryFile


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


def _register(options: onnxruntime.SessionOptions, kernels: Kernels) -> None:
    try:
        options.register_custom_ops_library(kernels.file.path)
    except MemoryError:
        raise
    except Exception as error:  # The runtime's exceptions have no base of their own.
        reason = re.sub(r"^.*/proc/self/fd/\S+ (with error: )?", "", short_reason(error))
        raise ModelError(f"{kernels.name}: ONNX Runtime cannot load it: {reason}") from error
    _users.setdefault(options, []).append(kernels.file)


def load(
    name: str,
    model: str | bytes,
    options: onnxruntime.SessionOptions,
    kernels: Kernels | None = None,
) -> onnxruntime.InferenceSession:
    """Load a model, with a generated library if it has one. `name` is what an error calls it."""
    if kernels:
        _register(options, kernels)
    try:
        session = onnxruntime.InferenceSession(
            model, options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except MemoryError:
        raise
    except Exception as error:
        if kernels and "Domain already set" in str(error):
            raise ArgumentError(
                f"the options already hold the kernels of {name}; give each session its own"
            ) from error
        if kernels and re.search(r"fuseplan\.kernels\.\S+ is not a registered", str(error)):
            raise ModelError(
                f"{kernels.name}: it lacks kernels that {name} calls; {ADVICE}"
            ) from error
        raise ModelError(f"{name}: ONNX Runtime cannot load it: {short_reason(error)}") from error
    _users[session] = list(_users.get(options, ()))
    return session
