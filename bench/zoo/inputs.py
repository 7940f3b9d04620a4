"""Seeded model inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]

IGNORED_LABEL = -100
PHONEME_COUNT = 130


def padding_mask(batch: int, sequence: int, seed: int) -> NDArray[np.int64]:
    """Return a mask whose rows take turns: padded on the left, on the right, and not at all.

    Left padding under a causal mask leaves queries with no key to attend to, which is where a
    fused attention is most likely to differ. The seed picks the turn of the first row.
    """
    rng = np.random.default_rng(seed)
    mask = np.ones((batch, sequence), np.int64)
    if sequence < 3:
        return mask
    for turn, row in enumerate(mask, start=seed):
        padding = rng.integers(1, (sequence - 1) // 2, endpoint=True)
        if turn % 3 == 0:
            row[:padding] = 0
        elif turn % 3 == 1:
            row[-padding:] = 0
    return mask


def tokens(vocabulary: int, batch: int, sequence: int, seed: int) -> Inputs:
    """Return a language model's inputs."""
    return {
        "input_ids": np.random.default_rng(seed).integers(vocabulary, size=(batch, sequence)),
        "attention_mask": padding_mask(batch, sequence, seed),
    }


def segmented_tokens(vocabulary: int, batch: int, sequence: int, seed: int) -> Inputs:
    """Return a BERT-like encoder's inputs."""
    segments = np.random.default_rng([seed, 1]).integers(2, size=(batch, sequence))
    return {**tokens(vocabulary, batch, sequence, seed), "token_type_ids": segments}


def labelled_tokens(vocabulary: int, batch: int, sequence: int, seed: int) -> Inputs:
    """Return a language model's inputs with labels that ignore predictions of or from padding."""
    inputs = tokens(vocabulary, batch, sequence, seed)
    counted = inputs["attention_mask"] == 1
    counted[:, 1:] &= inputs["attention_mask"][:, :-1] == 1
    return {**inputs, "labels": np.where(counted, inputs["input_ids"], IGNORED_LABEL)}


def images(side: int, batch: int, seed: int) -> Inputs:
    """Return an image classifier's inputs."""
    rng = np.random.default_rng(seed)
    return {"pixel_values": rng.standard_normal((batch, 3, side, side), np.float32)}


def phonemes(batch: int, sequence: int, seed: int) -> Inputs:
    """Return a Piper voice's inputs, with both noise scales at 0 so that runs repeat."""
    return {
        "input": np.random.default_rng(seed).integers(PHONEME_COUNT, size=(batch, sequence)),
        "input_lengths": np.full(batch, sequence, np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }
