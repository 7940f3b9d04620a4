"""The command line's view of the passes."""

import re

import pytest

from support import EXAMPLE, cost_json, output, plan_json, run

PLANNING = ["shapes", "sizes", "canonicalise", "annotate", "enumerate", "select"]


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
