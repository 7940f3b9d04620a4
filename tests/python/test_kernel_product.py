"""`fuse --kernels` as a user meets it: its files, its compiler, its cache and its sessions."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import fuseplan
from fusing import assert_match, random_inputs
from kernel_support import build, compiler_script, kernel_nodes, load_kernels, load_with
from support import EXAMPLE, REPOSITORY, output, parse_model, plan_json, run, run_onnx

CHAIN = """g (float[rows, 64] x, float[64] b) => (float[rows, 64] y) {
    s = Add(x, b)  t = Tanh(s)  y = Mul(t, x) }"""
OTHER_CHAIN = CHAIN.replace("Tanh", "Erf")
SAMPLE = REPOSITORY / "tests/formats/fused-kernels-v1.onnx"


@pytest.fixture(autouse=True)
def _quick_compiler(monkeypatch, tmp_path_factory):
    """With the baseline, the compiler need not read the intrinsics."""
    monkeypatch.setenv("FUSEPLAN_ISA", "baseline")
    monkeypatch.setenv("FUSEPLAN_KERNEL_CACHE", str(tmp_path_factory.mktemp("cache")))


def assert_runs_as(session, original):
    feed = random_inputs(onnx.load(original), 5)
    assert_match(session.run(None, feed), run_onnx(original, feed))


def files_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def folders(parent, count):
    for number in range(count):
        (parent / str(number)).mkdir()
        yield parent / str(number)


def test_no_text_of_the_model_reaches_the_source(model_file, tmp_path):
    plain, hostile = folders(tmp_path, 2)
    spellings = ['"*/\n#error', "$(touch pwned)`touch pwned`", "%s%n%E\\", "'; \udcff\udcfe"]
    text = re.sub(r"\b(rows|[gxbst])\b", lambda name: f"NAME_{name[1]}".ljust(30, "_"), CHAIN)
    model = parse_model(text)
    for node in model.graph.node:
        node.name = node.doc_string = f"NAME_{node.op_type}".ljust(30, "_")
    data = model.SerializeToString()
    for number, name in enumerate(sorted(set(re.findall(rb"NAME_\w{25}", data)))):
        spelling = os.fsencode(spellings[number % len(spellings)])
        data = data.replace(name, (spelling + b"%d" % number).ljust(len(name), b"?"))
    (tmp_path / "hostile.onnx").write_bytes(data)

    build(model_file(model), plain, "--keep-source")
    run_in = {"cwd": hostile}
    output(
        "fuse", "../hostile.onnx", "-o", "f", "--kernels", "kernels.so", "--keep-source", **run_in
    )

    assert "kernel0" in (plain / "kernels.c").read_text()
    assert (hostile / "kernels.c").read_bytes() == (plain / "kernels.c").read_bytes()
    assert files_in(hostile) == ["f", "kernels.c", "kernels.so"]


@pytest.mark.parametrize("name", ["plain", "-a b/$(touch x) \"é\\\n'%s"])
def test_the_printed_lines_load_any_path(name, model_file, tmp_path, monkeypatch):
    model, temporary = model_file(CHAIN), tmp_path / "temp 'folder'; $HOME"
    (tmp_path / name).parent.mkdir(exist_ok=True)
    temporary.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(temporary))
    lines = output("fuse", model, f"--output={name}.onnx", f"--kernels={name}.so")

    names = {}
    exec(lines, names)
    assert_runs_as(names["session"], model)
    assert not files_in(temporary)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CC": "no-such-cc -O1"}, "cannot find the C compiler 'no-such-cc'"),
        ({"CC": "", "PATH": "/nonexistent"}, "need a C compiler"),
        ({"CC": "cc -include no-such.h"}, "could not compile the kernels: .*no-such.h"),
        ({"CC": "false"}, "could not compile the kernels"),
        ({"CC": "true"}, "could not compile the kernels"),
        ({"FUSEPLAN_ISA": "sse9"}, "FUSEPLAN_ISA cannot be 'sse9'"),
    ],
)
def test_without_a_working_compiler_nothing_is_written(variables, message, model_file, tmp_path):
    (folder,) = folders(tmp_path, 1)
    (folder / "k.so").write_text("old")
    environment = {**os.environ, **variables, "TMPDIR": str(folder)}
    options = "-o", "f.onnx", "--kernels", "k.so", "--keep-source"
    result = run("fuse", model_file(CHAIN), *options, cwd=folder, env=environment)

    assert result.returncode != 0
    assert re.search(message, result.stderr)
    assert files_in(folder) == ["k.so"]
    assert (folder / "k.so").read_text() == "old"
    assert not files_in(os.environ["FUSEPLAN_KERNEL_CACHE"])


@pytest.mark.parametrize(("out", "library"), [("gone/f.onnx", "k.so"), ("f.onnx", "gone/k.so")])
def test_both_files_are_replaced_or_neither(out, library, model_file, tmp_path):
    model, (folder,) = model_file(CHAIN), folders(tmp_path, 1)
    old = {"f.onnx": b"old model", "k.so": b"old library"}
    for name, data in old.items():
        (folder / name).write_bytes(data)

    with pytest.raises(fuseplan.FileError, match=r"gone/.*cannot write"):
        fuseplan.fuse(model, "ort", output=folder / out, kernels=folder / library)
    refused = run("fuse", model, "-o", out, "--kernels", library, "--keep-source", cwd=folder)
    assert re.search("gone/.*cannot write", refused.stderr)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == old

    fuseplan.fuse(model, "ort", output=folder / "f.onnx", kernels=folder / "k.so")
    assert_runs_as(load_kernels(folder / "f.onnx", folder / "k.so", tmp_path), model)


@pytest.mark.parametrize("library", ["model0.onnx", "./model0.onnx", "f.onnx", "./f.onnx"])
def test_the_library_never_takes_the_place_of_a_model(library, model_file, tmp_path):
    before = model_file(CHAIN).read_bytes()
    result = run("fuse", "model0.onnx", "-o", "f.onnx", "--kernels", library, cwd=tmp_path)

    assert "would overwrite a model" in result.stderr
    assert files_in(tmp_path) == ["model0.onnx"]
    assert (tmp_path / "model0.onnx").read_bytes() == before


def test_the_kept_source_builds_alone_and_without_warnings(tmp_path):
    fused, library = build(
        EXAMPLE, tmp_path, "--keep-source", CC=compiler_script(tmp_path, ["clang", "-O0"])
    )
    library.unlink()
    command = shlex.split(re.search(r" (cc -.*) \*/", (tmp_path / "kernels.c").read_text())[1])
    subprocess.run([*command, "-Wall", "-Werror"], cwd=tmp_path, check=True)

    assert_runs_as(load_kernels(fused, library, tmp_path), EXAMPLE)


def test_equal_layers_share_a_kernel_and_equal_runs_give_equal_bytes(tmp_path, monkeypatch):
    compiler, written = compiler_script(tmp_path, ["clang", "-O0"]), []
    for folder in folders(tmp_path, 2):
        monkeypatch.setenv("FUSEPLAN_KERNEL_CACHE", str(folder / "cache"))
        fused, library = build(EXAMPLE, folder, "--keep-source", CC=compiler)
        written.append([path.read_bytes() for path in (fused, library, folder / "kernels.c")])

    assert written[0] == written[1]
    kernels = re.findall(rb"^static int kernel\d+\(", written[0][2], re.MULTILINE)
    assert 0 < 2 * len(kernels) <= len(kernel_nodes(fused))


def test_the_cache_spares_the_compiler_and_survives_damage(model_file, tmp_path):
    compiler, log, cache = tmp_path / "counting cc", tmp_path / "log", tmp_path / "new/cache"
    compiler.write_text(f'#!/bin/sh\necho >> {shlex.quote(str(log))}\nexec cc "$@" -O0\n')
    compiler.chmod(0o755)

    def compilations(text):
        log.write_text("")
        _, library = build(model_file(text), tmp_path, CC=compiler, FUSEPLAN_KERNEL_CACHE=cache)
        return len(log.read_text()), library.read_bytes()

    count, library = compilations(CHAIN)
    assert count == 1
    assert compilations(CHAIN.replace("rows", "batch")) == (0, library)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-1], whole[:500] + bytes([whole[500] ^ 1]) + whole[501:]):
        entry.write_bytes(damaged)
        assert compilations(CHAIN) == (1, library)
    assert compilations(CHAIN) == (0, library)
    assert compilations(OTHER_CHAIN)[0] == 1
    for mode in (0o777, 0o770):  # Others could plant code there.
        cache.chmod(mode)
        assert compilations(CHAIN) == (1, library)


def test_a_model_runs_its_own_library_or_else_its_functions(model_file, tmp_path):
    originals = model_file(CHAIN), model_file(OTHER_CHAIN)
    built = [build(*pair) for pair in zip(originals, folders(tmp_path, 2), strict=True)]
    both = [library for _, library in built]

    for original, (fused, own) in zip(originals, built, strict=True):
        for libraries in (both, [library for library in both if library != own], []):
            session, optimised = load_with(fused, libraries, tmp_path)
            assert len(kernel_nodes(optimised)) == (own in libraries)
            assert_runs_as(session, original)


def test_libraries_without_kernels_share_a_session(model_file, tmp_path):
    model = model_file("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    built = [build(model, folder) for folder in folders(tmp_path, 2)]
    session, _ = load_with(built[0][0], [library for _, library in built], tmp_path)
    assert_runs_as(session, model)


def test_a_session_runs_kernels_after_their_files_are_gone(model_file, tmp_path):
    model, options = model_file(CHAIN), onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = fuseplan.session(model, options)
    del options
    others = [fuseplan.session(onnx.load(model)), fuseplan.session(model.read_bytes())]

    for each in (session, *others):
        assert_runs_as(each, model)
    events = json.loads(Path(session.end_profiling()).read_text())
    ran = {event["args"].get("op_name") for event in events} - {None}
    assert ran == {"generic_0"}


@pytest.mark.usefixtures("quiet_runtime")
def test_a_session_that_cannot_load_says_why(model_file):
    model, options = model_file(CHAIN), onnxruntime.SessionOptions()
    fuseplan.session(model, options)
    with pytest.raises(fuseplan.ArgumentError, match="give each session its own"):
        fuseplan.session(model, options)

    unknown = model_file(CHAIN.replace("y = Mul(t, x)", "m = Mul(t, x)  y = Unheard(m)"))
    message = re.escape(f"{unknown}: ONNX Runtime cannot load it") + ".*Unheard"
    with pytest.raises(fuseplan.ModelError, match=message):
        fuseplan.session(unknown)


@pytest.mark.usefixtures("quiet_runtime")
def test_a_bad_index_fails_the_run_and_not_the_session(model_file):
    session = fuseplan.session(
        model_file("""g (float[9, 64] table, int64[n] rows) => (float[n, 64] y) {
            picked = Gather(table, rows)  y = Tanh(picked) }""")
    )
    table, rows = np.zeros((9, 64), np.float32), np.zeros(5000, np.int64)

    with pytest.raises(Exception, match="indices element out of data bounds"):
        session.run(None, {"table": table, "rows": np.append(rows, 9)})
    assert not session.run(None, {"table": table, "rows": rows})[0].any()


def test_verify_runs_the_kernels(model_file, tmp_path):
    model, (right, wrong, other) = model_file(CHAIN), folders(tmp_path, 3)
    fused, library = build(model, right, "--keep-source")
    _, stranger = build(model_file(OTHER_CHAIN), other)
    (wrong / "k.c").write_text((right / "kernels.c").read_text().replace("= vtanh(", "= verf("))
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "k.so", "k.c", "-lm"], cwd=wrong, check=True)

    assert run("verify", model, fused, "--kernels", library).returncode == 0
    assert not fuseplan.verify(model, fused, kernels=wrong / "k.so")
    assert "without its generated kernels" in str(fuseplan.verify(model, fused))
    with pytest.raises(fuseplan.Error, match="kernels of neither model"):
        fuseplan.verify(model, fused, kernels=stranger)


@pytest.mark.parametrize(
    ("text", "reason", "words"),
    [
        (CHAIN.replace("Tanh", "Atan"), "generator", "kernels lack this op"),
        (CHAIN.replace("float", "double"), "generator", "kernels take tensors of f32"),
        (
            """g (float[1,1,8,8] x) => (float[1,1,8,8] y) <float[1,1,1,1] w = {2}> {
                c = Conv(x, w)  s = Add(c, c)  t = Tanh(s)  y = Abs(t) }""",
            "runtime",
            "blocked layout",
        ),
        (
            """g (int8[8] x) => (float[8] y) <float scale = {2}> {
                s = DequantizeLinear(x, scale)  t = Tanh(s)  y = Abs(t) }""",
            "runtime",
            "quantised kernel",
        ),
    ],
)
def test_explain_says_why_no_kernel_is_generated(text, reason, words, model_file):
    question = "explain", model_file(text), "s", "t", "--kernels", "unwritten.so"

    assert f'"{reason}"' in output(*question, "--format", "json")
    assert words in " ".join(output(*question).split())


def test_the_first_format_still_runs_and_can_be_fused(model_file, tmp_path):
    original, again = model_file(CHAIN), tmp_path / "again.onnx"
    output("fuse", SAMPLE, "-o", again, "--target", "ort")

    for model in (SAMPLE, again):
        assert kernel_nodes(model)
        assert_runs_as(load_with(model, [], tmp_path)[0], original)


def test_a_library_can_be_loaded_again(model_file, tmp_path):
    """The runtime closes a library with the last options that hold it, and may open it again."""
    fused, library = build(model_file(CHAIN), tmp_path)
    script = f"""
import numpy, onnxruntime
for _ in range(3):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library({str(library)!r})
    session = onnxruntime.InferenceSession({str(fused)!r}, options)
    del options
    x = numpy.ones((9000, 64), "f")
    print(session.run(None, dict(x=x, b=-x[0]))[0].max())
    del session
"""
    assert output("-c", script, tool=sys.executable).split() == ["0.0"] * 3


def test_a_very_long_chain_is_not_cut_at_every_node(model_file):
    length = 2000
    nodes = " ".join(f"v{n + 1} = {('Tanh', 'Neg')[n % 2]}(v{n})" for n in range(length))
    model = model_file(f"g (float[4096] v0) => (float[4096] v{length}) {{ {nodes} }}")
    plan = plan_json(model, "--target", "ort", "--kernels", "unused.so")

    assert plan["after"]["kernels"] <= length / 30
    assert plan["search"]["candidates"] < 2 * length
