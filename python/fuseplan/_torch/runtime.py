"""What a program calls while it runs, besides PyTorch's operators."""

import ctypes
import functools
from typing import NoReturn

import torch

from fuseplan import _header as fp
from fuseplan._errors import Error

allocate = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]


@functools.cache
def team() -> int | None:
    """Return the address of the GOMP_parallel that runs PyTorch's own threads, if there is one."""
    if not torch.backends.openmp.is_available():  # type: ignore[no-untyped-call]
        return None
    # In the order in which the dynamic linker looks.
    for library in (None, torch._C.__file__):
        if function := getattr(ctypes.CDLL(library), "GOMP_parallel", None):
            return ctypes.cast(function, ctypes.c_void_p).value
    return None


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


def fail(status: int) -> NoReturn:
    """Raise what PyTorch would have, for a kernel's failure."""
    if status == fp.ERR_ARGUMENT:
        raise IndexError("index out of range in a kernel of fuseplan's")
    if status == fp.ERR_NOMEM:
        raise MemoryError("a kernel of fuseplan's has no memory for its scratch space")
    if status == fp.ERR_UNSUPPORTED:
        raise Error("this CPU lacks the instructions that FUSEPLAN_ISA asked for; unset it")
    raise Error("the sizes of a kernel's operands do not fit one another")
