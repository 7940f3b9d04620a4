"""The zoo's architectures through torch.compile."""

import copy

import pytest
import torch

from bench import zoo
from bench.zoo import recipes
from torch_support import assert_matches

pytestmark = pytest.mark.zoo


def load(architecture):
    entry = zoo.entry(f"{architecture}-dynamo")
    module = entry.module()
    return module, lambda *sizes, **seed: module.arguments(entry.inputs(*sizes, **seed))


@pytest.mark.parametrize("architecture", sorted(recipes.SMALL.keys() - {"gpt2-loss"}))
def test_one_compilation_serves_every_size(architecture, compiler):
    module, inputs = load(architecture)
    compiled = compiler(module, dynamic=True)
    with torch.no_grad():
        for stance, sizes in (("default", (5, 17)), ("fail_on_recompile", (2, 41))):
            with torch.compiler.set_stance(stance):
                assert_matches(compiled(*inputs(*sizes)), module(*inputs(*sizes)))
    assert "matmul" in compiler.kinds()
    if recipes.SMALL[architecture].text_inputs:
        assert "flash_attn" in compiler.kinds()


@pytest.mark.parametrize(
    ("architecture", "backward_kinds"),
    [("gpt2-loss", {"layer_norm_backward"}), ("resnet50", {"generic"})],
)
def test_training_follows_eager(architecture, backward_kinds, compiler):
    module, inputs = load(architecture)
    runs = []
    for model in (copy.deepcopy(module).train(), module.train()):
        forward = model if runs else compiler(model)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
        losses, first_gradients = [], None
        torch.manual_seed(2)
        for step in range(20):
            optimiser.zero_grad()
            loss = forward(*inputs(4, 16, seed=step % 2))
            if loss.dim():
                loss = torch.nn.functional.cross_entropy(loss, torch.arange(4))
            loss.backward()
            first_gradients = first_gradients or [p.grad.clone() for p in model.parameters()]
            optimiser.step()
            losses.append(loss.detach())
        runs.append((torch.stack(losses), first_gradients))
    (losses, gradients), (eager_losses, eager_gradients) = runs
    assert_matches(gradients, eager_gradients)
    torch.testing.assert_close(losses, eager_losses, rtol=2e-3, atol=0)
    assert losses[-2] < losses[0]
    assert backward_kinds <= compiler.kinds("*.backward") | compiler.outgrown("*.backward")
