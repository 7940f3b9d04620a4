"""Arguments, streams, exit statuses and output files."""

import json
import re
import resource
import signal
from pathlib import Path

import pytest

from support import EXAMPLE, REPOSITORY, cost_json, output, plan_json, run
from text_models import LINEAR, save_text

COMMANDS = re.compile(r"^  ([a-z]+) ", re.MULTILINE)


@pytest.fixture
def model(tmp_path):
    return save_text(tmp_path, LINEAR)


def error_of(result, status):
    """Checks that the run failed with one line and no output, and returns that line."""
    assert (result.returncode, result.stdout) == (status, "")
    assert result.stderr.startswith("fuseplan: ")
    assert result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("paln MODEL", "unknown command 'paln'; did you mean 'plan'?"),
        ("help cots", "unknown command 'cots'; did you mean 'cost'?"),
        ("help xyzzy", "'xyzzy' is no command"),
        ("profile improt MODEL", "did you mean 'import'?"),
        ("targets h10", "did you mean 'h100'?"),
        ("targets onnx-runtime", "did you mean 'ort'?"),
        ("explain MODEL 1", "write '#1'"),
        ("explain MODEL bais", "did you mean 'bias'?"),
        ("plan MODEL --pin fc,bais", "did you mean 'bias'?"),
        ("plan MODEL --ban softmx", "did you mean 'softmax'?"),
        ("plan MODEL --shape xx=1x2x8", "did you mean 'x'?"),
        ("plan MODEL --dump-after selct", "did you mean 'select'?"),
        ("plan MODEL -o plan.pdf", "no report is written as .pdf"),
        ("plan", "an argument is missing"),
        ("plan MODEL MODEL", "one argument too many"),
        ("plan MODEL --stratgy all", "did you mean '--strategy'?"),
        ("plan MODEL -target cpu", "did you mean '--target'?"),
        ("plan MODEL --strategy gredy", "did you mean 'greedy'?"),
        ("plan MODEL --target cpuu", "did you mean 'cpu'?"),
        ("plan MODEL --target", "--target needs a value"),
        ("plan MODEL --dim --candidates", "--dim needs a value"),
        ("plan MODEL --candidates=1", "takes no value"),
        ("plan MODEL --count onnx", "`plan` does not take --count"),
        ("plan MODEL --dim seq=3", "has batch, sequence); did you mean 'sequence'?"),
        ("cost MODEL --dim seq=3", "has batch, sequence); did you mean 'sequence'?"),
        ("plan MODEL --dim batch", "as in --dim batch=8"),
        ("plan MODEL --dim batch=-1", "whole number"),
        ("plan MODEL --dim batch=1.5", "whole number"),
        ("plan MODEL --dim batch=9223372036854775808", "below 2^63"),
        ("plan MODEL --dim batch=1 --dim batch=2", "'batch' cannot be 2"),
        ("plan MODEL --dim batch=9..1", "a range rises"),
        ("plan MODEL --dim batch=1..2 --dim sequence=1..2", "only one --dim can be a range"),
        ("plan MODEL --dim batch=1..2 --format csv", "use text or json"),
        ("cost MODEL --dim batch=1..2", "only `plan` takes a range"),
        ("plan MODEL --shape x=1x2x", "as in --shape"),
        ("plan MODEL --shape x=1x2x9", "'x' is f32[batch, sequence, 8]"),
        ("plan MODEL --budget 0", "give a number from 1"),
        ("plan MODEL --ban bais", "did you mean 'bias'?"),
        ("plan MODEL --format xml", "use text|json|csv"),
        ("plan MODEL -o fused.onnx", "no report is written as .onnx"),
        ("plan MODEL -o MODEL", "would overwrite its input"),
    ],
)
def test_wrong_usage_exits_with_2(model, words, message):
    arguments = [model if word == "MODEL" else word for word in words.split()]
    assert message in error_of(run(*arguments, cwd=model.parent), 2)
    assert list(model.parent.iterdir()) == [model]


def test_no_output_replaces_a_target(model, tmp_path):
    target = tmp_path / "mine.json"
    output("targets", "cpu", "-o", target)
    assert "overwrite its input" in error_of(run(model, "--target", target, "-o", target), 2)
    assert target.read_text() == output("targets", "cpu")


def test_bad_models_exit_with_1(tmp_path):
    assert "missing.onnx: no such file" in error_of(run(tmp_path / "missing.onnx"), 1)
    typo = save_text(tmp_path, "input x\ny = rleu(x)")
    assert error_of(run("cost", typo), 1).startswith(f"fuseplan: {typo}:3:5: unknown op")
    cycle = save_text(tmp_path, "a = relu(b); b = relu(a)")
    assert f"{cycle}: the graph has a cycle" in error_of(run("plan", cycle), 1)


