"""Graphs at the edge of a legality rule, and what the planner must make of each."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path

from support import parse_model


@dataclass(frozen=True)
class Case:
    """A graph in ONNX's text syntax, or a function that returns a ModelProto.

    Nodes go by their first output's name, and a set of them is one string: "p q y".
    """

    name: str  # starts with its rule: "L8_bias_enlarges_the_product"
    graph: object
    opset: int = 18
    # (reason, nodes): some refusal has this reason and at least these nodes.
    refused: tuple = ()
    # (kind, nodes): a chosen fusion, or a named part of one, has this kind and exactly these nodes.
    fused: tuple = ()
    # Kinds that neither a chosen fusion nor a part of one may have.
    never: tuple = ()
    # The target's kernels, in place of those of `cpu`.
    kernels: dict | None = None
    options: tuple = field(default_factory=tuple)

    def model(self):
        return self.graph() if callable(self.graph) else parse_model(self.graph, self.opset)


def all_cases():
    """The cases of every cases_*.py file."""
    paths = sorted(Path(__file__).parent.glob("cases_*.py"))
    return [case for path in paths for case in importlib.import_module(path.stem).CASES]
