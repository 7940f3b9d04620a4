"""The gradients of a norm's input and of its weights come from one pass over the rows."""

import pytest
import torch
from torch.nn import functional

from bench.gpu import nvrtc
from bench.gpu.dry import dry_run
from test_gpu_schedules import rms_norm, tensors
from torch_support import assert_same_as_eager, observed


def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias)


def residual_rms_norm(x, weight, bias):
    return x + rms_norm(x, weight) + bias


def both_sums(x, y):
    product = x * y
    return product - product.mean(1, keepdim=True), (product * x).sum(0), x.amax(0) * 2


def operands(shape, dtype, device):
    return [each.requires_grad_() for each in tensors([shape, *[shape[-1:]] * 2], dtype, device)]


def walking_sources(function, inputs):
    with dry_run() as work:
        observed(torch.compile(function, backend="fuseplan", dynamic=False), inputs)
    torch.compiler.reset()
    return [source for source in work.sources if ", WALKED, 0x" in source]


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (layer_norm, (3, 501, 201), torch.float32),  # Odd, and a block takes several rows in turn.
        (layer_norm, (4100, 24), torch.float16),  # Many teams to a block.
        (residual_rms_norm, (2, 1050, 64), torch.bfloat16),
    ],
)
def test_gradients_match_eager_and_repeat_to_the_bit(function, shape, dtype, gpu, compiler):
    inputs, compiled = operands(shape, dtype, gpu), compiler(function)
    assert walking_sources(function, inputs)
    assert_same_as_eager(compiled, function, *inputs)
    torch.testing.assert_close(
        observed(compiled, inputs)[4], observed(compiled, inputs)[4], rtol=0, atol=0
    )


def test_one_compilation_takes_one_pass_or_two(gpu, compiler):
    def function(x, y):
        return both_sums(x[2:], y[2:])[:2]

    compiled = compiler(function, dynamic=True)
    for number, shape in enumerate([(2100, 40), (9, 40)]):
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            assert_same_as_eager(compiled, function, *tensors([shape] * 2, torch.float32, gpu))


def test_any_reduction_is_carried_when_rows_and_columns_are_as_many(gpu, compiler):
    inputs = tensors([(700, 700)] * 2, torch.float32, gpu)
    assert walking_sources(both_sums, inputs)
    assert_same_as_eager(compiler(both_sums), both_sums, *inputs)


def test_few_rows_or_long_ones_take_two_passes():
    for shape in [(64, 768), (600, 8200)]:
        assert not walking_sources(layer_norm, operands(shape, torch.bfloat16, "cpu"))


def test_nvrtc_loads_each_element_once_and_does_not_spill():
    (source,) = walking_sources(layer_norm, operands((4096, 768), torch.bfloat16, "cpu"))
    for compiled in (nvrtc.compile_for(source, sm) for sm in (80, 90)):
        # The gradient, the input and the weight, in each of a thread's two steps.
        assert (compiled.loads.count(16), compiled.spilled_bytes) == (3 * 2, 0)
