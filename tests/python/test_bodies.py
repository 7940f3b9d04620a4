"""Fusion inside If, Loop, Scan and local functions."""

import json
import re
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import fuseplan
from bench.zoo.merged import under_an_if
from cases_scan import scan
from fusing import (
    TARGETS,
    all_nodes,
    assert_costs_as_planned,
    assert_match,
    check_model,
    fuse,
)
from kernel_support import build, kernel_nodes, load_kernels, without_original_nodes
from support import EXAMPLE, cost_json, output, parse_model, plan_json, run, run_onnx

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)
BOTH_WAYS = [{"x": X, "go": np.array(go)} for go in (True, False)]
HEADER = '<ir_version: 9, opset_import: ["" : 17, "own" : 1]>'
OWN = '<domain: "own", opset_import: ["" : 17, "own" : 1]>'

# Ids: the main graph has 0 and 1, the branches 2 to 4 and 5 to 6, and the loop 7 to 9.
NESTED = """g (float[n, 4] x, bool go) => (float[n, 4] y) <int64 five = {5}> {
    r = Relu(x)
    y = If(go) <
        then_branch = a () => (float[n, 4] p) { e = Exp(r)  m = Neg(e)  p = Tanh(m) },
        else_branch = b () => (float[n, 4] q) {
            e = Abs(r)
            q = Loop(five, "", e) <body = step (int64 i, bool on, float[n, 4] h)
                => (bool again, float[n, 4] next) {
                again = Identity(on)  sum = Add(h, x)  next = Sigmoid(sum) }> }> }"""
CALLS = f"""{HEADER} g (float[n, 4] x, bool go) => (float[n, 4] y) {{
        a = own.Leak <slope = 0.5> (x)  b = own.Leak(a)  y = Tanh(b) }}
    {OWN} Leak <slope: float = 0.25> (b) => (x) {{
        a = Neg(b)  x = LeakyRelu <alpha: float = @slope> (a) }}"""


@pytest.fixture
def fused(model_file, tmp_path):
    """`fused(model, *options)` checks the result against the original, and loads it."""

    def make(model, *options, target="cpu", feeds=BOTH_WAYS):
        source = model_file(model)
        out = fuse(source, tmp_path / "fused.onnx", "--target", target, *options)
        check_model(out, target)
        for feed in feeds:
            assert_match(run_onnx(out, feed), run_onnx(source, feed))
        return onnx.load(out)

    return make


def groups(model, *options):
    return sorted(fusion["nodes"] for fusion in plan_json(model, *options)["fusions"])


def operators(model):
    return [node.op_type for node in all_nodes(model.graph)]


def said(*args):
    return " ".join(output(*args).split())


def test_nodes_of_bodies_are_numbered_after_those_of_the_main_graph(model_file):
    fusions = plan_json(model_file(NESTED))["fusions"]
    assert [(f["nodes"], f["names"], f["inside"], f["runs"]) for f in fusions] == [
        ([2, 3, 4], ["e", "m", "p"], 1, 1),
        ([8, 9], ["sum", "next"], 6, 5),
    ]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("text", [NESTED, CALLS], ids=["nested", "calls"])
def test_totals_count_bodies_as_cost_does(model_file, fused, text, target):
    source, pricing = model_file(text), ["--target", target, "--dim", "n=64"]
    before, total = plan_json(source, *pricing)["before"], cost_json(source, *pricing)["total"]

    assert {count: before[count] for count in total} == total
    assert_costs_as_planned(source, model_file(fused(text, *pricing[2:], target=target)), pricing)


def test_the_sizes_decide_which_branch_counts(model_file):
    model = model_file("""g (float[n] x) => (float[n] y) <int64[1] ten = {10}> {
        size = Shape(x)  long = Greater(size, ten)
        y = If(long) <then_branch = a () => (float[n] p) { e = Exp(x)  p = Neg(e) },
                      else_branch = b () => (float[n] q) { q = Identity(x) }> }""")
    long, short = (plan_json(model, "--dim", f"n={n}") for n in (11, 10))

    assert (long["before"]["kernels"], long["after"]["kernels"]) == (2, 1)
    assert (short["before"]["kernels"], short["fusions"][0]["runs"]) == (0, 0)


