"""The main job, from the package as pip installs it outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from support import EXAMPLE, REPOSITORY, output, run

# Nothing may lead back to the checkout.
CLEAN = {
    name: value for name, value in os.environ.items() if not name.startswith(("FUSEPLAN", "PYTHON"))
}
MAIN_JOB = """
import fuseplan
plan = fuseplan.plan("model.onnx", dims={"sequence": 32})
assert plan.fusions and plan.explain(plan.fusions[0].nodes[0])
assert type(fuseplan.cost("model.onnx").evaluate({"input_ids": (1, 8)}).total.flops) is int
fuseplan.fuse("model.onnx", "ort", output="call.onnx")
"""
COMPILE_SECONDS = 900


class Venv:
    """An empty environment, and a folder to work in."""

    def __init__(self, root):
        self.root, self.work = root / "venv", root / "work"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.root], check=True)
        self.work.mkdir()
        shutil.copy(EXAMPLE, self.work / "model.onnx")

    def output(self, program, *args):
        return output(*args, tool=self.root / "bin" / program, cwd=self.work, env=CLEAN)

    def install(self, *args):
        python("-m", "pip", "--python", self.root / "bin/python", "install", "--no-compile", *args)

    def check_planning(self):
        self.output("python", "-c", MAIN_JOB)
        assert self.output("fuseplan", "--help") == output("--help")
        assert self.output("python", "-m", "fuseplan", "--version") == output("--version")
        assert "fusions for target ort" in self.output("fuseplan", "model.onnx")
        self.output("fuseplan", "fuse", "model.onnx", "-o", "command.onnx")

    def check_verifying(self):
        for name in ("numpy", "json", "fuseplan"):
            (self.work / f"{name}.py").write_text("raise SystemExit('the current directory')")
        for fused in ("call.onnx", "command.onnx"):
            assert "The models match" in self.output("fuseplan", "verify", "model.onnx", fused)
        tuned = self.output("fuseplan", "tune", "model.onnx", "-o", "tuned.onnx", "--seconds=0.1")
        assert "InferenceSession('tuned.onnx', options)" in tuned


def python(*args, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = CLEAN | {"PATH": path} | environment
    return output(*args, tool=sys.executable, env=environment, timeout=COMPILE_SECONDS)


def test_a_wheel_does_the_main_job(tmp_path):
    printed = output("wheel", "--unoptimised", tool=REPOSITORY / "dev", timeout=COMPILE_SECONDS)
    (wheel,) = map(Path, printed.splitlines())
    assert re.fullmatch(r"fuseplan-[\d.]+-py3-none-manylinux\S+\.whl", wheel.name)
    assert wheel.stat().st_size < 8e6
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if re.match(r"fuseplan[/.].*[^/]$", name)}
        licences = {Path(name).name for name in archive.namelist() if "/licenses/" in name}
    assert licences >= {"LICENSE", "GPL-2", "igraph.copyright", "jansson.copyright"}
    assert licences >= {"xxhash.copyright", "NOTICE"}
    sources = (REPOSITORY / "python").rglob("*.py")
    assert shipped == {
        *(str(path.relative_to(REPOSITORY / "python")) for path in sources),
        *(f"fuseplan/{name}" for name in ("py.typed", "libfuseplan.so", "fuseplan")),
    }

    venv = Venv(tmp_path)
    venv.install("--no-index", wheel)
    venv.check_planning()
    result = run("verify", EXAMPLE, EXAMPLE, tool=venv.root / "bin/fuseplan", env=CLEAN)
    assert result.returncode == 1
    assert "pip install numpy onnx onnxruntime" in result.stderr

    (packages,) = venv.root.glob("lib/python*/site-packages")
    for binary in (packages / "fuseplan/fuseplan", packages / "fuseplan/libfuseplan.so"):
        needed = re.findall(
            r"NEEDED.*\[(.*?)[.-]", output("--dynamic", binary, tool=shutil.which("readelf"))
        )
        assert {"libc"} <= {*needed} <= {"libc", "libm", "libpthread", "libdl", "ld"}
    exported = output("--dynamic", "--defined-only", binary, tool=shutil.which("nm")).split()[2::3]
    assert [name for name in exported if not name.startswith("fp_")] == []

    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    venv.check_verifying()
    assert "step 20: loss" in venv.output("python", REPOSITORY / "examples/training.py")


def test_pip_names_the_packages_that_are_missing(tmp_path):
    for name in ("libxxhash", "jansson"):
        shutil.copy(output("--path", name, tool=shutil.which("pkg-config")).strip(), tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    hidden = {"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": "", "CMAKE": "false"}
    result = run(
        *("-m", "pip", "wheel", REPOSITORY, "--wheel-dir", tmp_path, "--no-build-isolation"),
        tool=sys.executable,
        env=CLEAN | hidden | {"PATH": path, "CC": "no-such-compiler"},
    )

    assert result.returncode == 1
    assert "`sudo apt-get install build-essential libigraph-dev`" in result.stdout + result.stderr


@pytest.mark.portability
def test_pip_installs_from_git_with_the_extras(tmp_path):
    venv = Venv(tmp_path)
    venv.install(f"fuseplan[verify] @ git+{REPOSITORY.as_uri()}")
    venv.check_planning()
    venv.check_verifying()


@pytest.mark.portability
def test_the_source_distribution_installs(tmp_path):
    script = "import mesonpy, os, sys; os.chdir(sys.argv[1]); mesonpy.build_sdist(sys.argv[2])"
    python("-c", script, REPOSITORY, tmp_path)
    (archive,) = tmp_path.glob("*.tar.gz")
    venv = Venv(tmp_path)
    venv.install(archive, "--config-settings=setup-args=-Doptimization=0")
    venv.check_planning()
