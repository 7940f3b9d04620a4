"""The models of the other tests of `fuse` keep their results with --kernels, in ONNX Runtime.

Each needs a library of its own, so CI takes a sample. FUSEPLAN_ALL_KERNELS=1 takes them all.
"""

import collections
import os
import warnings

import onnx
import pytest

import fuseplan
from bench import zoo
from forms import FORMS
from fusing import assert_costs_as_planned, assert_match, attempt, check_model, random_inputs
from kernel_support import (
    LEVELS,
    build,
    compiler_script,
    eager_target,
    kernel_nodes,
    load_kernels,
    load_with,
    without_original_nodes,
)
from legality import all_cases
from mutations import mutated
from node_tests import node_tests
from random_graphs import random_model
from support import RELEASE_TOOL, dim_options, load_onnx, save_model
from test_forms import assert_results_match, hard_inputs
from test_fuse_random import END, FIRST, PATTERNS, runs
from test_fuse_results import OTHER, PLANNED, node_test_inputs, passes, with_stored_inputs

pytestmark = pytest.mark.usefixtures("quiet_runtime")

TAKES_ALL = bool(os.environ.get("FUSEPLAN_ALL_KERNELS"))
QUICKEST = ["clang", "-O0"]


def sample(items, one_in):
    return list(items)[:: 1 if TAKES_ALL else one_in]


def count_ops(model):
    return collections.Counter(node.op_type for node in model.graph.node)


def assert_keeps_the_runtimes_work(original, fused):
    """Both are graphs that the runtime optimised."""
    before, after = count_ops(original), count_ops(fused)
    reorders = "ReorderInput", "ReorderOutput"
    assert sum(after[op] for op in reorders) <= sum(before[op] for op in reorders)
    for op in before:
        if "Integer" in op or "Quantize" in op or "QLinear" in op:
            assert after[op] == before[op], op


def assert_gains_no_slow_operator(original, bare):
    """Both are graphs that the runtime optimised, and `bare` lacked its library."""
    before, after = count_ops(original), count_ops(bare)
    assert_keeps_the_runtimes_work(original, bare)
    for op in ("SkipLayerNormalization", "BiasGelu"):
        assert after[op] <= before[op], op


def check_real_model(source, dims, folder):
    path, pricing = source.path(), ["--target", "ort", *dim_options(dims)]
    compiler = "" if TAKES_ALL else compiler_script(folder, QUICKEST)
    fused, library = build(path, folder, *pricing, tool=RELEASE_TOOL, CC=compiler)
    check_model(fused, "ort")

    level = LEVELS.ORT_ENABLE_ALL
    original, before = load_with(path, [], folder, level)
    # On ordinary inputs the kernels run, and not the original nodes.
    session, after = load_with(without_original_nodes(fused), [library], folder, level, threads=2)
    assert len(kernel_nodes(after)) == len(kernel_nodes(fused))
    assert_keeps_the_runtimes_work(before, after)
    assert_gains_no_slow_operator(before, load_with(fused, [], folder, level)[1])
    for sizes in (PLANNED, OTHER):
        feed = source.inputs(**sizes)
        assert_match(session.run(None, feed), original.run(None, feed))

    assert_costs_as_planned(path, fused, pricing, ["--kernels", library], tool=RELEASE_TOOL)
    return len(kernel_nodes(fused))


def test_an_export_keeps_its_results(zoo_entry, tmp_path):
    kernels = check_real_model(zoo_entry, zoo_entry.dims(**PLANNED), tmp_path)
    assert kernels > 0 or zoo_entry.name.startswith(("resnet", "mobilenet"))


def test_a_published_model_keeps_its_results(published, tmp_path):
    assert check_real_model(published, {}, tmp_path) > 0


@pytest.mark.parametrize("with_kernels", [False, True])
def test_fusing_twice_is_safe(zoo_path, with_kernels, tmp_path):
    name, compiler = "gpt2-loss-torchscript", compiler_script(tmp_path, QUICKEST)
    (tmp_path / "again").mkdir()
    once, first = build(zoo_path(name), tmp_path, "--ban", "attention", CC=compiler)
    twice, libraries = tmp_path / "twice.onnx", [first]
    if with_kernels:
        twice, second = build(once, tmp_path / "again", CC=compiler)
        libraries.append(second)
    else:
        fuseplan.fuse(once, "ort", output=twice)

    session, optimised = load_with(twice, libraries, tmp_path)
    feed = zoo.entry(name).inputs(**OTHER)
    assert len(kernel_nodes(optimised)) == len(kernel_nodes(twice)) > 0
    assert_match(session.run(None, feed), load_onnx(zoo_path(name)).run(None, feed))


