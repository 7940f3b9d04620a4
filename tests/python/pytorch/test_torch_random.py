"""A seed gives eager's random numbers, in both passes."""

import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from torch_support import assert_same_as_eager


class NoisyGradient(torch.autograd.Function):
    @staticmethod
    def forward(_context, x):
        return x * 2

    @staticmethod
    def backward(_context, gradient):
        last, _unused, first = (torch.rand(gradient.shape) for _ in range(3))
        return (gradient + first) * torch.rand_like(gradient) + last


@pytest.mark.parametrize("trains", [False, True])
def test_random_ops_keep_their_turns(trains, compiler):
    def function(x):
        first = NoisyGradient.apply(x).tanh()
        dropped = functional.dropout(first, 0.5)
        torch.rand(3)
        functional.dropout(first, 1.0)
        functional.dropout(first, 0.5)
        equal_draws = torch.randn_like(x) * x + torch.randn_like(x)
        return first * torch.rand_like(x) + 1, dropped * 2 + torch.rand(x.shape), equal_draws

    assert_same_as_eager(compiler(function), function, torch.randn(8, 16, requires_grad=trains))
    assert compiler.fusions()


def test_a_backward_pass_that_starts_with_draws(compiler):
    def function(x):
        return NoisyGradient.apply(x.tanh() * torch.rand(16))

    assert_same_as_eager(compiler(function), function, torch.randn(8, 16, requires_grad=True))


@pytest.mark.parametrize("budget", [0.0, 0.1, 0.5])
def test_a_memory_budget_never_draws_again(budget, compiler):
    def function(x):
        y = functional.dropout(x * 2 + 1, 0.5).tanh()
        return (functional.dropout(y @ x.t(), 0.3) * torch.randn(8)).sigmoid()

    with torch._functorch.config.patch(activation_memory_budget=budget):  # noqa: SLF001
        assert_same_as_eager(compiler(function), function, torch.randn(8, 16, requires_grad=True))


@pytest.mark.parametrize("trains", [False, True])
def test_dropout_in_a_checkpoint(trains, compiler):
    def block(x):
        return functional.dropout(x * 2 + 1, 0.5).tanh() * x

    def function(x):
        return checkpoint(block, x, use_reentrant=False) * 3 + 1

    assert_same_as_eager(compiler(function), function, torch.randn(8, 16, requires_grad=trains))
    assert compiler.fusions()
