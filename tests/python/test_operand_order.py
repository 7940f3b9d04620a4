"""Swapping the operands of any Add or Mul never changes what is recognised (L10)."""

import random

import pytest

import cases_activations
import cases_norms
from support import plan_json

CASES = [case for case in cases_activations.CASES + cases_norms.CASES if case.fused]


def chosen(path):
    return [(fusion["kind"], fusion["nodes"]) for fusion in plan_json(path)["fusions"]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_swapped_operands_give_the_same_plan(case, model_file):
    model, coin = case.model(), random.Random(case.name)
    expected = chosen(model_file(model))
    for _ in range(3):
        for node in model.graph.node:
            if node.op_type in {"Add", "Mul"} and coin.random() < 0.5:
                node.input.reverse()
        assert chosen(model_file(model)) == expected
