"""Writes a decoder's files: exported, quantised by ONNX Runtime's tools, and merged."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn

from bench.zoo.inputs import Inputs
from bench.zoo.modules import build
from bench.zoo.recipes import Recipe

OPSET = 18


def cache_of(parts: tuple[Tensor, ...]) -> transformers.DynamicCache:
    """Return a cache of these tensors: each layer's keys, then its values."""
    cache = transformers.DynamicCache()
    for layer in range(len(parts) // 2):
        cache.update(parts[2 * layer], parts[2 * layer + 1], layer)
    return cache


class Step(nn.Module):
    """Tokens and each layer's past keys and values in; logits and the present ones out."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model = build(recipe).model

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> list[Tensor]:
        """Run the model on the inputs that `Decoder.inputs` gives, in their order."""
        cache = cache_of(past)
        named = {"attention_mask": mask, "position_ids": positions, "past_key_values": cache}
        logits = self.model(ids, **named).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def trace(
    step: nn.Module, sample: Inputs, present: list[str], axes: dict[str, dict[int, str]], path: Path
) -> None:
    """Write a step whose outputs are the logits and the `present`, with those symbolic axes."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            step.eval(),
            tuple(map(torch.from_numpy, sample.values())),
            path,
            input_names=[*sample],
            output_names=["logits", *present],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )


def export(recipe: Recipe, sample: Inputs, path: Path) -> None:
    """Write the model with the symbolic sizes `batch`, `sequence`, `past` and `total`."""
    tokens = {0: "batch", 1: "sequence"}
    past = [name for name in sample if name.startswith("past")]
    present = [name.replace("past", "present") for name in past]
    axes = dict.fromkeys(["input_ids", "position_ids", "logits"], tokens)
    axes["attention_mask"] = {0: "batch", 1: "total"}
    axes |= {name: {0: "batch", 2: "past"} for name in past}
    axes |= {name: {0: "batch", 2: "total"} for name in present}
    trace(Step(recipe), sample, present, axes, path)


def quantise(source: Path, precision: str, path: Path) -> None:
    """Write the model with its matmuls' weights in 8 bits, or in blocks of 32 times 4 bits."""
    logging.disable(logging.WARNING)  # The tools log each node.
    try:
        if precision == "int8":
            quantize_dynamic(source, path, op_types_to_quantize=["MatMul"])
            return
        level = 4 if precision == "int4-int8" else None
        tool = MatMulNBitsQuantizer(
            onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=level
        )
        tool.process()
        onnx.save(tool.model.model, path)
    finally:
        logging.disable(logging.NOTSET)
