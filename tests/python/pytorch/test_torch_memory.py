"""A plan's peak memory is what a step takes, and a budget is kept."""

import json
import re

import pytest
import torch
from torch import nn

import fuseplan
from bench.torch.memory import peak_bytes
from emulation import emulating
from torch_support import assert_matches


def blocks():
    layers = [
        (nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64), nn.LayerNorm(64)) for _ in range(3)
    ]
    return nn.Sequential(*(layer for block in layers for layer in block))


def measure(model, x, **options):
    torch.compiler.reset()
    loss = torch.compile(lambda x: model(x).square().mean(), backend="fuseplan", options=options)
    model.zero_grad()
    loss(x).backward()
    model.zero_grad()
    return peak_bytes(lambda: loss(x).backward()), [p.grad for p in model.parameters()]


def test_a_step_takes_what_its_plans_say_and_keeps_to_a_budget(tmp_path):
    model, x = blocks(), torch.randn(2048, 64)
    usual, gradients = measure(model, x, report=tmp_path / "plan.json")
    planned = max(json.loads(p.read_text())["after"]["peak_bytes"] for p in tmp_path.glob("*.json"))
    assert planned == pytest.approx(usual, rel=0.1)

    with pytest.raises(Exception, match="no plan fits memory_budget=1000;") as caught:
        measure(model, x, memory_budget=1000)
    assert isinstance(caught.value.inner_exception, fuseplan.ArgumentError)
    least = int(re.search(r"needs is (\d+) bytes", str(caught.value))[1])
    assert least < 0.8 * usual
    tight, found = measure(model, x, memory_budget=least, report=tmp_path / "tight.txt")
    assert tight <= least
    assert_matches(found, gradients)
    report = " ".join((tmp_path / "tight.backward.txt").read_text().split())
    assert re.search(r"recomputes from the forward pass: [^.]*gelu ×\d", report)
    assert "recomputes from" not in (tmp_path / "tight.txt").read_text()


def test_a_kernels_workspace_counts(tmp_path):
    def function(x):
        return (x * 2).sum(0)

    x = torch.randn(3000, 33)
    with emulating():
        options = {"report": tmp_path / "plan.json", "replay": False}
        compiled = torch.compile(function, backend="fuseplan", options=options)
        compiled(x)
        measured = peak_bytes(lambda: compiled(x))
    assert measured > 10 * function(x).nbytes
    assert json.loads(options["report"].read_text())["after"]["peak_bytes"] == measured


@torch.no_grad()
def test_inference_that_cannot_fit_is_an_error():
    with pytest.raises(Exception, match="the least that one needs is 4096 bytes"):
        torch.compile(lambda x: x.exp() * 2, backend="fuseplan", options={"memory_budget": 4095})(
            torch.ones(1024)
        )
