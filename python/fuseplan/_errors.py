"""Exceptions and warnings."""

import importlib
import sys
import warnings
from pathlib import Path


class Error(Exception):
    """Any failure of fuseplan's own."""


class ArgumentError(Error, ValueError):
    """The call is wrong: it names a size, input, node or target that does not exist, say."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class ModelError(Error):
    """The model is malformed, is past a limit, or does not run."""


class IllegalFusionError(Error):
    """Pinned nodes cannot be one fusion."""


class DependencyError(Error, ImportError):
    """Something that this call needs is not installed."""


class ModelWarning(UserWarning):
    """Something about the model is doubtful, and the call went on."""


for _public in (Error, *Error.__subclasses__(), ModelWarning):
    _public.__module__ = "fuseplan"


def printable(line: str) -> str:
    """Escape what would break the line or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


def require(purpose: str, *packages: str) -> None:
    """Say what to install, unless all of these optional packages can be imported."""
    for package in packages:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise DependencyError(
                f"{purpose} needs {package} ({error}); run `pip install {' '.join(packages)}`",
                name=package,
            ) from error


def warn(message: str) -> None:
    """Issue a ModelWarning against the line that called into this package."""
    package = Path(__file__).parent
    frame, level = sys._getframe(), 1  # noqa: SLF001 - documented, despite its name.
    while frame.f_back and Path(frame.f_code.co_filename).is_relative_to(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelWarning, stacklevel=level)
