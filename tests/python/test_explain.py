"""`fuseplan explain`, and what --pin and --ban cost."""

import json

import onnx
import pytest

import fuseplan
from support import EXAMPLE, output, parse_model, plan_json, run

LINEAR = """g (float[64,128] x, float[128,256] w, float[256] b, float[64,256] r)
    => (float[64,256] y) {
    p = MatMul(x, w)  q = Add(p, b)  e = Exp(r)  m = Mul(q, e)  y = Abs(m) }"""

NORM_WITHOUT_KEEPDIMS = """g (float[4,4] x) => (float[4,4] y) <float eps = {1e-5}> {
    mean = ReduceMean<axes=[-1], keepdims=0>(x)  d = Sub(x, mean)  q = Mul(d, d)
    v = ReduceMean<axes=[-1]>(q)  e = Add(v, eps)  s = Sqrt(e)  y = Div(d, s) }"""

DETOUR = """g (float[4,4] x, float[4,4] w) => (float[4,4] y) {
    a = Relu(x)  p = MatMul(a, w)  y = Mul(a, p) }"""

KERNELS = "--kernels", "unwritten.so"


def explain(model, *args):
    return json.loads(output("explain", model, *args, "--format", "json"))


def words(model, *args):
    return " ".join(output("explain", model, *args).split())


def test_a_fused_node_shows_its_fusion_and_the_saving(model_file):
    model = model_file(LINEAR)
    assert explain(model, "m")["nodes"][0]["fusion"] == plan_json(model)["fusions"][0]
    assert "m (#3, Mul) is in a generic fusion. Nodes: q, e, m, y" in words(model, "#3")
    assert explain(model, "q", "y")["together"]


def test_a_loser_names_its_rival_and_the_margin_that_a_pin_pays(model_file):
    model = model_file(LINEAR)
    answer = explain(model, "p", "q")
    (loser,) = answer["alternatives"]
    pinned = plan_json(model, "--pin", "p,q")

    assert not answer["together"]
    assert (loser["kind"], loser["reason"]) == ("matmul_bias", "overlap")
    assert [rival["names"] for rival in loser["rivals"]] == [["q", "e", "m", "y"]]
    assert loser["forced_ns"] == pinned["after"]["time_ns"] > answer["plan_ns"]
    assert pinned["unconstrained_ns"] == answer["plan_ns"]
    assert "The best plan with it is 61.4 ns slower" in words(model, "p", "q")


def test_no_gain_shows_both_costs(model_file, tmp_path):
    target = json.loads(output("targets", "cpu"))
    target["kernels"] = {"matmul_bias": {"efficiency": 0.5}}
    (tmp_path / "slow.json").write_text(json.dumps(target))
    text = words(model_file(LINEAR), "p", "--target", tmp_path / "slow.json")
    assert "no_gain: 84.3 µs fused against 55.3 µs apart, which loses 29.0 µs" in text


def test_a_near_miss_names_the_rule_and_the_tensor(model_file):
    alternatives = explain(model_file(NORM_WITHOUT_KEEPDIMS), "mean")["alternatives"]
    assert (alternatives[0]["kind"], alternatives[0]["reason"]) == ("layer_norm", "axes")
    assert "'mean'" in alternatives[0]["message"]
    assert "keepdims" in alternatives[0]["message"]


def test_a_pair_with_a_detour_is_a_cycle(model_file):
    (refused,) = explain(model_file(DETOUR), "a", "y")["alternatives"]
    assert refused["reason"] == "cycle"
    assert "'p'" in refused["message"]


def test_a_node_with_no_candidate_is_tried_with_its_neighbours(model_file):
    answer = explain(model_file(DETOUR), "p")
    assert answer["nodes"][0]["status"] == "unfused"
    assert [entry["names"] for entry in answer["alternatives"]] == [["a", "p"], ["p", "y"]]
    assert {entry["reason"] for entry in answer["alternatives"]} == {"unsupported"}


def test_unrelated_nodes_could_be_pinned(model_file):
    model = model_file("g (float[4] x, float[4] z) => (float[4] a, float[4] b) {a=Exp(x) b=Abs(z)}")
    (entry,) = explain(model, "a", "b")["alternatives"]
    assert entry["reason"] == "not_offered"
    assert entry["forced_ns"] == plan_json(model, "--pin", "a,b")["after"]["time_ns"]


