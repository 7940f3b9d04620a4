"""Measured profiles: importing, merging and showing them, and planning with them."""

import collections
import csv
import io
import json
import random

import numpy as np
import onnx
import onnxruntime
import pytest

import fuseplan
from bench import zoo
from kernel_support import build, compiler_script
from profiles import Files, cells, record, samples
from support import (
    EXAMPLE,
    REPOSITORY,
    cost_json,
    dim_options,
    output,
    parse_model,
    plan_json,
    run,
    save_model,
)

FORMATS = REPOSITORY / "tests/formats"
LINEAR = """
    linear (float[rows, 64] x, float[64, 32] w, float[32] b) => (float[rows, 32] y) {
        [fc] product = MatMul(x, w)
        [bias] y = Add(product, b)
    }"""
ROWS = "--dim", "rows=8"


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("linear"), LINEAR)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture(scope="module")
def timed(linear):
    """`timed(matmul, add, fused)` is telemetry: of so many ns each, or a list of them, or None."""

    def lines(*times, rows=8, count=5, **options):
        return [
            line
            for (node, fused), ns in zip([(0, False), (1, False), (1, True)], times, strict=True)
            if ns
            for line in samples(
                record(linear, node, 1, fused=fused, dims={"rows": rows}, **options),
                ns if isinstance(ns, list) else [ns] * count,
            )
        ]

    return lines


@pytest.fixture(scope="module")
def decide(linear):
    """Returns whether the plan fuses, and its one candidate."""

    def decision(*profiles, options=ROWS):
        words = [word for profile in profiles for word in ("--profile", profile)]
        plan = plan_json(linear, *words, *options)
        (candidate,) = plan["fusions"] + plan["rejected"]
        return bool(plan["fusions"]), candidate

    return decision


def times(candidate):
    return candidate["parts"]["time_ns"], candidate["fused"]["time_ns"]


def labels(cost):
    return cost["source"], cost["basis"]


# --- Planning ---


def test_a_measurement_reverses_a_static_decision(linear, files, timed, decide):
    profile = files.profile(timed(3000, 1000, 9000))
    (fused_before, static), (fuses, measured) = decide(), decide(profile)
    assert (fused_before, static["source"]) == (True, "static")
    assert (fuses, measured["reason"], times(measured)) == (False, "no_gain", (4000, 9000))
    for side in ("parts", "fused"):
        assert labels(measured[side]) == ("local", "measured")
        assert measured[side]["estimate_ns"] == static[side]["time_ns"]
        assert all(measured[side][count] == static[side][count] for count in ("flops", "bytes"))

    text = " ".join(output("explain", linear, "fc", "bias", "--profile", profile, *ROWS).split())
    assert "The fused time is measured (local); that of the parts is measured (local)." in text
    assert "This reverses the static decision" in text
    agreeing = files.profile(timed(3000, 1000, 3100))
    assert "reverses" not in output("explain", linear, "fc", "--profile", agreeing, *ROWS)


def test_a_cell_needs_five_samples(linear, files, timed, decide):
    profile = files.profile(timed(3000, 1000, 9000, count=4))
    assert decide(profile) == decide()
    assert "no cell has the 5 samples" in run("plan", linear, "--profile", profile).stderr
    fuses, candidate = decide(files.merge(profile, files.profile(timed(3000, 1000, 9000, count=1))))
    assert (fuses, times(candidate)) == (False, (4000, 9000))


@pytest.mark.parametrize("order", [1, -1])
def test_local_comes_before_community_cell_by_cell(files, timed, decide, order):
    community = files.merge(files.profile(timed(3000, 1000, 9000)))
    local = files.profile(timed(None, None, 3500))
    fuses, candidate = decide(*[community, local][::order])
    assert (fuses, times(candidate), candidate["source"]) == (True, (4000, 3500), "local")
    assert labels(candidate["parts"]) == ("community", "measured")


def test_p95_plans_for_the_tail(linear, files, timed, decide):
    profile = files.profile(timed(3000, 1000, [3500] * 18 + [20000] * 2))
    assert decide(profile)[0]
    fuses, candidate = decide(profile, options=(*ROWS, "--objective", "p95"))
    assert (fuses, times(candidate)) == (False, (4000, 20000))
    result = run("plan", linear, "--objective", "p95")
    assert (result.returncode, "add a --profile" in result.stderr) == (2, True)


