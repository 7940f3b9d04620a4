"""`diff`, and plans over a range of sizes."""

import json
import re

import pytest

from support import EXAMPLE, REPOSITORY, output, plan_json, run
from text_models import LINEAR, layers, save_text

SAVED_PLAN = REPOSITORY / "tests/formats/version1.plan.json"


def diff_json(*args):
    return json.loads(output("diff", *args, "--format", "json"))


def fusion_set(fusions):
    return {(fusion["kind"], tuple(fusion["nodes"])) for fusion in fusions}


def test_models_are_compared_by_op_type(tmp_path):
    before = save_text(tmp_path, LINEAR, "a.fuseplan")
    after = save_text(tmp_path, LINEAR.replace("add(p, b)", "relu(p)"), "b.fuseplan")
    report = diff_json(before, after, "--dim", "sequence=10")
    counts = {op["op"]: (op["before"]["flops"], op["after"]["flops"]) for op in report["ops"]}
    assert counts == {"matmul": (2560, 2560), "add": (160, 0), "relu": (0, 160)}
    assert report["after"]["assumed_dims"] == ["batch"]
    text = output("diff", before, after)
    assert re.search(r"add +1 +0 ", text)
    assert "matmul" not in text.split("Op types")[1]
    assert "No op type changed" in output("diff", before, "-", input=before.read_text())


def test_saved_plans_are_compared_by_fusion(tmp_path):
    a, b = tmp_path / "a.json", tmp_path / "b.json"
    model = save_text(tmp_path, layers([8] * 4))
    output(model, "-o", a)
    output(model, "-o", b, "--ban", "h2")
    report = diff_json(a, b)
    assert fusion_set(report["removed"]) == {("matmul_bias_relu", (3, 4, 5))}
    assert report["added"] == [{"kind": "matmul_bias", "nodes": [3, 4], "names": ["p1", "s1"]}]
    assert report["after"]["time_ns"] == json.loads(b.read_text())["after"]["time_ns"]
    assert re.search(r"removed +×1 +matmul_bias_relu +3 nodes +h2", output("diff", a, b))


def test_a_version_1_plan_still_reads(tmp_path):
    resaved = tmp_path / "resaved.json"
    text = json.dumps(json.loads(SAVED_PLAN.read_text()), indent=4, sort_keys=True)
    resaved.write_text(f"\ufeff\n{text}", encoding="utf-8", newline="\r\n")
    report = diff_json(SAVED_PLAN, resaved)
    assert report["before"] == report["after"]
    assert (report["before"]["fusions"], report["removed"], report["added"]) == (1, [], [])
    assert "the same fusions" in output("diff", SAVED_PLAN, resaved)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "a newer fuseplan saved this plan"),
        ("fuseplan.plan", "fuseplan.cost", "this JSON is no plan"),
        ('"nodes": [0, 1]', '"nodes": [0, -1]', '"nodes" is missing or is not'),
        ('"after"', '"later"', '"after" is missing'),
        ('"fusions": [', '"fusions": ', "is not valid JSON"),
    ],
)
def test_a_damaged_plan_is_refused(tmp_path, old, new, message):
    damaged = tmp_path / "damaged.json"
    damaged.write_text(SAVED_PLAN.read_text().replace(old, new))
    result = run("diff", SAVED_PLAN, damaged)
    assert result.returncode == 1
    assert result.stderr.startswith(f"fuseplan: {damaged}")
    assert message in result.stderr


def test_plans_take_no_model_and_no_sizes():
    for args in ([EXAMPLE], [SAVED_PLAN, "--dim", "batch=1"]):
        assert run("diff", SAVED_PLAN, *args).returncode == 2


def test_a_sweep_agrees_with_plans_on_both_sides_of_each_flip():
    ranges = plan_json(EXAMPLE, "--dim", "sequence=1..300")["ranges"]
    assert len(ranges) > 1
    assert [r["first"] for r in ranges] + [301] == [1] + [r["last"] + 1 for r in ranges]
    fusions = set()
    for stretch in ranges:
        assert stretch["removed"] or stretch["added"]
        fusions = fusions - fusion_set(stretch["removed"]) | fusion_set(stretch["added"])
        for size in (stretch["first"], stretch["last"]):
            assert fusion_set(plan_json(EXAMPLE, f"--dim=sequence={size}")["fusions"]) == fusions
    text = output("plan", EXAMPLE, "--dim", "sequence=1..300")
    assert f"\nsequence={ranges[-1]['first']}" in text


def test_a_sweep_without_flips_says_so(tmp_path):
    text = output(save_text(tmp_path, LINEAR), "--dim", "sequence=4..64")
    assert "the plan is the same" in " ".join(text.split())
    assert "assumed batch=1" in text


def test_a_size_that_follows_the_range_is_not_called_fixed(tmp_path):
    model = save_text(
        tmp_path, "input a: f32[m, k]; input b: f32[j, 4]; y = matmul(a, b); output y"
    )
    assert plan_json(model, "--dim", "k=2..9")["dims"] == {"m": 1}