@pytest.fixture
def check_small(tmp_path, monkeypatch):
    """`check_small(models)` returns how many had kernels.

    Each is a name, a model and its trials: inputs, with the results that they should give.
    """
    monkeypatch.setenv("CC", str(compiler_script(tmp_path, QUICKEST)))
    monkeypatch.setenv("FUSEPLAN_ISA", "baseline")
    target = eager_target(tmp_path)

    def check(name, model, trials, compare):
        path, library = save_model(tmp_path, model), tmp_path / f"{name}.so"
        if not fuseplan.plan(path, target, strategy="all", kernels=True).to_dict()["fusions"]:
            return False
        fused = fuseplan.fuse(path, target, strategy="all", kernels=library)
        if passes(check_model, model):
            check_model(fused, "ort")
        session = load_kernels(fused, library, tmp_path)
        for feed, expected in trials:
            compare(session.run(None, feed), expected)
        return bool(kernel_nodes(fused))

    def check_all(models, compare=assert_match):
        failures, count = [], 0
        for name, model, trials in models:
            try:
                with warnings.catch_warnings(action="ignore", category=fuseplan.ModelWarning):
                    count += bool(trials) and check(name, model, trials, compare)
            except Exception as error:  # noqa: BLE001 - it fails the test below.
                failures.append(f"{name}: {error}")
        assert not failures, "\n".join(failures)
        return count

    return check_all


def with_results(model, feeds):
    """Leaves out what the runtime cannot run, or gives other results for each time."""
    session = attempt(load_onnx, model)
    trials = [(feed, attempt(session.run, None, feed)) for feed in feeds if session]
    return [
        (feed, results)
        for feed, results in trials
        if results is not None and passes(assert_match, session.run(None, feed), results)
    ]


def test_legality_cases_keep_their_results(check_small):
    def prepared(case):
        model = case.model()
        return case.name, model, with_results(model, [random_inputs(model, n) for n in (1, 2, 4)])

    cases = sample(all_cases(), 16)
    assert check_small(map(prepared, cases)) > len(cases) / 3


def test_forms_keep_their_results(check_small):
    def prepared(form):
        model = form.model()
        feeds = [feed for _, feed in hard_inputs(model, form.specials)]
        return form.name, model, with_results(model, feeds)

    def compare(found, expected):
        assert_results_match(expected, found, "")

    forms = sample(FORMS, 8)
    assert check_small(map(prepared, forms), compare) > len(forms) / 3


def test_node_tests_keep_their_results(check_small):
    def prepared(case):
        yield case.name, case.model, with_results(case.model, [node_test_inputs(case)])
        model, feed = with_stored_inputs(case)
        # The first operand stays an input, or the node would be a constant.
        for first in case.model.graph.input[:1]:
            stored = [weight for weight in model.graph.initializer if weight.name == first.name]
            if stored and model.ir_version > 3:
                feed[first.name] = onnx.numpy_helper.to_array(stored[0])
                model.graph.initializer.remove(stored[0])
                model.graph.input.append(first)
        if len(feed) < len(case.model.graph.input):
            yield f"{case.name}_stored", model, with_results(model, [feed])

    cases = sample(node_tests().values(), 50)
    assert check_small(each for case in cases for each in prepared(case)) > len(cases) / 10


def test_random_graphs_keep_their_results(check_small):
    models = {f"random{seed}": random_model(seed) for seed in sample(range(FIRST, END), 8)}
    assert check_small((name, m, runs(m)) for name, m in models.items()) > len(models) / 3


def test_mutated_patterns_keep_their_results(check_small):
    def prepared(seed):
        tries = range(100 * seed, 100 * (seed + 1))
        models = (mutated(PATTERNS[n * 7919 % len(PATTERNS)], n) for n in tries)
        return next((f"mutated{seed}", m, trials) for m in models if m and (trials := runs(m)))

    seeds = sample(range(FIRST, END), 8)
    assert check_small(map(prepared, seeds)) > len(seeds) / 4
