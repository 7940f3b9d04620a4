"""Real decoders whose KV cache is an input and an output."""

from collections import Counter

import onnx
import pytest
import torch
import transformers

import fuseplan
from bench.zoo.merged import under_an_if
from support import cost_json, plan_json, save_model

HEADS, HEAD_WIDTH = 4, 16
SIZES = {
    "vocab_size": 211,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "hidden_size": HEADS * HEAD_WIDTH,
    "intermediate_size": 96,
    "initializer_range": 0.2,
}
# One has grouped heads; the other packs Q, K and V, and rotates only part of each head.
CONFIGS = {
    "qwen2": transformers.Qwen2Config(**SIZES, num_key_value_heads=2),
    "gpt-neox": transformers.GPTNeoXConfig(**SIZES),
}
AXES = {
    "input_ids": {0: "batch", 1: "sequence"},
    "attention_mask": {0: "batch", 1: "total"},
    "position_ids": {0: "batch", 1: "sequence"},
    "past_key": {0: "batch", 2: "past"},
    "past_value": {0: "batch", 2: "past"},
}


class Step(torch.nn.Module):
    def __init__(self, config):
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_config(config)

    def forward(self, ids, mask, positions, key, value):
        cache = transformers.DynamicCache()
        cache.update(key, value, 0)
        logits = self.model(ids, mask, positions, past_key_values=cache).logits
        return logits, cache.layers[0].keys, cache.layers[0].values


def export(config, path):
    torch.manual_seed(0)
    step = Step(config).eval()
    for parameter in step.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    key, value = torch.randn(2, 3, getattr(config, "num_key_value_heads", HEADS), 5, HEAD_WIDTH)
    ids, positions = torch.ones(3, 7, dtype=torch.int64), torch.arange(5, 12).repeat(3, 1)
    arguments = ids, torch.arange(12).repeat(3, 1).clamp(max=1), positions, key, value
    torch.onnx.export(step, arguments, path, input_names=[*AXES], dynamic_axes=AXES, dynamo=False)


def fusions(model, target, kernels):
    plan = fuseplan.plan(model, target, kernels=bool(kernels)).to_dict()
    return Counter((fusion["kind"], *fusion["names"]) for fusion in plan["fusions"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CONFIGS)
def test_a_decoder_is_recognised_and_keeps_its_results(name, tmp_path):
    path, fused, library = tmp_path / "step.onnx", tmp_path / "fused.onnx", tmp_path / "kernels.so"
    export(CONFIGS[name], path)
    plan = plan_json(path)
    kinds = Counter(
        entry["kind"] for fusion in plan["fusions"] for entry in (fusion, *fusion["contains"])
    )
    assert plan["dims"] == {"batch": 1, "sequence": 1, "past": 128, "total": 129}
    assert cost_json(path)["total"]["uncounted"] == 0
    assert (kinds["attention"], kinds["rope"]) == (1, 2)
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"]

    merged = save_model(tmp_path, under_an_if(onnx.load(path)))
    for target, kernels in (("cpu", None), ("ort", None), ("ort", library)):
        alone = fusions(path, target, kernels)
        assert fusions(merged, target, kernels) == alone + alone
        for model in (path, merged):
            fuseplan.fuse(model, target, output=fused, kernels=kernels)
            for sequence, past in ((9, 5), (1, 5), (1, 0)):
                dims = {"sequence": sequence, "past": past}
                verdict = fuseplan.verify(model, fused, dims=dims, runs=0, kernels=kernels)
                assert verdict, f"{model.name}, {target}, {kernels}, {dims}:\n{verdict}"
