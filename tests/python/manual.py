"""Reads the manual's pages, and does what their fenced blocks say.

| Block | Is |
|---|---|
| sh | run line by line; `Reader.COMMANDS` lists what a line may be |
| text | what the sh block before it prints, with `...` for lines left out |
| python | run, with one namespace for the page |
| c | an excerpt of a source file, or else compiled, and run if it calls the public API |
| json, fuseplan | loaded by the tool |
| no language | a diagram or a formula, so it may hold no command |
"""

import argparse
import contextlib
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import ClassVar, NamedTuple
from unittest import mock

from bench import zoo
from support import EXAMPLE, HANG_SECONDS, RELEASE_TOOL, REPOSITORY, run

README = REPOSITORY / "README.md"
PAGES = [README, *sorted((REPOSITORY / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

C_FUNCTION = re.compile(r"^\w[^\n]*\)\n\{\n.*?^\}\n", re.MULTILINE | re.DOTALL)
# What the fragments take as given. Only a failure writes to `error`.
C_PROGRAM = """
#include <fuseplan.h>
#include <stdio.h>

static int discard(void *context, const char *bytes, size_t size) { return 0; }
%s
int main(void)
{
    fp_error error = {0};
    fp_sink sink = {discard};
    fp_builder *builder;
    fp_registry *registry;
    fp_model *model;
    fp_plan *plan;
    uint64_t node_id = 0;
    double nanoseconds = 3000;

    if (fp_builder_create(NULL, &builder, &error) == FP_OK &&
        fp_registry_create(NULL, &registry, &error) == FP_OK &&
        fp_model_open(LAYER, NULL, &model, &error) == FP_OK &&
        fp_plan_create(model, NULL, &plan, &error) == FP_OK) {
%s
    }
    fputs(error.message, stderr);
    return error.status;
}
"""


class Block(NamedTuple):
    language: str
    text: str
    line: int


def blocks_of(page):
    text = page.read_text()
    assert "```" not in FENCE.sub("", text), f"{page.name} has a fence that is not understood"
    return [
        Block(found[2], found[3], text.count("\n", 0, found.start()) + 1)
        for found in FENCE.finditer(text)
    ]


def prose_of(page):
    return FENCE.sub("", page.read_text())


def shows(excerpt, printed):
    """Whether `printed` is these lines, where a line `...` stands for any number of others."""
    parts = (
        r"(?:.*\n)*" if line == "...\n" else re.escape(line) for line in excerpt.splitlines(True)
    )
    return bool(re.fullmatch("".join(parts), printed))


def _build_packages():
    return set(re.search(r"build_packages=\(([^)]*)", (REPOSITORY / "dev").read_text())[1].split())


class _ParsedError(Exception):
    """Stops a benchmark once it has taken its arguments."""


class Reader:
    """Follows one page in a scratch folder, which has `model.onnx` and `examples`."""

    def __init__(self, folder):
        self.folder, self.printed, self.namespace = folder, "", {}
        path = os.pathsep.join([str(RELEASE_TOOL.parent), os.environ["PATH"]])
        self._environment = {**os.environ, "PATH": path}
        shutil.copy(EXAMPLE, folder / "model.onnx")
        shutil.copytree(EXAMPLE.parent, folder / "examples")

    def follow(self, page):
        actions = {
            "sh": self._shell,
            "text": self._compare,
            "python": self._python,
            "c": self._c,
            "json": self._json,
            "fuseplan": self._text_ir,
            "": self._illustration,
        }
        with contextlib.chdir(self.folder):
            for block in blocks_of(page):
                try:
                    assert block.language in actions, "no test takes a block in this language"
                    actions[block.language](block.text)
                except Exception as error:
                    error.add_note(f"in the block at {page}:{block.line}")
                    raise

    def _run(self, line):
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", line],
            env=self._environment,
            capture_output=True,
            encoding="utf-8",
            timeout=HANG_SECONDS,
            check=False,
        )
        assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
        self.printed += result.stdout

    # ---- Commands that cannot run as they stand ----

    def _briefly(self, line):
        self._run(shlex.join([*shlex.split(line, comments=True), "--seconds", "0.2"]))

    def _apt_get(self, line):
        """The packages are those that `./dev` builds with; pip brings its own meson and ninja."""
        named, needed = set(shlex.split(line, comments=True)[3:]), _build_packages()
        assert named == needed - {"meson", "ninja-build"} | {"python3-venv"}

    def _venv(self, line):
        self._run(line.replace("python3 -m venv", f"'{sys.executable}' -m venv --without-pip"))

    def _pip(self, line):
        """test_install.py does install the package."""
        project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
        (requirement,) = shlex.split(line, comments=True)[2:]
        assert requirement in [f".[{extra}]" for extra in project["optional-dependencies"]]

    def _curl(self, line):
        """The zoo has the same file."""
        _, _, file, url = shlex.split(line, comments=True)
        models = {
            f"https://huggingface.co/{model.repository}/resolve/main/{model.file}": model
            for model in zoo.PUBLISHED.values()
        }
        shutil.copy(models[url].path(), file)

    def _meson(self, _line):
        """Installs the build that there is, within the folder."""
        root = self.folder / "installed"
        self._run(f"meson install -C '{RELEASE_TOOL.parent}' --no-rebuild --destdir '{root}'")
        (description,) = root.rglob("fuseplan.pc")
        self._environment |= {
            "PKG_CONFIG_PATH": str(description.parent),
            "PKG_CONFIG_SYSROOT_DIR": str(root),
            "LD_LIBRARY_PATH": str(description.parents[1]),
        }

    def _demo(self, line):
        """It ends with a measured time, and a page that has the measurements."""
        command = shlex.join([*shlex.split(line, comments=True), "--seconds", "0.2"])
        self._run(f"cd '{REPOSITORY}' && {command}")
        assert "\nMeasured in ONNX Runtime " in self.printed
        page = Path(self.printed.splitlines()[-1].removeprefix("The page is "))
        assert '"speedup": ' in page.read_text()

    def _test(self, line):
        """This is a part of that command, so it checks only that CI runs the same."""
        arguments = shlex.split(line, comments=True)[1:]
        script = (REPOSITORY / ".ci/run").read_text()
        assert shlex.split(script.splitlines()[-1]) == ["exec", "$(dirname $0)/../dev", *arguments]

    def _bench(self, line):
        """The benchmark takes these arguments, and has the options that the comment names."""
        name, *arguments = shlex.split(line, comments=True)[2:]

        def parse_and_stop(parser, _arguments=None):
            assert parser.parse_known_args(arguments)[1] == [], line
            options = re.compile(r"--[a-z-]+")
            assert {*options.findall(line)} <= {*options.findall(parser.format_help())}, line
            raise _ParsedError

        with (
            mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
            mock.patch.dict(os.environ),
            contextlib.suppress(_ParsedError),
        ):
            runpy.run_module(f"bench.{name}", run_name="__main__")
            raise AssertionError(f"bench.{name} did not read its arguments")

    # By how a line starts; the first that fits.
    COMMANDS: ClassVar = {
        "fuseplan calibrate ": _briefly,
        "fuseplan tune ": _briefly,
        "fuseplan ": _run,
        "cc ": _run,
        "./a.out": _run,
        ". .venv/bin/activate": _run,
        "sudo apt-get install ": _apt_get,
        "python3 -m venv ": _venv,
        "pip install ": _pip,
        "curl -fLo ": _curl,
        "meson setup B && meson install -C B": _meson,
        "./dev demo": _demo,
        "./dev test": _test,
        "./dev bench ": _bench,
    }

    # ---- Blocks ----

    def _shell(self, text):
        self.printed = ""
        for line in filter(None, text.replace("\\\n", " ").splitlines()):
            starts = [start for start in self.COMMANDS if line.startswith(start)]
            assert starts, f"Reader.COMMANDS does not say how to check: {line}"
            self.COMMANDS[starts[0]](self, line)

    def _compare(self, text):
        assert shows(text, self.printed), f"the commands now print:\n{self.printed}"

    def _illustration(self, text):
        for line in text.splitlines():
            assert not line.startswith((*self.COMMANDS, "./dev", "import ")), "name its language"

    def _python(self, text):
        exec(compile(text, "the block", "exec"), self.namespace)

    def _c(self, text):
        if any(text in source.read_text() for source in (REPOSITORY / "fusion").rglob("*.c")):
            return
        compiler = f"cc -std=c11 -Werror block.c -I '{REPOSITORY}/include'"
        if "fp_site" in text:
            (self.folder / "block.c").write_text(f'#include "ir/shape/rule.h"\n{text}')
            self._run(f"{compiler} -I '{REPOSITORY}' -fsyntax-only")
            return
        parts = "".join(C_FUNCTION.findall(text)), C_FUNCTION.sub("", text)
        (self.folder / "block.c").write_text(C_PROGRAM % parts)
        layer, library = REPOSITORY / "tests/formats/layer.onnx", RELEASE_TOOL.parent
        linking = f"-L '{library}' -Wl,-rpath,'{library}' -lfuseplan"
        self._run(f"{compiler} '-DLAYER=\"{layer}\"' {linking} -o block && ./block")

    def _load(self, *arguments):
        result = run(*arguments, tool=RELEASE_TOOL)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout

    def _json(self, text):
        """A whole document, or members of a target."""
        if text.startswith('"'):
            document = json.loads(self._load("targets", "cpu")) | json.loads(f"{{{text}}}")
        else:
            document = json.loads(text)
        (self.folder / "block.json").write_text(json.dumps(document) + "\n")
        commands = {
            "fuseplan.target": ("plan", "model.onnx", "--target"),
            "fuseplan.telemetry": ("profile", "import"),
            "fuseplan.profile": ("profile", "show"),
        }
        self._load(*commands[document["format"]], "block.json")

    def _text_ir(self, text):
        (self.folder / "block.fuseplan").write_text(text)
        cost = json.loads(self._load("cost", "block.fuseplan", "--format", "json"))
        assert cost["total"]["uncounted"] == 0
