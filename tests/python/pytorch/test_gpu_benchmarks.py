"""The benchmarks for a GPU count fairly, and run from end to end."""

import torch
from torch.nn import functional

from bench.gpu import speed
from bench.gpu.dry import dry_run
from bench.zoo import recipes
from test_gpu_schedules import tensors


def test_a_generated_product_counts_as_little_as_the_librarys():
    def function(x, weight, residual, queries, keys):
        attended = functional.scaled_dot_product_attention(queries, keys, keys)
        return (x @ weight.t()).tanh() + residual, attended

    shapes = [(1, 512), (256, 512), (1, 256), (1, 2, 1, 64), (1, 2, 40, 64)]
    with dry_run() as work:
        torch.compile(function, backend="fuseplan")(*tensors(shapes, torch.bfloat16, "cpu"))
    assert len(work.sources) == 2
    assert not work.kernels
    assert 256 * 2 <= work.bytes_moved < 512 * 256  # The residual, and no weight.


def test_a_decoder_is_timed_for_each_token(monkeypatch, tmp_path):
    recipe = recipes.SMALL["llama"].resized(num_hidden_layers=1)
    monkeypatch.setattr(speed, "PEERS", [lambda model: model] * 3)
    monkeypatch.setattr(speed, "interleave", lambda *_: [2.0, 8.0, 4.0, 3.0])
    with dry_run():
        row = speed.time_model(speed.Case(recipe, 1, 2, "decoding"), "cpu", 0, tmp_path)
    weights = sum(each.numel() for each in speed.build(recipe).parameters())
    assert row.speeds == [4, 2, 1.5]
    assert row.read_bytes_per_second == 2 * (weights + 2 * 2 * 2 * 16)  # A token in a second.
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]  # It compiled once.