@pytest.mark.parametrize("factor", [0.01, 100])
@pytest.mark.parametrize("side", ["parts", "fused"])
def test_one_measured_side_scales_the_other(linear, files, timed, decide, side, factor):
    """A machine that is just faster or slower than its target changes no decision."""
    static = decide()[1]
    nodes = [factor * node["time_ns"] for node in cost_json(linear, *ROWS)["nodes"]]
    given = (*nodes, None) if side == "parts" else (None, None, factor * times(static)[1])
    fuses, candidate = decide(files.profile(timed(*given)))
    assert fuses
    assert times(candidate) == pytest.approx([factor * ns for ns in times(static)], rel=1e-3)
    assert labels(candidate[side]) == ("local", "measured")
    assert labels(candidate["fused" if side == "parts" else "parts"]) == ("static", "scaled")


def test_a_size_between_cells_follows_its_neighbours(files, timed, decide):
    def ratio(rows):
        cost = decide(profile, options=("--dim", f"rows={rows}"))[1]["fused"]
        assert labels(cost) == ("local", "interpolated")
        return cost["time_ns"] / cost["estimate_ns"]

    def estimate(rows):
        return times(decide(options=("--dim", f"rows={rows}"))[1])[1]

    lines = timed(None, None, 2 * estimate(64), rows=64)
    profile = files.profile(lines + timed(None, None, 8 * estimate(1024), rows=1024))
    assert ratio(256) == pytest.approx(4, rel=0.05)
    assert 2 < ratio(128) < 4 < ratio(512) < 8
    assert 2 <= ratio(1) < 2.5
    assert 7 < ratio(2**20) <= 8


def test_reports_label_each_time(linear, files, timed):
    options = "--profile", files.profile(timed(3000, None, 3100)), *ROWS
    nodes = cost_json(linear, *options)["nodes"]
    assert [labels(node) for node in nodes] == [("local", "measured"), ("static", "scaled")]
    assert "100.0% is measured (local)" in output("plan", linear, *options)
    (row,) = csv.DictReader(io.StringIO(output("plan", linear, "--format", "csv", *options)))
    assert (row["parts_source"], row["fused_source"]) == ("static", "local")


def test_a_fused_model_costs_what_its_plan_said(linear, files, timed, tmp_path):
    options = "--profile", files.profile(timed(3000, 1000, 3100)), *ROWS
    output("fuse", linear, "-o", tmp_path / "fused.onnx", *options)
    assert cost_json(tmp_path / "fused.onnx", *options)["total"]["time_ns"] == 3100


def test_the_memo_never_outlives_a_profile(linear, files, timed, tmp_path):
    path = tmp_path / "profile.json"
    contents = [
        files.profile(timed(3000, 1000, fused)).read_text()
        for fused in (9000, [3500] * 18 + [20000] * 2)
    ]
    contents.append(contents[0].replace('"local"', '"community"'))
    questions = [(None, [])] + [(text, ["--profile", path]) for text in contents]
    questions.append((contents[1], ["--profile", path, "--objective", "p95"]))
    plans = []
    for text, options in questions * 2:
        path.write_text(text or "")
        cached = plan_json(linear, *ROWS, *options, "--cache", tmp_path / "cache")
        assert bool(cached["memo"]["misses"]) == (len(plans) < len(questions))
        plans.append(cached | {"memo": None})
        if len(plans) <= len(questions):
            assert plans[-1] == plan_json(linear, *ROWS, *options) | {"memo": None}
    assert plans[: len(questions)] == plans[len(questions) :]
    assert len({json.dumps(plan) for plan in plans}) == len(questions)


