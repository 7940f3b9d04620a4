"""Which library a session runs, how often it is loaded, and when it goes."""

import gc
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import fuseplan
from kernel_support import build, load_kernels, loaded_libraries
from support import output, parse_model, run_onnx

X = {"x": np.random.default_rng(0).standard_normal((3, 64), np.float32)}


@pytest.fixture(autouse=True)
def _quick_compiler(monkeypatch):
    monkeypatch.setenv("FUSEPLAN_ISA", "baseline")


def chain(op):
    return parse_model(f"""g (float[n, 64] x) => (float[n, 64] y) {{
        a = Mul(x, x)  b = {op}(a)  c = Add(b, x)  y = Mul(c, a) }}""")


def assert_runs_as(session, op):
    np.testing.assert_allclose(session.run(None, X), run_onnx(chain(op), X), atol=1e-4)


def rebuild(folder, old, new):
    """Replaces the library by one from its edited source."""
    source = (folder / "kernels.c").read_text()
    assert old in source
    (folder / "edited.c").write_text(source.replace(old, new))
    command = ["cc", "-shared", "-fPIC", "-o", "edited.so", "edited.c", "-lm"]
    subprocess.run(command, cwd=folder, check=True)
    (folder / "edited.so").replace(folder / "kernels.so")


@pytest.mark.parametrize("path", ["./model.so", "{}/model.so", "./link.so"])
def test_fusing_again_gives_new_sessions_the_new_kernels(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("link.so").symlink_to("model.so")
    sessions = []
    for op in ("Tanh", "Sigmoid", "Erf", "Tanh", "Sigmoid"):
        fuseplan.fuse(chain(op), "ort", output="fused.onnx", kernels="model.so")
        sessions.append((load_kernels("fused.onnx", path.format(tmp_path), tmp_path), op))
    for session, op in sessions:
        assert_runs_as(session, op)
    del session
    for remaining in (4, 3, 2, 1, 0):
        del sessions[0]
        assert len(loaded_libraries(str(tmp_path))) == remaining


def test_a_relative_path_follows_the_working_folder(tmp_path, monkeypatch):
    ops, sessions = ("Tanh", "Sigmoid"), []
    for op in ops:
        (tmp_path / op).mkdir()
        monkeypatch.chdir(tmp_path / op)
        fuseplan.fuse(chain(op), "ort", output="fused.onnx", kernels="model.so")
    for op in ops * 2:
        monkeypatch.chdir(tmp_path / op)
        # The second is then another name of a library that is loaded.
        for path in (tmp_path / op / "model.so", "./model.so"):
            sessions.append(load_kernels("fused.onnx", path, tmp_path))
            assert_runs_as(sessions[-1], op)
    assert len(loaded_libraries(str(tmp_path))) == len(ops)


def test_verify_runs_the_library_that_it_is_given(model_file, tmp_path):
    model = model_file(chain("Tanh"))
    fused, library = build(model, tmp_path, "--keep-source")
    session = load_kernels(fused, library, tmp_path)
    assert fuseplan.verify(model, fused, kernels=library, runs=0)

    rebuild(tmp_path, "= vtanh(", "= verf(")
    assert not fuseplan.verify(model, fused, kernels=library, runs=0)
    assert_runs_as(session, "Tanh")


def test_verify_refuses_what_does_not_serve_the_model(model_file, tmp_path):
    model = model_file(chain("Tanh"))
    fused, library = build(model, tmp_path, "--keep-source")

    def refusal(second, kernels):
        with pytest.raises(fuseplan.ModelError, match=f"^{re.escape(str(kernels))}: ") as failure:
            fuseplan.verify(model, second, kernels=kernels, runs=0)
        return str(failure.value)

    assert "kernels of neither model" in refusal(model, library)
    assert "kernels of neither model" in refusal(model, Path(sys.executable))
    assert "cannot load it: invalid ELF header" in refusal(fused, tmp_path / "kernels.c")
    rebuild(tmp_path, '"generic_0"', '"renamed"')
    assert "lacks kernels that" in refusal(fused, library)


def test_verify_takes_the_library_of_a_model_without_kernels(model_file, tmp_path):
    model = model_file("g (float[n] x) => (float[n] y) { y = Sin(x) }")
    fused, library = build(model, tmp_path)

    assert fuseplan.verify(model, fused, kernels=library, runs=0)


def test_equal_sessions_share_a_library_that_goes_with_the_last():
    gc.collect()
    before, files = loaded_libraries(), len(list(Path("/proc/self/fd").iterdir()))
    for op in ("Softsign", "Softplus"):
        options = onnxruntime.SessionOptions()
        sessions = [fuseplan.session(chain(op), each) for each in (options, None, None)]
        assert len(loaded_libraries() - before) == 1
        del sessions[:2]
        assert_runs_as(sessions.pop(), op)
        sessions.append(fuseplan.session(chain(op)))  # The options still hold it.
        assert len(loaded_libraries() - before) == 1
        del options, sessions
        gc.collect()
        assert loaded_libraries() == before
    assert len(list(Path("/proc/self/fd").iterdir())) == files


def test_no_library_is_loaded_from_a_folder(model_file, tmp_path):
    """So none can be kept from it by noexec, which only root could mount for a test."""
    script = "import sys, fuseplan; fuseplan.session(sys.argv[1])"
    traced = "-f", "-y", "--trace=mmap", "-o", tmp_path / "log", sys.executable, "-c", script
    output(*traced, model_file(chain("Tanh")), tool=shutil.which("strace"))
    mapped = set(re.findall(r"PROT_EXEC.*<(.*kernels.*?)>", (tmp_path / "log").read_text()))

    assert [path.partition(":")[0] for path in mapped] == ["/memfd"]
