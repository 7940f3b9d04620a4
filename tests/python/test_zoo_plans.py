"""`fuseplan plan` on real models."""

import onnx
import pytest

from support import EXAMPLE, output, plan_json


def check_plan(plan):
    fused = [node for fusion in plan["fusions"] for node in fusion["nodes"]]
    savings = [
        fusion["parts"]["time_ns"] - fusion["fused"]["time_ns"] for fusion in plan["fusions"]
    ]

    assert len(fused) == len(set(fused))
    assert savings
    assert min(savings) > 0
    assert plan["after"]["time_ns"] == pytest.approx(plan["before"]["time_ns"] - sum(savings))
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"]
    assert plan["before"]["uncounted"] == 0


def test_an_export_gets_a_proven_plan(zoo_entry):
    check_plan(plan_json(zoo_entry.path()))


def test_a_published_model_gets_a_proven_plan(published):
    check_plan(plan_json(published.path()))


def test_the_text_fits_one_screen(published):
    lines = output("plan", published.path()).splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize("name", ["minilm-torchscript", "minilm-dynamo", "xenova-minilm"])
def test_every_bias_of_minilm_is_fused(zoo_path, name):
    graph = onnx.load(zoo_path(name)).graph
    weights = {weight.name for weight in graph.initializer}
    products = {
        node.output[0]: index
        for index, node in enumerate(graph.node)
        if node.op_type == "MatMul" and node.input[1] in weights
    }
    layers = [
        [products[operand], index]
        for index, node in enumerate(graph.node)
        for operand in node.input
        if node.op_type == "Add" and operand in products
    ]
    plan = plan_json(zoo_path(name), "--candidates")
    winners = [
        entry["nodes"]
        for entry in plan["fusions"] + plan["rejected"]
        if entry["kind"] == "matmul_bias" and entry["fused"]["time_ns"] < entry["parts"]["time_ns"]
    ]
    fused = {node for fusion in plan["fusions"] for node in fusion["nodes"]}

    assert len(layers) == len(products) >= 12
    assert sorted(winners) == sorted(layers)
    assert all(bias in fused for _, bias in layers)
    assert plan["memo"]["hits"] > plan["memo"]["misses"] / 2


def test_the_example_is_a_small_transformer():
    assert EXAMPLE.stat().st_size < 1_000_000
    assert [fusion["kind"] for fusion in plan_json(EXAMPLE)["fusions"]].count("attention") == 4


def test_each_residual_is_reported_as_one_cycle():
    refused = plan_json(EXAMPLE)["rejected"]
    ends = [entry["names"][-1] for entry in refused if entry["reason"] == "cycle"]
    norms = [name for name in ends if "LayerNorm" in name]
    assert len(norms) == len(set(norms)) == 8
