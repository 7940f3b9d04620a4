"""The Python calls give what the command gives."""

import contextlib
import ctypes
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import fuseplan
from fuseplan import _calls, _header
from support import EXAMPLE, REPOSITORY, cost_json, output, parse_model, plan_json

TARGETS = sorted(path.stem for path in (REPOSITORY / "cost/targets").glob("*.json"))
LINEAR = """
    linear (float[batch, 64] x, float[64, 32] w, float[32] b) => (float[batch, 32] y) {
        product = MatMul(x, w)
        biased = Add(product, b)
        y = Relu(biased)
    }"""


@pytest.mark.parametrize(
    "form",
    [str, lambda path: path, lambda path: path.read_bytes(), onnx.load]
    + [lambda path, kind=kind: kind(path.read_bytes()) for kind in (bytearray, memoryview)],
)
def test_every_form_of_a_model_gives_the_commands_plan(form):
    plan = fuseplan.plan(form(EXAMPLE), target="h100", dims={"sequence": np.int64(64)})
    assert plan.to_dict() == plan_json(EXAMPLE, "--target", "h100", "--dim", "sequence=64")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"shapes": {"x": (512, 64)}}, ["--shape", "x=512x64"]),
        ({"strategy": "none"}, ["--strategy", "none"]),
        ({"pins": [["biased", 2]]}, ["--pin", "biased,#2"]),
        ({"pins": "biased,y"}, ["--pin", "biased,y"]),
        ({"bans": ["y", 0]}, ["--ban", "y", "--ban", "#0"]),
        ({"bans": "biased"}, ["--ban", "biased"]),
        ({"candidates": True}, ["--candidates"]),
    ],
)
def test_keywords_are_the_commands_options(model_file, keywords, words):
    model = EXAMPLE if "candidates" in keywords else model_file(LINEAR)
    report = fuseplan.plan(model, "cpu", **keywords).to_dict()
    assert report == plan_json(model, *words)
    assert report != plan_json(model)


def test_a_cache_lasts_between_plans(tmp_path):
    first, second = (
        fuseplan.plan(EXAMPLE, "cpu", cache=tmp_path).to_dict()["memo"] for _ in range(2)
    )
    assert second["misses"] < first["misses"]


def test_a_plan_prints_and_explains_as_the_command_does(model_file):
    model = model_file(LINEAR)
    plan = fuseplan.plan(model, "cpu")
    assert f"{plan}\n" == f"{plan!r}\n" == output("plan", model)
    assert plan.explain("product") + "\n" == output("explain", model, "product")
    assert plan.explain(0, "y") + "\n" == output("explain", model, "#0", "y")
    (fusion,) = plan.fusions
    assert fusion.nodes == fusion["nodes"] == [0, 1, 2]
    assert plan.fusions == plan.to_dict()["fusions"]
    assert (plan.before.kernels, plan.after.kernels) == (3, 1)
    assert pickle.loads(pickle.dumps(plan)).explain(1) == plan.explain(1)


def test_a_plan_outlasts_the_working_directory_and_notices_a_changed_file(model_file, tmp_path):
    model = model_file(LINEAR)
    (tmp_path / "mine.json").write_text(output("targets", "cpu"))
    with contextlib.chdir(tmp_path):
        plan = fuseplan.plan(model.name, "mine.json")
    assert "product" in plan.explain(0)
    model.write_bytes(b"")
    with pytest.raises(fuseplan.FileError, match="has changed"):
        plan.explain(0)


def test_a_cost_is_symbolic_until_it_is_evaluated(model_file):
    import torch

    model = model_file(LINEAR)
    cost = fuseplan.cost(model, count="onnx")
    assert cost.to_dict() == cost_json(model, "--count", "onnx")
    assert f"{cost}\n" == output("cost", model, "--count", "onnx")
    assert re.fullmatch(r"\d+\*batch", cost.total.flops)
    expected = cost_json(model, "--count", "onnx", "--dim", "batch=5")["total"]["flops"]
    for x in (np.zeros((5, 64)), torch.zeros(5, 64), torch.Size([5, 64]), (5, 64), [5, 64]):
        flops = cost.evaluate({"x": x}).total.flops
        assert (type(flops), flops) == (int, expected)
    bound = fuseplan.cost(model, dims={"batch": 1})
    assert bound.evaluate({"x": (5, 64)}).nodes[0].flops == 2 * 5 * 64 * 32


def test_a_size_named_like_code_is_only_a_name():
    model = parse_model(LINEAR)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "__import__('os').abort()"
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert fuseplan.cost(model).evaluate({"x": (2, 64)}).nodes[0].flops == 2 * 2 * 64 * 32


