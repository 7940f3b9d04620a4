"""Whatever stops `fuse --kernels`, the model runs with its kernels and no stray file is left."""

import contextlib
import itertools
import os
import select
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest

import fuseplan
from kernel_support import compiler_script, kernel_nodes, load_kernels
from support import HANG_SECONDS, RELEASE_TOOL, TOOL, output, parse_model, run_onnx

WIDTH = 32
X = {"x": np.random.default_rng(0).standard_normal((3, WIDTH), np.float32)}
MODEL, LIBRARY = "models/m.onnx", "libraries/m.so"
FUSE = "import sys, fuseplan; fuseplan.fuse(sys.argv[1], 'ort', output={!r}, kernels={!r})"
# Each is followed by the path of a model.
CALLERS = {
    "command": [RELEASE_TOOL, "fuse", "-o", MODEL, "--kernels", LIBRARY, "--keep-source"],
    "python": [sys.executable, "-B", "-S", "-c", FUSE.format(MODEL, LIBRARY)],
    "session": [sys.executable, "-c", "import sys, fuseplan; fuseplan.session(sys.argv[1])"],
}
# By pattern, since each architecture has its own spellings.
PLACING = ["/^link", "/^rename", "/^unlink", "fsync"]
PREPARING = ["write", "/^open", "/stat", "/access", "close", "getrandom", "/fork", "/^wait"]


@pytest.fixture(scope="module", autouse=True)
def _environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEPLAN_ISA", "baseline")
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")  # Or the runtime leaves a file of its own.
        yield


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Models with external weights, by the op that tells them apart."""
    folder, paths = tmp_path_factory.mktemp("originals"), {}
    for op in ("Tanh", "Sigmoid", "Erf"):
        model = parse_model(f"""g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{
            p = MatMul(x, w)  a = Mul(p, p)  b = {op}(a)  c = Add(b, x)  y = Mul(c, a) }}""")
        weight = np.random.default_rng(len(paths)).standard_normal((WIDTH, WIDTH), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        paths[op] = folder / f"{op}.onnx"
        onnx.save(model, paths[op], save_as_external_data=True, location=f"{op}.bin")
    return paths


class Site:
    """A working folder that holds the old model, its data, its library and their source."""

    def __init__(self, folder, originals):
        self.root, self.folder, self.originals = folder, folder / "site", originals
        self.environment = {**os.environ, "TMPDIR": str(self.folder / "tmp")}
        for name in ("models", "libraries", "tmp"):
            (self.folder / name).mkdir(parents=True)
        for op in reversed(originals):  # So that the cache holds them all.
            assert self.fuse(op).returncode == 0
        self.old = self.files()

    def files(self):
        paths = self.folder.glob("*/**/*")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def reset(self):
        for path in self.folder.glob("*/*"):
            path.unlink()
        for path, data in self.old.items():
            path.write_bytes(data)

    def fuse(self, op, *faults, caller="command"):
        """Each fault is an `inject=` of strace's. Gives None if the first never happened."""
        log = self.root / "strace.log"
        tracer = ["strace", "-o", log, "-f"] if faults else []
        tracer += (f"--inject={fault}" for fault in faults)
        result = subprocess.run(
            [*tracer, *CALLERS[caller], self.originals[op]],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            timeout=HANG_SECONDS,
            check=False,
        )
        words = (b"(INJECTED)", b"killed by") if faults else ()
        return result if not faults or any(w in log.read_bytes() for w in words) else None

    def each_fault(self, call, effect, *others, **how):
        """Yields the result of a fault at the first such system call, at the second, and so on."""
        for nth in itertools.count(1):
            self.reset()
            result = self.fuse("Sigmoid", f"{call}:{effect}:when={nth}", *others, **how)
            if not result:
                assert nth > 1 or others, f"there was no {call} to fail"
                return
            yield result

    def running(self):
        """Which original the model equals. It must run with its kernels."""
        assert kernel_nodes(self.folder / MODEL)
        (found,) = load_kernels(self.folder / MODEL, self.folder / LIBRARY, self.root).run(None, X)
        for op, path in self.originals.items():
            if np.allclose(found, run_onnx(path, X)[0], atol=1e-3):
                return op
        raise AssertionError("the model equals no original")

    def assert_tidy(self, data_files=(1,)):
        names = sorted(path.name for path in self.files())
        assert [name for name in names if not name.endswith(".data")] == ["m.c", "m.onnx", "m.so"]
        assert len(names) - 3 in data_files


@pytest.fixture
def site(tmp_path, originals):
    return Site(tmp_path, originals)


@pytest.mark.parametrize(
    ("caller", "call"),
    [*(("command", call) for call in PLACING + PREPARING), ("python", "/^rename")],
)
def test_after_an_error_the_old_files_are_back_or_the_new_ones_run(caller, call, site):
    for result in site.each_fault(call, "error=ENOSPC", caller=caller):
        if result.returncode == 0 or b"standard output" in result.stderr:
            assert site.running() == "Sigmoid"
            # An old data file stays if it cannot be read or removed.
            site.assert_tidy((1,) if call in ("/^link", "/^rename", "fsync") else (1, 2))
        else:
            assert site.files() == site.old, result.stderr


@pytest.mark.parametrize("call", ["/^link", "/^rename"])
def test_errors_that_last_leave_a_pair_that_runs(call, site):
    seen = set()
    for nth in range(1, 7):
        site.reset()
        result = site.fuse("Sigmoid", f"{call}:error=ENOSPC:when={nth}+")
        seen.add(site.running())
        assert site.running() == ("Tanh" if result and result.returncode else "Sigmoid")
        site.assert_tidy()
    assert seen == {"Tanh", "Sigmoid"}


