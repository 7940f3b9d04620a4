"""One token at a time: thin products with their neighbours, and a cache that stays where it is."""

import copy
import ctypes
import functools
import re

import pytest
import torch
import transformers
from torch.nn import functional

import fuseplan
from bench.gpu import nvrtc
from bench.gpu.dry import dry_run
from emulation import counter, emulating, emulator
from fuseplan._torch import devices
from test_gpu_emulator import SecondGpu
from test_gpu_schedules import rms_norm, rope, tensors
from torch_support import assert_matches, assert_same_as_eager


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("lies", ["by rows", "by columns"])
def test_thin_products_with_what_is_before_and_after(rows, lies, gpu, compiler):
    def function(x, scale, gate, up, table):
        normed = rms_norm(x, scale)
        gated = functional.silu(normed @ gate) * (normed @ up)
        return rope(gated.view(rows, 3, 16), table)

    x, scale, gate, up, table = tensors(
        [(rows, 72), (72,), (48, 72), (48, 72), (16,)], torch.bfloat16, gpu
    )
    weights = [w.t() if lies == "by rows" else w.t().contiguous() for w in (gate / 8, up / 8)]
    assert_same_as_eager(compiler(function, check=True), function, x, scale, *weights, table)
    assert compiler.fused_nodes().count("mm") == 2


@pytest.mark.parametrize("lies", ["by rows", "by columns"])
def test_the_most_rows_of_a_thin_product(lies, gpu, compiler):
    def function(x, weight):
        return (x @ weight).sigmoid() * 2

    x, weight = tensors([(16, 72), (48, 72)], torch.bfloat16, gpu)
    weight = weight.t() if lies == "by rows" else weight.t().contiguous()
    assert_same_as_eager(compiler(function, check=True), function, x, weight)
    assert "mm" in compiler.fused_nodes()


def writes(cache, other, position, x):
    before = cache.sum(0)
    cache.index_copy_(0, position, x.tanh() * 2)
    other[1:2] = x + 1
    position.add_(1)
    return before + cache.sum(0) * other.amax(0)


def rereads(cache, other, position, x):
    old = cache.clone()
    cache[position] = x * 2
    other[0] = other[1]
    return old * 2 + cache, other


@pytest.mark.parametrize("function", [writes, rereads])
def test_changed_inputs_are_as_in_eager(function, gpu, compiler):
    own = [*tensors([(6, 8)] * 2, torch.float32, gpu), torch.tensor([0], device=gpu)]
    theirs, compiled = [each.clone() for each in own], compiler(function, replay=True)
    for _ in range(4):
        x = torch.randn(1, 8, device=gpu)
        assert_matches([compiled(*own, x), own], [function(*theirs, x), theirs])


def test_a_cache_is_never_copied(compiler):
    inputs = [*tensors([(6, 8)] * 2, torch.float32, "cpu"), torch.tensor([0]), torch.randn(1, 8)]
    compiled = compiler(writes)
    compiled(*inputs)
    with torch.profiler.profile(record_shapes=True) as profile:
        compiled(*inputs)
    copies = [
        e for e in profile.events() if e.name == "aten::copy_" and e.input_shapes[0] == [6, 8]
    ]
    assert not copies


def step(keys, values, position, x, weights):
    heads = [(x @ weight.t()).view(len(x), 2, 1, 16) for weight in weights]
    keys.index_copy_(2, position, rope(heads[0], x[0, :16]))
    values[:, :, position - 6] = heads[1]
    position.add_(1)
    return keys * 2 + values


def step_inputs(rows, dtype, device):
    *caches, x, weights = tensors([*[(rows, 2, 6, 16)] * 2, (rows, 40), (2, 32, 40)], dtype, device)
    return [*caches, torch.tensor([1], device=device), x, [*(w.clone() for w in weights)]]


@pytest.mark.parametrize(
    ("rows", "dtype", "options"),
    [
        (1, torch.bfloat16, {"replay": True}),
        (2, torch.float32, {"replay": False}),
        (1, torch.float16, {"check": True}),  # It needs the old cache, so a kernel gets a copy.
    ],
)
def test_a_product_writes_into_the_cache(rows, dtype, options, gpu, compiler):
    own = step_inputs(rows, dtype, gpu)
    theirs, compiled = copy.deepcopy(own), compiler(step, **options)
    copies = counter("copies") if gpu.type == "cpu" else None
    for _ in range(4):
        assert_matches([compiled(*own), own], [step(*theirs), theirs])
    (writer,) = [" ".join(f["names"]) for f in compiler.fusions() if "mm" in f["names"]]
    assert "index_copy" in writer
    assert "index_put" in writer
    assert copies is None or counter("copies") - copies == 4 * 2 * ("check" in options)


