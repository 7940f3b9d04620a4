"""Text files as people save and edit them give the clean result, or a message with the cause."""

import json
import re
import unicodedata

import pytest

from profiles import Files
from support import REPOSITORY, output, run

FORMATS = REPOSITORY / "tests/formats"
LAYER = REPOSITORY / "examples/layer.fuseplan"

# Each sample, and a command that reads it as FILE.
READERS = {
    "version1.fuseplan": ["cost", "FILE", "--format=json"],
    "target-v1.json": ["plan", LAYER, "--target", "FILE", "--format=json"],
    "target-v1-device.json": ["plan", LAYER, "--target", "FILE", "--format=json"],
    "profile-v1.json": ["plan", LAYER, "--profile", "FILE", "--hardware", "Example CPU"],
    "telemetry-v1.jsonl": ["profile", "import", "FILE"],
    "layer-trace.json": ["profile", "import", "FILE", "--model", FORMATS / "layer.onnx"],
    "version1.plan.json": ["diff", "FILE", FORMATS / "version1.plan.json", "--format=json"],
}


@pytest.fixture
def read(tmp_path):
    """`read(sample, edit)` runs the sample's command on its edited text, at an awkward path."""

    def result(sample, edit=str):
        path, text = tmp_path / "größe 层 (1)", edit((FORMATS / sample).read_text())
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return run(*(path if word == "FILE" else word for word in READERS[sample]))

    return result


def assert_same(edited, clean):
    assert (edited.returncode, edited.stderr, edited.stdout) == (0, clean.stderr, clean.stdout)


@pytest.mark.parametrize("sample", READERS)
def test_a_file_saved_on_windows(read, sample):
    edited = read(sample, lambda text: "\ufeff\r\n" + text.replace("\n", " \r\n\r\n"))
    assert_same(edited, read(sample))


def shout(*words):
    """An edit that pads these JSON strings, and puts them in capitals."""
    pattern = f'"({"|".join(words)})"'

    def edit(text):
        assert all(re.search(f'"{word}"', text) for word in words)
        return re.sub(pattern, lambda found: f'" {found[1].upper()}\u00a0"', text)

    return edit


KERNEL_WORDS = "cpu", "matmul", "matmul_bias", "fused_linear", "f32", "map", "m", "bias", "driver"


@pytest.mark.parametrize(
    ("sample", "edit"),
    [
        ("version1.fuseplan", lambda text: text.replace("f32", "F32")),
        ("target-v1.json", shout("fuseplan.target", "matmul_bias", "generic", "f32", "slice")),
        ("target-v1.json", lambda text: text.replace('"edge-npu"', '" edge-npu "')),
        ("target-v1-device.json", shout("bias", "matmul", "generic")),
        ("profile-v1.json", shout("fuseplan.profile", "local", "Example CPU", *KERNEL_WORDS)),
        ("profile-v1.json", lambda text: text.replace("Example CPU", "Example\u00a0 CPU")),
        ("telemetry-v1.jsonl", shout("fuseplan.telemetry", *KERNEL_WORDS)),
        ("telemetry-v1.jsonl", lambda text: text.replace("Example CPU", r" Example\tCPU ", 1)),
    ],
)
def test_case_and_padding_do_not_count(read, sample, edit):
    assert_same(read(sample, edit), read(sample))


def test_a_device_keeps_its_first_spelling(read):
    def edit(text):
        return text.replace("Example CPU", "EXAMPLE cpu").replace("EXAMPLE cpu", "Example CPU", 1)

    assert_same(read("telemetry-v1.jsonl", edit), read("telemetry-v1.jsonl"))


def test_profiles_merge_whatever_the_spelling(tmp_path):
    clean = FORMATS / "profile-v1.json"
    other = Files(tmp_path).text(shout("Example CPU", "cpu", "add")(clean.read_text()))
    assert output("profile", "merge", clean, other) == output("profile", "merge", clean, clean)


def test_a_second_device_in_telemetry_is_told(read):
    def edit(text):
        name = "Gerät"
        decomposed = unicodedata.normalize("NFD", name)
        return text.replace("Example CPU", name, 2).replace("Example CPU", decomposed)

    result = read("telemetry-v1.jsonl", edit)
    (warning,) = result.stderr.splitlines()
    assert re.search("line 3 is of .* kept apart from those of 'Gerät'", warning)
    assert len(json.loads(result.stdout)["devices"]) == 2


@pytest.mark.parametrize("sample", ["target-v1.json", "profile-v1.json", "version1.plan.json"])
@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (b'"a": "\\u0000",', "a string holds a NUL"),
        (b'"\\u0000": 1,', "a string holds a NUL"),
        (b'"a": "gr\xf6\xdfe",', "the text is not in UTF-8"),
        (b'"a": [1, \r],', "a comma follows the last item"),
        (b"// a note", "JSON has no comments"),
        (b"'a': 1,", "straight double quotes"),
        ("“a”: 1,".encode(), "straight double quotes"),
        ('"a":\u00a01,'.encode(), "no-break space"),
        (b'"a": NaN,', "must be finite"),
        (b'"a": 1e999,', "a number is too large"),
        pytest.param(b'"a": ' + b"[" * 5000, "nests too deeply", id="deep"),
    ],
)
def test_bad_json_is_refused_in_plain_words(read, sample, member, cause):
    result = read(sample, lambda text: text.encode().replace(b"{", b"{\n" + member, 1))
    assert result.returncode == 1
    assert re.search(rf"\(1\): line 2, column \d+ is not valid JSON \(.*{cause}", result.stderr)


def as_list(text):
    return json.dumps([json.loads(line) for line in text.splitlines()])


@pytest.mark.parametrize(
    ("sample", "edit", "cause"),
    [
        ("target-v1.json", lambda text: text.encode("utf-16"), "save it as UTF-8"),
        ("profile-v1.json", lambda text: text.encode("utf-16"), "save it as UTF-8"),
        ("target-v1.json", lambda text: text[:-9], "it ends too soon"),
        ("target-v1.json", lambda text: text.replace("generic", "Softmax"), "'softmax' twice"),
        ("telemetry-v1.jsonl", as_list, "one JSON object on each line"),
        ("layer-trace.json", lambda _: "[]", "the time of no kernel"),
    ],
)
def test_other_slips_name_their_cause(read, sample, edit, cause):
    result = read(sample, edit)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr.splitlines()[-1]


def test_a_name_may_have_spaces_and_any_letters(tmp_path):
    def plan(node, size):
        path = tmp_path / "model"
        text = LAYER.read_text().replace("@fc", f'@"{node}"').replace("batch", f'"{size}"')
        path.write_text(text, encoding="utf-8")
        return output("explain", path, node, "--dim", f"{size}=3", "--format=json")

    awkward = plan("erste 层", "größe 1")
    assert awkward.replace("erste 层", "fc").replace("größe 1", "batch") == plan("fc", "batch")
