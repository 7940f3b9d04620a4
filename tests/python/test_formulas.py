"""`fuseplan formulas`, and the page of the manual that is made from it."""

import csv
import json
import os
import re

from support import REPOSITORY, output

PAGE = REPOSITORY / "docs" / "formulas.md"
OPENING = """\
# Formulas

Each op kind's cost, from the real cost functions run on a sample node with symbolic sizes. A sample
is a line of the text IR with types in place of operands; of several statements, the last is meant.
[costs.md](costs.md) gives the rules, and says how to regenerate this page from `fuseplan formulas`.
A kind that is not here is uncounted; that command lists them.
"""


def formulas(count):
    """Returns the rows of one convention."""
    return json.loads(output("formulas", "--count", count, "--format", "json"))["formulas"]


def page():
    """Returns the page, with a table for each family."""
    families = {}
    for kernel, onnx in zip(formulas("kernel"), formulas("onnx"), strict=True):
        families.setdefault(kernel["family"], []).append((kernel, onnx))
    del families["none"]

    text = OPENING
    for family, rows in families.items():
        text += f"\n## `{family}`\n\n| Sample | FLOPs | Bytes | ns | `onnx` FLOPs |\n"
        text += "|---|---|---|---|---|\n"
        for kernel, onnx in rows:
            cells = [kernel[key] for key in ("sample", "flops", "bytes", "overhead_ns")]
            cells = [f"`{cell}`" if cell else "uncounted" for cell in [*cells, onnx["flops"]]]
            text += f"| {' | '.join(cells)} |\n"
    return text


def test_the_manual_is_current():
    if os.environ.get("FUSEPLAN_UPDATE_GOLDEN"):
        PAGE.write_text(page())
    assert PAGE.read_text() == page(), "run this test with FUSEPLAN_UPDATE_GOLDEN=1"


def test_every_kind_is_listed():
    kinds = re.findall(
        r'^FP_OP\(\w+,\s*"(\w+)"', (REPOSITORY / "ir/ops.def").read_text(), re.MULTILINE
    )
    for count in ["kernel", "onnx"]:
        assert list(dict.fromkeys(row["op"] for row in formulas(count))) == kinds
        assert set(kinds) <= set(re.findall(r"\w+", output("formulas", "--count", count)))


def test_each_format_has_the_formula():
    sample = "matmul(f32[m, k], f32[k, n])"
    rows = list(csv.DictReader(output("formulas", "--format", "csv").splitlines()))
    assert rows == [{key: cell or "" for key, cell in row.items()} for row in formulas("kernel")]

    (row,) = (row for row in rows if row["sample"] == sample)
    sizes = {"m": 4, "n": 16, "k": 8}
    assert [eval(row[key], sizes) for key in ("flops", "bytes", "overhead_ns")] == [1024, 896, 100]
    line = f"{sample} FLOPs {row['flops']}; bytes {row['bytes']}; 100 ns"
    assert line in " ".join(output("formulas").split())
