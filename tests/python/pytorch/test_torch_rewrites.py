"""What the backend restates keeps its meaning, in every dtype, layout and sign."""

import pytest
import torch

from torch_support import assert_matches, assert_same_as_eager


def test_complex_operands_are_left_to_pytorch(compiler):
    def function(z, x):
        spectrum = torch.stft(x, 64, window=torch.hann_window(64), return_complex=True)
        return z.abs() * 2 + 1, spectrum.abs() ** 2 + 1, (z == 3) | (z != z.real)

    z = torch.full((32, 64), 3 + 4j)
    assert_same_as_eager(compiler(function), function, z, torch.randn(2, 1000))


@torch.library.custom_op("fuseplan_tests::offset", mutates_args=())
def offset_of(x: torch.Tensor) -> torch.Tensor:
    return torch.full((), x.storage_offset())


offset_of.register_fake(lambda _: torch.full((), 0))


def test_a_clone_moves_a_slice_to_the_start_of_a_storage(compiler):
    def function(octets, x):
        return (
            octets[1:9].clone().view(torch.int32) * 2,
            torch.view_as_complex(x[1:5].clone().view(2, 2)) * 2,
            torch.view_copy(octets[3:11].clone(), torch.int64) + 1,
            offset_of(x[2:].clone()),
        )

    inputs = torch.arange(16, dtype=torch.uint8), torch.arange(8.0)
    assert_same_as_eager(compiler(function), function, *inputs)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[:, n:] * 2 + 1,
        lambda x, n: x[:, :n].tanh() * 2,
        lambda x, n: (x * n + 1).clamp(min=n),
        lambda x, n: x.tril(n) * 2 + x.roll(n, 1),
        lambda x, n: (torch.arange(n, 9) * 2).float() + max(n, 0) + x[0, 0],
        lambda x, n: x.int() * 2 + n * 2**31,
    ],
)
def test_an_int_argument_of_either_sign(function, compiler):
    compiled = compiler(function, dynamic=True)
    for n in (3, -2, -3, 5):
        assert_same_as_eager(compiled, function, torch.randn(16, 24), n)


def test_an_int_of_unknown_sign_joins_a_kernel(compiler):
    compiled, x = compiler(lambda x, n: (x * n).tanh(), dynamic=True), torch.randn(16, 24)
    assert_matches(compiled(x, -3), (x * -3).tanh())
    assert {"mul", "tanh"} <= {name.split("_")[0] for name in compiler.fused_nodes().split()}


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("dynamic", [False, True])
def test_strides_are_eagers_where_tracing_has_others(trains, dynamic, compiler):
    def function(image, a, b):
        rolled = image.roll(1, 0) * 2 + 1
        return (
            rolled,
            rolled.as_strided((5, 10), (4, 1), 3) + 1,
            image.roll(2, 1).contiguous(),
            image.roll(1, 2).reshape(2, -1) * 2,
            torch.rand_like(rolled),
            torch.copysign(a, b) * 2 + 1,
        )

    image = torch.randn(2, 8, 6, 7).to(memory_format=torch.channels_last).requires_grad_(trains)
    inputs = image, torch.randn(64, 32).t(), torch.randn(32, 64)
    assert_same_as_eager(compiler(function, dynamic=dynamic), function, *inputs)
    assert compiler.fusions()


@pytest.mark.parametrize(
    ("shape", "strides"),
    [((1, 3, 6, 5), (3, 1, 15, 3)), ((2, 1, 6, 5), (30, 1, 5, 1)), ((2, 3, 1, 1), (3, 1, 3, 3))],
    ids=["a photo given a batch axis", "one channel", "one pixel"],
)
def test_the_stride_of_an_axis_of_one_decides_an_images_layout(shape, strides, gpu, compiler):
    def function(image, filters):
        scaled, lit = (image / 255 - 0.5)[:, :, :5], image.relu().tanh()
        convolve = torch.nn.functional.conv_transpose2d
        return convolve(scaled, filters), convolve(lit, filters) * 2 + 1

    image = torch.randn(90, device=gpu).as_strided(shape, strides)
    inputs = image, torch.randn(shape[1], 4, 2, 2, device=gpu)
    assert_same_as_eager(compiler(function), function, *inputs)
    assert compiler.fusions()