def test_explain_says_where_a_node_is(model_file):
    nested, calls = model_file(NESTED), model_file(CALLS)

    assert "in the body of q (#6, Loop), and runs 5 times" in said("explain", nested, "sum")
    assert "in the else branch of y (#1, If)" in said("explain", nested, "#5")
    assert "It holds the nodes #2 to #9" in said("explain", nested, "y")
    assert "scope: 'r'" in said("explain", nested, "r", "m")
    assert "Branches and loops hold 2 fusions" in said("plan", nested)
    assert "a (#0, Leak) is inlined" in said("explain", calls, "a")
    node = json.loads(output("explain", calls, "b/a", "--format", "json"))["nodes"][0]
    assert (node["id"], node["status"], node["inside"]) == (5, "fused", 1)


def test_pins_and_bans_reach_into_bodies(model_file):
    model = model_file(NESTED)

    assert groups(model, "--pin", "#2,m") == [[2, 3], [8, 9]]
    assert groups(model, "--ban", "next") == [[2, 3, 4]]
    assert groups(model, "--ban", "q") == [[2, 3, 4]]
    assert groups(model, "--ban", "y") == []
    refused = run("plan", model, "--pin", "r,m")
    assert refused.returncode != 0
    assert "(scope)" in refused.stderr


def test_a_ban_is_for_each_branch_that_has_the_name(model_file):
    branch = "() => (float[n, 4] p) { e = Exp(x)  p = Neg(e) }"
    model = model_file(f"""g (float[n, 4] x, bool go) => (float[n, 4] y) {{
        y = If(go) <then_branch = a {branch}, else_branch = b {branch}> }}""")

    assert groups(model, "--ban", "e") == []
    assert groups(model, "--ban", "#1") == [[3, 4]]


def test_the_drawings_join_a_body_to_what_is_around_it(model_file):
    model = model_file(NESTED)
    edges = set(re.findall(r"n(\d+) -> n(\d+)", output("plan", model, "--format", "dot")))
    page = output("plan", model, "--format", "html")
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
    box_of = [node.get("box") for node in data["nodes"]]

    assert {("0", "2"), ("4", "1"), ("0", "5"), ("5", "6"), ("9", "6"), ("6", "1")} <= edges
    assert ("0", "1") not in edges
    assert data["boxes"][box_of[8]]["members"] == [8, 9]
    assert data["boxes"][box_of[8]]["consumers"] == [box_of[6]]


@pytest.mark.parametrize("name", ["canonicalise", "select", "rewrite"])
def test_a_dump_with_bodies_can_be_read_back(model_file, tmp_path, name):
    dump = run("fuse", model_file(NESTED), "-o", tmp_path / "a.fp", "--dump-after", name).stderr
    (tmp_path / "dump.fp").write_text(dump[: dump.rindex("\n", 0, -1)])
    assert "sigmoid" in (tmp_path / "dump.fp").read_text()
    assert cost_json(tmp_path / "dump.fp")["nodes"]


def test_a_fusion_crosses_calls_and_keeps_their_attributes(model_file, fused):
    model = fused(CALLS)
    nodes = model.functions[-1].node

    assert operators(model) == ["generic"]
    assert [a.f for node in nodes for a in node.attribute] == [0.5, 0.25]
    assert groups(model_file(CALLS), "--pin", "a") == [[2, 5, 6], [3, 4]]


def test_a_banned_call_stays_a_call_and_keeps_its_ids(model_file, fused):
    assert operators(fused(CALLS, "--ban", "a")) == ["Leak", "generic"]
    assert groups(model_file(CALLS), "--ban", "a") == [[2, 5, 6]]
    assert "the body around it is left whole" in said("explain", model_file(CALLS), "#3", "--ban=a")


@pytest.mark.parametrize(
    "function",
    [
        '<domain: "own", opset_import: ["" : 16]> F (p) => (q) { e = Exp(p)  q = Neg(e) }',
        f"{OWN} F (p) => (q) {{ e = Exp(p)  q = own.X <g = b () => (r) {{ r = Neg(e) }}> () }}",
        f"{OWN} F (p) => (p) {{ e = Exp(p)  q = Neg(e) }}",
    ],
    ids=["another opset", "an unknown node's subgraph", "returns its input"],
)
def test_a_function_that_cannot_be_inlined_is_left_whole(model_file, tmp_path, function):
    source = model_file(f"{HEADER} g (float[4] x) => (float[4] y) {{ y = own.F(x) }} {function}")
    assert fuse(source, tmp_path / "out.onnx").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("strategy", ["optimal", "none"])
