"""`calibrate`, in the real runtimes. How accurate it is belongs to bench/decisions."""

import itertools
import json
import signal
import subprocess

import pytest

import fuseplan
from fuseplan._arguments import Source
from fuseplan._calibrate.campaign import choose_runtime
from fuseplan._calibrate.kernels import Finder
from fuseplan._calibrate.spread import PATTERNS, QUANTISED, Reach, spread
from fuseplan._calibrate.timing import Gauge, Timer, interleave
from profiles import cells
from support import EXAMPLE, RELEASE_TOOL, REPOSITORY, run

DIMS = {"batch": 1, "sequence": 16}


def first_round(target, dtype):
    """Returns the kinds of small kernels that a spread has, by whether the runtime runs them."""
    runtime = choose_runtime(target, "cpu", 1)
    finder, kinds = Finder(target, runtime.hardware), {True: set(), False: set()}
    reach = Reach(2**22, 2**17, (dtype,), runtime.reach.quantised)
    for piece in itertools.islice(spread(reach), 2 * len(PATTERNS + QUANTISED)):
        for kernel in finder.kernels(piece, Source.of(piece.model)):
            work = kernel.record["kernel"]
            kinds[runtime.timer(kernel.piece, work) is not None].add(work.get("op", work["kind"]))
    return kinds


def test_a_model_is_measured_on_both_sides_of_each_fusion(tmp_path):
    profile, lines = tmp_path / "profile.json", []
    fuseplan.calibrate(
        EXAMPLE, "ort", output=profile, dims=DIMS, seconds=0.1, progress=lines.append
    )
    assert lines[0].startswith("timing kernels in onnxruntime")
    assert lines[-1].endswith(f"kernels in {profile}")
    plan = fuseplan.plan(EXAMPLE, "ort", dims=DIMS, profile=profile, strategy="all")
    costs = [plan.before, *(fusion.fused for fusion in plan.fusions)]
    assert {(cost.source, cost.basis) for cost in costs} == {("local", "measured")}
    assert {"layer_norm", "matmul_bias"} <= {fusion.kind for fusion in plan.fusions}


@pytest.mark.parametrize("target", ["ort", "torch"])
def test_generated_kernels_are_measured_on_request(model_file, tmp_path, target):
    model = model_file("g (float[64, 256] x) => (float[64, 256] y) { e = Exp(x)  y = Neg(e) }")
    profile, bases = tmp_path / "profile.json", []
    for kernels in (False, True):
        fuseplan.calibrate(model, target, output=profile, seconds=0.01, kernels=kernels)
        plan = fuseplan.plan(model, target, kernels=True, profile=profile, strategy="all")
        bases += [fusion.fused.basis for fusion in plan.fusions]
    assert bases == ["scaled", "measured"]


def test_the_command_takes_kernels_without_a_file(model_file, tmp_path):
    model = model_file("g (float[65536] x) => (float[65536] y) { e = Exp(x)  y = Neg(e) }")
    profile = tmp_path / "profile.json"
    result = run("calibrate", "--kernels", model, "--seconds=0.01", "-o", profile)
    assert result.returncode == 0, result.stderr
    assert json.loads(profile.read_text())["devices"][0]["backend"] == "ort"
    assert "generated_generic" in profile.read_text()


def test_a_group_that_reads_only_sizes_is_measured(model_file, tmp_path):
    model = model_file("""
        positions (float[n] x) => (float[n] y) {
            zero = Constant<value_int=0>()  one = Constant<value_int=1>()
            n = Size(x)  counted = Range(zero, n, one)  steps = Cast<to=1>(counted)
            wave = Sin(steps)  y = Exp(wave)
        }""")
    profile, dims = tmp_path / "profile.json", {"n": 4096}
    fuseplan.calibrate(model, output=profile, dims=dims, seconds=0.01, threads=2)
    plan = fuseplan.plan(model, profile=profile, dims=dims, strategy="all")
    assert plan.before.basis == "measured"
    assert [fusion.kind for fusion in plan.fusions] == ["generic"]


def test_a_model_with_fusions_in_its_bodies_is_measured(tmp_path):
    model, profile = REPOSITORY / "tests/formats/bodies.onnx", tmp_path / "profile.json"
    fuseplan.calibrate(model, output=profile, dims={"k": 4}, seconds=0.01)
    assert cells(profile)


