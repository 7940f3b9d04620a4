"""On real exports the plan names each building block as often as the architecture has it."""

from collections import Counter

import onnx

from support import dim_options, plan_json

# For each of an architecture's facts: the kind that it fuses to, and its op when not spelled out.
BLOCKS = {
    "layer_norms": ("layer_norm", "LayerNormalization"),
    "rms_norms": ("rms_norm", "RMSNormalization"),
    "erf_gelus": ("gelu", "Gelu"),
    "tanh_gelus": ("gelu_tanh", None),
    "swiglus": ("swiglu", None),
    "rope_applications": ("rope", "RotaryEmbedding"),
}


def count_blocks(plan, nodes):
    kinds = Counter(
        entry["kind"] for fusion in plan["fusions"] for entry in (fusion, *fusion["contains"])
    )
    ops = Counter(node.op_type for node in nodes)
    return {fact: kinds[kind] + ops[op] for fact, (kind, op) in BLOCKS.items()}


def attention_contents(plan, nodes):
    """The numbers of matmuls and of softmaxes in each attention fusion."""
    return [
        (ops["MatMul"], ops["Softmax"])
        for fusion in plan["fusions"]
        if fusion["kind"] == "attention"
        for ops in [Counter(nodes[node].op_type for node in fusion["nodes"])]
    ]


def test_exported_blocks_are_recognised(zoo_entry):
    facts, nodes = zoo_entry.facts(), onnx.load(zoo_entry.path()).graph.node
    plan = plan_json(zoo_entry.path(), "--target", "cpu", *dim_options(zoo_entry.dims()))

    assert count_blocks(plan, nodes) == {fact: getattr(facts, fact) for fact in BLOCKS}
    assert attention_contents(plan, nodes) == [(2, 1)] * facts.attention_blocks
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"]


def test_published_minilm_is_recognised(zoo_path):
    layers = 6
    path = zoo_path("xenova-minilm")
    nodes = onnx.load(path).graph.node
    plan = plan_json(
        path, "--target", "cpu", *dim_options({"batch_size": 1, "sequence_length": 128})
    )

    expected = dict.fromkeys(BLOCKS, 0) | {"layer_norms": 2 * layers + 1, "erf_gelus": layers}
    assert count_blocks(plan, nodes) == expected
    assert attention_contents(plan, nodes) == [(2, 1)] * layers
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"]
