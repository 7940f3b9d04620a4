"""Fixtures for the tests of the backend of torch.compile."""

import itertools
import json
import logging
import os
import sys
import tomllib
import warnings

import pytest
import torch
from torch._dynamo.backends import registry

from emulation import emulating
from fuseplan import ModelWarning
from support import REPOSITORY

pytest.register_assert_rewrite("torch_support")

# pytest would give it a handler, and PyTorch would then describe every step of tracing.
logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(scope="session", autouse=True)
def _entry_point(tmp_path_factory):
    """Declares pyproject.toml's entry points, as installing the package does."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    info = tmp_path_factory.mktemp("site") / "fuseplan-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: fuseplan\nVersion: 0\n")
    lines = [
        line
        for group, points in project["entry-points"].items()
        for line in (f"[{group}]", *(f"{name} = {value}" for name, value in points.items()))
    ]
    (info / "entry_points.txt").write_text("\n".join(lines))
    sys.path.append(str(info.parent))
    if "fuseplan" not in registry.list_backends():
        registry._discover_entrypoint_backends.__wrapped__()  # noqa: SLF001
    yield
    sys.path.remove(str(info.parent))


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    """A graph that the backend gives up on fails the test, and idle threads cost nothing."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.compiler.reset()
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ModelWarning)
        yield
    torch.set_num_threads(threads)


@pytest.fixture
def gpu():
    """Tensors go through the CUDA back end: on the emulator, or under `./dev gpu` on a GPU."""
    if os.environ.get("FUSEPLAN_TEST_DEVICE") != "cuda":
        with emulating():
            yield torch.device("cpu")
        return
    assert torch.cuda.is_available(), "this PyTorch finds no GPU"
    yield torch.device("cuda")
    torch.cuda.synchronize()


@pytest.fixture(autouse=True)
def _on_the_chosen_device(request):
    device = os.environ.get("FUSEPLAN_TEST_DEVICE")
    if device == "emulator":
        request.getfixturevalue("gpu")
    elif device == "cuda" and "gpu" not in request.fixturenames:
        pytest.skip("it uses no GPU, and may need the emulator's compiler")


class Compiler:
    """Compiles through the backend, and keeps the plans."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def __call__(self, function, dynamic=False, **options):
        options["report"] = self.folder / f"plan{next(self.numbers)}.json"
        return torch.compile(
            function, backend="fuseplan", dynamic=dynamic, fullgraph=True, options=options
        )

    def fusions(self, pattern="*", part="fusions"):
        plans = (json.loads(path.read_text()) for path in self.folder.glob(f"plan{pattern}.json"))
        return [fusion for plan in plans for fusion in plan[part]]

    def kinds(self, pattern="*"):
        """The kinds of the fusions, and those of the named patterns within them."""
        return {
            kind
            for fusion in self.fusions(pattern)
            for kind in (fusion["kind"], *(inner["kind"] for inner in fusion.get("contains", ())))
        }

    def outgrown(self, pattern="*"):
        """The kinds that matched, and whose nodes went to a better fusion."""
        rejected = self.fusions(pattern, "rejected")
        return {candidate["kind"] for candidate in rejected if candidate["reason"] == "overlap"}

    def fused_nodes(self, pattern="*"):
        return " ".join(name for fusion in self.fusions(pattern) for name in fusion["names"])


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tmp_path)