def test_the_spread_covers_onnx_runtimes_kernels():
    kinds = first_round(b"ort", "float32")
    assert not kinds[False]
    assert kinds[True] >= {
        "matmul", "fused_linear", "softmax", "layer_norm", "rms_norm", "gelu", "gelu_tanh",
        "bias_gelu", "quick_gelu", "flash_attn", "multi_head_attention", "conv", "transpose",
        "qmatmul", "concat",
    }  # fmt: skip


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_spread_covers_pytorchs_kernels(dtype):
    kinds = first_round(b"torch", dtype)
    assert not kinds[False]
    assert kinds[True] >= {
        "matmul", "fused_linear", "softmax", "layer_norm", "rms_norm", "gelu", "silu", "conv",
        "softmax_cross_entropy", "flash_attn", "add", "reduce_mean",
    }  # fmt: skip


def test_pytorch_is_timed_for_its_target(tmp_path):
    profile = tmp_path / "profile.json"
    fuseplan.calibrate(EXAMPLE, "torch", output=profile, dims=DIMS, seconds=0.1)
    (device,) = json.loads(profile.read_text())["devices"]
    assert (device["backend"], device["hardware"]["driver"][:6]) == ("torch", "torch ")
    fusions = fuseplan.plan(EXAMPLE, "torch", dims=DIMS, profile=profile, strategy="all").fusions
    measured = {fusion.kind for fusion in fusions if fusion.fused.basis == "measured"}
    assert measured >= {"layer_norm", "gelu", "matmul_bias"}


def test_an_interrupted_command_keeps_what_it_has(tmp_path):
    profile = tmp_path / "profile.json"
    command = [RELEASE_TOOL, "calibrate", "--target", "ort", "--seconds", "600", "-o", profile]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if " s of 600: " in line and ": 0 k" not in line)
        finally:
            process.send_signal(signal.SIGINT)
        assert "saved" in process.stderr.read()
    assert process.returncode == 130
    assert fuseplan.plan(EXAMPLE, "ort", dims=DIMS, profile=profile).after.source
    assert any(cell["samples"] >= 5 for cell in cells(profile))


class Machine:
    """A clock that runs slow in spells. The gauge's work takes 10 ns at ease, a kernel 1,000."""

    def __init__(self):
        self.slowness, self._now = 1, 0

    def clock(self):
        self._now += 10 * self.slowness
        return self._now

    def kernel(self):
        return 1000 * self.slowness


def test_slow_spells_and_spikes_leave_no_trace():
    machine = Machine()
    gauge, spikes = Gauge(machine.clock), itertools.cycle([0, 0, 0, 0, 0, 0, 1e6])
    calm, spiky, slowed = (
        Timer(timed, gauge)
        for timed in (machine.kernel, lambda: machine.kernel() + next(spikes), machine.kernel)
    )
    interleave([calm, spiky])
    machine.slowness = 2
    interleave([slowed])
    for timer in (calm, spiky, slowed):
        assert timer.runs.samples(gauge.at_ease()) == [1000] * 5


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"seconds": 0}, fuseplan.ArgumentError, "above 0"),
        ({"threads": 0}, fuseplan.ArgumentError, "threads cannot be 0"),
        ({"dims": {"batch": 1}}, fuseplan.ArgumentError, "sizes belong to a model"),
        ({"target": "h100"}, fuseplan.ArgumentError, "add --device cuda"),
        ({"target": "ort", "device": "cuda"}, fuseplan.ArgumentError, "use --target torch"),
        ({"target": "cpu", "kernels": True}, fuseplan.ArgumentError, "no generated kernels"),
        ({"output": "no/such/folder.json"}, fuseplan.FileError, "cannot write there"),
        ({"model": b"fuseplan 1; input x: f32[2]"}, fuseplan.ModelError, "not an ONNX model"),
    ],
)
def test_a_wrong_request_keeps_the_old_profile(tmp_path, options, error, message):
    profile = tmp_path / "profile.json"
    profile.write_text("old")
    with pytest.raises(error, match=message):
        fuseplan.calibrate(**{"output": profile, **options})
    assert profile.read_text() == "old"


def test_cuda_without_a_device_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(fuseplan.DependencyError, match="no CUDA device"):
        fuseplan.calibrate(target="torch", device="cuda", output=tmp_path / "profile.json")


def test_the_command_needs_a_file_to_write():
    result = run("calibrate")
    assert (result.returncode, "add -o PROFILE" in result.stderr) == (2, True)