def test_the_python_calls_take_profiles(linear, files, timed):
    profile = files.profile(timed(3000, 1000, 9000, device="Toy 9"))
    choices = {"dims": {"rows": 8}, "profile": profile}
    with pytest.raises(fuseplan.Error, match="other hardware"):
        fuseplan.plan(linear, **choices)
    choices["hardware"] = "toy 9"
    plan = fuseplan.plan(linear, **choices)
    assert (plan.fusions, "reverses" in plan.explain("fc")) == ([], True)
    assert fuseplan.cost(linear, **choices).total.time_ns == 4000
    assert [node.op_type for node in fuseplan.fuse(linear, **choices).graph.node] == [
        "MatMul",
        "Add",
    ]


# --- Hardware ---


def test_other_hardware_is_refused_unless_the_user_insists(linear, files, timed, decide):
    profile = files.profile(timed(3000, 1000, 9000, device="NVIDIA A100-SXM4"))
    for options in ([], ["--hardware", "A10"]):
        result = run("plan", linear, "--profile", profile, *options)
        assert (result.returncode, result.stdout) == (1, "")
        assert "other hardware: 'NVIDIA A100-SXM4'" in result.stderr
        assert "--hardware any" in result.stderr
    for name in ("any", "a100"):
        assert not decide(profile, options=(*ROWS, "--hardware", name))[0]


def test_a_target_names_its_device_and_its_backend(linear, files, timed, decide):
    own = files.profile(timed(3000, 1000, 9000, target="h100", device="NVIDIA H100 80GB HBM3"))
    assert times(decide(own, options=(*ROWS, "--target", "h100"))[1]) == (4000, 9000)
    here = files.profile(timed(3000, 1000, 9000))
    assert "other hardware" in run("plan", linear, "--target", "h100", "--profile", here).stderr
    assert "backend 'cpu'" in run("plan", linear, "--target", "ort", "--profile", here).stderr


def test_only_equal_hardware_merges(linear, files, timed, decide):
    merged = files.merge(
        files.profile(timed(3000, 1000, 9000, device="Toy", driver="1")),
        files.profile(timed(30, 10, None, device="Toy", driver="2")),
        files.profile(timed(300, 100, 310)),
    )
    assert len(json.loads(merged.read_text())["devices"]) == 3
    assert times(decide(merged)[1]) == (400, 310)
    assert times(decide(merged, options=(*ROWS, "--hardware", "Toy"))[1]) == (4000, 9000)
    assert (
        "2 of its devices fit" in run("plan", linear, "--profile", merged, "--hardware=Toy").stderr
    )


# --- Importing ---


def test_a_profile_holds_the_median_the_p95_and_no_name(files, timed):
    order = random.Random(0).sample(range(1, 102), 101)
    profile = files.profile(timed(None, None, order))
    (cell,) = cells(profile)
    assert (cell["median_ns"], cell["p95_ns"], cell["samples"]) == (51, 96, 101)
    assert not any(f'"{name}"' in profile.read_text() for name in ("fc", "linear", "product"))
    assert profile.read_text() == files.profile(timed(None, None, sorted(order))).read_text()


def test_sizes_share_a_cell_within_a_power_of_two(files, timed):
    lines = [line for rows in (7, 8, 15, 16) for line in timed(100, None, None, rows=rows)]
    assert [cell["samples"] for cell in cells(files.profile(lines))] == [5, 10, 5]


@pytest.mark.parametrize("objective", ["median", "p95"])
def test_outliers_flip_nothing(files, timed, decide, objective):
    profile = files.profile(timed([3000] * 5 + [1e12], [0.01] + [1000] * 5, [9000] * 5 + [1]))
    fuses, candidate = decide(profile, options=(*ROWS, "--objective", objective))
    assert (fuses, times(candidate)) == (False, (4000, 9000))