@pytest.mark.parametrize("fill", [torch.zeros_like, torch.ones_like, torch.rand_like])
def test_the_stride_of_an_axis_of_one_orders_an_outer_sum(fill, compiler):
    def function(x):
        column = x.sigmoid().transpose(0, -1)
        outer = column.flatten(0, 1).sum(1, keepdim=True).tanh() + fill(column)
        return outer, torch.rand_like(outer)

    assert_same_as_eager(compiler(function), function, torch.randn(1, 1, 16))
    assert compiler.fusions()


def test_a_view_before_an_outer_product_stays_a_view(compiler):
    def function(x):
        y = (x * 2).sin()
        turned = y.transpose(1, 2).view(1, 6, 4)
        rows = turned.transpose(0, 1)
        return y, turned, y[:, 1:, ::2].view(1, 3, 3), (rows[:1] * rows[:, :, :1]).contiguous()

    assert_same_as_eager(compiler(function), function, torch.randn(1, 4, 6))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_scatter_keeps_the_storage_around_its_operand(dynamic, compiler):
    def function(x):
        rest = (x * 2).sin()[1:]
        rows = torch.slice_scatter(rest, x[:1], 0, 0, 1)
        return rows, torch.select_scatter(rest, x[0], 0, 2), (rest - 1).tanh()

    assert_same_as_eager(compiler(function, dynamic=dynamic), function, torch.randn(6, 16))
    assert compiler.fusions()


def test_arithmetic_on_constants_keeps_pytorchs_meaning(compiler):
    def function(x):
        yes, seven = torch.full((), True), torch.full((), 7)
        small = torch.full((), 100, dtype=torch.int8)
        constants = yes + yes, yes * yes, seven / 2, seven.ceil(), small * 2, -seven.to(torch.uint8)
        return [(x * constant.float()).tanh() for constant in constants]

    assert_same_as_eager(compiler(function), function, torch.randn(8, 16) / 100)


@pytest.mark.parametrize("budget", [0.0, 1.0])
def test_the_gradient_of_a_maximum_finds_it(budget, compiler):
    def function(x):
        y = torch.nn.functional.hardsigmoid(x)
        return y.amax(0).erf(), y.sigmoid().max()

    with torch._functorch.config.patch(activation_memory_budget=budget):  # noqa: SLF001
        for x in (torch.randn(9, 16), torch.randn(1, 16).expand(9, 16)):
            assert_same_as_eager(compiler(function), function, x.requires_grad_())


def test_a_scaled_sum_rounds_once_as_in_eager(compiler):
    def function(a, b):
        return torch.sub(a * 1, b, alpha=2) * 1

    a, b = torch.full((8, 16), torch.inf), torch.full((8, 16), 3e38)
    assert_same_as_eager(compiler(function), function, a, b)
    assert "sub" in compiler.fused_nodes()


def test_a_loss_for_each_row_from_pytorchs_fused_operator(compiler):
    def function(x, labels):
        return torch.nn.functional.cross_entropy(x, labels, reduction="none") * 2

    assert_same_as_eager(compiler(function), function, torch.randn(2, 3), torch.tensor([0, 1]))
    assert "softmax_cross_entropy" in compiler.kinds()


@pytest.mark.parametrize("addend", [(3, 17, 8), (8,), (1, 1, 8)])
def test_an_addend_after_a_reshape_of_the_product(addend, compiler):
    def function(x, weight, other):
        return (x @ weight).view(3, 17, 8) + other

    inputs = [torch.randn(shape, dtype=torch.float64) for shape in ((51, 6), (6, 8), addend)]
    assert_same_as_eager(compiler(function), function, *inputs)
    assert compiler.kinds() & {"matmul_residual", "matmul_bias"}
