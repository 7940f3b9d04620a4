"""The names in models, targets, profiles and paths stay text, on both streams."""

import ast
import csv
import json
import os
import re
import unicodedata

import pytest

from support import REPOSITORY, TOOL, parse_model, run

FORMATS = REPOSITORY / "tests/formats"
# A formula, three ways to drive a terminal, a new line, a turn of direction, and no UTF-8.
TEXT = "=EVIL\x1b[2J\x9b2J\x7f\nEVIL\u202e"
NAME = TEXT + os.fsdecode(b"\xff")
SPELLED = "".join(f"\\x{byte:02x}" for byte in os.fsencode(NAME))

MODEL = """fuseplan 1
input "$x": f32["$size", 8]
weight w: f32[8, 8]; weight b: f32[8]
"$p" = matmul("$x", w) @"$fc"
"$s": f32[3] = add("$p", b) @"$bias"
"$y" = opaque("$s", type="$op") @"$spell"
output "$y"
""".replace("$", SPELLED)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Files with the name in their own names, and wherever else one can stand."""
    folder = tmp_path_factory.mktemp("names")
    target = json.loads((FORMATS / "target-v1-device.json").read_text())
    target |= {"name": TEXT, "description": TEXT, "backend": TEXT, "hardware": TEXT}
    target["kernels"] |= {TEXT: {}, "matmul_bias": {}}
    target["device"]["routines"] = [{"name": TEXT, "tiles": [[1, 1, 1]], "launch_ns": 5}]
    texts = {"MODEL": MODEL, "TARGET": json.dumps(target, ensure_ascii=False)}
    texts["BAD"] = json.dumps(target | {TEXT: 1})
    names = (
        r'"(Example CPU|x86_64|runtime 1.0|cpu|edge-npu|batch|fc|bias(?="\]))"|"add", "op": "add"'
    )
    for key, sample in {
        "PROFILE": "profile-v1.json",
        "TELEMETRY": "telemetry-v1.jsonl",
        "PLAN": "version1.plan.json",
    }.items():
        text = (FORMATS / sample).read_text().replace('"batch": 1, "m"', '"m"')
        texts[key] = re.sub(names, lambda _: json.dumps(TEXT), text)
    texts["TELEMETRY"] += (FORMATS / "telemetry-v1.jsonl").read_text() + TEXT
    for key, text in texts.items():
        (folder / f"{NAME}{key}").write_text(text, encoding="utf-8")
    return {key: folder / f"{NAME}{key}" for key in texts} | {
        "PLAIN": FORMATS / "version1.plan.json"
    }


def words_of(line, paths):
    return [paths.get(word) or word.replace("$", NAME) for word in line.split()]


def streams(tmp_path, words):
    """The exit status, and both streams, which must be UTF-8."""
    out, errors = tmp_path / "out", tmp_path / "errors"
    redirect = f'exec "$@" >{out} 2>{errors}'
    status = run("-c", redirect, "sh", TOOL, *words, tool="/bin/sh", cwd=tmp_path).returncode
    return status, out.read_bytes().decode(), errors.read_bytes().decode()


def assert_only_text(text):
    assert not [c for c in text if unicodedata.category(c)[0] == "C" and c != "\n"], text
    assert not re.search("^EVIL", text, re.MULTILINE | re.IGNORECASE), text


PRICED = "--target TARGET --profile PROFILE"
REPORTS = {
    f"plan MODEL {PRICED} --dump-after all --cache MODEL": "text json csv dot html",
    f"plan MODEL {PRICED} --dim $size=1..4": "text json",
    f"cost MODEL {PRICED} --dump-after all": "text json csv",
    f"explain MODEL $fc $spell {PRICED}": "text json",
    f"fuse MODEL {PRICED} -o -": "text",
    f"diff MODEL MODEL {PRICED}": "text json",
    "diff PLAN PLAIN": "text json",
    "profile show PROFILE": "text json csv",
    "profile import TELEMETRY": "json",
    "profile merge PROFILE PROFILE": "json",
    "targets TARGET": "json",
}


@pytest.mark.parametrize(
    ("line", "form"), [(line, form) for line, forms in REPORTS.items() for form in forms.split()]
)
def test_reports_and_warnings(paths, tmp_path, line, form):
    status, report, warnings = streams(tmp_path, [*words_of(line, paths), "--format", form])
    assert status == 0, warnings
    assert "EVIL" in report
    assert_only_text(report + warnings)
    if form == "json":
        assert json.loads(report)["format"].startswith("fuseplan.")
    if form == "csv":
        fields = [field for row in csv.reader(report.splitlines()) for field in row]
        assert not [field for field in fields if field.lstrip().startswith(tuple("=+-@"))]


def test_a_printed_target_means_the_same(paths, tmp_path):
    printed = streams(tmp_path, ["targets", paths["TARGET"]])[1]
    assert json.loads(printed) == json.loads(paths["TARGET"].read_bytes())


@pytest.mark.parametrize(
    "line",
    [
        "$",
        "help $",
        "cost $.onnx",
        "cost MODEL $",
        "cost MODEL --EVIL\x1b$",
        "cost MODEL --count $",
        "cost MODEL --dim $",
        "cost MODEL --dim other=1",
        "cost MODEL --shape $x=1",
        "cost MODEL --dump-after $",
        "cost MODEL --target $",
        "cost MODEL --target BAD",
        "cost MODEL --profile PROFILE",
        "cost MODEL -o MODEL",
        "cost MODEL -o $/report",
        "explain MODEL $f",
        "plan MODEL --pin $fc,$spell",
        "plan MODEL --ban $",
        "fuse MODEL -o $.json",
        "fuse MODEL -o out --kernels MODEL",
        "diff MODEL PLAN",
        "profile $ PROFILE",
    ],
)
def test_errors(paths, tmp_path, line):
    status, _, errors = streams(tmp_path, words_of(line, paths))
    assert status in {1, 2}
    assert "EVIL" in errors.splitlines()[-1]
    assert all(line.startswith("fuseplan: ") for line in errors.splitlines())
    assert_only_text(errors)


@pytest.mark.parametrize(("name", "cause"), [(TEXT, "has no size"), (NAME, "not UTF-8")])
def test_the_errors_of_verify(tmp_path, name, cause):
    spelled = os.fsencode(name)
    stand_in = "N" * len(spelled)
    model = parse_model(f"g (float[{stand_in}] x) => (float[{stand_in}] y) {{ y = Relu(x) }}")
    (tmp_path / TEXT).write_bytes(model.SerializeToString().replace(stand_in.encode(), spelled))
    errors = streams(tmp_path, ["verify", TEXT, TEXT, "--dim", "other=1"])[2]
    assert ("EVIL" in errors, cause in errors, errors.count("\n")) == (True, True, 1)
    assert_only_text(errors)


def test_the_lines_that_load_kernels(tmp_path):
    words = ["fuse", FORMATS / "layer.onnx", "-o", f"{NAME}é", "--kernels", "kernels.so"]
    status, lines, _ = streams(tmp_path, words)
    assert status == 0
    assert_only_text(lines)
    assert ast.parse(lines).body[-1].value.args[0].value == f"{NAME}é"
