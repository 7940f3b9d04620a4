"""Against f64, a kernel errs about as much as eager does, at any length and magnitude."""

import pytest
import torch
from torch.nn import functional

EPSILON = torch.finfo(torch.float32).eps


def assert_as_exact_as_eager(compiled, function, *inputs):
    """The largest error may be 4 times eager's, or 8 units in the last place of the result."""
    exact = function(*(each.double() for each in inputs))
    own, eagers = ((each(*inputs) - exact).abs().max() for each in (compiled, function))
    assert own <= max(4 * eagers, 8 * EPSILON * exact.abs().max())


@pytest.mark.parametrize("dynamic", [False, True])
def test_long_sums_do_not_drift(dynamic, compiler):
    def function(a, b):
        return torch.stack([(a[:, None] * b).mean(), (a[:, None] * b[:5]).mean()])

    compiled = compiler(function, dynamic=dynamic)
    for a, b in (torch.rand(2, 3000), torch.tensor([[0.3], [0.7]]).repeat(1, 3000)):
        assert_as_exact_as_eager(compiled, function, a, b)
    assert "mean" in compiler.fused_nodes()


def test_sums_of_any_length(compiler):
    def function(x):
        return (x * x).sum(-1)

    compiled = compiler(function, dynamic=True)
    for length in (17, 255, 1023, 1024, 1025, 2049, 100_003, 4_000_000):
        assert_as_exact_as_eager(compiled, function, torch.full((2, length), 0.3))
    assert "sum" in compiler.fused_nodes()


def test_a_long_softmax_and_a_deep_product(compiler):
    def attend(scores, values):
        return (scores * 2).softmax(-1) @ values

    scores = torch.full((24, 8000), 0.3)
    scores[:, 0] = 1
    assert_as_exact_as_eager(compiler(attend), attend, scores, torch.full((8000, 32), 0.7))
    assert {"mm", "_softmax"} <= set(compiler.fused_nodes().split())


@pytest.mark.parametrize("width", [7, 768, 5000])
def test_a_row_of_equal_numbers_has_no_deviation(width, compiler):
    def function(x):
        return functional.layer_norm(x + 1, (width,), eps=1e-12), (x * 2).std(-1)

    rows = (torch.randn(64) * torch.logspace(-3, 18, 64))[:, None].repeat(1, width)
    for result in compiler(function)(rows):
        assert not result.any()
    assert {"native_layer_norm", "std"} <= set(compiler.fused_nodes().split())


def test_a_norm_far_from_zero(compiler):
    def function(x):
        return functional.layer_norm(x * 2, (768,))

    assert_as_exact_as_eager(compiler(function), function, torch.randn(16, 768) + 1e4)


def test_variance_at_any_magnitude(compiler):
    def function(x):
        y = x * 2
        return y.std(-1), y.var(-1, correction=0), *torch.var_mean(y, -1, keepdim=True)

    scales = torch.logspace(-40, 37, 78)[:, None]
    compiled = compiler(function)
    for x in (torch.randn(78, 100) * scales, (1 + 1e-6 * torch.randn(78, 100)) * scales):
        torch.testing.assert_close(compiled(x), function(x), rtol=2 * EPSILON, atol=2e-45)
    assert {"std", "var", "var_mean"} <= set(compiler.fused_nodes().split())


def test_subnormal_results_are_kept(compiler):
    def function(logits, x):
        return (logits * 2).softmax(-1), torch.sigmoid(x * 2), torch.exp(x * 2)

    logits = torch.linspace(-40, -54, 128).view(8, 16)
    logits[:, 0] = 0
    inputs = logits, torch.linspace(-43, -53, 512)
    found = compiler(function)(*inputs)
    torch.testing.assert_close(found, function(*inputs), rtol=8 * EPSILON, atol=3e-45)
    assert {"_softmax", "sigmoid", "exp"} <= set(compiler.fused_nodes().split())


def test_elu_keeps_the_digits_of_small_numbers(compiler):
    def function(x):
        return functional.elu(x * 2)

    x = -torch.logspace(-9, 1, 512)
    torch.testing.assert_close(
        compiler(function)(x), function(x.double()).float(), rtol=4 * EPSILON, atol=0
    )
    assert "elu" in compiler.fused_nodes()
