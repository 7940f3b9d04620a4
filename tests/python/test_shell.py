"""The man page and the completion."""

import re
import shlex
import shutil

import pytest

from support import REPOSITORY, TOOL, output

COMPLETE = """
source "$1"
COMP_WORDS=("${@:2}")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_fuseplan
echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("f", "fuse formulas"),
        ("fuse m.onnx --ke", "--kernels --keep-source"),
        ("cost m.onnx --ke", ""),
        ("m.onnx --str", "--strategy"),
        ("plan m.onnx --out", "--output"),
        ("plan --strategy ''", "optimal greedy all none"),
        ("plan --objective = p", "p95"),
        ("plan --objective=p", "--objective=p95"),
        ("cost --count =", "kernel onnx"),
        ("plan --target o", "onnx ort"),
        ("targets h", "h100"),
        ("profile ''", "import merge show"),
        ("plan ''", ""),
        ("plan --hardware ''", ""),
    ],
)
def test_completion(typed, offered):
    script = REPOSITORY / "cli/completion.bash"
    words = output(
        "-c", COMPLETE, "bash", script, TOOL, *shlex.split(typed), tool=shutil.which("bash")
    )
    assert words.split() == offered.split()


def test_the_man_page_has_every_command_and_option():
    page = (TOOL.parent / "fuseplan.1").read_text().replace("\\-", "-")
    terms = set(re.findall(r"^\\fB(?:-., )?([a-z-]+)\\fR ", page, re.MULTILINE))
    commands = re.findall(r"^  ([a-z]+)", output("--help"), re.MULTILINE)
    helps = "".join(output(command, "--help") for command in commands)
    options = re.findall(r"^  (?:-., )?(--[a-z-]+)", helps, re.MULTILINE)
    assert {"plan", "--dim", "--output"} <= {*commands, *options} <= terms
