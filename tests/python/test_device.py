"""Targets that describe their device: the model of a launch, the h100 target, and the fit."""

import copy
import json
import math
import random
from dataclasses import replace
from itertools import chain

import pytest

from bench.decisions import report
from bench.decisions.cases import (
    H100_CASES,
    Case,
    DataError,
    pattern_model,
    random_folds,
    read_cases,
    read_patterns,
)
from bench.decisions.h100 import write_profile
from bench.decisions.planner import Planner
from bench.decisions.score import score_choices, score_estimates
from bench.decisions.study import Study
from bench.fit.layout import target_text
from bench.fit.model import Model
from bench.fit.samples import case_samples, profile_samples
from bench.fit.terms import fit_target
from support import RELEASE_TOOL, REPOSITORY, cost_json, output, plan_json, run

PATTERNS = read_patterns()
CASES = read_cases(H100_CASES, PATTERNS)
SAMPLE = REPOSITORY / "tests/formats/target-v1-device.json"


@pytest.fixture(scope="module")
def planner(tmp_path_factory):
    return Planner(PATTERNS, tmp_path_factory.mktemp("planner"), RELEASE_TOOL)


@pytest.fixture(scope="module")
def model(planner):
    return Model(planner.directory)


def toy(**routine):
    """4 units, 10 FLOPs and 10 bytes a ns, and one routine."""
    device = {"units": 4, "routines": [{"name": "only", "tiles": [[1, 1, 100]], **routine}]}
    header = {"format": "fuseplan.target", "version": 1, "name": "toy"}
    return header | {"flops_per_ns": 10, "bytes_per_ns": 10, "device": device}


def softmax_node(model_file, target, rows, length):
    path = model_file(f"g (float[{rows},{length}] x) => (float[?,?] y) {{ y = Softmax(x) }}")
    return cost_json(path, "--target", json.dumps(target))["nodes"][0]


# ---- The model of a launch ----


@pytest.mark.parametrize(("rows", "waves"), [(1, 1), (4, 1), (5, 2), (12, 3)])
def test_blocks_run_in_waves_over_the_units(model_file, rows, waves):
    node = softmax_node(model_file, toy(launch_ns=7e6, step_ns=1e6), rows, 250)
    assert (node["launch"]["blocks"], node["launch"]["steps"]) == (rows, 3)
    assert node["time_ns"] == pytest.approx(7e6 + waves * 3e6)


def test_a_split_uses_idle_units_if_its_workspace_allows(model_file):
    splitting = toy(step_ns=1e6, max_split=64, split_ns=5e5)
    assert softmax_node(model_file, splitting, 1, 800)["time_ns"] == pytest.approx(2.5e6, rel=1e-4)
    splitting["device"]["routines"][0]["split_ns"] = 3e6
    assert softmax_node(model_file, splitting, 1, 800)["launch"]["bound"] == "split"
    splitting["device"]["routines"][0]["workspace_bytes"] = 8
    assert softmax_node(model_file, splitting, 1, 800)["launch"]["blocks"] == 2


@pytest.mark.parametrize(("length", "ns_per_byte"), [(100, 0.01), (750, 0.055), (2000, 0.1)])
def test_a_cache_serves_the_share_that_it_holds(model_file, length, ns_per_byte):
    target = toy() | {"flops_per_ns": 1e9}
    target["device"]["caches"] = [{"kept_bytes": 4000, "bytes": 8000, "bytes_per_ns": 100}]
    node = softmax_node(model_file, target, 1, length)
    assert node["launch"]["bound"] == "memory"
    assert node["time_ns"] == pytest.approx(8 * length * ns_per_byte, abs=0.002)


@pytest.mark.parametrize(
    "condition",
    [
        {"classes": ["map"]},
        {"ops": ["layer_norm"]},
        {"dtypes": ["f16"]},
        {"with": ["bias"]},
        {"with": ["generated", "appends"]},
        {"max_m": 1},
        {"max_k": 249},
        {"alignment": 8},
    ],
    ids=str,
)
def test_work_that_no_routine_takes_has_the_plain_formula(model_file, condition):
    node = softmax_node(model_file, toy(launch_ns=1e6, **condition), 2, 250)
    assert "launch" not in node
    assert node["time_ns"] == 14 * 500 / 10 + 50


