"""A kernel reads only tensors that are, on that call, what it was compiled for."""

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

from torch_states import IN_PLACE, STATES
from torch_support import assert_matches


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(8, 16))
        self.register_buffer("shift", torch.randn(8, 16))

    def forward(self, x):
        return (x.to(self.scale.dtype) * self.scale + self.shift).tanh()


def squash(x):
    return (x.exp() * x + 1).tanh()


@pytest.mark.parametrize("state", IN_PLACE)
@pytest.mark.parametrize("name", ["scale", "shift"])
def test_a_weight_changes_after_the_first_call(state, name, compiler):
    model, x = Scaled(), torch.randn(8, 16)
    compiled, weight = compiler(model), getattr(model, name)
    with torch.no_grad():
        compiled(x)
        assert "tanh" in compiler.fused_nodes()
        weight.data = IN_PLACE[state](weight.detach())
        assert_matches(compiled(x), model(x))


@pytest.mark.parametrize(
    "change", [{"memory_format": torch.channels_last}, {"dtype": torch.bfloat16}], ids=str
)
def test_a_module_is_converted_after_the_first_call(change, compiler):
    class Patches(nn.Sequential):
        def forward(self, x):
            return super().forward(x.to(self[0].weight.dtype))

    model, x = Patches(nn.Conv2d(3, 32, 4, 4), nn.ReLU()), torch.randn(2, 3, 32, 32)
    compiled = compiler(model)
    with torch.no_grad():
        compiled(x)
        model.to(**change)
        assert_matches(compiled(x), model(x))
    # Other backends keep Dynamo's shortcut.
    assert getattr(torch._dynamo.config, "skip_tensor_guards_with_matching_dict_tags", True)  # noqa: SLF001


def test_a_tensor_with_a_static_address_changes(compiler):
    cache = torch.randn(8, 16)
    torch._dynamo.mark_static_address(cache, guard=True)  # noqa: SLF001
    compiled = compiler(lambda: squash(cache))
    compiled()
    cache.data = cache.double()
    assert_matches(compiled(), squash(cache))


@pytest.mark.parametrize("state", sorted(STATES.keys() - {"sparse", "mkldnn"}))
@pytest.mark.parametrize("is_first", [False, True])
def test_an_input_in_any_state(state, is_first):
    compiled, x = torch.compile(squash, backend="fuseplan"), torch.randn(8, 16)
    if not is_first:
        compiled(x)
    assert_matches(compiled(STATES[state](x)), squash(STATES[state](x)))


@pytest.mark.parametrize("state", IN_PLACE)
def test_a_gradient_in_any_state(state, compiler):
    x, slope = torch.randn(8, 16, requires_grad=True), torch.randn(8, 16)
    found, expected = (
        torch.autograd.grad(function(x), x, IN_PLACE[state](slope))[0].contiguous()
        for function in (compiler(squash), squash)
    )
    assert_matches(found, expected)
    assert compiler.fusions("*.backward")


def test_a_batch_of_gradients(compiler):
    x, slopes = torch.randn(8, 16, requires_grad=True), torch.randn(3, 8, 16)
    found, expected = (
        torch.autograd.grad(function(x), x, slopes, is_grads_batched=True)
        for function in (compiler(squash), squash)
    )
    assert_matches(found, expected)


@pytest.mark.parametrize("state", ["f64", "transposed", "negated", "zeros with no memory"])
def test_a_saved_tensor_comes_back_in_another_state(state, compiler):
    x = torch.randn(8, 16, requires_grad=True)
    compiled, gradients = compiler(lambda x: (x * x).sum(-1)), []
    for function in (compiled, lambda x: (x * x).sum(-1)):
        with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, STATES[state]):
            y = function(x)
        gradients.append(torch.autograd.grad(y, x, torch.ones(8))[0].contiguous())
    assert_matches(*gradients)


@torch.library.custom_op("fuseplan_tests::in_state", mutates_args=())
def in_state(x: torch.Tensor, state: str) -> torch.Tensor:
    return STATES[state](x.clone())


in_state.register_fake(lambda x, _: torch.empty_like(x))


# Before 2.7, PyTorch lets no custom operator give a tensor without a storage.
@pytest.mark.parametrize(
    "state",
    ["negated", "zeros with no memory", *["sparse", "mkldnn"] * (torch.__version__ >= "2.7")],
)
def test_an_unknown_operator_gives_a_tensor_in_another_state(state, compiler):
    x = torch.randn(8, 16)
    found = compiler(lambda x: squash(in_state(x, state)))(x)
    assert_matches(found, squash(in_state(x, state).to_dense()))


@pytest.mark.parametrize("size", [0, 64])
@pytest.mark.parametrize("first_row", [0, 8])
def test_a_freed_storage_is_an_error(size, first_row, compiler):
    model, x = Scaled(), torch.randn(8, 16)
    model.shift = torch.randn(16, 16)[first_row : first_row + 8]
    compiled = compiler(model)
    compiled(x)
    model.shift.untyped_storage().resize_(size)
    with pytest.raises(RuntimeError, match=f"storage of only {size} bytes"):
        compiled(x)


def test_tangents_of_forward_mode_pass_through():
    # Not as one whole graph: a new PyTorch breaks the graph by itself at a tangent.
    compiled = torch.compile(squash, backend="fuseplan")
    x, tangent = torch.randn(8, 16), torch.randn(8, 16)
    compiled(x)
    with forward_ad.dual_level():
        found, expected = (
            forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent)))
            for function in (compiled, squash)
        )
        assert_matches(tuple(found), tuple(expected))
