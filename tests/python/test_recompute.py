"""A cheap value with several readers is computed in each, where the price says so."""

import json
import random

import onnx
import pytest

from fusing import assert_costs_as_planned, assert_match, fuse, fuse_in_process, random_inputs
from kernel_support import build, keen_target, load_kernels, without_original_nodes
from support import output, plan_json, run, run_onnx

SIZES = ("--dim", "n=64")
# `m` has a reader on each side of a MatMul, so no fusion can hold all three.
SHARED = """
    g (float[n, 64] x, bool[n, 64] keep, float[64, 64] w) => (float[n, 64] y%s) {
        %s
        a = Mul(x, m)
        p = MatMul(a, w)
        y = Mul(p, m)
    }"""
MASK = "m = Cast <to = 1> (keep)"


def copies(plan):
    return [fusion["recomputed"] for fusion in plan["fusions"] if "recomputed" in fusion]


def test_a_mask_is_cast_in_each_reader(model_file, tmp_path):
    model = model_file(SHARED % ("", MASK))
    plan, banned = plan_json(model, *SIZES), plan_json(model, *SIZES, "--ban", "recompute")
    assert [fusion["nodes"] for fusion in plan["fusions"]] == [[0, 1], [3]]
    assert (copies(plan), copies(banned)) == ([[0]], [])
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"] < banned["after"]["time_ns"]
    assert plan["after"]["peak_bytes"] < banned["after"]["peak_bytes"]
    assert "Computing cheap values again in each reader" in output("plan", model, *SIZES)
    assert "Computes again, which is cheaper than reading: m" in output("explain", model, "y")

    fused = fuse(model, tmp_path / "fused.onnx", *SIZES)
    assert [len(node.output) for node in onnx.load(fused).graph.node] == [1, 1, 1]
    assert_costs_as_planned(model, fused, SIZES)


def test_kernels_compute_their_copies(model_file, tmp_path):
    model = model_file(SHARED % ("", MASK))
    options = *SIZES, "--target", json.dumps(keen_target())
    assert copies(plan_json(model, *options, "--kernels", "unused.so")) == [[0]]
    fused, library = build(model, tmp_path, *options)
    session = load_kernels(without_original_nodes(fused), library, tmp_path)
    feed = random_inputs(onnx.load(model), 37)
    assert_match(session.run(None, feed), run_onnx(model, feed))


def test_a_loop_saves_on_every_trip(model_file, tmp_path):
    text = """
        g (float[n, 64] x, bool[n, 64] keep, float[64, 64] w) => (float[n, 64] y)
            <int64 trips = {%d}> {
            y = Loop(trips, "", x) <body = step (int64 i, bool go, float[n, 64] h)
                => (bool again, float[n, 64] next) {
                again = Identity(go)
                m = Cast <to = 1> (keep)
                a = Mul(h, m)
                p = MatMul(a, w)
                next = Mul(p, m)
            }>
        }"""
    savings = []
    for trips in (2, 6):
        model = model_file(text % trips)
        plan, banned = plan_json(model, *SIZES), plan_json(model, *SIZES, "--ban", "recompute")
        assert plan["lower_bound_ns"] == plan["after"]["time_ns"]
        savings.append(banned["after"]["time_ns"] - plan["after"]["time_ns"])
    assert savings[1] == pytest.approx(3 * savings[0])
    assert savings[0] > 0
    feed = random_inputs(onnx.load(model), 5)
    fused = fuse(model, tmp_path / "fused.onnx", *SIZES)
    assert_match(run_onnx(fused, feed), run_onnx(model, feed))


@pytest.mark.parametrize(
    ("outputs", "making", "options"),
    [
        ("", "m = RandomUniformLike(x)", ()),
        ("", "m = Bernoulli(x)", ()),
        ("", "t = Constant <value = bool {1}> ()  m = Dropout(x, , t)", ()),
        ("", "m = Softmax(x)", ()),
        (", float[n, 64] m", MASK, ()),
        ("", MASK, ("--ban", "m")),
        ("", MASK, ("--pin", "m,a")),
        ("", MASK, ("--strategy", "greedy")),
    ],
    ids=["uniform", "bernoulli", "dropout", "costly", "output", "banned", "pinned", "greedy"],
)
def test_these_are_computed_once(model_file, outputs, making, options):
    assert copies(plan_json(model_file(SHARED % (outputs, making)), *SIZES, *options)) == []


def test_what_is_made_of_a_random_value_is_copied_without_it(model_file):
    making = "r = RandomUniformLike(x)  m = Neg(r)"
    assert copies(plan_json(model_file(SHARED % ("", making)), *SIZES)) == [[1]]


def test_a_misspelled_ban_is_set_right(model_file):
    result = run("plan", model_file(SHARED % ("", MASK)), "--ban", "recomput")
    assert "did you mean 'recompute'?" in result.stderr


def shared_values(seed):
    """Cheap values of three shapes, which are read here and there along a chain of MatMuls."""
    rng, cheap, lines = random.Random(seed), ["x", "row", "column"], ["h0 = Neg(x)"]
    for i in range(8):
        first, second = rng.choice(cheap), rng.choice(cheap)
        making = [
            f"Neg({first})",
            f"Relu({first})",
            f"Identity({first})",
            f"Mul({first}, {second})",
        ]
        lines.append(f"c{i} = {rng.choice(making)}")
        cheap.append(f"c{i}")
        lines.append(f"s{i} = {rng.choice(['Add', 'Mul'])}(h{i}, {rng.choice(cheap[-3:])})")
        step = [f"MatMul(s{i}, w)", f"MatMul(s{i}, w)", f"Softmax(s{i})", f"Tanh(s{i})"]
        lines.append(f"h{i + 1} = {rng.choice(step)}")
    inputs = "float[n, 16] x, float[16] row, float[n, 1] column, float[16, 16] w"
    return f"g ({inputs}) => (float[n, 16] h8) {{ {' '.join(lines)} }}"


def test_random_shared_values_keep_their_results(model_file, tmp_path):
    recomputing = []
    for seed in range(40):
        model = model_file(shared_values(seed))
        feed = random_inputs(onnx.load(model), 5)
        fused = fuse_in_process(model, "cpu", dims={"n": 64})
        assert_match(run_onnx(fused, feed), run_onnx(model, feed))
        if copies(plan_json(model, *SIZES)):
            recomputing.append((model, feed))
    assert len(recomputing) >= 20
    for model, feed in recomputing[:3]:
        assert_costs_as_planned(model, fuse(model, tmp_path / "plain.onnx", *SIZES), SIZES)
        fused, library = build(model, tmp_path, *SIZES)
        session = load_kernels(without_original_nodes(fused), library, tmp_path)
        assert_match(session.run(None, feed), run_onnx(model, feed))
