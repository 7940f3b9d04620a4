"""The commands that need a runtime.

The C tool parses and checks the arguments, then starts this module with them as KEY=VALUE words
(see cli/python.c). Nothing here starts the tool, so the two cannot loop.
"""

import json
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence

from fuseplan import _calibrate as calibration
from fuseplan import _tune as tuning
from fuseplan._calls import write_file
from fuseplan._errors import ArgumentError, Error, printable
from fuseplan._verify import verify

DONE, FAILED, WRONG_USAGE, INTERRUPTED = 0, 1, 2, 130

KEYS = {
    "command", "operand", "format", "output", "dim", "shape", "inputs", "seed", "tolerance", "runs",
    "target", "seconds", "device", "threads", "kernels", "report",
}  # fmt: skip


def _tell(line: str) -> None:
    print(f"fuseplan: {printable(line)}", file=sys.stderr, flush=True)


def _bindings(words: list[str]) -> dict[str, list[int]]:
    pairs = (word.rpartition("=") for word in words)
    return {name: [int(size) for size in sizes.split()] for name, _, sizes in pairs}


def _dims(words: list[str]) -> dict[str, int]:
    return {name: size for name, (size,) in _bindings(words).items()}


def _write(report: str, path: str | None = None) -> None:
    data = f"{report}\n".encode(errors="backslashreplace")
    if path:
        write_file(path, data)
    else:
        # Not through sys.stdout, which would fail a second time at exit.
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            stream.write(data)


def _verify(given: dict[str, list[str]]) -> int:
    last = {key: values[-1] for key, values in given.items()}
    result = verify(
        *given["operand"],
        inputs=last.get("inputs"),
        dims=_dims(given["dim"]),
        shapes=_bindings(given["shape"]),
        seed=int(last.get("seed", 0)),
        tolerance=float(last["tolerance"]) if "tolerance" in last else None,
        runs=int(last["runs"]) if "runs" in last else None,
        kernels=last.get("kernels"),
    )
    report = json.dumps(result.to_dict(), indent=2) if last["format"] == "json" else str(result)
    _write(report, last.get("output"))
    return DONE if result else FAILED


def _calibrate(given: dict[str, list[str]]) -> int:
    last = {key: values[-1] for key, values in given.items()}
    if "output" not in last:
        raise ArgumentError("`calibrate` needs a file to write; add -o PROFILE.json")
    # A timeout's signal then keeps the measurements too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    calibration.calibrate(
        last.get("operand"),
        last.get("target"),
        output=last["output"],
        dims=_dims(given["dim"]),
        shapes=_bindings(given["shape"]),
        seconds=float(last.get("seconds", calibration.DEFAULT_SECONDS)),
        device="cuda" if last.get("device") == "cuda" else "cpu",
        threads=int(last.get("threads", 1)),
        kernels="kernels" in last,
        progress=_tell,
    )
    return DONE


def _show_step(line: str) -> None:
    """Replace the terminal's last line."""
    print(f"\r\x1b[K{printable(line)[:78]}", end="", file=sys.stderr, flush=True)


def _tune(given: dict[str, list[str]]) -> int:
    last = {key: values[-1] for key, values in given.items()}
    if "output" not in last:
        raise ArgumentError("`tune` needs a file to write; add -o OUT.onnx")
    progress = _show_step if sys.stderr.isatty() else lambda _: None
    try:
        result = tuning.tune(
            last["operand"],
            last["output"],
            inputs=last.get("inputs"),
            dims=_dims(given["dim"]),
            shapes=_bindings(given["shape"]),
            threads=int(last.get("threads", 1)),
            seconds=float(last.get("seconds", tuning.DEFAULT_SECONDS)),
            kernels=last.get("kernels"),
            report=last.get("report"),
            progress=progress,
        )
    finally:
        progress("")
    _write(str(result))
    return DONE


COMMANDS = {"calibrate": _calibrate, "tune": _tune, "verify": _verify}


def main(words: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    given = defaultdict(list)
    for word in words:
        key, _, value = word.partition("=")
        given[key].append(value)
    warnings.showwarning = lambda message, *_: _tell(f"warning: {message}")
    try:
        if "".join(given["command"]) not in COMMANDS or given.keys() - KEYS:
            raise Error("the Python package is older than this tool; install the same version")
        return COMMANDS[given["command"][0]](given)
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        _tell("out of memory; try smaller sizes")
        return FAILED
    except (Error, OSError) as error:
        _tell(str(error))
        return WRONG_USAGE if isinstance(error, ArgumentError) else FAILED
