"""Finds the Device of a graph."""

import functools

import torch
from torch import fx

from fuseplan._torch.cpu import Cpu
from fuseplan._torch.device import Device
from fuseplan._torch.gpu import Gpu
from fuseplan._torch.lower import place_of

# ROCm calls its devices "cuda" too.
KINDS: dict[str, type[Device]] = {"cpu": Cpu} if torch.version.hip else {"cpu": Cpu, "cuda": Gpu}


@functools.cache
def _device(kind: type[Device], where: torch.device) -> Device:
    return kind(where)


def device_of(graph: fx.Graph) -> Device:
    """Return the device on which the graph does its work."""
    where = place_of(graph)
    return _device(KINDS.get(where.type, Device), where)
