"""`tune` writes what it measured to be faster, else the original. Verdicts use made-up times."""

import contextlib
import itertools
import json
import os
import pty
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import fuseplan
from fuseplan._tune import duels, race, tuner
from fuseplan._tune.race import Outcome
from support import EXAMPLE, TOOL, parse_model, run, run_onnx

TWO_CHAINS = """g (float[32, 64] x, float[64, 64] w) => (float[32, 64] y) <float half = {0.5}> {
    a = Tanh(x)  b = Mul(a, half)  c = Add(b, x)  m = MatMul(c, w)
    d = Abs(m)  e = Sqrt(d)  f = Neg(e)  g = Exp(f)  y = Sub(g, half) }"""
FEEDS = {"x": np.ones((32, 64), np.float32), "w": np.eye(64, dtype=np.float32)}


def outcome(*speedups):
    return Outcome([1e6] * len(speedups), [1e6 / speedup for speedup in speedups])


def ops_of(subject):
    functions = {each.name: each.node for each in subject.proto.functions}
    return {op.op_type for n in subject.proto.graph.node for op in functions.get(n.op_type, [n])}


@pytest.fixture
def speeds(monkeypatch):
    """`speeds(whole, alone)` makes up each race's speed-up from its entrant, which does run."""

    def fixed(speedup_of):
        def pretend(entrants, threads, _seconds, **_):
            race.race(entrants, threads, 0)
            first, *others = (subject for subject, _ in entrants)
            base = speedup_of(first) if first.name == "the fused model" else 1
            return [outcome(*[speedup_of(subject) / base] * 8) for subject in others]

        return pretend

    def set_speeds(whole, alone=lambda _: 2):
        monkeypatch.setattr(tuner, "race", fixed(whole))
        monkeypatch.setattr(duels, "race", fixed(alone))

    return set_speeds


def loaded(text):
    """Runs the lines that the report ends with."""
    names = {}
    exec(text[text.index("# To load") :], names)
    return names["session"]


def test_the_command_writes_a_model_that_loads_as_it_says(tmp_path):
    name = "it's <b>.onnx"
    words = "-o", name, "--seconds=0.2", "--dim", "sequence=24", "--report", "r.json", "--threads=2"
    result = run("tune", EXAMPLE, *words, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads((tmp_path / "r.json").read_text())
    with contextlib.chdir(tmp_path):
        session = loaded(result.stdout)
    feeds = {value.name: np.ones((2, 7), np.int64) for value in session.get_inputs()}

    assert {path.name for path in tmp_path.iterdir()} == {name, "it's <b>.so", "r.json"}
    np.testing.assert_allclose(session.run(None, feeds), run_onnx(EXAMPLE, feeds), atol=1e-4)
    assert (report["match"], report["threads"], report["shapes"]["input_ids"]) == (True, 2, [1, 24])
    assert report["speedup"] == (report["race"]["speedup"] if report["fusions"] else 1)
    assert report["candidates"][0]["speedup"] > 0
    for side in ("before", "after"):
        total = sum(op[side]["ns"] for op in report["ops"] if op[side])
        assert total == pytest.approx(report[f"{side}_ns"], rel=1e-3)


def test_a_fusion_that_loses_is_left_out(speeds, model_file, tmp_path):
    def whole(subject):
        return {0: 1, 1: 1.5, 2: 1.2}[len(subject.proto.functions)]

    speeds(whole, alone=lambda piece: 0.5 if "Sqrt" in ops_of(piece) else 2)
    path, report = model_file(TWO_CHAINS), tmp_path / "report.html"
    result = fuseplan.tune(path, tmp_path / "<i>.onnx", kernels=tmp_path / "k.so", report=report)
    found = result.to_dict()
    written = [node.op_type for node in onnx.load(tmp_path / "<i>.onnx").graph.node]

    assert written[1:] == ["MatMul", "Abs", "Sqrt", "Neg", "Exp", "Sub"]
    assert result.speedup == pytest.approx(1.5)
    assert {each["first"]: each["kept"] for each in found["candidates"]} == {"c": True, "y": False}
    assert "runs 1.50× as fast" in str(result)
    assert "Left out: 1 fusion " in str(result)
    assert "generated generic" in str(result)
    assert "k.so" in str(result)
    np.testing.assert_allclose(
        loaded(str(result)).run(None, FEEDS), run_onnx(path, FEEDS), atol=1e-6
    )
    assert {(*each["nodes"], each["after_ns"]) for each in found["candidates"]} == {
        (0, 1, 2, 500_000),
        (4, 5, 6, 7, 8, 2_000_000),
    }
    assert r"\u003ci>.onnx runs 1.50" in report.read_text()
    assert "<i>" not in report.read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TWO_CHAINS, "the best fused one was not faster (0.90×)"),
        (TWO_CHAINS[: TWO_CHAINS.index("<")] + "{ y = MatMul(x, w) }", "no fusion is expected"),
    ],
)
def test_what_is_not_faster_is_replaced_by_the_original(text, words, speeds, model_file, tmp_path):
    speeds(lambda _: 0.9)
    path, output = model_file(text), tmp_path / "out.onnx"
    result = fuseplan.tune(path, output)

    assert str(result).startswith(f"{output} is the original graph: {words}")
    assert result.speedup == 1
    assert onnx.load(output).graph == onnx.load(path).graph
    assert "register_custom_ops_library" not in str(result)
    assert fuseplan.verify(path, output, kernels=tmp_path / "out.so", runs=0)


