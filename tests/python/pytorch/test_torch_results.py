"""The backend of torch.compile never changes a result."""

import math
import os
import random

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils import _pytree as pytree

import fuseplan
from torch_programs import function_of, inputs_for, random_program
from torch_states import IN_PLACE
from torch_support import assert_matches, assert_same_as_eager

SEEDS = range(*map(int, os.environ.get("FUSEPLAN_SEEDS", "0..3").split("..")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed, compiler):
    trains, is_dynamic = seed % 3 == 1, seed % 3 == 2
    sizes = [(5, 7), (4, 11)] if is_dynamic else [(3, 9)]
    samples = [inputs_for(seed, *each, trains) for each in sizes]
    source = random_program(seed, 20, *samples)
    print(source)
    program = function_of(source)
    compiled = compiler(program, dynamic=is_dynamic)
    for sample in samples:
        assert_same_as_eager(compiled, program, *sample)


class WithWeights(nn.Module):
    """Holds a program's real tensors as parameters, which Dynamo guards less than arguments."""

    def __init__(self, program, reals):
        super().__init__()
        self.program = program
        self.weights = nn.ParameterList(nn.Parameter(x.detach(), x.requires_grad) for x in reals)

    def forward(self, flags, counts):
        return self.program(*self.weights, flags, counts)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_as_their_tensors_change_state(seed, compiler):
    rng, (*reals, flags, counts) = random.Random(seed), inputs_for(seed, 3, 9, seed % 2 == 0)
    source = random_program(seed, 12, [*reals, flags, counts])
    print(source)
    model = WithWeights(function_of(source), reals)
    compiled = compiler(model)
    # A change of one tensor's dtype would make most programs fail in eager too.
    states = sorted(IN_PLACE.keys() - {"f64", "bf16"})
    for call in range(4):
        slope_state = rng.choice(states)
        print(f"call {call}, with gradients that are {slope_state}")
        assert_matches(
            *(_step(each, flags, counts, model, slope_state) for each in (compiled, model))
        )
        if call < 2:
            weight, state = rng.choice(model.weights), rng.choice(states)
            print(f"a weight is now {state}")
            weight.data = IN_PLACE[state](weight.detach())
        else:
            model.double()


def _step(function, flags, counts, model, slope_state):
    torch.manual_seed(1)
    outputs = pytree.tree_leaves(function(flags, counts))
    if not (results := [y for y in outputs if y.requires_grad]):
        return outputs
    slopes = [IN_PLACE[slope_state](torch.randn(y.shape)) for y in results]
    gradients = torch.autograd.grad(results, list(model.weights), slopes, materialize_grads=True)
    return outputs, [gradient.contiguous() for gradient in gradients]


@pytest.mark.parametrize("trains", [False, True])
def test_outputs_share_storage_as_they_did(trains, compiler):
    def function(x):
        y = (x * 2).tanh()
        return y, y.t(), y[1:], y.clone(), (x * 2).tanh(), x.view(-1)[3:], x.clone(), y.view(-1) + 1

    assert_same_as_eager(compiler(function), function, torch.randn(8, 16, requires_grad=trains))
    assert "tanh" in compiler.fused_nodes()


def test_mutation_and_reads_of_storage(compiler):
    def function(x, state):
        before = (state * 3).sigmoid()
        state.mul_(0.5).add_(x.relu())
        y = (x + state).tanh()
        y[:, 2] = 7
        past_its_end = (x * x + 1)[1:3].as_strided((4, 4), (16, 2))
        return before, y * 2, past_its_end - 1, (y * 3 + 1).view(torch.int32) > 0

    assert_same_as_eager(compiler(function), function, torch.randn(8, 16), torch.randn(8, 16))
    assert "sigmoid" in compiler.fused_nodes()


def test_other_dtypes_and_promotion(compiler):
    def function(half, double, small, whole, flags):
        x = double.float()
        return (
            functional.silu(half) * 2 + half,
            (double * 3 + 1).softmax(-1),
            (small + 200) * 2,
            (whole * 2**40 + 1, (whole + 1) / 2, whole // 3 + 1, (whole.int() * 2**30 + 5) > 0),
            (whole > 0.5) & ~flags,
            (flags + flags) * 2 + x,
            (x * 1e300 + 1, x * double[0, 0] - 1, torch.view_as_complex(x.view(-1, 2)) * 2 + 1),
        )

    size = 8, 16
    inputs = torch.randn(size).bfloat16(), torch.randn(size).double()
    wholes = torch.randint(256, size, dtype=torch.uint8), torch.randint(-9, 9, size)
    assert_same_as_eager(compiler(function), function, *inputs, *wholes, torch.rand(size) < 0.5)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_integer_division(dtype, compiler):
    def function(a, b):
        toward_zero = torch.div(a, b, rounding_mode="trunc")
        floors = a // b, a // 7, torch.div(a, -7, rounding_mode="floor")
        return [each + 1 for each in (toward_zero, *floors, a % b, a % -5, torch.fmod(a, b))]

    limits = torch.iinfo(dtype)
    b = torch.tensor([*range(-9, 0), *range(1, 9), limits.min, limits.max], dtype=dtype)
    a, compiled = torch.cat([b, b[:1] * 0])[:, None], compiler(function)
    overflows = (a == limits.min) & (b == -1)  # Eager traps on it.
    b = torch.where(overflows, 1, b)
    assert_same_as_eager(compiled, function, a, b)
    assert {"div", "remainder", "fmod"} <= set(compiler.fused_nodes().split())
    results = compiled(a, torch.where(overflows, -1, b))
    assert [results[i][overflows].item() - 1 for i in (0, 1, 4, 6)] == [limits.min] * 2 + [0] * 2
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(a, b - 8)


def test_snake_and_a_position_table_fuse(compiler):
    def function(x, alpha):
        steps = torch.arange(x.shape[-1]) // 2
        return x + (alpha * x).sin() ** 2 / alpha + (steps * alpha * 1e5).cos()

    assert_same_as_eager(compiler(function), function, torch.randn(5, 37), torch.rand(5, 1) + 1)
    assert {"sin", "cos"} <= set(compiler.fused_nodes().split())


def test_nan_and_infinity(compiler):
    def function(x):
        y = x * 1.0
        activations = torch.relu, torch.sigmoid, functional.hardswish, functional.softplus
        powers = [(y + 0) ** exponent for exponent in (0.5, -0.5, 3)]
        rows = (y + 1).softmax(-1), (y - 1).amax(-1), (y * 2).clamp(max=3)
        return [f(y - 0.5) for f in activations], powers, rows

    x = torch.randn(6, 16)
    x[0, 1], x[1, 2], x[2, 3], x[3] = math.nan, math.inf, -math.inf, -math.inf
    assert_same_as_eager(compiler(function), function, x)


def test_empty_tensors_and_sizes_from_data(compiler):
    def function(x, nothing):
        chosen = x[x[:, 0] > 0]
        return (chosen * 2 + 1).tanh(), (nothing + 1).relu().sum(0) + x, torch.cat([nothing, x]) * 2

    compiled = compiler(function)
    for x in (torch.randn(8, 16), -torch.rand(8, 16)):
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):  # noqa: SLF001
            assert_same_as_eager(compiled, function, x, torch.empty(0, 16))


def test_sizes_that_no_input_tensor_has(compiler):
    def function(x, n):
        steps = torch.arange(n).float()[:, None]
        return (steps * x[:, ::2] + n).tanh() / x.shape[1], torch.ones(n, n).tril() * 2 + 1

    compiled = compiler(function, dynamic=True)
    for n, width in ((20, 34), (33, 50)):
        assert_same_as_eager(compiled, function, torch.randn(3, width)[1:2], n)
    assert "tril" in compiler.fused_nodes()


def test_autocast(compiler):
    model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 8))

    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            return model(x * 2 + 1).float().softmax(-1).bfloat16()

    x = torch.randn(32, 16)
    assert_matches(compiler(function)(x), function(x))


