"""A damaged model is planned and fused, or refused: it never crashes or hangs the tool.

FUSEPLAN_DAMAGE=0..10000 runs that many in place of the few that CI can afford.
"""

import os
import random
import re

import pytest

from forms import FORMS
from legality import all_cases
from support import REPOSITORY, run

FIRST, END = map(int, os.environ.get("FUSEPLAN_DAMAGE", "0..100").split(".."))
BATCH = 50
HANG_SECONDS = 60
ONNX_MODELS = [case.model().SerializeToString() for case in [*all_cases(), *FORMS]]
TEXT_MODELS = [path.read_bytes() for path in sorted(REPOSITORY.glob("tests/golden/*.fp"))]
EDGE_NUMBERS = (0, 1, -1, 2, 17, -17, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63))
COMMANDS = (
    ("plan", "--format", "json", "--candidates"),
    ("plan", "--format", "html", "--target", "h100"),
    ("cost", "--count", "onnx"),
    ("fuse", "--target", "ort"),
    ("fuse", "--target", "cpu"),
)


def change_a_byte(model, rng):
    at = rng.randrange(len(model))
    byte = rng.choice((0, 1, 0x7F, 0xFF, model[at] ^ 1, model[at] ^ 2, rng.randrange(256)))
    return model[:at] + bytes([byte]) + model[at + 1 :]


def change_a_word(model, rng):
    """The text still parses, so the fault reaches the passes behind the reader."""
    numbers = list(re.finditer(rb"-?\b\d+\b", model))
    names = list(re.finditer(rb"\b[a-z_]\w*", model))
    if rng.random() < 0.7:
        old, new = rng.choice(numbers), b"%d" % rng.choice(EDGE_NUMBERS)
    else:
        old, new = rng.choice(names), rng.choice(names)[0]
    return model[: old.start()] + new + model[old.end() :]


def damaged(rng):
    models, change = rng.choice(((ONNX_MODELS, change_a_byte), (TEXT_MODELS, change_a_word)))
    model = rng.choice(models)
    if rng.random() < 0.1:
        return model[: rng.randrange(len(model))]
    for _ in range(rng.choice((1, 1, 2, 3))):
        model = change(model, rng)
    return model


@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_a_damaged_model_is_taken_or_refused(tmp_path, first):
    for seed in range(first, min(first + BATCH, END)):
        rng = random.Random(seed)
        model, result = tmp_path / f"seed-{seed}", tmp_path / f"result-{seed}"
        model.write_bytes(damaged(rng))
        done = run(*rng.choice(COMMANDS), model, "-o", result, timeout=HANG_SECONDS)
        assert done.returncode in (0, 1), done.stderr
        assert result.exists() == (done.returncode == 0), model
        assert result.exists() or done.stderr.splitlines()[-1].startswith("fuseplan: "), model
