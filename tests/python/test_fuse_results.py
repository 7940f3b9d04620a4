"""Fused models against their originals, in ONNX Runtime and in cost, for every target."""

import itertools
import os
import zlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench import zoo
from fusing import (
    TARGETS,
    assert_costs_as_planned,
    assert_costs_as_planned_in_process,
    assert_match,
    attempt,
    check_model,
    fuse,
    fuse_in_process,
    random_inputs,
)
from legality import all_cases
from node_tests import node_tests
from support import (
    RELEASE_TOOL,
    REPOSITORY,
    TOOL,
    dim_options,
    load_onnx,
    plan_json,
    run_onnx,
    save_model,
)

# Three rows, so that the masks are padded on the left, on the right and not at all.
PLANNED, OTHER = {"batch": 3, "sequence": 16}, {"batch": 2, "sequence": 7}
CASES = all_cases()
GOLDEN = sorted((REPOSITORY / "tests/golden").glob("*.fp"))

pytestmark = pytest.mark.usefixtures("quiet_runtime")


def sampled_tools():
    """The sanitizers take most of a run's time to start, so they watch only a sample."""
    return itertools.cycle([TOOL] + [RELEASE_TOOL] * 15)


def sampled_targets(path):
    """A small model takes every other target, unless the sweep asks for all."""
    if os.environ.get("FUSEPLAN_ALL_TARGETS"):
        return TARGETS
    return TARGETS[zlib.crc32(path.name.encode()) % 2 :: 2]


def run_all(model, feeds):
    session = load_onnx(model)
    return [session.run(None, feed) for feed in feeds]


def check_real_model(source, dims, folder, tool):
    path = source.path()
    feeds = [source.inputs(**size) for size in (PLANNED, OTHER)]
    expected = run_all(path, feeds)
    for target in TARGETS:
        pricing = ["--target", target, *dim_options(dims)]
        fused = fuse(path, folder / "fused.onnx", *pricing, tool=tool)
        check_model(fused, target)
        assert_match(run_all(fused, feeds), expected)
        text = fuse(path, folder / "fused.fp", *pricing, tool=RELEASE_TOOL)
        for written in (fused, text):
            assert_costs_as_planned(path, written, pricing, tool=RELEASE_TOOL)


def test_an_export_keeps_its_results(zoo_entry, tmp_path):
    check_real_model(zoo_entry, zoo_entry.dims(**PLANNED), tmp_path, TOOL)


def test_a_published_model_keeps_its_results(published, tmp_path):
    check_real_model(published, {}, tmp_path, RELEASE_TOOL)


@pytest.mark.parametrize("second", TARGETS)
@pytest.mark.parametrize("name", ["gpt2-loss-torchscript", "mobilenetv3-dynamo"])
def test_fusing_twice_is_safe(zoo_path, name, second, tmp_path):
    feed = zoo.entry(name).inputs(**OTHER)
    # The ban leaves work for the second run, whose functions need names that are taken.
    once = fuse(zoo_path(name), tmp_path / "once.onnx", "--ban", "generic")
    twice = fuse(once, tmp_path / "twice.onnx", "--target", second, "--strategy", "all")

    check_model(twice, second)
    assert_match(run_onnx(twice, feed), run_onnx(zoo_path(name), feed))
    assert_costs_as_planned(once, twice, ["--target", second], ["--strategy", "all"])


@pytest.mark.parametrize("length", range(5, 9))
def test_a_graph_is_priced_after_a_smaller_body(length, tmp_path):
    """The body captures `w`, so it is priced as a graph of its own."""
    rest = "\n".join(f"v{n + 1} = tanh(v{n})" for n in range(length))
    model = tmp_path / "model.fp"
    model.write_text(f"""fuseplan 1
        input x: f32[4]
        weight w: f32[4]
        v0 = call(x, domain="fuseplan", function="generic") {{
            input a
            b = add(a, w); c = exp(b); d = neg(c); e = abs(d); f = sqrt(e)
            output f
        }}
        {rest}
        output v{length}""")

    plan = plan_json(model, "--target", "cpu")
    assert (plan["before"]["kernels"], plan["after"]["kernels"]) == (1 + length, 2)


def passes(check, *args):
    return attempt(lambda: check(*args) or True) is not None


def assert_same_behaviour(found, original, feed, expected):
    """Of a model that draws random numbers, and so differs from itself, only the shapes repeat."""
    if passes(assert_match, found, expected):
        return
    if any(not passes(assert_match, run_onnx(original, feed), expected) for _ in range(8)):
        assert [value.shape for value in found] == [value.shape for value in expected]
    else:
        assert_match(found, expected)


def check_small_model(model, feeds, path, tool):
    """Returns whether the runtime could run the original."""
    onnx.save(model, path)
    session = attempt(load_onnx, path)
    runs = [(feed, attempt(session.run, None, feed)) for feed in feeds if session]
    runs = [(feed, expected) for feed, expected in runs if expected is not None]
    if not runs:
        return False
    is_valid = passes(check_model, path)
    checked = []
    for target in sampled_targets(path):
        # On graphs this small, fusing all that is legal tries more than the optimum does.
        if tool is TOOL:
            options = "--target", target, "--strategy", "all"
            fused = onnx.load(fuse(path, path.with_suffix(".fused.onnx"), *options))
        else:
            fused = fuse_in_process(path, target, strategy="all")
        if fused in checked:
            continue
        checked.append(fused)
        if is_valid:
            check_model(fused, target)
        results = run_all(fused, [feed for feed, _ in runs])
        for (feed, expected), found in zip(runs, results, strict=True):
            assert_same_behaviour(found, path, feed, expected)
    return True


def check_all(check, named):
    """Returns how many checks were true. Each failure is reported under its name."""

    def outcome(name, tool):
        try:
            return check(named[name], name, tool)
        except Exception as error:  # noqa: BLE001 - it fails the test below.
            return f"{name}: {error}"

    outcomes = list(map(outcome, named, sampled_tools()))
    failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
    assert not failures, "\n".join(failures)
    return sum(outcomes)


def test_every_legality_case_keeps_its_results(tmp_path):
    def check(case, name, tool):
        model = case.model()
        feeds = [random_inputs(model, size) for size in (1, 2, 4)]
        return check_small_model(model, feeds, tmp_path / f"{name}.onnx", tool)

    assert check_all(check, {case.name: case for case in CASES}) > 0.85 * len(CASES)


def check_costs(path, folder, tool):
    for target in sampled_targets(path):
        pricing, planning = ["--target", target], ["--strategy", "all"]
        for suffix in {path.suffix, ".fp"}:
            out = folder / f"{path.stem}-fused{suffix}"
            fuse(path, out, *pricing, *planning, tool=tool)
            if tool is TOOL:
                assert_costs_as_planned(path, out, pricing, planning)
            else:
                assert_costs_as_planned_in_process(path, out, target, {}, "all")
    return True


@pytest.mark.parametrize("cases", [CASES[first::4] for first in range(4)])
def test_every_legality_case_costs_what_its_plan_said(cases, tmp_path):
    def check(case, name, tool):
        return check_costs(save_model(tmp_path, case.model(), f"{name}.onnx"), tmp_path, tool)

    assert check_all(check, {case.name: case for case in cases}) == len(cases)


def test_every_golden_graph_costs_what_its_plan_said(tmp_path):
    def check(path, _, tool):
        return check_costs(path, tmp_path, tool)

    assert check_all(check, {path.stem: path for path in GOLDEN}) == len(GOLDEN)


def node_test_inputs(case):
    def plain(value):
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic) else value

    inputs = zip(case.model.graph.input, case.data_sets[0][0], strict=False)
    return {info.name: plain(value) for info, value in inputs}


def with_stored_inputs(case):
    """The same model with its small inputs as initializers, so that nodes fold."""
    model, feed = onnx.ModelProto(), node_test_inputs(case)
    model.CopyFrom(case.model)
    for info in list(model.graph.input):
        value = feed.get(info.name)
        if info.type.HasField("tensor_type") and value is not None and value.size <= 64:
            model.graph.initializer.append(numpy_helper.from_array(feed.pop(info.name), info.name))
            if model.ir_version > 3:
                model.graph.input.remove(info)
    return model, feed


@pytest.mark.parametrize(
    "prepare",
    [lambda c: (c.model, node_test_inputs(c)), with_stored_inputs],
    ids=["as_given", "with_stored_inputs"],
)
def test_every_node_test_keeps_its_results(prepare, tmp_path):
    def check(case, name, tool):
        model, feed = prepare(case)
        return check_small_model(model, [feed], tmp_path / f"{name}.onnx", tool)

    assert check_all(check, node_tests()) > 1000
