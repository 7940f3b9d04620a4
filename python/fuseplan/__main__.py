"""The `fuseplan` command, which is the C tool that the wheel holds."""

import os
import signal
import sys
from importlib import resources


def main() -> None:
    """Become the tool. It hands the commands that need a runtime back to this interpreter."""
    tool = str(resources.files("fuseplan") / "fuseplan")
    # Python ignores SIGPIPE, and the tool would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(tool, [tool, *sys.argv[1:]], {**os.environ, "FUSEPLAN_PYTHON": sys.executable})
    except OSError as error:
        sys.exit(f"fuseplan: {tool}: cannot run: {error.strerror}; install the package again")


if __name__ == "__main__":
    main()
