"""Each schedule for a GPU gives eager's results, in each of its layouts."""

import os

import pytest
import torch
from torch.nn import functional
from torch.utils import _pytree as pytree

from bench.gpu.dry import dry_run
from torch_programs import function_of, inputs_for, random_program
from torch_support import TOLERANCES, assert_matches, assert_same_as_eager, observed

DTYPES = [torch.float32, torch.bfloat16, torch.float16]


def rope(x, table):
    first, second = x.chunk(2, -1)
    return x * table.cos() + torch.cat([-second, first], -1) * table.sin()


def rms_norm(x, weight):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def layer_norm(x, y, weight):
    total = x + y
    return total, functional.layer_norm(total, weight.shape, weight, weight)


def column_sums(x, y):
    product = torch.tanh(x) * y
    return product, product.sum(0)


def softmax(x):
    return (x * 0.37 + 1).softmax(-1)


def loss(x):
    labels = torch.arange(len(x), device=x.device) % 7 - 1
    return functional.cross_entropy(x.float() * 2, labels, ignore_index=-1)


def transposed(x, y):
    return (x.transpose(-1, -2) * 2 + y).contiguous(), (y - x.transpose(-1, -2)).contiguous()


def lookup(table, x):
    rows = torch.arange(len(x), device=x.device) * 5 % len(table)
    return functional.layer_norm(functional.embedding(rows, table) + x, x.shape[1:])


def indexed(x):
    rows = (x[:, :1, 0] > 0).long() * 3 - 2
    return x[rows, torch.arange(-5, 5, device=x.device)] * 2


def pooled(x):
    return functional.max_pool2d(x.relu(), 3, 2, 1) * 2, functional.avg_pool2d(x + 1, 2) - 1


PROGRAMS = {
    "map": (lambda x, y: functional.gelu(x + y) * 0.3, [(5, 3, 64), (64,)]),
    "odd map": (lambda x, y: (x * y).sigmoid() + 1, [(37, 61), (37, 1)]),
    "one element": (lambda x, y: (x * y).exp() + 1, [(), ()]),
    "joined parts": (rope, [(2, 3, 9, 32), (9, 32)]),
    "padding": (lambda x: functional.pad(x.tanh(), (1, 2, 0, 3), value=2) * x.sum(), [(9, 14)]),
    "tiles": (transposed, [(2, 72, 136), (2, 136, 72)]),
    "odd tiles": (transposed, [(3, 1500), (1500, 3)]),
    "short rows": (softmax, [(300, 6)]),
    "rows in registers": (layer_norm, [(7, 768), (7, 768), (768,)]),
    "odd rows": (rms_norm, [(3, 1001), (1001,)]),
    "rows read again": (softmax, [(2, 3001)]),
    "split rows": (softmax, [(2, 20011)]),
    "sum of everything": (lambda x: (x * x.tanh()).mean() * 2, [(520, 520)]),
    "columns": (column_sums, [(50, 72), (50, 72)]),
    "split columns": (column_sums, [(3000, 33), (3000, 33)]),
    "middle axis": (lambda x: (x * 2).amax(1) + (x * 2).amin(1), [(3, 50, 16)]),
    "outer and inner axes": (lambda x: x.relu().mean((0, 2, 3)) * 2, [(3, 5, 7, 4)]),
    "variance": (lambda x: (x + 3).std(-1) * 2, [(4, 200)]),
    "two waves": (loss, [(40, 30)]),
    "indices": (indexed, [(6, 5, 8)]),
    "pooling": (pooled, [(2, 3, 9, 12)]),
    "gathered rows": (lookup, [(11, 64), (20, 64)]),
}


def tensors(shapes, dtype, device):
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", DTYPES[:2], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_schedule_matches_eager(name, dtype, gpu, compiler):
    function, shapes = PROGRAMS[name]
    assert_same_as_eager(compiler(function, check=True), function, *tensors(shapes, dtype, gpu))
    assert compiler.fusions()


@pytest.mark.parametrize("name", ["map", "rows in registers", "odd rows", "two waves"])
def test_gradients_match_eager(name, gpu, compiler):
    function, shapes = PROGRAMS[name]
    inputs = [each.requires_grad_() for each in tensors(shapes, torch.bfloat16, gpu)]
    assert_same_as_eager(compiler(function, check=True), function, *inputs)
    assert compiler.fusions("*.backward")