@pytest.mark.parametrize("target", TARGETS)
def test_fuse_gives_the_commands_model(tmp_path, target):
    output("fuse", EXAMPLE, "-o", tmp_path / "tool.onnx", "--target", target, "--ban", "gelu")
    assert fuseplan.fuse(EXAMPLE, target, output=tmp_path / "call.onnx", bans=["gelu"]) is None
    assert (tmp_path / "call.onnx").read_bytes() == (tmp_path / "tool.onnx").read_bytes()
    fused = fuseplan.fuse(onnx.load(EXAMPLE), target=target, bans=["gelu"])
    assert fused == onnx.load(tmp_path / "tool.onnx")
    assert fuseplan.verify(EXAMPLE, fused, runs=0)


def test_a_fused_proto_holds_its_external_weights(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(EXAMPLE), path, save_as_external_data=True, location="weights")
    bare = onnx.load(path, load_external_data=False)
    with pytest.raises(fuseplan.ModelError, match="external"):
        fuseplan.fuse(bare)
    fused = [fuseplan.fuse(path), fuseplan.fuse(bare, weights=tmp_path)]
    (tmp_path / "weights").unlink()
    assert all(fuseplan.verify(EXAMPLE, model, runs=0) for model in fused)


@pytest.mark.parametrize(
    ("call", "exception", "words"),
    [
        (lambda m: fuseplan.plan(m.with_name("no.onnx")), fuseplan.FileError, "no.onnx"),
        (lambda m: fuseplan.plan(m.parent), fuseplan.FileError, "directory"),
        (lambda m: fuseplan.plan(m.read_bytes()[:-9]), fuseplan.ModelError, "."),
        (lambda _: fuseplan.plan(b""), fuseplan.ModelError, "."),
        (lambda _: fuseplan.plan(onnx.GraphProto()), TypeError, "GraphProto"),
        (lambda _: fuseplan.plan(lambda x: x), TypeError, "for PyTorch, use torch.compile"),
        (lambda m: fuseplan.plan(m, "cpuu"), fuseplan.ArgumentError, "'cpu'"),
        (lambda m: fuseplan.plan(m, dims={"btch": 1}), fuseplan.ArgumentError, "'batch'"),
        (lambda m: fuseplan.plan(m, dims={"batch": -1}), fuseplan.ArgumentError, "-1"),
        (lambda m: fuseplan.plan(m, dims={"batch": 1.5}), fuseplan.ArgumentError, "1.5"),
        (lambda m: fuseplan.plan(m, dims={"batch": 2**64 + 1}), fuseplan.ArgumentError, "63"),
        (lambda m: fuseplan.plan(m, dims={"batch\0x": 1}), fuseplan.ArgumentError, "NUL"),
        (lambda m: fuseplan.plan(m, strategy="best"), fuseplan.ArgumentError, "greedy"),
        (lambda m: fuseplan.plan(m, "cpu", pins=[[0, 2]]), fuseplan.IllegalFusionError, "."),
        (lambda m: fuseplan.plan(m).explain("nothing"), fuseplan.ArgumentError, "nothing"),
        (lambda m: fuseplan.cost(m).evaluate({"x": (1, 2)}), fuseplan.ArgumentError, "64"),
        (lambda m: fuseplan.cost(m).evaluate({"x": "big"}), TypeError, "str"),
        (lambda m: fuseplan.fuse(m, output=m / "x.onnx"), fuseplan.FileError, "cannot write"),
        (lambda _: fuseplan.plan(""), fuseplan.ArgumentError, "a path is empty"),
        (lambda m: fuseplan.plan(m, dims="batch=1"), TypeError, "dims is a dict by name, not str"),
        (lambda m: fuseplan.plan(m, "cpu", kernels="k.so"), fuseplan.ArgumentError, "no generated"),
        (lambda m: fuseplan.cost(m).evaluate(np.ones(2)), TypeError, "inputs is a dict"),
        (lambda m: fuseplan.verify(m, m, inputs=np.ones(2)), TypeError, "inputs is a dict"),
        (lambda m: fuseplan.fuse(m, "ort", kernels=True), TypeError, "path of the library"),
        (lambda m: fuseplan.fuse(m, "ort", kernels=m), fuseplan.ArgumentError, "overwrite a model"),
        (lambda m: fuseplan.calibrate(m, output=m), fuseplan.ArgumentError, "overwrite the model"),
        (lambda m: fuseplan.session(m, "ort"), TypeError, "SessionOptions, not str"),
        (lambda m: fuseplan.fuse(m, dim={"batch": 1}), TypeError, "'dim'"),
    ],
)
def test_failures_are_exceptions(model_file, call, exception, words):
    with pytest.raises(exception, match=words):
        call(model_file(LINEAR))