def test_cold_bytes_and_a_nodes_misses_are_priced(model_file):
    target = toy(uncached=0.5, compute_efficiency=1e6)
    target["device"] |= {"caches": [{"bytes": 10**6, "bytes_per_ns": 100}], "node_miss_ns": 300}
    node = softmax_node(model_file, target, 4, 100)
    assert node["time_ns"] == pytest.approx(node["bytes"] * (0.5 / 100 + 0.5 / 10) + 300)


@pytest.mark.parametrize(("run", "is_taken"), [(8, True), (16, False)])
def test_each_run_of_a_transpose_takes_time_to_start(model_file, run, is_taken):
    text = f"g (float[5,6,{run}] x) => (float[?,?,?] y) {{ y = Transpose<perm=[1,0,2]>(x) }}"
    target = json.dumps(toy(run_ns=1e6, max_run=8))
    time = cost_json(model_file(text), "--target", target)["nodes"][0]["time_ns"]
    assert round(time / 1e6) == 30 * is_taken


@pytest.mark.parametrize(
    ("op", "result", "runs"),
    [("Mul", "float", 30), ("Clip", "float", 0), ("QuantizeLinear", "uint8", 0)],
)
def test_a_column_has_short_runs_only_where_a_scalar_is_broadcast(model_file, op, result, runs):
    text = f"g (float[30,1] x) => ({result}[?,?] y) <float a = {{0.5}}> {{ y = {op}(x, a) }}"
    target = json.dumps(toy(run_ns=1e6))
    time = cost_json(model_file(text), "--target", target)["nodes"][0]["time_ns"]
    assert round(time / 1e6) == runs


def test_the_baseline_has_the_nodes_that_a_kernel_does_without(model_file):
    model = model_file("""g (float[n, 4, 64] x) => (float[n, 256] y) <int64[1] rest = {256}> {
        e = Exp(x)  rows = Shape<end=1>(x)  sizes = Concat<axis=0>(rows, rest)
        flat = Reshape(e, sizes)  y = Neg(flat) }""")
    plan = plan_json(model, "--kernels", "unwritten.so", "--dim", "n=8")
    node_ns = json.loads(output("targets", "ort"))["device"]["node_ns"]
    assert plan["spared_ns"] == 3 * node_ns
    assert plan["baseline"]["time_ns"] == pytest.approx(plan["before"]["time_ns"] + 3 * node_ns)


def test_a_generated_kernel_is_priced_by_its_operations(model_file):
    def time_of(first):
        model = model_file(f"g (float[4096] x) => (float[4096] y) {{ a = {first}(x)  y = Neg(a) }}")
        (fusion,) = plan_json(model, "--kernels", "unwritten.so", "--strategy=all")["fusions"]
        return fusion["fused"]["time_ns"]

    assert time_of("Abs") < time_of("Exp") < time_of("Erf")


def test_alignment_is_of_the_sizes_that_the_class_has(model_file):
    assert "launch" in softmax_node(model_file, toy(alignment=8), 3, 256)


@pytest.mark.parametrize(
    ("routine", "message"),
    [
        ({"step_nss": 1}, "\"device.routines[0].step_nss\"; did you mean 'step_ns'"),
        ({"step_ns": -1}, '"device.routines[0].step_ns" must be a number from 0'),
        ({"tiles": [[1, 0, 1]]}, '"device.routines[0].tiles" must be a list of [m, n, k]'),
        ({"classes": ["row"]}, "'row' is no class"),
        ({"max_split": 0}, "from 1 to 65536"),
    ],
)
def test_a_bad_routine_is_named(routine, message):
    result = run("targets", json.dumps(toy(**routine)))
    assert result.returncode == 1
    assert message in result.stderr


