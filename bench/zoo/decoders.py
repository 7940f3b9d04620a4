"""Language models as they are deployed: one step of decoding, with the KV cache in and out."""

import ast
import hashlib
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

    def path(self) -> Path:
        """Return the model's file, making it if it is missing or out of date."""
        code = ast.dump(ast.parse(Path(__file__).with_name("steps.py").read_text()))
        key = export_key(self.recipe) + code + version("onnxruntime")
        target = zoo_directory() / self.size / f"{self.name}.onnx"
        return cached(target, hashlib.sha256(key.encode()).hexdigest(), self._make)

    def inputs(self, batch: int = 1, sequence: int = 1, past: int = 127, seed: int = 0) -> Inputs:
        """Return seeded inputs, by name: `sequence` new tokens after `past` cached ones."""
        config, rng = self.recipe.config, np.random.default_rng(seed)
        heads = config["num_attention_heads"]
        cache = (
            batch,
            config.get("num_key_value_heads", heads),
            past,
            config["hidden_size"] // heads,
        )
        inputs: Inputs = {
            "input_ids": rng.integers(config["vocab_size"], size=(batch, sequence)),
            "attention_mask": np.ones((batch, past + sequence), np.int64),
            "position_ids": np.tile(np.arange(past, past + sequence), (batch, 1)),
        }
        for layer in range(config["num_hidden_layers"]):
            for part in ("key", "value"):
                inputs[f"past.{layer}.{part}"] = rng.standard_normal(cache, np.float32)
        return inputs | ({"first": np.array([past == 0])} if self.merged else {})

    def _make(self, target: Path) -> None:
        if self.merged:
            alone = Decoder(self.architecture, self.precision, self.size)
            onnx.save(under_an_if(onnx.load(alone.path())), target)
            return

        from bench.zoo import steps

        if self.precision == "f32":
            steps.export(self.recipe, self.inputs(batch=3, sequence=7, past=5), target)
        else:
            source = Decoder(self.architecture, "f32", self.size).path()
            steps.quantise(source, self.precision, target)


def decoders(size: Size = "small") -> list[Decoder]:
    """Return every decoder of one size."""
    return [
        Decoder(architecture, precision, size, merged)
        for architecture in _RECIPES[size]
        for precision in get_args(Precision)
        for merged in (False, True)
    ]
