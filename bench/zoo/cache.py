"""Files that are slow to make, kept outside git and safe to ask for from several processes."""

import fcntl
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def zoo_directory() -> Path:
    """Return where the models are kept."""
    return Path(os.environ.get("FUSEPLAN_CACHE") or REPOSITORY / ".cache").resolve() / "zoo"


def cached(path: Path, key: str, make: Callable[[Path], None]) -> Path:
    """Return `path`, first calling `make` to write it unless it was made under the same `key`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.key").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != key or not path.exists():
            stamp.truncate(0)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
                partial = Path(scratch) / path.name
                make(partial)
                partial.replace(path)
            stamp.write(key)
    return path