def test_bad_lines_are_skipped_by_number(files, timed):
    lines = timed(3000, 1000, 9000)
    good, kernel = lines[-1], lines[-1]["kernel"]
    bad = {
        json.dumps(good)[:-9]: "is not valid JSON",
        json.dumps(good | {"ns": float("nan")}): "is not valid JSON",
        json.dumps(good | {"ns": -1}): '"ns" must be a number',
        json.dumps(good | {"ns": "12"}): '"ns" must be a number',
        json.dumps(good | {"version": 2}): "needs a newer fuseplan",
        json.dumps(good | {"hardware": None}): '"hardware" must be an object',
        json.dumps(good | {"kernel": kernel | {"m": 1.5}}): '"m" must be a whole number',
        json.dumps(good | {"kernel": kernel | {"dtype": "f33"}}): '"dtype" must be a dtype',
        "[1, 2]": 'lacks "format"',
        "\0\x01": "is not valid JSON",
    }
    text = "\r\n".join([json.dumps(lines[0]), *bad, "", *map(json.dumps, lines[1:])])
    result = run("profile", "import", files.text("\ufeff" + text))
    assert result.stdout == files.profile(lines).read_text()
    warnings = zip(result.stderr.splitlines(), bad.values(), strict=True)
    for number, (warning, cause) in enumerate(warnings, 2):
        assert f"line {number}" in warning
        assert cause in warning


@pytest.mark.parametrize(
    ("action", "contents", "message"),
    [
        ("import", "hello\n" * 99, "no line is a telemetry record"),
        ("import", " \n", "this file is blank"),
        ("import", "{}".encode("utf-16"), "save it as UTF-8"),
        ("import", '[{"name": "a"}]', "needs the model that ran"),
        ("show", (FORMATS / "telemetry-v1.jsonl").read_bytes, "profile import"),
        ("merge", (FORMATS / "target-v1.json").read_bytes, 'lacks "format": "fuseplan.profile"'),
        ("show", '{"format": "fuseplan.profile", "version": 2}', "needs a newer fuseplan"),
        ("sum", "{}", "use import|merge|show"),
    ],
)
def test_a_wrong_file_is_an_error_that_loses_nothing(files, action, contents, message):
    old = files.text("old")
    result = run(
        "profile", action, files.text(contents() if callable(contents) else contents), "-o", old
    )
    assert result.returncode in {1, 2}
    assert message in result.stderr.splitlines()[-1]
    assert len(result.stderr.splitlines()) <= 12
    assert old.read_text() == "old"


def test_a_bad_cell_is_skipped(files, timed):
    profile = json.loads(files.profile(timed(3000, 1000, 9000)).read_text())
    profile["devices"][0]["cells"][0]["p95_ns"] = 1
    result = run("profile", "merge", files.text(json.dumps(profile)))
    assert "skipped devices[0].cells[0]" in result.stderr
    assert sorted(cell["median_ns"] for cell in cells(files.text(result.stdout))) == [3000, 9000]


def test_version_1_stays_readable(files, decide):
    profile = FORMATS / "profile-v1.json"
    imported = files.text(output("profile", "import", FORMATS / "telemetry-v1.jsonl"))
    assert cells(imported) == cells(profile)
    fuses, candidate = decide(profile, options=(*ROWS, "--hardware", "Example"))
    assert (fuses, times(candidate)) == (False, (4000, 9000))


# --- Merging ---


@pytest.mark.parametrize(
    ("contributions", "median"),
    [
        ({100: 5, 150: 5}, 100),
        ({100: 5, 150: 6}, 150),
        ({100: 5, 900: 6}, 900),
        ({100: 5, 200: 5, 300: 11}, 300),
        ({100: 10, 200: 10, 9000: 5}, 200),
        ({100: 5, 110: 5, 9000: 500}, 110),
        ({1: 500, 100: 5, 110: 5}, 100),
    ],
)
def test_a_merge_is_the_count_weighted_median(files, timed, contributions, median):
    profiles = [files.profile(timed(ns, None, None, count=n)) for ns, n in contributions.items()]
    merged = files.merge(*profiles)
    (cell,) = cells(merged)
    assert (cell["median_ns"], cell["p95_ns"]) == (median, median)
    assert cell["samples"] == sum(contributions.values())
    assert merged.read_text() == files.merge(*reversed(profiles)).read_text()


def test_one_wild_contributor_flips_nothing(files, timed, decide):
    tame = [files.profile(timed(3000, 1000, fused)) for fused in (9000, 9100)]
    lies = timed(1e6, 1e6, 10, count=200) + timed(1e6, 1e6, 10, rows=16)
    wild = files.profile(lies)
    result = run("profile", "merge", *tame, wild)
    assert f"{wild}: its times are far from all the others' in 3 of 3 cells" in result.stderr
    for rows in (8, 16):
        options = "--dim", f"rows={rows}"
        assert decide(wild, options=options)[0]
        fuses, candidate = decide(files.text(result.stdout), options=options)
        assert (fuses, candidate["fused"]["source"]) == (False, "community")


