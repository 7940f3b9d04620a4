"""Replaying a CUDA graph changes nothing that a caller can see."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional

from fuseplan._torch import replay
from fuseplan._torch.backend import backend
from fuseplan._torch.devices import device_at
from torch_support import assert_matches, assert_same_as_eager


@pytest.fixture
def captures(monkeypatch):
    """How often each graph that was captured has been replayed."""
    counts = []

    class Counted(replay.Capture):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.number = len(counts)
            counts.append(0)

        def __call__(self, inputs):
            counts[self.number] += 1
            return super().__call__(inputs)

    monkeypatch.setattr(replay, "Capture", Counted)
    return counts


def layers(device, dropout=0.0):
    blocks = [
        (nn.Linear(16, 16), nn.GELU(), nn.Dropout(dropout), nn.LayerNorm(16)) for _ in range(4)
    ]
    return nn.Sequential(*(layer for block in blocks for layer in block)).to(device)


@torch.no_grad()
def test_results_outlive_later_calls(gpu, compiler, captures):
    model, inputs = layers(gpu), [torch.randn(4, 16, device=gpu) for _ in range(5)]
    compiled = compiler(model)
    assert_matches([compiled(x) for x in inputs], [model(x) for x in inputs])
    assert captures == [4]


@torch.no_grad()
def test_weights_are_read_where_they_lie(gpu, compiler, captures):
    model, x = layers(gpu), torch.randn(4, 16, device=gpu)
    compiled, kept = compiler(model), []
    for call in range(9):
        if call == 3:
            model[0].weight.mul_(2)
            x.add_(1)
        if call in {5, 7}:
            kept.append(model[3].bias.data)
            model[3].bias.data = torch.randn(16, device=gpu)
        assert_matches(compiled(x), model(x))
    assert captures == [4, 4]


@torch.no_grad()
def test_only_sizes_that_recur_are_captured(gpu, compiler, captures):
    model = layers(gpu)
    compiled = compiler(model, dynamic=True)
    inputs = [torch.randn(rows, 16, device=gpu) for rows in (2, 3, 4, 5, 3, 6, 3, 5)]
    assert_matches([compiled(x) for x in inputs], [model(x) for x in inputs])
    assert captures == [2, 1]


def test_training_follows_eager_with_its_random_numbers(gpu, compiler, captures):
    runs, model = [], layers(gpu, 0.25)
    for own in (copy.deepcopy(model), model):
        forward, optimiser = (
            own if runs else compiler(own, replay=True),
            torch.optim.SGD(own.parameters(), 0.01),
        )
        torch.manual_seed(3)
        inputs = [torch.randn(8, 16, device=gpu) for _ in range(8)]
        for first, second in zip(inputs[::2], inputs[1::2], strict=True):
            optimiser.zero_grad()
            # The second forward pass must not overwrite what the first has saved.
            (forward(first) * forward(second).tanh()).sum().backward()
            optimiser.step()
        runs.append([*own.parameters(), torch.rand(3, device=gpu)])
    assert_matches(*runs)
    assert sum(captures) == 14


def test_outputs_share_storage_as_they_did(gpu, compiler, captures):
    def function(x, y):
        z = x.tanh() * y + 1
        return z, z[1:].t(), x, y[0], z.sum(0) * 2

    compiled = compiler(function, replay=True)
    for _ in range(4):
        x, y = torch.randn(6, 9, device=gpu)[1:], torch.randn(1, 9, device=gpu).expand(5, 9)
        assert_same_as_eager(compiled, function, x, y)
    assert sum(captures) == 3


@pytest.mark.parametrize(
    "step",
    [lambda x: x * torch.linalg.det(x @ x.t()), lambda x: x[x[:, 0] > -9].sum(0) + x],
    ids=["unknown operator", "size from data"],
)
def test_what_may_wait_for_the_gpu_is_not_captured(step, gpu, compiler, captures):
    def function(x):
        return step(x.tanh() + 1).sigmoid() * 2

    compiled = compiler(function, replay=True)
    for _ in range(3):
        assert_same_as_eager(compiled, function, torch.randn(3, 8, device=gpu))
    assert compiler.fusions()
    assert not captures


@torch.no_grad()
@pytest.mark.parametrize(
    ("how", "replays"),
    [
        ({}, False),
        ({"mode": "reduce-overhead"}, True),
        ({"mode": "max-autotune"}, True),
        ({"mode": "max-autotune-no-cudagraphs"}, False),
    ],
)
def test_two_kernels_are_replayed_only_if_asked(how, replays, gpu, captures):
    def function(x):
        return functional.gelu(x @ x + 1) * 2

    compiled, x = torch.compile(function, backend=backend, **how), torch.randn(8, 8, device=gpu)
    assert_matches([compiled(x) for _ in range(3)], [function(x)] * 3)
    assert bool(captures) == replays


@torch.no_grad()
def test_graphs_keep_within_their_share_of_memory(gpu, compiler, captures, monkeypatch):
    monkeypatch.setattr(replay, "_SHARE_OF_MEMORY", 1 << 40)
    model, x = layers(gpu), torch.randn(4, 16, device=gpu)
    compiled = compiler(model, replay=True)
    assert_matches([compiled(x) for _ in range(3)], [model(x)] * 3)
    assert not captures


@torch.no_grad()
def test_a_caller_that_captures_gets_plain_launches(gpu, compiler, captures):
    model, x = layers(gpu), torch.randn(4, 16, device=gpu)
    compiled = compiler(model)
    compiled(x)
    # A mode of the emulator's records the capture, and Dynamo would take that for a change.
    with torch.compiler.set_stance(skip_guard_eval_unsafe=True):
        run, result = device_at(x.device).capture(lambda: compiled(x))
    x.mul_(2)
    run()
    assert_matches(result, model(x))
    assert not captures


@torch.no_grad()
def test_weights_that_all_move_once_are_then_replayed_again(gpu, compiler, captures):
    model, x = layers(gpu), torch.randn(4, 16, device=gpu)
    compiled, old = compiler(model), [p.data for p in model.parameters()]
    for call in range(14):
        for weight, data in zip(model.parameters(), old if call == 2 else (), strict=False):
            weight.data = data * 2
        assert_matches(compiled(x), model(x))
    assert len(captures) == 2


@torch.no_grad()
def test_a_thread_captures_only_after_a_plain_call(gpu, compiler, captures):
    model, x = layers(gpu), torch.randn(4, 16, device=gpu)
    compiled = torch.no_grad()(compiler(model))
    compiled(x)
    with ThreadPoolExecutor(1) as thread:
        for expected in ([], [1]):
            assert_matches(thread.submit(compiled, x).result(), model(x))
            assert captures == expected
