"""One step of decoding with a language model, which leaves its KV cache as long as it was."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

PAST, CAPACITY = 127, 256


def step_of(model: Any, forward: Callable[..., Any], kind: str) -> Callable[[], Tensor]:  # noqa: ANN401
    """Read a prompt in eager PyTorch, and return a run of `forward` on the token after it."""
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(model.config.vocab_size, (1, PAST + 1), generator=generator)
    cache: Any = (
        transformers.StaticCache(model.config, max_cache_len=CAPACITY)
        if kind == "static"
        else transformers.DynamicCache()
    )
    model(tokens[:, :PAST], cache=cache, use_cache=True, logits_to_keep=1)
    before = [(layer.keys, layer.values) for layer in cache.layers]
    if kind == "dynamic":
        # As from a second token on, when the length has been seen to change.
        for pair in before:
            for part in pair:
                torch._dynamo.mark_dynamic(part, 2)  # noqa: SLF001
    last, position = tokens[:, PAST:].clone(), torch.tensor([[PAST]])

    def step() -> Tensor:
        for layer, pair in zip(cache.layers, before, strict=True):
            if kind == "static":
                layer.cumulative_length.fill_(PAST)
            else:
                layer.keys, layer.values = pair
        logits: Tensor = forward(last, position_ids=position, cache=cache, use_cache=True).logits
        return logits

    return step
