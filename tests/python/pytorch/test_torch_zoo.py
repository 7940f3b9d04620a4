"""The zoo's architectures through torch.compile."""

import copy

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from bench import zoo
from bench.zoo import recipes
from torch_support import assert_matches

pytestmark = pytest.mark.zoo


def load(architecture):
    entry = zoo.entry(f"{architecture}-dynamo")
    module = entry.module()
    return module, lambda *sizes, **seed: module.arguments(entry.inputs(*sizes, **seed))


@pytest.mark.parametrize("architecture", recipes.SMALL)
def test_one_compilation_serves_every_size(architecture, tmp_path):
    module, inputs = load(architecture)
    counter = CompileCounterWithBackend("fuseplan")
    report = tmp_path / "plan.json"
    compiled = torch.compile(module, backend=counter, dynamic=True, options={"report": report})
    with torch.no_grad():
        for batch, sequence in ((5, 17), (2, 41)):
            given = inputs(batch, sequence)
            assert_matches(compiled(*given), module(*given))
    assert counter.frame_count == 1
    assert '"kind": "matmul"' in report.read_text()
    if recipes.SMALL[architecture].text_inputs:
        assert '"kind": "flash_attn"' in report.read_text()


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
    assert backward_kinds <= compiler.kinds("*.backward")
