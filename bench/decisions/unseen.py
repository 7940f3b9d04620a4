"""Architectures that no target was fitted to, each at a size that its authors published."""

import functools
from collections.abc import Iterator
from pathlib import Path

from bench.zoo.cache import cached, zoo_directory
from bench.zoo.catalog import export_key
from bench.zoo.decoders import Decoder, Precision
from bench.zoo.inputs import Inputs, tokens
from bench.zoo.recipes import IMAGENET, Recipe, encoder

_STATES = "last_hidden_state"


def _text(model_class: str, output: str, vocabulary: int, **config: object) -> Recipe:
    return Recipe(model_class, {"vocab_size": vocabulary, **config}, output, tokens)


# A name ends in its exporter.
UNSEEN = {
    "deberta-v3-xsmall-torchscript": _text(
        "DebertaV2Model",
        _STATES,
        128100,
        **encoder(12, 384, 6, 1536),
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
    ),
    "electra-small-dynamo": _text("ElectraModel", _STATES, 30522, **encoder(12, 256, 4, 1024)),
    "mpnet-base-torchscript": _text("MPNetModel", _STATES, 30527, **encoder(12, 768, 12, 3072)),
    "opt-125m-torchscript": _text("OPTForCausalLM", "logits", 50272, use_cache=False),
    "gemma-3-270m-torchscript": _text(
        "Gemma3TextModel",
        _STATES,
        262144,
        **encoder(18, 640, 4, 2048),
        num_key_value_heads=1,
        use_cache=False,
    ),
    "dinov2-small-dynamo": Recipe(
        "Dinov2ForImageClassification", {**IMAGENET, **encoder(12, 384, 6, 1536)}
    ),
    "mobilevit-small-torchscript": Recipe(
        "MobileViTForImageClassification", {**IMAGENET, "image_size": 256}
    ),
    "mobilenetv1-dynamo": Recipe("MobileNetV1ForImageClassification", IMAGENET),
    "poolformer-s12-torchscript": Recipe("PoolFormerForImageClassification", IMAGENET),
    "levit-128s-torchscript": Recipe(
        "LevitForImageClassification",
        {**IMAGENET, "num_attention_heads": [4, 6, 8], "depths": [2, 3, 4]},
    ),
}
# One token of a decoder, after so many.
STEPS: list[tuple[Precision, int]] = [("int4-int8", 127), ("int8", 1023)]


def _export(name: str, target: Path) -> None:
    from bench.zoo.export import export

    export(UNSEEN[name], name.rpartition("-")[2], target)


def models() -> Iterator[tuple[str, Path, Inputs]]:
    """Yield each name, file and inputs. A file is exported if it is missing or out of date."""
    for name, recipe in UNSEEN.items():
        path = zoo_directory() / "unseen" / f"{name}.onnx"
        cached(path, export_key(recipe), functools.partial(_export, name))
        yield name, path, recipe.inputs(batch=1, sequence=128, seed=0)
    for precision, past in STEPS:
        step = Decoder("neox", precision, "full")
        yield f"{step.name}, after {past}", step.path(), step.inputs(past=past)