def test_an_old_cache_stays_for_its_later_reader(gpu, compiler):
    def function(cache, position, x, weight):
        old = cache.clone()
        cache.index_copy_(0, position, (x @ weight).tanh())
        return old.flip(0) + cache.cumsum(0)

    own = tensors([(6, 8), (1, 24), (24, 8)], torch.float32, gpu)
    own.insert(1, torch.tensor([4], device=gpu))
    theirs, compiled = copy.deepcopy(own), compiler(function, replay=True)
    for _ in range(3):
        assert_matches([compiled(*own), own], [function(*theirs), theirs])
    assert "index_copy" in compiler.fused_nodes()


def test_a_position_outside_the_cache_is_an_error(compiler):
    with emulating():
        compiled = compiler(step)
        for position in (6, -1):
            inputs = step_inputs(1, torch.bfloat16, "cpu")
            before = inputs[2].fill_(position), inputs[0].clone()
            with pytest.raises(IndexError, match="device-side assertion"):
                compiled(*inputs)
            assert torch.equal(inputs[0], before[1])


def gate(x, weight):
    return (x @ weight.t()).sigmoid() * 2


@pytest.mark.parametrize(
    ("ordinal", "driver", "is_early"), [(0, 12030, True), (0, 12020, False), (1, 13000, False)]
)
def test_a_product_starts_early_where_cuda_can(ordinal, driver, is_early, compiler, monkeypatch):
    inputs = tensors([(1, 72), (48, 72)], torch.bfloat16, "cpu")
    with emulating(), monkeypatch.context() as patch:
        patch.setitem(devices.KINDS, "cpu", type("Other", (SecondGpu,), {"ordinal": ordinal}))
        patch.setattr(ctypes.c_int.in_dll(emulator(), "emulator_driver_version"), "value", driver)
        before = counter("early_launches")
        assert_matches(compiler(gate)(*inputs), gate(*inputs))
        assert counter("early_launches") - before == is_early


def test_a_planted_failure_to_wait_is_caught(compiler):
    edit = "s/^ *wait_for_earlier_kernels();/if (threadIdx.x) &/"
    with emulating(edit), pytest.raises(fuseplan.Error, match="did not wait"):
        compiler(gate)(*tensors([(1, 72), (48, 72)], torch.bfloat16, "cpu"))


def llama(layers, device):
    config = transformers.LlamaConfig(
        vocab_size=211,
        hidden_size=128,
        intermediate_size=192,
        num_hidden_layers=layers,
        num_attention_heads=8,
        num_key_value_heads=2,
        initializer_range=0.2,
    )
    return transformers.LlamaForCausalLM(config).to(device).eval()


@pytest.mark.parametrize("cache", ["static", "dynamic"])
def test_generate_gives_the_same_tokens(cache, gpu):
    model, prompt = llama(1, gpu), torch.randint(211, (1, 5), device=gpu)
    settings = {"max_new_tokens": 6, "do_sample": False, "cache_implementation": cache}
    settings |= {"return_dict_in_generate": True, "output_logits": True}
    expected = model.generate(prompt, **settings, disable_compile=True)
    if cache == "static":
        settings["compile_config"] = transformers.CompileConfig(backend="fuseplan")
        settings["compile_config"]._compile_all_devices = True  # noqa: SLF001 - as on a GPU.
    else:
        model.forward = torch.compile(model.forward, backend="fuseplan")
    before = counter("launches") if gpu.type == "cpu" else None
    found = model.generate(prompt, **settings)
    assert_matches([found.sequences, found.logits], [expected.sequences, expected.logits])
    assert before is None or counter("launches") > before


