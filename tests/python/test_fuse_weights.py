"""Where `fuse` puts weights (L26, L27), and what a failure or a kill leaves behind."""

import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from fusing import assert_match, fuse
from support import RELEASE_TOOL, parse_model, peak_bytes, run, run_onnx

WIDTH = 128
LAYER = f"""g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{
    p = MatMul(x, w)  s = Add(p, b)  y = Relu(s) }}"""
X = {"x": np.random.default_rng(0).standard_normal((3, WIDTH), np.float32)}


def weight(name, *shape, seed=0):
    rng = np.random.default_rng([seed, *name.encode()])
    return numpy_helper.from_array(rng.standard_normal(shape, np.float32), name)


def layer(seed=0):
    model = parse_model(LAYER)
    model.graph.initializer.extend([weight("w", WIDTH, WIDTH, seed=seed), weight("b", WIDTH)])
    return model


def point_at(tensor, location, offset=0):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=str(location))
    tensor.external_data.add(key="offset", value=str(offset))


def move_out(tensor, file, location=None):
    """Appends the tensor's bytes to a file, which the tensor then names by `location`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        offset = stream.tell()
        stream.write(tensor.raw_data)
    point_at(tensor, location or file.name, offset)


def save(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def save_external(path, file, location=None, seed=0):
    model = layer(seed)
    for tensor in model.graph.initializer:
        move_out(tensor, file, location)
    return save(model, path)


def assert_is_layer(path, seed=0):
    assert_match(run_onnx(path, X), run_onnx(layer(seed), X))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def out(tmp_path):
    """A path in a folder of its own, which holds nothing large after the test."""
    (tmp_path / "out").mkdir()
    yield tmp_path / "out" / "m.onnx"
    shutil.rmtree(tmp_path)


@pytest.fixture
def source(tmp_path):
    return save_external(tmp_path / "in/m.onnx", tmp_path / "in/data/w.bin", "data/w.bin")


def test_l26_saving_elsewhere_takes_the_weights_along(source, out):
    fuse(source, out)
    shutil.rmtree(source.parent)
    stored = onnx.load(out, load_external_data=False).graph.initializer
    entries = {entry.key: entry.value for entry in stored[0].external_data}

    assert names(out.parent) == ["m.onnx", "m.onnx.data"]
    assert entries == {"location": "m.onnx.data", "offset": "4096", "length": str(4 * WIDTH**2)}
    assert len(stored[1].raw_data) == 4 * WIDTH
    onnx.checker.check_model(out, full_check=True)
    assert_is_layer(out)


def test_l26_a_pipe_gets_one_piece(source, out):
    command = [RELEASE_TOOL, "fuse", "--target=cpu", source, "-o", "/dev/stdout"]
    out.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    assert_is_layer(out)


def test_l26_external_data_in_subgraphs_constants_and_functions(tmp_path, out):
    shape = f"float[n, {WIDTH}]"
    model = parse_model(f"""<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
        g ({shape} x, bool c) => ({shape} y) {{
        k = Constant<value = float {{0}}>()  p = MatMul(x, k)  q = Tanh(p)  r = own.Layer(q)
        y = If(c) <then_branch = t () => ({shape} u) {{ u = MatMul(r, inner) }},
                   else_branch = e () => ({shape} v) {{ v = Neg(r) }}> }}
        <domain: "own", opset_import: ["" : 17]>
        Layer (a) => (b) {{ own = Constant<value = float {{0}}>()  b = MatMul(a, own) }}""")
    tensors = [
        model.graph.node[0].attribute[0].t,
        model.functions[0].node[0].attribute[0].t,
        model.graph.node[-1].attribute[0].g.initializer.add(),
    ]
    for tensor, name in zip(tensors, ["k", "own", "inner"], strict=True):
        tensor.CopyFrom(weight(name, WIDTH, WIDTH))
    inputs = {**X, "c": np.array(True)}
    expected = run_onnx(model, inputs)
    for tensor in tensors:
        move_out(tensor, tmp_path / "in" / f"{tensor.name}.bin")
    fuse(save(model, tmp_path / "in/m.onnx"), out)
    shutil.rmtree(tmp_path / "in")

    assert out.stat().st_size < 2000
    assert_match(run_onnx(onnx.load(out), inputs), expected)


def test_tied_weights_are_written_once(tmp_path, out):
    model = parse_model(LAYER.replace("Add(p, b)", "MatMul(p, tied)"))
    model.graph.initializer.extend(weight(name, WIDTH, WIDTH) for name in ("w", "tied"))
    move_out(model.graph.initializer[0], tmp_path / "w.bin")
    point_at(model.graph.initializer[1], "w.bin")
    source = save(model, tmp_path / "m.onnx")

    assert_match(run_onnx(fuse(source, out), X), run_onnx(source, X))
    assert Path(f"{out}.data").stat().st_size == 4096 + 4 * WIDTH**2


def test_l26_a_hugging_face_cache(tmp_path, out):
    save_external(tmp_path / "blobs/1a", tmp_path / "blobs/2b", "model.onnx_data")
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2b")
    blobs = contents(tmp_path / "blobs")

    assert_is_layer(fuse(snapshot / "model.onnx", out))
    assert_is_layer(fuse(snapshot / "model.onnx", snapshot / "model.onnx"))
    assert contents(tmp_path / "blobs") == blobs


def refusal(source, out, *options, **how):
    before = contents(out.parent)
    result = run("fuse", source, "-o", out, *options, **how)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert contents(out.parent) == before
    return result.stderr


@pytest.mark.parametrize("way", ["dots", "absolute", "symlink"])
def test_l26_another_folder_must_be_allowed(tmp_path, out, way):
    file = tmp_path / "store/w.bin"
    location = {"dots": "../store/w.bin", "absolute": file, "symlink": "link.bin"}[way]
    source = save_external(tmp_path / "in/m.onnx", file, location)
    (tmp_path / "in/link.bin").symlink_to(file)
    (tmp_path / "stor").mkdir()

    assert "external_data" in refusal(source, out)
    assert "--weights" in refusal(source, out, "--weights", tmp_path / "stor")
    assert_is_layer(fuse(source, out, "--weights", file.parent))


def test_l26_a_model_from_a_pipe_has_no_folder(source, out):
    def through_pipe(*options):
        command = [RELEASE_TOOL, "fuse", "--target=cpu", "-", "-o", out, *options]
        how = {"input": source.read_bytes(), "cwd": source.parent, "capture_output": True}
        return subprocess.run(command, check=False, **how)

    assert b"name its folder with fuse --weights" in through_pipe().stderr
    assert through_pipe("--weights", source.parent).returncode == 0
    assert_is_layer(out)


def test_l26_a_short_or_missing_file_is_refused(source, out):
    file = source.parent / "data/w.bin"
    file.write_bytes(file.read_bytes()[:-1])
    assert "external_data: the weight file 'data/w.bin' is too short" in refusal(source, out)
    file.unlink()
    assert "is missing" in refusal(source, out)


HUGE = 32768
MARKS = {0: b"head", 3 << 30: b"deep", 4 * HUGE**2 - 4: b"tail"}


def save_huge(folder):
    """A weight of 4 GiB that is all holes but for MARKS."""
    model = parse_model(LAYER.replace(str(WIDTH), str(HUGE)))
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[HUGE, HUGE])
    point_at(model.graph.initializer[0], "w.bin", 100)
    model.graph.initializer.append(weight("b", HUGE))
    with (folder / "w.bin").open("wb") as file:
        for offset, mark in MARKS.items():
            file.seek(100 + offset)
            file.write(mark)
    return save(model, folder / "huge.onnx")


def read_at(model, tensor, offset, size):
    entries = {entry.key: entry.value for entry in tensor.external_data}
    with (model.parent / entries["location"]).open("rb") as file:
        file.seek(int(entries["offset"]) + offset)
        return file.read(size)


def test_l27_a_sparse_weight_of_4_gib_round_trips(tmp_path, out):
    fuse(fuse(save_huge(tmp_path), out), out)
    w, b = onnx.load(out, load_external_data=False).graph.initializer

    assert {offset: read_at(out, w, offset, 4) for offset in MARKS} == MARKS
    assert read_at(out, w, 1 << 30, 4) == bytes(4)
    assert read_at(out, b, 0, 4 * HUGE) == weight("b", HUGE).raw_data
    assert sum(file.stat().st_blocks * 512 for file in out.parent.iterdir()) < 16 << 20
    onnx.checker.check_model(out)


def test_l27_one_piece_of_2_gib_is_too_large(tmp_path):
    for destination in ("-", "/dev/stdout"):
        result = run("fuse", save_huge(tmp_path), "-o", destination)
        assert (result.returncode, result.stdout) == (1, "")
        assert "too_large" in result.stderr


def save_heavy(path, megabytes, external):
    """A layer, and weights of 1 MiB that are outputs as they are."""
    model = layer()
    for number in range(megabytes):
        ballast = numpy_helper.from_array(np.full(1 << 18, number + 1, np.float32), f"k{number}")
        if external:
            move_out(ballast, path.with_suffix(".bin"))
        model.graph.initializer.append(ballast)
        model.graph.output.append(onnx.helper.make_tensor_value_info(ballast.name, 1, [1 << 18]))
    return save(model, path)


@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
def test_memory_does_not_depend_on_the_weights(tmp_path, out, external):
    light, heavy = (save_heavy(tmp_path / f"{size}.onnx", size, external) for size in (1, 128))
    assert peak_bytes("fuse", heavy, "-o", out) <= peak_bytes("fuse", light, "-o", out) + (12 << 20)


def test_fusing_in_place_keeps_a_data_file_that_is_not_ours(out):
    save_external(out, Path(f"{out}.data"))
    theirs = Path(f"{out}.data").read_bytes()
    for own in ("m.onnx.1.data", "m.onnx.2.data", "m.onnx.1.data"):
        assert_is_layer(fuse(out, out))
        assert names(out.parent) == ["m.onnx", own, "m.onnx.data"]
    assert Path(f"{out}.data").read_bytes() == theirs


def test_our_data_file_goes_with_its_model(source, out):
    fuse(source, out)
    assert_is_layer(fuse(save(layer(1), source), out), seed=1)
    assert names(out.parent) == ["m.onnx"]


@pytest.mark.parametrize("keep", [shutil.move, shutil.copy, lambda a, b: b.hardlink_to(a)])
def test_the_input_keeps_a_data_file_that_is_named_after_the_output(source, out, keep):
    backup = out.with_name("backup.onnx")
    keep(fuse(source, out), backup)
    assert_is_layer(fuse(backup, out))
    assert_is_layer(backup)


def test_a_link_and_a_mode_survive(tmp_path, out):
    target = save(layer(), tmp_path / "target.onnx")
    target.chmod(0o640)
    out.symlink_to(target)
    fuse(out, out)

    assert out.is_symlink()
    assert onnx.load(target).functions
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("limit", [0, 100, 2000, 40_000])
@pytest.mark.parametrize("in_place", [False, True], ids=["elsewhere", "in_place"])
@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
def test_a_full_disk_leaves_the_old_model(source, out, external, in_place, limit):
    if not external:
        save(layer(), source)
    fuse(source, out)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert "cannot write" in refusal(out if in_place else source, out, preexec_fn=fill_disk)
    assert_is_layer(out)


@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
def test_a_kill_at_any_moment_leaves_a_whole_model(tmp_path, out, external):
    source = save_heavy(tmp_path / "heavy.onnx", 16, external)
    expected = run_onnx(source, X)
    fuse(source, out, "--strategy", "none")
    delay, kills = 0.0, 0
    # Each kill comes later than the last, until a run gets to its end.
    while True:
        command = [RELEASE_TOOL, "fuse", "--target=cpu", out, "-o", out]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            time.sleep(delay)
            process.kill()
            process.communicate()  # The child that puts the files in place holds standard error.
        assert_match(run_onnx(out, X), expected)
        if process.returncode == 0:
            break
        assert process.returncode == -9
        delay, kills = 1.2 * delay + 0.0005, kills + 1
    assert kills > 0
