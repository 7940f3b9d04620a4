"""The manual's examples run, and its links lead somewhere. manual.py checks each block."""

import re
import shutil
import subprocess

import onnxruntime
import pytest

from bench.decisions.cases import pattern_model, read_patterns
from manual import PAGES, README, Reader, blocks_of, prose_of
from support import EXAMPLE, RELEASE_TOOL, REPOSITORY, output

DOCS = REPOSITORY / "docs"
PROFILE = REPOSITORY / "tests/formats/profile-v1.json"
# Files that a page takes as the reader's own.
GIVEN_FILES = {
    "cli.md": dict.fromkeys(["original.onnx", "optimised.onnx"], EXAMPLE),
    "profiles.md": dict.fromkeys(["a.json", "b.json", "c.json"], PROFILE),
}
LINK = re.compile(r"\]\(([^)#]*)#?([^)]*)\)")
SOURCE_PATH = re.compile(r"`(?!build/)([a-z]+/[a-z\d_./*-]*)`")
CODE_SPAN = re.compile(r"`[^`]*`")


def pages_with_blocks():
    """pytorch/test_torch_manual.py has the pages that use PyTorch."""
    for page in PAGES:
        if blocks_of(page) and page.name not in ("README.md", "tutorial.md", "pytorch.md"):
            needs_zoo = page.name == "development.md"
            yield pytest.param(page, id=page.name, marks=[pytest.mark.zoo] * needs_zoo)


@pytest.mark.parametrize("page", list(pages_with_blocks()))
def test_the_examples_work(page, tmp_path, model_file):
    reader = Reader(tmp_path)
    for name, source in GIVEN_FILES.get(page.name, {}).items():
        shutil.copy(source, tmp_path / name)
    if page.name == "profiles.md":
        tokens = [[1] * 8]
        inputs = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], tokens)
        reader.namespace |= {"onnxruntime": onnxruntime, "inputs": inputs}
    reader.follow(page)
    for name, test in reader.namespace.items():
        if name.startswith("test_"):
            test(model_file)


@pytest.mark.parametrize(
    "blocks",
    [
        "sh\nfuseplan plan model.onnx --no-such-option",
        "sh\nfuseplan plan missing.onnx | cat",
        "sh\nmake",
        "sh\n./dev test --quick",
        "sh\nsudo apt-get install build-essential",
        "sh\npip install '.[no-such-extra]'",
        "sh\n./dev bench fit -o x.json    # or --no-such-option",
        "sh\nfuseplan --version\n```\n```text\n...\nfuseplan 0",
        "\nfuseplan plan model.onnx",
        'c\nfp_model_save(model, NULL, "no/a", &error); fp_model_save(model, NULL, "a", &error);',
        'json\n"no_such_field": 1',
        "fuseplan\nfuseplan 1\ninput x: f32[2]\noutput y",
        "rust\nfn main() {}",
    ],
)
def test_a_wrong_example_is_noticed(blocks, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{blocks}\n```\n")
    with pytest.raises(AssertionError):
        Reader(tmp_path).follow(page)


def assert_quoted(page, *arguments):
    """One of the page's blocks is a part of what `explain` says."""
    words = " ".join(output("explain", *arguments, tool=RELEASE_TOOL).split())
    quotes = [" ".join(block.text.split()) for block in blocks_of(DOCS / page)]
    assert any(quote in words for quote in quotes), words


def test_the_explanation_of_a_measured_loss_is_real(model_file):
    model = model_file("""
        linear (float[8, 64] x, float[64, 32] w, float[32] b) => (float[8, 32] y) {
            [fc] product = MatMul(x, w)
            [bias] y = Add(product, b)
        }""")
    assert_quoted("profiles.md", model, "fc", "--profile", PROFILE, "--hardware", "any")


def test_the_explanation_of_a_loss_on_a_device_is_real(model_file):
    model = model_file(pattern_model(read_patterns()["layer_norm"], "f32", {"R": 2, "C": 131072}))
    assert_quoted("targets.md", model, "y", "--target", "h100")


def wording():
    """The text of the product's sources, with each string that spans lines made whole."""
    folders = "api", "backends", "cli", "cost", "formats", "passes", "python", "report"
    files = [path for folder in folders for path in (REPOSITORY / folder).rglob("*.*")]
    sources = [path for path in files if path.suffix in (".c", ".h", ".py")]
    text = "".join(path.read_text() for path in (REPOSITORY / "dev", *sources))
    return re.sub(r'"\s*\n\s*f?"', "", re.sub(r'" PRI[du]64\s+"', "d", text))


def test_the_listed_messages_exist():
    text = wording()
    messages = re.findall(r"^\| `(.*?)` \|", prose_of(DOCS / "messages.md"), re.MULTILINE)
    blanks = r"(?:%[a-z]+|\$?\{[^}]*\}|: )+"

    def exists(message):
        return re.search(blanks.join(map(re.escape, message.strip("…").split("…"))), text)

    assert len(messages) > 20
    assert [message for message in messages if not exists(message)] == []
    assert not exists("the model uses opset …, which is too old")


def test_the_readme_opens_with_the_two_commands():
    lines = blocks_of(README)[0].text.splitlines()
    assert [line.partition("#")[0].strip() for line in lines] == ["./dev demo", "./dev test"]


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    prose = prose_of(page)
    for path, anchor in LINK.findall(CODE_SPAN.sub("", prose)):
        if "://" not in path:
            target = page.parent / path if path else page
            assert target.exists(), path
            assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
    assert [path for path in SOURCE_PATH.findall(prose) if not any(REPOSITORY.glob(path))] == []


def test_the_readme_lists_every_page():
    table = prose_of(README).partition("## Manual")[2]
    listed = {REPOSITORY / path for path, _ in LINK.findall(table) if path.startswith("docs/")}
    assert listed == set(PAGES) - {README}


def test_the_commands_of_dev_that_the_manual_names_exist():
    usage = subprocess.check_output([REPOSITORY / "dev", "help"], text=True)
    named = {word for page in PAGES for word in re.findall(r"\./dev (\w+)", page.read_text())}
    assert {"demo", "test"} <= named <= set(re.findall(r"^  (\w+)", usage, re.MULTILINE))


def test_the_samples_of_the_formats_are_kept():
    table = prose_of(DOCS / "formats.md").partition("## ")[0]
    rows = re.findall(r"^\|.*\.md.*\|(.*)\|$", table, re.MULTILINE)
    samples = re.findall(r"`(.*?)`", " ".join(rows))
    assert len(samples) >= len(rows) > 0
    assert [name for name in samples if not (PROFILE.parent / name).exists()] == []
