"""Random graphs and mutated patterns keep their results, for every target.

FUSEPLAN_SEEDS=0..10000 runs that many of each in place of the few that CI can afford.
"""

import copy
import dataclasses
import os

import numpy as np
import onnx
import pytest

import fuseplan
from forms import FORMS
from fusing import (
    TARGETS,
    assert_costs_as_planned_in_process,
    assert_match,
    attempt,
    check_model,
    fuse,
    fuse_in_process,
    random_inputs,
)
from legality import all_cases
from mutations import mutated
from random_graphs import random_model
from support import load_onnx, save_model

pytestmark = pytest.mark.usefixtures("quiet_runtime")

BATCH = 25
SANITIZED = 23  # The tool, under its sanitizers, makes one fused model in so many.
FIRST, END = map(int, os.environ.get("FUSEPLAN_SEEDS", "0..150").split(".."))
PATTERNS = [case.model() for case in all_cases()]
PATTERNS += [dataclasses.replace(form, names_alone=True).model() for form in FORMS]
STRATEGIES = ("optimal", "optimal", "all", "greedy")
FOUND = {
    "a batch norm that cannot be folded": """
        g (float[n, 2, 4] x) => (float[n, 2, 4] y)
            <float[2, 2, 1] w = {1, 2, 3, 4}, float[2] k = {1, 2}, float[2] variance = {1, -2}> {
            c = Conv(x, w)
            y = BatchNormalization(c, k, k, k, variance)
        }""",
    "a loss that is given too few labels": """
        g (float[3, 5] x, int64[n] labels) => (float y) {
            scores = LogSoftmax <axis = 1> (x)
            y = NegativeLogLikelihoodLoss(scores, labels)
        }""",
    "a carried size that is broadcast": """
        g (float[n, 4] first, float[3, 4] u) => (float[3, 4] last) <int64 trips = {2}> {
            last = Loop(trips, "", first) <body = step (int64 i, bool go, float[?, 4] h)
                => (bool again, float[3, 4] next) {
                again = Identity(go)
                next = Add(h, u)
            }>
        }""",
}


def mixed_inputs(model):
    """Inputs that disagree on sizes of one name, which the runtime allows."""
    both = random_inputs(model, 1), random_inputs(model, 3)
    varying = [name for name in both[0] if both[0][name].shape != both[1][name].shape]
    return [
        both[0] | {name: both[1][name] for name in varying[first::2]}
        for first in range(2 * (len(varying) > 1))
    ]


def joins_unlike_shapes(model, feed):
    """The runtime's Concat does not check an empty operand, and leaves its place unwritten."""
    sized = copy.deepcopy(model)
    for info in (each for each in sized.graph.input if each.name in feed):
        for dim, size in zip(info.type.tensor_type.shape.dim, feed[info.name].shape, strict=True):
            dim.dim_value = size
    try:
        onnx.shape_inference.infer_shapes(sized, strict_mode=True)
    except onnx.shape_inference.InferenceError as error:
        return "(op_type:Concat)" in str(error).splitlines()[0]
    return False


def is_rounding_alone(result):
    """So little is what cancellation leaves, as in the norm of a row of equal numbers."""
    is_float = isinstance(result, np.ndarray) and result.dtype.kind == "f"
    return is_float and 0 < np.abs(result).max(initial=0) < 1e-6


def runs(model, feeds=None):
    """The inputs on which the model runs and gives steady results, each with those results.

    Where a nudge in the seventh digit of the inputs changes a result, so may any correct kernel.
    """
    session, steady = attempt(load_onnx, model), []
    if not session:
        return steady
    for feed in feeds or [random_inputs(model, size) for size in (1, 3)]:
        nudged = {
            name: np.asarray(
                value * (1 + 4e-7 * np.cos(np.arange(value.size)).reshape(value.shape)), value.dtype
            )
            if value.dtype.kind == "f"
            else value
            for name, value in feed.items()
        }
        try:
            expected = session.run(None, feed)
            assert_match(session.run(None, nudged), expected)
        except Exception:  # noqa: BLE001 - The runtime's errors share no other base.
            continue
        if not joins_unlike_shapes(model, feed) and not any(map(is_rounding_alone, expected)):
            steady.append((feed, expected))
    return steady


def shape_options(shapes):
    spelled = (f"{name}={'x'.join(map(str, shape))}" for name, shape in shapes.items())
    return [word for shape in spelled for word in ("--shape", shape)]


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def if_they_fit(shapes, model):
    """The runtime takes a loss with fewer labels than rows, which ONNX forbids."""
    try:
        if any(node.op_type.endswith("Loss") for node in model.graph.node):
            fuseplan.cost(model, shapes=shapes)
    except fuseplan.ArgumentError:
        return {}
    return shapes


def check(model, seed, folder):
    """Returns whether the model ran."""
    trials = runs(model)
    if not trials:
        return False
    path = save_model(folder, model, f"{seed}.onnx")
    strategy = STRATEGIES[seed % len(STRATEGIES)]
    # Sizes at which the model runs, as the assumed ones need not be.
    shapes = {name: value.shape for name, value in trials[-1][0].items() if value.ndim}
    shapes = if_they_fit(shapes, model)
    valid, checked = is_valid(model), []
    mixed = runs(model, feeds) if (feeds := mixed_inputs(model)) else []
    for index, target in enumerate(TARGETS):
        options = ["--target", target, "--strategy", strategy, *shape_options(shapes)]
        try:
            if (seed + index) % SANITIZED:
                fused = fuse_in_process(path, target, shapes=shapes, strategy=strategy)
            else:
                fused = onnx.load(fuse(path, folder / "fused.onnx", *options))
            if seed // len(STRATEGIES) % len(TARGETS) == index:
                assert_costs_as_planned_in_process(path, fused, target, shapes, strategy)
            if fused in checked:
                continue
            checked.append(fused)
            session = load_onnx(fused)
            for feed, expected in trials:
                assert_match(session.run(None, feed), expected)
            for feed, expected in mixed:
                # The runtime itself shares memory by those names, in whatever order it runs nodes.
                assert_match(load_onnx(fused, reuses_memory=False).run(None, feed), expected)
            if valid:
                check_model(fused, target)
        except Exception as error:
            error.add_note(f"fuseplan fuse {path} {' '.join(options)}")
            raise
    path.unlink()
    return True


@pytest.mark.parametrize("text", FOUND.values(), ids=FOUND)
def test_what_long_runs_found(text, model_file, tmp_path):
    model = onnx.load(model_file(text))
    # Each of these seeds compares the costs for another target.
    for seed in range(0, len(STRATEGIES) * len(TARGETS), len(STRATEGIES)):
        assert check(model, seed, tmp_path)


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
