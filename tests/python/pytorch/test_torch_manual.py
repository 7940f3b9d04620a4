"""The examples run, on the manual's pages that use PyTorch."""

import copy

import pytest
import torch
import transformers

import fuseplan
from manual import README, Reader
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


@pytest.mark.zoo
def test_the_readme_works(tmp_path):
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    config = transformers.LlamaConfig(num_hidden_layers=1, initializer_range=0.2, **sizes)
    decoder, prompt = transformers.LlamaForCausalLM(config).eval(), torch.randint(50, (1, 5))
    reader, x = Reader(tmp_path), torch.randn(4, 128)
    reader.namespace |= {"model": Gate(), "decoder": copy.deepcopy(decoder), "prompt": prompt}
    reader.follow(README)

    torch.testing.assert_close(reader.namespace["model"](x), Gate()(x))
    assert reader.namespace["tokens"].equal(decoder.generate(prompt, max_new_tokens=4))


@pytest.mark.zoo
def test_the_tutorial_works(tmp_path):
    Reader(tmp_path).follow(REPOSITORY / "docs/tutorial.md")
    pages = {path.name for path in tmp_path.glob("*.html")}
    assert pages == {"tune.html", "step.html", "step.backward.html"}
