"""The DOT report, as Graphviz reads it."""

import json
import subprocess
import xml.etree.ElementTree as ET

import pytest
from onnx import TensorProto, helper

import fuseplan
from hostile_names import HOSTILE, hostile_model
from support import EXAMPLE, output, plan_json, run

SVG = "{http://www.w3.org/2000/svg}"


def graphviz(model, form):
    source = output("plan", model, "--format", "dot")
    result = subprocess.run(
        ["dot", f"-T{form}"], input=source.encode(), capture_output=True, check=True
    )
    assert result.stderr == b""
    return result.stdout


def test_each_fusion_is_a_cluster_of_its_nodes():
    objects = json.loads(graphviz(EXAMPLE, "dot_json"))["objects"]
    clusters = [found for found in objects if found["name"].startswith("cluster")]
    by_name = {cluster["name"]: cluster for cluster in clusters}
    fusions = plan_json(EXAMPLE)["fusions"]
    assert len(clusters) == len(fusions)
    for number, fusion in enumerate(fusions):
        cluster = by_name[f"cluster_{number}"]
        assert cluster["label"].startswith(fusion["kind"] + "\\n")
        assert {int(objects[i]["name"][1:]) for i in cluster["nodes"]} <= set(fusion["nodes"])
    assert all("label" in found and found["label"] != "\\N" for found in objects)


def test_hostile_names_stay_text(tmp_path):
    groups = list(ET.fromstring(graphviz(hostile_model(tmp_path), "svg")).iter(f"{SVG}g"))
    drawn = {g.findtext(f"{SVG}title"): [t.text for t in g.findall(f"{SVG}text")] for g in groups}
    chain = ["input0", *(f"n{node}" for node in range(len(HOSTILE))), "output0"]
    assert [drawn[name][1] for name in chain[1:-1]] == list(HOSTILE.values())
    assert {name for name in drawn if "->" in name} == set(map("{}->{}".format, chain, chain[1:]))


def test_a_long_name_is_cut_between_characters(model_file):
    node = helper.make_node("Tanh", ["x"], ["y"], "层" * 5_000)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [4])] for name in "xy"]
    model = helper.make_model(helper.make_graph([node], "g", *ends))
    assert f">{'层' * 67}…<" in graphviz(model_file(model), "svg").decode()


@pytest.mark.parametrize("form", ["dot", "html"])
def test_every_way_to_ask_gives_the_same_bytes(tmp_path, form):
    output("plan", EXAMPLE, "-o", tmp_path / f"plan.{form}")
    written = (tmp_path / f"plan.{form}").read_text("utf-8")
    assert written == output("plan", EXAMPLE, "--format", form)
    assert written == getattr(fuseplan.plan(EXAMPLE, "cpu"), f"to_{form}")()


@pytest.mark.parametrize("form", ["dot", "html"])
@pytest.mark.parametrize(
    "command",
    [
        ("cost", EXAMPLE),
        ("explain", EXAMPLE, "#0"),
        ("plan", EXAMPLE, "--dim", "sequence=1..4"),
        ("verify", EXAMPLE, EXAMPLE),
        ("fuse", EXAMPLE),
        ("targets", "cpu"),
    ],
    ids=lambda command: command[0],
)
def test_only_a_plan_has_them(tmp_path, command, form):
    assert run(*command, "-o", tmp_path / f"out.{form}").returncode == 2
    assert list(tmp_path.iterdir()) == []
