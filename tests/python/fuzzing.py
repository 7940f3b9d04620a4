"""Runs the fuzzers. Each keeps its corpus, and any input that fails, in build/fuzzing."""

import argparse
import subprocess
import sys

from fuzz_seeds import READERS, prepare
from support import REPOSITORY

# A small input that needs more than this has found a missing limit.
CAPS = ("-timeout=60", "-malloc_limit_mb=512", "-rss_limit_mb=4096", "-print_funcs=0")


def fuzz(reader, folder, *flags, **options):
    """Returns the finished process; `flags` go to libFuzzer, and `options` to `subprocess.run`."""
    program = REPOSITORY / "build/fuzz/tests/fuzz" / reader
    return subprocess.run([program, "corpus", *CAPS, *flags], cwd=folder, check=False, **options)


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("readers", nargs="*", metavar="READER", help=", ".join(READERS))
    parser.add_argument("--seconds", type=int, default=600, help="for each; default 600")
    args = parser.parse_args()
    if unknown := set(args.readers) - set(READERS):
        parser.error(f"no reader {', '.join(unknown)}; there are {', '.join(READERS)}")
    for reader in args.readers or READERS:
        folder = REPOSITORY / "build/fuzzing" / reader
        prepare(reader, folder)
        if fuzz(reader, folder, f"-max_total_time={args.seconds}").returncode != 0:
            sys.exit(f"{reader} failed; in {folder}, give the fuzzer that input to see it again")


if __name__ == "__main__":
    main()