@torch.library.custom_op("fuseplan_tests::turned", mutates_args=())
def turned(x: torch.Tensor, columns: int) -> torch.Tensor:
    """Its fake gives other strides than it does, and may give another shape."""
    return (x[:, :columns] + 1).t().contiguous().t()


turned.register_fake(lambda x, _: torch.empty_like(x))


def test_an_unknown_operator_may_not_be_as_it_was_traced(compiler):
    def function(x, columns):
        return (turned(x * 2 + 1, columns) * 3).tanh().sum(-1)

    compiled, x = compiler(function), torch.randn(8, 16)
    assert_same_as_eager(compiled, function, x, 16)
    with pytest.raises(fuseplan.Error, match=r"shape \(8, 4\), and was traced as giving \(8, 16\)"):
        compiled(x, 4)


def test_control_flow(compiler):
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), [x * 2 + 1]) * 3 - 1

    compiled = compiler(function)
    for x in (torch.rand(4, 16), -torch.rand(4, 16)):
        assert_same_as_eager(compiled, function, x)


def test_an_index_out_of_range_is_an_error(compiler):
    table = torch.randn(10, 16)
    compiled = compiler(lambda indices: functional.embedding(indices, table) * 2 + 1)
    assert_matches(compiled(torch.tensor([9, 0])), table[[9, 0]] * 2 + 1)
    assert "embedding" in compiler.fused_nodes()
    for index in (10, -1):
        with pytest.raises(IndexError):
            compiled(torch.tensor([3, index]))