def test_the_stored_sample_still_reads(model_file):
    node = softmax_node(model_file, json.loads(SAMPLE.read_text()), 2, 4096)
    assert (node["launch"]["routine"], node["launch"]["blocks"]) == ("rows", 16)


# ---- The h100 target ----


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_whole_pattern_is_one_candidate_against_its_nodes(model_file, pattern, dtype):
    case = max((c for c in CASES if c.pattern == pattern), key=lambda c: c.fused_us / c.parts_us)
    path = model_file(pattern_model(PATTERNS[pattern], dtype, case.dims))
    plan = plan_json(path, "--target", "h100", "--candidates")
    costs = cost_json(path, "--target", "h100")
    kernels = {node["id"] for node in costs["nodes"] if node["time_ns"]}
    whole = [one for one in plan["fusions"] + plan["rejected"] if kernels <= {*one["nodes"]}]
    assert "generic" not in {one["kind"] for one in whole}
    assert len({one["fused"]["time_ns"] for one in whole}) == 1
    assert whole[0]["parts"]["time_ns"] == pytest.approx(costs["total"]["time_ns"])
    assert whole[0]["fused"]["time_ns"] >= 1090


def test_the_built_in_target_fits_its_data(planner):
    score = score_estimates(CASES, planner.estimates(CASES, "--target", "h100"))
    assert score.mean_regret < 0.005
    assert score.worst_regret < 1
    assert score.median_error < 0.06


@pytest.mark.parametrize(
    ("pattern", "dims", "cause"),
    [
        ("layer_norm", {"R": 2, "C": 131072}, "2 rows keep 2 of 132 units busy"),
        ("layer_norm", {"R": 262144, "C": 8}, "padding wastes 98% of each tile"),
        ("attention", {"B": 1, "H": 8, "S": 1, "L": 32768, "D": 128}, "8 blocks keep 8 of 132"),
    ],
)
def test_explain_says_why_a_fusion_loses(model_file, pattern, dims, cause):
    path = model_file(pattern_model(PATTERNS[pattern], "f32", dims))
    assert pattern not in {one["kind"] for one in plan_json(path, "--target", "h100")["fusions"]}
    assert cause in " ".join(output("explain", path, "y", "--target", "h100").split())


def test_no_shape_beats_the_peak_rates(planner):
    generator = random.Random(0)
    cases = [
        Case(c.pattern, c.dtype, {n: int(2 ** generator.uniform(1, 9)) for n in c.dims}, 1, 1, {})
        for c in generator.sample(CASES, 200)
    ]
    for nodes in planner.node_costs(cases, "--target", "h100"):
        for node in (node for node in nodes.values() if node["time_ns"]):
            rate = 750_000 if node["launch"]["kernel"]["dtype"] == "f16" else 51_700
            winograd = 2.25 if node["op"] == "Conv" else 1
            assert node["time_ns"] >= 1090 + node["flops"] / rate / winograd, node


def test_the_zoo_plans_to_a_proven_gain(zoo_entry):
    plan = plan_json(zoo_entry.path(), "--target", "h100", tool=RELEASE_TOOL)
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"] < 0.9 * plan["before"]["time_ns"]
    assert plan["after"]["kernels"] < 0.8 * plan["before"]["kernels"]


# ---- The fit and the benchmark ----


def test_the_fit_computes_what_the_planner_does(planner, model):
    target = planner.target("h100")
    routines = {routine["name"]: routine for routine in target["device"]["routines"]}
    for estimate in planner.estimates(CASES[::5], "--target", "h100"):
        launch = estimate.candidate["launch"]
        grids = model.grids(target, [launch["kernel"]])
        ns = model.times(target, routines[launch["routine"]], grids)[0]
        assert 1e3 * estimate.fused_us == pytest.approx(ns, abs=0.002)


