"""A short seeded run of each fuzzer; `./dev fuzz` makes the long ones."""

import pytest

from fuzz_seeds import READERS, prepare
from fuzzing import fuzz

RUNS = 300


@pytest.mark.parametrize("reader", READERS)
def test_a_short_run_finds_nothing(reader, tmp_path):
    prepare(reader, tmp_path, most_seeds=100)
    # Comparisons see addresses, which would make each run another.
    flags = (f"-runs={RUNS}", "-seed=1", "-use_cmp=0", "-reload=0")
    done = fuzz(reader, tmp_path, *flags, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-8000:]
    assert f"Done {RUNS} runs" in done.stderr
