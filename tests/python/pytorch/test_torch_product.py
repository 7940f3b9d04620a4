"""Options, reports, other devices and a missing compiler; and modules in `plan` and `cost`."""

import json
import math
import runpy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.profiler import profile

import fuseplan
from fuseplan._torch import compiler as compiler_module
from fuseplan._torch import private
from fuseplan._torch.device import read_target
from support import REPOSITORY
from torch_support import assert_matches, assert_same_as_eager


def spelled_out(x, scale, hidden):
    """A norm, attention and GELU, none of them as PyTorch's own operator."""
    x = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * scale
    q, k, v = ((x + shift).view(2, -1, 4, 16).transpose(1, 2) for shift in (0.0, 1.0, 2.0))
    weights = (q @ k.transpose(-1, -2) / 4).masked_fill(hidden, -math.inf).softmax(-1)
    y = (weights @ v).transpose(1, 2).reshape(x.shape)
    return 0.5 * y * (1 + torch.erf(y / math.sqrt(2)))


def spelled_out_inputs(length=48):
    hidden = torch.ones(length, length, dtype=torch.bool).triu(1)
    hidden[5] = True
    return torch.randn(2, length, 64), torch.rand(64), hidden


def operators_run(function, *inputs):
    with profile() as seen:
        function(*inputs)
    return {event.name.removeprefix("aten::") for event in seen.events()}


def test_spelled_out_patterns_become_kernels(compiler):
    compiled = compiler(spelled_out, dynamic=True)
    for length in (48, 31):
        assert_same_as_eager(compiled, spelled_out, *spelled_out_inputs(length))
    assert {"rms_norm", "attention", "gelu"} <= compiler.kinds()
    assert not operators_run(compiled, *spelled_out_inputs()) & {"bmm", "_softmax", "erf", "mean"}


def test_without_a_compiler_it_warns_once_and_uses_operators(compiler, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(compiler_module, "_warned", set())
    compiled = compiler(spelled_out)
    with pytest.warns(fuseplan.ModelWarning, match="only PyTorch's operators.*no-such") as caught:
        [compiled(*spelled_out_inputs(length)) for length in (48, 31)]
    assert_same_as_eager(compiled, spelled_out, *spelled_out_inputs())
    assert sum(warning.category is fuseplan.ModelWarning for warning in caught) == 1
    assert {"rms_norm", "gelu", "scaled_dot_product_attention"} <= operators_run(
        compiled, *spelled_out_inputs()
    )


def test_a_target_decides_what_is_fused(compiler):
    target = json.dumps(
        read_target("h100") | {"kernels": {"rms_norm": {}, "attention": {}, "gelu": {}}}
    )
    assert_same_as_eager(
        compiler(spelled_out, target=target, bans=["gelu"]), spelled_out, *spelled_out_inputs()
    )
    assert compiler.kinds() == {"rms_norm", "attention"}


def test_a_profile_corrects_the_times(tmp_path):
    measured = json.loads((REPOSITORY / "tests/formats/profile-v1.json").read_text())
    measured["devices"][0]["backend"] = "torch"
    path, report = tmp_path / "profile.json", tmp_path / "plan.json"
    path.write_text(json.dumps(measured))
    options = {"profile": path, "hardware": "any", "report": report}
    layer, x = nn.Sequential(nn.Linear(64, 32), nn.ReLU()), torch.randn(8, 64)
    assert_matches(torch.compile(layer, backend="fuseplan", options=options)(x), layer(x))
    rejected = json.loads(report.read_text())["rejected"]
    (slow,) = (each["fused"] for each in rejected if each["kind"] == "transposed_matmul")
    assert (slow["source"], slow["time_ns"]) == ("local", 9000)


def test_each_graph_has_a_report_that_names_modules(tmp_path):
    class Broken(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList([nn.Sequential(nn.Linear(16, 32), nn.Tanh())])

        def forward(self, x):
            x = self.layers[0](x)
            torch._dynamo.graph_break()  # noqa: SLF001
            return (x.detach() * 2).relu()

    options = {"report": tmp_path / "plan.html"}
    torch.compile(Broken(), backend="fuseplan", options=options)(torch.randn(32, 16))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plan.2.html", "plan.html"]
    page = options["report"].read_text()
    assert page.lower().startswith("<!doctype html>")
    assert '"layers.0.1/tanh"' in page


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"options": {"tagret": "cpu"}}, "no option 'tagret'; use target, report"),
        ({"options": {"target": "h10"}}, "h10"),
        ({"options": {"report": "plan.pdf"}}, "plan.pdf must end in .txt, .json"),
        ({"options": {"profile": "missing.json"}}, "missing.json"),
        ({"mode": "fastest"}, "no mode 'fastest'; use default"),
        ({"options": {"check": "yes"}}, "check='yes' must be True or False"),
        ({"options": {"report": True}}, "report=True must be the path"),
        ({"options": {"memory_budget": 0.5}}, "memory_budget=0.5 must be a number of bytes, not"),
    ],
)
def test_a_wrong_option_is_an_error(keywords, message):
    with pytest.raises(Exception, match=message) as caught:
        torch.compile(lambda x: x * 2 + 1, backend="fuseplan", **keywords)(torch.ones(4))
    assert isinstance(caught.value.inner_exception, fuseplan.Error)