@pytest.mark.parametrize(
    ("node", "status"), [("size", "folded"), ("same", "no_op"), ("unused", "dead")]
)
def test_a_vanished_node_says_why(model_file, node, status):
    model = model_file(
        """g (float[n] x) => (float[n] y) {
        size = Shape(x)  same = Reshape(x, size)  unused = Neg(x)  y = Exp(same) }"""
    )
    assert explain(model, node)["nodes"][0]["status"] == status


def test_an_op_type_sorts_its_nodes_by_outcome():
    outcomes = explain(EXAMPLE, "matmul", "--target", "ort", *KERNELS)["outcomes"]
    ids = [n for n, node in enumerate(onnx.load(EXAMPLE).graph.node) if node.op_type == "MatMul"]
    assert sorted(n for outcome in outcomes for n in outcome["ids"]) == ids
    times = [outcome["time_ns"] for outcome in outcomes]
    assert len(times) > 1
    assert times == sorted(times, reverse=True)

    fusions = plan_json(EXAMPLE, "--target", "ort", *KERNELS)["fusions"]
    kinds = {n: fusion["kind"] for fusion in fusions for n in fusion["nodes"]}
    for outcome in outcomes:
        (shown,) = outcome["nodes"]
        assert shown["id"] in outcome["ids"]
        assert {kinds.get(n) for n in outcome["ids"]} == {shown.get("fusion", {}).get("kind")}
    heading = f"MatMul: {len(ids)} nodes, {len(kinds.keys() & ids)} fused."
    assert fuseplan.plan(EXAMPLE).explain("MatMul").startswith(heading)


def test_a_name_comes_before_an_op_type(model_file):
    model = model_file("g (float[4] x) => (float[4] y) { Exp = Abs(x)  y = Exp(Exp) }")
    assert explain(model, "Exp")["nodes"][0]["op"] == "Abs"
    assert explain(model, "exp")["outcomes"][0]["ids"] == [1]
    assert "did you mean 'Abs'?" in run("explain", model, "Abss").stderr
    assert run("explain", model, "MatMul").returncode == 2


def refusal(model, kind, *args):
    return next(a for a in explain(model, *args)["alternatives"] if a["kind"] == kind)


def kinds_of(model, *options):
    return [fusion["kind"] for fusion in plan_json(model, *options)["fusions"]]


def test_the_advice_to_pin_works(model_file):
    model = model_file(LINEAR)
    assert "force it with --pin" in refusal(model, "matmul_bias", "p")["advice"]
    assert "What to do: To have it anyway" in words(model, "p")
    assert "matmul_bias" in kinds_of(model, "--pin", "p,q")
    assert "Leave out the --pin" in refusal(model, "matmul_bias", "p", "--pin", "q,m")["advice"]


@pytest.mark.parametrize(("kind", "op"), [("attention", "Softmax"), ("add_layer_norm", "Add")])
def test_the_advice_to_generate_works(kind, op):
    def advice(*options):
        outcomes = explain(EXAMPLE, op, *options)["outcomes"]
        return {a["advice"] for o in outcomes for a in o["alternatives"] if a["kind"] == kind}

    assert any(text.startswith("Add --kernels") for text in advice("--target", "ort"))
    assert kind in kinds_of(EXAMPLE, "--target", "ort", *KERNELS)
    assert not any("--kernels" in text for text in advice("--target", "onnx"))


def test_a_back_ends_refusal_has_advice(model_file):
    model = model_file("g (float[64] x) => (float[64] y) { s = Atan(x)  y = Abs(s) }")
    refused = refusal(model, "generic", "s", "y", "--target", "ort", *KERNELS)
    assert refused["reason"] == "generator"
    assert "do without that op or dtype" in refused["advice"]


def test_an_unknown_node_is_wrong_usage(model_file):
    result = run("explain", model_file(NORM_WITHOUT_KEEPDIMS), "maen")
    assert result.returncode == 2
    assert "did you mean 'mean'?" in result.stderr


def test_a_name_that_a_table_cut_short_finds_its_node(model_file):
    model = parse_model("g (float[4] x) => (y) { a = Exp(x) b = Exp(a) y = Neg(b) }")
    for node, name in zip(model.graph.node, ["/one/Exp", "/two/Exp", "/two/Neg"], strict=True):
        node.name = name
    path = model_file(model)

    assert output("explain", path, "…wo/Exp") == output("explain", path, "#1")
    for word in ("…/Exp", "/Exp"):
        assert (
            "that ends the name of 2, such as '/one/Exp' (#0)" in run("explain", path, word).stderr
        )
