"""The command line's view of the passes."""

import os
import re

import pytest

from support import EXAMPLE, REPOSITORY, cost_json, output, plan_json, run

PLANNING = ["shapes", "sizes", "canonicalise", "annotate", "enumerate", "select"]
GOLDEN_KERNELS = sorted((REPOSITORY / "tests" / "golden" / "kernels").glob("*.fp"))


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        (["plan"], PLANNING),
        (["cost"], ["shapes", "sizes", "annotate"]),
        (["fuse", "--format", "text", "-o", "-"], [*PLANNING, "rewrite"]),
    ],
)
def test_times_and_dumps_leave_the_result_alone(command, passes):
    result = run(*command, EXAMPLE, "--time-passes", "--dump-after", "all")
    assert result.stdout == output(*command, EXAMPLE)
    assert re.findall(r"^# (\w+) +\d+\.\d{3} ms$", result.stderr, re.MULTILINE) == passes
    assert re.findall(r"^# after (\w+)$", result.stderr, re.MULTILINE) == passes


def test_the_canonical_dump_is_the_graph_that_was_planned(tmp_path):
    dump = tmp_path / "canonical.fp"
    dump.write_text(run("plan", EXAMPLE, "--time-passes", "--dump-after", "canonicalise").stderr)
    total = cost_json(dump, "--dim", "batch=1", "--dim", "sequence=128")["total"]
    assert total["flops"] == plan_json(EXAMPLE)["before"]["flops"]


def test_an_unknown_pass_is_wrong_usage():
    result = run("plan", EXAMPLE, "--dump-after", "selcet")
    assert (result.returncode, result.stdout) == (2, "")
    assert "did you mean 'select'?" in result.stderr


@pytest.mark.parametrize("model", GOLDEN_KERNELS, ids=lambda path: path.stem)
def test_kernels_match_their_golden_text(model):
    """FUSEPLAN_UPDATE_GOLDEN=1 rewrites the texts. They leave out the graph and the prices."""
    dump = run(
        "plan", model, "--kernels=unused.so", "--dim=batch=64", "--dump-after=kernels"
    ).stderr
    kernels = re.sub(r": [\d.]+ ns apart.*", "", dump[dump.index("# kernel ") :])
    if os.environ.get("FUSEPLAN_UPDATE_GOLDEN"):
        model.with_suffix(".kernels").write_text(kernels)
    assert kernels == model.with_suffix(".kernels").read_text()


@pytest.mark.parametrize("command", ["plan", "cost"])
def test_a_dump_of_kernels_needs_kernels(command):
    result = run(command, EXAMPLE, "--dump-after", "select,kernels")
    assert (result.returncode, result.stdout) == (2, "")
    assert "has the pass 'kernels'; give --kernels" in result.stderr
