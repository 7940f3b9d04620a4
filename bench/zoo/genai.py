"""Writes a Llama in the operators that ONNX Runtime GenAI's model builder picks for a CPU."""

from pathlib import Path
from typing import Any

import onnx
import onnx.parser
import torch
from onnx import numpy_helper

from bench.zoo.inputs import Inputs
from bench.zoo.modules import build
from bench.zoo.recipes import Recipe

START = """
    axes = Constant<value_ints=[1]>()  one = Constant<value_int=1>()
    counts = ReduceSum<keepdims=0>(attention_mask, axes)  lasts = Sub(counts, axes)
    last = Cast<to=6>(lasts)
    shape = Shape(attention_mask)  length = Gather(shape, one)  total = Cast<to=6>(length)
    sum0 = Gather(words, input_ids)
    x0 = SimplifiedLayerNormalization<epsilon={epsilon}, axis=-1, stash_type=1>(sum0, gain0)"""

LAYER = """
    qkv{i} = MatMul(x{i}, w_qkv{i})
    context{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention
        <num_heads={heads}, kv_num_heads={groups}, scale={scale}, do_rotary=1>
        (qkv{i}, "", "", "past.{i}.key", "past.{i}.value", last, total, cos, sin)
    out{i} = MatMul(context{i}, w_out{i})
    y{i}, "", "", half{i} = {norm}(sum{i}, out{i}, mlp_gain{i})
    gate{i} = MatMul(y{i}, w_gate{i})  up{i} = MatMul(y{i}, w_up{i})
    open{i} = Sigmoid(gate{i})  silu{i} = Mul(gate{i}, open{i})  gated{i} = Mul(silu{i}, up{i})
    down{i} = MatMul(gated{i}, w_down{i})
    x{next}, "", "", sum{next} = {norm}(half{i}, down{i}, gain{next})"""


def _weights(model: Any) -> dict[str, torch.Tensor]:  # noqa: ANN401
    body, positions = model.model, torch.arange(model.config.max_position_embeddings)
    cos, sin = (t[0].chunk(2, -1)[0] for t in body.rotary_emb(torch.zeros(1), positions[None]))
    weights = {"words": body.embed_tokens.weight, "cos": cos, "sin": sin}
    for i, layer in enumerate(body.layers):
        own, mlp = layer.self_attn, layer.mlp
        weights |= {
            f"gain{i}": layer.input_layernorm.weight,
            f"w_qkv{i}": torch.cat([own.q_proj.weight, own.k_proj.weight, own.v_proj.weight]).T,
            f"w_out{i}": own.o_proj.weight.T,
            f"mlp_gain{i}": layer.post_attention_layernorm.weight,
            f"w_gate{i}": mlp.gate_proj.weight.T,
            f"w_up{i}": mlp.up_proj.weight.T,
            f"w_down{i}": mlp.down_proj.weight.T,
        }
    return weights | {f"gain{len(body.layers)}": body.norm.weight, "w_head": model.lm_head.weight.T}


def export(recipe: Recipe, sample: Inputs, path: Path) -> None:
    """Write the model with the symbolic sizes `batch`, `sequence`, `past` and `total`."""
    llama: Any = build(recipe).model
    config, past = llama.config, [name for name in sample if name.startswith("past")]
    _, groups, _, width = sample[past[0]].shape
    epsilon, layers = f"{config.rms_norm_eps:.9f}", config.num_hidden_layers
    norm = f"com.microsoft.SkipSimplifiedLayerNormalization<epsilon={epsilon}>"
    settings = {"heads": config.num_attention_heads, "groups": groups, "scale": width**-0.5}
    body = "".join(LAYER.format(i=i, next=i + 1, norm=norm, **settings) for i in range(layers))
    caches = "".join(f', float[batch, {groups}, past, {width}] "{name}"' for name in past)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        step (int64[batch, sequence] input_ids, int64[batch, total] attention_mask {caches})
        => (float[batch, sequence, {config.vocab_size}] logits
            {caches.replace(" past,", " total,").replace("past", "present")})
        {{ {START.format(epsilon=epsilon)} {body} logits = MatMul(x{layers}, w_head) }}"""
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(weight.detach().numpy(), name)
        for name, weight in _weights(llama).items()
    )
    onnx.save(model, path)
