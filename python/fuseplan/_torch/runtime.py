"""What a program calls while it runs, besides PyTorch's operators."""

import functools
from collections.abc import Sequence

import torch

from fuseplan._errors import Error
from fuseplan._torch.private import dispatch_keys, no_modes
from fuseplan._torch.sizes import Layout, span


@functools.cache
def _ordinary_keys(device: torch.device) -> list[int]:
    """Return the dispatch keys of a plain tensor: with autograd's, and as inference mode has it."""
    keys = []
    for is_inference in (False, True):
        with no_modes(), torch.inference_mode(is_inference):
            keys.append(dispatch_keys(torch.empty(0, device=device)).raw_repr())
    return keys


def is_ordinary(tensor: torch.Tensor, device: torch.device) -> bool:
    """Say whether a tensor's values are what its memory holds, where its strides say.

    Each other state that a tensor can be in has a key of its own in c10/core/DispatchKey.h: sparse,
    MKLDNN, nested and quantised layouts; a pending negation or conjugation; zeros with no memory;
    another device; fake, functional and deferred tensors; the wrappers of vmap and grad; and
    subclasses that dispatch in Python. So any key but the usual ones, known to us or not, is a no.
    """
    keys = dispatch_keys(tensor).raw_repr()
    return keys in _ordinary_keys(device) and tensor.device == device


def check_storage(tensor: torch.Tensor) -> None:
    """Fail for a tensor whose storage was freed or cut short, as FSDP does between steps."""
    end = (tensor.storage_offset() + span(Layout.of(tensor))) * tensor.element_size()
    if tensor.numel() and tensor.untyped_storage().nbytes() < end:
        raise RuntimeError(
            f"a tensor of shape {tuple(tensor.shape)} has a storage of only "
            f"{tensor.untyped_storage().nbytes()} bytes; its data is not allocated"
        )


def overlaps(changed: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> bool:
    """Say whether one of the first shares memory with another of the inputs, which it is among."""
    if len({each.untyped_storage().data_ptr() for each in inputs}) == len(inputs):
        return False
    written, ends = set(map(id, changed)), [0, 0]  # So far: of all inputs, and of changed ones.
    for tensor in sorted(filter(torch.numel, inputs), key=torch.Tensor.data_ptr):
        start, is_written = tensor.data_ptr(), id(tensor) in written
        if start < ends[not is_written]:
            return True
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        end = start + (1 + sum((size - 1) * step for size, step in steps)) * tensor.element_size()
        ends = [max(ends[0], end), max(ends[1], end * is_written)]
    return False


def as_ordinary(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return the same values in an ordinary tensor."""
    if is_ordinary(tensor, device):
        return tensor
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor.to_dense())


def conform(
    tensor: torch.Tensor, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor:
    """Return a tensor in the layout that it had while it was traced."""
    if tensor.shape != shape:
        raise Error(
            f"an operator gave a tensor of shape {tuple(tensor.shape)}, and was traced as giving "
            f"{shape}; correct its fake implementation"
        )
    pairs = zip(shape, tensor.stride(), strides, strict=True)
    if tensor.dtype == dtype and all(size == 1 or own == wanted for size, own, wanted in pairs):
        return tensor
    result = torch.empty_strided(shape, strides, dtype=dtype, device=tensor.device)
    # Along an axis of stride 0, every element is the first.
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    result[distinct] = tensor[distinct]
    return result


def view(tensor: torch.Tensor, shape: list[int], strides: list[int] | None) -> torch.Tensor:
    """View a tensor's elements, taken in row-major order, through these strides."""
    return tensor.contiguous().as_strided(shape, strides) if strides else tensor.reshape(shape)


def unview(seen: torch.Tensor, strides: list[int] | None, shape: tuple[int, ...]) -> torch.Tensor:
    """Return the tensor of which this one is such a view."""
    order = sorted(range(seen.dim()), key=lambda axis: -strides[axis] if strides else axis)
    return seen.permute(order).reshape(shape).detach()
