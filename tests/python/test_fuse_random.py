"""Random graphs and mutated patterns keep their results, for every target.

FUSEPLAN_SEEDS=0..10000 runs that many of each in place of the few that CI can afford.
"""

import os

import numpy as np
import onnx
import pytest

from forms import FORMS
from fusing import TARGETS, assert_costs_as_planned, assert_match, check_model, fuse, random_inputs
from legality import all_cases
from mutations import mutated
from random_graphs import random_model
from support import RELEASE_TOOL, TOOL, run_onnx, save_model

pytestmark = pytest.mark.usefixtures("quiet_runtime")

BATCH = 25
FIRST, END = map(int, os.environ.get("FUSEPLAN_SEEDS", "0..150").split(".."))
PATTERNS = [case.model() for case in [*all_cases(), *FORMS]]
STRATEGIES = ("optimal", "optimal", "all", "greedy")


def runs(model):
    """The inputs on which the model runs and gives steady results, each with those results.

    Where a nudge in the seventh digit of the inputs changes a result, so may any correct kernel.
    """
    steady = []
    for size in (1, 3):
        feed = random_inputs(model, size)
        nudged = {
            name: np.asarray(
                value * (1 + 4e-7 * np.cos(np.arange(value.size)).reshape(value.shape)), value.dtype
            )
            if value.dtype.kind == "f"
            else value
            for name, value in feed.items()
        }
        try:
            expected = run_onnx(model, feed)
            assert_match(run_onnx(model, nudged), expected)
        except Exception:  # noqa: BLE001 - The runtime's errors share no other base.
            continue
        steady.append((feed, expected))
    return steady


def shape_options(feed):
    """Sizes at which the model runs, as the assumed ones need not be."""
    shapes = {name: "x".join(map(str, value.shape)) for name, value in feed.items() if value.ndim}
    return [word for name, shape in shapes.items() for word in ("--shape", f"{name}={shape}")]


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def check(model, seed, folder):
    """Returns whether the model ran."""
    trials = runs(model)
    if not trials:
        return False
    path = save_model(folder, model, f"{seed}.onnx")
    planning = ["--strategy", STRATEGIES[seed % len(STRATEGIES)]]
    for index, target in enumerate(TARGETS):
        pricing = ["--target", target, *shape_options(trials[-1][0])]
        tool = RELEASE_TOOL if (seed + index) % 23 else TOOL
        try:
            fused = fuse(path, folder / "fused.onnx", *pricing, *planning, tool=tool)
            for feed, expected in trials:
                assert_match(run_onnx(fused, feed), expected)
            if seed // len(STRATEGIES) % len(TARGETS) == index:
                assert_costs_as_planned(path, fused, pricing, planning, tool=RELEASE_TOOL)
            if is_valid(model):
                check_model(fused, target)
        except Exception as error:
            error.add_note(f"fuseplan fuse {path} {' '.join(pricing + planning)}")
            raise
    path.unlink()
    return True


@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_random_graphs(first, tmp_path):
    ran = [check(random_model(seed), seed, tmp_path) for seed in range(first, first + BATCH)]
    assert sum(ran) > BATCH / 2


@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_mutated_patterns(first, tmp_path):
    for seed in range(first, first + BATCH):
        # Most mutations give a model that does not run, so each seed tries until one does.
        tries = range(100 * seed, 100 * (seed + 1))
        models = (mutated(PATTERNS[n * 7919 % len(PATTERNS)], n) for n in tries)
        assert any(check(model, seed, tmp_path) for model in models if model)
