"""The patterns timed live on this CPU, and predicted from a calibration at other shapes."""

import sys
from collections.abc import Iterator
from pathlib import Path

import fuseplan
from bench.decisions.cases import read_patterns
from bench.decisions.live import Bench, NewerPlanner, draw_shapes
from bench.decisions.planner import Estimate, Json, Planner
from bench.decisions.study import Study
from bench.fit.model import Model
from bench.fit.samples import profile_samples
from bench.fit.terms import fit_target

SHAPES_EACH, SEED = 20, 0
CALIBRATED = "profile over the formula"
MOST_MEAN_REGRET = 0.02

# The runtime has no SwiGLU kernel, so that pattern stops at its SiLU.
_SILU = "g (T[R,C] x) => (T[R,C] y) { s = Sigmoid(x)  y = Mul(x, s) }"
# The `ort` target leaves these out, since they lose. Here they are decisions to get right.
_LOSING_KERNELS = ("add_layer_norm", "softmax_cross_entropy")

# One core: a block is a row or a tile, and a step is a vector. The fit replaces the terms.
_TERMS = {"launch_ns": 500, "compute_efficiency": 0.5, "memory_efficiency": 1}
_BY_ROW = {"tiles": [[1, 1, 8]], "block_ns": 10}
_CLASSES: dict[str, tuple[Json, list[Json]]] = {
    "map": (
        {"tiles": [[1, 8, 1]]},
        [
            *({"ops": [op]} for op in ("erf", "exp", "sigmoid", "gelu", "quick_gelu", "transpose")),
            {"with": ["broadcast"]},
        ],
    ),
    "reduce": (_BY_ROW, [{"ops": ["nll_loss"]}]),
    "rows": (
        _BY_ROW,
        [
            {"ops": [op]}
            for op in ("layer_norm", "rms_norm", "add_layer_norm", "softmax_cross_entropy")
        ],
    ),
    "matmul": ({"tiles": [[6, 16, 1], [1, 16, 1]], "epilogue_passes": 1}, [{"with": ["batch"]}]),
    "conv": ({"tiles": [[1, 8, 1]], "epilogue_passes": 1}, [{"with": ["batch"]}]),
    "attention": ({"tiles": [[1, 32, 1]], "copies": 1}, []),
}
_CACHES = [{"bytes": 2**21, "bytes_per_ns": 80}, {"bytes": 2**25, "bytes_per_ns": 40}]
_BYTES_PER_NS = 20


def _plain_target(planner: Planner) -> Json:
    target = planner.target("ort")
    target["kernels"] |= {kind: {} for kind in _LOSING_KERNELS}
    return target


def _one_core(plain: Json) -> Json:
    routines = [
        {"name": f"{name}_{index}", "classes": [name], **condition, **_TERMS, **shared}
        for name, (shared, conditions) in _CLASSES.items()
        for index, condition in enumerate([*conditions, {}])
    ]
    device = {"caches": _CACHES, "routines": routines}
    return plain | {"bytes_per_ns": _BYTES_PER_NS, "device": device}


def calibration(directory: Path) -> Path:
    """Return the profile that `calibrate` makes without a model, in its default time."""
    profile, planner = directory / "calibration.json", Planner({}, directory)
    if not profile.exists():
        target = planner.save("plain", _plain_target(planner))
        fuseplan.calibrate(
            target=target, output=profile, progress=lambda line: print(line, file=sys.stderr)
        )
    return profile


def studies(directory: Path) -> Iterator[Study]:
    """Yield the one study. Neither the profile nor the fit has seen its shapes."""
    patterns = read_patterns() | {"swiglu": _SILU}
    planner, profile = NewerPlanner(patterns, directory), calibration(directory)
    formula = _plain_target(planner)
    plain = planner.save("plain", formula)
    bench, shapes = Bench(patterns, plain), draw_shapes(patterns, SHAPES_EACH, SEED)
    print(f"cpu: timing {len(shapes)} cases twice", file=sys.stderr)
    cases, again = bench.measure(shapes), bench.measure(shapes)
    unfitted = _one_core(formula)
    samples = profile_samples(planner, unfitted, profile)
    fitted = planner.save("fitted", fit_target(Model(directory), unfitted, samples))
    estimates = {
        "plain formula": planner.estimates(cases, "--target", plain),
        "fitted target": planner.estimates(cases, "--target", fitted),
        CALIBRATED: planner.estimates(cases, "--target", plain, "--profile", profile),
        "profile over the fit": planner.estimates(cases, "--target", fitted, "--profile", profile),
        # How much of the others' error is noise.
        "timing it again": [Estimate(one.parts_us, one.fused_us, False, {}) for one in again],
    }
    yield Study("cpu", "This CPU, on shapes that were not calibrated", cases, estimates)


def misses(study: Study) -> Iterator[str]:
    """Yield the goal, if the calibrated profile misses it."""
    regret = study.scores()[CALIBRATED].mean_regret
    if regret > MOST_MEAN_REGRET:
        yield f"{study.title}: the mean regret is {regret:.1%}, above {MOST_MEAN_REGRET:.0%}"
