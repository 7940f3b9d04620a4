"""What `cost` and `plan` print, in each format."""

import csv
import json
import re
import unicodedata

import pytest

from support import EXAMPLE, cost_json, output, plan_json, run
from text_models import LINEAR, layers, save_text

SCREEN_LINES, SCREEN_WIDTH = 40, 100


def csv_rows(command, model, *args):
    return list(csv.DictReader(output(command, model, "--format", "csv", *args).splitlines()))


def test_cost_json_is_symbolic_until_sizes_are_bound(tmp_path):
    model = save_text(tmp_path, LINEAR)
    report = cost_json(model, "--dim", "batch=1")
    head = {"format": "fuseplan.cost", "version": 1, "count": "kernel", "target": "cpu"}
    assert report.items() >= {**head, "dims": {"batch": 1}, "symbols": {}}.items()
    assert report["nodes"][0] == {
        "id": 0,
        "name": "fc",
        "op": "matmul",
        "outputs": [{"name": "p", "dtype": "f32", "shape": [1, "sequence", 16]}],
        "flops": "256*sequence",
        "bytes": "96*sequence + 512",
        "overhead_ns": 100,
        "time_ns": None,
    }
    assert (report["parameters"], report["parameter_bytes"]) == (144, 576)
    bound = cost_json(model, "--shape", "x=1x5x8")
    assert bound["total"]["flops"] == 5 * (256 + 16)
    assert bound["total"]["time_ns"] == pytest.approx(sum(n["time_ns"] for n in bound["nodes"]))


def test_symbols_get_identifiers_and_bind_by_either_name(tmp_path):
    model = save_text(tmp_path, 'input x: f32["past = 1", "lambda"]; y = relu(x); output y')
    report = cost_json(model)
    assert sorted(report["symbols"].values()) == ["lambda", "past = 1"]
    assert eval(report["total"]["flops"], dict.fromkeys(report["symbols"], 3)) == 9
    for name in ("past = 1", "past_1"):
        assert cost_json(model, "--dim", f"{name}=4")["dims"] == {"past = 1": 4}


def test_counts_past_2_to_the_63_are_exact(tmp_path):
    model = save_text(tmp_path, "input x: u8[n, 3]; y = neg(x); output y")
    size = 2**62 + 1
    assert cost_json(model, "--count=onnx", f"--dim=n={size}")["total"]["flops"] == 3 * size


def test_a_time_past_64_bits_is_named_as_the_cause(tmp_path):
    model = save_text(tmp_path, f"input x: u8[{10**18}]; y = neg(x); output y")
    assert "uncounted: its time does not fit 64 bits" in output("explain", model, "y")


def test_a_node_counts_each_operand_and_a_group_each_tensor(tmp_path):
    model = save_text(tmp_path, "input x: f32[8]; s = mul(x, x); y = tanh(s); output y")
    assert cost_json(model)["nodes"][0]["bytes"] == 3 * 32
    assert plan_json(model)["after"]["bytes"] == 2 * 32


def test_an_unknown_cost_is_never_zero(tmp_path):
    model = save_text(tmp_path, 'input x: f32[4]; y = opaque(x, type="Magic") @spell; output y')
    report = cost_json(model)
    [node] = report["nodes"]
    assert [node[key] for key in ("flops", "bytes", "overhead_ns", "time_ns")] == [None] * 4
    assert node["outputs"] == [{"name": "y", "dtype": None, "shape": None}]
    assert report["total"]["uncounted"] == 1
    assert csv_rows("cost", model)[0].items() >= {"flops": "", "reason": node["reason"]}.items()
    text = output("cost", model)
    assert re.search(r"FLOPs +unknown", text)
    assert re.search(rf"#0 +spell +Magic +{re.escape(node['reason'])}", text)
    assert f"leave out 1 uncounted node, such as Magic: {node['reason']}." in output("plan", model)


def test_cost_csv_has_the_numbers_of_the_json():
    rows, nodes = csv_rows("cost", EXAMPLE), cost_json(EXAMPLE)["nodes"]
    keys = ("id", "name", "op", "flops", "bytes", "overhead_ns")
    assert [[row[k] for k in keys] for row in rows] == [[str(n[k]) for k in keys] for n in nodes]


def test_cost_text_ranks_symbolic_costs(tmp_path):
    text = output("cost", save_text(tmp_path, LINEAR), "--count", "onnx")
    assert re.search(r"FLOPs +272\*batch\*sequence\n", text)
    assert "at batch=1, sequence=128" in text
    assert re.search(r"matmul +1 +94.1% .*\n +add +1 +5.9%", text)