def test_the_subgraphs_of_a_function_get_names_of_their_own(fused, strategy):
    """The caller passes values that have the names of the loop's own."""
    model = fused(
        f"""{HEADER} g (float[n, 4] x, bool go) => (float[n, 4] y) {{
            h = Neg(x)  k = own.Twice <slope = 0.5> (h)  y = own.Twice <slope = 0.1> (k) }}
        {OWN} Twice <slope> (p) => (q) {{
            two = Constant <value = int64 {{2}}> ()
            q = Loop(two, "", p) <body = step (int64 i, bool on, float[n, 4] h)
                => (bool again, float[n, 4] next) <float[4] k = {{1, 2, 3, 4}}> {{
                again = Identity(on)  s = Add(h, p)  x = Mul(s, k)
                next = LeakyRelu <alpha: float = @slope> (x) }}> }}""",
        "--strategy",
        strategy,
    )
    assert operators(model).count("Loop") == 2


def test_sizes_that_pass_through_functions_are_still_sizes(model_file, fused):
    text = f"""{HEADER} g (float[n, 4] x, bool go) => (float[n, 4] y) {{
            e = Exp(x)  s = own.Sizes(e)  r = Reshape(e, s)  y = Neg(r) }}
        {OWN} Sizes (p) => (q) {{ q = Shape(p) }}"""
    assert operators(fused(text)) == ["generic"]
    assert cost_json(model_file(text))["kernels"] == 2


def test_a_function_may_choose_between_constants(fused):
    fused(f"""{HEADER} g (float[n, 4] x, bool go) => (float[n, 4] y) {{
            t = own.Scale(x)  y = own.Scale(t) }}
        {OWN} Scale (p) => (q) {{
            yes = Constant <value = bool {{1}}> ()  k = Constant <value = float {{3}}> ()
            factor = If(yes) <then_branch = a () => (float u) {{ e = Erf(k)  u = Neg(e) }},
                              else_branch = b () => (float v) {{ v = Abs(k) }}>
            q = Mul(p, factor) }}""")


def test_a_batch_norm_in_a_branch_folds_weights_from_outside(fused):
    text = """g (float[1, 2, 6] x, bool go) => (float[1, 2, 6] y)
        <float[2, 2, 1] w = {1, 2, 3, 4}, float[2] k = {1, 2}> {
        y = If(go) <then_branch = a () => (float[1, 2, 6] p) {
                        c = Conv(x, w)  p = BatchNormalization(c, k, k, k, k) },
                    else_branch = b () => (float[1, 2, 6] q) { q = Neg(x) }> }"""
    feeds = [{**feed, "x": X.reshape(1, 2, 6)} for feed in BOTH_WAYS]
    model = fused(text, feeds=feeds, target="onnx")

    assert operators(model) == ["If", "Conv", "Neg"]
    assert not model.graph.initializer


@pytest.mark.parametrize("state", ["h", "x"], ids=["visible", "hidden"])
def test_a_body_reads_a_lost_size_from_an_input_of_the_model(fused, state):
    text = f"""g (float[n, 4] x, bool go) => (float[n, 4] y) <int64 two = {{2}}> {{
        r = Hardmax(x)
        y = Loop(two, "", r) <body = step (int64 i, bool on, float[n, 4] {state})
            => (bool again, float[n, 4] next) {{
            again = Identity(on)  e = Exp({state})  s = Shape(e)  f = Cast <to = 1> (s)
            total = ReduceSum(f)  next = Div(e, total) }}> }}"""
    model = fused(text)
    assert "Exp" not in operators(model)
    assert ("Identity" in [node.op_type for node in model.graph.node]) == (state == "x")


def test_what_a_branch_proves_holds_only_in_it(model_file, fused):
    """The product needs `k` to be 4, which lets the Add be its bias. The other branch does not."""
    text = """g (float[n, 4] x, float[k, k] w, bool go) => (int64[2] size, float[n, 4] y)
        <float[4] bias = {1, 2, 3, 4}> {
        size = Shape(w)
        y = If(go) <then_branch = a () => (float[n, 4] p) { m = MatMul(x, w)  p = Add(m, bias) },
                    else_branch = b () => (float[n, 4] q) {
                        s = Size(w)  f = Cast <to = 1> (s)  q = Mul(x, f) }> }"""
    feeds = [{**feed, "w": np.eye(k, dtype="f")} for feed, k in zip(BOTH_WAYS, (4, 7), strict=True)]
    nodes = cost_json(model_file(text))["nodes"]

    assert [fusion["kind"] for fusion in plan_json(model_file(text))["fusions"]] == ["matmul_bias"]
    assert nodes[1]["outputs"][0]["shape"] == ["n", 4]
    fused(text, feeds=feeds)


