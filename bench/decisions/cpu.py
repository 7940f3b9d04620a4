"""The patterns timed live on this CPU, and predicted from a calibration at other shapes."""

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

import fuseplan
from bench.decisions.cases import read_patterns
from bench.decisions.live import Bench, NewerPlanner, draw_shapes
from bench.decisions.planner import Estimate, Planner
from bench.decisions.study import Study
from bench.fit.measure import with_losers

SHAPES_EACH, SEED = 20, 0
CALIBRATED = "profile over the fit"
MOST_MEAN_REGRET = 0.02

# The runtime has no SwiGLU kernel, so that pattern stops at its SiLU.
_SILU = "g (T[R,C] x) => (T[R,C] y) { s = Sigmoid(x)  y = Mul(x, s) }"


def calibration(directory: Path) -> Path:
    """Return the profile that `calibrate --kernels` makes without a model, in its default time."""
    profile, planner = directory / "calibration.json", Planner({}, directory)
    if not profile.exists():
        target = planner.save("fitted", with_losers())
        say = functools.partial(print, file=sys.stderr)
        fuseplan.calibrate(target=target, output=profile, kernels=True, progress=say)
    return profile


def studies(directory: Path) -> Iterator[Study]:
    """Yield the one study. Neither the profile nor the fit has seen its shapes."""
    patterns = read_patterns() | {"swiglu": _SILU}
    planner, profile = NewerPlanner(patterns, directory), calibration(directory)
    target = with_losers()
    fitted = planner.save("fitted", target)
    plain = planner.save("plain", {key: target[key] for key in target.keys() - {"device"}})
    bench, shapes = Bench(patterns, plain), draw_shapes(patterns, SHAPES_EACH, SEED)
    print(f"cpu: timing {len(shapes)} cases twice", file=sys.stderr)
    cases, again = bench.measure(shapes), bench.measure(shapes)
    estimates = {
        "plain formula": planner.estimates(cases, "--target", plain),
        "fitted target": planner.estimates(cases, "--target", fitted),
        CALIBRATED: planner.estimates(cases, "--target", fitted, "--profile", profile),
        # How much of the others' error is noise.
        "timing it again": [Estimate(one.parts_us, one.fused_us, False, {}) for one in again],
    }
    yield Study("cpu", "This CPU, on shapes that were not calibrated", cases, estimates)


def misses(study: Study) -> Iterator[str]:
    """Yield the goal, if the calibrated profile misses it."""
    regret = study.scores()[CALIBRATED].mean_regret
    if regret > MOST_MEAN_REGRET:
        yield f"{study.title}: the mean regret is {regret:.1%}, above {MOST_MEAN_REGRET:.0%}"