def test_weights_are_read_on_every_call(compiler):
    model = nn.Sequential(nn.Conv2d(8, 16, 1), nn.BatchNorm2d(16), nn.ReLU()).eval()
    compiled, x = compiler(model), torch.randn(2, 8, 6, 6)
    with torch.no_grad():
        for _ in range(2):
            assert_matches(compiled(x), model(x))
            for tensor in (*model.parameters(), model[1].running_var):
                tensor.data.copy_(torch.rand_like(tensor))
    assert "batch_norm" in compiler.fused_nodes()


@pytest.mark.parametrize("trains", [False, True])
def test_convolutions_keep_the_layout_of_outputs(trains, compiler):
    def function(x, tall, wide, patch, deep):
        y = functional.conv2d(x, wide, padding=1).tanh()
        strided = functional.conv2d(y, tall, stride=2)
        patches = functional.conv2d(y, patch, patch[:, 0, 0, 0], stride=2)
        small = functional.conv2d(functional.avg_pool2d(y, 4), deep, padding=1)
        mixed = (
            functional.conv2d(y, tall, tall[:, 0, 0, 0])
            + functional.conv2d(y[..., :3, :4], tall, stride=2).sum()
        )
        noisy = functional.dropout(y, 0.5) + mixed[:, :8]
        return strided, patches.view(2, -1) * 2, small + 1, noisy, y.mean((2, 3), keepdim=True)

    shapes = (2, 3, 9, 11), (16, 8, 1, 1), (8, 3, 3, 3), (5, 8, 2, 2), (40, 8, 3, 3)
    inputs = [torch.randn(shape, requires_grad=trains) for shape in shapes]
    assert_same_as_eager(compiler(function), function, *inputs)


def test_causal_attention_over_many_blocks(compiler):
    def function(q, k, v):
        attend = functional.scaled_dot_product_attention
        return attend(q, k, v, is_causal=True), attend(k, q, q, is_causal=True)

    q, k, v = torch.randn(2, 3, 75, 16), torch.randn(2, 3, 130, 16), torch.randn(2, 3, 130, 16)
    assert_same_as_eager(compiler(function), function, q, k, v)
    assert [fusion["kind"] for fusion in compiler.fusions()].count("flash_attn") == 2


def test_attention_with_masks_and_grouped_heads(compiler):
    def function(q, k, v, mask):
        attend = functional.scaled_dot_product_attention
        return (
            attend(q, k, v, mask, enable_gqa=True),
            attend(q[:, :2], k, v, is_causal=True, scale=0.3),
        )

    q, k, v = torch.randn(2, 6, 29, 16), torch.randn(2, 2, 37, 16), torch.randn(2, 2, 37, 16)
    mask = torch.rand(2, 1, 29, 37) < 0.5
    mask[0, 0, 3] = False
    q[1, 1, 5, 0] = math.nan
    assert_same_as_eager(compiler(function), function, q, k, v, mask)
    # Before 2.9, PyTorch spells grouped heads out on a CPU.
    whole = 2 if torch.__version__ >= "2.9" else 1
    assert [fusion["kind"] for fusion in compiler.fusions()].count("flash_attn") >= whole


def test_backward_kinds_are_fused(compiler):
    def function(x, scale, labels):
        y = functional.gelu(functional.layer_norm(x, [40], scale, scale))
        y = functional.gelu(y, approximate="tanh") + functional.silu(x) * x.sigmoid()
        y = functional.leaky_relu(y).softmax(-1) * 9 + functional.relu6(x * 4)
        losses = [functional.cross_entropy(y, labels, reduction=r) for r in ("mean", "none")]
        return losses, functional.cross_entropy(x, labels, scale.detach().abs())

    labels = torch.randint(40, (32,))
    labels[3] = -100
    inputs = torch.randn(32, 40, requires_grad=True), torch.randn(40, requires_grad=True)
    assert_same_as_eager(compiler(function), function, *inputs, labels)
    assert "layer_norm_backward" in compiler.kinds("*.backward") | compiler.outgrown("*.backward")
    fused = compiler.fused_nodes("*.backward")
    assert all(name in fused for name in ("_softmax_backward", "_log_softmax_backward", "erf"))


def test_threads_share_a_kernel(compiler):
    def function(x, w):
        return functional.gelu(x @ w).softmax(-1)

    torch.set_num_threads(2)
    assert_same_as_eager(compiler(function), function, torch.randn(512, 64), torch.randn(64, 256))
    assert compiler.fusions()


def test_a_recomputed_mask_gives_eager_results(compiler):
    def masked(x, keep, weights):
        mask = keep.float()
        return (x * mask).cumsum(0) @ weights * mask

    inputs = torch.randn(64, 64, requires_grad=True), torch.rand(64, 64) < 0.5, torch.randn(64, 64)
    assert_same_as_eager(compiler(masked), masked, *inputs)
    with torch.no_grad():
        assert_same_as_eager(compiler(masked), masked, inputs[0].detach(), *inputs[1:])
    assert any("recomputed" in fusion for fusion in compiler.fusions())