def test_a_fit_predicts_shapes_that_it_has_not_seen(planner, model):
    cases = [case for case in CASES if case.pattern == "rms_norm" and case.dtype == "f32"]
    training, tested = cases[::2], cases[1::2]
    spoilt = copy.deepcopy(planner.target("h100"))
    for routine in spoilt["device"]["routines"]:
        routine["launch_ns"] = 50_000
    fitted = fit_target(model, spoilt, chain(*case_samples(planner, spoilt, training)))
    score = score_estimates(tested, planner.estimates(tested, "--target", target_text(fitted)))
    assert score.median_error < 0.1
    assert score.mean_regret < 0.02


def test_a_profile_of_another_device_fits_too(planner, model):
    target = planner.target("h100")
    cases = [case for case in CASES if case.pattern == "gelu" and case.dtype == "f32"]
    samples = [one[0] for one in case_samples(planner, target, cases)]
    slower = [replace(one, ns=3 * one.ns) for one in samples]
    profile = write_profile(planner, target, slower)
    fitted = fit_target(model, target, profile_samples(planner, target, profile))
    estimates = planner.estimates(cases, "--target", target_text(fitted))
    ratios = sorted(e.fused_us / case.fused_us for case, e in zip(cases, estimates, strict=True))
    assert ratios[len(ratios) // 2] == pytest.approx(3, rel=0.1)


def test_a_profile_of_the_cases_gives_their_times_back(planner):
    target = planner.target("h100")
    case = next(case for case in CASES if case.pattern == "swiglu")
    profile = write_profile(planner, target, case_samples(planner, target, [case])[0])
    del target["device"]
    (estimate,) = planner.estimates([case], "--target", json.dumps(target), "--profile", profile)
    assert estimate.fused_us == pytest.approx(case.fused_us, rel=0.01)
    assert estimate.parts_us == pytest.approx(case.parts_us, rel=0.05)


def test_equal_sizes_share_a_fold():
    folds = {}
    for case, fold in zip(CASES, random_folds(CASES, 5), strict=True):
        assert folds.setdefault(tuple(case.dims.values()), fold) == fold
    assert {*folds.values()} == {*range(5)}


def test_regret_is_against_the_better_choice():
    cases = [Case("gelu", "f32", {}, parts, fused, {}) for parts, fused in ((4, 2), (2, 6))]
    score = score_choices(cases, [True, True])
    assert (score.wrong, score.mean_regret, score.worst_regret) == (1, 1, 2)


def test_the_report_has_every_policy(planner):
    cases = CASES[::20]
    study = Study("few", "A few", cases, {"h100": planner.estimates(cases, "--target", "h100")})
    scores = report.document([study])["studies"][0]["scores"]
    assert list(scores) == ["always fuse", "never fuse", "h100"]
    assert f"| h100 | {scores['h100']['wrong']} |" in report.table(study)
    assert math.isfinite(scores["h100"]["median_error"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"dtype"', '"type"', "'dtype' is missing"),
        ('"K"', '"k"', "dims lacks K"),
        ('"p":', '"p":-', "each of node_us must be"),
    ],
)
def test_a_bad_case_is_named_by_its_line(old, new, cause, tmp_path):
    path, line = tmp_path / "cases.jsonl", H100_CASES.read_text().splitlines()[0]
    path.write_text(f"{line}\n{line.replace(old, new)}\n")
    with pytest.raises(DataError, match=f"cases.jsonl:2: {cause}"):
        read_cases(path, PATTERNS)


COLUMN_SUMS = """fuseplan 1
input x: bf16[rows, 1024]
input y: bf16[rows, 1024]
t = tanh(x)
p = mul(t, y)
s = reduce_sum(p, [0])
output s
output p
"""


@pytest.mark.parametrize(("rows", "launches"), [(64, "1 launch"), (65536, "2 launches")])
def test_a_generated_kernel_is_explained_by_its_schedule(rows, launches, tmp_path):
    (path := tmp_path / "sums.fuseplan").write_text(COLUMN_SUMS)
    flags = "--target", "h100", "--kernels", "unused.so", "--dim", f"rows={rows}"
    words = " ".join(output("explain", path, "p", *flags).split())
    assert f"takes {launches} at these sizes: columns 1024 sweep rows: load" in words
