"""No flag in CC changes a result, or the floating-point mode of whoever loads the library."""

import ctypes
import os
import platform
import re

import numpy as np
import onnx
import pytest

from kernel_support import build, compiler_script, eager_target, kernel_nodes, load_kernels
from support import RELEASE_TOOL, run, save_model

# Each output is what one liberty of a compiler would change.
MODEL = """g (float[n, 67] x, float[n, 67] z) => (float[n, 67] rounded, float[n, 67] contracted,
    float[n, 67] divided, float[n, 67] signless, float[n, 67] largest, float[n, 67] root,
    float[n, 67] smooth, float[n] total)
    <float zero = {0}, float three = {3}, int64[1] last = {1}> {
    twice = Add(x, x)  rounded = Round(twice)
    product = Mul(x, z)  contracted = Sub(product, z)
    divided = Div(x, three)  signless = Add(x, zero)  largest = Max(z, x)
    s = Sqrt(x)  root = Div(z, s)  e = Exp(x)  smooth = Log(e)
    total = ReduceSum<keepdims=0>(product, last) }"""
IS_X86 = platform.machine() == "x86_64"
FAST = "-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-ffinite-math-only"
PIECES = "-fassociative-math -fno-signed-zeros -fno-trapping-math -freciprocal-math"
HARMLESS = "-O3 -ffp-contract=fast -fno-wrapv -fshort-enums -funsigned-char"
HARMLESS += " -march=native" * IS_X86
OF_CLANG = "-fno-honor-nans -fapprox-func -Xclang -mreassociate -cl-no-signed-zeros"


def floating_point_mode():
    """The x87's control word and the MXCSR without its exception flags, or the FPCR."""
    state = (ctypes.c_uint32 * 8)()
    ctypes.CDLL("libm.so.6").fegetenv(state)
    return (state[0] & 0xFFFF, state[7] & ~0x3F) if IS_X86 else state[0]


def arguments(folder):
    return save_model(folder, MODEL), "--target", eager_target(folder), "--strategy", "all"


def results(folder, compiler):
    model, *options = arguments(folder)
    fused, library = build(
        model, folder, *options, tool=RELEASE_TOOL, CC=compiler, FUSEPLAN_ISA="baseline"
    )
    assert len(kernel_nodes(fused)) == len(onnx.load(fused).graph.node)
    x, z = np.random.default_rng(0).standard_normal((2, 9, 67), np.float32) * 3
    x[0, :6] = np.nan, np.inf, -np.inf, -0.0, 1e-41, -100
    mode = floating_point_mode()
    outputs = load_kernels(fused, library, folder).run(None, {"x": x, "z": z})
    assert floating_point_mode() == mode
    return [np.where(np.isnan(each), np.nan, each).view(np.uint32) for each in outputs]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return results(tmp_path_factory.mktemp("plain"), "gcc")


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        *((compiler, " ".join([*FAST, PIECES, HARMLESS])) for compiler in ("gcc", "clang")),
        ("gcc", "-ffast-math" + " -mrecip -mpc32" * IS_X86),
        ("clang", "-ffp-model=fast"),
    ],
)
def test_flags_in_cc_are_overruled(compiler, flags, expected, tmp_path):
    np.testing.assert_equal(results(tmp_path, f"{compiler} {flags}"), expected)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", HARMLESS),
        ("gcc", "-Ofast" + " -mpc32" * IS_X86),
        ("clang", HARMLESS),
        ("clang", " ".join(FAST)),
        ("clang", f"{PIECES} {OF_CLANG}"),
    ],
)
def test_flags_that_a_script_appends_are_overruled(compiler, flags, expected, tmp_path):
    script = compiler_script(tmp_path, [compiler, *flags.split()])
    np.testing.assert_equal(results(tmp_path, script), expected)


@pytest.mark.parametrize(
    "flag",
    [
        "-ffast-math",
        "-funsafe-math-optimizations",
        "-ffinite-math-only",
        "-freciprocal-math",
        "-fno-signed-zeros",
        "-fsingle-precision-constant",
        "-fpack-struct",
        *(["-mfpmath=387", "-mabi=ms"] * IS_X86),
    ],
)
def test_a_flag_that_cannot_be_overruled_is_named(flag, tmp_path):
    script = compiler_script(tmp_path, ["gcc", flag])
    environment = {**os.environ, "CC": str(script), "FUSEPLAN_ISA": "baseline"}
    outputs = "-o", tmp_path / "f.onnx", "--kernels", tmp_path / "k.so"
    result = run("fuse", *arguments(tmp_path), *outputs, env=environment)

    assert re.search(f"could not compile the kernels: .*{flag}.* would ", result.stderr)
    assert not (tmp_path / "k.so").exists()
