"""Writes Whisper's decoder as it runs from its second token on, when the audio is in a cache."""

from pathlib import Path

import transformers
from torch import Tensor, nn

from bench.zoo.inputs import Inputs
from bench.zoo.modules import build
from bench.zoo.recipes import Recipe
from bench.zoo.steps import cache_of, trace


class Step(nn.Module):
    """Tokens, their past and the audio's keys and values in; logits and the present out."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.model = build(recipe).model

    def forward(self, ids: Tensor, *parts: Tensor) -> list[Tensor]:
        """Run the model on the inputs that `Decoder.inputs` gives, in their order."""
        own, audio = cache_of(parts[: len(parts) // 2]), cache_of(parts[len(parts) // 2 :])
        cache = transformers.EncoderDecoderCache(own, audio)
        # Without the encoder's result, which it does not read, a layer would skip the audio.
        logits = self.model(ids, encoder_outputs=(parts[-1],), cache=cache, use_cache=True).logits
        return [logits, *(part for layer in own.layers for part in (layer.keys, layer.values))]


def export(recipe: Recipe, sample: Inputs, path: Path) -> None:
    """Write the model with the symbolic sizes `batch`, `sequence`, `past`, `total` and `frames`."""
    present = [name.replace("past", "present") for name in sample if name.startswith("past")]
    lengths = {"past": "past", "present": "total", "audio": "frames"}
    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "logits")}
    for name in [*sample][1:] + present:
        axes[name] = {0: "batch", 2: lengths[name.split(".")[0]]}
    trace(Step(recipe), sample, present, axes, path)
