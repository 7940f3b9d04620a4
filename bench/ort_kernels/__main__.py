"""Prints the table of ONNX Runtime's fused operators in docs/benchmarks.md."""

import argparse
import tempfile
from pathlib import Path

import onnx

from bench.ort_kernels.cases import CASES, Case
from bench.ort_kernels.forced import as_operator
from bench.ort_timing import race, session

VIEWS = {"Reshape", "Shape", "Gather", "Slice", "Concat", "Identity"}


def _kernels(model: Path) -> list[str]:
    """Return the operators that the runtime ends up with."""
    optimised = model.with_name("optimised.onnx")
    session(model, save_as=optimised)
    return sorted(n.op_type for n in onnx.load(optimised).graph.node if n.op_type not in VIEWS)


def _measure(case: Case, folder: Path, seconds: float) -> str:
    over_plain, over_optimised, made = [], [], True
    for sizes in case.sizes:
        model, inputs = case.build(*sizes)
        parts = folder / "parts.onnx"
        onnx.save(model, parts)
        fused = as_operator(case, parts)
        made &= _kernels(parts) == _kernels(fused)
        own, plain, optimised = race(
            [session(fused), session(parts, optimise=False), session(parts)], inputs, seconds
        )
        over_plain.append(f"{plain / own:.2f}")
        over_optimised.append(f"{optimised / own:.2f}")
    cells = [case.name, f"`{case.kernel}`", " ".join(over_plain), " ".join(over_optimised)]
    return f"| {' | '.join(cells)} | {'yes' if made else 'no'} |"


def main() -> None:
    """Measure the cases that the command line names."""
    parser = argparse.ArgumentParser(prog="./dev bench ort_kernels", description=__doc__)
    parser.add_argument("kernels", nargs="*", help="only these, such as rms_norm")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each size of each case")
    arguments = parser.parse_args()
    print("| Operator | Kernel | Over its parts | Over them optimised | Made unasked |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            if not arguments.kernels or case.kernel in arguments.kernels:
                print(_measure(case, Path(folder), arguments.seconds), flush=True)


if __name__ == "__main__":
    main()
