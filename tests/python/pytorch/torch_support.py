"""Runs functions through the backend of torch.compile, beside eager PyTorch."""

import torch
from torch.utils import _pytree as pytree

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 2e-2}


def assert_matches(found, expected, scale=None, rounded_to=None):
    """Floats may differ by a share of the largest; NaN, Inf, dtypes and strides may not."""
    for own, theirs in zip(pytree.tree_leaves(found), pytree.tree_leaves(expected), strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert own == theirs
            continue
        margin = 0
        if theirs.is_floating_point() and theirs.numel():
            largest = scale or theirs.detach().nan_to_num(0, 0, 0).abs().max().item()
            margin = (
                max(TOLERANCES.get(each, 1e-4) for each in (theirs.dtype, rounded_to)) * largest
            )
        torch.testing.assert_close(own, theirs, rtol=0, atol=margin, equal_nan=True)
        assert layout_of(own) == layout_of(theirs)


def layout_of(value):
    """The strides that say anything."""
    if not isinstance(value, torch.Tensor) or not value.numel():
        return None
    return [stride for size, stride in zip(value.shape, value.stride(), strict=True) if size > 1]


def _sharing(tensors):
    """For each tensor, the first that has its storage, and where in that it starts."""
    tensors = [each for each in tensors if isinstance(each, torch.Tensor) and each.numel()]
    storages = [each.untyped_storage().data_ptr() for each in tensors]
    return [(storages.index(s), t.storage_offset()) for s, t in zip(storages, tensors, strict=True)]


def _twin(value):
    if not isinstance(value, torch.Tensor):
        return value
    twin = value.new_empty(0).set_(
        value.untyped_storage().clone(), value.storage_offset(), value.shape, value.stride()
    )
    return twin.requires_grad_(value.requires_grad)


def observed(function, inputs):
    """Results, their aliasing, changes to the inputs, random numbers and gradients."""
    own = [_twin(value) for value in inputs]
    torch.manual_seed(1)
    outputs = pytree.tree_leaves(function(*own))
    record = [outputs, own, _sharing(own + outputs), torch.rand(1)]
    if results := [y for y in outputs if getattr(y, "requires_grad", False)]:
        leaves = [x for x in own if getattr(x, "requires_grad", False)]
        slopes = [torch.randn(y.shape).to(y) for y in results]
        gradients = torch.autograd.grad(results, leaves, slopes, materialize_grads=True)
        record.append([gradient.contiguous() for gradient in gradients])
        record.append(torch.rand(1))
    return record


def assert_same_as_eager(compiled, function, *inputs):
    assert_matches(observed(compiled, inputs), observed(function, inputs))