# --- Showing ---


def test_show_sets_the_measured_against_the_estimated(files, timed, decide):
    estimate = times(decide()[1])[1]
    profile = files.profile(timed(None, None, 3 * estimate) + timed(None, 70, None, count=2))
    text = output("profile", "show", profile)
    assert "3.00×" in next(line for line in text.splitlines() if "matmul+bias" in line)
    assert text.count("too few") == 1
    shown = files.text(output("profile", "show", profile, "--format", "json"))
    rows = list(csv.DictReader(io.StringIO(output("profile", "show", profile, "--format=csv"))))
    assert cells(shown)[1]["estimate_ns"] == float(rows[1]["estimate_ns"]) == estimate


# --- ONNX Runtime's traces ---


def trace(model, folder, runs, level="ORT_DISABLE_ALL", library=None):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads = 1
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    if library:
        options.register_custom_ops_library(str(library))
    session = onnxruntime.InferenceSession(model, options)
    for inputs in runs:
        session.run(None, inputs)
    return folder / session.end_profiling()


def test_a_trace_gives_each_kernel_its_median(linear, files, tmp_path, decide):
    def inputs(rows):
        shapes = {"x": (rows, 64), "w": (64, 32), "b": (32,)}
        return {name: np.ones(shape, np.float32) for name, shape in shapes.items()}

    path = trace(linear, tmp_path, [inputs(8)] * 7 + [inputs(512)] * 5)
    profile = files.text(output("profile", "import", path, "--model", linear))
    ticks = [e["dur"] for e in json.loads(path.read_text()) if e["name"] == "fc_kernel_time"]
    products = [cell for cell in cells(profile) if cell["kernel"]["kind"] == "matmul"]
    assert [(cell["kernel"]["m"], cell["samples"], cell["median_ns"]) for cell in products] == [
        (8, 7, 1000 * np.median(ticks[:7]) + 500),
        (512, 5, 1000 * np.median(ticks[7:]) + 500),
    ]
    candidate = decide(profile, options=(*ROWS, "--target", "ort"))[1]
    assert labels(candidate["parts"]) == ("local", "measured")

    cut = run("profile", "import", files.text(path.read_text()[:-900]), linear)
    assert (cut.returncode, "skipped" in cut.stderr) == (0, True)
    assert "none of its 24 kernels" in run("profile", "import", path, EXAMPLE).stderr


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_EXTENDED"])
def test_a_trace_of_an_export_measures_its_whole_time(files, tmp_path, level):
    names = [value.name for value in onnxruntime.InferenceSession(EXAMPLE).get_inputs()]
    path = trace(
        EXAMPLE, tmp_path, [{name: np.ones((1, 16), np.int64) for name in names}] * 5, level
    )
    ran = EXAMPLE if level == "ORT_DISABLE_ALL" else tmp_path / "optimised.onnx"
    result = run("profile", "import", path, "--model", ran)
    assert "skipped" not in result.stderr
    options = "--target=ort", "--dim=batch=1", "--dim=sequence=16"
    nodes = cost_json(ran, "--profile", files.text(result.stdout), *options)["nodes"]
    assert {labels(node) for node in nodes if node["time_ns"]} == {("local", "measured")}


def import_whole(path, files):
    """Imports a trace with the model that the runtime saved, which must leave nothing out."""
    result = run("profile", "import", path, "--model", path.with_name("optimised.onnx"))
    assert (result.returncode, result.stderr) == (0, "")
    return files.text(result.stdout)


def sample_counts(profile, member):
    counts = collections.Counter()
    for cell in cells(profile):
        counts[cell["kernel"].get(member)] += cell["samples"]
    return counts


def event_counts(path):
    events = json.loads(path.read_text())
    return collections.Counter(e["args"]["op_name"] for e in events if e["cat"] == "Node")


def without_names(model):
    for node in model.graph.node:
        node.ClearField("name")
    return model