def test_long_expressions_are_wrapped_and_cut(tmp_path):
    nodes = [f"input x{i}: f32[length_{i}]; y{i} = relu(x{i}); output y{i}" for i in range(200)]
    text = output("cost", save_text(tmp_path, "\n".join(nodes)))
    assert "--format json has all of it" in text
    assert len(text.splitlines()) <= SCREEN_LINES
    assert max(map(len, text.splitlines())) <= SCREEN_WIDTH


def test_plan_json_adds_up():
    plan = plan_json(EXAMPLE, "--dim", "batch=2")
    names = [node["name"] for node in cost_json(EXAMPLE)["nodes"]]
    assert (plan["format"], plan["version"]) == ("fuseplan.plan", 1)
    assert (plan["dims"], plan["assumed_dims"]) == ({"batch": 2, "sequence": 128}, ["sequence"])
    saved = sum(f["parts"]["time_ns"] - f["fused"]["time_ns"] for f in plan["fusions"])
    assert plan["before"]["time_ns"] - saved == pytest.approx(plan["after"]["time_ns"])
    assert plan["lower_bound_ns"] == plan["after"]["time_ns"]
    for entry in plan["fusions"] + plan["rejected"]:
        assert entry["names"] == [names[node] for node in entry["nodes"]]
    assert all(entry["reason"] and entry["message"] for entry in plan["rejected"])


def test_candidates_lists_every_one_and_csv_agrees():
    plan = plan_json(EXAMPLE, "--candidates")
    entries = plan["fusions"] + plan["rejected"]
    assert len(entries) == plan["search"]["candidates"]
    assert len(plan["rejected"]) > len(plan_json(EXAMPLE)["rejected"])
    rows = csv_rows("plan", EXAMPLE, "--candidates")
    assert [(row["decision"], row["nodes"], row["fused_bytes"]) for row in rows] == [
        (
            entry.get("reason", "fused"),
            " ".join(map(str, entry["nodes"])),
            str(entry.get("fused", {}).get("bytes", "")),
        )
        for entry in entries
    ]


def test_plan_text_groups_equal_fusions_by_saving(tmp_path):
    text = output(save_text(tmp_path, layers([8] * 13 + [4096])), "--dim", "batch=64")
    assert "13 fusions" in text
    assert "Sizes: batch=64\n" in text
    assert "Proven optimal" in text
    assert re.search(r"×1 +matmul_bias_relu .* h13\n.* ×12 +matmul_bias_relu .* h1\n", text)


def test_plan_text_fits_one_screen(tmp_path):
    save_text(tmp_path, layers(range(8, 8 + 700)))
    lines = output("model.fuseplan", cwd=tmp_path).splitlines()
    assert len(lines) <= SCREEN_LINES
    assert max(map(len, lines)) <= SCREEN_WIDTH
    assert any(re.search(r"×687 +others", line) for line in lines)
    assert "assumed batch=1" in lines[1]


def test_plan_text_says_what_a_choice_costs(tmp_path):
    model = save_text(tmp_path, LINEAR)
    assert "The pins and bans cost nothing" in output(model, "--pin", "fc,#1")
    assert re.search(r"pins and bans cost [\d.]+ µs", output(model, "--ban", "fc"))
    assert re.search(r"Strategy: none. The optimum may be up to", output(model, "--strategy=none"))


def test_the_memo_and_the_cache_change_no_plan(tmp_path):
    plans = [plan_json(EXAMPLE, *a) for a in ([], ["--no-memo"], *[["--cache", tmp_path]] * 2)]
    memos = [plan.pop("memo") for plan in plans]
    assert all(plan == plans[0] for plan in plans)
    assert memos[1]["hits"] == 0
    assert memos[3]["misses"] == 0 < memos[2]["misses"]


@pytest.mark.parametrize("command", ["cost", "plan"])
def test_names_stay_text(tmp_path, command):
    spelled = r'"=1+1,\"\x1b[2J\x0a\xff\xc2\x9b\xe2\x80\xaeé"'
    model = save_text(
        tmp_path, LINEAR.replace("@fc", f"@{spelled}").replace("@bias", f"@{spelled}")
    )
    reports = {}
    for form in ("text", "json", "csv"):
        assert run(command, model, "--format", form, "-o", tmp_path / form).returncode == 0
        reports[form] = (tmp_path / form).read_bytes().decode("utf-8")
        assert not [c for c in reports[form] if unicodedata.category(c)[0] == "C" and c != "\n"]
    parsed = json.loads(reports["json"])
    name = parsed["nodes"][0]["name"] if command == "cost" else parsed["fusions"][0]["names"][0]
    assert name == '=1+1,"\x1b[2J\n\ufffd\x9b\u202eé'
    row = next(csv.DictReader(reports["csv"].splitlines()))
    assert row["name" if command == "cost" else "names"].startswith("'=1+1,\"\\x1b[2J")