def test_a_scan_kernel_takes_its_loop_whole_or_else_the_body_is_fused(model_file):
    model = model_file(scan(), 18)
    whole, banned = plan_json(model), plan_json(model, "--ban", "selective_scan")

    assert [fusion["kind"] for fusion in whole["fusions"]] == ["selective_scan"]
    assert {fusion["inside"] for fusion in banned["fusions"]} == {0}
    assert whole["before"]["flops"] == banned["before"]["flops"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_under_an_if_gets_the_fusions_that_it_gets_alone(model_file, target):
    alone = plan_json(EXAMPLE, "--target", target)
    merged = plan_json(model_file(under_an_if(onnx.load(EXAMPLE))), "--target", target)

    def fusions(plan):
        return Counter((fusion["kind"], *fusion["names"]) for fusion in plan["fusions"])

    assert fusions(merged) == fusions(alone) + fusions(alone)
    assert merged["after"]["time_ns"] == alone["after"]["time_ns"]


def test_generated_kernels_run_in_bodies_and_outlive_fusing_again(model_file, tmp_path):
    source = model_file(NESTED)
    out, library = build(source, tmp_path, "--dim", "n=4096")
    build(out, tmp_path, "--dim", "n=4096")
    session = load_kernels(without_original_nodes(out), library, tmp_path)

    assert len(kernel_nodes(out)) == 2
    for feed in BOTH_WAYS:
        assert_match(session.run(None, feed), run_onnx(source, feed))
    assert fuseplan.verify(source, out, kernels=library, runs=0)


@pytest.mark.parametrize("stated", ["", "float[]", "float[?]"])
def test_a_scan_runs_when_a_kernel_makes_its_results(stated, model_file, tmp_path):
    source = model_file(f"""g (float[4096] h, float[3, 4096] x) => (float[4096] last) {{
        last, all = Scan(h, x) <num_scan_inputs = 1, body = step (
            {stated} state, {stated} row) => ({stated} next, {stated} out) {{
            sum = Add(state, row)  next = Tanh(sum)  e = Exp(next)  out = Neg(e) }}> }}""")
    out, library = build(source, tmp_path)
    feed = {"h": np.ones(4096, np.float32), "x": np.ones((3, 4096), np.float32)}

    assert kernel_nodes(out)
    assert_match(load_kernels(out, library, tmp_path).run(None, feed), run_onnx(source, feed))
    assert plan_json(out)["before"]["uncounted"] == 0


def test_a_map_over_a_sequence_still_loads(fused):
    fused("""g (float[n, 4] x, bool go) => (float[?, 4] y) {
        parts = SequenceConstruct(x, x)
        mapped = SequenceMap(parts) <body = each (float[n, 4] p) => (float[n, 4] q) {
            e = Exp(p)  q = Neg(e) }>
        y = ConcatFromSequence <axis = 0> (mapped) }""")


@pytest.mark.parametrize(("declared", "is_fused"), [("3, 4", True), ("?, ?", False)])
def test_a_loop_that_makes_no_trip_collects_the_same_shape(fused, declared, is_fused):
    text = f"""g (float[3, 4] x, bool go) => (float[?, ?, ?] y) <int64 two = {{2}}> {{
        y = Loop(two, go) <body = step (int64 i, bool on) => (bool again, float[{declared}] item) {{
            again = Identity(on)  s = Shape(x)  hidden = Abs(s)
            r = Reshape(x, hidden)  e = Exp(r)  item = Neg(e) }}> }}"""
    assert ("generic" in operators(fused(text))) == is_fused


def test_a_subgraph_with_a_quantisation_annotation_is_left_whole(model_file, tmp_path):
    model = parse_model(NESTED)
    branch = model.graph.node[1].attribute[0].g
    branch.initializer.append(helper.make_tensor("scale", TensorProto.FLOAT, [], [0.5]))
    note = branch.quantization_annotation.add(tensor_name="m")
    note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    source = model_file(model)

    assert "leaves whole the bodies of 1 node" in said("plan", source)
    assert onnx.load(fuse(source, tmp_path / "out.onnx")).graph.node == model.graph.node
