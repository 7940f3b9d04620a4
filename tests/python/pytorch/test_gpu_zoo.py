"""The zoo's architectures through the CUDA back end, forward and backward.

FUSEPLAN_WHOLE_GPU_ZOO=1 runs each in every dtype and under autocast, and not a choice.
"""

import copy
import itertools
import os

import pytest
import torch

from bench import zoo
from bench.zoo import recipes
from torch_support import assert_matches

pytestmark = pytest.mark.zoo
DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "autocast": torch.bfloat16,
}
CHOICE = [("llama", "bf16"), ("gpt2-loss", "autocast"), ("resnet50", "f32"), ("convnext", "f16")]
WHOLE = list(itertools.product(recipes.SMALL, DTYPES))


def flat(tensors):
    return torch.cat([each.double().flatten() for each in tensors])


@pytest.mark.parametrize(
    ("architecture", "precision"), WHOLE if os.environ.get("FUSEPLAN_WHOLE_GPU_ZOO") else CHOICE
)
def test_a_model_is_as_exact_as_eager(architecture, precision, gpu, compiler):
    entry = zoo.entry(f"{architecture}-dynamo")
    dtype, stored = DTYPES[precision], DTYPES["f32" if precision == "autocast" else precision]
    module = entry.module().to(gpu, stored)
    inputs = [x.to(gpu) for x in module.arguments(entry.inputs(3, 17))]

    def outcome(model, forward, own_dtype):
        given = [x.to(own_dtype) if x.is_floating_point() else x for x in inputs]
        is_mixed = precision == "autocast" and own_dtype == torch.float32
        with torch.autocast(gpu.type, dtype, is_mixed), torch.no_grad():
            model.eval()
            inferred = forward(*given)
        with torch.autocast(gpu.type, dtype, is_mixed):
            model.train()
            for layer in model.modules():  # What a seed draws depends on the dtype.
                if isinstance(layer, torch.nn.Dropout):
                    layer.p = 0
            trained = forward(*given)
        trained.float().cos().sum().backward()
        gradients = [p.grad for p in model.parameters() if p.grad is not None]
        return inferred, trained, flat(gradients), flat([inferred, *model.buffers()])

    ours, eager, exact = (copy.deepcopy(module) for _ in range(3))
    found = outcome(ours, compiler(ours), stored)
    expected, truth = outcome(eager, eager, stored), outcome(exact.double(), exact, torch.float64)
    assert_matches(found[0], expected[0], rounded_to=dtype)
    for own, theirs, right in zip(found, expected, truth, strict=True):
        least = torch.finfo(dtype).eps * right.norm()
        assert (own - right).norm() <= 3 * max((theirs - right).norm(), least)
    assert compiler.fusions("*.backward")
