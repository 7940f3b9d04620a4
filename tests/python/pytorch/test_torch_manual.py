"""The examples of docs/pytorch.md run."""

import torch

import fuseplan
from manual import Reader
from support import REPOSITORY


class Gate(torch.nn.Module):
    def forward(self, x):
        return x * x.tanh()


def test_the_examples_work(tmp_path, monkeypatch):
    module, x = Gate(), torch.randn(4, 128)
    reader = Reader(tmp_path)
    reader.namespace |= {"torch": torch, "fuseplan": fuseplan, "x": x}
    reader.namespace |= {"model": module, "module": module}
    reader.follow(REPOSITORY / "docs/pytorch.md")

    monkeypatch.chdir(tmp_path)
    with torch.no_grad():
        torch.testing.assert_close(reader.namespace["model"](x), module(x))
    assert (tmp_path / "plan.html").exists()
