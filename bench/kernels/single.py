"""One generated kernel against the runtime's best way to do the same."""

import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from bench.kernels.sessions import generate, load, options_for
from bench.ort_kernels.cases import CASES as OPERATORS
from bench.ort_kernels.cases import NORMED, RMS_NORM, Case, Sizes, X
from bench.ort_kernels.forced import as_operator
from bench.timing import interleave
from bench.zoo.inputs import Inputs

LEAST_MEAN, LEAST_GAIN = 2, 0.97

# The first size fits the L2 or L3 cache, and the second is 50 MB a tensor.
TOKENS: Sizes = ((128, 768), (16384, 768))
BY_KERNEL = {case.kernel: case for case in reversed(OPERATORS)}
GUARD = "n = IsNaN(w) y = Where(n, zero, w)"

CASES = [
    Case(
        "residual + norm",
        "add_layer_norm",
        f"{X} r:b,N,D {NORMED}",
        "s = Add(x, r) y = LayerNormalization(s, G, B)",
        TOKENS,
    ),
    Case("RMS norm", "rms_norm", "c:b,N,D G:D", RMS_NORM, TOKENS),
    Case(
        "bias + GELU",
        "bias_activation",
        "z:b,N,D B:D",
        "x = Add(z, B) y = Gelu(x)",
        ((32, 3072), (4096, 3072)),
        opset=20,
    ),
    Case("SwiGLU", "silu", f"{X} u:b,N,D", "s = Sigmoid(x) g = Mul(x, s) y = Mul(g, u)", TOKENS),
    Case(
        "masked softmax",
        "",
        "x:b,D,N,N mask:b,1,N,N",
        f"s = Mul(x, half) m = Add(s, mask) w = Softmax(m) {GUARD}",
        ((128, 6), (1024, 12)),
    ),
    Case(
        "cross-entropy",
        "",
        "x:N,D labels:N",
        "y = SoftmaxCrossEntropyLoss<ignore_index=-100>(x, labels)",
        ((100, 1000), (256, 50257)),
    ),
    Case(
        "RoPE",
        "rope",
        BY_KERNEL["rope"].inputs,
        BY_KERNEL["rope"].body,
        ((128, 12), (16384, 12)),
        BY_KERNEL["rope"].opset,
    ),
]


def _bound(session: ort.InferenceSession, inputs: Inputs) -> tuple[Callable[[], object], Inputs]:
    """Return a run that copies and allocates nothing in Python, and its outputs."""
    names = [value.name for value in session.get_outputs()]
    outputs = dict(zip(names, map(np.array, session.run(None, inputs)), strict=True))
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding)
    return functools.partial(session.run_with_iobinding, binding), outputs


def _rivals(case: Case, parts: Path, threads: int) -> Iterator[ort.InferenceSession]:
    yield load(parts, options_for(threads))
    plain = options_for(threads)
    plain.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for model in (parts, *([as_operator(case, parts)] if case.kernel else [])):
        yield load(model, plain)


def _times(
    case: Case, sizes: tuple[int, int], threads: int, folder: Path, seconds: float
) -> tuple[float, float, float]:
    """Return the seconds of the runtime's best, of the generated kernel, and of a copy."""
    model, inputs = case.build(*sizes)
    parts, generated = folder / "parts.onnx", folder / "generated.onnx"
    onnx.save(model, parts)
    generate(parts, generated)
    sessions = [load(generated, options_for(threads)), *_rivals(case, parts, threads)]
    runs, outputs = zip(*(_bound(session, inputs) for session in sessions), strict=True)
    expected = outputs[1]["y"]
    np.testing.assert_allclose(outputs[0]["y"], expected, atol=1e-4 * np.abs(expected).max())
    half = (sum(array.nbytes for array in inputs.values()) + expected.nbytes) // 2
    copy = functools.partial(np.copyto, np.ones(half, np.uint8), np.ones(half, np.uint8))
    own, *others, copying = interleave([*runs, copy], seconds, 5)
    return min(others), own, copying


def report(folder: Path, threads: Sequence[int], seconds: float) -> Iterator[str]:
    """Print the table, and yield each missed goal."""
    columns = "".join(f" Runtime, {t} | Generated, {t} | Gain, {t} |" for t in threads)
    print(f"\n| Kernel, in µs by threads | Sizes | Copy |{columns}")
    print(f"|---|---|--:|{'--:|' * 3 * len(threads)}")
    gains: dict[int, list[float]] = {count: [] for count in threads}
    for case in CASES:
        for sizes in case.sizes:
            cells, copies = "", []
            for count in threads:
                best, own, copying = _times(case, sizes, count, folder, seconds)
                gains[count].append(best / own)
                copies.append(copying)
                cells += f" {best * 1e6:,.0f} | {own * 1e6:,.0f} | {best / own:.2f}× |"
                if best / own < LEAST_GAIN:
                    yield f"{case.name} at {sizes} gains {best / own:.2f} on {count} threads"
            shape = " × ".join(f"{size:,}" for size in sizes)
            print(f"| {case.name} | {shape} | {min(copies) * 1e6:,.0f} |{cells}", flush=True)
    means = {count: statistics.geometric_mean(found) for count, found in gains.items()}
    print("| Geometric mean | | |" + "".join(f" | | {mean:.2f}× |" for mean in means.values()))
    for count, mean in means.items():
        if mean < LEAST_MEAN:
            yield f"the kernels gain {mean:.2f} on {count} threads"
