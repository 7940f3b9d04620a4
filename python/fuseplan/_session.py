"""From a model to a session that runs it with generated kernels."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from fuseplan import _header as fp
from fuseplan._arguments import Model, StrPath, c_path
from fuseplan._calls import Scope, call, collect, run
from fuseplan._errors import FileError, require
from fuseplan._libraries import memory_file
from fuseplan._plans import Choices, Question, write_options

if TYPE_CHECKING:
    import onnxruntime

# The read ends when this process does, however that comes about.
_JANITOR = """trap '' HUP INT TERM; read -r _; command -p rm -rf -- "$1" """


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """Make a folder that not even a kill leaves behind. External weights need names."""
    folder = Path(tempfile.gettempdir()) / f"fuseplan-{secrets.token_hex(8)}"
    command = ["/bin/sh", "-c", _JANITOR, "fuseplan", str(folder)]
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # A system without a shell does without.
            janitor = subprocess.Popen(command, stdin=subprocess.PIPE, env={}, process_group=0)
            stack.enter_context(janitor)
            stack.callback(janitor.kill)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            folder.mkdir(0o700)
        except OSError as error:
            raise FileError(f"cannot make {folder}: {error.strerror}; check TMPDIR") from error
        yield folder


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

    from fuseplan._onnxruntime import Kernels, load

    if options is None:
        options = onnxruntime.SessionOptions()
    elif not isinstance(options, onnxruntime.SessionOptions):
        raise TypeError(f"options are a SessionOptions, not {type(options).__name__}")
    name = os.fsdecode(model) if isinstance(model, str | os.PathLike) else "the model"
    question = replace(Question.of(model, target, choices), flags=fp.PLAN_GENERATE)

    # Mapped weights outlive their file.
    with contextlib.ExitStack() as stack:

        def write(scope: Scope) -> tuple[Path, bytes]:
            chosen = question.plan(scope)
            fused = scope.create("fp_plan_apply", "fp_model_free", chosen)
            code = collect("fp_kernels_write", scope.compile(chosen))
            path = stack.enter_context(temporary_folder()) / "model.onnx"
            call("fp_model_save", fused, write_options(scope, weights), c_path(path))
            return path, code

        path, code = run(write)
        return load(name, str(path), options, Kernels(f"the library of {name}", memory_file(code)))
