"""One token at a time: thin products with their neighbours, and a cache that stays where it is."""

import pytest
import torch
import transformers
from torch.nn import functional

from bench.gpu.dry import dry_run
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
    settings |= {"disable_compile": True, "return_dict_in_generate": True, "output_logits": True}
    expected = model.generate(prompt, **settings)
    model.forward = torch.compile(model.forward, backend="fuseplan")
    found = model.generate(prompt, **settings)
    assert_matches([found.sequences, found.logits], [expected.sequences, expected.logits])


@torch.no_grad()
def test_a_layer_takes_seven_launches():
    def launches(layers):
        model, token = llama(layers, "cpu").bfloat16(), torch.zeros(1, 1, dtype=torch.int64)
        cache = transformers.StaticCache(model.config, max_cache_len=64)
        model(token, past_key_values=cache)
        with dry_run() as work:
            torch.compile(model.forward, backend="fuseplan")(token, past_key_values=cache)
        torch.compiler.reset()
        return work.launches

    assert 0 < launches(3) - launches(2) <= 7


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
