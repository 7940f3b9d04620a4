"""How a benchmark ends."""

import sys
from collections.abc import Sequence


def exit_status(misses: Sequence[str]) -> int:
    """Print each goal that was missed, and return the status that says whether any was."""
    for miss in misses:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if misses else 0