@functools.cache
@torch.no_grad()
def work_for_a_token(layers):
    model, token = llama(layers, "cpu").bfloat16(), torch.zeros(1, 1, dtype=torch.int64)
    cache = transformers.StaticCache(model.config, max_cache_len=4096)
    model(token, past_key_values=cache)
    with dry_run() as work:
        torch.compile(model.forward, backend="fuseplan")(token, past_key_values=cache)
    torch.compiler.reset()
    return work


def test_a_layer_takes_at_most_seven_launches():
    assert 0 < work_for_a_token(2).launches - work_for_a_token(1).launches <= 7
    assert not any(label.startswith("aten.") for label, _ in work_for_a_token(2).kernels)


def touches_before_waiting(ptx):
    """The instructions on global memory that some path reaches with no wait on it."""
    lines = [line.strip() for line in ptx[ptx.index(".entry") :].splitlines()]
    starts, seen = [0], set()
    while starts:
        for at in range(starts.pop(), len(lines)):
            if at in seen or lines[at].startswith("griddepcontrol.wait"):
                break
            seen.add(at)
            if jump := re.search(r"\bbra\S*\s+(\S+);", lines[at]):
                starts.append(lines.index(f"{jump[1]}:"))
            if re.match(r"bra|ret;", lines[at]):
                break
    touch = r"(@\S+\s+)?(ld|st|atom|red|prefetch|griddepcontrol|call)\b(?!\.param)"
    return {match[2] for at in seen if (match := re.match(touch, lines[at]))}


def test_only_prefetches_come_before_the_wait():
    found = set()
    for source in work_for_a_token(1).sources:
        compiled = nvrtc.compile_for(source, 90)
        assert compiled.spilled_bytes == 0
        assert "ld.global.nc" not in compiled.ptx  # Such a load may be moved anywhere.
        found |= touches_before_waiting(compiled.ptx)
    assert found == {"prefetch"}
    assert "griddepcontrol" not in nvrtc.compile_for(min(work_for_a_token(1).sources), 80).ptx


@pytest.mark.parametrize(
    ("approximate", "is_epilogue"), [("tanh", True), ("none", False), (None, True)]
)
def test_a_large_product_takes_only_the_activations_of_cublas(
    approximate, is_epilogue, gpu, compiler
):
    def function(x, weight, bias):
        y = functional.linear(x, weight, bias)
        return functional.gelu(y, approximate=approximate) if approximate else y.relu()

    inputs = tensors([(2, 64, 64), (128, 64), (128,)], torch.bfloat16, gpu)
    assert_same_as_eager(compiler(function), function, *inputs)
    assert any(kind.startswith("matmul_bias_") for kind in compiler.kinds()) == is_epilogue


def dead_residual(x, weight):
    residual = x.tanh()
    return residual + residual.sigmoid() @ weight


def live_residual(x, weight):
    residual = x.tanh()
    return (residual + x @ weight).cumsum(1) * residual[:1].transpose(1, 2)


def own_factor(x, weight):
    residual = x.tanh()
    return residual + residual @ weight


def given_residual(x, weight):
    return x + x.tanh() @ weight


def constant_residual(x, weight):
    return torch.full(x.shape, 0.5, dtype=x.dtype, device=x.device).tril() + x @ weight


def products_in_place(function, dtype, device, compiler):
    inputs, compiled = tensors([(2, 64, 64), (64, 64)], dtype, device), compiler(function)
    assert_same_as_eager(compiled, function, *inputs)
    with torch.profiler.profile() as profile:
        assert_same_as_eager(compiled, function, *inputs)
    return sum(event.name == "aten::addmm_" for event in profile.events())


@pytest.mark.parametrize(
    ("function", "dtype", "count"),
    [
        (dead_residual, torch.float32, 1),
        (dead_residual, torch.bfloat16, 0),
        (live_residual, torch.float32, 0),
    ],
)
def test_a_large_product_takes_a_dead_residual_in_f32(function, dtype, count, gpu, compiler):
    assert products_in_place(function, dtype, gpu, compiler) == count
    assert ("matmul_residual" in compiler.kinds()) == count


@pytest.mark.parametrize(
    "function", [dead_residual, live_residual, own_factor, given_residual, constant_residual]
)
def test_only_a_dead_residual_is_overwritten(function, compiler):
    count = products_in_place(function, torch.float64, "cpu", compiler)
    assert "matmul_residual" in compiler.kinds()
    assert count == (function is dead_residual)
