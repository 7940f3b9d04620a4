"""Writes a recipe's model through either of PyTorch's ONNX exporters."""

import warnings
from pathlib import Path
from typing import Any

import torch

from bench.zoo.modules import build
from bench.zoo.recipes import Recipe

# Before LayerNormalization (17) and Gelu (20), so both are spelled out as in most published files.
TORCHSCRIPT_OPSET = 14


def export(recipe: Recipe, exporter: str, path: Path) -> None:
    """Write the model as one file, with the symbolic sizes `batch` and, for text, `sequence`."""
    model = build(recipe)
    # Tracing takes a size of 1, or two equal sizes, for a rule.
    arguments = model.arguments(recipe.inputs(batch=3, sequence=7, seed=0))
    axes = {0: "batch", 1: "sequence"} if recipe.text_inputs else {0: "batch"}
    options: dict[str, Any]
    if exporter == "dynamo":
        shapes = (tuple(axes for _ in arguments),)
        options = {"dynamo": True, "dynamic_shapes": shapes, "external_data": False}
    else:
        batched = model.input_names + ([] if recipe.output == "loss" else [recipe.output])
        named_axes = dict.fromkeys(batched, axes)
        options = {"dynamo": False, "dynamic_axes": named_axes, "opset_version": TORCHSCRIPT_OPSET}
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of every Python branch; the tests run each export at other sizes.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            arguments,
            path,
            input_names=model.input_names,
            output_names=[model.output_name],
            verbose=False,
            **options,
        )
