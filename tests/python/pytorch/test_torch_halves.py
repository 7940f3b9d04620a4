"""Generated kernels on f16 and bf16 round where eager PyTorch does."""

import os

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from kernel_support import INSTRUCTION_SETS, runs_here
from torch_programs import function_of, inputs_for, random_program
from torch_support import assert_matches, assert_same_as_eager, observed

HALVES = torch.bfloat16, torch.float16
SEEDS = range(*map(int, os.environ.get("FUSEPLAN_SEEDS", "0..3").split("..")))


def arithmetic(x, y, wide, scale, count):
    """Each op rounds in one way only. Some round a scalar to 16 bits first, and some do not."""
    steps = (
        *(x * y + x, x / y - y, x + 0.123, 0.123 - x, x * 0.123, x / 0.123, 0.123 / x),
        *(x + scale, x * scale, scale * x, x / scale, scale / x, x * count, x + count),
        *(x * x.shape[0], x - x.shape[0], functional.leaky_relu(x, 0.123)),
        *(torch.where(x >= 0.123, x, y), x.masked_fill(x == 0.1, 0.3), x.clamp(-0.3, 0.7)),
        *(wide.to(x.dtype), (x * wide).to(x.dtype), torch.cat([x[:, 17:], y[:, :17]], 1)),
    )
    return [(each * 3 - y).float() for each in steps]


@pytest.mark.parametrize("isa", [*filter(runs_here, INSTRUCTION_SETS)])
def test_arithmetic_gives_eagers_very_bits(isa, compiler, monkeypatch):
    monkeypatch.setenv("FUSEPLAN_ISA", isa)
    dtype, is_dynamic = HALVES[isa != "avx512"], isa == "avx512"
    special = [0, -0.0, 0.1, 0.123, 6e-8, 1e-39, 65519, 65520, -3.4e38, torch.inf, torch.nan]
    compiled = compiler(arithmetic, dynamic=is_dynamic)
    for rows in (2051, 7) if is_dynamic else (2051,):
        wide = torch.randn(rows, 37)
        wide[0, : len(special)] = torch.tensor(special)
        reals = wide.to(dtype), torch.randn(rows, 37, dtype=dtype), wide, torch.tensor(0.123)
        found, expected = (each(*reals, torch.tensor(2051)) for each in (compiled, arithmetic))
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert {"leaky_relu", "where", "div"} <= set(compiler.fused_nodes().split())


@pytest.mark.parametrize("dtype", HALVES)
def test_a_block_fuses_all_but_its_matmuls(dtype, compiler):
    def block(x, scale, weights):
        wide = x.float()
        normal = (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(dtype) * scale
        gate, up = (normal @ weights).chunk(2, -1)
        return (functional.silu(gate) * up + x).softmax(-1)

    compiled = compiler(block)
    for rows in (29, 0):
        inputs = torch.randn(rows, 51), torch.randn(51), torch.randn(51, 102) / 7
        assert_same_as_eager(compiled, block, *(each.to(dtype) for each in inputs))
    fused = set(compiler.fused_nodes().split())
    assert {"mean", "silu", "_softmax"} <= fused
    assert "mm" not in fused


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed, compiler):
    dtype = HALVES[seed % 2]
    sample = inputs_for(seed, 3, 9, seed % 3 == 1, dtype)
    source = random_program(seed, 12, sample)
    print(source)
    program = function_of(source)
    found, expected = (observed(each, sample) for each in (compiler(program), program))
    # A small result may be a difference of large values, whose last digits eager rounds otherwise.
    largest = max(x.float().abs().max().item() for x in tree_leaves(expected) if torch.is_tensor(x))
    assert_matches(found, expected, scale=largest, rounded_to=dtype)
    assert compiler.fusions()