def test_an_optimised_trace_imports_whole_with_or_without_names(zoo_entry, files, tmp_path):
    found = []
    for model in (onnx.load(zoo_entry.path()), without_names(onnx.load(zoo_entry.path()))):
        runs = [zoo_entry.inputs(sequence=8)]
        path = trace(model.SerializeToString(), tmp_path, runs, "ORT_ENABLE_ALL")
        found.append(sample_counts(import_whole(path, files), "kind"))
        events = event_counts(path)
        assert found[-1]["conv"] == events["Conv"] + events["FusedConv"]
    assert found[0] == found[1]


def test_a_blocked_convolution_measures_the_original(files, tmp_path, model_file):
    model = parse_model("""g (float[1,32,8,8] x) => (float[1,32,1,1] y)
        <float[4] twice = {1, 1, 2, 2}> {
            c = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(c)
            u = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(r,,twice)
            m = MaxPool<kernel_shape=[2,2]>(u)  a = AveragePool<kernel_shape=[3,3]>(m)
            y = GlobalAveragePool(a) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((32, 32, 3, 3), "f"), "w"))
    original, runs = model_file(model), [{"x": np.ones((1, 32, 8, 8), "f")}] * 5
    profile = import_whole(trace(original, tmp_path, runs, "ORT_ENABLE_ALL"), files)
    plan = plan_json(original, "--target", "ort", "--profile", profile)
    assert [fusion["kind"] for fusion in plan["fusions"]] == ["conv_relu"]
    assert labels(plan["fusions"][0]["fused"]) == ("local", "measured")
    times = [cell["median_ns"] for cell in cells(profile) if cell["kernel"]["kind"] != "reorder"]
    assert plan["after"]["time_ns"] == sum(times)

    # To a plan they stay unknown, or it would take their data to be laid out as usual.
    saved = tmp_path / "optimised.onnx"
    blocked = [node.domain.endswith("nchwc") for node in onnx.load(saved).graph.node]
    assert [not node["time_ns"] for node in cost_json(saved)["nodes"]] == blocked


@pytest.mark.parametrize("name", ["minilm-torchscript", "llama-dynamo", "convnext-dynamo"])
def test_a_trace_measures_generated_kernels_at_each_size(name, zoo_path, files, tmp_path):
    entry, compiler = zoo.entry(name), compiler_script(tmp_path, ["clang", "-O0"])
    fused, library = build(zoo_path(name), tmp_path, "--target", "ort", CC=compiler)
    sizes = [{"batch": 1, "sequence": 128}, {"batch": 4, "sequence": 32}]
    runs = [entry.inputs(**size) for size in sizes] * 5
    path = trace(fused, tmp_path, runs, "ORT_ENABLE_ALL", library)
    profile = import_whole(path, files)
    generated = {node.op_type for node in onnx.load(fused).graph.node if "kernels" in node.domain}
    kinds, events = sample_counts(profile, "kind"), event_counts(path)
    assert sum(kinds[k] for k in kinds if "generated" in k) == sum(events[op] for op in generated)
    for size in sizes:
        options = "--target", "ort", "--profile", profile, *dim_options(entry.dims(**size))
        nodes = [node for node in cost_json(fused, *options)["nodes"] if node["op"] in generated]
        assert {labels(node) for node in nodes} == {("local", "measured")}


def test_a_trace_reaches_into_a_branch_and_names_what_it_cannot_count(files, tmp_path, model_file):
    model = model_file("""g (bool flag, float[4,4] x) => (float y) {
        z = If(flag) <then_branch = a () => (float[4,4] t) { [inner] t = Tanh(x) },
                      else_branch = b () => (float[4,4] e) { e = Exp(x) }>
        y = Det(z) }""")
    runs = [{"flag": np.array(flag), "x": np.eye(4, dtype="f")} for flag in (True, True, False)]
    result = run("profile", "import", trace(model, tmp_path, runs), "--model", model)
    assert sample_counts(files.text(result.stdout), "kind") == {"tanh": 2, "exp": 1}
    assert "left out 3 of 9 kernels that have no cost formula, such as Det" in result.stderr
