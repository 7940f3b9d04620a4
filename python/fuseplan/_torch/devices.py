"""Finds the Device of a graph."""

import functools
from collections.abc import Callable

import torch
from torch import fx

from fuseplan._torch.cpu import Cpu
from fuseplan._torch.device import Device
from fuseplan._torch.gpu import Gpu
from fuseplan._torch.lower import place_of

# ROCm calls its devices "cuda" too.
KINDS: dict[str, Callable[[torch.device], Device]] = (
    {"cpu": Cpu} if torch.version.hip else {"cpu": Cpu, "cuda": Gpu}
)


@functools.cache
def _device(kind: Callable[[torch.device], Device], where: torch.device) -> Device:
    return kind(where)


def device_at(where: torch.device) -> Device:
    """Return the Device for one of PyTorch's."""
    return _device(KINDS.get(where.type, Device), where)


def device_of(graph: fx.Graph) -> Device:
    """Return the device on which the graph does its work."""
    return device_at(place_of(graph))
