"""Models work from wherever people keep them, and results go to any path."""

import ctypes
import json
import os
import shutil
import socket

import numpy as np
import onnx
import pytest

import fuseplan
from support import REPOSITORY, TOOL, output, parse_model, plan_json, run, run_onnx, save_model

FORMATS = REPOSITORY / "tests/formats"
AWKWARD = "größe 层 (1)"
INPUTS = {"x": np.ones((2, 64), np.float32)}
PR_SET_SECUREBITS, SECBIT_NOROOT = 28, 1


def linear():
    model = parse_model("""g (float[rows, 64] x) => (float[rows, 32] y) {
        p = MatMul(x, w)  s = Add(p, b)  t = Tanh(s)  y = Mul(t, s) }""")
    values = np.random.default_rng(0)
    for name, shape in {"w": (64, 32), "b": (32,)}.items():
        weight = values.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("plain"), linear())


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    """In a Hugging Face cache that cannot be written to, with its weights in a second file."""
    root = tmp_path_factory.mktemp("hub") / AWKWARD
    blobs, snapshot = root / "blobs", root / "snapshots/0abc/onnx"
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    model, weights = snapshot / f"{AWKWARD}.onnx", snapshot / f"{AWKWARD}.onnx_data"
    onnx.save(linear(), model, save_as_external_data=True, location=weights.name, size_threshold=0)
    for digest, link in enumerate([model, weights]):
        link.rename(blobs / str(digest)).chmod(0o444)
        link.symlink_to(f"../../../blobs/{digest}")
    for folder in (blobs, snapshot):
        folder.chmod(0o555)
    yield model
    for folder in (blobs, snapshot):
        folder.chmod(0o755)


def obey_modes():
    """Starts the next program without root's right to write anywhere."""
    if os.getuid() == 0:
        ctypes.CDLL(None).prctl(PR_SET_SECUREBITS, SECBIT_NOROOT, 0, 0, 0)


def assert_same_result(model, plain):
    np.testing.assert_allclose(run_onnx(model, INPUTS), run_onnx(plain, INPUTS), atol=1e-4)


def test_a_read_only_hugging_face_cache(cached, plain, tmp_path):
    there = {"cwd": cached.parent, "preexec_fn": obey_modes}
    for command in ("plan", "cost"):
        report = output(command, cached.name, "--format=json", **there)
        assert report == output(command, plain, "--format=json")
    fused = tmp_path / f"{AWKWARD}.onnx"
    output("fuse", cached.name, "-o", fused, **there)
    assert_same_result(fused, plain)
    assert "The models match" in output("verify", cached.name, fused, "--runs=0", **there)

    refused = run("fuse", cached.name, "-o", "fused.onnx", **there)
    assert refused.returncode == 1
    assert "choose a place that you may write to" in refused.stderr
    uncached = run("plan", cached.name, "--cache", ".", **there)
    assert (uncached.returncode, "was not updated" in uncached.stderr) == (0, True)


def test_a_link_to_a_blob_that_is_gone(tmp_path):
    (tmp_path / "model.onnx").symlink_to("blobs/0")
    assert "this link leads to no file" in run(tmp_path / "model.onnx").stderr


def test_awkward_paths_for_what_is_written(cached, plain, tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    fused, library, report = (folder / f"{AWKWARD}.{end}" for end in ("onnx", "so", "json"))
    for _ in range(2):
        output("plan", cached, "--cache", folder / AWKWARD, "-o", report)
    assert json.loads(report.read_text())["memo"]["misses"] == 0
    output("fuse", cached, "-o", fused, "--kernels", library, "--keep-source")
    assert "kernel0" in library.with_suffix(".c").read_text()
    assert fuseplan.verify(plain, fused, kernels=library, runs=0)


def shell(line, model):
    """Runs a line of bash, with the tool as `fuseplan` and the model's path as $1."""
    script = f'fuseplan() {{ "$0" "$@"; }}; {line}'
    return output("-c", script, TOOL, model, tool=shutil.which("bash"))


@pytest.mark.parametrize(
    "way",
    [
        'cat "$1" | fuseplan {} -',
        'cat "$1" | fuseplan {} /dev/stdin',
        'fuseplan {} - < "$1"',
        'fuseplan {} <(cat "$1")',
    ],
)
def test_pipes(plain, tmp_path, way):
    for command in ("plan --format=json", "cost --format=json"):
        assert shell(way.format(command), plain) == output(*command.split(), plain, target=None)
    shell(way.format(f"fuse -o {tmp_path}/piped.onnx"), plain)
    output("fuse", plain, "-o", tmp_path / "named.onnx", target=None)
    assert (tmp_path / "piped.onnx").read_bytes() == (tmp_path / "named.onnx").read_bytes()


def test_two_pipes_at_once(plain):
    assert "No op type changed" in shell('cat "$1" | fuseplan diff - <(cat "$1")', plain)
    assert "models match" in shell('cat "$1" | fuseplan verify --runs=0 - <(cat "$1")', plain)


def test_standard_input_may_be_a_socket(plain):
    """As it is for a child of Node.js."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(plain.read_bytes())
        ours.shutdown(socket.SHUT_WR)
        assert plan_json("-", stdin=theirs) == plan_json(plain)


@pytest.mark.parametrize(
    ("option", "sample"), [("--target", "target-v1.json"), ("--profile", "profile-v1.json")]
)
def test_an_option_can_read_standard_input(plain, option, sample):
    piped = plan_json(plain, option, "-", "--hardware=any", input=(FORMATS / sample).read_text())
    assert piped == plan_json(plain, option, FORMATS / sample, "--hardware=any")


@pytest.mark.parametrize("way", ['cat "$1" | fuseplan {} -', 'fuseplan {} - < "$1"'])
def test_piped_weights_need_their_folder(cached, plain, tmp_path, way):
    fused = tmp_path / "fused.onnx"
    refusal = shell(way.format(f"fuse -o {fused}") + " 2>&1; echo $?", cached)
    assert refusal.endswith("name its folder with fuse --weights\n1\n")
    folder = tmp_path / "download"
    shutil.copytree(cached.parent, folder, copy_function=shutil.copyfile)
    shell(way.format(f"fuse --weights {folder} -o {fused}"), cached)
    assert_same_result(fused, plain)
