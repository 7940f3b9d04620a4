"""Language models as they are deployed: one step of decoding, with the KV cache in and out."""

import ast
import hashlib
import importlib
import itertools
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import onnx

from bench.zoo import recipes
from bench.zoo.cache import cached, zoo_directory
from bench.zoo.catalog import Size, export_key
from bench.zoo.inputs import Inputs
from bench.zoo.merged import under_an_if

# int4 computes in f32, and int4-int8 asks for activations of 8 bits with accuracy_level 4.
Precision = Literal["f32", "int8", "int4", "int4-int8"]

_RECIPES = {"small": recipes.SMALL_DECODERS, "full": recipes.FULL_DECODERS}
# These have modules of their own names to export them, and only the precisions that are published.
_OTHERS: dict[str, tuple[Precision, ...]] = {"whisper": ("f32", "int8"), "genai": ("int4-int8",)}


@dataclass(frozen=True)
class Decoder:
    """One exported decoder. A merged one has the graph twice, as the branches of an If."""

    architecture: str
    precision: Precision
    size: Size
    merged: bool = False

    @property
    def name(self) -> str:
        """The file's stem, such as `llama-step-int4-merged`."""
        return f"{self.architecture}-step-{self.precision}" + "-merged" * self.merged

    @property
    def recipe(self) -> recipes.Recipe:
        """The model's class and configuration."""
        return _RECIPES[self.size][self.architecture]

    @property
    def _exporter(self) -> str:
        return self.architecture if self.architecture in _OTHERS else "steps"

    def path(self) -> Path:
        """Return the model's file, making it if it is missing or out of date."""
        sources = [Path(__file__).with_stem(name) for name in sorted({"steps", self._exporter})]
        code = "".join(ast.dump(ast.parse(source.read_text())) for source in sources)
        key = export_key(self.recipe) + code + version("onnxruntime")
        target = zoo_directory() / self.size / f"{self.name}.onnx"
        return cached(target, hashlib.sha256(key.encode()).hexdigest(), self._make)

    def inputs(self, batch: int = 1, sequence: int = 1, past: int = 127, seed: int = 0) -> Inputs:
        """Return seeded inputs, by name: `sequence` new tokens after `past` cached ones."""
        config, rng = self.recipe.config, np.random.default_rng(seed)
        inputs: Inputs = {"input_ids": rng.integers(config["vocab_size"], size=(batch, sequence))}
        lengths = {"past": past}
        if self.architecture == "whisper":
            layers, groups = config["decoder_layers"], config["decoder_attention_heads"]
            width, lengths["audio"] = config["d_model"] // groups, config["max_source_positions"]
        else:
            layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
            groups, width = config.get("num_key_value_heads", heads), config["hidden_size"] // heads
            inputs["attention_mask"] = np.ones((batch, past + sequence), np.int64)
        if self.architecture not in _OTHERS:
            inputs["position_ids"] = np.tile(np.arange(past, past + sequence), (batch, 1))
        for cache, layer, part in itertools.product(lengths, range(layers), ("key", "value")):
            shape = batch, groups, lengths[cache], width
            inputs[f"{cache}.{layer}.{part}"] = rng.standard_normal(shape, np.float32)
        return inputs | ({"first": np.array([past == 0])} if self.merged else {})

    def _make(self, target: Path) -> None:
        if self.merged:
            alone = Decoder(self.architecture, self.precision, self.size)
            onnx.save(under_an_if(onnx.load(alone.path())), target)
            return

        from bench.zoo import steps

        if self.precision == "f32":
            exporter = importlib.import_module(f"bench.zoo.{self._exporter}")
            exporter.export(self.recipe, self.inputs(batch=3, sequence=7, past=5), target)
        else:
            source = Decoder(self.architecture, "f32", self.size).path()
            steps.quantise(source, self.precision, target)


def decoders(size: Size = "small") -> list[Decoder]:
    """Return every decoder of one size."""
    return [
        Decoder(architecture, precision, size, merged)
        for architecture in _RECIPES[size]
        for precision in _OTHERS.get(architecture, get_args(Precision))
        for merged in (False, True)
        if not (merged and architecture in _OTHERS)
    ]
