"""Plans every case of the cases_*.py files."""

import json

import pytest

from legality import all_cases
from support import output, plan_json, save_model

CASES = all_cases()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tmp_path):
    assert case.refused or case.fused or case.never, "the case asserts nothing"
    model = case.model()
    options = list(case.options)
    if case.kernels is not None:
        target = {**json.loads(output("targets", "cpu")), "kernels": case.kernels}
        (tmp_path / "target.json").write_text(json.dumps(target))
        options += ["--target", tmp_path / "target.json"]
    plan = plan_json(save_model(tmp_path, model), *options)

    def names(entry):
        nodes = model.graph.node
        return {nodes[node].output[0] for node in entry["nodes"] if node < len(nodes)}

    chosen = [
        (entry["kind"], names(entry))
        for fusion in plan["fusions"]
        for entry in (fusion, *fusion["contains"])
    ]
    refusals = [(entry["reason"], names(entry)) for entry in plan["rejected"]]
    for kind, nodes in case.fused:
        assert (kind, set(nodes.split())) in chosen, refusals
    for reason, nodes in case.refused:
        assert any(r == reason and set(nodes.split()) <= found for r, found in refusals), refusals
    assert not {kind for kind, _ in chosen} & set(case.never)


def test_every_rule_has_a_case():
    rules = {case.name.split("_")[0] for case in CASES}
    assert rules >= {f"L{number}" for number in range(1, 25)}