def test_overflow_names_the_node(model):
    huge = ["--dim", f"batch={2**40}", "--dim", f"sequence={2**40}"]
    for command in ("cost", "plan"):
        assert re.search(r"overflow.*'fc'", error_of(run(command, model, *huge), 1))


def test_spellings_of_one_request_agree(model):
    expected = output("plan", model, "--dim", "batch=2", "--dim", "sequence=3")
    assert output(model, "--dim=sequence=3", "--dim=batch=2", "--target=CPU") == expected
    assert output("--target=cpu", "--shape", "x=2x3x8", "-o", "-", "plan", "--", model) == expected
    assert output(model, "--shape", "x=2,3,8", "--format", "TEXT") == expected


def test_a_model_can_come_from_a_pipe(model):
    assert json.loads(output("-", "--format=json", input=model.read_text())) == plan_json(model)


def test_warnings_go_to_standard_error(tmp_path):
    stale = save_text(tmp_path, "input x: f32[2]; y: f32[3] = relu(x); output y")
    result = run("cost", stale, "--format", "json")
    assert json.loads(result.stdout)["nodes"][0]["outputs"][0]["shape"] == [2]
    assert result.stderr.startswith(f"fuseplan: warning: {stale}: ")


def test_help_and_the_manual_cover_every_command_and_option():
    manual = (REPOSITORY / "docs/cli.md").read_text()
    commands = COMMANDS.findall(output("--help"))
    assert {"plan", "cost", "diff", "formulas", "targets"} <= set(commands)
    for command in commands:
        text = output(command, "--help")
        assert text == output("help", command)
        assert max(map(len, text.splitlines())) <= 100
        for word in [f"fuseplan {command}", *re.findall(r"--[a-z-]+", text)]:
            assert word in manual
    assert re.fullmatch(r"fuseplan \d+\.\d+\.\d+\n", output("--version"))
    assert (run().returncode, run().stderr) == (2, output("--help"))


def test_a_printed_target_loads_again(model, tmp_path):
    listed = json.loads(output("targets", "--format", "json"))["targets"]
    assert "cpu" in [target["name"] for target in listed]
    for name in (target["name"] for target in listed):
        assert name in output("targets")
        output("targets", name, "-o", tmp_path / "mine.json")
        mine = plan_json(model, "--target", tmp_path / "mine.json")
        assert mine == plan_json(model, "--target", name)


def test_the_extension_picks_the_format(model, tmp_path):
    for name, form in [("a.JSON", "json"), ("a.csv", "csv"), ("a.txt", "text"), ("a", "text")]:
        assert output("cost", model, "-o", tmp_path / name) == ""
        assert (tmp_path / name).read_text() == output("cost", model, "--format", form)
    output("cost", model, "-o", tmp_path / "b.csv", "--format", "json")
    assert json.loads((tmp_path / "b.csv").read_text()) == cost_json(model)


def test_replacing_a_file_keeps_its_link_and_mode(model, tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    output("cost", model, "-o", link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert json.loads(real.read_text()) == cost_json(model)


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    report = tmp_path / "cost.json"
    report.write_text("old")
    result = run("cost", EXAMPLE, "-o", report, preexec_fn=limit_file_size)
    assert f"{report}: cannot write" in error_of(result, 1)
    assert (list(tmp_path.iterdir()), report.read_text()) == ([report], "old")
    assert "make its folder" in error_of(run("cost", EXAMPLE, "-o", tmp_path / "no/a.txt"), 1)


@pytest.mark.parametrize("words", [["--help"], ["cost", EXAMPLE]])
def test_a_full_standard_output_is_noticed(words):
    with Path("/dev/full").open("w") as full:
        result = run(*words, stdout=full)
    assert result.returncode == 1
    assert "standard output: cannot write" in result.stderr


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--target", "cpu"], "For a faster model in ONNX Runtime, use `fuseplan tune`"),
        (["--target", "ort"], "--kernels LIB.so may gain more"),
    ],
)
def test_the_way_to_a_faster_model_is_shown(tmp_path, options, advice):
    summary = run("fuse", EXAMPLE, "-o", tmp_path / "fused.onnx", *options).stderr
    assert (advice in summary, summary.count("\n")) == (True, 1)
    assert ("the runtime alone" in summary) == ("ort" in options)
    assert advice in run("plan", EXAMPLE, *options).stdout
    generated = run("plan", EXAMPLE, "--kernels", "unwritten.so").stdout
    assert ("LIB.so" in generated, "`fuseplan tune` builds them" in generated) == (False, True)


def test_explain_names_its_target():
    assert "\nTarget: cpu\n" in run("explain", EXAMPLE, "#0").stdout
    generated = run("explain", EXAMPLE, "#0", "--kernels", "unwritten.so").stdout
    assert "\nTarget: ort, with generated kernels\n" in generated
    assert "quotes" in run("explain", EXAMPLE).stderr