def test_a_result_that_does_not_verify_writes_nothing(model_file, tmp_path, monkeypatch):
    """The compiler is a script that miscompiles."""
    path, output, compiler = model_file(TWO_CHAINS), tmp_path / "out.onnx", tmp_path / "cc"
    compiler.write_text(
        "#!/bin/sh\n"
        'for word; do case $word in *.c) sed -i "s/= vtanh(/= verf(/" "$word";; esac; done\n'
        'exec cc "$@"\n'
    )
    compiler.chmod(0o755)
    output.write_text("the old one")
    monkeypatch.setenv("CC", str(compiler))
    before = set(tmp_path.iterdir())
    result = run("tune", path, "-o", output, "--seconds=0.1", "--report", tmp_path / "r.json")

    assert (result.returncode, result.stdout) == (1, "")
    assert "nothing was written. They first part at node 'c' (Add)" in result.stderr
    assert (set(tmp_path.iterdir()), output.read_text()) == (before, "the old one")


@pytest.mark.parametrize(
    ("speedups", "is_faster"),
    [
        ([1.05] * 8, True),
        ([1.005] * 100, False),
        ([1.05] * 6 + [0.9] * 2, False),
        ([1.05] * 75 + [0.9] * 25, True),
        ([1.05] * 55 + [0.9] * 45, False),
    ],
)
def test_a_gain_must_be_beyond_doubt(speedups, is_faster):
    assert outcome(*speedups).is_faster == is_faster


@pytest.mark.parametrize(("disturbed", "runs"), [(90, 8), (200, race.DECIDING_ROUNDS)])
def test_one_disturbed_round_of_a_slow_model_vetoes_no_gain(disturbed, runs, monkeypatch):
    times = {"a": itertools.repeat(100), "b": itertools.chain([90] * 3, [disturbed], [90] * 99)}
    monkeypatch.setattr(race, "Session", lambda name, **_: SimpleNamespace(call=lambda _: name))
    monkeypatch.setattr(race, "stopwatch", lambda name, _: times[name].__next__)
    (found,) = race.race([("a", {}), ("b", {})], 1, 0, loads=2, decides=True)

    assert (found.is_faster, len(found.own_ns)) == (True, runs)
    assert found.speedup == pytest.approx(100 / 90)


@pytest.mark.parametrize(
    ("dims", "new", "past"),
    [
        ({}, 1, 128),
        ({"total_length": 512}, 1, 511),
        ({"total_length": 40, "s": 8}, 8, 32),
        ({"total_length": 40, "past_length": 30}, 10, 30),
    ],
)
def test_a_decoders_lengths_fit_one_another(dims, new, past, speeds, tmp_path):
    speeds(lambda _: 1.1)
    model = parse_model("""
        g (float[b, s, 4] x, float[b, past_length, 4] past_key, float[b, total_length, 1] mask)
            => (y) { keys = Concat <axis = 1> (past_key, x)  t = Mul(keys, mask)  y = Tanh(t) }""")
    shapes = fuseplan.tune(model, tmp_path / "out.onnx", dims=dims).to_dict()["shapes"]

    assert shapes == {"x": [1, new, 4], "past_key": [1, past, 4], "mask": [1, new + past, 1]}


