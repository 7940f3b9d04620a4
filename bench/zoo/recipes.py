"""Each architecture's configuration, at the size users run and at a size for tests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bench.zoo.inputs import Inputs, images, labelled_tokens, segmented_tokens, tokens


@dataclass(frozen=True)
class Recipe:
    """All that determines a model."""

    model_class: str
    config: Mapping[str, Any]
    output: str = "logits"
    # A text model's inputs, from its vocabulary, batch, sequence and seed. None for images.
    text_inputs: Callable[[int, int, int, int], Inputs] | None = None

    def inputs(self, batch: int, sequence: int, seed: int) -> Inputs:
        """Return seeded inputs, by name. An image model has no use for `sequence`."""
        if self.text_inputs:
            return self.text_inputs(self.config["vocab_size"], batch, sequence, seed)
        return images(self.config["image_size"], batch, seed)

    def resized(self, **config: object) -> "Recipe":
        """Return the same architecture with some settings changed."""
        return replace(self, config={**self.config, **config})


def encoder(layers: int, width: int, heads: int, inner: int) -> dict[str, int]:
    """Return a transformer's sizes, as most configurations name them."""
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "num_attention_heads": heads,
        "intermediate_size": inner,
    }


_GPT2 = Recipe(
    "GPT2LMHeadModel",
    {"vocab_size": 50257, "n_layer": 12, "n_embd": 768, "n_head": 12, "use_cache": False},
    text_inputs=tokens,
)
IMAGENET = {"image_size": 224, "num_labels": 1000}

FULL = {
    "minilm": Recipe(
        "BertModel",
        {"vocab_size": 30522, **encoder(6, 384, 12, 1536)},
        output="last_hidden_state",
        text_inputs=segmented_tokens,
    ),
    "gpt2": _GPT2,
    "gpt2-loss": replace(_GPT2, output="loss", text_inputs=labelled_tokens),
    # The shape of SmolLM2-135M.
    "llama": Recipe(
        "LlamaForCausalLM",
        {
            "vocab_size": 49152,
            **encoder(30, 576, 9, 1536),
            "num_key_value_heads": 3,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "rope_parameters": {"rope_type": "default", "rope_theta": 100000.0},
            "tie_word_embeddings": True,
            "use_cache": False,
        },
        text_inputs=tokens,
    ),
    "vit": Recipe(
        "ViTForImageClassification", {**IMAGENET, **encoder(12, 192, 3, 768), "patch_size": 16}
    ),
    "convnext": Recipe(
        "ConvNextForImageClassification",
        {**IMAGENET, "num_stages": 4, "depths": [3, 3, 9, 3], "hidden_sizes": [96, 192, 384, 768]},
    ),
    "resnet50": Recipe(
        "ResNetForImageClassification",
        {**IMAGENET, "depths": [3, 4, 6, 3], "hidden_sizes": [256, 512, 1024, 2048]},
    ),
    "mobilenetv3": Recipe("MobileNetV3", IMAGENET),
    "efficientnet": Recipe(
        "EfficientNetForImageClassification",
        {**IMAGENET, "width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280},
    ),
}

# Within a model the sizes differ from one another, so that a mixed-up axis shows.
_SMALL_GPT2 = {
    "vocab_size": 211,
    "n_layer": 2,
    "n_embd": 48,
    "n_head": 4,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
_THUMBNAILS = {"image_size": 32, "num_labels": 10}
_SMALL_SETTINGS: dict[str, Mapping[str, object]] = {
    "minilm": {"vocab_size": 211, **encoder(3, 48, 4, 192)},
    "gpt2": _SMALL_GPT2,
    "gpt2-loss": _SMALL_GPT2,
    "llama": {"vocab_size": 211, **encoder(2, 96, 6, 160), "num_key_value_heads": 2},
    "vit": {**_THUMBNAILS, **encoder(2, 48, 4, 192), "patch_size": 8},
    "convnext": {**_THUMBNAILS, "num_stages": 2, "depths": [1, 2], "hidden_sizes": [24, 48]},
    "resnet50": {**_THUMBNAILS, "embedding_size": 16, "depths": [2, 1], "hidden_sizes": [64, 128]},
    "mobilenetv3": {
        **_THUMBNAILS,
        # Channels in, kernel, channels inside, channels out, squeeze-excite, activation, stride.
        "blocks": [
            (16, 3, 16, 16, False, "RE", 1),
            (16, 5, 72, 24, True, "RE", 2),
            (24, 3, 96, 24, True, "HS", 1),
        ],
    },
}
SMALL = {name: FULL[name].resized(**settings) for name, settings in _SMALL_SETTINGS.items()}


def _whisper(layers: int, width: int, heads: int, inner: int, **config: int) -> Recipe:
    sizes = {"d_model": width, "decoder_attention_heads": heads, "decoder_ffn_dim": inner}
    special = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    settings = {"decoder_layers": layers, "decoder_start_token_id": 0, **sizes, **special, **config}
    return Recipe("WhisperForCausalLM", settings, text_inputs=tokens)


# The Llama has grouped heads and a gate. The NeoX, of the shape of Pythia-160M, has biases, packs
# Q, K and V, and rotates only part of each head. The Whisper has the shape of whisper-base.
FULL_DECODERS = {
    "llama": FULL["llama"],
    "neox": Recipe(
        "GPTNeoXForCausalLM",
        {"vocab_size": 50304, **encoder(12, 768, 12, 3072), "use_cache": False},
        text_inputs=tokens,
    ),
    "whisper": _whisper(6, 512, 8, 2048, vocab_size=51865, max_source_positions=1500),
    "genai": FULL["llama"],
}
SMALL_DECODERS = {
    "llama": SMALL["llama"],
    "neox": FULL_DECODERS["neox"].resized(vocab_size=211, **encoder(2, 64, 4, 160)),
    "whisper": _whisper(2, 64, 4, 160, vocab_size=211, max_source_positions=50),
    "genai": SMALL["llama"],
}

EXAMPLE = FULL["minilm"].resized(vocab_size=128, **encoder(4, 48, 4, 192))
