"""Runs the tool, and makes models for it."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime

REPOSITORY = Path(__file__).resolve().parents[2]
EXAMPLE = REPOSITORY / "examples" / "encoder.onnx"

TOOL = Path(os.environ.get("FUSEPLAN_BIN", REPOSITORY / "build/sanitize/fuseplan")).resolve()
# For tests of memory use, which the sanitizers would swamp.
RELEASE_TOOL = Path(
    os.environ.get("FUSEPLAN_RELEASE_BIN", REPOSITORY / "build/release/fuseplan")
).resolve()

# The package runs from its sources, over the release build, here and where the tool hands over.
os.environ.setdefault("FUSEPLAN_LIBRARY", str(RELEASE_TOOL.parent / "libfuseplan.so"))
os.environ["FUSEPLAN_PYTHON"] = sys.executable
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(REPOSITORY / "python"), os.environ.get("PYTHONPATH")])
)

# A sanitizer exits with 1, as the tool does on bad input, so only its report gives it away.
SANITIZER_REPORT = re.compile(r"\w+Sanitizer|:\d+: runtime error: ")
HANG_SECONDS = 300

# A child starts out with its parent's peak, so a small process has to stand in between.
MEASURE = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def with_target(args, target):
    """Names the target of a command that plans, unless its options choose one."""
    is_chosen = any(str(word).startswith(("--target", "--kernels")) for word in args)
    if target and args and args[0] in ("plan", "explain", "fuse") and not is_chosen:
        return args[0], "--target", target, *args[1:]
    return args


def run(*args, tool=TOOL, target="cpu", **options):
    """Runs the tool and returns its CompletedProcess; `options` go to `subprocess.run`.

    It plans for `cpu`, which has every fusion; `target=None` leaves the choice to the tool.
    The exit status is the caller's to judge, but a signal or a sanitizer's report fails the test.
    """
    assert Path(tool).is_file(), f"{tool} is missing: run ./dev build"
    command = [str(word) for word in (tool, *with_target(args, target))]
    options = {"stdout": subprocess.PIPE, "timeout": HANG_SECONDS, **options}
    result = subprocess.run(
        command, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", check=False, **options
    )
    transcript = f"{' '.join(command)}\n{result.stderr}"
    assert result.returncode >= 0, f"{signal.strsignal(-result.returncode)}: {transcript}"
    assert not SANITIZER_REPORT.search(result.stderr), transcript
    return result


def output(*args, **options):
    """Runs the tool, which must succeed, and returns its standard output."""
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def peak_bytes(*args):
    """Runs the release build, and returns the most memory that it held."""
    command = [sys.executable, "-I", "-S", "-c", MEASURE, RELEASE_TOOL, *with_target(args, "cpu")]
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def plan_json(model, *args, **options):
    """Returns the parsed report of `fuseplan plan`."""
    return json.loads(output("plan", model, "--format", "json", *args, **options))


def cost_json(model, *args, **options):
    """Returns the parsed report of `fuseplan cost`."""
    return json.loads(output("cost", model, "--format", "json", *args, **options))


def dim_options(dims):
    """Turns {"batch": 2} into ["--dim", "batch=2"]."""
    return [word for name, size in dims.items() for word in ("--dim", f"{name}={size}")]


def parse_model(text, opset=17):
    """Parses ONNX's text syntax. Text without a `<...>` header gets one for `opset`."""
    if not text.lstrip().startswith("<"):
        imports = [onnx.helper.make_opsetid("", opset)]
        # From IR version 4 on, an initializer need not also be an input.
        ir_version = max(4, onnx.helper.find_min_ir_version_for(imports))
        text = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n{text}'
    return onnx.parser.parse_model(text)


def save_model(directory, model, name="model.onnx", opset=17):
    """Saves a ModelProto, or a model in ONNX's text syntax, and returns its path."""
    path = Path(directory) / name
    onnx.save(parse_model(model, opset) if isinstance(model, str) else model, path)
    return path


def set_runtime_log_level(level):
    """Here, since PyTorch cannot load if ONNX Runtime is imported before `onnx` is."""
    onnxruntime.set_default_logger_severity(level)


def load_onnx(model, reuses_memory=True):
    """Returns a session of ONNX Runtime on a path or ModelProto, with its own fusions off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.enable_mem_reuse = 1, reuses_memory
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run_onnx(model, inputs):
    """Returns the outputs of a model that is run only once."""
    return load_onnx(model).run(None, inputs)