def test_the_branches_of_a_merged_model_are_tuned(speeds, model_file, tmp_path):
    speeds(lambda _: 1.1)
    path = model_file("""g (bool flag, float[n, 64] x) => (float[n, 64] y) {
        y = If <then_branch = a () => (float[n, 64] t) { p = Tanh(x)  q = Mul(p, x)  t = Exp(q) },
                else_branch = b () => (float[n, 64] e) { r = Abs(x)  s = Sqrt(r)  e = Neg(s) }
        > (flag) }""")
    found = fuseplan.tune(path, tmp_path / "out.onnx").to_dict()

    assert (found["fusions"], found["needs_kernels"]) == ({"generic": 2}, True)
    assert [op["op"] for op in found["ops"] if op["after"]] == ["generated generic"]
    assert found["verification"]["parts"] == 3


def test_external_weights_random_nodes_and_given_inputs(speeds, tmp_path):
    speeds(lambda _: 1.1)
    model = parse_model("""g (float[n, 512] x) => (float[n, 512] y) {
        r = RandomNormalLike(x)  a = Add(r, w)  b = Tanh(a)  y = Mul(b, x) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(512, np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    np.savez(tmp_path / "x.npz", x=np.ones((7, 512)))
    (tmp_path / "out").mkdir()
    result = fuseplan.tune(tmp_path / "m.onnx", tmp_path / "out/m.onnx", inputs=tmp_path / "x.npz")
    found = result.to_dict()

    assert (found["shapes"], found["fusions"]) == ({"x": [7, 512]}, {"generic": 1})
    assert found["candidates"][0]["speedup"] == 2
    assert not onnx.load(tmp_path / "out/m.onnx").graph.node[0].attribute  # No seed was left in it.
    assert loaded(str(result)).run(None, {"x": np.ones((1, 512), np.float32)})[0].any()
    with pytest.raises(fuseplan.ModelError, match="has generated kernels; tune its original"):
        fuseplan.tune(tmp_path / "out/m.onnx", tmp_path / "again.onnx")


@pytest.mark.parametrize("is_linked", [False, True])
def test_an_external_constant_is_found_also_in_a_cache_of_links(is_linked, speeds, tmp_path):
    speeds(lambda _: 1.1)
    model = parse_model("""g (float[n, 512] x) => (float[n, 512] y) {
        w = Constant<value = float {0}>()  a = Add(x, w)  b = Tanh(a)
        c = Mul(b, x)  y = Exp(c) }""")
    model.graph.node[0].attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.ones(512, "f")))
    folder, blobs = tmp_path / "snapshot", tmp_path / "blobs"
    folder.mkdir(), blobs.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, convert_attribute=True)
    for number, file in enumerate([*folder.iterdir()] * is_linked):
        file.symlink_to(file.rename(blobs / str(number)))
    found = fuseplan.tune(folder / "m.onnx", tmp_path / "out.onnx", dims={"n": 64}).to_dict()

    assert len([*folder.iterdir()]) == 2
    assert found["candidates"][0]["speedup"] == 2
    assert found["verification"]["parts"]
    assert not found["verification"]["notes"]


def test_a_terminal_is_shown_the_progress(model_file, tmp_path):
    ours, theirs = pty.openpty()
    words = model_file(TWO_CHAINS), "-o", tmp_path / "out.onnx", "--seconds=0.1"
    subprocess.run([TOOL, "tune", *words], stdout=subprocess.PIPE, stderr=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)

    assert "timing fusion 1 of 2" in shown
    assert shown.endswith("\r\x1b[K")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "needs a file to write"),
        (["-o", "model.onnx"], 2, "would overwrite an input"),
        (["-o", "a.so"], 2, "is both the output and the library"),
        (["-o", "a.fp"], 2, "writes only ONNX"),
        (["-o", "."], 1, "cannot write there"),
        (["-o", "a.onnx", "--kernels", "no/k.so"], 1, "cannot write there"),
        (["-o", "a.onnx", "--report", "r.csv"], 2, ".txt, .json or .html"),
        (["-o", "a.onnx", "--threads", "0"], 2, "threads cannot be 0"),
        (["-o", "a.onnx", "--seconds", "0"], 2, "seconds cannot be"),
        (["-o", "a.onnx", "--dim", "m=3"], 2, "has no size 'm'"),
    ],
)
def test_the_command_fails_in_one_line(words, status, message, tmp_path):
    onnx.save(parse_model(TWO_CHAINS), tmp_path / "model.onnx")
    result = run("tune", "model.onnx", *words, cwd=tmp_path)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