@pytest.mark.parametrize(
    ("caller", "call"),
    [*(("command", call) for call in [*PLACING, "write", "close"]), ("python", "/^rename")],
)
def test_a_kill_at_any_system_call_leaves_a_pair_that_runs(caller, call, site):
    for _ in site.each_fault(call, "signal=KILL", caller=caller):
        assert site.running() in ("Tanh", "Sigmoid")
        # strace counts for each process, so it kills all that try to remove the old data file.
        site.assert_tidy((1, 2) if call == "/^unlink" else (1,))


def test_a_kill_of_every_process_leaves_a_pair_that_runs(site):
    """Without a child to go on, as in a power cut. And so does a second one, on what that left."""
    alone, seen = "/fork:error=EAGAIN", []
    for call, nth in itertools.product(["/^rename", "/^link"], range(1, 5)):
        site.reset()
        site.fuse("Sigmoid", f"{call}:signal=KILL:when={nth}", alone)
        seen.append(site.running())
        for op in ("Erf", "Sigmoid", "Tanh"):
            site.fuse(op, "/^rename:signal=KILL:when=2", alone)
            assert site.running() == seen[-1]
        site.fuse("Tanh")
        assert (site.folder / LIBRARY).read_bytes() == site.old[site.folder / LIBRARY]
    assert set(seen) == {"Tanh", "Sigmoid"}


def test_a_kill_leaves_no_file_where_files_must_have_names(site):
    """Without /proc, as without O_TMPFILE. strace waits for every process that is left."""
    faults = "--inject=/access:error=ENOENT", "--inject=fsync:signal=KILL"
    command = [RELEASE_TOOL, "fuse", "--target=cpu", site.originals["Erf"], "-o", "models/new.onnx"]
    log = subprocess.run(
        ["strace", "-f", *faults, *command], cwd=site.folder, capture_output=True, check=False
    ).stderr

    assert b"O_CREAT|O_EXCL" in log
    assert site.files() == site.old


def test_a_session_that_is_killed_while_it_loads_leaves_no_file(site):
    script = """import glob, os, sys, fuseplan, onnxruntime
def die(*_, **__):
    print(len(glob.glob("tmp/*/*")), flush=True)
    os.killpg(0, 9)
onnxruntime.InferenceSession = die
fuseplan.session(sys.argv[1])"""
    how = {"cwd": site.folder, "env": site.environment, "start_new_session": True}
    command = [sys.executable, "-c", script, site.originals["Erf"]]

    assert subprocess.run(command, capture_output=True, check=False, **how).stdout == b"2\n"
    assert site.files() == site.old


def test_fusing_a_fused_model_keeps_its_kernels(site):
    how = {"cwd": site.folder, "tool": TOOL}
    library = site.folder / LIBRARY
    output("fuse", MODEL, "-o", MODEL, "--kernels", LIBRARY, **how)
    assert library.read_bytes() == site.old[library]

    model = onnx.load(site.folder / MODEL)
    model.graph.node[-1].output[0] = "once"
    model.graph.node.extend(
        parse_model("g () => () { e = Abs(once)  y = Max(once, e) }").graph.node
    )
    for _ in range(2):
        model = fuseplan.fuse(model, "ort", kernels=library, strategy="all")
        assert len({node.domain for node in kernel_nodes(model)}) == 2
        (found,) = load_kernels(model, library, site.root).run(None, X)
        expected = np.abs(run_onnx(site.originals["Tanh"], X)[0])
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_library_that_is_no_library_is_replaced(site):
    library = site.folder / LIBRARY
    whole = site.old[library]
    for junk in (b"", b"\x7fELF", whole[:-9000], whole + b"\xff" * 8 + b"fuseplan bundle\0"):
        library.write_bytes(junk)
        output("fuse", site.originals["Erf"], "-o", MODEL, "--kernels", LIBRARY, cwd=site.folder)
        assert site.running() == "Erf"


@contextlib.contextmanager
def watched_pipe(path):
    """A FIFO that is readable once a process has written to it, and again when all have gone."""
    os.mkfifo(path)
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    yield lambda: select.select([descriptor], [], [], HANG_SECONDS)[0] and os.read(descriptor, 99)
    os.close(descriptor)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize(
    ("caller", "name"),
    [
        *itertools.product(["command", "python"], ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"]),
        ("session", "SIGINT"),
    ],
)
def test_a_signal_ends_the_compiler_and_leaves_no_file(caller, name, send, site):
    # It has a child, makes a file of its own, and will not be asked to stop.
    stubborn = """-c 'trap "" INT TERM HUP; exec >../pipe 2>&1; : >"$TMPDIR/own"
        sleep 9999 & echo started; wait'"""
    script = compiler_script(site.root, [f"sh {stubborn}"])
    with (
        watched_pipe(site.root / "pipe") as read,
        subprocess.Popen(
            [*CALLERS[caller], site.originals["Sigmoid"]],
            cwd=site.folder,
            env=site.environment | {"CC": str(script)},
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # noqa: PLW1509
        ) as process,
    ):
        try:
            assert read() == b"started\n"
            send(process.pid, signal.Signals[name])
            process.communicate(timeout=HANG_SECONDS)  # Whatever cleans up holds standard error.
        finally:
            process.kill()  # Or a failure would wait for the compiler.
        assert read() == b""

    assert process.returncode == -signal.Signals[name]
    assert site.files() == site.old