def moved(tensor, device, dtype):
    """With its strides and its offset."""
    whole = tensor.detach().as_strided(
        (tensor.untyped_storage().nbytes() // tensor.itemsize,), (1,), 0
    )
    whole = whole.to(device, dtype if tensor.is_floating_point() else None)
    own = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return own.detach().requires_grad_(tensor.requires_grad)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUSEPLAN_GPU_SEEDS", "9"))))
def test_random_programs(seed, gpu, compiler):
    trains, is_dynamic, dtype = seed % 3 == 1, seed % 3 == 2, DTYPES[seed // 3 % 3]
    sizes = [(5, 7), (4, 16)] if is_dynamic else [(3, 9)]
    samples = [[moved(x, gpu, dtype) for x in inputs_for(seed, *each, trains)] for each in sizes]
    with torch.device(gpu):
        source = random_program(seed, 20, *samples)
    print(source)
    program = function_of(source.replace(".shape)", ".shape, device=a.device)"))
    compiled = compiler(program, dynamic=is_dynamic, check=True)
    for sample in samples:
        wide = [moved(x, gpu, torch.float32) for x in sample]
        runs = observed(compiled, sample), observed(program, sample), observed(program, wide)
        (found, expected, exact) = (pytree.tree_leaves(run[:2] + run[3:]) for run in runs)
        assert runs[0][2] == runs[1][2]
        for own, theirs, right in zip(found, expected, exact, strict=True):
            # Where terms cancel, 16 bits leave eager few digits too.
            error = (theirs.double() - right.double()).abs().max().item()
            scale = max(theirs.double().abs().max().item(), 4 * error / TOLERANCES.get(dtype, 1))
            assert_matches(own, theirs, scale, dtype)


@pytest.mark.parametrize("name", ["map", "tiles", "rows in registers", "columns"])
def test_an_address_changes_no_bit(name, gpu, compiler):
    function, shapes = PROGRAMS[name]
    compiled, aligned = compiler(function), tensors(shapes, torch.float16, gpu)
    shifted = [x.new_empty(x.numel() + 1)[1:].view(x.shape).copy_(x) for x in aligned]
    torch.testing.assert_close(compiled(*shifted), compiled(*aligned), rtol=0, atol=0)
    assert compiler.fusions()


def test_one_compilation_takes_every_layout(gpu, compiler):
    def function(x):
        return softmax(x), column_sums(x, x)

    compiled = compiler(function, dynamic=True)
    for number, shape in enumerate([(5, 24), (300, 7), (2, 20000), (3001, 8), (9, 2048)]):
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            assert_same_as_eager(compiled, function, *tensors([shape], torch.float32, gpu))


@pytest.mark.parametrize("length", [0, 3, 8])
def test_sizes_that_turn_out_to_be_zero(length, gpu, compiler):
    def function(x):
        rest = x[:, 8:].tanh() * 2
        return rest + 1, (rest * rest).sum(1), torch.cat([rest, x * 3], 1), (rest + 2).sum(0)

    (x,) = tensors([(5, 8 + length)], torch.bfloat16, gpu)
    assert_same_as_eager(compiler(function, dynamic=True), function, x)


def test_each_operator_rounds_as_in_eager(gpu, compiler):
    def function(x, y):
        return ((x * y + x) * 0.1 - y).relu() * y, (x > 0.1) & (x + y <= 0.7)

    inputs = tensors([(64, 64)] * 2, torch.bfloat16, gpu)
    inputs[0][0] = 0.1
    torch.testing.assert_close(compiler(function)(*inputs), function(*inputs), rtol=0, atol=0)
    assert compiler.fusions()


def test_long_sums_keep_their_digits(gpu, compiler):
    def function(x):
        return (x * 2).sum(0), (x + 1).sum()

    x = torch.full((300_000, 4), 0.1, device=gpu)
    for found, exact in zip(compiler(function)(x), function(x.double()), strict=True):
        torch.testing.assert_close(found.double(), exact, rtol=1e-6, atol=0)


def test_small_independent_kernels_share_a_launch():
    layers = torch.nn.Sequential(*(torch.nn.Linear(32 + i, 33 + i) for i in range(4)))
    with dry_run() as casts, torch.autocast("cpu"), torch.no_grad():
        torch.compile(layers, backend="fuseplan")(torch.randn(64, 32))
    layers(torch.randn(64, 32)).sum().backward()
    optimiser = torch.optim.SGD(layers.parameters(), 0.1, foreach=True)
    with dry_run() as step:
        torch.compile(optimiser.step, backend="fuseplan")()
    assert (len(casts.kernels), casts.launches) == (1, 1 + len(layers))
    assert step.launches == 1
