"""A file that is no model gets one line that names it, gives the cause and says what to do."""

import gzip
import json
import pickle
import random
import struct
import zipfile

import onnx
import pytest
from onnx import helper

from support import EXAMPLE, parse_model, run

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
WEIGHT_LIST = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()


def refusal(path, command="cost"):
    """The message, which must be one line that names the file and gives advice."""
    result = run(command, path)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    _, name, message = line.partition(f"{path}: ")
    assert name, line
    assert "; " in message
    return message


@pytest.fixture
def file_of(tmp_path):
    def write(contents):
        path = tmp_path / "model.onnx"
        path.write_bytes(contents)
        return path

    return write


def test_missing_file(tmp_path):
    assert "no such file" in refusal(tmp_path / "absent.onnx")


def test_directory(tmp_path):
    assert "directory" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"\xef\xbb\xbf" + LFS_POINTER.replace(b"\n", b"\r\n"), "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b'{"error": "Entry not found"}', "JSON"),
        (pickle.dumps({"weight": [1.0]}, protocol=2), "PyTorch"),
        (struct.pack("<Q", len(WEIGHT_LIST)) + WEIGHT_LIST + bytes(4), "safetensors"),
        (struct.pack("<Q", 264) + WEIGHT_LIST.ljust(264) + bytes(4), "safetensors"),
        (b"GGUF\3\0\0\0" + bytes(16), "GGUF"),
        (b"\x1c\0\0\0TFL3" + bytes(32), "TFLite"),
        (b"\x14\0\0\0ORTM" + bytes(32), ".ort"),
        (gzip.compress(b"model"), "gzip"),
        ("fuseplan 1".encode("utf-16"), "save it as UTF-8"),
        ("\ufefffuseplan 1".encode("utf-16-be"), "save it as UTF-8"),
        (b'<ir_version: 8, opset_import: ["" : 17]>\ng () => () {}', "onnx.save"),
        (b"readable words, and no model\n", "not an ONNX model"),
        (bytes(100), "not an ONNX model"),
        (random.Random(0).randbytes(4096), "not an ONNX model"),
        (helper.make_tensor("t", onnx.TensorProto.FLOAT, [1], [0]).SerializeToString(), "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files(file_of, contents, cause):
    assert cause in refusal(file_of(contents))


@pytest.mark.parametrize(
    "words",
    [
        "FILE",
        "explain FILE node",
        "fuse FILE -o out.onnx",
        "diff EXAMPLE FILE",
        "verify EXAMPLE FILE",
        "profile import EXAMPLE --model FILE",
    ],
)
def test_every_command_knows_other_files(file_of, words):
    paths = {"FILE": file_of(LFS_POINTER), "EXAMPLE": EXAMPLE}
    result = run(*(paths.get(word, word) for word in words.split()), cwd=paths["FILE"].parent)
    assert (result.returncode, "git lfs pull" in result.stderr) == (1, True)


def test_pytorch_checkpoint(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    assert "torch.onnx.export" in refusal(tmp_path / "model.pt")


def test_a_model_cut_anywhere_is_called_truncated(file_of):
    whole = parse_model("g (float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()
    for length in range(1, len(whole)):
        assert "truncated" in refusal(file_of(whole[:length])), length


def test_half_a_download(file_of):
    whole = EXAMPLE.read_bytes()
    assert "truncated" in refusal(file_of(whole[: len(whole) // 2]))


def test_two_models_in_one_file(file_of):
    assert "2 graphs" in refusal(file_of(EXAMPLE.read_bytes() * 2))


@pytest.mark.parametrize("version", [-1, 128, 2**62])
def test_an_ir_version_that_cannot_be(file_of, version):
    late = onnx.ModelProto(ir_version=version).SerializeToString()
    assert f"its IR version is {version};" in refusal(file_of(EXAMPLE.read_bytes() + late))


def test_damage_inside_the_graph(file_of):
    whole = parse_model("g (float[2] x) => (float[2] y) { y = Relu(x) }").SerializeToString()
    assert "damaged" in refusal(file_of(whole.replace(b"\x04Relu", b"\x7fRelu")))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add(x, y)  y = Relu(a)", "cycle"),
        ("y = Add(x, y)", "cycle"),
        ("y = Add(x, ghost)", "'ghost'"),
        ("z = Relu(x)", "'y'"),
        ("y = Relu(x)  y = Neg(x)", "'y' is defined twice"),
        ("x = Relu(x)  y = Neg(x)", "'x' is defined twice"),
        ("y = If(x) <then_branch = t () => (y) {}, else_branch = e () => (x) {}>", "cycle"),
        ("y = If(x) <then_branch = t () => (ghost) {}, else_branch = e () => (x) {}>", "'ghost'"),
    ],
)
def test_invalid_graph(model_file, nodes, cause):
    assert cause in refusal(model_file(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


def test_old_opset(model_file):
    message = refusal(model_file("g (float[2] x) => (float[2] y) { y = Relu(x) }", opset=6))
    assert "opset 6" in message


def test_recursive_function(model_file):
    imports = 'opset_import: ["" : 17, "local" : 1]'
    model = f"""
        <ir_version: 8, {imports}> g (float[2] x) => (float[2] y) {{ y = local.F(x) }}
        <domain: "local", {imports}> F (x) => (y) {{ y = local.G(x) }}
        <domain: "local", {imports}> G (x) => (y) {{ y = local.F(x) }}"""
    assert "calls itself" in refusal(model_file(model))


def test_mutated_models_load_or_are_refused(file_of):
    model = onnx.load(EXAMPLE)
    for weight in model.graph.initializer:  # Changes to weights would prove nothing.
        if len(weight.raw_data) > 512:
            weight.ClearField("raw_data")
    whole = model.SerializeToString()
    choices = random.Random(1)
    statuses = set()
    for _ in range(100):
        mutant = bytearray(whole)
        for _ in range(choices.randint(1, 3)):
            mutant[choices.randrange(len(mutant))] ^= 1 << choices.randrange(8)
        result = run("cost", file_of(mutant))
        statuses.add(result.returncode)
        assert result.returncode == 0 or "model.onnx" in result.stderr.splitlines()[-1]
    assert statuses == {0, 1}
