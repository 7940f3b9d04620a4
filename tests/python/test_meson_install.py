"""What `meson install` ships works outside the checkout."""

import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from support import EXAMPLE, RELEASE_TOOL, REPOSITORY, output, run_onnx

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def call(*command, **options):
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{' '.join(words)}\n{result.stdout}{result.stderr}"
    return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    call("meson", "install", "-C", RELEASE_TOOL.parent, "--no-rebuild", "--destdir", root)
    (description,) = root.rglob("fuseplan.pc")
    description.write_text(re.sub("^prefix=", f"prefix={root}", description.read_text()))
    (header,) = root.rglob("fuseplan.h")
    (archive,) = root.rglob("libfuseplan.a")

    def pkg_config(*options):
        search = {**os.environ, "PKG_CONFIG_PATH": str(description.parent)}
        return call("pkg-config", *options, "fuseplan", env=search).split()

    return SimpleNamespace(
        tool=header.parents[1] / "bin" / "fuseplan",
        header=header,
        archive=archive,
        shared=archive.with_suffix(".so"),
        pkg_config=pkg_config,
    )


def defined_symbols(*options):
    rows = [line.split() for line in call("nm", "--defined-only", *options).splitlines()]
    return {row[2] for row in rows if len(row) == 3}


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_the_example_framework_builds_and_runs(installed, tmp_path, linking):
    shutil.copytree(REPOSITORY / "examples" / "framework", tmp_path, dirs_exist_ok=True)
    if linking == "static":
        flags = ["-static", *installed.pkg_config("--static", "--cflags", "--libs")]
    else:
        flags = [*installed.pkg_config("--cflags", "--libs"), "-lm"]
    call("cc", "-std=c99", *STRICT, *sorted(tmp_path.glob("*.c")), *flags, cwd=tmp_path)

    search = {"LD_LIBRARY_PATH": str(installed.shared.parent)} if linking == "shared" else {}
    lines = call(tmp_path / "a.out", cwd=tmp_path, env=search).splitlines()
    assert lines[0].startswith("matmul_bias_relu: up up_bias hidden (")
    assert lines[1].startswith("gated_tanh: gate gated y (")
    assert lines[-1] == "batch 3: 4 kernels, from 8; the output is the same"


@pytest.mark.parametrize(
    ("compiler", "language", "standard"),
    [
        (compiler, language, standard)
        for compilers, language, standards in [
            (["gcc", "clang"], "c", ["c99", "c11"]),
            (["g++", "clang++"], "c++", ["c++11", "c++20"]),
        ]
        for compiler in compilers
        for standard in standards
    ],
)
def test_the_header_compiles_alone(installed, compiler, language, standard):
    options = [f"-std={standard}", *STRICT, "-fsyntax-only", *installed.pkg_config("--cflags")]
    call(compiler, *options, "-x", language, "-", input="#include <fuseplan.h>\n")


def test_cpp_links_and_every_part_has_one_version(installed, tmp_path):
    source = "#include <fuseplan.h>\n#include <stdio.h>\nint main() { puts(fp_version()); }\n"
    flags = installed.pkg_config("--cflags", "--libs")
    call("g++", "-x", "c++", "-", *flags, input=source, cwd=tmp_path)

    version = call(tmp_path / "a.out", env={"LD_LIBRARY_PATH": str(installed.shared.parent)})
    assert version.split() == installed.pkg_config("--modversion")
    assert output("--version", tool=installed.tool) == f"fuseplan {version}"


def test_the_libraries_export_only_their_own_names(installed):
    declared = set(re.findall(r"^FP_API [^(]*?(\w+)\(", installed.header.read_text(), re.MULTILINE))
    assert defined_symbols("--dynamic", installed.shared) == declared
    linkable = defined_symbols("--extern-only", installed.archive)
    assert linkable >= declared
    assert not {name for name in linkable if not name.startswith("fp_")}


def test_the_installed_tool_plans_and_fuses(installed, tmp_path):
    model = shutil.copy(EXAMPLE, tmp_path)
    elsewhere = {"tool": installed.tool, "cwd": tmp_path, "env": {}}

    plan = json.loads(output("plan", "encoder.onnx", "--format", "json", **elsewhere))
    assert plan["after"]["kernels"] < plan["before"]["kernels"]
    output("fuse", "encoder.onnx", "-o", "fused.onnx", **elsewhere)

    inputs = {value.name: np.ones((2, 5), np.int64) for value in onnx.load(model).graph.input}
    found, expected = run_onnx(tmp_path / "fused.onnx", inputs), run_onnx(model, inputs)
    np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