def test_a_fault_of_ours_is_a_warning_unless_strict(monkeypatch):
    def fail(*_, **__):
        raise KeyError("planted")

    monkeypatch.setattr(compiler_module, "prepare", fail)
    compiled = torch.compile(lambda x: x * 2 + 1, backend="fuseplan")
    with pytest.raises(Exception, match="planted"):
        compiled(torch.ones(4))
    monkeypatch.delenv("FUSEPLAN_STRICT")
    with pytest.warns(fuseplan.ModelWarning, match="leaves a graph as it is.*planted"):
        assert compiled(torch.ones(4)).tolist() == [3] * 4


def test_an_old_pytorch_is_an_error(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.5.1+cpu")
    with pytest.raises(fuseplan.DependencyError, match=r"PyTorch 2\.6 or newer, and this is 2\.5"):
        runpy.run_path(private.__file__)


def test_a_pytorch_that_lacks_a_private_name_is_an_error(monkeypatch):
    monkeypatch.delattr("torch._guards.detect_fake_mode")
    with pytest.raises(fuseplan.DependencyError, match=r"does not know PyTorch.*detect_fake_mode"):
        runpy.run_path(private.__file__)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(16, 32), nn.ReLU())
        self.head = nn.Linear(32, 4, bias=False)

    def forward(self, x):
        return functional.softmax(self.head(self.body(x)), -1)


def test_plan_takes_a_module():
    plan = fuseplan.plan(Network(), inputs=(torch.randn(64, 16),))
    (fusion,) = plan.fusions
    assert (fusion.kind, fusion.names) == ("matmul_bias_relu", ["body.0/addmm", "body.1/relu"])
    assert "matmul_bias_relu" in plan.explain("body.1/relu")
    generated = fuseplan.plan(Network(), inputs={"x": torch.randn(64, 16)}, kernels=True)
    assert "matmul" in {fusion.kind for fusion in generated.fusions}
    with pytest.raises(fuseplan.ArgumentError, match="needs example inputs"):
        fuseplan.plan(Network())
    with pytest.raises(fuseplan.ModelError, match="cannot trace the module"):
        fuseplan.plan(Network(), inputs=torch.randn(3, 5))


def test_cost_takes_an_exported_program_with_its_symbols():
    shapes = {"x": {0: torch.export.Dim("batch")}}
    program = torch.export.export(Network(), (torch.randn(8, 16),), dynamic_shapes=shapes)
    cost = fuseplan.cost(program)
    assert isinstance(cost.total.flops, str)
    flops = {node.name: node.flops for node in cost.evaluate({"x": (10, 16)}).nodes}
    assert flops["head/mm"] == 2 * 10 * 32 * 4


def test_the_package_does_not_import_torch():
    code = "import fuseplan, sys; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(REPOSITORY / "examples/inference.py"))
    assert "The results match" in capsys.readouterr().out
    assert "flash_attn" in (tmp_path / "plan.html").read_text()
    runpy.run_path(str(REPOSITORY / "examples/training.py"))
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] / 4
