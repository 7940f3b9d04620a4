"""Attention for a few queries, whose keys are shared among blocks."""

import math

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from bench.gpu import nvrtc
from bench.gpu.dry import dry_run
from emulation import emulating
from test_gpu_emulator import aten, compile_graph, on_cuda, plan_graph
from test_gpu_schedules import tensors
from torch_support import assert_matches, assert_same_as_eager


def attention(queries, keys, values, mask=None):
    if queries.is_cuda:  # Its fused operators do not all take grouped heads with a mask.
        copies = queries.shape[1] // keys.shape[1]
        keys, values = (x.repeat_interleave(copies, 1) for x in (keys, values))
    return functional.scaled_dot_product_attention(queries, keys, values, mask, enable_gqa=True)


def operands(batch, heads, groups, queries, length, width, dtype, device):
    shapes = [(batch, heads, queries, width), *[(batch, groups, length, width)] * 2]
    return tensors(shapes, dtype, device)


def is_ours(compiler):
    return "flash_attn" in compiler.kinds()


@pytest.mark.parametrize(
    ("sizes", "dtype", "mask_shape"),
    [
        ((1, 8, 2, 1, 1001, 64), torch.bfloat16, (1, 1, 1, 1001)),  # In slices.
        ((2, 7, 1, 1, 37, 80), torch.float16, (2, 7, 1, 37)),  # Places and threads to spare.
        ((2, 2, 2, 3, 150, 136), torch.float32, (3, 150)),  # Two steps along a head.
        ((1, 3, 3, 1, 1, 5), torch.float32, None),
    ],
)
def test_it_matches_eager(sizes, dtype, mask_shape, gpu, compiler):
    inputs = operands(*sizes, dtype, gpu)
    if mask_shape:
        inputs.append(torch.randn(mask_shape, device=gpu, dtype=dtype) * 3)
        inputs[-1][..., 1::3] = -math.inf
    compiled = compiler(attention)
    assert_same_as_eager(compiled, attention, *inputs)
    assert is_ours(compiler) or (gpu.type == "cuda" and sizes[-1] % 8)  # CUDA spells that out.
    shifted = [x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x) for x in inputs]
    if dtype == torch.bfloat16:  # Neither an address nor the order of the blocks changes a bit.
        assert torch.equal(compiled(*shifted), compiled(*inputs))


def test_one_compilation_takes_every_length_and_any_number(gpu, compiler):
    def function(queries, keys, values, mask):
        return attention(queries, keys[:, :, 2:], values[:, :, 2:], mask[..., 2:])

    compiled = compiler(function, dynamic=None)
    for number, length in enumerate([703, 10, 703]):
        queries, keys, values = operands(4, 2, 1, 1, length, 32, torch.float32, gpu)
        keys = keys.transpose(1, 2).contiguous().transpose(1, 2) * 20  # Peaks lie far apart.
        mask = torch.rand(4, 1, 1, length, device=gpu) > 0.3
        mask[0], mask[1, ..., :-1], mask[1, ..., -1] = False, False, True
        keys[2, 0, -3, 0] = math.nan if number else 0
        for tensor, axis in [(keys, 2), (values, 2), (mask, 3)]:
            torch._dynamo.mark_dynamic(tensor, axis)  # noqa: SLF001
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            found = compiled(queries, keys, values, mask)
        assert_matches(found, function(queries, keys, values, mask))
        assert not found[0].any()  # It sees no key.
    assert is_ours(compiler)


def test_the_operator_of_cuda_with_wider_values_and_an_empty_cache():
    def function(queries, keys, values):
        heads = [
            x.view(1, length, 2, width).transpose(1, 2)
            for x, length, width in [
                (queries, 1, 8),
                (keys, keys.shape[0], 8),
                (values, keys.shape[0], 24),
            ]
        ]
        return aten._scaled_dot_product_efficient_attention(*heads, None, False)[:1]  # noqa: SLF001

    def inputs(length):
        return tensors([(1, 2, 8), (length, 2, 8), (length, 2, 24)], torch.float32, "cpu")

    with emulating():
        program = compile_graph(make_fx(function, tracing_mode="symbolic")(*inputs(5)))
        for length in (5, 0):
            given = inputs(length)
            expected = attention(*(x.transpose(0, 1)[None] for x in given))
            torch.testing.assert_close(program(given)[0], expected)


def test_its_gradients_are_left_to_pytorch(gpu, compiler):
    inputs = [x.requires_grad_() for x in operands(1, 2, 2, 1, 9, 16, torch.float32, gpu)]
    assert_same_as_eager(compiler(attention), attention, *inputs)
    assert not is_ours(compiler)


def sources_on_cuda(batch, queries, length, width, dtype=torch.bfloat16, is_causal=False):
    def function(*heads):
        return aten._scaled_dot_product_efficient_attention(  # noqa: SLF001
            *heads, False, is_causal=is_causal
        )[0]

    with dry_run() as work, FakeTensorMode():
        shapes = [(queries, width), (length, width), (length, width), (queries, length)]
        plan_graph(function, *(on_cuda(batch, 8, *shape, dtype=dtype) for shape in shapes))
    return work.sources


def test_more_queries_are_left_to_tensor_cores():
    assert sources_on_cuda(8, 4, 2048, 128)
    assert not sources_on_cuda(8, 16, 2048, 128)  # By price.
    assert not sources_on_cuda(1, 17, 64, 128)
    assert not sources_on_cuda(1, 4, 64, 128, is_causal=True)


@pytest.mark.parametrize(("width", "dtype"), [(128, torch.bfloat16), (256, torch.float32)])
def test_nvrtc_compiles_it_in_slices_with_wide_loads_and_no_spill(width, dtype):
    (source,) = sources_on_cuda(1, 4, 4096, width, dtype)
    assert ", SPLIT, 0x" in source
    compiled = [nvrtc.compile_for(source, sm) for sm in (80, 90)]
    assert {(each.widest_load, each.spilled_bytes) for each in compiled} == {(16, 0)}
    assert not any(".local" in each.ptx for each in compiled)