def test_warnings_point_at_the_caller():
    with pytest.warns(fuseplan.ModelWarning, match="y") as caught:
        plan = fuseplan.plan(b"fuseplan 1\ninput x: f32[2]; y: f32[3] = relu(x); output y")
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        plan.explain("y")


def test_a_call_that_needs_a_package_says_what_to_install(monkeypatch, tmp_path):
    for name in ("numpy", "onnx", "onnxruntime"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(fuseplan.DependencyError, match="pip install onnx"):
        fuseplan.fuse(EXAMPLE)
    with pytest.raises(ImportError, match="pip install numpy onnx onnxruntime"):
        fuseplan.verify(EXAMPLE, EXAMPLE)
    fuseplan.fuse(EXAMPLE, output=tmp_path / "fused.onnx")
    assert (tmp_path / "fused.onnx").exists()


def test_threads_share_a_plan_and_a_cost():
    plan, cost = fuseplan.plan(EXAMPLE), fuseplan.cost(EXAMPLE)

    def ask(number):
        return plan.explain(number), cost.evaluate({"input_ids": (1, number)}).total

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(1, 17))) == list(map(ask, range(1, 17)))


def test_an_interrupt_is_never_swallowed():
    def plan_until_interrupted(delay):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        for _ in range(5000):
            fuseplan.cost(EXAMPLE)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for delay in range(10):
            with pytest.raises(KeyboardInterrupt):
                plan_until_interrupted(0.01 + delay / 1000)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_an_interrupt_that_wakes_no_wait_still_stops_the_work():
    abandoned = []

    def work(scope):
        time.sleep(0.2)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        deadline = time.monotonic() + 30
        while not scope.is_abandoned and time.monotonic() < deadline:
            time.sleep(0.01)
        abandoned.append(scope.is_abandoned)

    with pytest.raises(KeyboardInterrupt):
        _calls.run(work)
    assert abandoned == [True]


def test_calls_leak_nothing():
    script = """if True:
        import contextlib, sys, fuseplan
        def pages_after(rounds):
            for _ in range(rounds):
                fuseplan.plan(sys.argv[1]).explain(9)
                fuseplan.cost(sys.argv[1])
                with contextlib.suppress(fuseplan.ArgumentError):
                    fuseplan.plan(sys.argv[1], bans=["no such node"])
            mapped = open("/proc/self/maps").read().count(sys.argv[1])
            return int(open("/proc/self/statm").read().split()[1]), mapped
        print([*pages_after(5), *pages_after(50)])"""
    result = subprocess.check_output([sys.executable, "-c", script, EXAMPLE])
    before, _, after, mapped = json.loads(result)
    assert mapped == 0
    assert (after - before) * os.sysconf("SC_PAGESIZE") < 16 << 20


def test_the_binding_agrees_with_the_header(tmp_path):
    facts = {
        f"FP_{name}": value
        for name, value in vars(_header).items()
        if name.isupper() and isinstance(value, int)
    }
    for prefix, words in (("CONVENTION", _header.CONVENTIONS), ("SELECT", _header.STRATEGIES)):
        facts |= {f"FP_{prefix}_{word.upper()}": value for value, word in enumerate(words)}
    lines = [f'_Static_assert({name} == {value}, "");' for name, value in facts.items()]
    for structure in ctypes.Structure.__subclasses__():
        if structure.__module__ != _header.__name__:
            continue
        name = "fp" + re.sub("([A-Z])", r"_\1", structure.__name__).lower()
        # Options carry their size, so the header's may have grown.
        relation = ">=" if hasattr(structure, "size") else "=="
        lines.append(f'_Static_assert(sizeof({name}) {relation} {ctypes.sizeof(structure)}, "");')
        for field, _ in structure._fields_:
            place = getattr(structure, field)
            lines.append(f'_Static_assert(offsetof({name}, {field}) == {place.offset}, "");')
            lines.append(f'_Static_assert(sizeof((({name} *)0)->{field}) == {place.size}, "");')
    assert any("fp_plan_options" in line for line in lines)
    source = tmp_path / "layout.c"
    source.write_text("\n".join(["#include <fuseplan.h>", *lines, ""]))
    compiler = shutil.which(os.environ.get("CC", "cc"))
    subprocess.run([compiler, "-fsyntax-only", "-I", REPOSITORY / "include", source], check=True)
