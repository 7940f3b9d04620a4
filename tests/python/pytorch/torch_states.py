"""The states that a tensor can be in, each as a function of an ordinary tensor."""

import torch
from torch.testing._internal.two_tensor import TwoTensor


def _misaligned(tensor):
    memory = bytearray(tensor.numel() * tensor.element_size() + 1)
    return torch.frombuffer(memory, dtype=tensor.dtype, offset=1).view(tensor.shape).copy_(tensor)


def _for_inference(tensor):
    with torch.inference_mode():
        return tensor.clone()


def _reversed_axes(tensor):
    order = list(range(tensor.dim()))[::-1]
    return tensor.permute(order).contiguous().permute(order)


class Marked(torch.Tensor):
    """A subclass that changes nothing."""


# These can take the place of a parameter's data.
IN_PLACE = {
    "f64": torch.Tensor.double,
    "bf16": torch.Tensor.bfloat16,
    "transposed": _reversed_axes,
    "offset": lambda x: torch.cat([x, x])[len(x) :],
    "gaps": lambda x: torch.stack([x, x], -1)[..., 0],
    "expanded": lambda x: x[:1].expand(x.shape),
    "misaligned": _misaligned,
    "negated": lambda x: torch._neg_view(-x),  # noqa: SLF001
    "imaginary part of a conjugate": lambda x: torch.complex(x, -x).conj().imag,
    "zeros with no memory": lambda x: torch._efficientzerotensor(x.shape),  # noqa: SLF001
    "copy on write": lambda x: x._lazy_clone(),  # noqa: SLF001
    "shared": lambda x: x.clone().share_memory_(),
}
STATES = IN_PLACE | {
    "inference": _for_inference,
    "subclass": lambda x: x.as_subclass(Marked),
    "dispatching subclass": lambda x: TwoTensor(x, x.clone()),
    "sparse": torch.Tensor.to_sparse,
    "mkldnn": torch.Tensor.to_mkldnn,
}
